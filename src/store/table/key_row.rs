//! The row of one key, with the states of all the members that have counted it.

use alloc::{string::String, vec::Vec};

use super::member::Member;
use super::record::{Saved, Source};
use super::{Result, Write, envelope};
use crate::codec::damaged;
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
}

impl KeyRow {
    pub const EMPTY: Self = Self { stamp: Stamp { now: 0, serial: 0 }, text: None, states: Vec::new() };

    pub fn read(bytes: Option<&[u8]>) -> Result<Self> {
        let Some(bytes) = bytes else { return Ok(Self::EMPTY) };
        envelope::read(bytes, |input| {
            let now = input.number()?;
            let stamp = Stamp { now, serial: input.instant(now)? };
            let mut row = Self { stamp, text: input.optional_text()?.map(String::from), states: Vec::new() };
            for _ in 0..input.number()? {
                let member = Member::read(input)?;
                let then = Stamp { now: now.saturating_sub(input.number()?), serial: input.serial(stamp)? };
                let (needed_until, bytes) = (input.instant(now)?, input.bytes()?.into());
                let mut sources = Vec::new();
                for _ in 0..input.number()? {
                    sources.push(Source { member: Member::read(input)?, serial: input.serial(stamp)? });
                }
                row.states.push(Saved { member, stamp: then, needed_until, bytes, sources });
            }
            if stamp.serial > MAX_TIME { Err(damaged()) } else { Ok(row) }
        })
    }

    /// Whether a member that counts like this one has usage here.
    pub fn has_usage_like(&self, member: &Member, now: Nanos) -> bool {
        self.states.iter().any(|state| state.is_live(now) && state.member.counts_like(member))
    }

    /// A fresh state stays while there is usage of which its member would otherwise take a copy.
    pub fn drop_unneeded(&mut self, now: Nanos) {
        let is_needed: Vec<bool> =
            self.states.iter().map(|it| self.has_usage_like(&it.member, now)).collect();
        let mut is_needed = is_needed.into_iter();
        self.states.retain(|_| is_needed.next() == Some(true));
        loop {
            let fresh = self.states.iter().enumerate().filter(|(_, state)| !state.is_live(now));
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
        // It is kept until the clock has passed its serial, so that no serial is used twice.
        let mut expires = serial + 1;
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
            expires = expires.max(state.needed_until);
        }
        Write::put(id, out.finish(), expires)
    }
}
