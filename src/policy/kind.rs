//! The policies, by name.

use alloc::{boxed::Box, vec::Vec};

use super::{
    Kind, Meter, adaptive::Adaptive, breaker::Breaker, bucket::Bucket, concurrency::Concurrency,
    fixed_window::FixedWindow, meter, pacer::Pacer, release_log::ReleaseLog, sliding_log::SlidingLog,
};
use crate::error::{Error, Quoted, Result, error};
use crate::options::OptionReader;
use crate::parse::same_name;
use crate::units::MAX_COUNT;

/// The values of a simple policy's own options, in the order of its registration. A stored member has room for two.
pub type OwnOptions = [u64; 2];

/// Declares [`Kind`], with a variant and a module for each simple policy: one that takes `limit`, `per` and up to two
/// whole numbers of its own, and holds nothing until a release. Stores and hosts need no code for such a policy.
macro_rules! simple_policies {
    ($($module:ident::$policy:ident = $name:literal $(, $option:literal = $default:literal)*;)*) => {
        $(mod $module;)*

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
            $(
                #[doc = concat!("`", $name, "`: `limit`, `per`", $(", `", $option, " = ", $default, "`",)* ".")]
                $policy,
            )*
        }

        impl Kind {
            /// The simple policies, which the contract tests run one by one.
            #[doc(hidden)]
            pub const SIMPLE: &[Self] = &[$(Self::$policy),*];
            const SIMPLE_NAMES: &[(Self, &str)] = &[$((Self::$policy, $name)),*];

            /// The names and defaults of a simple policy's own options.
            #[inline]
            pub(crate) const fn own_options(self) -> &'static [(&'static str, u64)] {
                match self {
                    $(Self::$policy => &[$(($option, $default)),*],)*
                    _ => &[],
                }
            }

            fn simple_meter(self, limit: u64, per: Nanos, _own: OwnOptions) -> alloc::boxed::Box<dyn Meter> {
                match self {
                    $(Self::$policy => {
                        const { assert!(Self::$policy.own_options().len() <= 2, "too many options to store") };
                        let mut _own = _own.into_iter();
                        meter($module::$policy::new(limit, per $(, _own.next().unwrap_or($default))*))
                    })*
                    _ => unreachable!(),
                }
            }
        }

        /// The text of their Lua twins.
        #[cfg(feature = "json")]
        macro_rules! lua_twins {
            () => {
                concat!($(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/policy/", stringify!($module), ".lua"))),*)
            };
        }
        #[cfg(feature = "json")]
        pub(crate) use lua_twins;
    };
}
pub(super) use simple_policies;

const NAMES: [(Kind, &str); 11] = [
    (Kind::TokenBucket, "token-bucket"),
    (Kind::Gcra, "gcra"),
    (Kind::LeakyBucket, "leaky-bucket"),
    (Kind::FixedWindow, "fixed-window"),
    (Kind::SlidingLog, "sliding-log"),
    (Kind::SegmentedWindow, "segmented-window"),
    (Kind::DualBucket, "dual-bucket"),
    (Kind::Concurrency, "concurrency"),
    (Kind::Pacer, "pacer"),
    (Kind::CircuitBreaker, "circuit-breaker"),
    (Kind::AdaptiveConcurrency, "adaptive-concurrency"),
];

/// Every policy with its name, in the order of the variants.
const ALL: [(Kind, &str); NAMES.len() + Kind::SIMPLE.len()] = {
    let (mut all, mut at) = ([NAMES[0]; _], 0);
    while at < NAMES.len() + Kind::SIMPLE.len() {
        let entry = if at < NAMES.len() { NAMES[at] } else { Kind::SIMPLE_NAMES[at - NAMES.len()] };
        all[entry.0 as usize] = entry;
        at += 1;
    }
    all
};

/// Reads a factory's name in any language's spelling: `tokenBucket`, `token_bucket`, `token-bucket`.
impl core::str::FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::named(name).ok_or_else(|| {
            let names: Vec<_> = ALL.iter().map(|&(_, name)| name).collect();
            error!(InvalidOption, "unknown policy {}; the policies are: {}", Quoted(name), names.join(", "))
        })
    }
}

impl Kind {
    /// The policy's name in WIT's spelling, such as `"token-bucket"`.
    pub const fn as_str(self) -> &'static str {
        ALL[self as usize].1
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        ALL.iter().find(|(_, known)| same_name(known, name)).map(|&(kind, _)| kind)
    }

    pub(crate) const fn is_simple(self) -> bool {
        self as usize >= NAMES.len()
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
            Self::SegmentedWindow => meter(SlidingLog::read_segmented(options)?),
            Self::Concurrency => meter(Concurrency::read(options)?),
            Self::Pacer => meter(Pacer::read(options)?),
            Self::CircuitBreaker => meter(Breaker::read(options)?),
            Self::AdaptiveConcurrency => meter(Adaptive::read(options)?),
            _ => {
                let (limit, per) = (options.required_count("limit")?, options.required_period("per")?);
                self.simple_meter(limit, per, self.read_own_options(options)?)
            }
        })
    }

    #[inline]
    pub(crate) fn read_own_options(self, options: &mut OptionReader) -> Result<OwnOptions> {
        let mut own = OwnOptions::default();
        for (value, &(name, default)) in own.iter_mut().zip(self.own_options()) {
            *value = options.whole(name, 0..=MAX_COUNT)?.unwrap_or(default);
        }
        Ok(own)
    }
}
