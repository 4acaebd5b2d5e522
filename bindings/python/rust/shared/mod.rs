//! Shared limiters: carrying the engine's calls to their stores. The package `_shared` does the I/O.

mod acts;
mod call;
mod links;
mod redis;
mod sqlite;

use std::sync::atomic::{AtomicU64, Ordering};

pub use acts::Acts;
pub use call::{Call, store_error};
pub use links::{Links, Outgoing, send, send_calls};
use pyo3::prelude::*;
pub use redis::{Command, RedisDriver};
pub use sqlite::SqliteSession;

static FORKS: AtomicU64 = AtomicU64::new(0);

/// Which process of a line of forks this is. What an earlier one asked or was granted is that one's to end.
pub fn generation() -> u64 {
    FORKS.load(Ordering::Relaxed)
}

/// For a forked child, before all else.
#[pyfunction]
pub fn note_fork() {
    FORKS.fetch_add(1, Ordering::Relaxed);
}
