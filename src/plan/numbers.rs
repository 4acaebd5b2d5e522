//! The numbers that a key goes by.

use alloc::sync::Arc;

use super::MemberPlan;
use crate::calendar::{Calendar, Period, Zone, span_around};
use crate::units::Nanos;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Numbers {
    pub limit: u64,
    /// A bucket's, unless it follows the limit.
    pub burst: Option<u64>,
    /// 0 for slots.
    pub per: Nanos,
    pub calendar: Option<Calendar>,
}

impl Numbers {
    pub fn new(limit: u64, per: Nanos) -> Self {
        Self { limit, per, burst: None, calendar: None }
    }

    /// These numbers, with a plan's in their place. A zone or a start day that does not suit the period is left out,
    /// since a plan, an override and a definition that are each right can meet in any way.
    pub fn under(&self, plan: &MemberPlan) -> Self {
        let MemberPlan { limit, per, burst, start_day, zone } = plan.over(&self.as_plan());
        let per = per.unwrap_or(Period { length: 0, months: 0 });
        let zone = zone.filter(|_| per.takes_zone());
        let start_day = start_day.filter(|_| per.months > 0).unwrap_or(1);
        let calendar =
            (per.months > 0 || zone.is_some()).then_some(Calendar { months: per.months, start_day, zone });
        Self { limit: limit.unwrap_or(0), burst, per: per.length, calendar }
    }

    pub fn as_plan(&self) -> MemberPlan {
        let calendar = self.calendar.as_ref();
        MemberPlan {
            limit: Some(self.limit),
            per: (self.per > 0)
                .then_some(Period { length: self.per, months: calendar.map_or(0, |it| it.months) }),
            burst: self.burst,
            start_day: calendar.filter(|calendar| calendar.months > 0).map(|calendar| calendar.start_day),
            zone: calendar.and_then(|calendar| calendar.zone.clone()),
        }
    }

    /// The largest cost that they can admit.
    #[inline(always)]
    pub fn capacity(&self) -> u64 {
        if self.limit == 0 { 0 } else { self.burst.unwrap_or(self.limit) }
    }

    #[inline(always)]
    pub fn zone(&self) -> Option<&Arc<Zone>> {
        self.calendar.as_ref()?.zone.as_ref()
    }

    pub fn zone_mut(&mut self) -> Option<&mut Arc<Zone>> {
        self.calendar.as_mut()?.zone.as_mut()
    }

    /// Whether their zone, if they have one, knows the offsets that are needed now.
    #[inline(always)]
    pub fn know_offsets(&self, now: Nanos) -> bool {
        match self.zone() {
            Some(zone) => zone.covers(&span_around(now, self.per, 0)),
            None => true,
        }
    }

    /// Whether their windows lie in the same places.
    pub fn have_windows_of(&self, other: &Self) -> bool {
        self.per == other.per
            && match (&self.calendar, &other.calendar) {
                (Some(one), Some(other)) => one.is(other),
                (one, other) => one.is_none() && other.is_none(),
            }
    }
}
