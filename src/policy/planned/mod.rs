//! A meter whose keys each have their own numbers. It wraps a plain one, and gives that the key's numbers before each
//! call. A limit gets one with its first plan, so the others pay nothing.

mod carry;
mod longer;
mod metering;
mod reading;
mod saving;
mod switching;

use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::cell::RefCell;

use carry::Carry;
use longer::Longer;
pub(crate) use reading::Preview;

use super::{HeldMeter, Profile, Stamp, Usage};
use crate::collections::Paged;
use crate::keys::Row;
use crate::plan::{MemberPlan, Numbers};
use crate::units::Nanos;

/// A plan, and the numbers that it came to. Keys share one where they can.
pub(crate) struct Tier {
    plan: MemberPlan,
    numbers: Numbers,
    /// That of the definition from which the plan alone gave these numbers, or 0.
    generation: u32,
}

#[derive(Default)]
struct KeyPlan {
    /// `None` for the definition's numbers.
    tier: Option<Arc<Tier>>,
    /// Until when a key with a calendar is remembered though it has no usage: its next window may follow another
    /// calendar, or be opened by a call that has no plan.
    kept_until: Nanos,
    past: Option<Box<Past>>,
}

/// What earlier numbers still mean for a key.
#[derive(Clone, Copy, Default)]
struct Past {
    carry: Option<Carry>,
    longer: Option<Longer>,
    /// Whether its window was opened under another calendar.
    is_moved: bool,
}

pub(crate) struct Planned {
    inner: RefCell<HeldMeter>,
    /// That of the definition.
    profile: Profile,
    default: Arc<Tier>,
    /// It may be shorter than the key table.
    keys: Paged<KeyPlan>,
    recent: Vec<Arc<Tier>>,
    /// How the request in hand sees a key that it does not change.
    preview: Option<Preview>,
    /// When the last debt that it carries is gone, if that is all that it is for.
    pub plain_from: Nanos,
}

impl Planned {
    pub(super) fn new(inner: HeldMeter) -> Self {
        let numbers = inner.numbers().unwrap_or_default();
        Self {
            profile: inner.profile(),
            plain_from: if numbers.calendar.is_some() { Nanos::MAX } else { 0 },
            default: Arc::new(Tier { plan: MemberPlan::NONE, numbers, generation: 1 }),
            inner: RefCell::new(inner),
            keys: Paged::default(),
            recent: Vec::new(),
            preview: None,
        }
    }

    /// The plain meter, once `plain_from` has come.
    pub(super) fn into_plain(mut self, stamp: Stamp) -> HeldMeter {
        (0..self.keys.len()).for_each(|row| self.catch_up(row, stamp));
        self.inner.get_mut().set_numbers(&self.default.numbers);
        self.inner.into_inner()
    }

    /// The key's numbers, if they are what this plan gives and it has nothing of earlier ones.
    #[inline(always)]
    pub fn steady_numbers(&self, row: Row, plan: &MemberPlan, now: Nanos) -> Option<&Numbers> {
        steady_numbers(self.keys.get(row), &self.default, plan, now).filter(|_| now < self.plain_from)
    }

    /// Whether the key has [steady numbers](Self::steady_numbers) under this plan that hold `cost`, and, unless that
    /// `is_enough`, can be given it now.
    #[inline(always)]
    pub fn is_ready_steady(
        &mut self,
        row: Row,
        plan: &MemberPlan,
        cost: u64,
        is_enough: bool,
        now: Nanos,
    ) -> bool {
        let Some(numbers) = steady_numbers(self.keys.get(row), &self.default, plan, now) else {
            return false;
        };
        if now >= self.plain_from || cost > numbers.capacity() {
            return false;
        }
        let inner = self.inner.get_mut();
        is_enough || {
            inner.set_numbers(numbers);
            inner.is_ready(row, cost, now)
        }
    }

    /// `try_charge`, for a key with [steady numbers](Self::steady_numbers).
    #[inline(never)]
    pub fn try_charge_steady(&mut self, row: Row, cost: u64, stamp: Stamp) -> (Nanos, Usage) {
        let key = self.keys.get(row);
        let numbers = &tier_of(key, &self.default).numbers;
        let inner = self.inner.get_mut();
        inner.set_numbers(numbers);
        let (ready_at, usage) = inner.try_charge(row, cost, stamp);
        // Only a window's first charge changes how long it is kept.
        let kept_until = if let Some(key) = key { key.kept_until } else { 0 };
        let is_noted = match numbers.calendar {
            Some(_) => kept_until == kept_past(usage.fresh_at, numbers.per),
            None => kept_until == 0,
        };
        if !is_noted && ready_at <= stamp.now {
            self.keep_window(row, usage.fresh_at, stamp.now);
        }
        (ready_at, usage)
    }

    /// The plain meter, with the numbers of a key whose [numbers are steady](Self::steady_numbers).
    #[cfg(feature = "std")]
    pub(super) fn steady_meter(&mut self, row: Row) -> &mut HeldMeter {
        let tier = tier_of(self.keys.get(row), &self.default);
        let inner = self.inner.get_mut();
        inner.set_numbers(&tier.numbers);
        inner
    }

    /// Keeps the plan of a request that may charge nothing, if it has a calendar.
    pub fn keep_calendar(&mut self, row: Row, now: Nanos) -> bool {
        let Tier { plan, numbers, .. } = &**self.tier(row);
        let until = kept_past(now, numbers.per);
        let is_later = numbers.calendar.is_some() && !plan.is_empty() && until > self.kept_until(row).1;
        if is_later {
            self.key_mut(row).kept_until = until;
        }
        is_later
    }

    /// Until when the key must be kept for what it has used of a longer period, and for its last calendar window.
    pub fn kept_until(&self, row: Row) -> (Nanos, Nanos) {
        (
            self.past(row).longer.map_or(0, |longer| longer.until),
            self.keys.get(row).map_or(0, |key| key.kept_until),
        )
    }

    fn tier(&self, row: Row) -> &Arc<Tier> {
        tier_of(self.keys.get(row), &self.default)
    }

    fn past(&self, row: Row) -> Past {
        self.keys.get(row).and_then(|key| key.past.as_deref()).copied().unwrap_or_default()
    }

    fn set_past(&mut self, row: Row, past: Past) {
        if past.carry.is_some() || past.longer.is_some() || past.is_moved {
            **self.key_mut(row).past.get_or_insert_default() = past;
        } else if row < self.keys.len() {
            self.keys[row].past = None;
        }
    }

    fn key_mut(&mut self, row: Row) -> &mut KeyPlan {
        while self.keys.len() <= row {
            self.keys.push(KeyPlan::default());
        }
        &mut self.keys[row]
    }

    /// Notes the end of a window that follows a calendar, or comes after one that did.
    fn keep_window(&mut self, row: Row, ends: Nanos, now: Nanos) {
        let Numbers { per, ref calendar, .. } = self.tier(row).numbers;
        let is_kept = calendar.is_some() || now < self.kept_until(row).1;
        self.key_mut(row).kept_until = if is_kept { kept_past(ends, per) } else { 0 };
    }
}

#[inline(always)]
fn tier_of<'a>(key: Option<&'a KeyPlan>, default: &'a Arc<Tier>) -> &'a Arc<Tier> {
    if let Some(KeyPlan { tier: Some(tier), .. }) = key { tier } else { default }
}

#[inline(always)]
fn steady_numbers<'a>(
    key: Option<&'a KeyPlan>,
    default: &'a Arc<Tier>,
    plan: &MemberPlan,
    now: Nanos,
) -> Option<&'a Numbers> {
    let tier = tier_of(key, default);
    let is_steady = !matches!(key, Some(KeyPlan { past: Some(_), .. }))
        && tier.generation == default.generation
        && tier.plan.is(plan)
        && tier.numbers.know_offsets(now);
    is_steady.then_some(&tier.numbers)
}

/// Until when a calendar window is kept: a period more and a quarter, as a month or a day can be longer than the mean.
#[inline(always)]
fn kept_past(ends: Nanos, per: Nanos) -> Nanos {
    ends.saturating_add(per + per / 4)
}
