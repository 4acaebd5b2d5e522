//! Plans and overrides, between the core's form and their WIT form.

use std::time::Duration;

use paceline::{ErrorKind, Options, Override, Plan, Result, Value};

use crate::instance::wit::reports::KeyOverride;
use crate::instance::wit::types::{MemberPlanParam, MemberPlanResult, Period};
use crate::sizes;

/// The component makes up to five options of each member, and each has a copy of the name.
const COPIES: usize = 5;

pub fn members(plan: &Plan) -> Result<Vec<MemberPlanParam<'_>>> {
    let members: Vec<_> = (plan.members())
        .map(|(member, numbers)| MemberPlanParam {
            member,
            limit: numbers.limit,
            per: numbers.per.map(|per| match per.months {
                0 => Period::Duration(per.length),
                months => Period::Months(months),
            }),
            burst: numbers.burst,
            time_zone: numbers.zone.as_ref().map(|zone| zone.name.as_str()),
            start_day: numbers.start_day,
        })
        .collect();
    let lengths = members.iter().map(|it| COPIES * it.member.len() + it.time_zone.map_or(0, str::len));
    sizes::check("the plan", ErrorKind::InvalidRequest, lengths)?;
    Ok(members)
}

pub fn key_override(KeyOverride { key, by, plan, expires_in }: KeyOverride) -> Result<Override> {
    let mut options = Options::new();
    for MemberPlanResult { member, limit, per, burst, time_zone, start_day } in plan {
        let per = per.map(|per| match per {
            Period::Duration(nanos) => Duration::from_nanos(nanos).into(),
            Period::Months(months) => format!("{months}mo").into(),
        });
        let numbers: [(_, Option<Value>); COPIES] = [
            ("limit", limit.map(Into::into)),
            ("per", per),
            ("burst", burst.map(Into::into)),
            ("timeZone", time_zone.map(Into::into)),
            ("startDay", start_day.map(|day| u32::from(day).into())),
        ];
        let dot = if member.is_empty() { "" } else { "." };
        for (name, value) in numbers {
            value.into_iter().for_each(|value| options.set(&format!("{member}{dot}{name}"), value));
        }
    }
    Ok(Override::new(key, by, Plan::new(&options)?, expires_in))
}
