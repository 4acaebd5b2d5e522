//! A definition as the script takes it, and the names of its keys.

use alloc::{format, string::String, vec, vec::Vec};
use core::fmt::Write;

use super::call::micros_up;
use super::check::micros;
use super::plans::write_calendar;
use crate::policy::Kind;
use crate::store::table::member::Member;
use crate::store::{Rule, SharedDefinition, SharedLimit, ToJson, escape_name, plain_name, shard_of};
use crate::units::{HOUR, MAX_PERIOD, Nanos};

/// What is worked out once for a definition.
pub(super) struct Layout {
    pub definition: SharedDefinition,
    pub shards: u32,
    /// The script's first argument.
    pub limits: String,
    /// For each of a call's records, what comes between the shard's key and the user's.
    pub records: Vec<String>,
    /// The same for each of its keys of version 1, with the record whose user's key it has.
    pub olds: Vec<(String, usize)>,
    /// For each limit, the record that has its state.
    pub record_of: Vec<usize>,
    /// Each limit's `per` and `segments`, one after the other.
    pub terms: Vec<Option<u64>>,
    /// Ends a grant's text. It is the same for definitions whose limits go by the same states.
    pub grant_suffix: String,
    /// A counter shares nothing with a limiter of its name: no record, no pause, and no stored definition.
    pub is_counter: bool,
    /// Whether some limit has `blockFor`.
    pub can_block: bool,
    prefix: String,
    name: String,
}

impl Layout {
    pub fn new(definition: &SharedDefinition, prefix: &str, shards: u32) -> Self {
        let (mut records, mut olds, mut record_of) = (Vec::new(), Vec::new(), Vec::new());
        for limit in &definition.limits {
            record_of.push(place(&mut records, infix(limit, &by(limit))));
            place(&mut olds, (old_infix(limit, &limit.id), record_of[record_of.len() - 1]));
        }
        let (mut limits, mut states) = (String::from("["), String::new());
        for (limit, &record) in definition.limits.iter().zip(&record_of) {
            // Where a release that wrote version 1 had the limit, before it got a name or a neighbour of its rule.
            let bare = format!("{}.", kind(limit));
            let [old, bare] =
                [&limit.id, &bare].map(|id| place(&mut olds, (old_infix(limit, id), record)) + 1);
            limits.push_str(if limits.len() > 1 { ",{" } else { "{" });
            write_limit(&mut limits, limit);
            _ = write!(limits, r#","record":{},"old":{old},"bare":{bare}}}"#, record + 1);
            _ = write!(states, "{} {} {},", kind(limit), per(limit), segments(limit));
        }
        limits.push(']');
        Self {
            definition: definition.clone(),
            shards: if definition.is_split_by_key() { shards } else { 1 },
            limits,
            records,
            olds,
            record_of,
            terms: definition
                .limits
                .iter()
                .flat_map(|limit| [Some(per(limit)), Some(segments(limit))])
                .collect(),
            grant_suffix: format!("@{:x}", shard_of(&states, u32::MAX)),
            is_counter: definition.limits.iter().any(|limit| limit.rule == Rule::Counter),
            can_block: definition.limits.iter().any(|limit| limit.block_for.is_some()),
            prefix: prefix.into(),
            name: escape_name(&definition.name),
        }
    }

    /// What every key of a version starts with, in one shard or for the name as a whole.
    pub fn stem(&self, version: u8, shard: Option<u32>) -> String {
        let shard = shard.map(|shard| format!("/{shard}")).unwrap_or_default();
        format!("{}:v{version}:{{{}{shard}}}", self.prefix, self.name)
    }

    /// The shard that has a key, unless the name has only one.
    pub fn shard(&self, key: &str) -> Option<u32> {
        (self.shards > 1).then(|| shard_of(key, self.shards))
    }

    /// A 1 for each limit that passes a test, and a 0 for the others.
    pub fn mask(&self, is_meant: &dyn Fn(usize) -> bool) -> String {
        (0..self.record_of.len()).map(|at| if is_meant(at) { '1' } else { '0' }).collect()
    }

    /// The limits, as the calls `define` and `known` take them.
    pub fn members(&self) -> String {
        let member = |limit: &SharedLimit| {
            let text = format!("{}", Member::new(limit));
            vec![kind(limit), format!("{}", per(limit)), escape_name(&limit.name), text]
        };
        self.definition.limits.iter().map(member).collect::<Vec<_>>().to_json()
    }

    /// How long its members are remembered after a decision: well beyond their usage.
    pub fn memory(&self) -> Nanos {
        let span = |limit: &SharedLimit| {
            let periods = limit.capacity().div_ceil(limit.limit.max(1)).max(1);
            limit
                .per
                .unwrap_or(0)
                .saturating_mul(periods)
                .saturating_add(limit.rule.expire_after().unwrap_or(0))
        };
        2 * self.definition.limits.iter().map(span).max().unwrap_or(0).min(MAX_PERIOD / 2) + 24 * HOUR
    }
}

/// Where an item is in a list, to which it is added if need be.
fn place<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

fn by(limit: &SharedLimit) -> String {
    escape_name(&plain_name(limit.by.as_deref().unwrap_or_default()))
}

/// What limits must agree in for the usage of one to be converted for the other.
fn kind(limit: &SharedLimit) -> String {
    format!("{}.{}.{}", limit.rule.as_str(), by(limit), escape_name(&limit.unit))
}

fn per(limit: &SharedLimit) -> u64 {
    micros(limit.per.unwrap_or(0))
}

/// A bucket that never refills admits nothing, whatever its burst.
pub(super) fn capacity(limit: &SharedLimit) -> u64 {
    if limit.limit == 0 { 0 } else { limit.capacity() }
}

fn segments(limit: &SharedLimit) -> u64 {
    if let Rule::SegmentedWindow { segments } = limit.rule { segments } else { 0 }
}

/// The part of an id that goes in a key of version 1, and the rest. Fixed windows of one rule and `by` share a key.
fn split_id<'a>(limit: &SharedLimit, id: &'a str) -> (&'a str, &'a str) {
    match (limit.rule, id.bytes().enumerate().filter(|&(_, byte)| byte == b'.').nth(1)) {
        (Rule::FixedWindow { .. }, Some((at, _))) => (&id[..at], &id[at + 1..]),
        _ => (id, ""),
    }
}

fn old_infix(limit: &SharedLimit, id: &str) -> String {
    infix(limit, split_id(limit, id).0)
}

fn infix(limit: &SharedLimit, text: &str) -> String {
    if limit.rule == Rule::Counter { "#".into() } else { format!(":{text}:") }
}

fn write_limit(out: &mut String, limit: &SharedLimit) {
    let rule = match limit.rule {
        Rule::TokenBucket { .. } => "bucket",
        Rule::FixedWindow { from_first_hit: false } => "fixed",
        Rule::FixedWindow { from_first_hit: true } => "first-hit",
        Rule::Counter => "counter",
        Rule::SlidingLog => "log",
        Rule::ReleaseLog { .. } => "release-log",
        Rule::SegmentedWindow { .. } => "segmented",
        Rule::Concurrency { .. } => "slots",
        // The label that its stored states have.
        Rule::Simple { kind: Kind::SlidingCounter, .. } => "weighted",
        Rule::Simple { kind, .. } => kind.as_str(),
    };
    let [unit, name] = [&limit.unit, &limit.name].map(|text| escape_name(text));
    _ = write!(
        out,
        r#""rule":"{rule}","unit":"{unit}","name":"{name}","limit":{},"per":{}"#,
        limit.limit,
        per(limit)
    );
    if let Some(calendar) = &limit.calendar {
        out.push_str(r#","calendar":""#);
        write_calendar(calendar, limit.per.unwrap_or(0), out);
        out.push('"');
    }
    let mut field = |name, value: u64| _ = write!(out, r#","{name}":{value}"#);
    limit.block_for.into_iter().for_each(|time| field("blockFor", micros_up(time)));
    if !limit.is_enforced {
        field("dryRun", 1);
    }
    match limit.rule {
        Rule::TokenBucket { initial, .. } => {
            field("burst", capacity(limit));
            limit.stated_burst.into_iter().for_each(|burst| field("statedBurst", burst));
            initial.into_iter().for_each(|initial| field("initial", initial));
        }
        Rule::SegmentedWindow { segments } => field("segments", segments),
        Rule::ReleaseLog { expire_after } | Rule::Concurrency { expire_after } => {
            field("expireAfter", micros(expire_after));
        }
        Rule::FixedWindow { .. } => {
            out.push_str(r#","window":"#);
            split_id(limit, &limit.id).1.write_json(out);
        }
        rule => {
            let own: Vec<_> =
                rule.own_options().map(|(name, value)| format!(r#""{name}":{value}"#)).collect();
            if !own.is_empty() {
                _ = write!(out, r#","own":{{{}}}"#, own.join(","));
            }
        }
    }
}
