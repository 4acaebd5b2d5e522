//! Reading a key under its own numbers, or under those that a request would give it.

use alloc::{boxed::Box, sync::Arc};
use core::cell::RefMut;

use super::{Longer, Past, Planned, Tier};
use crate::codec::Writer;
use crate::keys::{ABSENT, Row};
use crate::plan::Numbers;
use crate::policy::bucket::{Bucket, State};
use crate::policy::fixed_window::{COUNTER, FixedWindow};
use crate::policy::{HeldMeter, Meter, Profile, Stamp, Usage};
use crate::units::Nanos;

/// A key under other numbers than its own.
pub(crate) struct Preview {
    pub(super) row: Row,
    pub(super) tier: Arc<Tier>,
    /// Where they would change its state, a meter with the changed state in row 0.
    copy: Option<Box<Planned>>,
}

/// One key of a meter, with the numbers to read it by.
pub(super) struct View<'a> {
    planned: &'a Planned,
    row: Row,
    pub numbers: &'a Numbers,
    past: Past,
}

impl Planned {
    /// How the key would stand in this tier.
    pub fn preview(&self, row: Row, tier: Arc<Tier>, stamp: Stamp) -> Preview {
        let keeps_window =
            self.profile.rule == COUNTER || tier.numbers.have_windows_of(&self.tier(row).numbers);
        let is_converted = self.is_bucket() || !keeps_window;
        let blank = self.inner.borrow().blank().filter(|_| row != ABSENT && is_converted);
        let copy = blank.map(|mut blank| {
            let mut saved = Writer::new();
            self.save(row, stamp.now, &mut saved);
            blank.set_numbers(&self.default.numbers);
            let mut copy = Box::new(Self::new(blank.into()));
            _ = copy.load(0, stamp, &mut saved.read_back());
            copy.switch(0, tier.clone(), stamp);
            copy
        });
        Preview { row, tier, copy }
    }

    /// Has reads of the previewed key go by that, until this is called with `None`. A key that is added takes its tier.
    pub fn show(&mut self, preview: Option<Preview>) {
        self.preview = preview;
    }

    pub fn has_calendar(&self, row: Row) -> bool {
        self.view(row).numbers.calendar.is_some()
    }

    pub fn usage_in(&self, preview: &Preview, now: Nanos) -> Usage {
        self.view_in(preview.row, Some(preview)).usage(now)
    }

    pub(super) fn view(&self, row: Row) -> View<'_> {
        self.view_in(row, self.preview.as_ref())
    }

    fn view_in<'a>(&'a self, row: Row, preview: Option<&'a Preview>) -> View<'a> {
        let tier = match preview.filter(|preview| preview.row == row) {
            Some(Preview { copy: Some(copy), .. }) => return copy.view_in(0, None),
            Some(preview) => &preview.tier,
            None => self.tier(row),
        };
        View { planned: self, row, numbers: &tier.numbers, past: self.past(row) }
    }

    pub(super) fn is_bucket(&self) -> bool {
        self.inner.borrow().is_bucket()
    }
}

impl<'a> View<'a> {
    /// The plain meter, with the numbers that the key's state is in.
    pub fn meter(&self) -> RefMut<'a, HeldMeter> {
        let mut meter = self.planned.inner.borrow_mut();
        match self.past.carry {
            Some(carry) => meter.set_numbers(&carry.numbers(self.numbers)),
            None => meter.set_numbers(self.numbers),
        }
        if self.past.is_moved
            && let Some((window, _)) = meter.as_policy::<FixedWindow>(0)
        {
            window.is_moved = true;
        }
        meter
    }

    pub fn profile(&self) -> Profile {
        let (Numbers { limit, per, .. }, capacity) = (self.numbers, self.numbers.capacity());
        Profile { limit: *limit, capacity, period: Some(*per).filter(|&per| per > 0), ..self.planned.profile }
    }

    pub fn ready_at(&self, cost: u64, now: Nanos) -> Nanos {
        let ready_at = match self.past.carry {
            Some(carry) => carry.ready_at(&self.bucket_state(), self.numbers, cost, now),
            None => self.meter().ready_at(self.row, cost, now),
        };
        ready_at.max(self.longer(now).map_or(0, |longer| longer.ready_at(self.numbers, cost, now)))
    }

    pub fn soonest(&self, cost: u64, now: Nanos) -> Nanos {
        if self.planned.profile.holds {
            self.meter().soonest(self.row, cost, now)
        } else {
            self.ready_at(cost, now)
        }
    }

    pub fn usage(&self, now: Nanos) -> Usage {
        let usage = match self.past.carry {
            Some(carry) => carry.usage(&self.bucket_state(), self.numbers, now),
            None => self.meter().usage(self.row, now),
        };
        self.longer(now).map_or(usage, |longer| longer.bound(self.numbers, usage, now))
    }

    pub fn usage_after(&self, cost: u64, now: Nanos) -> Usage {
        let usage = match self.past.carry {
            Some(carry) => carry.usage_after(&self.bucket_state(), self.numbers, cost, now),
            None => self.meter().usage_after(self.row, cost, now),
        };
        // One that a gift has emptied binds again with this charge.
        let charged = self.past.longer.map(|it| Longer { used: it.used.saturating_add(cost), ..it });
        charged.filter(|it| it.binds(now)).map_or(usage, |longer| longer.bound(self.numbers, usage, now))
    }

    pub fn is_holding(&self, now: Nanos) -> bool {
        self.meter().is_holding(self.row, now)
    }

    pub fn bucket_state(&self) -> State {
        self.planned.inner.borrow().state_of::<Bucket>(self.row).copied().unwrap_or_default()
    }

    fn longer(&self, now: Nanos) -> Option<Longer> {
        self.past.longer.filter(|longer| longer.binds(now))
    }
}
