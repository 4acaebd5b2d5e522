//! Each call of a meter, under its key's numbers.

use alloc::boxed::Box;

use super::{KeyPlan, Past, Planned};
use crate::answer::Outcome;
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::keys::{ABSENT, Row};
use crate::plan::Numbers;
use crate::policy::fixed_window::FixedWindow;
use crate::policy::held_meter::by_fields;
use crate::policy::{Meter, Observation, Profile, Running, Stamp, Usage};
use crate::units::Nanos;

impl Planned {
    /// Makes a change that takes permits.
    fn take(
        &mut self,
        row: Row,
        permits: u64,
        stamp: Stamp,
        change: &mut dyn FnMut(&mut dyn Meter),
    ) -> Usage {
        self.catch_up(row, stamp);
        let (view, mut past) = (self.view(row), self.past(row));
        change(&mut **view.meter());
        if view.numbers.calendar.is_some() || self.kept_until(row).1 > 0 {
            let ends = view.meter().usage(row, stamp.now).fresh_at;
            self.keep_window(row, ends, stamp.now);
        }
        if let Some(longer) = &mut past.longer {
            longer.charge(&self.tier(row).numbers, permits);
            self.set_past(row, past);
        }
        self.usage(row, stamp.now)
    }

    /// Makes a change that returns permits: `permits` of them, or as many as the state had if that is `None`.
    pub(in crate::policy) fn give_back(
        &mut self,
        row: Row,
        permits: Option<u64>,
        stamp: Stamp,
        change: &dyn Fn(&mut dyn Meter),
    ) {
        self.catch_up(row, stamp);
        let (view, mut past) = (self.view(row), self.past(row));
        let used = || view.meter().usage(row, stamp.now).used;
        let before = past.longer.map(|_| used());
        change(&mut **view.meter());
        if let Some((longer, before)) = past.longer.as_mut().zip(before) {
            longer.used =
                longer.used.saturating_sub(permits.unwrap_or_else(|| before.saturating_sub(used())));
        }
        past.carry.iter_mut().for_each(|carry| carry.shorten(&view.bucket_state(), stamp.now));
        self.set_past(row, past);
    }

    fn forget_plan(&mut self, row: Row) {
        if row < self.keys.len() {
            self.keys[row] = KeyPlan::default();
        }
    }
}

impl Meter for Planned {
    fn profile(&self) -> Profile {
        self.profile
    }

    fn profile_of(&self, row: Row) -> Profile {
        self.view(row).profile()
    }

    fn numbers(&self) -> Option<Numbers> {
        Some(self.default.numbers.clone())
    }

    fn set_numbers(&mut self, numbers: &Numbers) {
        self.set_default(numbers.clone());
    }

    fn ready_at(&self, row: Row, cost: u64, now: Nanos) -> Nanos {
        self.view(row).ready_at(cost, now)
    }

    fn soonest(&self, row: Row, cost: u64, now: Nanos) -> Nanos {
        self.view(row).soonest(cost, now)
    }

    fn usage(&self, row: Row, now: Nanos) -> Usage {
        self.view(row).usage(now)
    }

    fn usage_after(&self, row: Row, cost: u64, now: Nanos) -> Usage {
        self.view(row).usage_after(cost, now)
    }

    fn is_holding(&self, row: Row, now: Nanos) -> bool {
        self.view(row).is_holding(now)
    }

    fn running(&self, now: Nanos) -> Running {
        self.inner.borrow().running(now)
    }

    fn step(&self, now: Nanos) -> Nanos {
        let mut inner = self.inner.borrow_mut();
        inner.set_numbers(&self.default.numbers);
        inner.step(now)
    }

    fn save(&self, row: Row, now: Nanos, out: &mut Writer) {
        self.save_key(row, now, out);
    }

    fn open(&mut self, row: Row) {
        self.inner.get_mut().open(row);
        self.forget_plan(row);
        if let Some(preview) = self.preview.take_if(|preview| preview.row == ABSENT) {
            self.remember(&preview.tier);
            self.set_tier(row, preview.tier);
        }
    }

    fn remove_last_row(&mut self, last: Row, to: Row) {
        self.inner.get_mut().remove_last_row(last, to);
        self.keys.give_up(last, to);
    }

    fn start(&mut self, stamp: Stamp) {
        let inner = self.inner.get_mut();
        inner.set_numbers(&self.default.numbers);
        inner.start(stamp);
    }

    fn make_up_for_timer(&mut self, row: Row, cost: u64, waited: Nanos, now: Nanos) {
        if self.past(row).carry.is_none() {
            self.view(row).meter().make_up_for_timer(row, cost, waited, now);
        }
    }

    fn charge(&mut self, row: Row, cost: u64, stamp: Stamp) -> Usage {
        if self.keys.get(row).is_some_and(|key| key.past.is_some()) {
            return self.take(row, cost, stamp, &mut |meter| _ = meter.charge(row, cost, stamp));
        }
        by_fields(self.try_charge_steady(row, cost, stamp)).1
    }

    fn try_charge(&mut self, row: Row, cost: u64, stamp: Stamp) -> (Nanos, Usage) {
        let ready_at = self.ready_at(row, cost, stamp.now);
        (
            ready_at,
            if ready_at <= stamp.now { self.charge(row, cost, stamp) } else { self.usage(row, stamp.now) },
        )
    }

    fn report(&mut self, _row: Row, _grant: u64, _outcome: Outcome, _stamp: Stamp) -> Option<Observation> {
        None
    }

    fn set_level(&mut self, _row: Row, _level: u64, _stamp: Stamp) {}

    fn debit(&mut self, row: Row, permits: u64, grant: u64, stamp: Stamp) {
        self.take(row, permits, stamp, &mut |meter| meter.debit(row, permits, grant, stamp));
    }

    fn refund(&mut self, row: Row, permits: u64, grant: u64, now: Nanos) {
        // The window after a moved one has no grant until it is opened, and that takes a serial above them all.
        let ends = self.inner.borrow().state_of::<FixedWindow>(row).map_or(0, |state| state.last_end());
        if !self.past(row).is_moved || now < ends {
            self.give_back(row, None, Stamp { now, serial: grant }, &|meter| {
                meter.refund(row, permits, grant, now)
            });
        }
    }

    fn give(&mut self, row: Row, permits: u64, stamp: Stamp) {
        self.give_back(row, Some(permits), stamp, &|meter| meter.give(row, permits, stamp));
    }

    fn release(&mut self, row: Row, grant: u64, now: Nanos) {
        self.view(row).meter().release(row, grant, now);
    }

    fn renew(&mut self, row: Row, grant: Stamp) -> bool {
        self.view(row).meter().renew(row, grant)
    }

    fn date_back(&mut self, row: Row, grant: u64, span: Nanos) {
        self.view(row).meter().date_back(row, grant, span);
    }

    fn reserves_until(&self, row: Row, now: Nanos) -> Nanos {
        let Past { carry, longer, is_moved } = self.past(row);
        if carry.is_some() || longer.is_some() || is_moved {
            0
        } else {
            self.view(row).meter().reserves_until(row, now)
        }
    }

    fn reserve(&mut self, row: Row, cost: u64, turn: Nanos, stamp: Stamp) {
        self.take(row, cost, stamp, &mut |meter| meter.reserve(row, cost, turn, stamp));
    }

    fn forget(&mut self, row: Row) {
        self.inner.get_mut().forget(row);
        // A key that is reset keeps its billing day.
        match self.tier(row).numbers.calendar {
            Some(_) => self.set_past(row, Past::default()),
            None => self.forget_plan(row),
        }
    }

    fn forget_spent(&mut self, row: Row) {
        self.inner.get_mut().forget_spent(row);
        self.forget_plan(row);
    }

    fn retune(&mut self, new: Box<dyn Meter>, rows: &mut dyn Iterator<Item = Row>, stamp: Stamp) {
        self.redefine(&*new, rows, stamp);
    }

    fn load(&mut self, row: Row, then: Stamp, input: &mut Reader) -> Result<()> {
        self.load_key(row, then, input)
    }
}
