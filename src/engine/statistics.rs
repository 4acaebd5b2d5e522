//! Reading a limiter's state. Nothing here changes it.

use alloc::{string::String, vec::Vec};
use core::time::Duration;

use super::route::Lookup;
use super::{Engine, LimiterId};
use crate::collections::memory;
use crate::error::Result;
use crate::keys::{ABSENT, KeyState, Row};
use crate::limit::{Demand, Limit};
use crate::plan::Plan;
use crate::policy::Usage;
use crate::request::{Key, Request};
use crate::units::{Nanos, SECOND, saturate};

/// How many rows are looked at to tell live keys from fresh ones. A call for one key must stay cheap.
const COUNTED_ROWS: u32 = 1024;
const COUNTED_ROWS_WITH_KEY: u32 = 8;

/// A limiter's counts. A chain gives the least availability of its members and the sum of the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Permits that the key has left, or that a fresh key has if none was given.
    pub available: u64,
    /// Permits that waiters want.
    pub queued: u64,
    /// Requests granted.
    pub succeeded: u64,
    /// Requests denied.
    pub failed: u64,
    /// Requests in the queue.
    pub waiting: u64,
    /// Granted requests that still hold something.
    pub running: u64,
    /// Live keys. Past 1,024, or past 8 if a key was given, it may include fresh ones that are yet to be forgotten.
    pub keys: u64,
    /// Live keys that were dropped to make room.
    pub evicted: u64,
}

impl Statistics {
    /// Adds what an outside member reports of itself. The engine has counted its own waiters already.
    pub fn add_outside(&mut self, outside: &Self) {
        self.available = self.available.min(outside.available);
        self.succeeded = self.succeeded.saturating_add(outside.succeeded);
        self.failed = self.failed.saturating_add(outside.failed);
        self.running = self.running.saturating_add(outside.running);
        self.keys = self.keys.saturating_add(outside.keys);
        self.evicted = self.evicted.saturating_add(outside.evicted);
    }

    fn add_limit(&mut self, limit: &Limit, available: u64, key: Key, counts_keys: bool, now: Nanos) {
        self.available = self.available.min(available);
        self.queued = self.queued.saturating_add(saturate(limit.counts.queued));
        self.succeeded += limit.counts.succeeded;
        self.failed += limit.counts.failed;
        self.waiting += limit.counts.waiting;
        self.running += limit.meter.running(limit.policy_time(now)).requests;
        self.evicted += limit.counts.evicted;
        let rows = match key {
            _ if limit.is_table() => 0,
            Key::None => COUNTED_ROWS,
            _ => COUNTED_ROWS_WITH_KEY,
        };
        self.keys += if counts_keys && limit.is_member() && !limit.is_stored() {
            limit.live_keys(rows, now).into()
        } else {
            0
        };
    }
}

/// Time lost, over all grants so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// The sum of their waits in the queue.
    pub waited: Duration,
    /// The sum of their lags behind a pacer's schedule.
    pub lag: Duration,
    /// How far behind that schedule is now.
    pub backlog: Duration,
}

/// Where a key stands with one limit, by the plan that it remembers: the permits used, those remaining, and the
/// milliseconds until it is fresh, if time alone will do that.
pub(super) type Standing = (u64, u64, Option<u64>);

pub(super) fn standing(used: u64, remaining: u64, reset: Option<Nanos>) -> Standing {
    (used, remaining, reset.map(|reset| reset.div_ceil(SECOND / 1000)))
}

impl Engine {
    /// Where a key stands with each built-in limit, in the order of a lease's readings. A shared limiter's
    /// [come from its store](super::CallResult).
    #[doc(hidden)]
    pub fn standings(&self, limiter: LimiterId, key: Key, now: Nanos) -> Result<Vec<Standing>> {
        let demands = self.demands_to_read(limiter, key)?;
        let now = self.time_for(&demands, now);
        let read = |demand: &Demand| {
            let limit = &self.limits[demand.limit];
            let reading = limit.reading(limit.recalled_usage(demand.row, &self.zones, now), now);
            standing(reading.used, reading.remaining, reading.reset)
        };
        Ok(demands.iter().filter(|demand| self.limits[demand.limit].is_metered()).map(read).collect())
    }

    /// The limiter's counts, with the availability of `key`. A partitioned member gives those of the key's
    /// partition or, with no key, the sum over all.
    pub fn statistics(&self, limiter: LimiterId, key: Key, now: Nanos) -> Result<Statistics> {
        self.sum_up(limiter, key, now, &|limit, row, now| limit.recalled_usage(row, &self.zones, now))
    }

    /// The same, with the availability under a plan. With none, a key goes by the plan of its last request.
    pub fn statistics_under(
        &mut self,
        limiter: LimiterId,
        key: Key,
        plan: Option<&Plan>,
        now: Nanos,
    ) -> Result<Statistics> {
        if plan.is_none() {
            return self.statistics(limiter, key, now);
        }
        let mut demands = self.demands_to_read(limiter, key)?;
        let now = self.time_for(&demands, now);
        self.apply_plan(&mut demands, &Request { key, plan, ..Request::new() }, true, now)?;
        let sum = self.sum_up(limiter, key, now, &|limit, row, now| limit.usage(row, now));
        self.end_previews(&demands);
        sum
    }

    /// A demand on each limit that a read with this key meets. One whose key is not given has a fresh row.
    pub(super) fn demands_to_read(&self, limiter: LimiterId, key: Key) -> Result<Vec<Demand>> {
        self.chain_of(limiter)?.check_request_key(&self.limits, key)?;
        let mut demands = self.route(limiter, key, Lookup::Chosen)?.demands;
        for demand in demands.iter_mut().filter(|demand| self.limits[demand.limit].is_metered()) {
            demand.row = self.limits[demand.limit].row_to_read(key)?;
        }
        Ok(demands)
    }

    fn sum_up(
        &self,
        limiter: LimiterId,
        key: Key,
        now: Nanos,
        usage: &dyn Fn(&Limit, Row, Nanos) -> Usage,
    ) -> Result<Statistics> {
        let chain = self.chain_of(limiter)?;
        chain.check_request_key(&self.limits, key)?;
        let mut sum = Statistics { available: u64::MAX, ..Statistics::default() };
        // A dry run holds nothing back, so it speaks only where no other member does.
        let mut on_trial = u64::MAX;
        let mut add = |sum: &mut Statistics, limit: &Limit, counts_keys, now| {
            let mut left = usage(limit, limit.row_to_read(key)?, now).remaining;
            if !limit.definition.is_enforced {
                (on_trial, left) = (on_trial.min(left), u64::MAX);
            }
            sum.add_limit(limit, left, key, counts_keys, now);
            Result::<()>::Ok(())
        };
        if chain.is_routed {
            let route = self.route(limiter, key, Lookup::ChosenOrAll)?;
            for (at, index) in self.limits_met(&route).into_iter().enumerate() {
                let limit = &self.limits[index];
                if limit.is_table() && route.demands.get(at).is_some() && !route.whole_tables.contains(&index)
                {
                    // Its other counts are of other partitions.
                    sum.waiting += limit.counts.waiting;
                } else {
                    add(&mut sum, limit, at < route.demands.len(), now.max(limit.latest))?;
                }
            }
        } else {
            let now = self.held_time(chain, now);
            chain.limits.iter().try_for_each(|&limit| add(&mut sum, &self.limits[limit], true, now))?;
        }
        Ok(if sum.available == u64::MAX { Statistics { available: on_trial, ..sum } } else { sum })
    }

    /// The time that the limiter's grants have lost. A chain gives the largest figures of its members.
    pub fn totals(&self, limiter: LimiterId, now: Nanos) -> Result<Totals> {
        let chain = self.chain_of(limiter)?;
        let now = self.held_time(chain, now);
        let largest = |figure: &dyn Fn(&Limit) -> u128| {
            let nanos = chain.members().iter().map(|&member| figure(&self.limits[member])).max().unwrap_or(0);
            Duration::new(saturate(nanos / u128::from(SECOND)), (nanos % u128::from(SECOND)) as u32)
        };
        Ok(Totals {
            waited: largest(&|limit| limit.counts.waited),
            lag: largest(&|limit| limit.counts.lag),
            backlog: largest(&|limit| limit.usage(0, now).lag.into()),
        })
    }

    /// The live keys of all members, each once. A long key is listed as its digest, which
    /// stands for it in any call.
    pub fn keys(&self, limiter: LimiterId, now: Nanos) -> Result<Vec<String>> {
        let chain = self.chain_of(limiter)?;
        let now = self.held_time(chain, now);
        let mut keys = Vec::new();
        let keyed: Vec<&Limit> = chain
            .limits
            .iter()
            .map(|&limit| &self.limits[limit])
            .filter(|limit| limit.is_keyed() && !limit.is_stored())
            .collect();
        let is_live = |limit: &Limit, row| row != ABSENT && (limit.is_table() || !limit.is_fresh(row, now));
        for (index, limit) in keyed.iter().enumerate() {
            let live = limit.keys.rows().filter(|&row| is_live(limit, row)).map(|row| limit.keys.key(row));
            for key in
                live.filter(|key| !keyed[..index].iter().any(|earlier| is_live(earlier, earlier.find(key))))
            {
                // Room for the list to double, and for a binding to hand it over.
                memory::require(memory::has_room(3 * size_of_val(&*keys)))?;
                keys.push(key);
            }
        }
        Ok(keys)
    }

    /// Whether the whole limiter, or any of its members, is paused.
    pub fn is_paused(&self, limiter: LimiterId, now: Nanos) -> Result<bool> {
        let chain = self.chain_of(limiter)?;
        let now = self.held_time(chain, now);
        Ok(chain.limits.iter().any(|&limit| self.limits[limit].pauses.all_until > now))
    }

    /// Whether its queue serves keys in turn, and so reads any key that a request has.
    #[doc(hidden)]
    pub fn is_fair(&self, limiter: LimiterId) -> Result<bool> {
        Ok(self.chain_of(limiter)?.fair)
    }

    /// Whether a new limiter of the same definition would answer the same from now on. It visits keys
    /// until it finds a live one.
    #[doc(hidden)]
    pub fn is_fresh(&self, limiter: LimiterId, now: Nanos) -> Result<bool> {
        let chain = self.chain_of(limiter)?;
        let now = self.held_time(chain, now);
        let is_fresh = |&index: &u32| {
            let limit = &self.limits[index];
            let is_row_fresh = |row| match limit.is_table() {
                true => self.partition_state(index, row, now, 0) <= KeyState::Lingering,
                false => limit.is_fresh(row, now),
            };
            limit.counts.waiting == 0 && limit.pauses.all_until <= now && limit.rows().all(is_row_fresh)
        };
        Ok(chain.last_waiter.is_none() && chain.limits.iter().all(is_fresh))
    }
}
