//! The core's decisions on retrying. The loop is in `_retry.py`.

use std::sync::Mutex;

use paceline::Nanos;
use pyo3::prelude::*;

use crate::errors::raise;
use crate::{lock, options, random};

#[pyclass(frozen, module = "paceline._native")]
pub struct Delays(Mutex<paceline::Backoff>);

#[pymethods]
impl Delays {
    #[new]
    fn new(options: &Bound<PyAny>) -> PyResult<Self> {
        paceline::Backoff::new(&options::read(options)?, random()?).map(Mutex::new).map(Self).map_err(raise)
    }

    fn next(&self) -> Nanos {
        lock(&self.0).next_delay()
    }

    fn restart(&self) -> PyResult<()> {
        let (seed, mut delays) = (random()?, lock(&self.0));
        *delays = delays.restarted(seed);
        Ok(())
    }
}

/// Threads share it. A `&mut self` would stay borrowed while a result is made, which can run the collector.
#[pyclass(frozen, module = "paceline._native")]
pub struct RetryRules(Mutex<paceline::RetryPolicy>);

#[pymethods]
impl RetryRules {
    #[new]
    fn new(options: &Bound<PyAny>) -> PyResult<Self> {
        paceline::RetryPolicy::new(&options::read(options)?).map(Mutex::new).map(Self).map_err(raise)
    }

    fn begin(&self, now: Nanos) -> PyResult<Attempts> {
        let seed = random()?;
        Ok(Attempts(lock(&self.0).begin(seed, now)))
    }

    /// The delay until the next attempt, or else why there is none.
    fn after_failure(
        &self,
        call: &mut Attempts,
        retry_after: Option<Nanos>,
        now: Nanos,
    ) -> (Option<Nanos>, Option<&'static str>) {
        let verdict = lock(&self.0).after_failure(&mut call.0, retry_after, now);
        (verdict.ok(), verdict.err().map(|reason| reason.as_str()))
    }
}

#[pyclass(module = "paceline._native")]
pub struct Attempts(paceline::Attempts);

#[pymethods]
impl Attempts {
    fn time_left(&self, now: Nanos) -> Option<Nanos> {
        self.0.time_left(now)
    }
}
