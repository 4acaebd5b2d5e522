//! Typed policies and settings, as the names and values that the core checks.

use std::time::Duration;

use paceline::{Kind, Options, Preset, Value};

use super::values::{Result, error};
use crate::wit::options::{self as wit, Policy, Setting};
use crate::wit::types::{ErrorKind, Period};

/// More than any limiter has, and few enough to compare each with every other.
const MAX_SETTINGS: usize = 256;

/// The options that are present among `name => option<value>` pairs.
macro_rules! options {
    ($($name:literal => $value:expr),* $(,)?) => {{
        let mut options = paceline::Options::new();
        $(if let Some(value) = $value {
            options.set($name, value.into());
        })*
        options
    }};
}
pub(crate) use options;

pub fn time(nanos: impl Into<Option<u64>>) -> Option<Duration> {
    nanos.into().map(Duration::from_nanos)
}

pub fn period(period: Period) -> Value {
    match period {
        Period::Duration(nanos) => Duration::from_nanos(nanos).into(),
        Period::Months(months) => format!("{months}mo").into(),
    }
}

/// What a policy builds.
pub enum Recipe {
    Limit(Kind),
    Preset(&'static Preset),
}

pub fn of_settings(settings: Vec<Setting>) -> Result<Options> {
    add(Options::new(), settings)
}

pub fn of_policy(policy: Policy, settings: Vec<Setting>) -> Result<(Recipe, Options)> {
    let (kind, options) = match policy {
        Policy::TokenBucket(it) => (Kind::TokenBucket, bucket(it)),
        Policy::LeakyBucket(it) => (Kind::LeakyBucket, bucket(it)),
        Policy::FixedWindow(it) => (Kind::FixedWindow, fixed_window(it)),
        Policy::SlidingLog(it) => (Kind::SlidingLog, sliding_log(it)),
        Policy::SlidingCounter(it) => (Kind::SlidingCounter, rate(it.limit, it.per)),
        Policy::SegmentedWindow(it) => (
            Kind::SegmentedWindow,
            options! { "limit" => Some(it.limit), "per" => time(it.per), "segments" => it.segments },
        ),
        Policy::DualBucket(it) => (
            Kind::DualBucket,
            options! { "requests" => Some(it.requests), "tokens" => Some(it.tokens), "per" => time(it.per) },
        ),
        Policy::Concurrency(it) => (Kind::Concurrency, Options::new().with("limit", it.limit)),
        Policy::Pacer(spec) => (Kind::Pacer, Options::new().with("spec", spec)),
        Policy::CircuitBreaker(it) => (Kind::CircuitBreaker, breaker(it)),
        Policy::AdaptiveConcurrency(it) => (Kind::AdaptiveConcurrency, adaptive(it)),
        Policy::Named(name) => (name.parse()?, Options::new()),
        Policy::Preset(it) => {
            let preset = Preset::find(&it.provider, it.tier.as_deref())?;
            return Ok((Recipe::Preset(preset), of_settings(settings)?));
        }
    };
    Ok((Recipe::Limit(kind), add(options, settings)?))
}

fn rate(limit: u64, per: u64) -> Options {
    options! { "limit" => Some(limit), "per" => time(per) }
}

fn bucket(wit::Bucket { limit, per, burst, initial }: wit::Bucket) -> Options {
    options! { "limit" => Some(limit), "per" => time(per), "burst" => burst, "initial" => initial }
}

fn fixed_window(wit::FixedWindow { limit, per, align }: wit::FixedWindow) -> Options {
    let align = align.map(|align| match align {
        wit::Alignment::Epoch => "epoch",
        wit::Alignment::FirstHit => "first-hit",
    });
    options! { "limit" => Some(limit), "per" => Some(period(per)), "align" => align }
}

fn sliding_log(wit::SlidingLog { limit, per, count_from }: wit::SlidingLog) -> Options {
    let count_from = count_from.map(|from| match from {
        wit::CountFrom::Grant => "grant",
        wit::CountFrom::Release => "release",
    });
    options! { "limit" => Some(limit), "per" => time(per), "countFrom" => count_from }
}

fn breaker(wit::CircuitBreaker { trip, cooldown, trials, successes }: wit::CircuitBreaker) -> Options {
    let (failures, within, share) = match trip {
        None => (None, None, None),
        Some(wit::Trip::InARow(failures)) => (Some(failures), None, None),
        Some(wit::Trip::Within((failures, within))) => (Some(failures), Some(within), None),
        Some(wit::Trip::Ratio(share)) => (None, None, Some(share)),
    };
    options! {
        "failures" => failures,
        "within" => time(within),
        "failureRatio" => share.map(|share| share.ratio),
        "calls" => share.and_then(|share| share.calls),
        "minimumCalls" => share.and_then(|share| share.minimum_calls),
        "cooldown" => time(cooldown),
        "trials" => trials,
        "successes" => successes,
    }
}

fn adaptive(it: wit::AdaptiveConcurrency) -> Options {
    let (strategy, vegas) = match it.strategy {
        None => (None, None),
        Some(wit::Strategy::Aimd) => (Some("aimd"), None),
        Some(wit::Strategy::Vegas(vegas)) => (Some("vegas"), Some(vegas)),
    };
    options! {
        "strategy" => strategy,
        "limit" => it.limit,
        "min" => it.min,
        "max" => it.max,
        "decrease" => it.decrease,
        "alpha" => vegas.and_then(|vegas| vegas.alpha),
        "beta" => vegas.and_then(|vegas| vegas.beta),
        "relearnAfter" => time(vegas.and_then(|vegas| vegas.relearn_after)),
    }
}

fn add(mut options: Options, settings: Vec<Setting>) -> Result<Options> {
    if settings.len() > MAX_SETTINGS {
        return Err(error(ErrorKind::InvalidOption, format!("there are over {MAX_SETTINGS} settings")));
    }
    for setting in settings {
        let (name, value) = named(setting);
        if options.get(&name).is_some() {
            let name = &name[..name.floor_char_boundary(60)];
            return Err(error(ErrorKind::InvalidOption, format!("the option \"{name}\" is given twice")));
        }
        options.set(&name, value);
    }
    Ok(options)
}

fn named(setting: Setting) -> (String, Value) {
    let (name, value): (&str, Value) = match setting {
        Setting::Name(name) => ("name", name.into()),
        Setting::By(by) => ("by", by.into()),
        Setting::Unit(unit) => ("unit", unit.into()),
        Setting::Manual => ("replenish", "manual".into()),
        Setting::ExpireAfter(nanos) => ("expireAfter", Duration::from_nanos(nanos).into()),
        Setting::KeysMax(max) => ("keys.max", max.into()),
        Setting::KeysWhenFull(wit::WhenFull::Evict) => ("keys.whenFull", "evict".into()),
        Setting::KeysWhenFull(wit::WhenFull::Deny) => ("keys.whenFull", "deny".into()),
        Setting::QueueLimit(limit) => ("queue.limit", limit.into()),
        Setting::QueuePermits(permits) => ("queue.permits", permits.into()),
        Setting::QueueOrder(wit::Order::OldestFirst) => ("queue.order", "oldest-first".into()),
        Setting::QueueOrder(wit::Order::NewestFirst) => ("queue.order", "newest-first".into()),
        Setting::QueueOverflow(wit::Overflow::Reject) => ("queue.overflow", "reject".into()),
        Setting::QueueOverflow(wit::Overflow::DropOldest) => ("queue.overflow", "drop-oldest".into()),
        Setting::QueueOverflow(wit::Overflow::DropLowestPriority) => {
            ("queue.overflow", "drop-lowest-priority".into())
        }
        Setting::QueueFair(is_fair) => ("queue.fair", is_fair.into()),
        Setting::Limit(limit) => ("limit", limit.into()),
        Setting::Per(nanos) => ("per", Duration::from_nanos(nanos).into()),
        Setting::Months(months) => ("per", period(Period::Months(months))),
        Setting::Burst(burst) => ("burst", burst.into()),
        Setting::BlockFor(nanos) => ("blockFor", Duration::from_nanos(nanos).into()),
        Setting::Enforce(is_enforced) => ("enforce", is_enforced.into()),
        Setting::TimeZone(zone) => ("timeZone", zone.into()),
        Setting::StartDay(day) => ("startDay", u32::from(day).into()),
        Setting::Other((name, wit::Value::Number(number))) => return (name, Value::Unitless(number)),
        Setting::Other((name, wit::Value::NumberOrMilliseconds(number))) => {
            return (name, Value::Number(number));
        }
        Setting::Other((name, wit::Value::Text(text))) => return (name, Value::Text(text)),
        Setting::Other((name, wit::Value::Flag(flag))) => return (name, Value::Flag(flag)),
    };
    (name.into(), value)
}
