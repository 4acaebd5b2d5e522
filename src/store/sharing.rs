//! What a binding needs to keep a limiter's state in a store: its numbers, and each member's part in
//! a call. Nothing here reads or changes usage.

use alloc::{borrow::Cow, vec::Vec};

use crate::definition::{Order, Overflow, QueueRules};
use crate::engine::{Engine, LimiterId};
use crate::error::Result;
use crate::limit::Limit;
use crate::options::OptionReader;
use crate::request::{Cost, Key, Request};
use crate::units::{MAX_COUNT, Nanos};

/// What [`Member`](crate::Member) leaves out of a member's definition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberSettings {
    /// Its rule, as snapshots name it, such as `"token-bucket"`.
    pub rule: &'static str,
    /// The largest cost that it can ever admit.
    pub capacity: u64,
    /// Its `initial`, if that was given.
    pub initial: Option<u64>,
    /// Its `segments`, if that was given.
    pub segments: Option<u64>,
    /// Its `expireAfter`, if that was given.
    pub expire_after: Option<Nanos>,
    /// Whether only `replenish` refills it.
    pub is_manual: bool,
    /// The most keys that it keeps.
    pub max_keys: u32,
    /// Whether it then drops a key for a new one.
    pub evicts: bool,
}

/// The tightest queue rules of a limiter and its members.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueSettings {
    /// The most waiters.
    pub limit: u64,
    /// The most permits that they may want, if there is a cap.
    pub permits: Option<u64>,
    /// What a full queue does, as the option spells it.
    pub overflow: &'static str,
    /// Whether the newest waiter goes first.
    pub is_newest_first: bool,
    /// Whether keys take turns.
    pub is_fair: bool,
}

/// One member's part in a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Portion<'a> {
    /// Its key in stored form: empty if it has no `by`, and `None` if the call does not give it.
    pub key: Option<Cow<'a, str>>,
    /// Its cost, or `None` if the call passes it by.
    pub cost: Option<u64>,
}

/// The settings of each member, in the order of [`members`](Engine::members).
pub fn member_settings(engine: &Engine, limiter: LimiterId) -> Result<Vec<MemberSettings>> {
    let mut settings = Vec::new();
    for &member in engine.chain_of(limiter)?.members() {
        let Limit { definition, profile, .. } = &engine.limits[member];
        let mut options = OptionReader::new(&definition.options);
        settings.push(MemberSettings {
            rule: profile.rule,
            capacity: profile.capacity,
            initial: options.whole("initial", 0..=MAX_COUNT)?,
            segments: options.whole("segments", 0..=MAX_COUNT)?,
            expire_after: options.period("expireAfter")?,
            is_manual: definition.manual,
            max_keys: definition.key_cap.max,
            evicts: definition.key_cap.evicts,
        });
    }
    Ok(settings)
}

/// The rules for one queue that stands in for those of the limiter and its members.
pub fn queue_settings(engine: &Engine, limiter: LimiterId) -> Result<QueueSettings> {
    let chain = engine.chain_of(limiter)?;
    let mut tightest: QueueRules = engine.limits[chain.home()].definition.queue;
    for rules in chain.limits.iter().map(|&limit| engine.limits[limit].definition.queue) {
        if rules.max_waiters < tightest.max_waiters || rules.max_permits < tightest.max_permits {
            tightest.overflow = rules.overflow;
        }
        tightest.max_waiters = tightest.max_waiters.min(rules.max_waiters);
        tightest.max_permits = tightest.max_permits.min(rules.max_permits);
    }
    Ok(QueueSettings {
        limit: tightest.max_waiters,
        permits: tightest.max_permits.try_into().ok(),
        overflow: match tightest.overflow {
            Overflow::Reject => "reject",
            Overflow::DropOldest => "drop-oldest",
            Overflow::DropLowestPriority => "drop-lowest-priority",
        },
        is_newest_first: engine.limits[chain.home()].definition.queue.order == Order::NewestFirst,
        is_fair: chain.fair,
    })
}

/// Checks a request as a decision would, and splits it among the members.
pub fn portions<'a>(engine: &Engine, limiter: LimiterId, request: &Request<'a>) -> Result<Vec<Portion<'a>>> {
    let chain = engine.chain_of(limiter)?;
    chain.check_cost(&engine.limits, request.cost)?;
    chain.check_request_key(&engine.limits, request.key)?;
    split(engine, limiter, &|limit| {
        Ok(Portion { key: Some(limit.key_of(request.key)?), cost: limit.cost_of(request.cost) })
    })
}

/// The same for a call that need not name every member: a settlement's real cost, or the key of a
/// pause.
pub fn named_portions<'a>(
    engine: &Engine,
    limiter: LimiterId,
    real: Cost,
    key: Key<'a>,
) -> Result<Vec<Portion<'a>>> {
    let chain = engine.chain_of(limiter)?;
    chain.check_cost(&engine.limits, real)?;
    chain.check_request_key(&engine.limits, key)?;
    split(engine, limiter, &|limit| {
        let key = if limit.is_keyed() { limit.given_key(key)? } else { Some(Cow::Borrowed("")) };
        Ok(Portion { key, cost: limit.real_cost_of(real) })
    })
}

fn split<'a>(
    engine: &Engine,
    limiter: LimiterId,
    portion: &dyn Fn(&Limit) -> Result<Portion<'a>>,
) -> Result<Vec<Portion<'a>>> {
    engine.chain_of(limiter)?.members().iter().map(|&member| portion(&engine.limits[member])).collect()
}
