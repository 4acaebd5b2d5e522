//! How keys come and go: forgotten a few at a time once fresh, and evicted when there are too many.
//!
//! Nothing here depends on the hash seed, so every host keeps and drops the same keys.

use core::cmp::Reverse;

use super::{Limit, Pauses};
use crate::collections::memory;
use crate::keys::{ABSENT, Row, Seed};
use crate::policy::Meter;
use crate::units::Nanos;

/// A sweep ends at this many live keys, or at this many rows in all.
const SWEEP_LIVE: u32 = 2;
const SWEEP_ROWS: u32 = 16;
/// A table up to this size is searched whole for a fresh key; a larger one is sampled.
const SMALL_TABLE: u32 = 1024;
const SAMPLED_ROWS: u32 = 64;
/// How many live keys are compared to choose one to evict.
const EVICTION_SAMPLE: u32 = 16;
/// A prime above any table's size, so that its multiples visit every row, far apart.
const SAMPLE_STRIDE: u64 = 2_654_435_761;

#[derive(Default)]
pub(super) struct Sweeper {
    next: Row,
    /// The latest key to come. Always sampling it makes a flood of new keys replace itself.
    newest: Row,
}

enum Vacancy {
    Fresh(Row),
    Evict(Row),
}

impl Limit {
    pub fn has_room_for_key(&self, now: Nanos) -> bool {
        (self.keys.len() < self.definition.max_keys || self.has_vacancy(now)) && self.has_memory_for_key()
    }

    /// A table that has filled the memory can still reuse the rows of keys that have gone.
    pub fn has_memory_for_key(&self) -> bool {
        let len = self.keys.len();
        if len < self.keys.span() || len >= self.definition.max_keys {
            memory::has_room(0)
        } else {
            memory::can_add_to(len.into())
        }
    }

    /// Adds an absent key, dropping another if the table is full and one can go.
    pub fn add_key(&mut self, key: &str, seed: &Seed, now: Nanos) -> Row {
        // Dropping a second key shrinks a table that a lower cap, a restore or a debt left too large.
        for _ in 0..2 {
            if self.keys.len() < self.definition.max_keys {
                break;
            }
            match self.find_vacancy(now) {
                Some(Vacancy::Fresh(row)) => self.drop_key(row),
                Some(Vacancy::Evict(row)) => {
                    self.counts.evicted += 1;
                    self.drop_key(row);
                }
                None => break,
            }
        }
        self.sweep(now);
        self.sweeper.newest = self.insert_key(key, seed);
        self.sweeper.newest
    }

    /// Adds an absent key, however many there are.
    pub(super) fn insert_key(&mut self, key: &str, seed: &Seed) -> Row {
        let row = self.keys.insert(key, seed);
        self.meter.open(row);
        row
    }

    /// Forgets the fresh keys among the next few.
    pub fn sweep(&mut self, now: Nanos) {
        let mut live = 0;
        for _ in 0..SWEEP_ROWS.min(self.keys.span()) {
            let row = self.sweeper.next;
            self.sweeper.next = if row + 1 < self.keys.span() { row + 1 } else { 0 };
            if !self.keys.is_occupied(row) {
                continue;
            }
            if self.is_fresh_for(row, self.profile.linger, now) {
                self.drop_key(row);
            } else {
                live += 1;
                if live == SWEEP_LIVE {
                    break;
                }
            }
        }
    }

    /// Whether forgetting the key would change nothing.
    pub fn is_fresh(&self, row: Row, now: Nanos) -> bool {
        self.is_fresh_for(row, 0, now)
    }

    /// The live keys: exact for a small table, and else less only the fresh ones next to be swept.
    pub fn live_keys(&self, now: Nanos) -> u32 {
        let span = self.keys.span();
        let ahead = (0..span.min(SMALL_TABLE)).map(|step| (self.sweeper.next + step) % span);
        self.keys.len()
            - ahead.filter(|&row| self.keys.is_occupied(row) && self.is_fresh(row, now)).count() as u32
    }

    /// Ends all pauses, clears every state with `forget`, and drops the keys that are then unused.
    pub(super) fn forget_keys(&mut self, forget: fn(&mut dyn Meter, Row)) {
        self.pauses = Pauses::default();
        if !self.is_keyed() {
            forget(&mut *self.meter, 0);
        }
        for row in 0..self.keys.span() {
            forget(&mut *self.meter, row);
            if self.keys.is_occupied(row) && self.is_fresh(row, self.latest) {
                self.drop_key(row);
            }
        }
    }

    /// Keeps a key while a waiter refers to it.
    pub fn pin(&mut self, row: Row) {
        if self.is_keyed() && row != ABSENT {
            self.keys.pin(row);
        }
    }

    pub fn unpin(&mut self, row: Row) {
        if self.is_keyed() && row != ABSENT {
            self.keys.unpin(row);
        }
    }

    fn is_fresh_for(&self, row: Row, linger: Nanos, now: Nanos) -> bool {
        self.usage(row, now).fresh_at.saturating_add(linger) <= self.policy_time(now)
            && !self.must_stay(row, now)
    }

    fn must_stay(&self, row: Row, now: Nanos) -> bool {
        self.keys.is_pinned(row)
            || self.pauses.of_key(row) > now
            || self.pauses.rationed_until(row, u64::MAX) > now
            || self.meter.is_holding(row, self.policy_time(now))
    }

    /// The keys that may go, among the newest and a sample of the rest.
    fn droppable_keys(&self, now: Nanos) -> impl Iterator<Item = Row> {
        let span = self.keys.span();
        let probes = if span <= SMALL_TABLE { span } else { SAMPLED_ROWS };
        let start = u64::from(self.sweeper.next);
        let sample =
            (0..probes).map(move |step| ((start + u64::from(step) * SAMPLE_STRIDE) % u64::from(span)) as Row);
        core::iter::once(self.sweeper.newest)
            .chain(sample)
            .filter(move |&row| self.keys.is_occupied(row) && !self.must_stay(row, now))
    }

    /// Stops at the first key that can go, where `find_vacancy` compares several.
    fn has_vacancy(&self, now: Nanos) -> bool {
        self.droppable_keys(now).any(|row| self.definition.evicts || self.is_fresh(row, now))
    }

    fn find_vacancy(&self, now: Nanos) -> Option<Vacancy> {
        let (mut compared, mut lightest) = (0, None);
        for row in self.droppable_keys(now) {
            let usage = self.usage(row, now);
            if usage.fresh_at <= self.policy_time(now) {
                return Some(Vacancy::Fresh(row));
            }
            if self.definition.evicts {
                let debt = (Reverse(usage.remaining), usage.fresh_at, row);
                lightest = Some(lightest.map_or(debt, |other| debt.min(other)));
                compared += 1;
                if compared == EVICTION_SAMPLE && self.keys.span() > SAMPLED_ROWS {
                    break;
                }
            }
        }
        lightest.map(|(_, _, row)| Vacancy::Evict(row))
    }

    fn drop_key(&mut self, row: Row) {
        self.meter.forget(row);
        self.pauses.resume_key(row);
        self.pauses.end_ration(row);
        self.keys.remove(row);
    }
}
