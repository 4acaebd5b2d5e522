//! The fast path. It gives the answer that `decide` would, for the most common requests: those on known
//! keys of built-in limits that have no waiter, pause or listener.

use super::{Engine, LimiterId, Mode};
use crate::answer::{Reading, Reason, Status};
use crate::collections::Inlined;
use crate::keys::ABSENT;
use crate::limit::{Demand, Scope, charge_chain};
use crate::request::{Cost, Key, Request};
use crate::units::{MAX_TIME, Nanos, time_until};

/// The answer to a plain request, small enough to stay in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FastAnswer {
    /// Why it was denied, if it was.
    pub denial: Option<Reason>,
    /// As in [`Answer`](crate::Answer).
    pub retry_after: Option<Nanos>,
    /// As in [`Answer`](crate::Answer).
    pub lag: Nanos,
    /// As in [`Answer`](crate::Answer).
    pub serial: u64,
    /// The reading of the one member.
    pub reading: Reading,
}

#[doc(hidden)]
impl Engine {
    /// Decides a request with a bare cost and at most one key, if that takes nothing but its policy.
    /// `None` means that nothing was decided, and [`decide`](Self::decide) must be called, which also
    /// tries this first. After an answer from here there is nothing new to poll for.
    #[inline(always)]
    pub fn decide_plain(
        &mut self,
        limiter: LimiterId,
        cost: u64,
        key: Option<&str>,
        mode: Mode,
        now: Nanos,
    ) -> Option<FastAnswer> {
        if mode == Mode::Peek || now >= self.quiet_until.min(MAX_TIME) {
            return None;
        }
        let limit = self.chains.get(limiter.0)?.lone?;
        let limit = self.limits.live_mut(limit);
        let row = match (key, limit.is_keyed()) {
            (None, false) => 0,
            (Some(key), true) => limit.keys.find_inline(key),
            _ => return None,
        };
        if row == ABSENT || !limit.is_unopposed(now) || !(1..=limit.profile.capacity).contains(&cost) {
            return None;
        }
        self.serial += 1;
        let stamp = limit.touch(now, self.serial);
        let now = limit.latest;
        let (ready_at, usage) = limit.meter.try_charge(row, limit.bare_cost(cost), stamp);
        let reading = limit.reading(usage, now);
        if ready_at <= stamp.now {
            limit.count_grant(0, usage.lag, now);
            Some(FastAnswer {
                denial: None,
                retry_after: None,
                lag: usage.lag,
                serial: stamp.serial,
                reading,
            })
        } else if mode == Mode::Attempt {
            limit.counts.failed += 1;
            let retry_after = time_until(limit.clock_time(ready_at), now);
            Some(FastAnswer { denial: Some(limit.profile.refusal), retry_after, lag: 0, serial: 0, reading })
        } else {
            None
        }
    }

    /// Answers on the fast path, if that applies.
    #[inline]
    pub(super) fn decide_quickly(
        &mut self,
        limiter: LimiterId,
        request: &Request,
        mode: Mode,
        now: Nanos,
    ) -> Option<()> {
        let chain = self.chains.get(limiter.0)?;
        if chain.limits.len() > 1 {
            return match chain.has_links {
                true => self.decide_shared_quickly(limiter, request, mode, now),
                false => self.grant_unopposed(limiter, request, now),
            };
        }
        let (cost, key) = match (request.cost, request.key) {
            (Cost::Permits(cost), Key::None) => (cost, None),
            (Cost::Permits(cost), Key::One(key)) => (cost, Some(key)),
            _ => return None,
        };
        let plain = self.decide_plain(limiter, cost, key, mode, now)?;
        self.answer.begin(plain.denial.map_or(Status::Granted, Status::Denied), plain.retry_after);
        (self.answer.serial, self.answer.lag) = (plain.serial, plain.lag);
        self.answer.readings.push(plain.reading);
        Some(())
    }

    /// Grants a chain's request if every member has the permits. Anything else is decided in full.
    fn grant_unopposed(&mut self, limiter: LimiterId, request: &Request, now: Nanos) -> Option<()> {
        let chain = self.chains.get(limiter.0).filter(|chain| !chain.is_routed)?;
        chain.check_cost(&self.limits, request.cost).ok()?;
        chain.check_request_key(&self.limits, request.key).ok()?;
        self.demands.clear();
        for &index in &chain.limits {
            let limit = self.limits.live(index);
            if !limit.is_unopposed(now) || limit.latest > now {
                return None;
            }
            if !limit.is_metered() {
                continue;
            }
            let row = match &limit.definition.by {
                Some(by) => limit.keys.find_inline(request.key.serving(by)?),
                None => 0,
            };
            let cost = limit.cost_of(request.cost)?;
            if row == ABSENT || !(1..=limit.profile.capacity).contains(&cost) {
                return None;
            }
            // Nobody waits on this path, and only waiters read the scope.
            self.demands.push(Demand::new(index, row, Some(cost), Scope::Everyone));
        }
        // Apart from the look-ups, so that the processor fetches the members' states side by side.
        for demand in &self.demands {
            let limit = self.limits.live(demand.limit);
            if !limit.meter.is_ready(demand.row, demand.cost, limit.policy_time(now)) {
                return None;
            }
        }
        self.serial += 1;
        charge_chain(&mut Inlined(&mut self.limits), &self.demands, (self.serial, 0), now, &mut self.answer);
        Some(())
    }
}
