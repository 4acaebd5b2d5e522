//! Plans, between their WIT form and the core's.

use std::cell::RefCell;

use paceline::{Options, Override, Plan, Value};

use super::options::{options, period};
use super::values::{Result, error};
use crate::wit::reports::KeyOverride;
use crate::wit::types::{ErrorKind, MemberPlan, Period};

/// As many as a chain has members.
const MAX_MEMBERS: usize = 256;
const CACHE_SLOTS: usize = 256;
/// A plan with more is checked anew each time, so that the cache stays small.
const MAX_CACHED_BYTES: usize = 512;

type Cached = Option<(Vec<MemberPlan>, Plan)>;

thread_local! {
    /// Requests repeat a few plans, and checking one takes several times as long as a decision.
    static CACHE: RefCell<Vec<Cached>> = const { RefCell::new(Vec::new()) };
}

/// The core's form of a request's plan.
pub fn cached(members: &[MemberPlan]) -> Result<Plan> {
    let bytes =
        |it: &MemberPlan| size_of_val(it) + it.member.len() + it.time_zone.as_ref().map_or(0, String::len);
    if members.iter().map(bytes).sum::<usize>() > MAX_CACHED_BYTES {
        return checked(members);
    }
    CACHE.with_borrow_mut(|cache| {
        cache.resize(CACHE_SLOTS, None);
        match &mut cache[slot_of(members)] {
            Some((known, plan)) if known.iter().map(fields).eq(members.iter().map(fields)) => {
                Ok(plan.clone())
            }
            slot => Ok(slot.insert((members.to_vec(), checked(members)?)).1.clone()),
        }
    })
}

/// The core's form of a plan.
#[inline(never)]
pub fn checked(members: &[MemberPlan]) -> Result<Plan> {
    let invalid = |message: String| Err(error(ErrorKind::InvalidRequest, message));
    if members.len() > MAX_MEMBERS {
        return invalid(format!("a plan may name {MAX_MEMBERS} members"));
    }
    let mut options = Options::new();
    for (at, it) in members.iter().enumerate() {
        let numbers = options! {
            "limit" => it.limit,
            "per" => it.per.map(period),
            "burst" => it.burst,
            "timeZone" => it.time_zone.as_deref(),
            "startDay" => it.start_day.map(u32::from),
        };
        if numbers.iter().next().is_none() {
            return invalid(format!("plan[{at}] gives no number"));
        } else if it.member.is_empty() && members.len() > 1 {
            return invalid(format!(
                "plan[{at}] names no member, which only a plan's one entry may leave out"
            ));
        } else if members[..at].iter().any(|earlier| earlier.member == it.member) {
            return invalid(format!("plan[{at}] names a member that is given twice"));
        }
        let dot = if it.member.is_empty() { "" } else { "." };
        for (name, value) in numbers.iter() {
            options.set(&format!("{}{dot}{name}", it.member), Value::clone(value));
        }
    }
    Ok(Plan::new(&options)?)
}

/// The generated types cannot be compared.
#[inline]
fn fields(it: &MemberPlan) -> impl PartialEq {
    let per = it.per.map(|per| match per {
        Period::Duration(length) => (false, length),
        Period::Months(months) => (true, months.into()),
    });
    (it.limit, it.burst, it.start_day, per, &it.member, &it.time_zone)
}

/// A collision costs only time.
fn slot_of(members: &[MemberPlan]) -> usize {
    let mix = |hash: u64, word: u64| (hash.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = members.iter().fold(0, |hash, it| {
        let per = it.per.map(|per| match per {
            Period::Duration(length) => length,
            Period::Months(months) => months.into(),
        });
        let numbers = [it.limit, it.burst, it.start_day.map(u64::from), per].map(|it| it.unwrap_or(0));
        let text = it.member.bytes().chain(it.time_zone.iter().flat_map(|zone| zone.bytes()));
        text.map(u64::from).fold(numbers.into_iter().fold(hash, mix), mix)
    });
    (hash >> (u64::BITS - CACHE_SLOTS.ilog2())) as usize
}

impl From<Override> for KeyOverride {
    fn from(Override { key, by, plan, expires_in, .. }: Override) -> Self {
        let plan = plan.members().map(|(member, numbers)| MemberPlan {
            member: member.into(),
            limit: numbers.limit,
            per: numbers.per.map(|per| match per.months {
                0 => Period::Duration(per.length),
                months => Period::Months(months),
            }),
            burst: numbers.burst,
            time_zone: numbers.zone.as_ref().map(|zone| zone.name.clone()),
            start_day: numbers.start_day,
        });
        Self { key, by, plan: plan.collect(), expires_in }
    }
}
