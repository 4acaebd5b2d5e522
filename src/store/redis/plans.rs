//! A plan as the script takes and stores it: `LIMIT,PER,BURST,MONTHS,DAY,ZONE,OFFSETS`, of which any may be empty.

use alloc::{string::String, sync::Arc};
use core::fmt::Write;

use super::check::micros;
use crate::store::definition::unescape;
use crate::store::{Calendar, MemberPlan, Period, ToJson, Zone, escape_name};
use crate::units::MICROSECOND;

/// It needs no escapes in JSON.
pub(super) fn write_plan(plan: &MemberPlan, out: &mut String) {
    let months = plan.per.map(|per| per.months.into()).filter(|&months| months > 0);
    let per = plan.per.map(|per| micros(per.length));
    for number in [plan.limit, per, plan.burst, months, plan.start_day.map(u64::from)] {
        number.inspect(|number| number.write_json(out));
        out.push(',');
    }
    let Some(zone) = &plan.zone else { return out.push(',') };
    out.push_str(&escape_name(&zone.name));
    out.push(',');
    // The first offset holds from the start, and each other follows the second from which it does.
    for (at, (since, offset)) in zone.offsets.iter().enumerate() {
        _ = if at == 0 { write!(out, "{offset}") } else { write!(out, " {since} {offset}") };
    }
}

/// A definition's calendar has the same form.
pub(super) fn write_calendar(calendar: &Calendar, per: u64, out: &mut String) {
    let plan = MemberPlan {
        per: Some(Period { length: per, months: calendar.months }),
        start_day: (calendar.months > 0).then_some(calendar.start_day),
        zone: calendar.zone.clone(),
        ..MemberPlan::NONE
    };
    write_plan(&plan, out);
}

/// The zone comes back without its offsets.
pub(super) fn read_plan(text: &str) -> Option<MemberPlan> {
    let mut fields = text.split(',');
    let mut number = || match fields.next()? {
        "" => Some(None),
        digits => digits.parse::<u64>().ok().map(Some),
    };
    let (limit, per, burst, months, day) = (number()?, number()?, number()?, number()?, number()?);
    let months = months.unwrap_or(0).try_into().ok()?;
    let zone = unescape(fields.next()?)?;
    Some(MemberPlan {
        limit,
        per: per.map(|per| Period { length: per.saturating_mul(MICROSECOND), months }),
        burst,
        start_day: day.map(u8::try_from).transpose().ok()?,
        zone: (!zone.is_empty()).then(|| Arc::new(Zone::named(&zone))),
    })
}
