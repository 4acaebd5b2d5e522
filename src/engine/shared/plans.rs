//! Plans and overrides on a store. The store works out each key's numbers, and this process keeps what it says.

use alloc::{borrow::Cow, boxed::Box, sync::Arc, vec::Vec};

use super::StoreCall;
use crate::calendar::span_around;
use crate::collections::Place;
use crate::engine::overrides::{OverridePart, join};
use crate::engine::{Engine, LimiterId, Override};
use crate::error::Result;
use crate::keys::{ABSENT, Row};
use crate::limit::{Demand, Rank, Stage, find_zone};
use crate::plan::{MemberPlan, Plan};
use crate::policy::{Cause, KnownPlan};
use crate::store::{Action, Operation, PerLimit, SharedDefinition, StoreNumbers, StoreOverride};
use crate::units::Nanos;

#[doc(hidden)]
impl Engine {
    /// Leaves a [call](Self::next_store_call) for a shared limiter's [overrides](super::CallResult).
    pub fn ask_store_for_overrides(&mut self, limiter: LimiterId) -> Result<()> {
        let link = self.own_link_or_error(limiter)?;
        self.tell_store(link, Operation::new(Action::Overrides, Vec::new()));
        Ok(())
    }
}

impl Engine {
    /// Notes the plan of a request on a stored key. What the store has said under another plan no longer holds.
    pub(in crate::engine) fn note_plan(&mut self, demand: &Demand, plan: &MemberPlan) {
        if self.limits[demand.limit]
            .known(demand.row)
            .is_some_and(|known| demand.row != ABSENT && !known.plan().is(plan))
        {
            self.forget_numbers(demand.limit, demand.row, plan.clone());
        }
    }

    /// Keeps the hints that a refusal has left with its waiter.
    pub(super) fn keep_hints(&mut self, waiter: u32, own: &[Demand]) {
        let hint = |demand: &Demand| {
            let limit = &self.limits[demand.limit];
            Some((demand.limit, limit.known(demand.row)?.hint.filter(|_| limit.has_known_plans)?))
        };
        self.sending(waiter).hints = own.iter().filter_map(hint).collect();
    }

    /// Has the stored keys of a waiter go by its plan again, with the hints that it had. Without those, waiters with
    /// different plans would have each other ask the store without a break.
    pub(in crate::engine) fn restore_hints(&mut self, waiter: u32, demands: &[Demand], plan: Option<&Plan>) {
        let hints = self.waiters[waiter].sending().map(|sending| sending.hints.clone()).unwrap_or_default();
        for (limit, hint) in hints {
            let Some(demand) = demands.iter().find(|it| it.limit == limit && it.row != ABSENT) else {
                continue;
            };
            let plan = demand.plan.of(plan);
            if self.limits[limit].known(demand.row).is_some_and(|known| !known.plan().is(plan)) {
                self.forget_numbers(limit, demand.row, plan.clone());
                self.known(limit, demand.row).hint.get_or_insert(hint);
            }
        }
    }

    /// Whether a waiter must await the reply to one that is ahead of it with another plan. That may be refused where
    /// this one is granted, and the refund of its grant would start them both again.
    pub(super) fn is_behind_other_plan(&self, demand: &Demand, rank: Rank) -> bool {
        let limit = &self.limits[demand.limit];
        let has_other_plan = |ahead: Place| {
            let (ahead, own) = (&self.waiters[ahead.occupant], limit.known(demand.row)?.plan());
            let other = ahead.demands.iter().find(|it| it.limit == demand.limit)?;
            Some(!own.is(other.plan.of(ahead.plan.as_ref())))
        };
        limit.has_known_plans
            && demand.stage == Stage::Queued
            && limit
                .dependents
                .head(demand.row.into())
                .filter(|&head| Rank::of(head) < rank)
                .and_then(has_other_plan)
                == Some(true)
    }

    /// Has a key go by a plan alone, until the store says more.
    pub(super) fn forget_numbers(&mut self, limit: u32, row: Row, plan: MemberPlan) {
        let numbers = self.limits[limit].meter.numbers().unwrap_or_default().under(&plan);
        let (capacity, period) = (numbers.capacity(), Some(numbers.per).filter(|&per| per > 0));
        let known = self.known(limit, row);
        known.plan =
            (!plan.is_empty()).then(|| Box::new(KnownPlan { plan, limit: numbers.limit, capacity, period }));
        known.hint = known.hint.filter(|hint| hint.cause == Cause::Pause);
        if let Some(last) = &mut known.answer {
            let remaining = capacity.saturating_sub(last.used);
            // The local copy has been held to what an earlier plan had left, which may be too much for this one.
            (last.is_copied, last.remaining) = (last.is_copied && remaining >= last.remaining, remaining);
        }
        let batch = known.batch;
        self.limits[limit].has_known_plans = true;
        batch.into_iter().for_each(|batch| self.end_batch(batch, true));
    }

    /// Keeps the numbers that the store says a key has. Without any, it has no override.
    pub(super) fn note_numbers(&mut self, demand: &Demand, numbers: Option<StoreNumbers>) {
        let known = self.known(demand.limit, demand.row);
        match (numbers, &mut known.plan) {
            (None, plan) => *plan = None,
            (Some(StoreNumbers { limit, capacity, per }), plan) => {
                let known = plan.get_or_insert_default();
                (known.limit, known.capacity, known.period) = (limit, capacity, per);
                let limit = &mut self.limits[demand.limit];
                limit.has_known_plans = true;
                limit.has_other_periods |= per != limit.profile.period;
            }
        }
    }

    /// Notes the periods of plans that go to the store with no decision, whose reply would tell of them.
    pub(super) fn note_periods(&mut self, link: u32, plans: &PerLimit<MemberPlan>) {
        for (&member, plan) in self.links[link].members.iter().zip(plans) {
            let (limit, per) = (&mut self.limits[member], plan.as_ref().and_then(|plan| plan.per));
            limit.has_other_periods |= per.is_some_and(|per| Some(per.length) != limit.profile.period);
        }
    }

    /// The plans of a request, with their zones' offsets.
    pub(super) fn store_plans(
        &self,
        demands: &[Demand],
        plan: Option<&Plan>,
        now: Nanos,
    ) -> PerLimit<MemberPlan> {
        let for_store = |demand: &Demand| {
            let plan = Some(demand.plan.of(plan)).filter(|plan| !plan.is_empty())?;
            let numbers = self.limits[demand.limit].meter.numbers()?.under(plan);
            // The definition's zone comes too if it has too few offsets for the plan's period.
            let zone = numbers.zone().filter(|_| plan.zone.is_some() || !numbers.know_offsets(now));
            let zone = zone
                .map(|zone| self.zones.find(zone, &span_around(now, numbers.per, 0)).unwrap_or(zone.clone()));
            Some(MemberPlan { zone, ..plan.clone() })
        };
        plan.map_or_else(Vec::new, |_| demands.iter().map(for_store).collect())
    }

    /// Gives the zones of a shared definition the offsets that are needed now.
    pub(crate) fn refresh_zones(&mut self, link: u32, now: Nanos) -> Result<()> {
        for at in 0..self.links[link].members.len() {
            let shared = &self.links[link].definition.limits[at];
            let Some(zone) = shared.calendar.as_ref().and_then(|calendar| calendar.zone.as_ref()) else {
                continue;
            };
            let span = span_around(now, shared.per.unwrap_or(0), 0);
            if !zone.covers(&span) {
                let (zone, link) = (find_zone(&self.zones, zone, span)?, &mut self.links[link]);
                self.limits[link.members[at]].set_zone(&zone);
                // A new one, since hosts tell a changed definition by its address.
                let mut definition = SharedDefinition::clone(&link.definition);
                definition.limits[at]
                    .calendar
                    .iter_mut()
                    .for_each(|calendar| calendar.zone = Some(zone.clone()));
                link.definition = Arc::new(definition);
            }
        }
        Ok(())
    }

    pub(crate) fn override_in_store(
        &mut self,
        link: u32,
        action: Action,
        targets: &[(u32, Cow<str>)],
        mut plans: Vec<Option<MemberPlan>>,
    ) {
        let mut plan_of = |member: &u32| plans[targets.iter().position(|(limit, _)| limit == member)?].take();
        let plans = self.links[link].members.iter().map(&mut plan_of).collect();
        self.note_periods(link, &plans);
        self.return_batches(link);
        self.tell_store(link, Operation { action, keys: self.keys_of_targets(link, targets), plans });
    }

    pub(super) fn overrides_heard(
        &self,
        link: u32,
        call: &StoreCall,
        overrides: Vec<StoreOverride>,
    ) -> Vec<Override> {
        let part = |StoreOverride { at, key, plan, left }| {
            // An update may have moved the member since the call was made.
            let (id, link) = (&call.definition.limits.get(at)?.id, &self.links[link]);
            let at = link.definition.limits.iter().position(|limit| limit.id == *id)?;
            Some(OverridePart::new(&self.limits[link.members[at]], key, plan, left))
        };
        join(overrides.into_iter().filter_map(part).collect())
    }
}
