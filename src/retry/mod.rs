//! When to try a failed call again, and when to stop.

mod attempts;
mod backoff;
mod budget;

pub use attempts::{Attempts, GiveUp, RetryPolicy};
pub use backoff::Backoff;
