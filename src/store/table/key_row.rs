//! The row of one key, with the states of all the members that have counted it, and its overrides.

use alloc::{string::String, vec, vec::Vec};

use super::member::Member;
use super::overrides::Override;
use super::saved::{Saved, Source};
use super::{Result, Write, count_row, envelope};
use crate::codec::{Reader, damaged};
use crate::error;
use crate::units::{MAX_TIME, Nanos, Stamp};

/// How many fresh states a row keeps for members that may come back.
const MAX_FRESH: usize = 16;

#[derive(Clone)]
pub(super) struct KeyRow {
    /// Of its last change.
    pub stamp: Stamp,
    /// The key, with `readableKeys`.
    pub text: Option<String>,
    pub states: Vec<Saved>,
    pub overrides: Vec<Override>,
}

impl KeyRow {
    pub const EMPTY: Self =
        Self { stamp: Stamp { now: 0, serial: 0 }, text: None, states: Vec::new(), overrides: Vec::new() };

    pub fn read(bytes: Option<&[u8]>) -> Result<Self> {
        let Some(bytes) = bytes else { return Ok(Self::EMPTY) };
        envelope::read(bytes, |input| {
            let (first, second) = (input.number()?, input.number()?);
            let text = input.optional_text()?.map(String::from);
            if input.is_at_end() {
                return Ok(Self { text, states: vec![count_row::state(first, second)], ..Self::EMPTY });
            }
            let stamp = Stamp { now: first, serial: first.saturating_add(second) };
            let mut row = Self { stamp, text, ..Self::EMPTY };
            for _ in 0..input.number()? {
                row.states.push(read_state(input, stamp)?);
            }
            if !input.is_at_end() {
                row.read_plans(input)?;
            }
            if stamp.serial > MAX_TIME { Err(damaged()) } else { Ok(row) }
        })
    }

    fn read_plans(&mut self, input: &mut Reader) -> error::Result<()> {
        for state in &mut self.states {
            state.kept_until = input.number()?.checked_sub(1).map(|left| self.stamp.now.saturating_add(left));
        }
        for _ in 0..input.number()? {
            self.overrides.push(Override::read(input, self.stamp.now)?);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.states.is_empty() && self.overrides.is_empty()
    }

    /// Whether a member that counts like this one has anything to remember here.
    pub fn has_usage_like(&self, member: &Member, now: Nanos) -> bool {
        self.states.iter().any(|state| state.expires() > now && state.member.counts_like(member))
    }

    pub fn drop_expired_overrides(&mut self, now: Nanos) {
        self.overrides.retain(|overriding| overriding.until > now);
    }

    /// A fresh state stays while there is usage of which its member would otherwise take a copy.
    pub fn drop_unneeded(&mut self, now: Nanos) {
        self.drop_expired_overrides(now);
        let is_needed: Vec<bool> =
            self.states.iter().map(|it| self.has_usage_like(&it.member, now)).collect();
        let mut is_needed = is_needed.into_iter();
        self.states.retain(|_| is_needed.next() == Some(true));
        loop {
            let fresh = self.states.iter().enumerate().filter(|(_, state)| state.expires() <= now);
            match fresh.clone().min_by_key(|(_, state)| state.stamp.serial) {
                Some((oldest, _)) if fresh.count() > MAX_FRESH => _ = self.states.remove(oldest),
                _ => return,
            }
        }
    }

    pub fn write(&self, id: String, Stamp { now, serial }: Stamp) -> Write {
        let mut out = envelope::writer();
        out.number(now);
        out.instant(serial, now);
        out.optional_text(self.text.as_deref());
        out.number(self.states.len() as u64);
        for state in &self.states {
            state.member.write(&mut out);
            out.number(now.saturating_sub(state.stamp.now));
            out.number(serial.saturating_sub(state.stamp.serial));
            out.instant(state.needed_until, now);
            out.bytes(&state.bytes);
            out.number(state.sources.len() as u64);
            for source in &state.sources {
                source.member.write(&mut out);
                out.number(serial.saturating_sub(source.serial));
            }
        }
        if !self.overrides.is_empty() || self.states.iter().any(|state| state.kept_until.is_some()) {
            for state in &self.states {
                out.number(state.kept_until.map_or(0, |until| until.saturating_sub(now).saturating_add(1)));
            }
            out.number(self.overrides.len() as u64);
            self.overrides.iter().for_each(|overriding| overriding.write(&mut out, now));
        }
        let ends = self.states.iter().map(Saved::expires).chain(self.overrides.iter().map(|it| it.until));
        // It is kept until the clock has passed its serial, so that no serial is used twice.
        Write::put(id, out.finish(), ends.fold(serial + 1, Nanos::max))
    }
}

fn read_state(input: &mut Reader, row: Stamp) -> error::Result<Saved> {
    let member = Member::read(input)?;
    let stamp = Stamp { now: row.now.saturating_sub(input.number()?), serial: input.serial(row)? };
    let (needed_until, bytes) = (input.instant(row.now)?, input.bytes()?.into());
    let mut sources = Vec::new();
    for _ in 0..input.number()? {
        sources.push(Source { member: Member::read(input)?, serial: input.serial(row)? });
    }
    Ok(Saved { member, stamp, needed_until, kept_until: None, bytes, sources })
}
