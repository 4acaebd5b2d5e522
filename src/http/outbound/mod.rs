//! What a server says of its limits, and how a limiter follows that.

mod caching;
mod corrections;
mod dates;
mod ietf;
mod origins;
mod quota;
mod rate_headers;
mod resources;
mod retry_after;
mod spellings;
mod sync;
mod verdict;

pub use origins::{Destination, Origins, TakenBack};
pub use quota::Quota;
pub use rate_headers::RateHeaders;
pub use resources::resource_cost;
pub use retry_after::parse_retry_after;
pub use verdict::{Repeat, ResponseVerdict, is_idempotent};
