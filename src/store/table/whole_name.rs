//! The operations that visit every key of a name, a row at a time.

use alloc::{string::String, sync::Arc, vec::Vec};

use super::key_row::KeyRow;
use super::matching::Owners;
use super::member::Member;
use super::name_row::NameRow;
use super::overrides::Override;
use super::record::Record;
use super::saved::Saved;
use super::{Result, Row, Write};
use crate::calendar::Zone;
use crate::plan::MemberPlan;
use crate::store::StoreOverride;
use crate::units::{Nanos, SECOND, Stamp, time_until};

/// The key of a row in which one of these members has usage, a pause or an override, or would start from usage.
pub(super) fn live_key(members: &[Member], row: &Row, now: Nanos) -> Option<String> {
    let digest = row.digest();
    // A row that cannot be read is listed, so that it can be reset.
    let Some((row, now)) = open(row, now) else { return Some(digest.into()) };
    let (owners, overriding) =
        (Owners::new(members, &row.states), Override::owners(members, &row.overrides, &row.states));
    let is_live = |(at, member)| {
        let own = owners.own(at).map(|state| &row.states[state]);
        own.or_else(|| owners.source(member, &row.states)).is_some_and(|state| state.is_live(now))
            || overriding.own(at).is_some()
    };
    members.iter().enumerate().any(is_live).then(|| row.text.unwrap_or_else(|| digest.into()))
}

/// Adds the live overrides that these members have in a row.
pub(super) fn list_overrides(members: &[Member], row: &Row, now: Nanos, list: &mut Vec<StoreOverride>) {
    let digest = row.digest();
    let Some((row, now)) = open(row, now) else { return };
    let owners = Override::owners(members, &row.overrides, &row.states);
    for at in 0..members.len() {
        let Some(Override { plan, until, .. }) = owners.own(at).map(|own| &row.overrides[own]) else {
            continue;
        };
        let zone = plan.zone.as_ref().map(|zone| Arc::new(Zone::named(&zone.name)));
        let key = row.text.as_deref().unwrap_or(digest).into();
        list.push(StoreOverride {
            at,
            key,
            plan: MemberPlan { zone, ..plan.clone() },
            left: time_until(*until, now),
        });
    }
}

/// Forgets the usage and pauses that these members have in a row, or only the one in that place.
pub(super) fn reset(
    (members, only): (&[Member], Option<usize>),
    row: &Row,
    name: &mut NameRow,
    now: Nanos,
) -> Result<Option<Write>> {
    let id = row.id.clone();
    let Some((mut row, held)) = open(row, now) else { return Ok(Some(Write::Delete { id })) };
    let meant = || members.iter().enumerate().filter(|&(at, _)| only.is_none_or(|only| only == at));
    let is_concerned = |state: &Saved| meant().any(|(_, member)| member.counts_like(&state.member));
    if !row.is_empty() && !row.states.iter().any(is_concerned) {
        return Ok(None);
    }
    let stamp = Stamp { now: held, serial: now.max(row.stamp.serial + 1) };
    let (owners, before) = (Owners::new(members, &row.states), core::mem::take(&mut row.states));
    let is_left = |place: usize| !meant().any(|(at, _)| owners.own(at) == Some(place));
    row.states.extend(before.iter().enumerate().filter(|&(place, _)| is_left(place)).map(|it| it.1.clone()));
    for (at, member) in meant() {
        // With no state at all, it would start from a copy of another definition's.
        if row.has_usage_like(member, stamp.now) {
            let sources = owners.own(at).map(|own| before[own].sources.clone()).unwrap_or_default();
            row.states.push(Saved { sources, ..Record::open(member, None, stamp)?.save(stamp) });
        }
    }
    row.drop_unneeded(stamp.now);
    // A reset also forgets a time that a wrong clock left far ahead.
    if !row.states.is_empty() {
        return Ok(Some(row.write(id, stamp)));
    } else if row.stamp.serial >= now {
        (name.serial, name.is_changed) = (name.serial.max(row.stamp.serial.min(now + SECOND)), true);
    }
    Ok(Some(if row.is_empty() { Write::Delete { id } } else { row.write(id, Stamp { now, serial: now }) }))
}

/// A row with only its live overrides, and the time that it goes by.
fn open(row: &Row, now: Nanos) -> Option<(KeyRow, Nanos)> {
    let mut row = KeyRow::read(Some(&row.state)).ok()?;
    let now = now.max(row.stamp.now);
    row.drop_expired_overrides(now);
    Some((row, now))
}
