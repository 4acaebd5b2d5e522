//! Having a key go by a plan: a request's, the one that it remembers, or its override.

use alloc::{boxed::Box, sync::Arc};

use super::Limit;
use crate::calendar::{Zone, ZoneError, Zones, span_around};
use crate::collections::memory;
use crate::error::{Quoted, Result, error};
use crate::keys::{ABSENT, Row};
use crate::plan::{MemberPlan, in_plan};
use crate::policy::{Planned, Profile, Stamp, Stored, Usage};
use crate::units::{NEVER, Nanos};

/// About what a key takes for its plan.
const KEY_BYTES: usize = 32;

impl Limit {
    /// The profile, with the key's own numbers.
    #[inline]
    pub fn profile_of(&self, row: Row) -> Profile {
        if self.may_have_plans() { self.meter.profile_of(row) } else { self.profile }
    }

    /// Whether a request with no plan may yet have to change a key's numbers, or to look up a zone.
    #[inline]
    pub fn may_have_plans(&self) -> bool {
        self.is_planned() || self.has_known_plans
    }

    /// What a plan calls it.
    pub fn label(&self) -> Option<&str> {
        self.definition.name.as_deref().or(self.definition.unit.as_deref())
    }

    /// The key's capacity, if it goes by this plan already and there is nothing to work out.
    #[inline(always)]
    pub fn steady_capacity(&self, row: Row, plan: &MemberPlan, now: Nanos) -> Option<u64> {
        let Some(planned) = self.meter.planned() else {
            return plan.is_empty().then_some(self.profile.capacity);
        };
        let numbers = planned.steady_numbers(row, plan, self.policy_time(now))?;
        self.override_of(row, now).is_none().then(|| numbers.capacity())
    }

    /// Whether a limit that has seen no plan can admit `cost` now.
    #[inline(always)]
    pub fn is_ready(&self, row: Row, cost: u64, now: Nanos) -> bool {
        cost <= self.profile.capacity && self.meter.is_ready(row, cost, self.policy_time(now))
    }

    /// Whether the key has a [steady capacity](Self::steady_capacity) under this plan that holds `cost`, and, unless
    /// that `is_enough`, can be given it now.
    #[inline(always)]
    pub fn is_ready_under(
        &mut self,
        row: Row,
        plan: &MemberPlan,
        cost: u64,
        is_enough: bool,
        now: Nanos,
    ) -> bool {
        let (time, is_lifted) = (self.policy_time(now), self.override_of(row, now).is_some());
        match self.meter.planned_mut() {
            Some(planned) => !is_lifted && planned.is_ready_steady(row, plan, cost, is_enough, time),
            None => {
                plan.is_empty()
                    && cost <= self.profile.capacity
                    && (*self.meter).ready_at(row, cost, time) <= time
            }
        }
    }

    /// The key's override, and when it expires.
    #[inline(always)]
    pub fn override_of(&self, row: Row, now: Nanos) -> Option<(&MemberPlan, Nanos)> {
        self.overrides.as_ref()?.of(row, now)
    }

    /// The rows that have an override.
    pub fn overridden_rows(&self, now: Nanos) -> impl Iterator<Item = Row> {
        self.overrides.iter().flat_map(move |overrides| overrides.rows(now))
    }

    /// Refuses numbers that this policy has no use for.
    pub fn check_plan(&self, plan: &MemberPlan) -> Result<()> {
        if plan.is_empty() {
            return Ok(());
        }
        let rule = self.profile.rule;
        let unfit = match self.meter.numbers() {
            None => Err(error!(InvalidRequest, "the rule \"{rule}\" takes no plan")),
            Some(_) if self.definition.manual && (plan.per.is_some() || plan.zone.is_some()) => Err(error!(
                InvalidRequest,
                "with manual replenishing, a plan has only \"limit\" and \"burst\""
            )),
            Some(numbers) => self.profile.check_plan(plan, numbers.as_plan().per),
        };
        unfit.map_err(|error| in_plan(self.label().unwrap_or_default(), &error))
    }

    /// Makes sure of the offsets and the memory that a key needs to go by this plan, or by the one that it remembers.
    pub fn check_ready_for(
        &self,
        row: Row,
        plan: Option<&MemberPlan>,
        zones: &Zones,
        now: Nanos,
    ) -> Result<()> {
        let Some(numbers) = self.meter.numbers() else { return Ok(()) };
        let plan = plan.or_else(|| self.remembered_plan(row, now)).unwrap_or(const { &MemberPlan::NONE });
        let numbers =
            numbers.under(&self.override_of(row, now).map_or_else(|| plan.clone(), |it| it.0.over(plan)));
        if let Some(zone) = numbers.zone() {
            find_zone(zones, zone, span_around(now, numbers.per, 0))?;
        }
        let is_new = !plan.is_empty() && self.meter.planned().is_none() && !self.is_stored();
        memory::require(if is_new {
            memory::has_room(KEY_BYTES * self.keys.span() as usize)
        } else {
            memory::can_lease()
        })
    }

    /// Makes a plan the key's own, with its override on top. For a key that is [`ABSENT`], that holds for reads and for
    /// the key that is added next, until [`end_preview`](Self::end_preview).
    pub fn follow_plan(&mut self, row: Row, plan: &MemberPlan, zones: &Zones, now: Nanos, serial: u64) {
        if row == ABSENT {
            return self.preview_plan(row, plan, zones, now);
        } else if self.steady_capacity(row, plan, now).is_some() {
            return;
        }
        let stamp = self.touch(now, serial);
        self.make_planned();
        self.refresh_zone(zones, now);
        self.note_period(row, plan, now);
        let overriding = self.overrides.as_ref().and_then(|overrides| overrides.of(row, now));
        let Some(planned) = self.meter.planned_mut() else { return };
        planned.switch(
            row,
            planned.tier_for(row, (plan, overriding.map(|it| it.0)), zones, stamp.now),
            stamp,
        );
        self.make_plain_if_due(stamp);
    }

    /// [`follow_plan`](Self::follow_plan), for a call that has no request.
    pub fn recall_plan(&mut self, row: Row, zones: &Zones, now: Nanos, serial: u64) {
        if let Some(plan) = self.remembered_plan(row, now).filter(|_| row != ABSENT).cloned() {
            self.follow_plan(row, &plan, zones, now, serial);
        }
    }

    /// Whether the key's windows follow a calendar.
    pub fn has_calendar(&self, row: Row) -> bool {
        self.meter.planned().is_some_and(|planned| planned.has_calendar(row))
    }

    /// Has a key remember its request's calendar, even if it is charged nothing, for the calls that come with no plan.
    /// Returns whether that changed anything.
    pub fn keep_calendar(&mut self, row: Row, now: Nanos) -> bool {
        let now = self.policy_time(now);
        row != ABSENT && self.meter.planned_mut().is_some_and(|planned| planned.keep_calendar(row, now))
    }

    /// Takes what a grant turns out to have cost beyond its charge. Where a bucket had a higher limit at the grant, a debt
    /// above its burst drains at that rate.
    pub fn charge_excess(
        &mut self,
        row: Row,
        (permits, grant): (u64, u64),
        granted_limit: u64,
        stamp: Stamp,
    ) {
        let Profile { rule, limit, capacity, period, .. } = self.profile_of(row);
        // Another process's override can give the key a period that the grant's limit does not go with.
        let is_lower = granted_limit > limit && period == self.profile.period;
        let is_downgraded = rule == "token-bucket" && is_lower && !self.is_stored();
        if is_downgraded && self.meter.usage(row, stamp.now).used.saturating_add(permits) > capacity {
            self.make_planned();
            let debit = |planned: &mut Planned| planned.debit_at(row, granted_limit, (permits, grant), stamp);
            return self.meter.planned_mut().into_iter().for_each(debit);
        }
        self.meter.debit(row, permits, grant, stamp);
    }

    /// Has the key read as it would after `follow_plan`, until [`end_preview`](Self::end_preview). It must not be changed
    /// meanwhile.
    pub fn preview_plan(&mut self, row: Row, plan: &MemberPlan, zones: &Zones, now: Nanos) {
        if self.steady_capacity(row, plan, now).is_none() {
            self.make_planned();
            self.refresh_zone(zones, now);
            self.note_period(row, plan, now);
            let preview = self.preview(row, plan, zones, now);
            if let Some(planned) = self.meter.planned_mut() {
                planned.show(preview);
            }
        }
    }

    #[inline]
    pub fn end_preview(&mut self) {
        self.meter.planned_mut().into_iter().for_each(|planned| planned.show(None));
    }

    /// The key's usage under the plan that it remembers, and the override that it has now.
    pub fn recalled_usage(&self, row: Row, zones: &Zones, now: Nanos) -> Usage {
        let plan =
            self.remembered_plan(row, now).filter(|plan| self.steady_capacity(row, plan, now).is_none());
        match plan.and_then(|plan| self.meter.planned().zip(self.preview(row, plan, zones, now))) {
            Some((planned, preview)) => {
                self.within_ration(planned.usage_in(&preview, self.policy_time(now)), row, 0, now)
            }
            None => self.usage(row, now),
        }
    }

    /// Replaces or clears a key's override. The caller then has the key [recall](Self::recall_plan) its plan.
    pub fn set_override(&mut self, row: Row, new: Option<(MemberPlan, Nanos)>) {
        if new.is_some() {
            self.make_planned();
            self.meter.planned_mut().into_iter().for_each(|planned| planned.plain_from = NEVER);
            self.overrides.get_or_insert_with(Box::default);
        }
        if let Some(overrides) = &mut self.overrides {
            overrides.set(row, new);
        }
    }

    /// Gives the definition's zone its offsets.
    pub fn set_zone(&mut self, zone: &Arc<Zone>) {
        if let Some(mut numbers) = self.meter.numbers()
            && let Some(own) = numbers.zone_mut().filter(|own| own.is(zone) && *own != zone)
        {
            *own = zone.clone();
            self.meter.set_numbers(&numbers);
        }
    }

    /// Whether its keys can have numbers of their own, so that its saved states have those in front.
    pub fn is_planned(&self) -> bool {
        self.meter.planned().is_some()
    }

    pub(super) fn make_planned(&mut self) {
        if self.meter.state_of::<Stored>(0).is_none() {
            self.meter.make_planned();
            self.is_plain = false;
        }
    }

    /// A limit that has only carried debts through a `reconfigure` goes back to its fast path.
    pub(super) fn make_plain_if_due(&mut self, stamp: Stamp) {
        if self.meter.planned().is_some_and(|planned| stamp.now >= planned.plain_from) {
            self.meter.make_plain(stamp);
        }
        self.is_plain = !self.is_planned() && self.definition.is_plain();
    }

    fn note_period(&mut self, row: Row, plan: &MemberPlan, now: Nanos) {
        let per = self.override_of(row, now).and_then(|(overriding, _)| overriding.per).or(plan.per);
        self.has_other_periods |= per.is_some_and(|per| Some(per.length) != self.profile.period);
    }

    fn refresh_zone(&mut self, zones: &Zones, now: Nanos) {
        if let Some(numbers) = self.meter.numbers().filter(|numbers| !numbers.know_offsets(now))
            && let Some(Ok(zone)) =
                numbers.zone().map(|zone| zones.find(zone, &span_around(now, numbers.per, 0)))
        {
            self.set_zone(&zone);
        }
    }

    fn remembered_plan(&self, row: Row, now: Nanos) -> Option<&MemberPlan> {
        Some(self.meter.planned()?.remembered_plan(row, self.policy_time(now)))
    }

    fn preview(
        &self,
        row: Row,
        plan: &MemberPlan,
        zones: &Zones,
        now: Nanos,
    ) -> Option<crate::policy::Preview> {
        let (planned, time) = (self.meter.planned()?, self.policy_time(now));
        let tier = planned.tier_for(row, (plan, self.override_of(row, now).map(|it| it.0)), zones, time);
        Some(planned.preview(row, tier, Stamp { now: time, serial: 0 }))
    }
}

/// The zone with the offsets of a span, or the error that asks the host for them.
pub(crate) fn find_zone(zones: &Zones, zone: &Arc<Zone>, span: core::ops::Range<i64>) -> Result<Arc<Zone>> {
    zones.find(zone, &span).map_err(|lack| match lack {
        ZoneError::Offsets(need) => need.into(),
        ZoneError::Unknown => error!(
            InvalidOption,
            "\"timeZone\" must be an IANA name that this platform knows, such as \"Europe/Berlin\"; got {}",
            Quoted(&zone.name)
        )
        .naming(&["timeZone"]),
    })
}
