//! Windows that follow a calendar: months from a billing day, and days and weeks from a zone's midnight.

mod zone;
mod zones;

use alloc::sync::Arc;
use core::ops::Range;

pub use zone::{Zone, ZoneNeed};
pub(crate) use zones::{ZoneError, Zones};

use crate::units::{DAY, Nanos, SECOND};

pub(crate) const DAY_SECONDS: i64 = 86_400;
/// The mean Gregorian month. It stands for a month wherever only a length will do.
pub(crate) const MONTH: Nanos = 2_629_746 * SECOND;
/// The longest window that can follow a calendar: ten years.
pub(crate) const MAX_MONTHS: u64 = 120;
/// How far ahead an override has its zone's offsets, for the processes that will read it and not know the zone.
pub(crate) const OFFSETS_AHEAD: Nanos = 25 * 365 * DAY;
/// 5 January 1970.
const FIRST_MONDAY: i64 = 4;

/// The length of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// For months, that of so many mean ones.
    pub length: Nanos,
    /// 0 unless it is in calendar months.
    pub months: u32,
}

impl Period {
    /// Whether its windows can start at a zone's midnight.
    pub(crate) fn takes_zone(self) -> bool {
        self.months > 0 || (self.length.is_multiple_of(DAY) && self.length <= MAX_MONTHS * MONTH)
    }
}

/// Where the windows of a period lie. It has months, or a zone, or both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Calendar {
    /// 0 if the period is whole days.
    pub months: u32,
    /// The day on which a month starts, from 1 to 31. A shorter month starts on its last day.
    pub start_day: u8,
    /// UTC if there is none.
    pub zone: Option<Arc<Zone>>,
}

impl Calendar {
    /// The window of the period `per` that holds `now`.
    pub(crate) fn window(&self, per: Nanos, now: Nanos) -> Range<Nanos> {
        let (second, zone) = ((now / SECOND) as i64, self.zone.as_deref());
        let today = zone.map_or(second, |zone| zone.local_time(second)).div_euclid(DAY_SECONDS);
        let (months, days) = (i64::from(self.months), (per / DAY).max(1) as i64);
        let origin = if days % 7 == 0 { FIRST_MONDAY } else { 0 };
        let start = |index: i64| {
            let day = if months > 0 { self.first_day(index * months) } else { origin + index * days };
            zone.map_or(day * DAY_SECONDS, |zone| zone.first_instant_at(day * DAY_SECONDS))
        };
        let mut index = match months {
            0 => (today - origin).div_euclid(days),
            _ => today * DAY_SECONDS / (months * (MONTH / SECOND) as i64),
        };
        // That is a guess, which the billing day or a clock that is set back can put off by one or two.
        while start(index) > second {
            index -= 1;
        }
        while start(index + 1) <= second {
            index += 1;
        }
        let instant = |index| (start(index).max(0) as u64).saturating_mul(SECOND);
        instant(index)..instant(index + 1)
    }

    /// Whether both put windows in the same places.
    pub(crate) fn is(&self, other: &Self) -> bool {
        (self.months, self.start_day) == (other.months, other.start_day)
            && is_same_zone(&self.zone, &other.zone)
    }

    /// The billing day of a month. Both count from January 1970.
    fn first_day(&self, month: i64) -> i64 {
        let first = |month: i64| days_before(1970 + month.div_euclid(12), month.rem_euclid(12) + 1);
        (first(month) + i64::from(self.start_day) - 1).min(first(month + 1) - 1)
    }
}

#[inline(always)]
pub(crate) fn is_same_zone(one: &Option<Arc<Zone>>, other: &Option<Arc<Zone>>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => Arc::ptr_eq(one, other) || one.is(other),
        (one, other) => one.is_none() && other.is_none(),
    }
}

/// The Unix seconds whose offsets decide the windows of `per` around `now`, and for `ahead` more.
#[inline]
pub(crate) fn span_around(now: Nanos, per: Nanos, ahead: Nanos) -> Range<i64> {
    let (second, reach) = ((now / SECOND) as i64, 2 * (per / SECOND) as i64 + 2 * DAY_SECONDS);
    (second - reach).max(0)..second + 2 * reach + (ahead / SECOND) as i64
}

/// The days from the epoch to the first of a month. Years start in March here, to put leap days last.
pub(crate) fn days_before(year: i64, month: i64) -> i64 {
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 - 719_468
}
