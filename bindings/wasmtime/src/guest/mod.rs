//! Lends a limiter to a component that is not trusted, as the WIT interface `paceline:limiter/contract`.
//!
//! The guest chooses how many permits to ask for and how long to wait. It cannot choose its key, plan or
//! priority, replenish, settle, refund, or report an outcome, and [`Caps`] bound what it can keep from
//! other guests. To hold it to its quota, make the host function that does the limited work take a lease,
//! and [`redeem`](Quota::redeem) it there.

mod caps;
mod contract;
mod hold;
mod quota;
mod tenant;
mod timers;
mod wait;

pub use caps::Caps;
pub use contract::add_to_linker;
pub use quota::{Lease, Limiter, Quota};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poison: every value here is replaced whole.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
