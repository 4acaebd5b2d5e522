//! The busy keys of a bucket, in shards that each have a lock of their own.

use core::hash::BuildHasher;
use core::mem;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::boxed::Box;

use compact_str::CompactString;
use foldhash::quality::RandomState;
use hashbrown::HashTable;

use crate::engine::LimiterId;
use crate::native::driver::Locked;
use crate::native::sync::Mutex;
use crate::native::{CachePadded, lock};
use crate::plan::Plan;
use crate::policy::{BucketWord, TickScale, WordDecision};
use crate::units::{Nanos, SECOND};

const SHARDS: usize = u64::BITS as usize;
/// Keeps the longest pause, when a shard is written back whole, well under a millisecond.
const KEYS_PER_SHARD: usize = 1792;
/// A full shard makes way for new keys at most this often, so that a wide spread of keys does not churn it.
const SHARD_LIFETIME: Nanos = SECOND;

pub(super) struct ShardedBuckets {
    shards: [CachePadded<Mutex<Shard>>; SHARDS],
    hasher: RandomState,
    /// A bit for each shard that may have something to write back. Used only under the engine's lock.
    in_use: AtomicU64,
}

#[derive(Default)]
struct Shard {
    /// A thread reads the clock before it has the lock, so its reading may be older than this.
    latest: Nanos,
    granted: u64,
    denied: u64,
    keys: HashTable<CachedKey>,
    /// That of the newest key, which serves the others too.
    scale: TickScale,
    serial: u64,
    /// Apart, so that other keys pay nothing for plans.
    planned: Option<Box<HashTable<PlannedKey>>>,
}

/// Half a cache line: a decision's time goes mostly to fetching this.
#[repr(align(32))]
struct CachedKey {
    key: CompactString,
    full_at: u64,
}

/// A key that answers only requests under its plan.
struct PlannedKey {
    key: CompactString,
    plan: Plan,
    word: BucketWord,
}

impl Default for ShardedBuckets {
    fn default() -> Self {
        let shards = core::array::from_fn(|_| CachePadded::default());
        Self { shards, hasher: RandomState::default(), in_use: AtomicU64::new(0) }
    }
}

impl ShardedBuckets {
    #[inline(always)]
    pub fn decide(
        &self,
        key: &str,
        cost: u64,
        plan: Option<&Plan>,
        would_wait: bool,
        clock: impl Fn() -> Nanos,
    ) -> Option<(WordDecision, u64)> {
        let (now, hash) = (clock(), self.hasher.hash_one(key));
        let shard = &mut *lock(&self.shards[shard_of(hash)].0);
        let (scale, full_at, serial) = match plan {
            None => {
                let cached = shard.keys.find_mut(hash, |cached| cached.key == key)?;
                (shard.scale, &mut cached.full_at, shard.serial)
            }
            Some(plan) => {
                let cached = shard.planned.as_mut()?.find_mut(hash, |cached| cached.key == key)?;
                if !cached.plan.is(plan) && cached.plan != *plan {
                    return None;
                }
                (cached.word.scale, &mut cached.word.full_at, cached.word.serial)
            }
        };
        shard.latest = shard.latest.max(now);
        let decision = scale.decide(*full_at, cost, shard.latest)?;
        if decision.is_granted {
            *full_at = decision.full_at;
            shard.granted += 1;
        } else if would_wait {
            return None;
        } else {
            shard.denied += 1;
        }
        Some((decision, serial))
    }

    pub fn fill(&self, locked: &mut Locked, limiter: LimiterId, key: &str, plan: Option<&Plan>) {
        let (now, hash) = (locked.now(), self.hasher.hash_one(key));
        let mut shard = lock(&self.shards[shard_of(hash)].0);
        let is_full = shard.len() == KEYS_PER_SHARD;
        if is_full && now < shard.scale.since + SHARD_LIFETIME {
            return;
        }
        if is_full || shard.scale.ticks_at(now).is_none() {
            shard.write_back(locked, limiter);
        }
        let now = locked.now();
        let since = (plan.is_none() && !shard.keys.is_empty()).then_some(shard.scale.since);
        let Some(word) = locked.engine().check_out(limiter, key, plan, since, now) else { return };
        if let Some(plan) = plan {
            if shard.len() == 0 {
                shard.scale.since = now;
            }
            let cached = PlannedKey { key: key.into(), plan: plan.clone(), word };
            let planned = shard.planned.get_or_insert_default();
            planned.insert_unique(hash, cached, |cached| self.hasher.hash_one(cached.key.as_str()));
        } else {
            (shard.scale, shard.serial) = (word.scale, word.serial);
            let cached = CachedKey { key: key.into(), full_at: word.full_at };
            shard.keys.insert_unique(hash, cached, |cached| self.hasher.hash_one(cached.key.as_str()));
        }
        shard.latest = shard.latest.max(now);
        self.in_use.fetch_or(1 << shard_of(hash), Relaxed);
    }

    pub fn write_back_key(&self, locked: &mut Locked, limiter: LimiterId, key: &str) {
        let hash = self.hasher.hash_one(key);
        let shard = &mut *lock(&self.shards[shard_of(hash)].0);
        let since_and_full_at = if let Ok(entry) = shard.keys.find_entry(hash, |cached| cached.key == key) {
            (shard.scale.since, entry.remove().0.full_at)
        } else if let Some(planned) = &mut shard.planned
            && let Ok(entry) = planned.find_entry(hash, |cached| cached.key == key)
        {
            let word = entry.remove().0.word;
            (word.scale.since, word.full_at)
        } else {
            return;
        };
        let now = locked.refresh_now();
        locked.engine().write_back(limiter, key, since_and_full_at, now);
    }

    pub fn write_back_all(&self, locked: &mut Locked, limiter: LimiterId) {
        let mut in_use = self.in_use.swap(0, Relaxed);
        while in_use != 0 {
            lock(&self.shards[in_use.trailing_zeros() as usize].0).write_back(locked, limiter);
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
    fn len(&self) -> usize {
        self.keys.len() + self.planned.as_ref().map_or(0, |planned| planned.len())
    }

    fn write_back(&mut self, locked: &mut Locked, limiter: LimiterId) {
        let (Self { keys, scale, granted, denied, planned, .. }, now) =
            (mem::take(self), locked.refresh_now());
        for cached in keys {
            locked.engine().write_back(limiter, &cached.key, (scale.since, cached.full_at), now);
        }
        for PlannedKey { key, word, .. } in planned.into_iter().flat_map(|planned| *planned) {
            locked.engine().write_back(limiter, &key, (word.scale.since, word.full_at), now);
        }
        locked.engine().count_cached(limiter, granted, denied);
    }
}
