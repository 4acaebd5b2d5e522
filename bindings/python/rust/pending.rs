//! The coroutine that `acquire` and `wait` return. A request that need not wait runs no Python code.

use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use paceline::Mode;
use pyo3::exceptions::{PyRuntimeError, PyRuntimeWarning, PyStopIteration, PyTypeError};
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::act::Act;
use crate::cached::{Cached, intern};
use crate::errors::{Errors, finalize};
use crate::handle::Handle;
use crate::lease::Lease;
use crate::lock;
use crate::owner::Owner;
use crate::request::OwnedRequest;
use crate::ticket::{self, Ticket, Turn};

enum Stage {
    Unstarted(Py<Handle>, OwnedRequest),
    /// The second is the coroutine of `_driver.py` that takes the ticket's steps.
    Waiting(Py<Ticket>, Py<PyAny>),
    /// Its result, for the awaitables of `async with`.
    Ready(Py<PyAny>),
    /// With its lease, while an `async with` block lasts.
    Finished(Option<Py<Lease>>),
}

/// A coroutine that gives a lease. It can also be entered with `async with`.
#[pyclass(frozen, module = "paceline")]
pub struct PendingLease {
    must_be_granted: bool,
    is_entered: AtomicBool,
    stage: Mutex<Stage>,
}

type Yielded<'py> = PyResult<Bound<'py, PyAny>>;

/// A `StopIteration` from the user's function would pass for this coroutine's result, and so for a grant.
#[cold]
fn as_failure(py: Python, error: PyErr) -> PyErr {
    if !error.is_instance_of::<PyStopIteration>(py) {
        return error;
    }
    let failure = PyRuntimeError::new_err("coroutine raised StopIteration");
    failure.set_cause(py, Some(error));
    failure
}

impl PendingLease {
    #[inline]
    pub fn new(limiter: Py<Handle>, request: OwnedRequest, must_be_granted: bool) -> Self {
        Self::at(Stage::Unstarted(limiter, request), must_be_granted)
    }

    pub fn ready(result: Py<PyAny>) -> Self {
        Self::at(Stage::Ready(result), false)
    }

    #[inline]
    fn at(stage: Stage, must_be_granted: bool) -> Self {
        Self { must_be_granted, is_entered: AtomicBool::new(false), stage: Mutex::new(stage) }
    }

    #[inline]
    fn swap(&self, stage: Stage) -> Stage {
        mem::replace(&mut lock(&self.stage), stage)
    }

    #[inline]
    fn advance<'py>(&self, py: Python<'py>) -> Yielded<'py> {
        static DRIVE: Cached<PyAny> = Cached::new();
        let (ticket, driver) = match self.swap(Stage::Finished(None)) {
            Stage::Unstarted(limiter, request) => {
                let turn = ticket::ask(limiter.bind(py), request, Mode::Acquire, Owner::this_thread());
                match turn.map_err(|error| as_failure(py, error))? {
                    Turn::Ready(lease) => return self.finish(lease),
                    Turn::Waiting(ticket) => {
                        let driver = ticket.get().give_to_task(py).and_then(|()| {
                            DRIVE.import(py, "paceline._driver", "drive_in_task")?.call1((&ticket,))
                        });
                        (ticket.unbind(), driver?.unbind())
                    }
                }
            }
            Stage::Waiting(ticket, driver) => (ticket, driver),
            Stage::Ready(result) => return Err(PyStopIteration::new_err((result,))),
            finished @ Stage::Finished(_) => {
                self.swap(finished);
                return Err(PyRuntimeError::new_err("cannot reuse already awaited coroutine"));
            }
        };
        let result = driver.bind(py).call_method1(intern!(py, "send"), (py.None(),));
        self.follow(py, ticket, driver, result)
    }

    /// Goes on from what the driver has yielded, returned or raised.
    fn follow<'py>(
        &self,
        py: Python<'py>,
        ticket: Py<Ticket>,
        driver: Py<PyAny>,
        result: Yielded<'py>,
    ) -> Yielded<'py> {
        match result {
            Ok(yielded) => {
                self.swap(Stage::Waiting(ticket, driver));
                Ok(yielded)
            }
            Err(end) if end.is_instance_of::<PyStopIteration>(py) => {
                let lease = ticket.get().lease(py, false)?;
                ticket.get().close(py, None).map_err(|error| as_failure(py, error))?;
                self.finish(lease)
            }
            Err(error) => {
                let mut errors = Errors::default();
                errors.note::<()>(py, Err(error));
                errors.note(py, ticket.get().close(py, Some(Act::Refund)));
                errors.finish().map(|()| py.None().into_bound(py)).map_err(|error| as_failure(py, error))
            }
        }
    }

    #[inline]
    fn finish<'py>(&self, lease: Bound<'py, Lease>) -> Yielded<'py> {
        let py = lease.py();
        let lease = if self.must_be_granted { Lease::or_raise(lease)? } else { lease };
        lease.get().give_to_task(py)?;
        if self.is_entered.load(Ordering::Relaxed) {
            self.swap(Stage::Finished(Some(lease.clone().unbind())));
        }
        Err(PyErr::from_value(py.get_type::<PyStopIteration>().call1((lease,))?))
    }
}

impl Drop for PendingLease {
    #[inline]
    fn drop(&mut self) {
        if let Ok(Stage::Unstarted(..)) = self.stage.get_mut() {
            let message = c"wait() or acquire() was never awaited; without asyncio, use wait_blocking()";
            finalize(|py| PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), message, 1));
        }
    }
}

#[pymethods]
impl PendingLease {
    fn __await__(slf: Bound<Self>) -> Bound<Self> {
        slf
    }

    fn __iter__(slf: Bound<Self>) -> Bound<Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> Yielded<'py> {
        self.advance(py)
    }

    /// An event loop sends nothing but `None`.
    #[pyo3(signature = (value, /))]
    fn send<'py>(&self, value: &Bound<'py, PyAny>) -> Yielded<'py> {
        self.advance(value.py())
    }

    #[pyo3(signature = (*error))]
    fn throw<'py>(&self, error: &Bound<'py, PyTuple>) -> Yielded<'py> {
        let py = error.py();
        if let Stage::Waiting(ticket, driver) = self.swap(Stage::Finished(None)) {
            let result = driver.bind(py).call_method1(intern!(py, "throw"), error);
            return self.follow(py, ticket, driver, result);
        }
        let value = error.get_item(1).ok().filter(|value| !value.is_none());
        Err(as_failure(py, PyErr::from_value(value.map_or_else(|| error.get_item(0), Ok)?)))
    }

    fn close(&self, py: Python) -> PyResult<()> {
        let mut errors = Errors::default();
        if let Stage::Waiting(ticket, driver) = self.swap(Stage::Finished(None)) {
            errors.note(py, driver.call_method0(py, intern!(py, "close")));
            errors.note(py, ticket.get().close(py, Some(Act::Refund)));
        }
        errors.finish()
    }

    fn __aenter__(slf: Bound<Self>) -> Bound<Self> {
        slf.get().is_entered.store(true, Ordering::Relaxed);
        slf
    }

    fn __aexit__<'py>(
        &self,
        _type: &Bound<PyAny>,
        error: &Bound<'py, PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> Yielded<'py> {
        let Stage::Finished(Some(lease)) = self.swap(Stage::Finished(None)) else {
            return Lease::after_block(None, error);
        };
        lease.get().end(error.py(), Act::after(error))?;
        Lease::after_block(Some(lease.get()), error)
    }

    fn __bool__(&self) -> PyResult<bool> {
        Err(PyTypeError::new_err(
            "this is not a lease yet: `await` it, or use attempt() or acquire_blocking()",
        ))
    }

    fn __enter__(&self, py: Python) -> PyResult<()> {
        self.close(py)?;
        let message =
            "wait() and acquire() need `async with`; without asyncio, write `with limiter.wait_blocking():`";
        Err(PyTypeError::new_err(message))
    }

    /// Python looks for it before it calls `__enter__`.
    #[pyo3(signature = (*_error))]
    fn __exit__(&self, _error: &Bound<PyTuple>) {}

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        match &*lock(&self.stage) {
            Stage::Unstarted(limiter, _) => visit.call(limiter),
            Stage::Waiting(_, driver) => visit.call(driver),
            Stage::Ready(result) => visit.call(result),
            Stage::Finished(lease) => visit.call(lease),
        }
    }
}
