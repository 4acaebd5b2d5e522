//! The factories, by name.

use alloc::boxed::Box;

use super::{
    Meter, adaptive::Adaptive, breaker::Breaker, bucket::Bucket, concurrency::Concurrency,
    fixed_window::FixedWindow, meter, pacer::Pacer, release_log::ReleaseLog, sliding_counter::SlidingCounter,
    sliding_log::SlidingLog,
};
use crate::error::{Error, Quoted, Result, error};
use crate::options::OptionReader;
use crate::parse::same_name;

/// Which limiter to build. Each variant lists its own options; `docs/reference/policies.md` has the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Continuous refill: `limit`, `per`, `burst = limit`, `initial = burst`.
    TokenBucket,
    /// Another name for the token bucket.
    Gcra,
    /// Even spacing: a token bucket with `burst = 1`.
    LeakyBucket,
    /// A count per window: `limit`, `per`, `align = "epoch"` or `"first-hit"`.
    FixedWindow,
    /// Never more than `limit` in any `per`; `countFrom = "grant"` or `"release"`, `expireAfter = "5m"`.
    SlidingLog,
    /// Two weighted windows: `limit`, `per`.
    SlidingCounter,
    /// Permits return as their segment leaves the window: `limit`, `per`, `segments = 10`.
    SegmentedWindow,
    /// A chain of two token buckets: `requests`, `tokens`, `per = "1m"`.
    DualBucket,
    /// Slots that return on release: `limit`, `expireAfter`.
    Concurrency,
    /// A load generator's schedule: `spec`, as `rate[,burst[,verb]]`.
    Pacer,
    /// Denies calls after failures: `failures = 5` in a row or `within` a period, or a `failureRatio` of the
    /// last `calls = 100` with `minimumCalls = 10`; `cooldown = "30s"`, `trials = 1`, `successes = trials`.
    CircuitBreaker,
    /// Slots whose number follows outcomes: `strategy = "aimd"`, `"vegas"` or `"custom"`, `limit = 10` at
    /// first, `min = 1`, `max = 100`, `decrease = 0.5`, `expireAfter`; for Vegas, `alpha = 3`, `beta = 6`,
    /// `relearnAfter = "30s"`.
    AdaptiveConcurrency,
}

const NAMES: [(Kind, &str); 12] = [
    (Kind::TokenBucket, "token-bucket"),
    (Kind::Gcra, "gcra"),
    (Kind::LeakyBucket, "leaky-bucket"),
    (Kind::FixedWindow, "fixed-window"),
    (Kind::SlidingLog, "sliding-log"),
    (Kind::SlidingCounter, "sliding-counter"),
    (Kind::SegmentedWindow, "segmented-window"),
    (Kind::DualBucket, "dual-bucket"),
    (Kind::Concurrency, "concurrency"),
    (Kind::Pacer, "pacer"),
    (Kind::CircuitBreaker, "circuit-breaker"),
    (Kind::AdaptiveConcurrency, "adaptive-concurrency"),
];

/// Reads a factory's name in any language's spelling: `tokenBucket`, `token_bucket`, `token-bucket`.
impl core::str::FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(_, known)| same_name(known, name));
        found.map(|&(kind, _)| kind).ok_or_else(|| {
            error!(
                InvalidOption,
                "unknown policy {}; the policies are: {}",
                Quoted(name),
                NAMES.map(|(_, name)| name).join(", ")
            )
        })
    }
}

impl Kind {
    /// The policy's name in WIT's spelling, such as `"token-bucket"`.
    pub fn as_str(self) -> &'static str {
        NAMES.iter().find(|&&(kind, _)| kind == self).map_or("", |&(_, name)| name)
    }

    /// Reads the policy's own options. For a dual bucket, that is the policy of either half.
    pub(crate) fn read(self, options: &mut OptionReader) -> Result<Box<dyn Meter>> {
        Ok(match self {
            Self::TokenBucket | Self::Gcra | Self::DualBucket => meter(Bucket::read(options, None)?),
            Self::LeakyBucket => meter(Bucket::read(options, Some(1))?),
            Self::FixedWindow => meter(FixedWindow::read(options)?),
            Self::SlidingLog => match options.choice("countFrom", &[("grant", false), ("release", true)])? {
                Some(true) => meter(ReleaseLog::read(options)?),
                _ => meter(SlidingLog::read(options)?),
            },
            Self::SlidingCounter => meter(SlidingCounter::read(options)?),
            Self::SegmentedWindow => meter(SlidingLog::read_segmented(options)?),
            Self::Concurrency => meter(Concurrency::read(options)?),
            Self::Pacer => meter(Pacer::read(options)?),
            Self::CircuitBreaker => meter(Breaker::read(options)?),
            Self::AdaptiveConcurrency => meter(Adaptive::read(options)?),
        })
    }
}
