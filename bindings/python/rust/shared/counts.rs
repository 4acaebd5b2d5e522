//! The core's counter for a store. `http/_shared_counter.py` sends its calls.

use std::sync::Mutex;

use paceline::store::{CountAction, CountOperation, CountReply};
use paceline::{CountFallback, Counter, Nanos, SharedCounter, StoreError};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::{Call, store_error};
use crate::errors::raise;
use crate::runtime::Runtime;
use crate::{lock, options, random};

#[pyclass(frozen, module = "paceline._native")]
pub struct SharedCounts {
    runtime: Py<Runtime>,
    counter: Mutex<SharedCounter>,
}

/// What a call asks of a counter.
pub struct Count {
    counts: Py<SharedCounts>,
    pub name: String,
    pub operation: CountOperation,
}

impl Count {
    pub fn note(&self, result: Result<CountReply, &StoreError>, now: Nanos) {
        lock(&self.counts.get().counter).note(&self.operation, result, now);
    }

    pub fn time_out(&self, now: Nanos) -> StoreError {
        let error = lock(&self.counts.get().counter).timeout_error();
        self.note(Err(&error), now);
        error
    }
}

#[pymethods]
impl SharedCounts {
    #[new]
    fn new(
        runtime: Py<Runtime>,
        options: &Bound<PyAny>,
        of_copy: &Bound<PyAny>,
        shards: u32,
    ) -> PyResult<Self> {
        let mut copy = Counter::new(&options::read(of_copy)?).map_err(raise)?;
        copy.seed(random()?);
        let counter = SharedCounter::new(&options::read(options)?, copy, shards).map_err(raise)?;
        Ok(Self { runtime, counter: Mutex::new(counter) })
    }

    #[getter]
    fn name(&self) -> String {
        lock(&self.counter).name().into()
    }

    /// A call that counts a `hit` (amount, window and maximum), clears or reads. One that the store is to be
    /// spared has failed already.
    fn call(
        slf: &Bound<Self>,
        link: Py<PyAny>,
        key: &str,
        hit: Option<(u64, Nanos, Option<u64>)>,
        clears: bool,
    ) -> PyResult<Call> {
        let action = match hit {
            Some((amount, window, max)) => CountAction::Hit { amount, window, max },
            None if clears => CountAction::Clear,
            None => CountAction::Read,
        };
        let runtime = slf.get().runtime.bind(slf.py());
        let now = runtime.get().now(slf.py())?;
        let operation = lock(&slf.get().counter).operation(action, key).map_err(raise)?;
        let mut counter = lock(&slf.get().counter);
        let (spared, timeout) = (counter.spare(&operation, now), counter.timeout());
        let count = Count { counts: slf.clone().unbind(), name: counter.name().into(), operation };
        Ok(Call::counting(runtime, link, count, timeout, spared))
    }

    /// What a call that has ended comes to: whether it counted, the count and the time to its reset; or else the
    /// time after which to ask again. It raises the store's error if that is the caller's.
    fn outcome(&self, py: Python, call: &Call) -> PyResult<Py<PyAny>> {
        let now = self.runtime.get().now(py)?;
        let reply = match call.count_result() {
            Some((_, Ok(reply))) => reply,
            Some((count, Err(error))) => {
                let fallback = lock(&self.counter).fall_back(&count.operation, error, now);
                match fallback.map_err(raise)? {
                    CountFallback::Reply(reply) => reply,
                    CountFallback::Retry(delay) => return delay.into_py_any(py),
                    CountFallback::Fail => return Err(PyErr::from_value(store_error(py, error)?)),
                }
            }
            // It was the parent's, before a fork.
            None => return 0.into_py_any(py),
        };
        (reply.counted, reply.count, reply.reset).into_py_any(py)
    }
}
