//! Checking a lone token bucket's state out to the native handle's cache. The handle writes it back before
//! any call that could read or change it, and never caches a bucket that another limiter can reach.

use super::fast_path::plan_of_lone;
use super::{Engine, LimiterId, MemberId};
use crate::definition::{Counting, Role};
use crate::keys::ABSENT;
use crate::limit::Limit;
use crate::plan::Plan;
use crate::policy::{BucketWord, Kind, WordDecision};
use crate::request::{Cost, Key, Request};
use crate::units::Nanos;

impl Engine {
    /// The one member of a limiter, and whether it has keys, if that is a bucket that charges a cost as it is given.
    pub(crate) fn cacheable_bucket(&self, limiter: LimiterId) -> Option<(MemberId, bool)> {
        let index = self.chains.get(limiter.0)?.lone?;
        let limit = &self.limits[index];
        let is_bucket =
            matches!(limit.definition.role, Role::Member(Kind::TokenBucket | Kind::Gcra | Kind::LeakyBucket));
        // The cache goes by keys as they are given.
        let has_own_keys = !limit.is_stored() && !limit.definition.groups_models;
        (is_bucket && has_own_keys && limit.definition.counting != Counting::Requests)
            .then(|| (self.member_id(index), limit.is_keyed()))
    }

    /// Checks out a key for requests under `plan`, unless something besides its permits and that plan bears on their
    /// answers. `key` is in stored form. The ticks count from `since`, or else from now.
    pub(crate) fn check_out(
        &mut self,
        limiter: LimiterId,
        key: &str,
        plan: Option<&Plan>,
        since: Option<Nanos>,
        now: Nanos,
    ) -> Option<BucketWord> {
        let chain = self.chains.get(limiter.0)?;
        let has_tickets = chain.last_waiter.is_some();
        if chain.is_watched || self.is_crowded(limiter) {
            return None;
        }
        let serial = self.next_serial();
        let limit = self.lone_limit_mut(limiter)?;
        let row = limit.find(key);
        let is_awaited = if limit.is_keyed() { limit.keys.is_pinned(row) } else { has_tickets };
        if row == ABSENT
            || is_awaited
            || limit.definition.manual
            || !limit.definition.is_plain()
            || !limit.pauses.none_at(now)
        {
            return None;
        }
        // An override and a carried debt both end with time, which a word does not see.
        limit.steady_capacity(row, plan_of_lone(limit, plan)?, now)?;
        let stamp = limit.touch(now, serial);
        limit.meter.check_out(row, since.unwrap_or(stamp.now), stamp).inspect(|_| limit.pin(row))
    }

    pub(crate) fn write_back(
        &mut self,
        limiter: LimiterId,
        key: &str,
        since_and_full_at: (Nanos, u64),
        now: Nanos,
    ) {
        if let Some(limit) = self.lone_limit_mut(limiter) {
            let row = limit.find(key);
            limit.meter.write_back(row, since_and_full_at, now);
            limit.unpin(row);
        }
    }

    /// Counts decisions that were made in the cache.
    pub(crate) fn count_cached(&mut self, limiter: LimiterId, succeeded: u64, failed: u64) {
        if let Some(limit) = self.lone_limit_mut(limiter) {
            limit.counts.succeeded += succeeded;
            limit.counts.failed += failed;
        }
    }

    /// Settles a grant that was made on the word with this serial. Returns whether the cost has a part for it.
    pub(crate) fn settle_cached(
        &mut self,
        (bucket, key): (MemberId, Key),
        (decision, serial): (&WordDecision, u64),
        real: Cost,
        now: Nanos,
    ) -> bool {
        let request = Request { key, ..Request::new().cost(decision.cost()) };
        let Some(share) = self.share(bucket, &request) else { return false };
        let Some((limit, row, stamp)) = self.locate(&share, now) else { return false };
        match self.limits[limit].real_cost_of(real).and_then(|real| decision.cost().checked_sub(real)) {
            None => self.settle_share(&share, serial, real, now),
            Some(_) if row == ABSENT => true,
            Some(unused) => {
                self.limits[limit].meter.refund_cached(row, (decision, serial), unused, stamp.now);
                self.wake_line(limit, row);
                true
            }
        }
    }

    pub(crate) fn has_key(&mut self, limiter: LimiterId, key: &str) -> bool {
        self.lone_limit_mut(limiter).is_some_and(|limit| limit.find(key) != ABSENT)
    }

    /// Whether its table is half full. A cached key cannot be evicted, so caching must end well before
    /// evictions begin.
    pub(crate) fn is_crowded(&mut self, limiter: LimiterId) -> bool {
        self.lone_limit_mut(limiter).is_some_and(|limit| limit.keys.len() > limit.definition.key_cap.max / 2)
    }

    fn lone_limit_mut(&mut self, limiter: LimiterId) -> Option<&mut Limit> {
        Some(&mut self.limits[self.chains.get(limiter.0)?.home()])
    }
}
