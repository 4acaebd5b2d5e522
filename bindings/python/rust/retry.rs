//! The core's decisions on retrying. The loop is in `_retry.py`.

use paceline::Nanos;
use pyo3::prelude::*;

use crate::errors::raise;
use crate::{options, random};

#[pyclass(module = "paceline._native")]
pub struct Delays(paceline::Backoff);

#[pymethods]
impl Delays {
    #[new]
    fn new(options: &Bound<PyAny>) -> PyResult<Self> {
        paceline::Backoff::new(&options::read(options)?, random()?).map(Self).map_err(raise)
    }

    fn next(&mut self) -> Nanos {
        self.0.next_delay()
    }

    fn restart(&mut self) -> PyResult<()> {
        self.0 = self.0.restarted(random()?);
        Ok(())
    }
}

#[pyclass(module = "paceline._native")]
pub struct RetryRules(paceline::RetryPolicy);

#[pymethods]
impl RetryRules {
    #[new]
    fn new(options: &Bound<PyAny>) -> PyResult<Self> {
        paceline::RetryPolicy::new(&options::read(options)?).map(Self).map_err(raise)
    }

    fn begin(&mut self, now: Nanos) -> PyResult<Attempts> {
        Ok(Attempts(self.0.begin(random()?, now)))
    }

    /// The delay until the next attempt, or else why there is none.
    fn after_failure(
        &mut self,
        call: &mut Attempts,
        retry_after: Option<Nanos>,
        now: Nanos,
    ) -> (Option<Nanos>, Option<&'static str>) {
        let verdict = self.0.after_failure(&mut call.0, retry_after, now);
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
