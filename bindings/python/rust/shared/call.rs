//! One call to a store, from when the engine gives it until the engine has its result.

use std::mem;
use std::sync::{Mutex, OnceLock};

use paceline::store::{Action, StoreReply};
use paceline::{CallResult, Nanos, StoreCall, StoreError, StoreErrorKind};
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::generation;
use super::links::Link;
use crate::cached::{Cached, intern};
use crate::errors::{Errors, finalize};
use crate::runtime::{self, Runtime, retrying};
use crate::values::given_key;
use crate::{lock, plans};

struct Progress {
    /// The call, until the store has answered.
    pending: Option<(StoreCall, Link)>,
    is_sent: bool,
}

/// Dropping one that has no result fails it, so that nobody waits for it.
#[pyclass(frozen, module = "paceline._native")]
pub struct Call {
    runtime: Py<Runtime>,
    link: Py<PyAny>,
    generation: u64,
    kind: &'static str,
    takes_slots: bool,
    timeout: Nanos,
    progress: Mutex<Progress>,
    /// From the reply or the timeout, whichever came first.
    heard: OnceLock<CallResult>,
}

pub fn store_error<'py>(py: Python<'py>, error: &StoreError) -> PyResult<Bound<'py, PyAny>> {
    static STORE_ERROR: Cached<PyType> = Cached::new();
    STORE_ERROR.import(py, "paceline._errors", "StoreError")?.call1((error.kind.as_str(), &error.message))
}

impl Call {
    pub fn new(runtime: &Bound<Runtime>, link: Link, call: StoreCall) -> Self {
        let has_slots = call.definition.has_holds();
        Self {
            runtime: runtime.clone().unbind(),
            link: link.clone_ref(runtime.py()),
            generation: generation(),
            kind: call.operation.action.as_str(),
            takes_slots: has_slots && matches!(call.operation.action, Action::Decide { .. }),
            timeout: call.timeout,
            progress: Mutex::new(Progress { pending: Some((call, link)), is_sent: false }),
            heard: OnceLock::new(),
        }
    }

    /// Lends what the store is to do, once.
    pub fn start<T>(&self, act: impl FnOnce(&StoreCall) -> T) -> Option<T> {
        let mut progress = lock(&self.progress);
        let is_sent = mem::replace(&mut progress.is_sent, true);
        progress.pending.as_ref().filter(|_| !is_sent).map(|(call, _)| act(call))
    }

    /// Gives the engine the results of calls, and then serves whoever they let through.
    pub fn finish_all(py: Python, results: Vec<(Py<Self>, Result<StoreReply, StoreError>)>) -> PyResult<()> {
        let (mut errors, mut runtimes) = (Errors::default(), Vec::<Py<Runtime>>::new());
        let mut links = Vec::with_capacity(results.len());
        for (call, result) in results {
            let this = call.get();
            let is_late = this.is_heard();
            links.extend(this.take_result(py, result, &mut errors));
            if !is_late {
                this.tell_link(py, &call, &mut errors);
            }
            if runtimes.iter().all(|runtime| !runtime.is(&this.runtime)) {
                runtimes.push(this.runtime.clone_ref(py));
            }
        }
        for runtime in runtimes {
            errors.note(py, runtime::serve(runtime.bind(py)));
        }
        errors.finish()
    }

    /// The link is to be kept until the engine's next calls are taken.
    fn take_result(
        &self,
        py: Python,
        result: Result<StoreReply, StoreError>,
        errors: &mut Errors,
    ) -> Option<Link> {
        let state = &mut *self.runtime.get().lock_to_end(py, errors);
        let (call, link) = lock(&self.progress).pending.take()?;
        if self.generation == generation() {
            _ = self.heard.set(state.engine.store_reply(call, result, state.now));
        }
        Some(link)
    }

    fn tell_link(&self, py: Python, call: &Py<Self>, errors: &mut Errors) {
        retrying(py, errors, || self.link.call_method1(py, intern!(py, "hear"), (call,)));
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.generation == generation() && lock(&self.progress).pending.is_some() {
            finalize(|py| {
                let (error, mut errors) =
                    (StoreError::new(StoreErrorKind::Failed, "the call was interrupted"), Errors::default());
                let _link = self.take_result(py, Err(error), &mut errors);
                errors.note(py, runtime::serve_without_events(self.runtime.bind(py)));
                errors.finish()
            });
        }
    }
}

#[pymethods]
impl Call {
    #[getter]
    fn link(&self) -> &Py<PyAny> {
        &self.link
    }

    #[getter]
    fn kind(&self) -> &'static str {
        self.kind
    }

    #[getter]
    fn takes_slots(&self) -> bool {
        self.takes_slots
    }

    #[getter]
    fn timeout(&self) -> Nanos {
        self.timeout
    }

    #[getter]
    pub fn is_heard(&self) -> bool {
        self.heard.get().is_some() || self.generation != generation()
    }

    #[getter]
    fn error<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.heard
            .get()
            .and_then(|heard| heard.error.as_ref())
            .map(|error| store_error(py, error))
            .transpose()
    }

    #[getter]
    fn is_renewed(&self) -> bool {
        self.heard.get().is_some_and(|heard| heard.grant.is_some())
    }

    #[getter]
    fn available(&self) -> u64 {
        self.heard.get().map_or(0, |heard| heard.available)
    }

    #[getter]
    fn standings(&self) -> Vec<(u64, u64, Option<u64>)> {
        self.heard.get().map(|heard| heard.standings.clone()).unwrap_or_default()
    }

    #[getter]
    fn given(&self) -> Option<i64> {
        self.heard.get()?.given
    }

    #[getter]
    fn overrides<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        plans::overrides(py, self.heard.get().map_or(&[], |heard| &heard.overrides))
    }

    #[getter]
    fn keys<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.heard.get().iter().flat_map(|heard| &heard.keys).map(|key| given_key(py, key)).collect()
    }

    /// Hands it to its link. One that a signal handler cut short there would stay unsent until its timeout.
    pub fn send(slf: &Bound<Self>, is_blocking: bool) -> PyResult<()> {
        let (py, link) = (slf.py(), &slf.get().link);
        let send = |is_blocking| link.call_method1(py, intern!(py, "send"), (slf, is_blocking)).map(drop);
        send(is_blocking).inspect_err(|_| _ = send(false))
    }

    /// Says that its time has run out. A reply that comes later is still taken.
    fn time_out(slf: Py<Self>, py: Python) -> PyResult<()> {
        let (this, mut errors) = (slf.get(), Errors::default());
        {
            let state = &mut *this.runtime.get().lock_to_end(py, &mut errors);
            _ = this.heard.set(match &mut lock(&this.progress).pending {
                Some((call, _)) if !this.is_heard() => state.engine.store_timeout(call, state.now),
                _ => return errors.finish(),
            });
        }
        this.tell_link(py, &slf, &mut errors);
        errors.note(py, runtime::serve(this.runtime.bind(py)));
        errors.finish()
    }
}
