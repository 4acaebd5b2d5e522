//! Who a waiter, a run or a slot belongs to, so that a forked child can end those it did not inherit.

use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    /// The operating system's thread, from 1, which all its greenlets share.
    pub thread: u64,
    /// The `id` of the asyncio task, if the call was awaited.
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

    pub fn this_task(py: Python) -> PyResult<Self> {
        static CURRENT_TASK: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let task = match CURRENT_TASK.import(py, "asyncio", "current_task")?.call0() {
            Ok(task) => Some(task.as_ptr().addr()),
            // A coroutine that need not wait runs without a loop too.
            Err(error) if error.is_instance_of::<PyRuntimeError>(py) => None,
            Err(error) => return Err(error),
        };
        Ok(Self { task, ..Self::this_thread() })
    }

    /// A child has the forking thread, but not its event loop, and so none of its other tasks.
    pub fn survives_fork_by(self, forker: Self) -> bool {
        self.thread == forker.thread && (self.task.is_none() || self.task == forker.task)
    }
}
