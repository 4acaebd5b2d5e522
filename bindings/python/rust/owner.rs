//! Who a waiter, a run or a slot belongs to, so that a forked child can end those it did not inherit.

use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::cached::{Cached, intern};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    /// The operating system's thread, from 1, which all its greenlets share.
    pub thread: u64,
    /// The `id` of the asyncio task, if the call was awaited or the lease is a task's.
    pub task: Option<usize>,
}

/// What `threading` cannot say once it is patched.
#[pyfunction]
pub fn thread_number() -> u64 {
    Owner::this_thread().thread
}

impl Owner {
    #[inline]
    pub fn this_thread() -> Self {
        static THREADS: AtomicU64 = AtomicU64::new(1);
        thread_local!(static THREAD: u64 = THREADS.fetch_add(1, Ordering::Relaxed));
        Self { thread: THREAD.with(|&thread| thread), task: None }
    }

    /// The running task, or else the thread.
    pub fn this_task(py: Python) -> PyResult<Self> {
        let task = match running_task(py) {
            // The interpreter is exiting.
            Err(error) if error.is_instance_of::<PyImportError>(py) => None,
            task => task?,
        };
        Ok(Self { task, ..Self::this_thread() })
    }

    /// A child has the forking thread, but not its event loop, and so none of its other tasks.
    pub fn survives_fork_by(self, forker: Self) -> bool {
        self.thread == forker.thread && (self.task.is_none() || self.task == forker.task)
    }
}

/// It does not import asyncio, which gevent must patch first.
fn running_task(py: Python) -> PyResult<Option<usize>> {
    static MODULES: Cached<PyDict> = Cached::new();
    static RUNNING_LOOP: Cached<PyAny> = Cached::new();
    static CURRENT_TASK: Cached<PyAny> = Cached::new();
    if RUNNING_LOOP.get(py).is_none()
        && !MODULES.import(py, "sys", "modules")?.contains(intern!(py, "asyncio"))?
    {
        return Ok(None);
    }
    let running = RUNNING_LOOP.import(py, "asyncio", "_get_running_loop")?.call0()?;
    if running.is_none() {
        return Ok(None);
    }
    Ok(Some(CURRENT_TASK.import(py, "asyncio", "current_task")?.call1((running,))?.as_ptr().addr()))
}
