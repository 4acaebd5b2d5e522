//! The interfaces `control` and `inspection`.

use paceline::LimiterId;

use crate::Component;
use crate::lease::refusal;
use crate::limiter::Limiter;
use crate::shared::calls;
use crate::shared::values::{Result, figures};
use crate::waiting::serving;
use crate::wit::control::{self, LimiterBorrow, MemberPlan, Setting, Target};
use crate::wit::inspection::{
    self, CircuitState, Counts, Forecast, Key, KeyOverride, LostTime, Member, Request,
};

fn on<T>(limiter: &LimiterBorrow, call: impl FnOnce(LimiterId) -> Result<T>) -> Result<T> {
    limiter.get::<Limiter>().call(call)
}

impl control::Guest for Component {
    fn reconfigure(limiter: LimiterBorrow, changes: Vec<Setting>) -> Result<()> {
        on(&limiter, |id| calls::reconfigure(id, changes))
    }

    fn update(limiter: LimiterBorrow, json: String) -> Result<()> {
        on(&limiter, |id| calls::update(id, &json))
    }

    fn set_override(
        limiter: LimiterBorrow,
        plan: Vec<MemberPlan>,
        key: Key,
        expire_after: Option<u64>,
    ) -> Result<()> {
        on(&limiter, |id| calls::set_override(id, &plan, &key, expire_after))
    }

    fn clear_override(limiter: LimiterBorrow, key: Key) -> Result<()> {
        on(&limiter, |id| calls::clear_override(id, &key))
    }

    fn pause(limiter: LimiterBorrow, duration: u64, target: Target) -> Result<()> {
        on(&limiter, |id| calls::pause(id, duration, &target))
    }

    fn resume(limiter: LimiterBorrow, target: Target) -> Result<()> {
        on(&limiter, |id| calls::resume(id, &target))
    }

    fn adjust(limiter: LimiterBorrow, delta: i64, target: Target) -> Result<i64> {
        on(&limiter, |id| calls::adjust(id, delta, &target))
    }

    fn reset(limiter: LimiterBorrow, target: Target) -> Result<()> {
        on(&limiter, |id| calls::reset(id, &target))
    }

    fn sync(
        limiter: LimiterBorrow,
        fields: Vec<(String, String)>,
        target: Target,
        settings: Vec<Setting>,
    ) -> Result<()> {
        on(&limiter, |id| calls::sync(id, &fields, &target, settings))
    }

    fn restore(limiter: LimiterBorrow, snapshot: Vec<u8>) -> Result<()> {
        on(&limiter, |id| calls::restore(id, &snapshot))
    }

    fn close(limiter: LimiterBorrow) {
        serving(|| calls::close(limiter.get::<Limiter>().id));
    }
}

impl inspection::Guest for Component {
    fn peek(limiter: LimiterBorrow, request: Request) -> Result<Forecast> {
        let answer = on(&limiter, |id| calls::peek(id, &request))?;
        Ok(refusal(&answer).map_or_else(|| Forecast::Granted(figures(&answer)), Forecast::Refused))
    }

    fn statistics_under(limiter: LimiterBorrow, key: Key, plan: Vec<MemberPlan>) -> Result<Counts> {
        on(&limiter, |id| calls::statistics_under(id, &key, &plan))
    }

    fn overrides(limiter: LimiterBorrow) -> Result<Vec<KeyOverride>> {
        calls::overrides(limiter.get::<Limiter>().id)
    }

    fn definition(limiter: LimiterBorrow) -> Result<String> {
        calls::definition(limiter.get::<Limiter>().id)
    }

    fn members(limiter: LimiterBorrow) -> Result<Vec<Member>> {
        calls::members(limiter.get::<Limiter>().id)
    }

    fn keys(limiter: LimiterBorrow) -> Result<Vec<String>> {
        calls::keys(limiter.get::<Limiter>().id)
    }

    fn totals(limiter: LimiterBorrow) -> Result<LostTime> {
        calls::totals(limiter.get::<Limiter>().id)
    }

    fn circuit(limiter: LimiterBorrow, key: Key) -> Result<Option<CircuitState>> {
        on(&limiter, |id| calls::circuit(id, &key))
    }

    fn snapshot(limiter: LimiterBorrow) -> Result<Vec<u8>> {
        calls::snapshot(limiter.get::<Limiter>().id)
    }
}
