//! How a lone token bucket decides without the engine's lock.
//!
//! While nobody waits, the bucket's state is checked out of the engine into a cache. Any call that goes to
//! the engine first writes it back, so each permit is in one place at a time.
//!
//! A word answers only requests under the plan that it was checked out under. Any other goes to the engine, which
//! changes the key's numbers.
//!
//! The cache keeps none of the history that a refund in full needs. So it is enabled only when a grant
//! has been dropped unsettled, and is disabled for good at the first settlement.

mod atomic;
mod counters;
mod sharded;

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::boxed::Box;
use std::sync::OnceLock;

use atomic::AtomicBucket;
use sharded::ShardedBuckets;

use super::driver::Locked;
use crate::engine::{Engine, LimiterId, MemberId};
use crate::keys::MAX_STORED_BYTES;
use crate::policy::WordDecision;
use crate::request::{Cost, Key, Request};
use crate::units::Nanos;

pub(super) struct BucketCache {
    /// Allocated when the cache is enabled.
    storage: OnceLock<Storage>,
    /// It is set, and acted on, only under the engine's lock.
    is_disabled: AtomicBool,
    is_keyed: bool,
    pub bucket: Option<MemberId>,
}

enum Storage {
    Atomic(Box<AtomicBucket>),
    Sharded(Box<ShardedBuckets>),
}

impl BucketCache {
    pub fn disabled() -> Self {
        Self { storage: OnceLock::new(), is_disabled: true.into(), is_keyed: false, bucket: None }
    }

    /// For a new limiter whose members no other limiter has.
    pub fn new(engine: &Engine, limiter: LimiterId) -> Self {
        let Some((bucket, is_keyed)) = engine.cacheable_bucket(limiter) else { return Self::disabled() };
        Self { storage: OnceLock::new(), is_disabled: false.into(), is_keyed, bucket: Some(bucket) }
    }

    /// Whether it still fits a limiter that has been updated.
    #[cfg(feature = "json")]
    pub fn fits(&self, engine: &Engine, limiter: LimiterId) -> bool {
        engine.cacheable_bucket(limiter) == self.bucket.map(|bucket| (bucket, self.is_keyed))
    }

    #[inline]
    pub fn enable(&self) {
        if !self.is_disabled.load(Relaxed) {
            self.storage.get_or_init(|| match self.is_keyed {
                true => Storage::Sharded(Box::default()),
                false => Storage::Atomic(Box::default()),
            });
        }
    }

    /// Writes everything back for good.
    pub fn disable(&self, locked: &mut Locked, limiter: LimiterId) {
        self.is_disabled.store(true, Relaxed);
        self.write_back(locked, limiter, Key::None);
    }

    /// Decides a request, and gives the serial of the checkout. A denial is left to the engine if it
    /// `would_wait`.
    #[inline(always)]
    pub fn decide(
        &self,
        request: &Request,
        would_wait: bool,
        clock: impl Fn() -> Nanos,
    ) -> Option<(WordDecision, u64)> {
        let Cost::Permits(cost) = request.cost else { return None };
        match (self.enabled()?, request.key) {
            (Storage::Atomic(bucket), Key::None) => bucket.decide(cost, request.plan, would_wait, clock),
            (Storage::Sharded(buckets), key) => {
                buckets.decide(cacheable(key)?, cost, request.plan, would_wait, clock)
            }
            _ => None,
        }
    }

    /// Writes back at least the state of `key`, and with no key everything, counts included.
    #[inline]
    pub fn write_back(&self, locked: &mut Locked, limiter: LimiterId, key: Key) {
        match (self.storage.get(), cacheable(key)) {
            (None, _) => {}
            (Some(Storage::Atomic(bucket)), _) => bucket.write_back(locked, limiter),
            (Some(Storage::Sharded(buckets)), Some(key)) if !locked.engine().is_crowded(limiter) => {
                buckets.write_back_key(locked, limiter, key);
            }
            (Some(Storage::Sharded(buckets)), _) => buckets.write_back_all(locked, limiter),
        }
    }

    /// Whether to [`fill`](Self::fill) after the request in hand. A key seen only once is not worth it.
    #[inline]
    pub fn wants(&self, locked: &mut Locked, limiter: LimiterId, key: Key) -> bool {
        match self.enabled() {
            None => false,
            Some(Storage::Atomic(_)) => key.is_none(),
            Some(Storage::Sharded(_)) => {
                cacheable(key).is_some_and(|key| locked.engine().has_key(limiter, key))
            }
        }
    }

    /// Checks out what was just written back, if the engine allows it.
    pub fn fill(&self, locked: &mut Locked, limiter: LimiterId, request: &Request) {
        match (self.storage.get(), cacheable(request.key)) {
            (Some(Storage::Atomic(bucket)), _) => bucket.fill(locked, limiter, request.plan),
            (Some(Storage::Sharded(buckets)), Some(key)) => buckets.fill(locked, limiter, key, request.plan),
            _ => {}
        }
    }

    #[inline(always)]
    fn enabled(&self) -> Option<&Storage> {
        self.storage.get().filter(|_| !self.is_disabled.load(Relaxed))
    }
}

/// The key, if it is given in its stored form.
#[inline]
fn cacheable(key: Key<'_>) -> Option<&str> {
    match key {
        Key::One(key) if key.len() <= MAX_STORED_BYTES => Some(key),
        _ => None,
    }
}
