//! The two operations that visit every key of a name, a row at a time.

use alloc::string::String;

use super::key_row::KeyRow;
use super::matching::Owners;
use super::member::Member;
use super::name_row::NameRow;
use super::record::{Record, Saved};
use super::{Result, Row, Write};
use crate::units::{Nanos, SECOND, Stamp};

/// The key of a row in which one of these members has usage or a pause, or would start from some.
pub(super) fn live_key(members: &[Member], row: &Row, digest: &str, now: Nanos) -> Option<String> {
    // A row that cannot be read is listed, so that it can be reset.
    let Ok(row) = KeyRow::read(Some(&row.state)) else { return Some(digest.into()) };
    let (owners, now) = (Owners::new(members, &row.states), now.max(row.stamp.now));
    let is_live = |(at, member)| {
        let own = owners.own(at).map(|state| &row.states[state]);
        own.or_else(|| owners.source(member, &row.states)).is_some_and(|state| state.is_live(now))
    };
    members.iter().enumerate().any(is_live).then(|| row.text.unwrap_or_else(|| digest.into()))
}

/// Forgets the usage and pauses that these members have in a row.
pub(super) fn reset(members: &[Member], row: &Row, name: &mut NameRow, now: Nanos) -> Result<Option<Write>> {
    let id = row.id.clone();
    let Ok(mut row) = KeyRow::read(Some(&row.state)) else { return Ok(Some(Write::Delete { id })) };
    let is_concerned = |state: &Saved| members.iter().any(|member| member.counts_like(&state.member));
    if !row.states.is_empty() && !row.states.iter().any(is_concerned) {
        return Ok(None);
    }
    let stamp = Stamp { now: now.max(row.stamp.now), serial: now.max(row.stamp.serial + 1) };
    let owners = Owners::new(members, &row.states);
    let others = owners.unowned(&row.states).map(|(_, state)| state.clone()).collect();
    let before = core::mem::replace(&mut row.states, others);
    for (at, member) in members.iter().enumerate() {
        // With no state at all, it would start from a copy of another definition's.
        if row.has_usage_like(member, stamp.now) {
            let sources = owners.own(at).map(|own| before[own].sources.clone()).unwrap_or_default();
            row.states.push(Saved { sources, ..Record::open(member, None, stamp)?.save(stamp) });
        }
    }
    row.drop_unneeded(stamp.now);
    if !row.states.is_empty() {
        return Ok(Some(row.write(id, stamp)));
    }
    // A reset also forgets a time that a wrong clock left far ahead.
    if row.stamp.serial >= now {
        (name.serial, name.is_changed) = (name.serial.max(row.stamp.serial.min(now + SECOND)), true);
    }
    Ok(Some(Write::Delete { id }))
}
