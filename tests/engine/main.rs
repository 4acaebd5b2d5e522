//! Worked examples of the engine's behaviour, on a clock that the test moves.

mod charging;
mod claims;
mod control;
mod events;
mod fast_paths;
mod holding;
#[path = "../host/mod.rs"]
mod host;
mod keys;
mod late_timers;
mod outside;
mod pacer;
mod partitions;
mod queue;
mod reconfiguring;
mod requests;
mod rig;
mod secrets;
mod stored;
