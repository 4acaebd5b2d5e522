//! An exact rate limiter whose stacked limits are charged all or nothing.
//!
//! The crate is `no_std` and does no I/O: time goes in as an argument, and the next deadline comes
//! out as a value. Everything happens in an [`Engine`]. With the feature `std`, the module `native` adds
//! a handle that threads and tasks can share, on a clock from the module `clock`.
//!
//! ```
//! use paceline::{Engine, Kind, Options, Request};
//!
//! const SECOND: u64 = 1_000_000_000;
//! let mut engine = Engine::new();
//! let everyone = engine.create(Kind::TokenBucket, Options::new().with("limit", 500).with("per", "1m"))?;
//! let each_user = engine.create(Kind::SlidingLog, Options::new().with("limit", 1).with("per", "10s").with("by", "user"))?;
//! let api = engine.chain(&[everyone, each_user], Options::new())?;
//!
//! let request = Request::new().key("u1");
//! assert!(engine.attempt(api, &request, 0)?.is_granted());
//! assert_eq!(engine.attempt(api, &request, 7 * SECOND)?.retry_after, Some(3 * SECOND));
//! # Ok::<(), paceline::Error>(())
//! ```
//!
//! Only what this documentation shows is stable. Items marked `#[doc(hidden)]` serve Paceline's own
//! bindings, and any release may change or remove them.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod answer;
#[cfg(feature = "axum")]
pub mod axum;
mod calendar;
#[cfg(feature = "std")]
pub mod clock;
mod codec;
mod collections;
mod definition;
mod engine;
mod error;
mod http;
mod ids;
mod keys;
mod limit;
#[cfg(feature = "std")]
pub mod native;
mod options;
mod parse;
mod plan;
mod policy;
mod request;
mod retry;
mod snapshot;
#[doc(hidden)]
pub mod store;
mod store_error;
mod units;

pub use answer::{Answer, Circuit, Outcome, Reading, Reason, Status};
pub use calendar::ZoneNeed;
pub use definition::Preset;
pub use engine::{
    Acquired, Engine, Event, EventKind, Lease, Member, MemberKind, Mode, Notice, Override, Reply, Sample,
    Statistics, Step, Ticket, Totals,
};
pub use error::{Error, ErrorKind, Need, Result};
pub use http::{Budget, ClientKeys, Counter, HeaderFamilies, Standing, ip_key, rate_limit_headers};
pub use http::{
    Destination, Origins, Quota, RateHeaders, Repeat, ResponseVerdict, TakenBack, is_idempotent,
    parse_retry_after, resource_cost,
};
pub use http::{GivenLimit, NamedList, NamedWindow, Peer, Who, address_key, given_key, user_key};
pub use ids::{LimiterId, MemberId, TicketId};
pub use keys::MAX_KEY_BYTES;
pub use options::{Options, Value};
pub use parse::{parse_duration, read_duration};
pub use plan::Plan;
pub use policy::Kind;
pub use request::{Cost, Key, Request};
pub use retry::{Attempts, Backoff, GiveUp, RetryPolicy};
pub use store_error::{StoreError, StoreErrorKind};
pub use units::{MAX_COUNT, MAX_PERIOD, MAX_TIME, Nanos};

// For Paceline's own bindings, and not stable.
#[doc(hidden)]
pub use answer::{StoreGrant, StoreOutcome, Token};
#[doc(hidden)]
pub use collections::memory::{is_memory_trial, require_memory, set_host_room};
#[doc(hidden)]
pub use engine::{CallResult, FastAnswer, LeaseTable, Share, StoreAct, StoreCall};
#[doc(hidden)]
pub use http::{Estimator, Measured, ProviderMeter, UnitCosts, UsageReader};
#[doc(hidden)]
pub use parse::read_number;

/// The manual's samples.
#[cfg(all(doctest, feature = "tokio", feature = "smol", feature = "redis", feature = "sqlite"))]
#[doc = include_str!("../docs/rust.md")]
mod manual {}

/// The samples of the manual's reference.
#[cfg(all(doctest, feature = "std", feature = "json"))]
#[doc = include_str!("../docs/reference/rust.md")]
mod manual_reference {}

/// The samples of the guide to axum.
#[cfg(all(doctest, feature = "axum", feature = "sqlite"))]
#[doc = include_str!("../docs/axum.md")]
mod axum_guide {}
