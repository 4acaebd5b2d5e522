//! The fast path of a chain: a grant on known keys, where no limit has a waiter, pause or listener.

use super::{Chain, Engine, LimiterId, Limits, Mode};
use crate::answer::{Answer, Reading, Status};
use crate::keys::ABSENT;
use crate::limit::Limit;
use crate::plan::{MemberPlan, Plan};
use crate::request::{Cost, Key, Request};
use crate::units::{MAX_COUNT, MAX_TIME, Nanos};

/// A longer chain is decided in full.
const MOST_MEMBERS: usize = 8;

impl Engine {
    /// As [`decide_plain`](Self::decide_plain), for a chain's grant.
    #[doc(hidden)]
    #[inline(always)]
    pub fn decide_chain(
        &mut self,
        limiter: LimiterId,
        request: &Request,
        mode: Mode,
        now: Nanos,
    ) -> Option<&Answer> {
        if mode == Mode::Peek || now >= self.quiet_until || now >= MAX_TIME {
            return None;
        }
        self.grant_chain(limiter, request, now)?;
        Some(&self.answer)
    }

    /// Grants a chain's request if every member has the permits. Otherwise it charges none.
    #[inline(never)]
    pub(super) fn grant_chain(&mut self, limiter: LimiterId, request: &Request, now: Nanos) -> Option<()> {
        let chain = self.chains.get(limiter.0)?;
        let count = chain.member_count;
        if chain.is_routed
            || chain.has_links
            || count > MOST_MEMBERS
            || !is_valid(chain, &self.limits, request)
        {
            return None;
        }
        let (last, mut names) = (count.checked_sub(1)?, PlanNames::of(request.plan)?);
        let (mut rows, mut last_row, mut at) = ([0; MOST_MEMBERS], ABSENT, 0);
        while let Some(&index) = chain.limits.get(at) {
            let limit = self.limits.live_mut(index);
            if !limit.is_unopposed(now) || limit.latest > now {
                return None;
            }
            if at < count {
                let mut row = 0;
                if let Some(by) = &limit.definition.by {
                    row = limit.keys.find_with_guess(request.key.serving(by)?, last_row);
                    last_row = row;
                }
                let cost = limit.cost_of(request.cost)?;
                if row == ABSENT || cost == 0 {
                    return None;
                }
                // The last member is charged first, and that tells whether it has the permits.
                let is_ready = if limit.is_plain && request.plan.is_none() {
                    if at == last { limit.can_hold(cost) } else { limit.is_ready(row, cost, now) }
                } else {
                    limit.definition.is_enforced
                        && limit.is_ready_under(row, names.take(limit)?, cost, at == last, now)
                };
                if !is_ready {
                    return None;
                }
                rows[at] = row;
            }
            at += 1;
        }
        if names.unused != 0 {
            return None;
        }

        self.serial += 1;
        let answer = &mut self.answer;
        answer.begin_grant(count, self.serial);
        let (mut least, mut at) = (u64::MAX, count);
        while at > 0 {
            at -= 1;
            let limit = self.limits.live_mut(*chain.limits.get(at)?);
            let (cost, stamp) = (limit.cost_of(request.cost)?, limit.touch(now, self.serial));
            let (ready_at, usage) = limit.meter.try_charge_steady(rows[at], cost, stamp);
            if ready_at > stamp.now {
                return None;
            }
            *answer.readings.get_mut(at)? = limit.reading(usage, now);
            answer.lag = answer.lag.max(usage.lag);
            if usage.remaining.min(MAX_COUNT) <= least {
                (least, answer.decisive) = (usage.remaining.min(MAX_COUNT), at);
            }
            limit.count_grant(0, usage.lag, now);
        }
        Some(())
    }
}

impl Answer {
    /// `begin`, for a grant whose readings are then written in place.
    #[inline(always)]
    fn begin_grant(&mut self, readings: usize, serial: u64) {
        self.begin_with_readings(Status::Granted, None);
        self.serial = serial;
        if self.readings.len() != readings {
            self.readings.resize(readings, Reading::default());
        }
    }
}

/// Whether the chain has a use for all of a request's cost and key.
#[inline(always)]
fn is_valid(chain: &Chain, limits: &Limits, request: &Request) -> bool {
    match (request.cost, request.key) {
        (Cost::Permits(1), Key::None) => true,
        (Cost::Permits(1), Key::One(_)) if chain.reads_keys => true,
        _ => passes_checks(chain, limits, request),
    }
}

#[inline(never)]
fn passes_checks(chain: &Chain, limits: &Limits, request: &Request) -> bool {
    chain.check_cost(limits, request.cost).is_ok() && chain.check_request_key(limits, request.key).is_ok()
}

/// Hands out the parts of a plan to the members that they name.
struct PlanNames<'a> {
    plan: Option<&'a Plan>,
    /// A bit for each name that no member has taken yet.
    unused: u32,
}

impl<'a> PlanNames<'a> {
    #[inline(always)]
    fn of(plan: Option<&'a Plan>) -> Option<Self> {
        let Some(given) = plan else { return Some(Self { plan, unused: 0 }) };
        match given.entries().len() {
            0 if given.bare().is_some() => None,
            names @ ..=MOST_MEMBERS => Some(Self { plan, unused: (1 << names) - 1 }),
            _ => None,
        }
    }

    /// `None` if another member has the same name.
    #[inline(always)]
    fn take(&mut self, limit: &Limit) -> Option<&'a MemberPlan> {
        let ([name, unit], mut at) = (limit.definition.labels, 0);
        while let Some(plan) = self.plan
            && let Some(entry) = plan.entries().get(at)
        {
            if entry.hash == name || entry.hash == unit {
                let is_unused = self.unused & 1 << at != 0;
                self.unused &= !(1 << at);
                return if is_unused { Some(&entry.plan) } else { None };
            }
            at += 1;
        }
        Some(const { &MemberPlan::NONE })
    }
}
