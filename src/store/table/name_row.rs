//! The row of a whole name: its pause, its latest definition, and the members of recent ones.

use alloc::{format, string::String, vec::Vec};
use core::fmt::Write as _;

use super::member::Member;
use super::{Result, Write, envelope};
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{HOUR, MAX_PERIOD, MAX_TIME, NEVER, Nanos};

/// How many members of other definitions are remembered.
const MAX_OTHERS: usize = 64;

#[derive(Default)]
pub(super) struct NameRow {
    pub paused_until: Nanos,
    /// The last serial in the rows that a reset has deleted.
    pub serial: u64,
    /// As JSON; empty if none has decided.
    definition: String,
    /// Each with the time at which it is forgotten, from the least recently renewed on.
    members: Vec<(Member, Nanos)>,
    pub is_changed: bool,
}

impl NameRow {
    pub fn read(bytes: Option<&[u8]>, now: Nanos) -> Result<Self> {
        let Some(bytes) = bytes else { return Ok(Self::default()) };
        envelope::read(bytes, |input| {
            let (paused_until, serial) = (input.number()?, input.number()?.min(MAX_TIME));
            let mut row = Self { paused_until, serial, definition: input.text()?.into(), ..Self::default() };
            for _ in 0..input.number()? {
                let member = (Member::read(input)?, input.number()?);
                row.members.extend((member.1 > now).then_some(member));
            }
            if row.members.is_empty() {
                row.definition.clear();
            }
            Ok(row)
        })
    }

    pub fn replacing_unreadable() -> Self {
        Self { is_changed: true, ..Self::default() }
    }

    pub fn definition(&self) -> Option<&str> {
        Some(&self.definition[..]).filter(|json| !json.is_empty())
    }

    /// A pause never shortens another.
    pub fn pause(&mut self, duration: Nanos, now: Nanos) {
        let until = now + duration.min(MAX_PERIOD);
        if until > self.paused_until.max(now) {
            (self.paused_until, self.is_changed) = (until, true);
        }
    }

    pub fn resume(&mut self) {
        self.is_changed |= core::mem::take(&mut self.paused_until) > 0;
    }

    /// Notes a definition that has decided, once its members are remembered. They outlast all others.
    pub fn register(&mut self, json: &str, members: &[Member]) {
        if self.definition != json {
            (self.definition, self.is_changed) = (json.into(), true);
        }
        let last = self.members.iter().fold(0, |last, &(_, until)| last.max(until));
        let is_current = |known: &Member| members.iter().any(|member| known.is_same(member));
        let mut excess = self.members.len().saturating_sub(members.len() + MAX_OTHERS);
        self.members.retain_mut(|(known, until)| {
            if is_current(known) {
                self.is_changed |= core::mem::replace(until, last) != last;
            } else if excess > 0 {
                excess -= 1;
                return false;
            }
            true
        });
    }

    /// Remembers a member for well beyond its usage, so that few decisions write this row.
    pub fn remember(&mut self, member: &Member, needed_until: Nanos, now: Nanos) {
        let needed_for = if needed_until == NEVER { 0 } else { needed_until.saturating_sub(now) };
        if !self.members.iter().any(|(known, until)| known.is_same(member) && *until - now >= needed_for) {
            self.members.retain(|(known, _)| !known.is_same(member));
            self.members
                .push((member.clone(), now.saturating_add(needed_for).saturating_add(needed_for.max(HOUR))));
            self.is_changed = true;
        }
    }

    /// Whether one of a control call's members is known. If none is, and a definition is stored, that is an error.
    pub fn check(&self, members: &[Member]) -> Result<bool> {
        for member in members {
            let is_meant = |known: &Member| known.0.per == member.0.per || known.has_name_of(member);
            if self.members.iter().any(|(known, _)| known.counts_like(member) && is_meant(known)) {
                return Ok(true);
            }
        }
        if self.definition.is_empty() {
            return Ok(false);
        }
        let mut known = String::new();
        for (member, _) in &self.members {
            _ = write!(known, "{}{member}", if known.is_empty() { "" } else { "; " });
        }
        let message =
            format!("the store knows none of this limiter's members under its name; it knows: {known}");
        Err(StoreError::new(StoreErrorKind::UnknownMember, message))
    }

    pub fn write(&self, id: String, now: Nanos) -> Option<Write> {
        let untils = self.members.iter().map(|&(_, until)| until);
        let expires =
            untils.fold(self.paused_until.max(self.serial + u64::from(self.serial > 0)), Nanos::max);
        if !self.is_changed || expires <= now {
            return self.is_changed.then_some(Write::Delete { id });
        }
        let mut out = envelope::writer();
        out.number(self.paused_until);
        out.number(self.serial);
        out.text(&self.definition);
        out.number(self.members.len() as u64);
        for (member, until) in &self.members {
            member.write(&mut out);
            out.number(*until);
        }
        Some(Write::put(id, out.finish(), expires))
    }
}
