//! Keeping the order of waiters that are with the store together. Permits can come between two of their calls,
//! so that the first is refused and the second granted.

use core::mem;

use crate::answer::Reason;
use crate::engine::{Engine, TicketId};
use crate::limit::{Demand, Stage};
use crate::units::Nanos;

impl Engine {
    pub(super) fn note_refused(&mut self, index: u32, demand: &Demand) {
        if demand.stage.may_wait() {
            let refused = (TicketId(self.waiters.handle(index)), self.next_serial());
            self.known(demand.limit, demand.row).refused = Some(refused);
        }
    }

    /// Whether a waiter that ranks before this one was refused while this one's call was under way, and still waits.
    pub(super) fn has_overtaken(&self, index: u32, own: &[Demand]) -> bool {
        let waiter = &self.waiters[index];
        let is_ahead = |(ticket, serial): (TicketId, u64)| {
            waiter.sending().is_some_and(|sending| sending.asked_as < serial)
                && self
                    .waiters
                    .get(ticket.0)
                    .is_some_and(|other| other.answer.is_none() && other.rank < waiter.rank)
        };
        let mut charged = own.iter().filter(|demand| demand.applies && demand.stage.may_wait());
        charged.any(|demand| {
            self.limits[demand.limit].known(demand.row).and_then(|it| it.refused).is_some_and(is_ahead)
        })
    }

    /// Sends a waiter that has overtaken back into line. A refund can lose a turn, so its grant goes to the first
    /// in line if that needs just the same.
    pub(super) fn give_way(&mut self, index: u32, demands: &mut [Demand], link: u32, now: Nanos) {
        let own = self.demands_on(link, demands);
        let mut heads =
            own.iter().filter_map(|demand| self.limits[demand.limit].claims.head(demand.row.into()));
        if let Some(head) = heads.find(|head| self.can_take_over(head.occupant, index, &own, now)) {
            self.hand_over(index, head.occupant, now);
        }
        own.iter().for_each(|demand| self.note_refused(index, demand));
        let behind = self.bottleneck_at(Stage::Queued, demands, self.waiters[index].rank, now);
        self.step_back(
            index,
            demands,
            behind.unwrap_or(self.at_gate(link, demands, Reason::Limited, now)),
            now,
        );
    }

    fn can_take_over(&self, taker: u32, giver: u32, own: &[Demand], now: Nanos) -> bool {
        let (taker, giver) = (&self.waiters[taker], &self.waiters[giver]);
        let need = |it: &Demand| (it.limit, it.row, it.cost);
        taker.rank < giver.rank
            && own.iter().all(|demand| taker.demands.iter().any(|it| need(it) == need(demand)))
            && self.links_in(&taker.demands).count() == 1
            && self.count_outside(&taker.demands) == 0
            && taker.sending().is_some_and(|sending| !sending.is_under_way())
            && giver.sending().is_some_and(|it| it.passed.len() == 1 && it.turn_at <= taker.deadline)
            && self.bottleneck_at(Stage::Granted, &taker.demands, taker.rank, now).is_none()
    }

    fn hand_over(&mut self, giver: u32, taker: u32, now: Nanos) {
        let given = self.sending(giver);
        let (passed, turn_at) = (mem::take(&mut given.passed), given.turn_at);
        self.clear_timer(taker);
        let taken = self.sending(taker);
        (taken.passed, taken.turn_at, taken.error) = (passed, turn_at, None);
        self.with_demands(taker, |engine, demands| {
            (0..demands.len()).for_each(|at| engine.drop_claim(taker, demands, at));
            engine.pass_turn(taker);
            engine.set_reserving(taker, demands, true);
            engine.pass_stores(taker, demands, now);
        });
    }
}
