//! Deciding one request: every member is checked, and then all are charged or none is.

use alloc::vec::Vec;
use core::{cmp::Reverse, mem};

use super::events::EventKind;
use super::{Engine, LimiterId, TicketId, open};
use crate::answer::{Answer, Reason, Status};
use crate::collections::memory;
use crate::engine::chain::{Demand, Scope};
use crate::error::{Result, error};
use crate::keys::ABSENT;
use crate::limit::Rank;
use crate::request::{Key, Request};
use crate::units::{MAX_TIME, NEVER, Nanos, time_until};

/// What to do with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Say what `Attempt` would answer, and change nothing.
    Peek,
    /// Grant or deny it now.
    Attempt,
    /// Grant it, deny it, or give it a ticket.
    Acquire,
}

/// What holds a request up, over all of its demands.
#[derive(Clone, Copy)]
pub(super) struct Bottleneck {
    pub reason: Reason,
    /// The demand with the longest wait, and when that ends.
    pub longest: usize,
    pub until: Nanos,
    /// The demand that it claims if it waits.
    pub claim: usize,
    /// When that demand's permits are due, unless another waiter is ahead.
    pub wake_at: Nanos,
}

impl Engine {
    /// Decides a request without allocating. Unless it returns a ticket, [`answer`](Self::answer) has
    /// the result.
    ///
    /// This is for bindings that keep leases on their own side. Rust programs will prefer
    /// [`attempt`](Self::attempt), [`acquire`](Self::acquire) and [`peek`](Self::peek).
    #[doc(hidden)]
    #[inline]
    pub fn decide(
        &mut self,
        limiter: LimiterId,
        request: &Request,
        mode: Mode,
        now: Nanos,
    ) -> Result<Option<TicketId>> {
        if now > MAX_TIME {
            return Err(error!(
                InvalidRequest,
                "the clock reads {now} ns, which is past the latest time, {MAX_TIME}"
            ));
        }
        if mode != Mode::Peek {
            // Waiters whose timer is late still go first.
            self.serve(now);
            if self.decide_quickly(limiter, request, mode, now).is_some() {
                return Ok(None);
            }
        }
        let mut demands = mem::take(&mut self.demands);
        let ticket = self.decide_in_full(&mut demands, limiter, request, mode, now);
        self.demands = demands;
        ticket
    }

    /// The answer of the last call to [`decide`](Self::decide) or [`take_answer`](Self::take_answer).
    #[doc(hidden)]
    #[inline]
    pub fn answer(&self) -> &Answer {
        &self.answer
    }

    #[inline(never)]
    fn decide_in_full(
        &mut self,
        demands: &mut Vec<Demand>,
        limiter: LimiterId,
        request: &Request,
        mode: Mode,
        now: Nanos,
    ) -> Result<Option<TicketId>> {
        let (mut rank, now) = self.resolve(demands, limiter, request, now)?;
        if mode == Mode::Peek {
            match self.bottleneck(demands, rank, now) {
                Some(bottleneck) => {
                    self.refuse(demands, Status::Denied(bottleneck.reason), Some(bottleneck), now)
                }
                None => self.preview_grant(demands, now),
            }
            return Ok(None);
        }
        self.touch(demands, now);
        let Some(bottleneck) = self.bottleneck(demands, rank, now) else {
            self.add_keys(demands, request.key, false, now)?;
            self.grant(demands, 0, now);
            return Ok(None);
        };
        let mut reason = bottleneck.reason;
        if mode == Mode::Acquire && reason.can_wait() {
            rank = Rank::new(request.priority, self.chains[limiter.0.index].order, self.next_serial());
            match self.reason_not_to_wait(demands, &bottleneck, rank, request.timeout, now) {
                Some(refusal) => reason = refusal,
                None => {
                    self.add_keys(demands, request.key, true, now)?;
                    return Ok(Some(self.enqueue(limiter.0.index, demands, request, rank, &bottleneck, now)));
                }
            }
        }
        if reason == Reason::KeysFull {
            // Moves the sample on, so that the next newcomer looks at other keys.
            self.limits[demands[bottleneck.longest].limit].sweep(now);
        }
        self.deny(demands, reason, Some(bottleneck), bottleneck.longest, now);
        Ok(None)
    }

    /// Works out the request's demands, and returns its rank and the held time.
    fn resolve(
        &self,
        demands: &mut Vec<Demand>,
        limiter: LimiterId,
        request: &Request,
        mut now: Nanos,
    ) -> Result<(Rank, Nanos)> {
        let chain = open(&self.chains, limiter)?;
        chain.check_cost(&self.limits, request.cost)?;
        chain.check_request_key(&self.limits, request.key)?;
        demands.clear();
        for &index in &chain.limits {
            let limit = &self.limits[index];
            let (row, cost) = (limit.find(&limit.key_of(request.key)?), limit.cost_of(request.cost));
            demands.push(Demand {
                limit: index,
                row,
                cost: cost.unwrap_or(0),
                scope: chain.scope_of(index, limit),
                applies: cost.is_some(),
                claimed: false,
            });
            now = now.max(limit.latest);
        }
        Ok((Rank::new(request.priority, chain.order, self.serial + 1), now))
    }

    pub(super) fn touch(&mut self, demands: &[Demand], now: Nanos) {
        let serial = self.next_serial();
        for demand in demands {
            self.limits[demand.limit].touch(now, serial);
        }
    }

    pub(super) fn bottleneck(&self, demands: &[Demand], rank: Rank, now: Nanos) -> Option<Bottleneck> {
        let mut found: Option<Bottleneck> = None;
        let (mut longest, mut claimed) = (None, None);
        let mut longest_finite = (0, 0);
        for (index, demand) in demands.iter().enumerate().filter(|(_, demand)| demand.applies) {
            let limit = &self.limits[demand.limit];
            let Some(obstacle) = limit.obstacle(demand.row, demand.cost, rank, now) else { continue };
            let (until, wake_at) = match obstacle.behind {
                Some(ahead) => (obstacle.until.max(self.gone_by(ahead, now)).max(now + 1), NEVER),
                None => (obstacle.until, obstacle.until),
            };
            let bottleneck = found.get_or_insert(Bottleneck {
                reason: obstacle.reason,
                longest: index,
                until,
                claim: index,
                wake_at,
            });
            bottleneck.reason = bottleneck.reason.min(obstacle.reason);
            let severity = Some((!obstacle.reason.can_wait(), until, Reverse(obstacle.reason)));
            if severity > longest {
                (longest, bottleneck.longest, bottleneck.until) = (severity, index, until);
            }
            if until != NEVER && until > longest_finite.0 {
                longest_finite = (until, index);
            }
            // A keyed limit comes first, so that one key's backlog claims nothing that all keys share.
            let claim = Some((demand.scope, until));
            if claim > claimed {
                (claimed, bottleneck.claim, bottleneck.wake_at) = (claim, index, wake_at);
            }
        }
        // An open breaker refuses to wait, yet time does cure it, so it hides no longer wait.
        if let Some(bottleneck) = found.as_mut().filter(|bottleneck| bottleneck.reason == Reason::CircuitOpen)
            && bottleneck.until != NEVER
        {
            (bottleneck.until, bottleneck.longest) = longest_finite;
        }
        found
    }

    /// Gives rows to the absent keys that are about to be charged or waited on.
    fn add_keys(&mut self, demands: &mut [Demand], key: Key, to_wait: bool, now: Nanos) -> Result<()> {
        for demand in demands.iter_mut().filter(|demand| demand.row == ABSENT && demand.applies) {
            let limit = &self.limits[demand.limit];
            if to_wait || (demand.cost > 0 && !limit.is_gate()) {
                demand.row = self.add_key(demand.limit, &limit.key_of(key)?, now)?;
            }
        }
        Ok(())
    }

    pub(crate) fn add_key(&mut self, index: u32, key: &str, now: Nanos) -> Result<u32> {
        // Each member of a long chain may have counted on the same free memory.
        memory::require(memory::has_room(0))?;
        let limit = &mut self.limits[index];
        let evicted = limit.counts.evicted;
        let row = limit.add_key(key, &self.seed, now);
        for _ in evicted..limit.counts.evicted {
            self.announce(index, EventKind::Eviction);
        }
        Ok(row)
    }

    /// Charges every demand, and answers.
    pub(super) fn grant(&mut self, demands: &[Demand], waited: Nanos, now: Nanos) {
        if !self.watched.is_empty() {
            self.announce_trials(demands);
        }
        let serial = self.next_serial();
        let answer = &mut self.answer;
        answer.begin(Status::Granted, None);
        (answer.serial, answer.waited) = (serial, waited);
        for demand in demands {
            let limit = &mut self.limits[demand.limit];
            if limit.is_gate() {
                break;
            }
            let stamp = limit.touch(now, serial);
            let usage = if demand.cost > 0 {
                limit.pauses.spend_ration(demand.row, demand.cost, now);
                let usage = limit.meter.charge(demand.row, demand.cost, stamp);
                limit.within_ration(usage, demand.row, 0, now)
            } else {
                limit.usage(demand.row, now)
            };
            answer.readings.push(limit.reading(usage, now));
            answer.lag = answer.lag.max(usage.lag);
            limit.count_grant(waited, usage.lag, now);
        }
        answer.decide_by_remaining(demands);
        self.report_answer(demands, None);
        for demand in demands {
            // A waiter may now be held by its key, and must drop its other claims.
            if demand.scope > Scope::Everyone {
                self.wake_line(demand.limit, demand.row);
            }
        }
    }

    /// Answers with a denial that counts on the demand at `counted`.
    pub(super) fn deny(
        &mut self,
        demands: &[Demand],
        reason: Reason,
        bottleneck: Option<Bottleneck>,
        counted: usize,
        now: Nanos,
    ) {
        self.refuse(demands, Status::Denied(reason), bottleneck, now);
        self.limits[demands[counted].limit].counts.failed += 1;
        self.report_answer(demands, Some(demands[counted].limit));
    }

    /// Answers without charging or counting.
    pub(super) fn refuse(
        &mut self,
        demands: &[Demand],
        status: Status,
        bottleneck: Option<Bottleneck>,
        now: Nanos,
    ) {
        self.answer.begin(status, bottleneck.and_then(|bottleneck| time_until(bottleneck.until, now)));
        for demand in demands.iter().take_while(|demand| !self.limits[demand.limit].is_gate()) {
            let limit = &self.limits[demand.limit];
            self.answer.readings.push(limit.reading(limit.usage(demand.row, now), now));
        }
        match bottleneck.filter(|bottleneck| bottleneck.longest < self.answer.readings.len()) {
            Some(bottleneck) => self.answer.decisive = bottleneck.longest,
            None => self.answer.decide_by_remaining(demands),
        }
    }

    /// Answers as a grant would, without making it.
    fn preview_grant(&mut self, demands: &[Demand], now: Nanos) {
        self.answer.begin(Status::Granted, None);
        for demand in demands.iter().take_while(|demand| !self.limits[demand.limit].is_gate()) {
            let limit = &self.limits[demand.limit];
            let usage = if demand.cost > 0 {
                let usage = limit.meter.usage_after(demand.row, demand.cost, limit.policy_time(now));
                limit.within_ration(usage, demand.row, demand.cost, now)
            } else {
                limit.usage(demand.row, now)
            };
            self.answer.readings.push(limit.reading(usage, now));
            self.answer.lag = self.answer.lag.max(usage.lag);
        }
        self.answer.decide_by_remaining(demands);
    }
}

impl Answer {
    #[inline]
    pub(super) fn begin(&mut self, status: Status, retry_after: Option<Nanos>) {
        self.readings.clear();
        (self.status, self.retry_after) = (status, retry_after);
        (self.waited, self.lag, self.decisive, self.serial) = (0, 0, 0, 0);
    }

    pub(super) fn decide_by_remaining(&mut self, demands: &[Demand]) {
        let least = (0..self.readings.len())
            .min_by_key(|&index| (!demands[index].applies, self.readings[index].remaining));
        self.decisive = least.unwrap_or(0);
    }
}
