//! HTTP: what servers say of their limits, and what a guarded server tells its clients.

mod address;
mod client_keys;
mod counter;
mod fields;
mod forwarding;
mod meters;
mod named_list;
mod named_windows;
mod outbound;
mod request_keys;
mod response_headers;

pub use address::ip_key;
pub use client_keys::{ClientKeys, Peer};
pub use counter::{Budget, Counter};
pub use meters::{Estimator, Measured, ProviderMeter, UnitCosts, UsageReader};
pub use named_list::{GivenLimit, NamedList};
pub use named_windows::NamedWindow;
pub use outbound::{
    Destination, Origins, Quota, RateHeaders, Repeat, ResponseVerdict, TakenBack, is_idempotent,
    parse_retry_after, resource_cost,
};
#[cfg(feature = "axum")]
pub(crate) use request_keys::into_address_key;
pub use request_keys::{Who, address_key, given_key, user_key};
#[cfg(feature = "axum")]
pub(crate) use response_headers::HeaderNumbers;
pub use response_headers::{HeaderFamilies, Standing, rate_limit_headers};
