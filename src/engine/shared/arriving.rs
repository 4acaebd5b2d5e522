//! A new request on a limiter that has shared members.

use crate::answer::Reason;
use crate::collections::memory;
use crate::definition::Order;
use crate::engine::{Engine, Mode, TicketId};
use crate::error::Result;
use crate::limit::{Demand, Rank, Stage};
use crate::request::Request;
use crate::units::{NEVER, Nanos};
use core::ops::ControlFlow;

impl Engine {
    /// Gives a ticket to a request that is to go to a store now, or grants it from a batch. One that is held up
    /// goes on as any other.
    #[inline(never)]
    pub(in crate::engine) fn decide_shared(
        &mut self,
        demands: &mut [Demand],
        chain: u32,
        request: &Request,
        (mode, order): (Mode, Order),
        now: Nanos,
    ) -> Result<ControlFlow<Option<TicketId>>> {
        self.chains[chain].check_can_be_asked()?;
        let rank = Rank::new(request.priority, order, self.next_serial());
        let set_stage = |demands: &mut [Demand], stage| demands.iter_mut().for_each(|it| it.stage = stage);
        let may_wait = mode == Mode::Acquire && request.timeout != Some(0);
        let at_once = match mode != Mode::Peek && self.can_answer_from_memory(demands, now) {
            true => Stage::Attempting,
            false => Stage::Reading,
        };
        set_stage(demands, if may_wait { Stage::Arriving } else { at_once });
        let mut bottleneck = self.bottleneck(demands, rank, now);
        if let Some(found) = bottleneck.filter(|_| may_wait)
            && self.reason_not_to_wait(demands, found.claim, rank, NEVER, now).is_some()
        {
            // A full queue must not refuse what the store might grant.
            set_stage(demands, at_once);
            bottleneck = self.bottleneck(demands, rank, now);
            set_stage(demands, Stage::Arriving);
        }
        let is_impossible = bottleneck.is_some_and(|found| found.reason == Reason::Impossible);
        if bottleneck.is_some() && !is_impossible {
            return Ok(ControlFlow::Continue(()));
        }
        if mode != Mode::Peek && !is_impossible && self.count_outside(demands) == 0 {
            self.touch(demands, now);
            self.add_keys(demands, request.key, true, now)?;
            if self.grant_from_batch(demands, request.plan, now) {
                self.report_at_once(demands, request.key, None);
                return Ok(ControlFlow::Break(None));
            }
        }
        if !memory::can_add_ticket(self.waiters.len().into()) {
            // A peek is no request, so it must not be counted as a denial.
            memory::require(mode != Mode::Peek)?;
            self.deny_ticket(demands, request, now);
            return Ok(ControlFlow::Break(None));
        }
        // A peek makes no room for its key in memory. A cost that seems impossible may have an override in the store.
        self.add_keys_where(demands, request.key, now, |limit, demand| {
            limit.is_stored()
                || (demand.applies && mode != Mode::Peek && (!is_impossible || limit.has_room_for_key(now)))
        })?;
        let ticket = self.add_waiter(chain, demands, request, (mode, rank), now);
        self.sending(ticket.0.index).is_impossible = is_impossible;
        self.with_demands(ticket.0.index, |engine, demands| match mode == Mode::Peek || is_impossible {
            true => engine.ask_store(ticket.0.index, demands, now),
            false => engine.ask_next(ticket.0.index, demands, now),
        });
        Ok(ControlFlow::Break(Some(ticket)))
    }
}
