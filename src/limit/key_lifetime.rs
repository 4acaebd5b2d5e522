//! What a limit's keys stand for, when it comes to keeping or dropping them.

use super::{Limit, Pauses};
use crate::collections::memory;
use crate::keys::{ABSENT, Debt, KeyCap, KeyOwner, KeyState, KeyTable, Row, Seed, Sweeper};
use crate::policy::Meter;
use crate::units::{NEVER, Nanos};

/// A table keeps so many vacant rows, which its new keys can have however full the memory is.
const SPARE_ROWS: u32 = 1024;

impl KeyOwner for Limit {
    fn table(&self) -> (&KeyTable, &Sweeper, KeyCap) {
        (&self.keys, &self.sweeper, self.definition.key_cap)
    }

    fn sweeper(&mut self) -> &mut Sweeper {
        &mut self.sweeper
    }

    fn key_state(&self, row: Row, now: Nanos) -> KeyState {
        let (usage, time) = (self.usage(row, now), self.policy_time(now));
        let (owed_until, kept_until) = self.meter.planned().map_or((0, 0), |planned| planned.kept_until(row));
        let fresh_at = usage.fresh_at.max(owed_until);
        if self.is_row_referred_to(row, now) || self.meter.is_holding(row, time) {
            KeyState::InUse
        } else if fresh_at > time {
            let permits = self.profile_of(row).capacity.saturating_sub(usage.remaining);
            KeyState::Owing(Debt { permits, until: fresh_at })
        } else if fresh_at.saturating_add(self.profile.linger).max(kept_until) > time {
            KeyState::Lingering
        } else {
            KeyState::Fresh
        }
    }

    fn drop_key(&mut self, row: Row) {
        self.meter.forget(row);
        self.end_references(row);
        self.keys.remove(row);
    }
}

impl Limit {
    pub fn has_room_for_key(&self, now: Nanos) -> bool {
        self.sweeper.has_room(&self.keys, self.definition.key_cap, &|row| self.key_state(row, now))
            && self.has_memory_for_key()
    }

    /// A table that has filled the memory can still reuse the rows of keys that have gone.
    pub fn has_memory_for_key(&self) -> bool {
        let len = self.keys.len();
        if len < self.keys.span() || len >= self.definition.key_cap.max || self.is_stored() {
            memory::can_reuse_row()
        } else {
            memory::can_add_to(len.into())
        }
    }

    /// Adds an absent key, dropping another if the table is full and one can go.
    pub fn add_key(&mut self, key: &str, seed: &Seed, now: Nanos) -> Row {
        let (max, len) = (self.definition.key_cap.max, self.keys.len());
        // A shared member's keys only recall what the store said, so for want of memory they replace each other.
        if self.is_stored() && !memory::can_add_to(len.into()) {
            self.definition.key_cap.max = max.min(len.max(1));
        }
        self.counts.evicted += (self as &mut dyn KeyOwner).make_room(now);
        self.definition.key_cap.max = max;
        self.insert_key(key, seed)
    }

    /// Adds an absent key, however many there are.
    pub fn insert_key(&mut self, key: &str, seed: &Seed) -> Row {
        let row = self.keys.insert(key, seed);
        self.meter.open(row);
        self.sweeper.note_added(&mut self.keys, self.definition.key_cap, row);
        row
    }

    /// Forgets the fresh keys among the next few.
    #[inline(never)]
    pub fn sweep(&mut self, now: Nanos) {
        if self.keys.len() > 0 {
            (self as &mut dyn KeyOwner).sweep(now);
        }
    }

    /// Shortens a table that has rows to spare by one, and returns whether it could. A live key may change its row,
    /// so no request may be in hand.
    pub fn shrink(&mut self, now: Nanos) -> bool {
        if self.keys.span() - self.keys.len() <= SPARE_ROWS || self.is_table() {
            return false;
        }
        let last = self.keys.span() - 1;
        if self.keys.is_occupied(last) {
            if self.is_row_referred_to(last, now) {
                return false;
            } else if self.key_state(last, now) == KeyState::Fresh {
                self.drop_key(last);
            } else {
                self.end_references(last);
            }
        }
        let moved_to = self.keys.remove_last_row();
        self.meter.remove_last_row(last, moved_to);
        true
    }

    /// Whether anything but the meter knows the key by its row.
    fn is_row_referred_to(&self, row: Row, now: Nanos) -> bool {
        self.keys.is_pinned(row)
            || self.override_of(row, now).is_some()
            || self.pauses.of_key(row) > now
            || self.pauses.ration_of(row).1 > now
            || self.pauses.has_probe(row, now)
    }

    fn end_references(&mut self, row: Row) {
        self.pauses.resume_key(row);
        self.pauses.end_ration(row);
        self.pauses.take_probe(row, 0);
        self.set_override(row, None);
    }

    /// Whether forgetting the key would change nothing.
    pub fn is_fresh(&self, row: Row, now: Nanos) -> bool {
        self.key_state(row, now) <= KeyState::Lingering
    }

    /// The live keys, less only the fresh ones among the `rows` that are next to be swept.
    pub fn live_keys(&self, rows: u32, now: Nanos) -> u32 {
        self.sweeper.count_live(&self.keys, rows, &|row| self.key_state(row, now))
    }

    /// What dropping the whole limit would lose, judged by the states of at most `most_keys` keys.
    pub fn state_of_all(&self, most_keys: u32, now: Nanos, state_of: &dyn Fn(Row) -> KeyState) -> KeyState {
        if self.counts.waiting > 0
            || self.pauses.all_until > now
            || self.pauses.ban_of(ABSENT, now).is_some()
            || self.overridden_rows(now).next().is_some()
            || self.meter.running(self.policy_time(now)).requests > 0
        {
            KeyState::InUse
        } else if self.is_outside() {
            // Only its owner knows what it has spent, so it is taken to have spent what it has granted.
            KeyState::Owing(Debt { permits: self.counts.granted_outside, until: NEVER })
        } else if self.is_keyed() {
            self.sweeper.state_of_all(&self.keys, most_keys, state_of)
        } else {
            state_of(0)
        }
    }

    /// Ends all pauses, clears every state with `forget`, and drops the keys that are then unused.
    pub(super) fn forget_keys(&mut self, forget: fn(&mut dyn Meter, Row)) {
        self.pauses = Pauses::default();
        if !self.is_keyed() {
            forget(&mut *self.meter, 0);
        }
        // The rows of a partition table are the engine's to drop.
        let mut from = 0;
        while !self.is_table()
            && let Some(row) = self.keys.next_row(from)
        {
            forget(&mut *self.meter, row);
            if self.is_fresh(row, self.latest) {
                self.drop_key(row);
            }
            from = row + 1;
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
}
