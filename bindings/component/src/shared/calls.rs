//! The calls that both components offer, one by number and the other by resource.

use std::time::Duration;

use paceline::{Answer, Engine, LimiterId, Nanos, Options, RateHeaders};

use super::clock;
use super::instance::{engine, engine_now};
use super::options::{Recipe, of_settings};
use super::plans;
use super::values::{Result, lend_pairs};
use crate::host;
use crate::wit::options::{Setting, Target};
use crate::wit::reports::{CircuitState, KeyOverride, LostTime, Member};
use crate::wit::types::{Counts, Key, MemberPlan, Request};

pub fn create(recipe: Recipe, options: Options) -> Result<LimiterId> {
    Ok(engine(|engine| match recipe {
        Recipe::Limit(kind) => engine.create(kind, options),
        Recipe::Preset(preset) => preset.build(engine, &options),
    })?)
}

pub fn chain(members: impl Iterator<Item = LimiterId>, settings: Vec<Setting>) -> Result<LimiterId> {
    let (members, options): (Vec<_>, _) = (members.collect(), of_settings(settings)?);
    Ok(engine(|engine| engine.chain(&members, options))?)
}

pub fn close(limiter: LimiterId) {
    // Members are often closed as soon as they are chained, which is still building.
    if clock::has_started() {
        engine_now(|engine, now| engine.close(limiter, now));
    } else {
        engine(|engine| engine.close(limiter, 0));
    }
}

pub fn statistics(limiter: LimiterId, key: &Key) -> Result<Counts> {
    key.lend(|key| engine_now(|engine, now| engine.statistics(limiter, key, now))).map(Counts::from)
}

pub fn statistics_under(limiter: LimiterId, key: &Key, plan: &[MemberPlan]) -> Result<Counts> {
    let plan = plans::cached(plan)?;
    key.lend(|key| engine_now(|engine, now| engine.statistics_under(limiter, key, Some(&plan), now)))
        .map(Counts::from)
}

pub fn replenish(limiter: LimiterId) -> Result<bool> {
    Ok(engine_now(|engine, now| engine.replenish(limiter, now))?)
}

pub fn reconfigure(limiter: LimiterId, changes: Vec<Setting>) -> Result<()> {
    let changes = of_settings(changes)?;
    Ok(engine_now(|engine, now| engine.reconfigure(limiter, &changes, now))?)
}

pub fn update(limiter: LimiterId, json: &str) -> Result<()> {
    Ok(engine_now(|engine, now| engine.update(limiter, json, now))?)
}

pub fn definition(limiter: LimiterId) -> Result<String> {
    Ok(engine(|engine| engine.definition(limiter))?)
}

pub fn set_override(
    limiter: LimiterId,
    plan: &[MemberPlan],
    key: &Key,
    expire_after: Option<u64>,
) -> Result<()> {
    let plan = plans::checked(plan)?;
    key.lend(|key| engine_now(|engine, now| engine.set_override(limiter, &plan, key, expire_after, now)))
}

pub fn clear_override(limiter: LimiterId, key: &Key) -> Result<()> {
    key.lend(|key| engine_now(|engine, now| engine.clear_override(limiter, key, now)))
}

pub fn overrides(limiter: LimiterId) -> Result<Vec<KeyOverride>> {
    Ok(engine_now(|engine, now| engine.overrides(limiter, now))?.into_iter().map(KeyOverride::from).collect())
}

/// Makes a control call on a target's member, or on the whole limiter.
fn on_target<T>(
    limiter: LimiterId,
    target: &Target,
    call: impl Fn(&mut Engine, LimiterId, paceline::Key, Nanos) -> paceline::Result<T>,
) -> Result<T> {
    let member = target.member.as_deref();
    target.key.lend(|key| {
        engine_now(|engine, now| engine.with_member(limiter, member, |engine, id| call(engine, id, key, now)))
    })
}

pub fn pause(limiter: LimiterId, duration: u64, target: &Target) -> Result<()> {
    on_target(limiter, target, |engine, id, key, now| engine.pause(id, duration, key, now))
}

pub fn resume(limiter: LimiterId, target: &Target) -> Result<()> {
    on_target(limiter, target, |engine, id, key, _| engine.resume(id, key))
}

pub fn adjust(limiter: LimiterId, delta: i64, target: &Target) -> Result<i64> {
    on_target(limiter, target, |engine, id, key, now| engine.adjust(id, delta, key, now))
}

pub fn reset(limiter: LimiterId, target: &Target) -> Result<()> {
    on_target(limiter, target, |engine, id, key, _| engine.reset(id, key))
}

pub fn sync(
    limiter: LimiterId,
    fields: &[(String, String)],
    target: &Target,
    settings: Vec<Setting>,
) -> Result<()> {
    let headers = RateHeaders::parse(&lend_pairs(fields), &of_settings(settings)?, host::wall_now())?;
    on_target(limiter, target, |engine, id, key, now| headers.apply(engine, id, key, now))
}

pub fn snapshot(limiter: LimiterId) -> Result<Vec<u8>> {
    Ok(engine_now(|engine, now| engine.snapshot(limiter, now, host::wall_now()))?)
}

pub fn restore(limiter: LimiterId, snapshot: &[u8]) -> Result<()> {
    Ok(engine_now(|engine, now| engine.restore(limiter, snapshot, now, host::wall_now()))?)
}

pub fn peek(limiter: LimiterId, request: &Request) -> Result<Answer> {
    request.lend(|request| engine_now(|engine, now| engine.peek(limiter, request, now)))
}

pub fn members(limiter: LimiterId) -> Result<Vec<Member>> {
    Ok(engine(|engine| engine.members(limiter))?.into_iter().map(Member::from).collect())
}

pub fn list_own(limiter: LimiterId, key: &Key) -> Result<Vec<u64>> {
    let members = key.lend(|key| engine(|engine| engine.outside_members(limiter, key)))?;
    Ok(members.into_iter().map(|member| member.to_bits()).collect())
}

pub fn keys(limiter: LimiterId) -> Result<Vec<String>> {
    Ok(engine_now(|engine, now| engine.keys(limiter, now))?)
}

pub fn totals(limiter: LimiterId) -> Result<LostTime> {
    let totals = engine_now(|engine, now| engine.totals(limiter, now))?;
    let nanos = |sum: Duration| sum.as_nanos().try_into().unwrap_or(u64::MAX);
    Ok(LostTime { waited: nanos(totals.waited), lag: nanos(totals.lag), backlog: nanos(totals.backlog) })
}

pub fn circuit(limiter: LimiterId, key: &Key) -> Result<Option<CircuitState>> {
    Ok(key.lend(|key| engine_now(|engine, now| engine.circuit(limiter, key, now)))?.map(CircuitState::from))
}
