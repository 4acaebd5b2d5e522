//! What is particular to this host. The scenario files, which it shares with the others, cover the decisions.

mod bad_input;
mod capacity;
mod component;
mod counter;
mod leases;
mod plans;
mod resilience;
#[path = "../../../../tests/native/shared/mod.rs"]
mod shared;
mod threads;

use paceline_wasmtime::clock::{Clock, ManualClock};
use paceline_wasmtime::{self as host, Kind, Lease, Limiter, Options, Runtime};
use shared::{SECOND, available, poll, waiting};

/// The shared tests need this for the native handle, whose leases borrow their limiter.
fn into_owned(lease: Lease) -> Lease {
    lease
}

fn runtime_on(clock: impl Clock) -> Runtime {
    Runtime::with_clock(clock).unwrap()
}

fn manual() -> (Runtime, ManualClock) {
    let clock = ManualClock::new();
    (runtime_on(clock.clone()), clock)
}

fn per_second(limit: u64) -> Options {
    Options::new().with("limit", limit).with("per", "1s")
}

fn log(runtime: &Runtime, limit: u64) -> Limiter {
    runtime.create(Kind::SlidingLog, per_second(limit)).unwrap()
}

fn slots(runtime: &Runtime, limit: u64) -> Limiter {
    runtime.create(Kind::Concurrency, Options::new().with("limit", limit)).unwrap()
}
