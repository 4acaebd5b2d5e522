//! Which definitions and plans the script can keep exact, as it counts in whole microseconds and in doubles.

use alloc::{format, string::String};

use crate::error::{Error, ErrorKind, Result};
use crate::store::{MemberPlan, Millis, Rule, SharedDefinition, SharedLimit};
use crate::units::{MICROSECOND, Nanos};

const CENTURY: u128 = 36_525 * 86_400 * 1_000_000_000;

/// Refuses a definition whose numbers the script could not keep exact.
pub fn check(definition: &SharedDefinition) -> Result<()> {
    let checked = definition.limits.iter().try_for_each(|limit| check_limit(limit, &MemberPlan::NONE));
    checked.map_err(|problem| Error::new(ErrorKind::InvalidOption, format!("in Redis, {problem}")))
}

/// Says what is wrong with a limit's numbers under a plan.
pub(super) fn check_limit(limit: &SharedLimit, plan: &MemberPlan) -> Result<(), String> {
    let per = plan.per.map(|per| per.length).or(limit.per);
    for (name, time) in [("per", per), ("expireAfter", limit.rule.expire_after())] {
        if let Some(time) = time.filter(|&time| !is_whole_micros(time)) {
            return Err(format!(
                "\"{name}\" must be whole microseconds, as its clock is; got {} ms. \
                 Give a longer period and a larger limit",
                Millis(time)
            ));
        }
    }
    let (per, rate) = (per.unwrap_or(0), plan.limit.unwrap_or(limit.limit));
    let burst = plan.burst.or(limit.stated_burst).unwrap_or(rate);
    match limit.rule {
        Rule::TokenBucket { .. }
            if rate > 0 && u128::from(burst) * u128::from(per) > CENTURY * u128::from(rate) =>
        {
            Err("a bucket must refill its \"burst\" within 100 years".into())
        }
        Rule::SegmentedWindow { segments } if segments > micros(per) => {
            Err("each of the \"segments\" must last at least a microsecond".into())
        }
        _ => Ok(()),
    }
}

/// The margin is the rounding of a host's double, and under a nanosecond for all but periods of weeks.
fn is_whole_micros(time: Nanos) -> bool {
    micros(time) > 0 && (micros(time) * MICROSECOND).abs_diff(time) <= time >> 52
}

/// Rounds to the nearest.
pub(super) fn micros(time: Nanos) -> u64 {
    (time / 500).div_ceil(2).min(Nanos::MAX / MICROSECOND)
}
