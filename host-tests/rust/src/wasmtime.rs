//! The component, through `paceline-wasmtime`.

#[path = "runner/mod.rs"]
#[allow(clippy::duplicate_mod)]
mod runner;

use std::convert::identity as into_owned;

use paceline_wasmtime::{Lease, LeaseFuture, Limiter, OwnLimiter, Partitioned, Runtime};
pub use runner::run_file;

use crate::clock::ScenarioClock;

fn runtime(clock: ScenarioClock) -> Runtime {
    Runtime::with_clock(clock).unwrap()
}
