//! Processes that share a store, in virtual time.

mod batch_calls;
mod batches;
mod contention;
mod control;
mod defining;
mod leases;
mod local_copy;
mod outages;
mod own_stores;
mod pacing;
mod parity;
mod planned_parity;
mod plans;
mod requests;
mod rig;
mod simulation;
#[cfg(feature = "json")]
mod updates;
mod waiting;
mod world;
