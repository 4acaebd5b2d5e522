//! Deciding one request: every member is checked, and then all are charged or none is.

use alloc::vec::Vec;
use core::{mem, ops::ControlFlow};

use super::checks::{Readers, indices_of};
use super::queue::key_line;
use super::route::{Lookup, Route, scope_of};
use super::{Engine, LimiterId, TicketId, open};
use crate::answer::{Answer, Reason, Status};
use crate::collections::memory;
use crate::definition::Order;
use crate::error::{Result, error};
use crate::keys::{ABSENT, Row};
use crate::limit::{Demand, Rank};
use crate::request::{Cost, Request};
use crate::units::{MAX_TIME, NEVER, Nanos};

/// What to do with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Say what `Attempt` would answer, and change nothing.
    Peek,
    /// Grant or deny it now, or as soon as its outside members have answered.
    Attempt,
    /// Grant it, deny it, or give it a ticket.
    Acquire,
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
            if mode == Mode::Acquire
                && let Some(ticket) = self.join_quickly(limiter, request, now)
            {
                return Ok(Some(ticket));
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
        // A partition that is asked by its id must not be dropped under the request.
        if self.should_reclaim() && open(&self.chains, limiter)?.partition.is_none() {
            self.reclaim_some(now);
        }
        let chain = open(&self.chains, limiter)?;
        chain.check_request_key(&self.limits, request.key)?;
        let mut unkept = Vec::new();
        if chain.is_routed {
            unkept = self.resolve_route(demands, limiter, request, mode, now)?;
        } else {
            chain.check_cost(&self.limits, request.cost)?;
            let demand =
                |&index: &u32| Demand::new(index, ABSENT, None, scope_of(&self.limits[index], false));
            demands.clear();
            demands.extend(chain.limits.iter().map(demand));
            self.fill_in(demands, request)?;
        }
        let now = self.time_for(demands, now);
        let has_previews = self.apply_plan(demands, request, mode == Mode::Peek, now)?;
        let ticket = self.decide_on(demands, limiter.0.index, request, mode, now);
        if has_previews {
            self.end_previews(demands);
        }
        let ticket = ticket?;
        if !unkept.is_empty() {
            // Other answers find their partitions in the tables.
            self.answer.partitions = unkept.into_iter().map(|partition| self.limiter_id(partition)).collect();
        }
        Ok(ticket)
    }

    fn decide_on(
        &mut self,
        demands: &mut [Demand],
        chain: u32,
        request: &Request,
        mode: Mode,
        now: Nanos,
    ) -> Result<Option<TicketId>> {
        let order = self.queue_order(chain, demands);
        if self.chains[chain].has_links
            && let ControlFlow::Break(ticket) =
                self.decide_shared(demands, chain, request, (mode, order), now)?
        {
            return Ok(ticket);
        }
        if mode == Mode::Peek {
            match self.bottleneck(demands, Rank::new(request.priority, order, self.serial + 1), now) {
                Some(found) => self.refuse(demands, Status::Denied(found.reason), Some(found), now),
                None => self.preview_grant(demands, now),
            }
            return Ok(None);
        }
        self.touch(demands, now);
        let rank = Rank::new(request.priority, order, self.next_serial());
        let Some(mut bottleneck) = self.bottleneck(demands, rank, now) else {
            let has_outside = self.chains[chain].is_routed && self.count_outside(demands) > 0;
            if has_outside && !memory::can_add_ticket(self.waiters.len().into()) {
                self.deny_ticket(demands, request, now);
                return Ok(None);
            }
            self.add_keys(demands, request.key, has_outside, now)?;
            if !has_outside {
                self.grant(demands, 0, now);
                self.report_at_once(demands, request.key, None);
                return Ok(None);
            }
            let ticket = self.add_waiter(chain, demands, request, (mode, rank), now);
            self.with_demands(ticket.0.index, |engine, demands| {
                engine.ask_next(ticket.0.index, demands, now)
            });
            return Ok(Some(ticket));
        };
        let mut reason = bottleneck.reason;
        if mode == Mode::Attempt && reason == Reason::Limited && self.block_keys(demands, now) {
            bottleneck = self.bottleneck(demands, rank, now).unwrap_or(bottleneck);
        } else if mode == Mode::Acquire && bottleneck.can_wait() {
            let deadline = request.timeout.map_or(NEVER, |timeout| now.saturating_add(timeout));
            match self.reason_not_to_wait(demands, bottleneck.claim, rank, deadline, now) {
                Some(refusal) => reason = refusal,
                None => {
                    self.add_keys(demands, request.key, true, now)?;
                    let ticket = self.add_waiter(chain, demands, request, (mode, rank), now);
                    self.with_demands(ticket.0.index, |engine, demands| {
                        engine.join_queue(ticket.0.index, demands, &bottleneck, now);
                    });
                    return Ok(Some(ticket));
                }
            }
        }
        self.deny(demands, reason, Some(bottleneck), bottleneck.longest, now);
        self.report_at_once(demands, request.key, Some(bottleneck.longest));
        if reason == Reason::KeysFull {
            // Moves the sample on, so that the next newcomer looks at other keys.
            self.sweep(demands[bottleneck.longest].limit, now);
        }
        Ok(None)
    }

    /// Denies a request that nothing holds up, for want of memory in which to wait for a store or an outside member.
    pub(super) fn deny_ticket(&mut self, demands: &[Demand], request: &Request, now: Nanos) {
        self.deny(demands, Reason::QueueFull, None, demands.len() - 1, now);
        self.report_at_once(demands, request.key, Some(demands.len() - 1));
    }

    /// Starts the lock-outs that a refused attempt has earned. Returns whether there was one.
    #[inline]
    fn block_keys(&mut self, demands: &[Demand], now: Nanos) -> bool {
        let mut has_blocked = false;
        for demand in demands {
            if self.limits[demand.limit].block(demand, now) {
                self.wake_line(demand.limit, demand.row);
                has_blocked = true;
            }
        }
        has_blocked
    }

    /// Works out the demands of a request that has partitioned or outside members. Returns its partitions,
    /// unless they are now in their tables.
    #[inline(never)]
    fn resolve_route(
        &mut self,
        demands: &mut Vec<Demand>,
        limiter: LimiterId,
        request: &Request,
        mode: Mode,
        now: Nanos,
    ) -> Result<Vec<u32>> {
        let mut route = self.route_in(mem::take(demands), limiter, request.key, Lookup::Request(now))?;
        // A partition for which there is no room may be what reads a unit.
        if !matches!(request.cost, Cost::Permits(0 | 1)) && !route.demands.iter().any(|demand| demand.is_full)
        {
            Readers { limits: &self.limits, indices: &indices_of(&route.demands) }
                .check_cost(request.cost)?;
        }
        self.fill_in(&mut route.demands, request)?;
        if mode == Mode::Acquire
            || (mode == Mode::Attempt && !self.would_evict_in_vain(&route, limiter, request, now))
        {
            self.keep_partitions(&mut route, now)?;
            route.partitions.clear();
        }
        *demands = route.demands;
        // The metered ones go first, in their order.
        let mut metered = 0;
        for at in 0..demands.len() {
            if self.limits[demands[at].limit].is_metered() {
                (metered..at).rev().for_each(|before| demands.swap(before, before + 1));
                metered += 1;
            }
        }
        Ok(route.partitions)
    }

    /// Whether an attempt needs room in a full table, though the chain's other members refuse it anyway.
    fn would_evict_in_vain(&self, route: &Route, limiter: LimiterId, request: &Request, now: Nanos) -> bool {
        let needs_room = |demand: &Demand| {
            let limit = &self.limits[demand.limit];
            limit.is_table() && demand.row == ABSENT && limit.keys.len() >= limit.definition.key_cap.max
        };
        route.demands.iter().any(needs_room) && {
            let (chain, mut others) = (limiter.0.index, route.demands.clone());
            let rank = Rank::new(request.priority, self.queue_order(chain, &others), self.serial + 1);
            others.retain(|demand| self.chains[chain].limits.contains(&demand.limit));
            self.bottleneck(&others, rank, self.time_for(&route.demands, now)).is_some()
        }
    }

    /// Gives each demand its cost, and its row unless the route has found that.
    pub(super) fn fill_in(&self, demands: &mut [Demand], request: &Request) -> Result<()> {
        for demand in demands {
            let limit = self.limits.live(demand.limit);
            let cost = limit.cost_of(request.cost);
            (demand.cost, demand.applies) = (cost.unwrap_or(0), cost.is_some());
            demand.is_dry = !limit.definition.is_enforced;
            if limit.is_outside() {
                // It has no rows, but its waiters stand in a line for each key.
                demand.row = (key_line(request.key, &self.seed) >> 33) as Row;
            } else if let Some(link) = limit.link.filter(|_| limit.is_gate()) {
                (demand.row, demand.scope) = self.shard_for(link, request.key);
            } else if !limit.is_table() {
                demand.row = limit.find(&limit.key_of(request.key)?);
            }
        }
        Ok(())
    }

    /// A chain's order is that of its members, which for a partition is not known until a request chooses it.
    fn queue_order(&self, chain: u32, demands: &[Demand]) -> Order {
        let rules = |limit: u32| self.limits[limit].definition.queue;
        let (own, is_routed) = (rules(self.chains[chain].home()), self.chains[chain].is_routed);
        if own.order_is_stated || own.fair || !is_routed {
            return own.order;
        }
        demands
            .iter()
            .map(|demand| rules(demand.limit))
            .find(|it| it.order_is_stated)
            .map_or(own.order, |it| it.order)
    }

    pub(super) fn touch(&mut self, demands: &[Demand], now: Nanos) {
        let serial = self.next_serial();
        for demand in demands {
            self.limits[demand.limit].touch(now, serial);
        }
    }
}
