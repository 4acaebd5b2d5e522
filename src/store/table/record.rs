//! The state of one member for one key: saved, and open.

use alloc::vec::Vec;

use super::member::Member;
use super::slower_rate::SlowerRate;
use super::{Result, envelope};
use crate::codec::{Reader, Writer};
use crate::error;
use crate::limit::Limit;
use crate::store::Rule;
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{NEVER, Nanos, Stamp};

const MAX_SOURCES: usize = 4;

/// A state as its row has it. Only a call that concerns it reads its bytes.
#[derive(Clone)]
pub(super) struct Saved {
    /// The numbers that it was saved under.
    pub member: Member,
    pub stamp: Stamp,
    /// When it is fresh, and has no pause or ration.
    pub needed_until: Nanos,
    pub bytes: Vec<u8>,
    pub sources: Vec<Source>,
}

/// A state of which another began as a copy, or as a copy of a copy. That has its grants from before `serial`.
#[derive(Clone)]
pub(super) struct Source {
    pub member: Member,
    pub serial: u64,
}

pub(super) struct Record {
    pub limit: Limit,
    /// What the request in hand costs it, or was charged, unless that passes it by.
    pub cost: Option<u64>,
    pub is_changed: bool,
    /// How much sooner than `limit` would have it this member's holds expire.
    pub earlier: Nanos,
    member: Member,
    sources: Vec<Source>,
    slower: Option<SlowerRate>,
}

impl Saved {
    /// Whether it took this grant over from that state.
    pub fn has_copy_of(&self, grant: u64, other: &Self) -> bool {
        self.sources.iter().any(|source| grant < source.serial && source.member.is_same(&other.member))
    }

    pub fn is_live(&self, now: Nanos) -> bool {
        self.needed_until > now
    }

    fn load(&self) -> error::Result<(Limit, Option<SlowerRate>)> {
        let (mut limit, mut input) = (self.member.build()?, Reader::naming_grants(&self.bytes));
        let Stamp { now, serial } = self.stamp;
        limit.touch(now, serial);
        limit.pauses.pause_key(0, input.instant(now)?);
        let ration_until = input.instant(now)?;
        limit.pauses.ration(0, input.number()?, ration_until);
        limit.meter.load(0, self.stamp, &mut input)?;
        SlowerRate::read(input.rest(), now).map(|slower| (limit, slower))
    }
}

impl Record {
    /// Brings the usage under the member's numbers, as `reconfigure` does. `stamp` is after the state's own.
    pub fn open(member: &Member, saved: Option<&Saved>, stamp: Stamp) -> Result<Self> {
        let (lifetime, mut member) = (member.lifetime(), member.clone());
        // The holds of a state have one lifetime. It stays the longest, and shorter holds are dated back.
        if let Some(saved) = saved.filter(|saved| saved.is_live(stamp.now)) {
            member.lengthen_lifetime(saved.member.lifetime());
        }
        let mut loaded = saved.map(Saved::load).transpose().map_err(|_| envelope::damaged())?;
        let slower = saved.zip(loaded.as_mut()).and_then(|(saved, (_, slower))| {
            SlowerRate::apply(slower.take(), &saved.member, &mut member, stamp.now)
        });
        let build =
            || member.build().map_err(|error| StoreError::new(StoreErrorKind::Unusable, error.message()));
        let (mut limit, is_changed) = match saved.zip(loaded) {
            // A bucket that starts low refills from its first use, even if that is refused.
            None => (build()?, matches!(member.0.rule, Rule::TokenBucket { initial: Some(_), .. })),
            Some((saved, (mut limit, _))) => {
                let is_converted = !saved.member.has_numbers_of(&member);
                if is_converted {
                    let new = build()?;
                    limit.meter.retune(new.meter.into_box(), &mut (0..), stamp);
                    (limit.profile, limit.definition) = (new.profile, new.definition);
                }
                (limit, is_converted)
            }
        };
        limit.touch(stamp.now, stamp.serial);
        let sources = saved.map(|saved| saved.sources.clone()).unwrap_or_default();
        Ok(Self {
            limit,
            cost: None,
            is_changed,
            earlier: member.lifetime() - lifetime,
            member,
            sources,
            slower,
        })
    }

    /// Notes that it was opened from another member's state. It is saved at once, so that the copy is taken only once.
    pub fn mark_as_copy(&mut self, source: &Saved, serial: u64) {
        self.sources.insert(0, Source { member: source.member.clone(), serial });
        self.sources.truncate(MAX_SOURCES);
        self.is_changed = true;
    }

    pub fn save(&self, stamp @ Stamp { now, serial }: Stamp) -> Saved {
        let Limit { definition, meter, pauses, .. } = &self.limit;
        let (paused_until, (ration, ration_until)) = (pauses.of_key(0), pauses.ration_of(0));
        // A bucket that starts low must not start low again.
        let fresh_at = if definition.has_initial() { NEVER } else { meter.usage(0, now).fresh_at };
        let mut out = Writer::naming_grants(&[], serial);
        out.instant(paused_until, now);
        out.instant(ration_until, now);
        out.number(ration);
        meter.save(0, now, &mut out);
        self.slower.iter().for_each(|slower| slower.write(&mut out, now));
        let needed_until =
            fresh_at.max(paused_until).max(ration_until).max(self.slower.map_or(0, |it| it.until));
        Saved {
            member: self.member.clone(),
            stamp,
            needed_until,
            bytes: out.into_bytes(),
            sources: self.sources.clone(),
        }
    }
}
