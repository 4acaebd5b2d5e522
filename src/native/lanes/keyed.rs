//! The busy keys of a bucket, in shards that each have a lock of their own.

use core::hash::BuildHasher;
use core::mem;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use compact_str::CompactString;
use foldhash::quality::RandomState;
use hashbrown::HashTable;

use crate::engine::LimiterId;
use crate::native::room::Entered;
use crate::native::sync::Mutex;
use crate::native::{OwnLine, lock};
use crate::policy::{Ruling, Terms};
use crate::units::{Nanos, SECOND};

const SHARDS: usize = u64::BITS as usize;
/// Keeps the longest pause, when a shard is taken back whole, well under a millisecond.
const LOANS_PER_SHARD: usize = 1792;
/// A full shard makes way for new keys at most this often, so that a wide spread of keys does not churn it.
const SHARD_TERM: Nanos = SECOND;

pub(super) struct KeyedLane {
    shards: [OwnLine<Mutex<Shard>>; SHARDS],
    hasher: RandomState,
    /// A bit for each shard that may have something to take back. Used only under the engine's lock.
    in_use: AtomicU64,
}

#[derive(Default)]
struct Shard {
    /// A thread reads the clock before it has the lock, so its reading may be older than this.
    latest: Nanos,
    granted: u64,
    denied: u64,
    loans: HashTable<KeyOnLoan>,
    /// Those of the newest loan, which serve the others too.
    terms: Terms,
    serial: u64,
}

/// Half a cache line: a decision's time goes mostly to fetching this.
#[repr(align(32))]
struct KeyOnLoan {
    key: CompactString,
    full_at: u64,
}

impl Default for KeyedLane {
    fn default() -> Self {
        let shards = core::array::from_fn(|_| OwnLine::default());
        Self { shards, hasher: RandomState::default(), in_use: AtomicU64::new(0) }
    }
}

impl KeyedLane {
    #[inline(always)]
    pub fn decide(
        &self,
        key: &str,
        cost: u64,
        would_wait: bool,
        clock: impl Fn() -> Nanos,
    ) -> Option<(Ruling, u64)> {
        let (now, hash) = (clock(), self.hasher.hash_one(key));
        let shard = &mut *lock(&self.shards[shard_of(hash)].0);
        let lent = shard.loans.find_mut(hash, |lent| lent.key == key)?;
        shard.latest = shard.latest.max(now);
        let ruling = shard.terms.rule(lent.full_at, cost, shard.latest)?;
        if ruling.is_granted {
            lent.full_at = ruling.full_at;
            shard.granted += 1;
        } else if would_wait {
            return None;
        } else {
            shard.denied += 1;
        }
        Some((ruling, shard.serial))
    }

    pub fn borrow(&self, room: &mut Entered, limiter: LimiterId, key: &str) {
        let (now, hash) = (room.now(), self.hasher.hash_one(key));
        let mut shard = lock(&self.shards[shard_of(hash)].0);
        let is_full = shard.loans.len() == LOANS_PER_SHARD;
        if is_full && now < shard.terms.since + SHARD_TERM {
            return;
        }
        if is_full || shard.terms.ticks_at(now).is_none() {
            shard.give_back(room, limiter);
        }
        let (now, since) = (room.now(), (!shard.loans.is_empty()).then_some(shard.terms.since));
        if let Some(loan) = room.engine.lend(limiter, key, since, now) {
            (shard.terms, shard.serial, shard.latest) = (loan.terms, loan.serial, shard.latest.max(now));
            let lent = KeyOnLoan { key: key.into(), full_at: loan.full_at };
            shard.loans.insert_unique(hash, lent, |lent| self.hasher.hash_one(lent.key.as_str()));
            self.in_use.fetch_or(1 << shard_of(hash), Relaxed);
        }
    }

    pub fn take_back_key(&self, room: &mut Entered, limiter: LimiterId, key: &str) {
        let hash = self.hasher.hash_one(key);
        let shard = &mut *lock(&self.shards[shard_of(hash)].0);
        if let Ok(entry) = shard.loans.find_entry(hash, |lent| lent.key == key) {
            let (full_at, now) = (entry.remove().0.full_at, room.catch_up());
            room.engine.take_back(limiter, key, (shard.terms.since, full_at), now);
        }
    }

    pub fn take_back_all(&self, room: &mut Entered, limiter: LimiterId) {
        let mut in_use = self.in_use.swap(0, Relaxed);
        while in_use != 0 {
            lock(&self.shards[in_use.trailing_zeros() as usize].0).give_back(room, limiter);
            in_use &= in_use - 1;
        }
    }
}

/// The table goes by the lowest bits and the highest.
#[inline]
fn shard_of(hash: u64) -> usize {
    (hash >> 16) as usize % SHARDS
}

impl Shard {
    fn give_back(&mut self, room: &mut Entered, limiter: LimiterId) {
        let (Self { loans, terms, granted, denied, .. }, now) = (mem::take(self), room.catch_up());
        for lent in loans {
            room.engine.take_back(limiter, &lent.key, (terms.since, lent.full_at), now);
        }
        room.engine.count_lent(limiter, granted, denied);
    }
}
