//! The keys of requests, and the lists of named limiters.

use paceline::GivenLimit;
use pyo3::prelude::*;

use crate::errors::raise;
use crate::values::header_text;

/// A limit's place, the maximum, the window in milliseconds, the part, whether it is keyed and whether it is a former
/// one; then the store name, `by`, unit and label.
type Window = (usize, u64, u64, usize, bool, bool, String, String, String, String);

#[pyfunction]
pub fn given_key(key: &Bound<PyAny>) -> PyResult<Option<String>> {
    Ok(paceline::given_key(&header_text(key)?).map(String::from))
}

#[pyfunction]
pub fn user_key(id: &Bound<PyAny>) -> PyResult<Option<String>> {
    Ok(paceline::user_key(&header_text(id)?))
}

#[pyfunction]
pub fn address_key(address: &str) -> String {
    paceline::address_key(address)
}

#[pyclass(frozen, module = "paceline._native")]
pub struct NamedList(paceline::NamedList);

#[pymethods]
impl NamedList {
    #[classattr]
    const DIRECTORY_MS: u64 = paceline::NamedList::DIRECTORY_MS;

    /// Each limit is its maximum, window, name and key, whether it has `by`, and the gaps before it.
    #[new]
    fn new(limits: Vec<(u64, u64, String, String, bool, usize)>) -> PyResult<Self> {
        let given = limits.iter().map(|&(max, window_ms, ref name, ref key, has_by, gaps)| GivenLimit {
            max,
            window_ms,
            name,
            key,
            has_by,
            gaps,
        });
        paceline::NamedList::new(&given.collect::<Vec<_>>()).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn parse(text: &str) -> Option<Self> {
        paceline::NamedList::parse(text).map(Self)
    }

    #[staticmethod]
    fn directory_name(app: &str, limiter: &str) -> String {
        paceline::NamedList::directory_name(app, limiter)
    }

    fn shape(&self) -> String {
        self.0.text(false)
    }

    fn records(&self, is_alone: bool) -> Vec<String> {
        self.0.records(is_alone)
    }

    fn former_span_ms(&self) -> u64 {
        self.0.former_span_ms()
    }

    fn windows(&self, app: &str, limiter: &str, is_alone: bool) -> Vec<Window> {
        let flatten = |it: paceline::NamedWindow| {
            (
                it.limit,
                it.max,
                it.window_ms,
                it.part,
                it.is_keyed,
                it.is_former,
                it.store_name,
                it.by,
                it.unit,
                it.label,
            )
        };
        self.0.windows(app, limiter, is_alone).into_iter().map(flatten).collect()
    }
}
