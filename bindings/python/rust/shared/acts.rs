//! The calls that a lease's acts have led to, for whoever waits until the stores have heard.

use std::sync::Mutex;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::{Call, generation, send_calls};
use crate::cached::Cached;
use crate::errors::Errors;
use crate::lock;
use crate::pending::PendingLease;
use crate::runtime::Runtime;

pub struct Acts {
    calls: Mutex<Vec<Py<Call>>>,
    generation: u64,
}

impl Acts {
    pub fn new() -> Self {
        Self { calls: Mutex::default(), generation: generation() }
    }

    /// Whether the grant was made before a fork, to the parent.
    pub fn is_inherited(&self) -> bool {
        self.generation != generation()
    }

    pub fn send(&self, runtime: &Bound<Runtime>, errors: &mut Errors) {
        let calls = send_calls(runtime, errors);
        lock(&self.calls).extend(calls);
    }

    /// Blocks until the stores have heard, unless that would block an event loop.
    pub fn wait(&self, py: Python) -> PyResult<()> {
        static WAIT: Cached<PyAny> = Cached::new();
        let calls = self.unheard(py);
        if !calls.is_empty() {
            WAIT.import(py, "paceline._shared.replies", "block_unless_on_loop")?.call1((calls,))?;
        }
        Ok(())
    }

    /// An awaitable that ends when the stores have heard.
    pub fn heard<'py>(py: Python<'py>, acts: Option<&Self>) -> PyResult<Bound<'py, PyAny>> {
        static HEARD: Cached<PyAny> = Cached::new();
        match acts.map(|acts| acts.unheard(py)).filter(|calls| !calls.is_empty()) {
            Some(calls) => HEARD.import(py, "paceline._shared.replies", "heard")?.call1((calls,)),
            None => PendingLease::ready(py.None()).into_bound_py_any(py),
        }
    }

    fn unheard(&self, py: Python) -> Vec<Py<Call>> {
        lock(&self.calls)
            .iter()
            .filter(|call| !call.get().is_heard())
            .map(|call| call.clone_ref(py))
            .collect()
    }
}
