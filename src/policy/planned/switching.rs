//! Giving a key other numbers. What it has used stays used.

use alloc::sync::Arc;

use super::{Carry, Longer, Past, Planned, Tier, kept_past};
use crate::calendar::{Zones, span_around};
use crate::collections::memory;
use crate::keys::Row;
use crate::plan::{MemberPlan, Numbers};
use crate::policy::bucket::Bucket;
use crate::policy::fixed_window::{COUNTER, FixedWindow};
use crate::policy::{Meter, Policy, Stamp};
use crate::units::{NEVER, Nanos};

/// Enough for the tiers of a price list. Keys beyond those each get one of their own.
const RECENT_TIERS: usize = 16;

impl Planned {
    /// The plan of the key's last request, while it has usage or is kept for its calendar.
    pub fn remembered_plan(&self, row: Row, now: Nanos) -> &MemberPlan {
        let (owed_until, kept_until) = self.kept_until(row);
        let has_usage = self.view(row).usage(now).fresh_at.max(owed_until).max(kept_until) > now;
        if has_usage { &self.tier(row).plan } else { &self.default.plan }
    }

    /// The tier for a plan with an override on top. Its zone has the offsets that are to be had.
    pub fn tier_for(
        &self,
        row: Row,
        (plan, overriding): (&MemberPlan, Option<&MemberPlan>),
        zones: &Zones,
        now: Nanos,
    ) -> Arc<Tier> {
        let mut numbers =
            self.default.numbers.under(&overriding.map_or_else(|| plan.clone(), |it| it.over(plan)));
        let (current, span) = (self.tier(row), span_around(now, numbers.per, 0));
        if let Some(zone) = numbers.zone_mut().filter(|zone| !zone.covers(&span)) {
            let own = current.numbers.zone().filter(|own| own.is(zone));
            let found = own.filter(|own| own.covers(&span)).cloned().or_else(|| zones.find(zone, &span).ok());
            *zone = found.or_else(|| own.cloned()).unwrap_or_else(|| zone.clone());
        }
        let generation = if overriding.is_none() { self.default.generation } else { 0 };
        let fits = |tier: &&Arc<Tier>| {
            tier.generation == generation && tier.plan.is(plan) && tier.numbers == numbers
        };
        [&self.default, current].into_iter().chain(&self.recent).find(fits).cloned().unwrap_or_else(|| {
            memory::note_lease(2 * size_of::<Tier>());
            Arc::new(Tier { plan: plan.clone(), numbers, generation })
        })
    }

    /// Moves a key to a tier.
    pub fn switch(&mut self, row: Row, tier: Arc<Tier>, stamp: Stamp) {
        self.remember(&tier);
        let from = self.tier(row).clone();
        // The window after a moved one follows the calendar that it is opened under, and not one that came between.
        if !self.past(row).is_moved || from.numbers.per != tier.numbers.per || Arc::ptr_eq(&from, &tier) {
            self.catch_up(row, stamp);
        }
        if Arc::ptr_eq(&from, &tier) {
            return;
        }
        let mut past = self.past(row);
        if tier.numbers.per < from.numbers.per && !self.is_bucket() && self.profile.rule != COUNTER {
            past.longer = Longer::leave(past.longer, &from.numbers, self.view(row).usage(stamp.now));
        }
        self.convert(row, past, &tier.numbers, None, stamp);
        self.set_tier(row, tier);
        // If the moved window has ended already, the next one opens now.
        self.catch_up(row, stamp);
    }

    /// Takes permits for a grant that was made under a higher limit, so that they drain at that rate.
    pub fn debit_at(&mut self, row: Row, limit: u64, (permits, grant): (u64, u64), stamp: Stamp) {
        let (own, plain_from) = (self.tier(row).clone(), self.plain_from);
        let numbers = Numbers { limit, ..own.numbers.clone() };
        self.switch(row, Arc::new(Tier { plan: own.plan.clone(), numbers, generation: 0 }), stamp);
        self.debit(row, permits, grant, stamp);
        self.switch(row, own, stamp);
        self.plain_from = plain_from.max(self.past(row).carry.map_or(0, |carry| carry.until));
    }

    /// Keeps a tier for other keys to share.
    pub(super) fn remember(&mut self, tier: &Arc<Tier>) {
        if Arc::ptr_eq(tier, &self.default) {
            return;
        }
        self.plain_from = NEVER;
        if !self.recent.iter().any(|known| Arc::ptr_eq(known, tier)) {
            self.recent.truncate(RECENT_TIERS - 1);
            self.recent.insert(0, tier.clone());
        }
    }

    /// Takes on a new definition. Keys with a plan get its other options now, and its numbers at their next use.
    pub(super) fn redefine(&mut self, new: &dyn Meter, rows: &mut dyn Iterator<Item = Row>, stamp: Stamp) {
        let numbers = new.numbers().unwrap_or_default();
        for row in rows {
            self.catch_up(row, stamp);
            let tier = self.tier(row).clone();
            let to = if Arc::ptr_eq(&tier, &self.default) { &numbers } else { &tier.numbers };
            self.convert(row, self.past(row), to, Some(new), stamp);
        }
        if let Some(new) = new.blank() {
            self.inner.get_mut().retune(new, &mut core::iter::empty(), stamp);
        }
        if numbers.calendar.is_some() {
            self.plain_from = NEVER;
        }
        self.profile = new.profile();
        self.set_default(numbers);
    }

    pub(super) fn set_default(&mut self, numbers: Numbers) {
        let generation = self.default.generation.checked_add(1).unwrap_or(1);
        self.default = Arc::new(Tier { plan: MemberPlan::NONE, numbers, generation });
        self.recent.clear();
    }

    /// Brings the key's state under other numbers, and under the other options of `like`.
    fn convert(&mut self, row: Row, mut past: Past, to: &Numbers, like: Option<&dyn Meter>, stamp: Stamp) {
        let (from, now) = (self.tier(row).clone(), stamp.now);
        let mut meter = self.view(row).meter();
        let (mut kept_until, mut ends_no_sooner) = (self.kept_until(row).1, 0);
        if let Some((bucket, state)) = meter.as_policy::<Bucket>(row) {
            let used = bucket.usage(state, now, 0).used;
            let is_same_rate = (from.numbers.limit, from.numbers.per) == (to.limit, to.per);
            // A slower definition is meant to slow everyone at once, so it carries only a debt that it could not have run up.
            let is_paid_as_usual = like.is_some() && past.carry.is_none() && used <= to.capacity();
            if !is_same_rate && !is_paid_as_usual {
                past.carry = Carry::start(state, (&from.numbers, past.carry), to, now);
            }
        } else if let Some((_, state)) = meter.as_policy::<FixedWindow>(row) {
            let ends = state.last_end();
            if from.numbers.per != to.per {
                (past.is_moved, kept_until) = (false, 0);
                // A window of another period that has ended is no part of a later one.
                state.set_end(if now < ends { ends } else { 0 });
                // A plan's longer window can end sooner, which would renew the shorter one early.
                let is_longer =
                    like.is_none() && to.per > from.numbers.per && self.profile.rule == "fixed-window";
                ends_no_sooner = if is_longer && now < ends { ends } else { 0 };
            } else if !from.numbers.have_windows_of(to) && now < ends.max(kept_until) {
                (past.is_moved, kept_until) = (true, kept_past(ends, to.per));
            }
        }
        if past.carry.is_none() {
            meter.convert(row, to, like, stamp);
        }
        if let Some((_, state)) =
            meter.as_policy::<FixedWindow>(row).filter(|(_, state)| now < state.last_end())
        {
            state.set_end(state.last_end().max(ends_no_sooner));
            if to.calendar.is_some() {
                kept_until = kept_past(state.last_end(), to.per);
            }
        }
        drop(meter);
        if kept_until != self.kept_until(row).1 {
            self.key_mut(row).kept_until = kept_until;
        }
        self.plain_from = self.plain_from.max(past.carry.map_or(0, |carry| carry.until));
        self.set_past(row, past);
    }

    /// Ends what is over of the key's past, before a change to its state.
    pub(super) fn catch_up(&mut self, row: Row, stamp: Stamp) {
        if self.keys.get(row).is_none_or(|key| key.past.is_none()) {
            return;
        }
        let (view, mut past) = (self.view(row), self.past(row));
        let mut meter = view.meter();
        if let Some(carry) = past.carry.take_if(|carry| carry.until <= stamp.now) {
            meter.convert(row, view.numbers, None, Stamp { now: carry.until, ..stamp });
        }
        let mut opened = None;
        if past.is_moved
            && let Some((window, state)) = meter.as_policy::<FixedWindow>(row)
        {
            past.is_moved = stamp.now < state.last_end();
            opened = window.take_over(state, stamp);
        }
        drop(meter);
        past.longer.take_if(|longer| longer.until <= stamp.now);
        opened.into_iter().for_each(|ends| self.keep_window(row, ends, stamp.now));
        self.set_past(row, past);
    }
}
