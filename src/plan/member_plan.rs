//! What a plan says of one member.

use alloc::{format, sync::Arc};

use crate::calendar::{MONTH, Period, Zone, is_same_zone};
use crate::codec::{Reader, Writer, damaged};
use crate::error::{Result, error};
use crate::options::{OptionReader, Options};
use crate::parse::print_duration;
use crate::units::{MAX_COUNT, MAX_PERIOD};

pub(crate) const NUMBERS: [&str; 5] = ["limit", "per", "burst", "timeZone", "startDay"];

/// The numbers that are given. The member's definition has the others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct MemberPlan {
    pub limit: Option<u64>,
    pub per: Option<Period>,
    pub burst: Option<u64>,
    pub start_day: Option<u8>,
    pub zone: Option<Arc<Zone>>,
}

impl MemberPlan {
    /// The plan of a request that has none: the definition's numbers.
    pub const NONE: Self = Self { limit: None, per: None, burst: None, start_day: None, zone: None };

    pub(super) fn read(options: &Options) -> Result<Self> {
        let mut reader = OptionReader::new(options);
        let limit = reader.whole("limit", 0..=MAX_COUNT)?;
        let plan = Self {
            limit,
            per: reader.calendar_period("per")?,
            burst: reader.whole("burst", limit.unwrap_or(1).min(1)..=MAX_COUNT)?,
            zone: reader.zone()?,
            start_day: reader.start_day()?,
        };
        reader.finish().map(|()| plan)
    }

    /// The same as options.
    pub fn options(&self) -> Options {
        let per = |per: Period| match per.months {
            0 => print_duration(per.length).into(),
            months => format!("{months}mo").into(),
        };
        let values = [
            self.limit.map(Into::into),
            self.per.map(per),
            self.burst.map(Into::into),
            self.zone.as_ref().map(|zone| zone.name.as_str().into()),
            self.start_day.map(|day| u32::from(day).into()),
        ];
        let mut options = Options::new();
        for (name, value) in NUMBERS.into_iter().zip(values) {
            value.into_iter().for_each(|value| options.set(name, value));
        }
        options
    }

    /// Whether it gives no number.
    pub fn is_empty(&self) -> bool {
        self.is(&Self::NONE)
    }

    /// Whether they differ at most in which offsets their zones know.
    #[inline(always)]
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.limit == other.limit
            && self.per == other.per
            && self.burst == other.burst
            && self.start_day == other.start_day
            && is_same_zone(&self.zone, &other.zone)
    }

    /// Refuses a zone or a start day that windows of this period have no use for.
    pub(crate) fn check_calendar(&self, per: Period) -> Result<()> {
        if self.start_day.is_some() && per.months == 0 {
            let error = error!(InvalidOption, "\"startDay\" needs a \"per\" in months, such as \"1mo\"");
            return Err(error.naming(&["startDay", "per"]));
        } else if self.zone.is_some() && !per.takes_zone() {
            let error = error!(
                InvalidOption,
                "\"timeZone\" needs a \"per\" of whole days, weeks or months, up to ten years"
            );
            return Err(error.naming(&["timeZone", "per"]));
        }
        Ok(())
    }

    /// These numbers, and another plan's where this has none.
    pub(crate) fn over(&self, other: &Self) -> Self {
        Self {
            limit: self.limit.or(other.limit),
            per: self.per.or(other.per),
            burst: self.burst.or(other.burst),
            start_day: self.start_day.or(other.start_day),
            zone: self.zone.as_ref().or(other.zone.as_ref()).cloned(),
        }
    }

    /// `docs/reference/snapshots.md` gives the format.
    pub(crate) fn save(&self, out: &mut Writer) {
        let months = self.per.map_or(0, |per| per.months.into());
        let length = self.per.filter(|_| months == 0).map_or(0, |per| per.length);
        let [limit, burst] = [self.limit, self.burst].map(|count| count.map_or(0, |count| count + 1));
        [limit, burst, length, months, self.start_day.unwrap_or(0).into()]
            .into_iter()
            .for_each(|it| out.number(it));
        out.optional_text(self.zone.as_ref().map(|zone| zone.name.as_str()));
        if let Some(Zone { offsets, known, .. }) = self.zone.as_deref() {
            [known.start, known.end].into_iter().for_each(|second| out.signed(second));
            out.number(offsets.len() as u64);
            for &(since, offset) in offsets {
                out.signed(since);
                out.signed(offset.into());
            }
        }
    }

    pub(crate) fn load(input: &mut Reader) -> Result<Self> {
        let mut up_to =
            |most: u64| Some(input.number()?).filter(|&number| number <= most).ok_or_else(damaged);
        let (limit, burst) = (up_to(MAX_COUNT + 1)?.checked_sub(1), up_to(MAX_COUNT + 1)?.checked_sub(1));
        let (length, months) = (up_to(MAX_PERIOD)?, up_to(crate::calendar::MAX_MONTHS)?);
        let start_day = Some(up_to(31)? as u8).filter(|&day| day > 0);
        let length = if months > 0 { months * MONTH } else { length };
        let per = (length > 0).then_some(Period { length, months: months as u32 });
        let Some(name) = input.optional_text()? else {
            return Ok(Self { limit, per, burst, start_day, zone: None });
        };
        let mut zone = Zone { known: input.signed()?..input.signed()?, ..Zone::named(name) };
        for _ in 0..input.count_of::<(i64, i32)>()? {
            zone.offsets.push((input.signed()?, input.signed()?.try_into().map_err(|_| damaged())?));
        }
        let zone = Some(Arc::new(zone)).filter(|zone| zone.is_sound()).ok_or_else(damaged)?;
        Ok(Self { limit, per, burst, start_day, zone: Some(zone) })
    }
}
