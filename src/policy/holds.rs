//! What granted leases hold until they are released or expire.
//!
//! A hold is found by its grant's serial, so a lease needs no record of its own, and a second or
//! late release finds nothing to free.

use alloc::collections::VecDeque;
use core::cell::Cell;

use super::{Running, Stamp, first_place_at};
use crate::codec::{Reader, Writer};
use crate::collections::memory;
use crate::error::Result;
use crate::units::{MAX_COUNT, Nanos};

#[derive(Clone, Copy)]
pub(super) struct Hold {
    pub serial: u64,
    /// Signed, as a restored hold can be older than the clock that it is restored on.
    since: i64,
    /// Zero once it is released.
    pub permits: u64,
}

/// Holds in the order of their grants. `lifetime`, where asked for, is how long each lasts.
#[derive(Default)]
pub(super) struct Holds {
    holds: VecDeque<Hold>,
    permits: u64,
    released: u32,
    /// How many holds at the front the last read found expired, and their permits. A read cannot drop them, and
    /// so the next need not count them again.
    expired: Cell<u32>,
    expired_permits: Cell<u64>,
    /// Whether renewals may have put the serials out of order.
    is_shuffled: bool,
}

impl Holds {
    /// The permits held, expired or not.
    pub fn total(&self) -> u64 {
        self.permits
    }

    pub fn live(&self, lifetime: Nanos, now: Nanos) -> u64 {
        let has_expired = |hold: &&Hold| hold.expires(lifetime) <= now;
        let known = self.expired.get() as usize;
        if known > 0 && !has_expired(&&self.holds[known - 1]) {
            self.forget_expired();
        }
        for hold in self.holds.range(self.expired.get() as usize..).take_while(has_expired) {
            self.expired.update(|count| count + 1);
            self.expired_permits.update(|permits| permits + hold.permits);
        }
        self.permits - self.expired_permits.get()
    }

    fn forget_expired(&self) {
        self.expired.set(0);
        self.expired_permits.set(0);
    }

    /// When at most `most` permits are held if none is released.
    pub fn down_to(&self, most: u64, lifetime: Nanos) -> Nanos {
        if self.permits <= most {
            return 0;
        }
        let mut left = self.permits;
        let last_to_go = if most == 0 || lifetime == Nanos::MAX {
            self.holds.back()
        } else {
            self.holds.iter().find(|hold| {
                left -= hold.permits;
                left <= most
            })
        };
        last_to_go.map_or(0, |hold| hold.expires(lifetime))
    }

    /// When there is memory for another hold. The list grows ahead of need, so it is full only if it could not.
    pub fn room_at(&self, lifetime: Nanos, now: Nanos) -> Nanos {
        match self.holds.front() {
            Some(first) if self.holds.len() == self.holds.capacity() => first.expires(lifetime),
            _ => first_place_at(&self.holds, now),
        }
    }

    pub fn add(&mut self, permits: u64, stamp: Stamp) {
        self.add_aged(permits, 0, stamp);
    }

    /// Adds a hold that only counts something, unless there is no memory for it.
    pub fn note(&mut self, stamp: Stamp) {
        if memory::make_place(&mut self.holds) {
            self.add(1, stamp);
        }
    }

    fn add_aged(&mut self, permits: u64, age: Nanos, Stamp { now, serial }: Stamp) {
        let permits = permits.min(MAX_COUNT.saturating_mul(2).saturating_sub(self.permits));
        if permits > 0 {
            let since = 0i64.saturating_add_unsigned(now).saturating_sub_unsigned(age);
            let since = self.holds.back().map_or(since, |last| last.since.max(since));
            self.holds.push_back(Hold { serial, since, permits });
            self.permits += permits;
            memory::make_place(&mut self.holds);
        }
    }

    /// Changes how much a grant holds, and returns the hold as it was. Zero releases it.
    pub fn resize(&mut self, grant: u64, change: impl FnOnce(u64) -> u64) -> Option<Hold> {
        let index = if self.is_shuffled {
            self.holds.iter().position(|hold| hold.serial == grant && hold.permits > 0)?
        } else {
            self.holds.partition_point(|hold| hold.serial < grant)
        };
        let hold = self.holds.get_mut(index).filter(|hold| hold.serial == grant && hold.permits > 0)?;
        let (old, others) = (*hold, self.permits - hold.permits);
        hold.permits = change(old.permits).min(MAX_COUNT * 2 - others);
        self.permits = others + hold.permits;
        if index < self.expired.get() as usize {
            self.expired_permits.update(|permits| permits - old.permits + hold.permits);
        }
        if hold.permits == 0 {
            self.released += 1;
            self.drop_released();
        }
        Some(old)
    }

    pub fn release(&mut self, grant: u64) -> Option<Hold> {
        self.resize(grant, |_| 0)
    }

    /// Restarts a grant's lifetime. Returns whether it is held. The caller drops expired holds first.
    pub fn renew(&mut self, grant: Stamp) -> bool {
        self.is_shuffled = true;
        self.release(grant.serial).inspect(|hold| self.add(hold.permits, grant)).is_some()
    }

    /// Makes the newest hold older, if it is this grant's.
    pub fn date_back(&mut self, grant: u64, span: Nanos) {
        let Some(mut hold) = self.holds.pop_back_if(|hold| hold.serial == grant) else { return };
        hold.since = hold.since.saturating_sub_unsigned(span);
        self.holds.insert(self.holds.partition_point(|other| other.since <= hold.since), hold);
        self.is_shuffled = true;
        self.forget_expired();
        self.drop_released();
    }

    pub fn pop_expired(&mut self, lifetime: Nanos, now: Nanos) -> Option<Hold> {
        let hold = self.holds.pop_front_if(|hold| hold.expires(lifetime) <= now)?;
        self.permits -= hold.permits;
        self.forget_expired();
        self.drop_released();
        Some(hold)
    }

    pub fn drop_expired(&mut self, lifetime: Nanos, now: Nanos) {
        while self.pop_expired(lifetime, now).is_some() {}
    }

    pub fn iter(&self) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(|hold| hold.permits > 0)
    }

    /// Saves the holds that will expire. One that will not could never be released after a restore.
    pub fn save(&self, lifetime: Nanos, now: Nanos, out: &mut Writer) {
        let saved = || self.iter().filter(|_| lifetime != Nanos::MAX);
        out.number(saved().count() as u64);
        for hold in saved() {
            out.number(hold.age(now));
            out.number(hold.permits);
            out.serial(hold.serial);
        }
    }

    /// Reads saved holds, unless live leases hold this key: the saved ones may be the very same.
    pub fn load(&mut self, lifetime: Nanos, then: Stamp, input: &mut Reader) -> Result<()> {
        let wanted = self.permits == 0 && lifetime != Nanos::MAX;
        self.is_shuffled |= input.names_grants();
        for _ in 0..input.count_of::<Hold>()? {
            let (age, permits, serial) = (input.number()?, input.number()?, input.serial(then)?);
            if wanted {
                self.add_aged(permits, age, Stamp { serial, ..then });
            }
        }
        Ok(())
    }

    /// Keeps both ends live, and the released holds between them from piling up.
    fn drop_released(&mut self) {
        while self.holds.pop_front_if(|hold| hold.permits == 0).is_some() {
            self.released -= 1;
            self.expired.update(|count| count.saturating_sub(1));
        }
        while self.holds.pop_back_if(|hold| hold.permits == 0).is_some() {
            self.released -= 1;
        }
        self.expired.update(|count| count.min(self.holds.len() as u32));
        if self.released as usize > self.holds.len() / 2 {
            self.forget_expired();
            self.holds.retain(|hold| hold.permits > 0);
            self.released = 0;
        }
    }
}

impl Hold {
    pub fn age(&self, now: Nanos) -> Nanos {
        now.saturating_sub_signed(self.since)
    }

    pub fn expires(&self, lifetime: Nanos) -> Nanos {
        lifetime.saturating_add_signed(self.since)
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
