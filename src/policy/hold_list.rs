//! Several holds in the order of their grants, for [`Holds`](super::holds::Holds).

use alloc::collections::VecDeque;
use core::cell::Cell;

use super::Stamp;
use crate::collections::memory;
use crate::units::{MAX_COUNT, Nanos};

const MOST_HELD: u64 = 2 * MAX_COUNT;

#[derive(Clone, Copy)]
pub(super) struct Hold {
    pub serial: u64,
    /// Signed, as a restored hold can be older than the clock that it is restored on.
    pub since: i64,
    /// Zero once it is released.
    pub permits: u64,
}

#[derive(Default)]
pub(super) struct HoldList {
    holds: VecDeque<Hold>,
    permits: u64,
    released: u32,
    /// How many holds at the front the last read found expired, and their permits. A read cannot drop them, and
    /// so the next need not count them again.
    expired: Cell<u32>,
    expired_permits: Cell<u64>,
    /// Whether the serials may be out of order, as after a renewal.
    is_shuffled: bool,
}

impl HoldList {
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

    /// More than `most` permits must be held.
    pub fn down_to(&self, most: u64, lifetime: Nanos) -> Nanos {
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
    pub fn room_at(&self, lifetime: Nanos) -> Nanos {
        let first = self.holds.front().filter(|_| self.holds.len() == self.holds.capacity());
        first.map_or(0, |first| first.expires(lifetime))
    }

    #[inline(always)]
    pub fn make_place(&mut self) -> bool {
        memory::make_place(&mut self.holds)
    }

    pub fn get(&self, index: usize) -> Option<Hold> {
        self.holds.get(index).copied()
    }

    pub fn push(&mut self, mut hold: Hold) {
        hold.permits = hold.permits.min(MOST_HELD - self.permits);
        if hold.permits > 0 {
            if let Some(last) = self.holds.back() {
                hold.since = hold.since.max(last.since);
                self.is_shuffled |= last.serial > hold.serial;
            }
            self.holds.push_back(hold);
            self.permits += hold.permits;
            self.make_place();
        }
    }

    pub fn resize(&mut self, grant: u64, change: &dyn Fn(u64) -> u64) -> Option<Hold> {
        let index = if self.is_shuffled {
            self.holds.iter().position(|hold| hold.serial == grant && hold.permits > 0)?
        } else {
            self.holds.partition_point(|hold| hold.serial < grant)
        };
        let hold = self.holds.get_mut(index).filter(|hold| hold.serial == grant && hold.permits > 0)?;
        let (old, others) = (*hold, self.permits - hold.permits);
        hold.permits = change(old.permits).min(MOST_HELD - others);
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

    pub fn date_back(&mut self, grant: u64, span: Nanos) {
        let Some(mut hold) = self.holds.pop_back_if(|hold| hold.serial == grant) else { return };
        hold.since = hold.since.saturating_sub_unsigned(span);
        self.holds.insert(self.holds.partition_point(|other| other.since <= hold.since), hold);
        self.is_shuffled = true;
        self.forget_expired();
        self.drop_released();
    }

    pub fn remove_first(&mut self) {
        self.permits -= self.holds.pop_front().map_or(0, |hold| hold.permits);
        self.forget_expired();
        self.drop_released();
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
    #[inline(always)]
    pub fn new(permits: u64, age: Nanos, Stamp { now, serial }: Stamp) -> Self {
        Self { serial, since: 0i64.saturating_add_unsigned(now).saturating_sub_unsigned(age), permits }
    }

    pub fn age(&self, now: Nanos) -> Nanos {
        now.saturating_sub_signed(self.since)
    }

    pub fn expires(&self, lifetime: Nanos) -> Nanos {
        lifetime.saturating_add_signed(self.since)
    }
}
