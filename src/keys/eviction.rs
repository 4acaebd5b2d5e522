//! How keys go: forgotten a few at a time once fresh, and evicted where there is a cap that says so.
//! The keys of a limit and the partitions of a table follow the same rules.
//!
//! Nothing here depends on the hash seed, so every host keeps and drops the same keys.

use alloc::collections::VecDeque;
use core::cell::Cell;

use super::{KeyTable, Row};
use crate::collections::memory;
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

#[derive(Clone, Copy)]
pub(crate) struct KeyCap {
    pub max: u32,
    pub evicts: bool,
}

impl KeyCap {
    /// How many of the newest keys are spared. Without that, newcomers who take turns would evict each
    /// other and never be limited. It is also the most older keys that a flood of new ones displaces.
    fn newcomers(self) -> u32 {
        (self.max / 5).max((self.max > 2).into())
    }
}

/// What evicting a key would forgive. The least goes first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Debt {
    pub permits: u64,
    pub until: Nanos,
}

/// What dropping a key would lose.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum KeyState {
    /// Nothing.
    Fresh,
    /// Nothing, but it is busy enough to be back at once.
    Lingering,
    Owing(Debt),
    /// It has waiters, leases or a pause, and must stay.
    InUse,
}

#[derive(Default)]
pub(crate) struct Sweeper {
    next: Row,
    /// The spared keys, oldest first.
    newcomers: VecDeque<Row>,
    /// The last key to lose that protection. Always sampling it makes a flood of new keys replace itself.
    last_unspared: Row,
    /// Where the last search for a live key ended.
    last_live: Cell<Row>,
}

impl Sweeper {
    /// Notes a key that was just added.
    pub fn note_added(&mut self, keys: &mut KeyTable, cap: KeyCap, row: Row) {
        if !cap.evicts || keys.len() + cap.newcomers() < cap.max {
            return;
        }
        keys.set_newcomer(row, true);
        let is_listed = memory::make_place(&mut self.newcomers);
        self.newcomers.extend(is_listed.then_some(row));
        if !is_listed || self.newcomers.len() > cap.newcomers() as usize {
            self.last_unspared = if is_listed { self.newcomers.pop_front().unwrap_or(row) } else { row };
            keys.set_newcomer(self.last_unspared, false);
        }
    }

    /// Whether the table can take a new key. It stops at the first key that can go.
    pub fn has_room(&self, keys: &KeyTable, cap: KeyCap, state_of: &dyn Fn(Row) -> KeyState) -> bool {
        let can_go = |state| state <= KeyState::Lingering || (cap.evicts && state != KeyState::InUse);
        keys.len() < cap.max || self.sample(keys).any(|row| can_go(state_of(row)))
    }

    /// The live keys, less only the fresh ones among the `rows` that are next to be swept.
    pub fn count_live(&self, keys: &KeyTable, rows: u32, state_of: &dyn Fn(Row) -> KeyState) -> u32 {
        let ahead = keys.rows_around(self.next).take(rows as usize);
        keys.len() - ahead.filter(|&row| state_of(row) <= KeyState::Lingering).count() as u32
    }

    /// The state of the table as a whole, judged by one live key. A search goes on where the last one ended.
    pub fn state_of_all(
        &self,
        keys: &KeyTable,
        most_keys: u32,
        state_of: &dyn Fn(Row) -> KeyState,
    ) -> KeyState {
        for row in keys.rows_around(self.last_live.get()).take(most_keys as usize) {
            let state = match state_of(row) {
                KeyState::Fresh | KeyState::Lingering => continue,
                KeyState::Owing(debt) => {
                    KeyState::Owing(Debt { permits: debt.permits.max(keys.len().into()), ..debt })
                }
                KeyState::InUse => KeyState::InUse,
            };
            self.last_live.set(row);
            return state;
        }
        KeyState::Fresh
    }

    fn sample(&self, keys: &KeyTable) -> impl Iterator<Item = Row> {
        let (start, span) = (u64::from(self.next), keys.span());
        let probes = if span <= SMALL_TABLE { span } else { SAMPLED_ROWS };
        let spread =
            (0..probes).map(move |step| ((start + u64::from(step) * SAMPLE_STRIDE) % u64::from(span)) as Row);
        // In a table that was once far larger, most probes miss. Each miss takes the next key in turn instead.
        let mut in_turn = keys.rows_around(self.next).take_while(move |_| span > SMALL_TABLE);
        let found =
            spread.filter_map(move |row| if keys.is_occupied(row) { Some(row) } else { in_turn.next() });
        keys.is_occupied(self.last_unspared).then_some(self.last_unspared).into_iter().chain(found)
    }
}

/// Whoever knows what the keys of a table stand for.
pub(crate) trait KeyOwner {
    fn table(&self) -> (&KeyTable, &Sweeper, KeyCap);
    fn sweeper(&mut self) -> &mut Sweeper;
    fn key_state(&self, row: Row, now: Nanos) -> KeyState;
    fn drop_key(&mut self, row: Row);
}

impl dyn KeyOwner + '_ {
    /// Makes room for a new key, if a key can go. Returns how many live ones it evicted.
    pub fn make_room(&mut self, now: Nanos) -> u64 {
        let mut evicted = 0;
        // Dropping a second key shrinks a table that a lower cap, a restore or a debt left too large.
        for _ in 0..2 {
            let Some((row, is_live)) = self.find_vacancy(now) else { break };
            evicted += u64::from(is_live);
            self.drop_key(row);
        }
        self.sweep(now);
        evicted
    }

    /// Forgets the fresh keys among the next few.
    pub fn sweep(&mut self, now: Nanos) {
        let mut live = 0;
        for _ in 0..SWEEP_ROWS.min(self.table().0.len()) {
            let (keys, sweeper, _) = self.table();
            let Some(row) = keys.rows_around(sweeper.next).next() else { break };
            self.sweeper().next = row + 1;
            if self.key_state(row, now) == KeyState::Fresh {
                self.drop_key(row);
            } else {
                live += 1;
                if live == SWEEP_LIVE {
                    break;
                }
            }
        }
    }

    /// The key to drop from a full table, and whether it is live.
    fn find_vacancy(&self, now: Nanos) -> Option<(Row, bool)> {
        let (keys, sweeper, cap) = self.table();
        let (mut compared, mut lightest) = (0, None);
        for row in sweeper.sample(keys).take_while(|_| keys.len() >= cap.max) {
            match self.key_state(row, now) {
                KeyState::Fresh | KeyState::Lingering => return Some((row, false)),
                KeyState::Owing(debt) if cap.evicts => {
                    let weight = (keys.is_newcomer(row), debt, row);
                    lightest = Some(lightest.map_or(weight, |other| weight.min(other)));
                    compared += 1;
                    if compared == EVICTION_SAMPLE && keys.span() > SAMPLED_ROWS {
                        break;
                    }
                }
                _ => {}
            }
        }
        lightest.map(|(_, _, row)| (row, true))
    }
}
