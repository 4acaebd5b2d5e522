//! Processes that share a store, in virtual time.

mod batches;
mod outages;
mod pacing;
mod parity;
mod planned_parity;
mod plans;
mod simulation;
#[cfg(feature = "json")]
mod updates;
mod world;
