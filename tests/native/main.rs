//! The native handle. Time is manual or paused, except where real threads and timers are the point.

mod cache;
mod leases;
mod memory;
mod resilience;
mod runtimes;
mod shared;
mod stores;
mod telemetry;
mod threads;

use std::time::Duration;

use paceline::clock::{Clock, TokioClock};
use paceline::native::{self as host, Runtime};
use shared::{SECOND, available, build, manual, options, plan};

type Lease = host::Lease<'static>;

fn into_owned(lease: host::Lease) -> Lease {
    lease.into_owned()
}

fn runtime_on(clock: impl Clock) -> Runtime {
    Runtime::with_clock(clock)
}

fn on_tokio() -> Runtime {
    runtime_on(TokioClock::current())
}

fn time_on(runtime: &Runtime) -> Duration {
    Duration::from_nanos(runtime.clock().now())
}
