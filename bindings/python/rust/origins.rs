//! What a response means, and which calls it holds.

use std::sync::Mutex;

use paceline::{Destination, MemberKind, Nanos, RateHeaders};
use pyo3::prelude::*;

use crate::handle::Handle;
use crate::http::read_rate_headers;
use crate::{lock, random};

/// The outcome, whether to repeat the call, the server's wait, and whether a cache has replayed the response.
type Verdict = (&'static str, &'static str, Nanos, bool);
/// An origin, a path, and the parts of a key.
type Call = (String, String, Vec<String>);
/// A member's `by` and unit, and whether it is partitioned.
type Labels = (Option<String>, Option<String>, bool);

fn verdict_of(headers: &RateHeaders) -> Option<Verdict> {
    let wait = headers.wait().unwrap_or(0);
    headers
        .verdict
        .map(|verdict| (verdict.outcome.as_str(), verdict.repeat.as_str(), wait, headers.is_cached))
}

/// The options must have the status.
#[pyfunction]
pub fn judge(headers: &Bound<PyAny>, options: &Bound<PyAny>, wall: Nanos) -> PyResult<Option<Verdict>> {
    Ok(verdict_of(&read_rate_headers(headers, options, wall)?))
}

#[pyfunction]
pub fn needs_body(status: u16) -> bool {
    paceline::ResponseVerdict::needs_body(status)
}

#[pyfunction]
pub fn is_idempotent(method: &str, idempotency_key: &str) -> bool {
    paceline::is_idempotent(method, idempotency_key)
}

#[pyfunction]
pub fn resource_cost(
    py: Python,
    limiter: &Handle,
    is_github: bool,
    path: &str,
) -> PyResult<Option<Vec<(String, u64)>>> {
    limiter.read(py, |engine, id| Ok(paceline::resource_cost(engine, id, is_github, path)))
}

#[pyfunction]
pub fn member_labels(py: Python, limiter: &Handle) -> PyResult<Vec<Labels>> {
    let members = limiter.read(py, |engine, id| engine.members(id))?.into_iter();
    Ok(members.map(|member| (member.by, member.unit, member.kind == MemberKind::Partitioned)).collect())
}

/// Makes the origin limiter in the limiter's runtime, and gives its id.
#[pyfunction]
pub fn build_origin_limiter(py: Python, limiter: &Handle) -> PyResult<u64> {
    limiter.read(py, |engine, _| Ok(paceline::Origins::build_origin_limiter(engine)?.to_bits()))
}

fn texts(list: &[String]) -> Vec<&str> {
    list.iter().map(String::as_str).collect()
}

#[pyclass(frozen, module = "paceline._native")]
pub struct Origins(Mutex<paceline::Origins>);

impl Origins {
    fn with<T>(
        &self,
        (origin, path, key): &Call,
        act: impl FnOnce(&mut paceline::Origins, Destination) -> T,
    ) -> T {
        act(&mut lock(&self.0), Destination { origin, path, key: &texts(key) })
    }
}

#[pymethods]
impl Origins {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(Mutex::new(paceline::Origins::new(random()?))))
    }

    /// Gives the part of the key, the origin key and the pause of each restriction that is taken back.
    fn enter(&self, call: Call, now: Nanos) -> Vec<(usize, String, Nanos)> {
        let taken = self.with(&call, |origins, call| origins.enter(call, now));
        taken.into_iter().map(|it| (it.part, it.origin_key, it.pause)).collect()
    }

    /// Gives the verdict, the parts of the key that the response restricts, and the origin keys that it does.
    fn hear(
        &self,
        call: Call,
        headers: &Bound<PyAny>,
        options: &Bound<PyAny>,
        now: Nanos,
        wall: Nanos,
    ) -> PyResult<(Option<Verdict>, Vec<usize>, Vec<String>)> {
        let headers = read_rate_headers(headers, options, wall)?;
        let (parts, origin_keys) = self.with(&call, |origins, call| origins.hear(call, &headers, now));
        Ok((verdict_of(&headers), parts, origin_keys))
    }

    fn attempt(&self, call: Call, now: Nanos) -> u32 {
        self.with(&call, |origins, call| origins.attempt(call, now))
    }

    fn held_keys(&self, call: Call, now: Nanos) -> (Vec<String>, u32) {
        self.with(&call, |origins, call| origins.held_keys(call, now))
    }
}
