//! The core's headers, client keys, presets and counter.

use std::sync::Mutex;

use paceline::{Budget, HeaderFamilies, Nanos, Preset, RateHeaders, Standing};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::errors::{raise, snake_case};
use crate::figures::{Figures, Label};
use crate::lease::Lease;
use crate::{lock, options, random, values};

/// A unit, its limit, what remains, and the times to its reset and of its window.
type Quota = (String, Option<u64>, Option<u64>, Option<Nanos>, Option<Nanos>);
/// A provider, a tier, its models, its limits, their source and their date.
type Tier = (&'static str, &'static str, &'static str, Vec<(String, u64)>, &'static str, &'static str);

pub fn read_rate_headers(
    headers: &Bound<PyAny>,
    options: &Bound<PyAny>,
    wall: Nanos,
) -> PyResult<RateHeaders> {
    let fields = values::headers(headers)?;
    let fields: Vec<_> = fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    RateHeaders::parse(&fields, &options::read(options)?, wall).map_err(raise)
}

#[pyfunction]
pub fn parse_rate_headers(
    headers: &Bound<PyAny>,
    options: &Bound<PyAny>,
    wall: Nanos,
) -> PyResult<(Option<Nanos>, Option<Nanos>, Vec<Quota>)> {
    let parsed = read_rate_headers(headers, options, wall)?;
    let flatten =
        |quota: paceline::Quota| (quota.unit, quota.limit, quota.remaining, quota.reset, quota.window);
    Ok((parsed.retry_after, parsed.wait(), parsed.quotas.into_iter().map(flatten).collect()))
}

#[pyfunction]
pub fn parse_retry_after(text: &Bound<PyAny>, wall: Nanos) -> PyResult<Option<Nanos>> {
    Ok(paceline::parse_retry_after(&values::header_text(text)?, wall))
}

#[pyfunction]
pub fn rate_limit_headers(
    lease: &Lease,
    legacy: bool,
    ietf: bool,
    wall: Nanos,
) -> Vec<(&'static str, String)> {
    let Figures { labels, readings, decisive, retry_after, .. } = &lease.figures;
    let standings: Vec<_> = (labels.iter().zip(readings))
        .map(|(label, reading)| {
            let standing = Standing::new(reading.limit, reading.remaining).reset(reading.reset);
            standing.name(label.name.as_deref()).period(label.period)
        })
        .collect();
    let families = HeaderFamilies::default().legacy(legacy).ietf(ietf);
    paceline::rate_limit_headers(&standings, *decisive, *retry_after, families, wall)
}

#[pyfunction]
pub fn tiers() -> Vec<Tier> {
    let flatten = |preset: &Preset| {
        let limits = preset.limits.iter().map(|&(unit, limit)| (snake_case(unit), limit)).collect();
        (preset.provider, preset.tier, preset.models, limits, preset.source, preset.date)
    };
    Preset::ALL.iter().map(flatten).collect()
}

#[pyfunction]
pub fn ip_key(address: &Bound<PyAny>, options: &Bound<PyAny>) -> PyResult<String> {
    paceline::ip_key(&values::header_text(address)?, &options::read(options)?).map_err(raise)
}

#[pyclass(frozen, module = "paceline._native")]
pub struct ClientKeys(paceline::ClientKeys);

#[pymethods]
impl ClientKeys {
    #[new]
    fn new(options: &Bound<PyAny>) -> PyResult<Self> {
        paceline::ClientKeys::new(&options::read(options)?).map(Self).map_err(raise)
    }

    #[getter]
    fn header(&self) -> Option<&[u8]> {
        self.0.header().map(str::as_bytes)
    }

    fn key(&self, peer: &Bound<PyAny>, forwarded: &Bound<PyAny>) -> PyResult<String> {
        Ok(self.0.key(&values::header_text(peer)?, &values::header_text(forwarded)?))
    }
}

#[pyclass(frozen, module = "paceline._native")]
pub struct Counts(Mutex<paceline::Counter>);

#[pymethods]
impl Counts {
    #[new]
    fn new(options: &Bound<PyAny>) -> PyResult<Self> {
        let mut counter = paceline::Counter::new(&options::read(options)?).map_err(raise)?;
        counter.seed(random()?);
        Ok(Self(Mutex::new(counter)))
    }

    fn hit(&self, key: &str, hits: u64, window: Nanos, now: Nanos) -> PyResult<u64> {
        lock(&self.0).hit(key, hits, window, now).map_err(raise)
    }

    /// Returns the lease, the index of the budget that speaks for it, and the number that `refund` takes.
    fn attempt(
        &self,
        budgets: Vec<(PyBackedStr, u64, Nanos)>,
        name: Option<String>,
        now: Nanos,
    ) -> PyResult<(Lease, usize, u64)> {
        let budgets: Vec<_> =
            budgets.iter().map(|&(ref key, max, window)| Budget { key, max, window }).collect();
        let answer = lock(&self.0).attempt(&budgets, now).map_err(raise)?;
        let label = |budget: &Budget| Label { name: name.clone(), period: Some(budget.window), holds: false };
        let figures = Figures::new(&answer, answer.readings.clone(), budgets.iter().map(label).collect());
        Ok((Lease::of_figures(figures), answer.decisive, answer.serial))
    }

    fn refund(&self, key: &str, grant: u64, now: Nanos) -> PyResult<()> {
        lock(&self.0).refund(key, grant, now).map_err(raise)
    }

    fn attempts(&self, key: &str, now: Nanos) -> PyResult<u64> {
        lock(&self.0).attempts(key, now).map_err(raise)
    }

    fn remaining(&self, key: &str, max: u64, now: Nanos) -> PyResult<u64> {
        lock(&self.0).remaining(key, max, now).map_err(raise)
    }

    fn too_many_attempts(&self, key: &str, max: u64, now: Nanos) -> PyResult<bool> {
        lock(&self.0).too_many_attempts(key, max, now).map_err(raise)
    }

    fn available_in(&self, key: &str, now: Nanos) -> PyResult<Nanos> {
        lock(&self.0).available_in(key, now).map_err(raise)
    }

    fn clear(&self, key: &str) -> PyResult<()> {
        lock(&self.0).clear(key).map_err(raise)
    }
}
