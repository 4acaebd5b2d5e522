//! Leaving the queue with an answer, and ending the ticket.

use alloc::boxed::Box;
use core::mem;

use super::Waiter;
use crate::answer::{Answer, Reason, Status};
use crate::collections::Lines;
use crate::engine::bottleneck::Bottleneck;
use crate::engine::reporting::{Answered, Asker, place_of};
use crate::engine::{Engine, EventKind, TicketId};
use crate::limit::Demand;
use crate::units::Nanos;

impl Engine {
    /// Ends a ticket that has its answer, and makes that the engine's [`answer`](Self::answer).
    #[doc(hidden)]
    pub fn take_answer(&mut self, ticket: TicketId) -> Option<&Answer> {
        self.waiters.get(ticket.0)?.answer.as_ref()?;
        self.unpin(ticket.0.index);
        let mut answer = self.waiters.remove(ticket.0.index)?.answer?;
        mem::swap(&mut self.answer, &mut answer);
        answer.store = None;
        self.spare_answer = Some(answer);
        Some(&self.answer)
    }

    /// Ends a ticket and returns its answer, which is `aborted` unless it was refused already.
    /// A grant that was not yet taken is refunded.
    #[doc(hidden)]
    pub fn withdraw(&mut self, ticket: TicketId, now: Nanos) -> Option<&Answer> {
        self.waiters.get(ticket.0)?;
        self.abandon(ticket.0.index, Reason::Aborted, now);
        self.take_answer(ticket)
    }

    /// Takes a waiter out of every line, and keeps its answer for collection.
    pub(in crate::engine) fn finish(
        &mut self,
        index: u32,
        demands: &mut [Demand],
        status: Status,
        bottleneck: Option<Bottleneck>,
        now: Nanos,
    ) {
        self.clear_timer(index);
        let Waiter { rank, since, held_by, is_queued, .. } = self.waiters[index];
        self.woken.remove(rank.place(0, index));
        (0..demands.len()).for_each(|at| self.drop_claim(index, demands, at));
        self.pass_turn(index);
        if is_queued {
            self.count(index, demands, false, true);
        }
        for demand in demands.iter() {
            if let Some(table) = &mut self.limits[demand.limit].partitions {
                table.unanswered -= 1;
                self.note_progress(demand.limit);
            }
        }
        let has_outside = self.waiters[index].asking.is_some();
        if has_outside {
            self.stop_asking(index, demands);
        }
        let is_peek = self.waiters[index].sending().map(|sending| sending.is_peek);
        // A store's round trip alone is no wait.
        let has_waited = is_queued || is_peek.is_none() || self.count_outside(demands) > 0;
        let waited = if has_waited { now.saturating_sub(since) } else { 0 };
        match status {
            Status::Granted if is_peek == Some(true) => self.preview_grant(demands, now),
            Status::Denied(_) if is_peek == Some(true) => self.refuse(demands, status, bottleneck, now),
            Status::Granted => self.grant(demands, waited, now),
            Status::Denied(reason) => self.deny(demands, reason, bottleneck, held_by, now),
            Status::Abandoned(_) => self.refuse(demands, status, None, now),
        }
        if has_outside {
            self.add_outside_readings(index, demands);
        }
        if is_peek.is_some() {
            self.add_store_outcome(index, demands, now);
        }
        for (demand, reading) in demands.iter_mut().zip(&self.answer.readings) {
            demand.would_deny = reading.would_deny;
        }
        let outside = self.answer.refused_by.and_then(|member| place_of(member, demands));
        let refused_at =
            status.reason().map(|_| outside.or(bottleneck.map(|it| it.longest)).unwrap_or(held_by));
        let request = Answered { demands, asker: Asker::Waiter(index), refused_at };
        if is_peek != Some(true) && !matches!(status, Status::Abandoned(_)) {
            self.report_answer(request, refused_at.map(|_| held_by));
        }
        if is_queued {
            self.report(request, Some(held_by), EventKind::Wait, waited);
        }
        self.waiters[index].answer = Some(Box::new(Answer { waited, ..self.answer.clone() }));
        self.announce_ticket(index);
    }

    /// Has [`poll`](Self::poll) name a ticket.
    pub(in crate::engine) fn announce_ticket(&mut self, index: u32) {
        self.announced.push_back(TicketId(self.waiters.handle(index)));
    }

    /// Ends a waiter without a grant, undoing one that it has not collected.
    fn abandon(&mut self, index: u32, reason: Reason, now: Nanos) {
        self.with_demands(index, |engine, demands| {
            let now = engine.time_for(demands, now);
            let Some(answer) = &mut engine.waiters[index].answer else {
                return engine.finish(index, demands, Status::Abandoned(reason), None, now);
            };
            if answer.is_granted() {
                answer.status = Status::Abandoned(reason);
                let (grant, stores) = (mem::take(&mut answer.serial), answer.store.take());
                for grant in stores.iter().flat_map(|outcome| &outcome.grants) {
                    engine.refund_demands(grant, demands, now);
                }
                for demand in
                    demands.iter().filter(|demand| demand.cost > 0 && grant > 0 && !demand.would_deny)
                {
                    engine.undo_grant(demand.limit, demand.row, demand.cost, grant, now);
                }
            }
        });
    }

    /// Abandons a limiter's waiters, oldest first.
    pub(in crate::engine) fn abandon_waiters(&mut self, chain: u32, now: Nanos) {
        let mut next =
            core::iter::successors(self.chains[chain].last_waiter, |&at| self.waiters[at].earlier).last();
        while let Some(index) = next {
            next = self.waiters[index].later;
            self.close_waiter(index, now);
        }
    }

    /// Abandons a waiter because something that it needs is going.
    pub(in crate::engine) fn close_waiter(&mut self, index: u32, now: Nanos) {
        self.abandon(index, Reason::Closed, now);
        self.unpin(index);
    }

    /// Lets go of a finished waiter's keys and limiter, once.
    fn unpin(&mut self, index: u32) {
        let waiter = self.waiters.live_mut(index);
        let Waiter { chain, earlier, later, keeps_limits, .. } = *waiter;
        let demands = mem::take(&mut waiter.demands);
        if demands.is_empty() {
            return;
        }
        if let Some(earlier) = earlier {
            self.waiters[earlier].later = later;
        }
        match later {
            Some(later) => self.waiters[later].earlier = earlier,
            None => self.chains[chain].last_waiter = earlier,
        }
        for demand in &demands {
            self.limits[demand.limit].unpin(demand.row);
            self.note_dependent(index, demand, Lines::remove);
            if keeps_limits {
                self.let_go(demand.limit);
            }
        }
    }
}
