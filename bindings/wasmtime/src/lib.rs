//! The Paceline rate limiter's WebAssembly component, hosted in wasmtime.
//!
//! Limiters and leases are `Send + Sync`, and the futures run on any executor. The component makes every
//! limiter's decisions. Waiting, leases, events and retries are those of [`paceline::native`].
//!
//! ```
//! use paceline_wasmtime::{Kind, Limiter, Options};
//!
//! # futures_lite::future::block_on(async {
//! let each_user = Options::new().with("limit", 20).with("per", "1m").with("by", "user");
//! let each_user = Limiter::new(Kind::SlidingLog, each_user)?;
//! let slots = Limiter::new(Kind::Concurrency, Options::new().with("limit", 8))?;
//! let api = Limiter::chain([&each_user, &slots], Options::new())?;
//!
//! let lease = api.wait("u1").await?;
//! assert_eq!(lease.reading().remaining, 7);
//! lease.success();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! # }).unwrap();
//! ```

#![warn(missing_docs)]

mod backend;
mod convert;
mod counter;
pub mod guest;
mod instance;
mod lease;
mod limiter;
mod own;
mod plans;
mod retry;
mod runtime;
mod sizes;

pub use counter::{Counter, Tally};
pub use lease::Lease;
pub use limiter::Limiter;
pub use own::{IntoLimiter, LeaseFuture, OwnLimiter, Partitioned};
pub use paceline::native::{CallError, Subscription, Verdict};
pub use paceline::{
    Budget, Circuit, ClientKeys, Cost, Error, ErrorKind, Event, EventKind, HeaderFamilies, Key, Kind, Member,
    Nanos, Options, Outcome, Override, Plan, Preset, Quota, RateHeaders, Reading, Reason, Request, Result,
    Sample, Standing, Statistics, Status, Totals, Value, clock, ip_key, parse_retry_after,
    rate_limit_headers,
};
pub use retry::{Backoff, Retry};
pub use runtime::Runtime;
pub use wasmtime;

/// The component that this crate runs: the world `paceline` of the WIT package `paceline:limiter`.
pub const COMPONENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/paceline.wasm"));
