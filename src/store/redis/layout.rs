//! A definition as the script takes it, and the names of its keys.

use alloc::{format, string::String, vec::Vec};
use core::fmt::Write;

use crate::error::{Error, ErrorKind, Result};
use crate::store::definition::Millis;
use crate::store::{Rule, SharedDefinition, SharedLimit, escape_name};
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

fn micros(time: Nanos) -> u64 {
    (time / 500).div_ceil(2).min(Nanos::MAX / MICROSECOND)
}

/// What is worked out once for a definition. A counter has one without limits.
pub(super) struct Layout {
    pub definition: SharedDefinition,
    pub shards: u32,
    /// The script's first argument.
    pub limits: String,
    /// What comes between a shard's key and the user's in the key of each limit's records.
    pub infixes: Vec<String>,
    /// A shard's key up to its number.
    stem: String,
}

impl Layout {
    pub fn new(definition: &SharedDefinition, prefix: &str, shards: u32) -> Self {
        let mut limits = String::from("[");
        for limit in &definition.limits {
            limits.push_str(if limits.len() > 1 { "," } else { "" });
            write_limit(&mut limits, limit);
        }
        limits.push(']');
        Self {
            shards: if definition.is_split_by_key() { shards } else { 1 },
            limits,
            infixes: definition.limits.iter().map(|limit| format!(":{}:", stored_id(limit).0)).collect(),
            stem: format!("{prefix}:v1:{{{}", escape_name(&definition.name)),
            definition: definition.clone(),
        }
    }

    /// What every key of a shard starts with.
    pub fn shard_key(&self, shard: u32) -> String {
        if self.shards == 1 { format!("{}}}", self.stem) } else { format!("{}/{shard}}}", self.stem) }
    }
}

/// The part of an id that goes in Redis keys, and the rest. Fixed windows of one rule and `by` share a key.
fn stored_id(limit: &SharedLimit) -> (&str, &str) {
    match (limit.rule, limit.id.match_indices('.').nth(1)) {
        (Rule::FixedWindow { .. }, Some((at, _))) => (&limit.id[..at], &limit.id[at + 1..]),
        _ => (&limit.id, ""),
    }
}

fn write_limit(out: &mut String, limit: &SharedLimit) {
    let per = micros(limit.per.or(limit.rule.expire_after()).unwrap_or(0));
    _ = write!(out, r#"{{"limit":{},"per":{per},"rule":"#, limit.limit);
    _ = match limit.rule {
        Rule::TokenBucket { burst, initial: None } => write!(out, r#""bucket","burst":{burst}"#),
        Rule::TokenBucket { burst, initial: Some(initial) } => {
            write!(out, r#""bucket","burst":{burst},"initial":{initial}"#)
        }
        Rule::FixedWindow { from_first_hit } => {
            write!(out, r#""fixed","fromFirstHit":{from_first_hit},"label":"{}""#, stored_id(limit).1)
        }
        Rule::SlidingLog => write!(out, r#""log""#),
        Rule::ReleaseLog { expire_after } => {
            write!(out, r#""release-log","expireAfter":{}"#, micros(expire_after))
        }
        Rule::SlidingCounter => write!(out, r#""weighted""#),
        Rule::SegmentedWindow { segments } => write!(out, r#""log","segments":{segments}"#),
        Rule::Concurrency { .. } => write!(out, r#""slots""#),
    };
    out.push('}');
}
