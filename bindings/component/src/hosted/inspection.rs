use paceline::MemberId;

use super::engine::decision;
use super::id;
use crate::Component;
use crate::shared::calls;
use crate::shared::clock::host_instant;
use crate::shared::instance::{engine, engine_now};
use crate::shared::values::Result;
use crate::wit::engine_inspection::{
    CircuitState, Counts, Decision, Guest, Key, KeyOverride, LostTime, Member, MemberPlan, Request,
};

impl Guest for Component {
    fn peek(limiter: u64, request: Request) -> Result<Decision> {
        Ok(decision(&calls::peek(id(limiter), &request)?))
    }

    fn statistics_under(limiter: u64, key: Key, plan: Vec<MemberPlan>) -> Result<Counts> {
        calls::statistics_under(id(limiter), &key, &plan)
    }

    fn overrides(limiter: u64) -> Result<Vec<KeyOverride>> {
        calls::overrides(id(limiter))
    }

    fn definition(limiter: u64) -> Result<String> {
        calls::definition(id(limiter))
    }

    fn name(limiter: u64) -> Result<Option<String>> {
        engine(|engine| Ok(engine.name(id(limiter))?.map(String::from)))
    }

    fn members(limiter: u64) -> Result<Vec<Member>> {
        calls::members(id(limiter))
    }

    fn describe(member: u64) -> Option<Member> {
        engine(|engine| engine.describe(MemberId::from_bits(member))).map(Member::from)
    }

    fn keys(limiter: u64) -> Result<Vec<String>> {
        calls::keys(id(limiter))
    }

    fn totals(limiter: u64) -> Result<LostTime> {
        calls::totals(id(limiter))
    }

    fn circuit(limiter: u64, key: Key) -> Result<Option<CircuitState>> {
        calls::circuit(id(limiter), &key)
    }

    fn adaptive_limit(limiter: u64, key: Key) -> Result<Option<u64>> {
        key.lend(|key| engine(|engine| engine.adaptive_limit(id(limiter), key)))
    }

    fn is_paused(limiter: u64) -> Result<bool> {
        Ok(engine_now(|engine, now| engine.is_paused(id(limiter), now))?)
    }

    fn watch_idle(limiter: u64) -> Result<Option<u64>> {
        engine_now(|engine, now| {
            Ok(engine
                .watch_idle(id(limiter), now)?
                .map(|idle| if idle <= now { 0 } else { host_instant(idle) }))
        })
    }

    fn snapshot(limiter: u64) -> Result<Vec<u8>> {
        calls::snapshot(id(limiter))
    }
}
