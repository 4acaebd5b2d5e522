//! Which definitions the script can keep exact, as it counts in whole microseconds and in doubles.

use alloc::format;

use crate::error::{Error, ErrorKind, Result};
use crate::store::{Millis, Rule, SharedDefinition};
use crate::units::Nanos;

pub(super) const MICROSECOND: Nanos = 1000;
const CENTURY: u128 = 36_525 * 86_400 * 1_000_000_000;

/// Refuses a definition whose numbers the script could not keep exact.
pub fn check(definition: &SharedDefinition) -> Result<()> {
    let refuse = |message: &str| Err(Error::new(ErrorKind::InvalidOption, format!("in Redis, {message}")));
    for limit in &definition.limits {
        for (name, time) in [("per", limit.per), ("expireAfter", limit.rule.expire_after())] {
            if let Some(time) = time.filter(|&time| !is_whole_micros(time)) {
                return refuse(&format!(
                    "\"{name}\" must be whole microseconds, as its clock is; got {} ms. \
                     Give a longer period and a larger limit",
                    Millis(time)
                ));
            }
        }
        let per = limit.per.unwrap_or(0);
        match limit.rule {
            Rule::TokenBucket { burst, .. }
                if limit.limit > 0
                    && u128::from(burst) * u128::from(per) > CENTURY * u128::from(limit.limit) =>
            {
                return refuse("a bucket must refill its \"burst\" within 100 years");
            }
            Rule::SegmentedWindow { segments } if segments > micros(per) => {
                return refuse("each of the \"segments\" must last at least a microsecond");
            }
            _ => {}
        }
    }
    Ok(())
}

/// The margin is the rounding of a host's double, and under a nanosecond for all but periods of weeks.
fn is_whole_micros(time: Nanos) -> bool {
    micros(time) > 0 && (micros(time) * MICROSECOND).abs_diff(time) <= time >> 52
}

/// Rounds to the nearest.
pub(super) fn micros(time: Nanos) -> u64 {
    (time / 500).div_ceil(2).min(Nanos::MAX / MICROSECOND)
}
