//! What the granted leases of one key hold until they are released or expire.
//!
//! A hold is found by its grant's serial, so a lease needs no record of its own, and a second or
//! late release finds nothing to free.

use alloc::boxed::Box;
use core::mem;

use super::hold_list::{Hold, HoldList};
use super::{Running, Stamp};
use crate::codec::{Reader, Writer};
use crate::collections::memory;
use crate::error::Result;
use crate::units::{NEVER, Nanos, SECOND};

/// Holds in the order of their grants. `lifetime`, where asked for, is how long each lasts.
pub(super) enum Holds {
    /// Most keys of a large table have one hold or, with no permits, none. That needs no heap block.
    Lone {
        serial: u64,
        since: i64,
        permits: u32,
    },
    List(Box<HoldList>),
}

impl Default for Holds {
    fn default() -> Self {
        Self::Lone { serial: 0, since: 0, permits: 0 }
    }
}

impl Holds {
    /// The permits held, expired or not.
    #[inline(always)]
    pub fn total(&self) -> u64 {
        match self {
            Self::Lone { permits, .. } => (*permits).into(),
            Self::List(list) => list.total(),
        }
    }

    pub fn live(&self, lifetime: Nanos, now: Nanos) -> u64 {
        match self {
            Self::Lone { since, .. } if lifetime.saturating_add_signed(*since) <= now => 0,
            Self::List(list) if lifetime != NEVER => list.live(lifetime, now),
            _ => self.total(),
        }
    }

    /// When at most `most` permits are held if none is released.
    pub fn down_to(&self, most: u64, lifetime: Nanos) -> Nanos {
        match self {
            _ if self.total() <= most => 0,
            Self::Lone { since, .. } => lifetime.saturating_add_signed(*since),
            Self::List(list) => list.down_to(most, lifetime),
        }
    }

    /// When a hold whose permits are there at `ready_at` also has the memory that it needs.
    pub fn room_at(&self, ready_at: Nanos, lifetime: Nanos, now: Nanos) -> Nanos {
        match self {
            Self::List(list) => ready_at.max(list.room_at(lifetime)),
            Self::Lone { permits: 0, .. } => ready_at,
            _ if ready_at > now || self.live(lifetime, now) == 0 || memory::can_double(0) => ready_at,
            // Nothing announces that memory is free again.
            _ => now + SECOND,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, permits: u64, stamp: Stamp) {
        self.push(Hold::new(permits, 0, stamp));
    }

    /// Adds a hold that only counts something, unless there is no memory for it.
    pub fn note(&mut self, stamp: Stamp) {
        let has_place = match self {
            Self::Lone { permits, .. } => *permits == 0 || memory::can_double(0),
            Self::List(list) => list.make_place(),
        };
        if has_place {
            self.add(1, stamp);
        }
    }

    fn push(&mut self, hold: Hold) {
        match (&mut *self, u32::try_from(hold.permits)) {
            (Self::List(list), _) => list.push(hold),
            (Self::Lone { serial, since, permits: permits @ 0 }, Ok(few)) => {
                (*serial, *since, *permits) = (hold.serial, hold.since, few);
            }
            _ => {
                let mut list = Box::<HoldList>::default();
                self.iter().chain([hold]).for_each(|hold| list.push(hold));
                *self = Self::List(list);
            }
        }
    }

    /// Changes how much a grant holds, and returns the hold as it was. Zero releases it.
    pub fn resize(&mut self, grant: u64, change: &dyn Fn(u64) -> u64) -> Option<Hold> {
        match self {
            Self::List(list) => list.resize(grant, change),
            Self::Lone { serial, since, permits } if *serial == grant && *permits > 0 => {
                let old = Hold { serial: grant, since: *since, permits: mem::take(permits).into() };
                match change(old.permits) {
                    0 => {}
                    permits => self.push(Hold { permits, ..old }),
                }
                Some(old)
            }
            Self::Lone { .. } => None,
        }
    }

    pub fn release(&mut self, grant: u64) -> Option<Hold> {
        self.resize(grant, &|_| 0)
    }

    /// Restarts a grant's lifetime. Returns whether it is held. The caller drops expired holds first.
    pub fn renew(&mut self, grant: Stamp) -> bool {
        self.release(grant.serial).inspect(|hold| self.add(hold.permits, grant)).is_some()
    }

    /// Makes the newest hold older, if it is this grant's.
    pub fn date_back(&mut self, grant: u64, span: Nanos) {
        match self {
            Self::Lone { serial, since, .. } if *serial == grant => {
                *since = since.saturating_sub_unsigned(span)
            }
            Self::Lone { .. } => {}
            Self::List(list) => list.date_back(grant, span),
        }
    }

    pub fn pop_expired(&mut self, lifetime: Nanos, now: Nanos) -> Option<Hold> {
        let hold = self.get(0).filter(|hold| hold.expires(lifetime) <= now)?;
        match self {
            Self::Lone { permits, .. } => *permits = 0,
            Self::List(list) => list.remove_first(),
        }
        Some(hold)
    }

    #[inline(always)]
    pub fn drop_expired(&mut self, lifetime: Nanos, now: Nanos) {
        while lifetime != NEVER && self.pop_expired(lifetime, now).is_some() {}
    }

    /// The first is never one that was released.
    fn get(&self, index: usize) -> Option<Hold> {
        match *self {
            Self::Lone { serial, since, permits } => {
                (index == 0 && permits > 0).then_some(Hold { serial, since, permits: permits.into() })
            }
            Self::List(ref list) => list.get(index),
        }
    }

    fn iter(&self) -> impl Iterator<Item = Hold> {
        (0..).map_while(|index| self.get(index)).filter(|hold| hold.permits > 0)
    }

    /// Saves the holds that will expire. One that will not could never be released after a restore.
    pub fn save(&self, lifetime: Nanos, now: Nanos, out: &mut Writer) {
        let saved = || self.iter().filter(|_| lifetime != NEVER);
        out.number(saved().count() as u64);
        for hold in saved() {
            out.number(hold.age(now));
            out.number(hold.permits);
            out.serial(hold.serial);
        }
    }

    /// Reads saved holds, unless live leases hold this key: the saved ones may be the very same.
    pub fn load(&mut self, lifetime: Nanos, then: Stamp, input: &mut Reader) -> Result<()> {
        let wanted = self.total() == 0 && lifetime != NEVER;
        for _ in 0..input.count_of::<Hold>()? {
            let (age, permits, serial) = (input.number()?, input.number()?, input.serial(then)?);
            if wanted && permits > 0 {
                self.push(Hold::new(permits, age, Stamp { serial, ..then }));
            }
        }
        Ok(())
    }
}

/// The holding leases of all keys together, so that counting them visits no key.
#[derive(Default)]
pub(super) struct RunningLeases(Holds);

impl RunningLeases {
    pub fn start(&mut self, lifetime: Nanos, stamp: Stamp) {
        self.drop_expired(lifetime, stamp.now);
        self.0.note(stamp);
    }

    pub fn end(&mut self, grant: u64) {
        self.0.release(grant);
    }

    pub fn end_all(&mut self, holds: &Holds) {
        holds.iter().for_each(|hold| self.end(hold.serial));
    }

    pub fn drop_expired(&mut self, lifetime: Nanos, now: Nanos) {
        self.0.drop_expired(lifetime, now);
    }

    pub fn count(&self, lifetime: Nanos, now: Nanos) -> Running {
        Running { requests: self.0.live(lifetime, now), until: self.0.down_to(0, lifetime) }
    }
}
