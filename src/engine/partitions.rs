//! Partition tables: a limiter for each key, which the host builds and the engine keeps.

use alloc::{string::String, vec::Vec};
use core::mem;

use super::chain::Partition;
use super::events::{EventKind, Notice};
use super::route::{Lookup, Route};
use super::{Engine, LimiterId, MemberId};
use crate::collections::{Place, memory};
use crate::definition::Role;
use crate::error::{Result, error};
use crate::keys::{ABSENT, KeyCap, KeyOwner, KeyState, KeyTable, Row, Sweeper, stored_form};
use crate::limit::{GRANTS_PER_SWEEP, Partitions};
use crate::options::Options;
use crate::request::Key;
use crate::units::Nanos;

/// Tables that are nested deeper than this are not looked into, so that a circle of them ends.
pub(super) const MAX_DEPTH: u32 = 4;
/// How many keys of each limit are looked at before a partition is searched whole for a live one.
const FIRST_KEYS: u32 = 16;

/// What the host has worked out for one table, for the call in hand.
pub(super) struct Supply {
    pub table: u32,
    pub key: String,
    pub partition: Option<u32>,
}

impl Engine {
    /// Builds a limiter that has a limiter of its own for each key. Its options are `name`, `by`, `keys` and
    /// `queue`, and `byFunction = true` where the host works out each request's partition.
    ///
    /// The engine calls no factory. A call that needs one changes nothing, and fails with an error whose
    /// [`need`](crate::Error::need) says what to supply. The host does that, repeats the call, and then calls
    /// [`clear_supplies`](Self::clear_supplies).
    ///
    /// ```
    /// use paceline::{Engine, Kind, Need, Options, Request};
    ///
    /// let mut engine = Engine::new();
    /// let plans = engine.partitioned(Options::new())?;
    /// let request = Request::new().key("ann");
    ///
    /// let stopped = engine.attempt(plans, &request, 0).unwrap_err();
    /// let Some(Need::Partition { table, key }) = stopped.need() else { unreachable!() };
    /// let built = engine.create(Kind::TokenBucket, Options::new().with("limit", 10).with("per", "1m"))?;
    /// engine.supply_partition(*table, key, built)?;
    /// engine.close(built, 0);
    ///
    /// assert_eq!(engine.attempt(plans, &request, 0)?.reading().remaining, 9);
    /// engine.clear_supplies();
    /// # Ok::<(), paceline::Error>(())
    /// ```
    pub fn partitioned(&mut self, options: Options) -> Result<LimiterId> {
        self.create_lone(Role::Partitions, options)
    }

    /// Answers a [`Need::Key`](crate::Need::Key).
    pub fn supply_key(&mut self, table: MemberId, key: &str) {
        self.supplies.push(Supply { table: table.0.index, key: key.into(), partition: None });
    }

    /// Answers a [`Need::Partition`](crate::Need::Partition), and returns the partition's id. The partition
    /// shares the limiter's state, and is not affected if that is closed. [`Notice::Dropped`] tells when it ends.
    pub fn supply_partition(&mut self, table: MemberId, key: &str, limiter: LimiterId) -> Result<LimiterId> {
        self.check_memory()?;
        let source = self.chain_of(limiter)?;
        if source.limits.contains(&table.0.index) {
            return Err(error!(
                InvalidOption,
                "a partition cannot be or contain its own partitioned limiter"
            ));
        }
        if source.has_links {
            return Err(error!(
                InvalidOption,
                "a partition cannot be or contain a shared limiter, which answers later: make one shared limiter with \"by\" for each plan, and choose among them"
            ));
        }
        let units = source.bucket_units.clone();
        let partition = self.register(source.limits.clone(), source.member_count, source.own_from);
        let chain = &mut self.chains[partition.0.index];
        (chain.partition, chain.bucket_units) = (Some(Partition::default()), units);
        self.supplies.push(Supply {
            table: table.0.index,
            key: key.into(),
            partition: Some(partition.0.index),
        });
        Ok(partition)
    }

    /// Whether a partitioned limiter has a pause or a ration of its own, apart from those of its partitions.
    #[doc(hidden)]
    pub fn is_table_paused(&self, limiter: LimiterId, now: Nanos) -> Result<bool> {
        let pauses = &self.limits[self.chain_of(limiter)?.home()].pauses;
        Ok(pauses.all_until.max(pauses.ration_of(ABSENT).1) > now)
    }

    /// Puts a limiter straight into a table that lacks its key, for a host that builds the table again.
    #[doc(hidden)]
    pub fn restore_partition(
        &mut self,
        table: MemberId,
        key: &str,
        limiter: LimiterId,
        now: Nanos,
    ) -> Result<LimiterId> {
        let key = stored_form(key)?;
        let partition = self.supply_partition(table, &key, limiter)?;
        self.supplies.pop();
        self.add_partition(table.0.index, &key, partition.0.index, now);
        self.note_use(partition.0.index, now);
        Ok(partition)
    }

    /// Forgets what was supplied, and drops the partitions that no call has kept.
    pub fn clear_supplies(&mut self) {
        while let Some(supply) = self.supplies.pop() {
            supply.partition.into_iter().for_each(|unkept| self.free_partition(unkept));
        }
    }

    /// The id of a partition of a partitioned limiter, if it exists.
    pub fn partition(&self, limiter: LimiterId, key: &str) -> Result<Option<LimiterId>> {
        Ok(self
            .find_partition(limiter, key)?
            .map(|(table, row)| self.limiter_id(self.partition_at(table, row))))
    }

    /// Forgets a partition, and abandons the requests that wait on it. Returns whether it existed.
    pub fn delete_partition(&mut self, limiter: LimiterId, key: &str, now: Nanos) -> Result<bool> {
        let Some((table, row)) = self.find_partition(limiter, key)? else { return Ok(false) };
        while let Some(waiter) = self.limits[table].dependents.head(row.into()) {
            self.close_waiter(waiter.occupant, now);
        }
        self.drop_partition(table, row);
        Ok(true)
    }

    /// Keeps a partition for a lease that is yet to be settled, or stops doing so. [`Lease`](crate::Lease)
    /// does this for Rust programs.
    #[doc(hidden)]
    pub fn pin_partition(&mut self, partition: LimiterId, is_pinned: bool) {
        if let Some((table, row)) = self.chains.get(partition.0).and_then(|chain| chain.partition?.place) {
            if is_pinned { self.limits[table].pin(row) } else { self.limits[table].unpin(row) }
        }
    }

    /// The partitions that a request with this key goes through.
    #[doc(hidden)]
    pub fn partitions_met(&self, limiter: LimiterId, key: Key) -> Result<Vec<LimiterId>> {
        let route = self.route(limiter, key, Lookup::Chosen)?;
        Ok(route.partitions.into_iter().map(|partition| self.limiter_id(partition)).collect())
    }

    /// The same, putting back those that were dropped. It is for settling a lease that its host could not
    /// [pin](Self::pin_partition), not knowing when it would end.
    #[doc(hidden)]
    pub fn revive_partitions(&mut self, limiter: LimiterId, key: Key, now: Nanos) -> Result<Vec<LimiterId>> {
        // As with a key, a debt is kept even if that takes the table over its cap.
        let mut route = Route { may_exceed_caps: true, ..self.route(limiter, key, Lookup::ChosenByRequest)? };
        self.keep_partitions(&mut route, now)?;
        Ok(route.partitions.into_iter().map(|partition| self.limiter_id(partition)).collect())
    }

    pub(super) fn partition_at(&self, table: u32, row: Row) -> u32 {
        self.limits[table].partitions.as_ref().expect("a table").chains[row]
    }

    pub(super) fn partitions_of(&self, table: u32) -> impl Iterator<Item = u32> {
        self.limits[table].keys.rows().map(move |row| self.partition_at(table, row))
    }

    pub(super) fn has_room_for_partition(&self, table: u32, now: Nanos) -> bool {
        let (keys, sweeper, cap) = self.limits[table].table();
        sweeper.has_room(keys, cap, &|row| self.partition_state(table, row, now, 0))
            && memory::can_build_partition()
    }

    /// Puts the route's new partitions in their tables, and lists all of them as active.
    pub(super) fn keep_partitions(&mut self, route: &mut Route, now: Nanos) -> Result<()> {
        // A partition can be asked by its id, and its route can lead back to a table that would drop it.
        let Some(Partition { place: Some((table, row)), .. }) = self.chains[route.asked].partition else {
            return self.keep_each_partition(route, now);
        };
        self.limits[table].pin(row);
        let kept = self.keep_each_partition(route, now);
        self.limits[table].unpin(row);
        kept
    }

    fn keep_each_partition(&mut self, route: &mut Route, now: Nanos) -> Result<()> {
        for &partition in &route.partitions {
            if let Some(at) = self.supplies.iter().position(|supply| supply.partition == Some(partition)) {
                let (table, key) =
                    (self.supplies[at].table, stored_form(&self.supplies[at].key)?.into_owned());
                if !route.may_exceed_caps && !self.has_room_for_partition(table, now) {
                    return Err(no_room());
                }
                self.supplies[at].partition = None;
                let row = self.add_partition(table, &key, partition, now);
                route
                    .demands
                    .iter_mut()
                    .filter(|demand| demand.limit == table)
                    .for_each(|demand| demand.row = row);
            }
            self.note_use(partition, now);
        }
        Ok(())
    }

    /// Forgets the fresh keys or partitions among a limit's next few.
    pub(super) fn sweep(&mut self, limit: u32, now: Nanos) {
        if self.limits[limit].is_table() {
            (&mut Table { engine: self, index: limit } as &mut dyn KeyOwner).sweep(now);
        } else {
            self.limits[limit].sweep(now);
        }
    }

    pub(super) fn drop_all_partitions(&mut self, limit: u32) {
        let mut from = 0;
        while self.limits[limit].is_table()
            && let Some(row) = self.limits[limit].keys.next_row(from)
        {
            self.drop_partition(limit, row);
            from = row;
        }
    }

    pub(super) fn partitions_mut(&mut self, table: u32) -> &mut Partitions {
        self.limits[table].partitions.as_mut().expect("a table")
    }

    /// Lists a partition as active. Now and then it sweeps the table, which so shrinks even if no key is new.
    fn note_use(&mut self, partition: u32, now: Nanos) {
        let Some(Partition { place: Some((table, row)), is_active }) = &mut self.chains[partition].partition
        else {
            return;
        };
        let (table, row, was_active) = (*table, *row, mem::replace(is_active, true));
        // A partition that is built anew must not go back before the time at which it was found fresh.
        self.limits[table].latest = self.limits[table].latest.max(now);
        let partitions = self.partitions_mut(table);
        if !was_active {
            partitions.active.insert(Place::at(row.into(), partition));
        }
        partitions.uses += 1;
        if partitions.uses.is_multiple_of(GRANTS_PER_SWEEP) {
            self.limits[table].pin(row);
            self.sweep(table, now);
            self.limits[table].unpin(row);
        }
    }

    fn find_partition(&self, limiter: LimiterId, key: &str) -> Result<Option<(u32, Row)>> {
        let table = self.chain_of(limiter)?.home();
        if !self.limits[table].is_table() {
            return Err(error!(InvalidRequest, "only a partitioned limiter has partitions"));
        }
        Ok(Some((table, self.limits[table].find(&stored_form(key)?))).filter(|&(_, row)| row != ABSENT))
    }

    fn add_partition(&mut self, table: u32, key: &str, partition: u32, now: Nanos) -> Row {
        // Counted first, so that what it shares with the partitions that make room for it is seen as shared.
        for &limit in &self.chains[partition].limits {
            let (limit, name) = (&mut self.limits[limit], self.seed.hash_text(key) ^ u64::from(table));
            limit.partition_users += 1;
            limit.is_shared |= *limit.first_partition.get_or_insert(name) != name;
        }
        let evicted = (&mut Table { engine: self, index: table } as &mut dyn KeyOwner).make_room(now);
        self.limits[table].counts.evicted += evicted;
        (0..evicted).for_each(|_| self.announce(table, EventKind::Eviction));
        let row = self.limits[table].insert_key(key, &self.seed);
        let chains = &mut self.partitions_mut(table).chains;
        if row == chains.len() {
            chains.push(partition);
        }
        chains[row] = partition;
        self.chains[partition].partition = Some(Partition { place: Some((table, row)), is_active: false });
        row
    }

    fn drop_partition(&mut self, table: u32, row: Row) {
        let partition = self.partition_at(table, row);
        // The table's totals outlive the partitions that they were counted in.
        for &index in &self.chains[partition].limits {
            let limit = &self.limits[index];
            if limit.partition_users == 1 {
                let (succeeded, failed) = (limit.counts.succeeded, limit.counts.failed);
                self.limits[table].counts.succeeded += succeeded;
                self.limits[table].counts.failed += failed;
            }
        }
        self.limits[table].keys.remove(row);
        self.partitions_mut(table).active.remove(Place::at(row.into(), partition));
        self.free_partition(partition);
    }

    fn free_partition(&mut self, partition: u32) {
        // Its id can be asked like any limiter's.
        self.abandon_waiters(partition, 0);
        self.notices.push_back(Notice::Dropped(self.limiter_id(partition)));
        // What its limits still do is no longer the table's business, though they may live on elsewhere.
        if self.chains[partition].partition.is_some_and(|partition| partition.is_active) {
            for at in 0..self.chains[partition].limits.len() {
                self.end_idle_watches(self.chains[partition].limits[at], 0);
            }
        }
        self.free(partition);
    }

    /// What dropping a partition would lose. A limit that other partitions have too is not lost with it.
    pub(super) fn partition_state(&self, table: u32, row: Row, now: Nanos, depth: u32) -> KeyState {
        if self.limits[table].keys.is_pinned(row) || depth > MAX_DEPTH {
            return KeyState::InUse;
        }
        let limits = &self.chains[self.partition_at(table, row)].limits;
        let judged_by = |keys: u32| {
            let state_of = |&index: &u32| {
                let limit = &self.limits[index];
                let now = now.max(limit.latest);
                (limit.partition_users == 1).then(|| {
                    limit.state_of_all(keys, now, &|row| match limit.is_table() {
                        true => self.partition_state(index, row, now, depth + 1),
                        false => limit.key_state(row, now),
                    })
                })
            };
            limits.iter().filter_map(state_of).max().unwrap_or(KeyState::Fresh)
        };
        // A partition that one limit keeps must not have all the fresh keys of another searched, time after time.
        let state = judged_by(FIRST_KEYS);
        let has_more = |&index: &u32| self.limits[index].keys.len() > FIRST_KEYS;
        if state <= KeyState::Lingering && limits.iter().any(has_more) { judged_by(u32::MAX) } else { state }
    }
}

pub(super) fn no_room() -> crate::Error {
    error!(InvalidRequest, "keys-full: there is no room for the key; raise \"keys.max\"")
}

struct Table<'a> {
    engine: &'a mut Engine,
    index: u32,
}

impl KeyOwner for Table<'_> {
    fn table(&self) -> (&KeyTable, &Sweeper, KeyCap) {
        self.engine.limits[self.index].table()
    }

    fn sweeper(&mut self) -> &mut Sweeper {
        &mut self.engine.limits[self.index].sweeper
    }

    fn key_state(&self, row: Row, now: Nanos) -> KeyState {
        self.engine.partition_state(self.index, row, now, 0)
    }

    fn drop_key(&mut self, row: Row) {
        self.engine.drop_partition(self.index, row);
    }
}
