//! Keeping the order of waiters that are with the store together. Permits can come between two of their calls,
//! so that the first is refused and the second granted.

use core::mem;

use crate::answer::Reason;
use crate::collections::Place;
use crate::engine::Engine;
use crate::limit::{Demand, Rank, Stage};
use crate::units::Nanos;

impl Engine {
    /// Whether a waiter that ranks before this one was refused while this one's call was under way, and is in line
    /// for one of its limits or with the store again.
    pub(super) fn has_overtaken(&self, index: u32, own: &[Demand]) -> bool {
        let asked_as = self.waiters[index].sending().map_or(0, |sending| sending.asked_as);
        let was_refused =
            |other: u32| self.waiters[other].sending().is_some_and(|it| it.refused_as > asked_as);
        own[0].stage.may_wait() && self.heads_before(index, own).any(|head| was_refused(head.occupant))
    }

    /// For each of a waiter's limits, the first in line and the first that is with the store, if they rank before it.
    fn heads_before(&self, index: u32, own: &[Demand]) -> impl Iterator<Item = Place> {
        let heads = own.iter().filter(|demand| demand.applies).flat_map(|demand| {
            let limit = &self.limits[demand.limit];
            [&limit.claims, &limit.dependents].map(|lines| lines.head(demand.row.into()))
        });
        heads.flatten().filter(move |&head| Rank::of(head) < self.waiters[index].rank)
    }

    /// Sends a waiter that has overtaken back into line. A refund can lose a turn, so its grant goes to the first
    /// in line if that needs just the same.
    pub(super) fn give_way(&mut self, index: u32, demands: &mut [Demand], link: u32, now: Nanos) {
        let own = self.demands_on(link, demands);
        let first = self.heads_before(index, &own).min_by_key(|&head| Rank::of(head));
        if let Some(first) = first.filter(|first| self.can_take_over(first.occupant, index, &own, now)) {
            self.hand_over(index, first.occupant, now);
        }
        self.sending(index).refused_as = self.next_serial();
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
        own.iter().all(|demand| taker.demands.iter().any(|it| need(it) == need(demand)))
            && taker.plan == giver.plan
            && own.iter().all(|demand| !demand.is_dry)
            && self.links_in(&taker.demands).count() == 1
            && self.count_outside(&taker.demands) == 0
            && taker.sending().is_some_and(|sending| !sending.is_under_way())
            && giver.sending().is_some_and(|it| it.passed.len() == 1 && it.turn_at <= taker.deadline)
            && self.bottleneck_at(Stage::Granted, &taker.demands, taker.rank, now).is_none()
    }

    fn hand_over(&mut self, giver: u32, taker: u32, now: Nanos) {
        let given = self.sending(giver);
        let (passed, turn) = (mem::take(&mut given.passed), (given.turn_at, given.needs_spacing));
        self.clear_timer(taker);
        let taken = self.sending(taker);
        (taken.passed, (taken.turn_at, taken.needs_spacing), taken.error) = (passed, turn, None);
        self.with_demands(taker, |engine, demands| {
            (0..demands.len()).for_each(|at| engine.drop_claim(taker, demands, at));
            engine.pass_turn(taker);
            engine.set_reserving(taker, demands, true);
            engine.pass_stores(taker, demands, now);
        });
    }
}
