//! Limits in a store. The engine decides what to ask and what each answer means; this only carries the calls.
//!
//! Calls leave the engine under the runtime's lock, and so in order, for a thread of the store's. That thread
//! takes the lock to reply. The runtime's timer ends the wait for a call, so no caller is ever inside a client.

mod changes;
#[cfg(all(feature = "redis", feature = "sqlite"))]
pub mod console;
mod control;
mod failures;
mod limiter;
mod links;
#[cfg(feature = "redis")]
mod redis;
mod reply_wait;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
mod worker;

pub use changes::SharedMember;
pub use control::SharedStatistics;
pub(super) use failures::Reports;
pub use limiter::SharedLimiter;
pub use links::Links;
pub use store::Store;
pub use worker::{Connection, Round};
