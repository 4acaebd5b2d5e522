//! What one tenant may keep from the others.

use std::time::Duration;

use paceline::{Error, ErrorKind, Result};

/// Bounds on one tenant, over all its instances. Past them it is refused, or waits.
///
/// A member of the lent limiter is taken to be *shared* with other tenants unless it has `by`, is
/// partitioned or is on a dry run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caps {
    /// The most leases and waits that it can have open: 1,000. One more is refused as `queue-full`, and so
    /// is one past a third of its store's [handles](wasmtime::Store::set_max_component_handles).
    pub open: u64,
    /// How many of its calls reach the limiter: 10,000 a second. Past that, `attempt` is refused as
    /// `limited`, `acquire` waits, and `statistics` repeats its last answer.
    pub calls_per_second: u64,
    /// The part of a shared concurrency limit that its unredeemed leases can hold: 0.25, but at least one
    /// slot. A cost above that is refused as `impossible`.
    pub share: f64,
    /// How long a lease lasts unredeemed, if it holds a shared slot or may hold a shared breaker's trial:
    /// 5 seconds, or for ever if `None`. A tenant that leaves such leases unused for more than a tenth of the
    /// time is held back until that is no longer so.
    pub hold: Option<Duration>,
}

impl Default for Caps {
    fn default() -> Self {
        Self { open: 1_000, calls_per_second: 10_000, share: 0.25, hold: Some(Duration::from_secs(5)) }
    }
}

/// For each second in which a tenant keeps something shared and does not use it, it goes without for this many.
pub(super) const PENALTY: u64 = 9;

impl Caps {
    pub(super) fn check(&self) -> Result<()> {
        let is_count = |count| (1..=1_000_000_000).contains(&count);
        let holds = Duration::from_millis(1)..=Duration::from_hours(24);
        let Self { open, calls_per_second: calls, share, hold } = *self;
        let fault = match hold {
            _ if !is_count(open) => format!("\"open\" must be from 1 to 1,000,000,000; got {open}"),
            _ if !is_count(calls) => {
                format!("\"calls_per_second\" must be from 1 to 1,000,000,000; got {calls}")
            }
            _ if !(share > 0.0 && share <= 1.0) => {
                format!("\"share\" must be above 0 and up to 1; got {share}")
            }
            Some(hold) if !holds.contains(&hold) => {
                format!("\"hold\" must be from 1 ms to 1 day; got {hold:?}")
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::InvalidOption, fault))
    }
}
