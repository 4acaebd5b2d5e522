//! The fast path through a long queue. It does what the general steps would, for a request with no plan
//! that waits on one built-in limit with no pause or listener.

use alloc::boxed::Box;
use core::slice;

use crate::answer::Answer;
use crate::collections::{Inlined, Place, memory};
use crate::engine::route::scope_of;
use crate::engine::{Engine, LimiterId, Mode, TicketId};
use crate::limit::{Demand, Rank, Stage, charge_chain};
use crate::request::Request;
use crate::units::{NEVER, Nanos};

impl Engine {
    /// Queues a request behind an earlier one, if the queue has room.
    #[inline(never)]
    pub(in crate::engine) fn join_quickly(
        &mut self,
        limiter: LimiterId,
        request: &Request,
        now: Nanos,
    ) -> Option<TicketId> {
        let (permits, key) = request.bare()?;
        let chain = self.chains.get(limiter.0)?;
        let index = chain.lone?;
        let limit = self.limits.live_mut(index);
        if limit.claims.is_empty() || chain.fair || request.plan.is_some() {
            return None;
        }
        let (row, cost) = (limit.known_row(key)?, limit.bare_cost(permits));
        let rank = Rank::new(request.priority, limit.definition.queue.order, self.serial + 1);
        if !limit.has_plain_queue(permits, now)
            || Rank::of(limit.claims.head(row.into())?) > rank
            || !limit.queue.has_room_for(cost)
            || !memory::can_add_waiter(limit.queue.len())
        {
            return None;
        }
        let deadline = request.timeout.map_or(NEVER, |timeout| now.saturating_add(timeout));
        if deadline != NEVER && (deadline <= now || limit.soonest(row, cost, now) > deadline) {
            return None;
        }
        self.serial += 1;
        limit.touch(now, self.serial);
        let mut demand = Demand::new(index, row, Some(cost), scope_of(limit, false));
        (demand.stage, demand.claimed) = (Stage::Queued, true);
        let ticket = self.add_waiter(limiter.0.index, &[demand], request, (Mode::Acquire, rank), now);
        let (waiter, limit) = (ticket.0.index, self.limits.live_mut(index));
        limit.counts.waiting += 1;
        limit.counts.queued += u128::from(cost);
        limit.queue.join(waiter, rank, cost);
        limit.claims.insert(rank.place(row.into(), waiter));
        self.waiters.live_mut(waiter).is_queued = true;
        if deadline != NEVER {
            self.set_timer(waiter);
        }
        Some(ticket)
    }

    /// Grants the first waiter of a line, or sets its timer. `None` means that it must be visited in full.
    #[inline(never)]
    pub(super) fn visit_quickly(&mut self, index: u32, now: Nanos) -> Option<()> {
        let waiter = self.waiters.live_mut(index);
        let [demand] = &mut waiter.demands[..] else { return None };
        let limit = self.limits.live_mut(demand.limit);
        let place = waiter.rank.place(demand.row.into(), index);
        let is_plain = waiter.plan.is_none() && waiter.turn.is_none() && waiter.asking.is_none();
        if !is_plain
            || now >= waiter.deadline
            || demand.is_dry
            || !limit.has_plain_queue(demand.cost, now)
            || limit.claims.head(place.line)?.occupant != index
        {
            return None;
        }
        let timer = waiter.wake_at.min(waiter.deadline);
        if timer != NEVER {
            self.timers.remove(Place::at(timer, index));
        }
        self.serial += 1;
        let stamp = limit.touch(now, self.serial);
        let ready_at = limit.clock_time(limit.meter.ready_at(demand.row, demand.cost, stamp.now));
        if ready_at > now {
            waiter.wake_at = ready_at;
            if ready_at.min(waiter.deadline) != NEVER {
                self.set_timer(index);
            }
            return Some(());
        }
        let waited = now.saturating_sub(waiter.since);
        if waited > 0 {
            limit.make_up_for_timer(demand, waited, now);
        }
        demand.claimed = false;
        limit.claims.remove(place);
        limit.counts.waiting -= 1;
        limit.counts.queued -= u128::from(demand.cost);
        limit.queue.leave(index, waiter.arrival, demand.cost);
        if let Some(next) = limit.claims.head(place.line) {
            // A claim has its waiter's rank.
            self.woken.insert(Place { line: 0, ..next });
        }
        self.serial += 1;
        let answer = waiter.answer.insert(self.spare_answer.take().unwrap_or_else(answer_for_one));
        let demands = slice::from_ref(&*demand);
        charge_chain(&mut Inlined(&mut self.limits), demands, (self.serial, waited), now, answer);
        self.announce_ticket(index);
        Some(())
    }
}

/// A whole queue can be granted in one call, so each answer takes no more memory than it needs.
#[cold]
fn answer_for_one() -> Box<Answer> {
    let mut answer = Box::<Answer>::default();
    answer.readings.reserve_exact(1);
    answer
}
