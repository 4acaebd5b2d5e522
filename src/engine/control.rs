//! Changing a limiter while it runs. Waiters keep their places.

use alloc::{borrow::Cow, vec::Vec};

use super::events::EventKind;
use super::{Engine, LimiterId};
use crate::collections::memory;
use crate::definition::{BucketOptions, Counting, FOR_ALL};
use crate::error::{Quoted, Result, error};
use crate::keys::{ABSENT, Row};
use crate::limit::Limit;
use crate::options::Options;
use crate::parse::same_name;
use crate::request::Key;
use crate::units::{MAX_COUNT, MAX_PERIOD, Nanos};

/// A limit, and the stored form of the key by which a call names one of its rows.
type Target<'a> = (u32, Cow<'a, str>);

impl Engine {
    /// Moves every manual member on by one period, window or segment, and serves waiters. Returns
    /// whether there was such a member.
    pub fn replenish(&mut self, limiter: LimiterId, now: Nanos) -> Result<bool> {
        let (mut members, now) = self.members_at(limiter, now)?;
        let serial = self.next_serial();
        members.retain(|&member| self.limits[member].replenish(now, serial));
        self.wake_limits(&members);
        self.serve(now);
        Ok(!members.is_empty())
    }

    /// Changes the given numbers. What is spent stays spent. A chain's numbers are those of its queue,
    /// and a dual bucket or a preset also has those that it was built with.
    pub fn reconfigure(&mut self, limiter: LimiterId, changes: &Options, now: Nanos) -> Result<()> {
        let chain = self.chain_of(limiter)?;
        let now = self.held_time(chain, now);
        let mut prepared = Vec::new();
        if !chain.bucket_units.is_empty() {
            let split = BucketOptions::to_change(changes, &chain.bucket_units)?;
            for (&limit, changes) in chain.limits.iter().zip(split.buckets.iter().chain([&split.chain])) {
                prepared.push((limit, self.limits[limit].prepare(changes)?));
            }
        } else if chain.own_from > 0
            && let Some((name, _)) =
                changes.iter().find(|(name, _)| !FOR_ALL.iter().any(|own| same_name(own, name)))
        {
            return Err(error!(
                InvalidOption,
                "unknown option {}; a chain has only the options of its queue, so change a member through member(name)",
                Quoted(name)
            ).naming(&[name]));
        } else {
            prepared.push((chain.home(), self.limits[chain.home()].prepare(changes)?));
        }
        for (limit, change) in prepared {
            let serial = self.next_serial();
            self.limits[limit].reconfigure(change, now, serial);
            self.wake_limits(&[limit]);
            self.announce(limit, EventKind::Change);
        }
        Ok(())
    }

    /// Holds everyone, or the given keys, for `duration`. A pause never shortens another, and a chain's
    /// pause leaves its members as they are.
    pub fn pause(&mut self, limiter: LimiterId, duration: Nanos, key: Key, now: Nanos) -> Result<()> {
        if duration > MAX_PERIOD {
            return Err(error!(InvalidRequest, "the duration of a pause must be at most 100 years"));
        }
        let chain = self.chain_of(limiter)?;
        let (home, now) = (chain.home(), self.held_time(chain, now));
        let targets = self.keyed_targets(limiter, chain.own(), key)?;
        self.check_room(&targets, now)?;
        if key.is_none() {
            let pauses = &mut self.limits[home].pauses;
            pauses.all_until = pauses.all_until.max(now + duration);
            self.wake_limits(&[home]);
        }
        for (limit, key) in targets {
            let row = self.find_or_add(limit, &key, now)?;
            self.limits[limit].pauses.pause_key(row, now + duration);
            self.wake_line(limit, row);
        }
        Ok(())
    }

    /// Ends the pause of the given keys or, with no key, the pause of everyone.
    pub fn resume(&mut self, limiter: LimiterId, key: Key) -> Result<()> {
        let chain = self.chain_of(limiter)?;
        let (home, targets) = (chain.home(), self.keyed_targets(limiter, chain.own(), key)?);
        if key.is_none() {
            self.limits[home].pauses.all_until = 0;
            self.wake_limits(&[home]);
        }
        for (limit, key) in targets {
            let row = self.limits[limit].find(&key);
            self.limits[limit].pauses.resume_key(row);
            self.wake_line(limit, row);
        }
        Ok(())
    }

    /// Gives permits, up to the capacity, or takes them, into debt if need be. It acts on the rate
    /// members that read the key or, with no key, on those that read none.
    pub fn adjust(&mut self, limiter: LimiterId, delta: i64, key: Key, now: Nanos) -> Result<()> {
        let permits = delta.unsigned_abs();
        if permits > MAX_COUNT {
            return Err(error!(
                InvalidRequest,
                "the delta must be a whole number within ±{MAX_COUNT}; got {delta}"
            ));
        }
        let (members, now) = self.members_at(limiter, now)?;
        let targets = self.adjustable(limiter, &members, key)?;
        if delta < 0 {
            self.check_room(&targets, now)?;
        }
        for (limit, key) in targets.into_iter().filter(|_| delta != 0) {
            let row =
                if delta < 0 { self.find_or_add(limit, &key, now)? } else { self.limits[limit].find(&key) };
            let serial = self.next_serial();
            let stamp = self.limits[limit].touch(now, serial);
            if delta < 0 {
                self.limits[limit].meter.debit(row, permits, 0, stamp);
            } else if row != ABSENT {
                self.limits[limit].meter.give(row, permits, stamp);
            }
            self.wake_line(limit, row);
        }
        Ok(())
    }

    /// Forgets the usage of the given keys or, with no key, all usage, pauses and held time.
    pub fn reset(&mut self, limiter: LimiterId, key: Key) -> Result<()> {
        let chain = self.chain_of(limiter)?;
        if key.is_none() {
            let limits = chain.limits.clone();
            limits.iter().for_each(|&limit| self.limits[limit].reset());
            self.wake_limits(&limits);
            return Ok(());
        }
        for (limit, key) in self.keyed_targets(limiter, chain.members(), key)? {
            let row = self.limits[limit].find(&key);
            if row != ABSENT {
                self.limits[limit].meter.forget(row);
                self.wake_line(limit, row);
            }
        }
        Ok(())
    }

    fn members_at(&self, limiter: LimiterId, now: Nanos) -> Result<(Vec<u32>, Nanos)> {
        let chain = self.chain_of(limiter)?;
        Ok((chain.members().to_vec(), self.held_time(chain, now)))
    }

    /// Those of `limits` that read one of the given keys.
    fn keyed_targets<'a>(&self, limiter: LimiterId, limits: &[u32], key: Key<'a>) -> Result<Vec<Target<'a>>> {
        self.chain_of(limiter)?.check_key(&self.limits, key)?;
        let mut targets = Vec::new();
        for &limit in limits {
            targets.extend(self.limits[limit].given_key(key)?.map(|key| (limit, key)));
        }
        Ok(targets)
    }

    fn adjustable<'a>(&self, limiter: LimiterId, members: &[u32], key: Key<'a>) -> Result<Vec<Target<'a>>> {
        let rates: Vec<u32> =
            members.iter().copied().filter(|&member| self.limits[member].profile.period.is_some()).collect();
        let mut targets = self.keyed_targets(limiter, &rates, key)?;
        if key.is_none() {
            targets.extend(
                rates
                    .iter()
                    .filter(|&&member| !self.limits[member].is_keyed())
                    .map(|&member| (member, Cow::Borrowed(""))),
            );
        }
        let Some(&(first, _)) = targets.first() else {
            for &member in &rates {
                self.limits[member].key_of(key)?;
            }
            return Err(error!(
                InvalidRequest,
                "adjust needs a rate limit; to change a number of slots, use reconfigure"
            ));
        };
        let unit = |limit: &'_ Limit| {
            limit.definition.unit.clone().filter(|_| limit.definition.counting == Counting::Other)
        };
        if targets.iter().any(|&(limit, _)| unit(&self.limits[limit]) != unit(&self.limits[first])) {
            return Err(error!(
                InvalidRequest,
                "adjust is ambiguous here, as the members count different units; adjust one member"
            ));
        }
        Ok(targets)
    }

    fn check_room(&self, targets: &[Target], now: Nanos) -> Result<()> {
        let has_memory = |(limit, key): &Target| match &self.limits[*limit] {
            limit if limit.find(key) == ABSENT => limit.has_memory_for_key(),
            limit => memory::can_add_to(limit.keys.len().into()),
        };
        memory::require(targets.iter().all(has_memory))?;
        let lacks_room = |(limit, key): &&Target| {
            self.limits[*limit].find(key) == ABSENT && !self.limits[*limit].has_room_for_key(now)
        };
        match targets.iter().find(lacks_room) {
            Some((_, key)) => Err(error!(
                InvalidRequest,
                "keys-full: there is no room for the key {}; raise \"keys.max\"",
                Quoted(key)
            )),
            None => Ok(()),
        }
    }

    fn find_or_add(&mut self, limit: u32, key: &str, now: Nanos) -> Result<Row> {
        match self.limits[limit].find(key) {
            ABSENT => self.add_key(limit, key, now),
            row => Ok(row),
        }
    }
}
