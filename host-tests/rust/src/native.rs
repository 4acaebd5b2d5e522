//! The core crate's native handle.

#[path = "runner/mod.rs"]
mod runner;

use paceline::native::{self, LeaseFuture, Limiter, OwnLimiter, Partitioned, Runtime};
pub use runner::run_file;

use crate::clock::ScenarioClock;

type Lease = native::Lease<'static>;

fn into_owned(lease: native::Lease) -> Lease {
    lease.into_owned()
}

fn runtime(clock: ScenarioClock) -> Runtime {
    Runtime::with_clock(clock)
}
