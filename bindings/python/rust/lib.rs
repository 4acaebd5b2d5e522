//! `paceline._native`: the core's engine as Python objects.
//!
//! Three rules hold throughout.
//!
//! - No Python code runs under a lock, and no Python object is made or freed there. The GIL is then held
//!   from lock to unlock, so a lock is never contended, re-entered by a finalizer, or copied by a fork.
//! - Whatever the engine grants goes into an object that gives it back when dropped, before any Python code
//!   runs. A signal handler's exception, which only Python code can raise, then loses nothing.
//! - Nothing here blocks. Waiting is done in Python, on whatever lock or future suits the caller.

#![forbid(unsafe_code)]

mod act;
mod cached;
mod control;
mod deadlock;
mod errors;
mod figures;
mod handle;
mod http;
mod idlers;
mod lease;
mod meters;
mod named;
mod options;
mod origins;
mod owner;
mod partitions;
mod pending;
mod plans;
mod request;
mod retry;
mod runs;
mod runtime;
mod shared;
mod state;
mod ticket;
mod timers;
mod values;
mod waiters;
mod zones;

use std::sync::{Mutex, MutexGuard, PoisonError};

// The rules above rely on the GIL.
#[pyo3::pymodule(gil_used = true, module = "paceline")]
mod _native {
    #[pymodule_export]
    use super::{
        control::Control,
        handle::Handle,
        http::{
            ClientKeys, check_plan, ip_key, parse_rate_headers, parse_retry_after, rate_limit_headers, tiers,
        },
        lease::Lease,
        meters::{Measured, Meter, UsageReader},
        named::{NamedList, address_key, given_key, user_key},
        origins::{
            Origins, build_origin_limiter, is_idempotent, judge, member_labels, needs_body, resource_cost,
        },
        owner::thread_number,
        pending::PendingLease,
        retry::{Attempts, Delays, RetryRules},
        runtime::Runtime,
        shared::{Call, Command, RedisDriver, SqliteSession, note_fork},
        ticket::Ticket,
        timers::{Timer, forget_timers, now_ns, set_timer, start_thread},
        values::{key_text, to_count, to_nanos},
    };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From the operating system each time, so that forked children differ.
fn random() -> pyo3::PyResult<u64> {
    getrandom::u64().map_err(|error| pyo3::exceptions::PyOSError::new_err(error.to_string()))
}
