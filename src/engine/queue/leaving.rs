//! Leaving the queue with an answer, and ending the ticket.

use alloc::{boxed::Box, vec::Vec};
use core::mem;

use super::Waiter;
use crate::answer::{Answer, Reason, Status};
use crate::engine::chain::Demand;
use crate::engine::deciding::Bottleneck;
use crate::engine::{Engine, EventKind, TicketId};
use crate::units::{MAX_TIME, Nanos};

impl Engine {
    /// Ends a ticket that has its answer, and makes that the engine's [`answer`](Self::answer).
    #[doc(hidden)]
    pub fn take_answer(&mut self, ticket: TicketId) -> Option<&Answer> {
        self.waiters.get(ticket.0)?.answer.as_ref()?;
        self.unpin(ticket.0.index);
        self.answer = *self.waiters.remove(ticket.0.index)?.answer?;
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
    pub(super) fn finish(
        &mut self,
        index: u32,
        mut demands: Vec<Demand>,
        status: Status,
        bottleneck: Option<Bottleneck>,
        now: Nanos,
    ) {
        self.clear_timer(index);
        let Waiter { chain, rank, arrival, turn, since, held_by, .. } = self.waiters[index];
        self.woken.remove(rank.place(0, index));
        (0..demands.len()).for_each(|at| self.drop_claim(index, &mut demands, at));
        if let Some(turn) = turn {
            self.chains[chain].turns.remove(arrival.place(turn.line, index));
            if let Some(next) = self.chains[chain].turns.head(turn.line) {
                self.wake(next.occupant);
            }
        }
        self.count(index, &demands, false, true);
        let waited = now.saturating_sub(since);
        match status {
            Status::Granted => self.grant(&demands, waited, now),
            Status::Denied(reason) => self.deny(&demands, reason, bottleneck, held_by, now),
            Status::Abandoned(_) => self.refuse(&demands, status, None, now),
        }
        self.report(&demands, Some(demands[held_by].limit), EventKind::Wait, waited, status.reason());
        let waiter = &mut self.waiters[index];
        waiter.answer = Some(Box::new(Answer { waited, ..self.answer.clone() }));
        waiter.demands = demands;
        self.finished.push_back(TicketId(self.waiters.handle(index)));
    }

    /// Ends a waiter without a grant, undoing one that it has not collected.
    fn abandon(&mut self, index: u32, reason: Reason, now: Nanos) {
        let waiter = &mut self.waiters[index];
        let demands = mem::take(&mut waiter.demands);
        let now =
            demands.iter().fold(now.min(MAX_TIME), |now, demand| now.max(self.limits[demand.limit].latest));
        let Some(answer) = &mut waiter.answer else {
            return self.finish(index, demands, Status::Abandoned(reason), None, now);
        };
        if answer.is_granted() {
            answer.status = Status::Abandoned(reason);
            let grant = mem::take(&mut answer.serial);
            for demand in demands.iter().filter(|demand| demand.cost > 0) {
                self.undo_grant(demand.limit, demand.row, demand.cost, grant, now);
            }
        }
        self.waiters[index].demands = demands;
    }

    pub(in crate::engine) fn abandon_waiters(&mut self, chain: u32, now: Nanos) {
        if self.chains[chain].tickets == 0 {
            return;
        }
        let is_own = |waiter: &Waiter| waiter.chain == chain && !waiter.demands.is_empty();
        let own: Vec<u32> =
            self.waiters.iter().filter(|(_, waiter)| is_own(waiter)).map(|(index, _)| index).collect();
        for index in own {
            self.abandon(index, Reason::Closed, now);
            self.unpin(index);
        }
    }

    /// Lets go of a finished waiter's keys and limiter, once.
    fn unpin(&mut self, index: u32) {
        let waiter = &mut self.waiters[index];
        if !waiter.demands.is_empty() {
            self.chains[waiter.chain].tickets -= 1;
        }
        for demand in mem::take(&mut waiter.demands) {
            self.limits[demand.limit].unpin(demand.row);
        }
    }
}
