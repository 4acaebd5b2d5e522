//! Reading plans, calendars, zones and overrides.

use alloc::sync::Arc;

use crate::calendar::{MAX_MONTHS, MONTH};
use crate::store::{Calendar, Json, MemberPlan, Period, StoreNumbers, StoreOverride, Zone};
use crate::units::MAX_PERIOD;

impl Json<'_> {
    pub(super) fn plan(self) -> Option<MemberPlan> {
        let length = |per: Self| per.time().filter(|length| (1..=MAX_PERIOD).contains(length));
        let per = match self.months()? {
            0 => self.get("per").optional(length)?.map(|length| Period { length, months: 0 }),
            months => Some(Period { length: u64::from(months) * MONTH, months }),
        };
        self.is_object().then_some(MemberPlan {
            limit: self.get("limit").optional(Self::count)?,
            per,
            burst: self.get("burst").optional(Self::count)?,
            start_day: self.start_day()?,
            zone: self.get("zone").optional(Self::zone)?,
        })
    }

    pub(super) fn calendar(self) -> Option<Calendar> {
        let (months, zone) = (self.months()?, self.get("zone").optional(Self::zone)?);
        let start_day = self.start_day()?.unwrap_or(1);
        (months > 0 || zone.is_some()).then_some(Calendar { months, start_day, zone })
    }

    pub(super) fn numbers(self) -> Option<StoreNumbers> {
        Some(StoreNumbers {
            limit: self.get("limit").count()?,
            capacity: self.get("capacity").count()?,
            per: self.get("per").optional(Self::time)?.filter(|&per| per > 0),
        })
    }

    pub(super) fn stored_override(self) -> Option<StoreOverride> {
        Some(StoreOverride {
            at: self.get("at").place()?,
            key: self.get("key").text()?.into(),
            plan: self.get("plan").plan()?,
            left: self.get("leftMs").optional(Self::time)?,
        })
    }

    fn months(self) -> Option<u32> {
        let months = self.get("months").optional(Self::count)?.unwrap_or(0);
        (months <= MAX_MONTHS).then_some(months as u32)
    }

    fn start_day(self) -> Option<Option<u8>> {
        self.get("startDay").optional(|day| Some(day.count().filter(|day| (1..=31).contains(day))? as u8))
    }

    fn zone(self) -> Option<Arc<Zone>> {
        let offset = |pair: Self| Some((pair.at(0).signed()?, pair.at(1).signed()?.try_into().ok()?));
        let mut zone = Zone::named(self.get("name").text()?);
        if let Some(offsets) = self.get("offsets").optional(|offsets| offsets.list(offset))? {
            zone.offsets = offsets;
            zone.known = self.get("from").signed()?..self.get("until").signed()?;
        }
        zone.is_sound().then(|| Arc::new(zone))
    }
}
