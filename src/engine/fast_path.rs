//! The fast path. It gives the answer that `decide` would, for the most common requests: those on known
//! keys of built-in limits that have no waiter, pause or listener.

use super::{Engine, LimiterId, Mode};
use crate::answer::{Reading, Reason, Status};
use crate::keys::Row;
use crate::limit::Limit;
use crate::plan::{MemberPlan, Plan};
use crate::policy::{Stamp, Usage};
use crate::request::Request;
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
        let limit = self.limits.live_mut(self.lone_limit(limiter, mode, now)?);
        let row = unopposed_row(limit, key, now)?;
        if !limit.is_plain || !limit.can_hold(cost) {
            return None;
        }
        self.serial += 1;
        let stamp = limit.touch(now, self.serial);
        let decided = limit.meter.try_charge(row, limit.bare_cost(cost), stamp);
        fast_answer(limit, decided, stamp, mode)
    }

    /// The same, for a limiter that has seen a plan, where the key's last request had this one too.
    #[inline(always)]
    pub fn decide_planned(
        &mut self,
        limiter: LimiterId,
        cost: u64,
        key: Option<&str>,
        plan: Option<&Plan>,
        mode: Mode,
        now: Nanos,
    ) -> Option<FastAnswer> {
        let limit = self.limits.live_mut(self.lone_limit(limiter, mode, now)?);
        let row = unopposed_row(limit, key, now)?;
        let own = plan_of_lone(limit, plan)?;
        let is_blocked = limit.definition.block_for.is_some();
        if !limit.definition.is_enforced || cost.wrapping_sub(1) >= limit.steady_capacity(row, own, now)? {
            return None;
        }
        self.serial += 1;
        let stamp = limit.touch(now, self.serial);
        let decided = limit.meter.try_charge_steady(row, limit.bare_cost(cost), stamp);
        // A refusal that locks the key out is made in full, as that of a request that may wait is.
        fast_answer(limit, decided, stamp, if is_blocked { Mode::Acquire } else { mode })
    }

    /// The limit of a lone limiter, for a request that changes it, unless waiters must be served first.
    #[inline(always)]
    fn lone_limit(&self, limiter: LimiterId, mode: Mode, now: Nanos) -> Option<u32> {
        if mode == Mode::Peek || now >= self.quiet_until || now >= MAX_TIME {
            return None;
        }
        self.chains.get(limiter.0)?.lone
    }

    /// Answers on the fast path, if that applies.
    #[inline(always)]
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
                false => self.grant_chain(limiter, request, now),
            };
        }
        if !self.limits.live(chain.lone?).claims.is_empty() {
            return None;
        }
        self.decide_lone(limiter, request, mode, now)
    }

    #[inline(never)]
    fn decide_lone(&mut self, limiter: LimiterId, request: &Request, mode: Mode, now: Nanos) -> Option<()> {
        let (cost, key) = request.bare()?;
        let plain =
            match request.plan.is_none() && self.limits.live(self.chains.get(limiter.0)?.lone?).is_plain {
                true => self.decide_plain(limiter, cost, key, mode, now)?,
                false => self.decide_planned(limiter, cost, key, request.plan, mode, now)?,
            };
        self.answer.begin(plain.denial.map_or(Status::Granted, Status::Denied), plain.retry_after);
        (self.answer.serial, self.answer.lag) = (plain.serial, plain.lag);
        self.answer.readings.push(plain.reading);
        Some(())
    }
}

/// The row of a known key, if nothing but the limit's policy has a say.
#[inline(always)]
fn unopposed_row(limit: &Limit, key: Option<&str>, now: Nanos) -> Option<Row> {
    let row = limit.known_row(key)?;
    if limit.is_unopposed(now) { Some(row) } else { None }
}

/// What a plan says of a limiter's only member, if it plainly says that and no more.
#[inline(always)]
pub(super) fn plan_of_lone<'a>(limit: &Limit, plan: Option<&'a Plan>) -> Option<&'a MemberPlan> {
    match plan.map(|plan| (plan.entries(), plan.bare())) {
        None => Some(const { &MemberPlan::NONE }),
        Some(([entry], _)) if limit.definition.labels.contains(&entry.hash) => Some(&entry.plan),
        Some((_, bare)) => bare,
    }
}

#[inline(always)]
fn fast_answer(
    limit: &mut Limit,
    (ready_at, usage): (Nanos, Usage),
    stamp: Stamp,
    mode: Mode,
) -> Option<FastAnswer> {
    let now = limit.latest;
    let reading = limit.reading(usage, now);
    if ready_at <= stamp.now {
        limit.count_grant(0, usage.lag, now);
        Some(FastAnswer { denial: None, retry_after: None, lag: usage.lag, serial: stamp.serial, reading })
    } else if mode == Mode::Attempt {
        limit.counts.failed += 1;
        let retry_after = time_until(limit.clock_time(ready_at), now);
        Some(FastAnswer { denial: Some(limit.profile.refusal), retry_after, lag: 0, serial: 0, reading })
    } else {
        None
    }
}
