//! Which limits a call meets. With partitions that depends on its key.

use alloc::vec::Vec;

use super::building::MAX_LIMITS;
use super::checks::{Readers, indices_of};
use super::{Engine, LimiterId, MemberId};
use crate::collections::{Lines, Place};
use crate::error::{Need, Result, error};
use crate::keys::{ABSENT, stored_form};
use crate::limit::{Demand, Limit, Scope};
use crate::request::Key;
use crate::units::Nanos;

/// A limiter or one of its partitions, and the key that a control call has for it.
pub(crate) type Part<'a> = (LimiterId, Key<'a>);

/// What a call does about a partition table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lookup {
    /// It must choose a partition, for which there must be room at this time.
    Request(Nanos),
    /// It has chosen one before, as a request.
    ChosenByRequest,
    /// It may choose one.
    Chosen,
    /// It may choose one, and with no key at all means all.
    ChosenOrAll,
}

/// The limits that a call meets, as demands that have no cost yet, and the partitions that it goes through.
#[derive(Default)]
pub(super) struct Route {
    /// The chain that the call is to.
    pub asked: u32,
    pub demands: Vec<Demand>,
    pub partitions: Vec<u32>,
    /// The tables that it meets as a whole.
    pub whole_tables: Vec<u32>,
    pub may_exceed_caps: bool,
}

impl Engine {
    /// The outside members that a call with this key meets. With no key, it has those of all partitions.
    pub fn outside_members(&self, limiter: LimiterId, key: Key) -> Result<Vec<MemberId>> {
        let limits = self.limits_met(&self.route(limiter, key, Lookup::ChosenOrAll)?);
        Ok(limits
            .into_iter()
            .filter(|&limit| self.limits[limit].is_outside())
            .map(|limit| self.member_id(limit))
            .collect())
    }

    pub(super) fn route(&self, limiter: LimiterId, key: Key, lookup: Lookup) -> Result<Route> {
        self.route_in(Vec::new(), limiter, key, lookup)
    }

    /// The same, reusing a list.
    pub(super) fn route_in(
        &self,
        mut demands: Vec<Demand>,
        limiter: LimiterId,
        key: Key,
        lookup: Lookup,
    ) -> Result<Route> {
        self.chain_of(limiter)?;
        demands.clear();
        let mut route = Route { asked: limiter.0.index, demands, ..Route::default() };
        self.follow(&mut route, limiter.0.index, key, lookup)?;
        Ok(route)
    }

    /// The route's limits, and those of every partition of its whole tables, each once.
    pub(super) fn limits_met(&self, route: &Route) -> Vec<u32> {
        let (mut limits, mut seen) = (indices_of(&route.demands), Lines::default());
        let mut is_new = |limit: u32| {
            let is_new = seen.head(limit.into()).is_none();
            seen.insert(Place::at(limit.into(), 0));
            is_new
        };
        let mut tables = route.whole_tables.clone();
        limits.retain(|&limit| tables.is_empty() || is_new(limit));
        while let Some(table) = tables.pop() {
            for &index in self.partitions_of(table).flat_map(|partition| &self.chains[partition].limits) {
                // Few limits are in more than one place, so few need remembering.
                let limit = &self.limits[index];
                let is_only_here = limit.partition_users == 1
                    && !limit.is_table()
                    && !route.demands.iter().any(|it| it.limit == index);
                if is_only_here || is_new(index) {
                    limits.push(index);
                    tables.extend(limit.is_table().then_some(index));
                }
            }
        }
        limits
    }

    /// The limiter and the partitions that a control call's key chooses, each with the key that it is to get:
    /// a partition that reads none of it is meant as a whole. `keep_at` is the time, if new partitions are to stay.
    pub(crate) fn parts<'a>(
        &mut self,
        limiter: LimiterId,
        key: Key<'a>,
        keep_at: Option<Nanos>,
    ) -> Result<Vec<Part<'a>>> {
        let mut route = self.route(limiter, key, Lookup::Chosen)?;
        Readers { limits: &self.limits, indices: &indices_of(&route.demands) }.check_key(key)?;
        if let Some(now) = keep_at {
            self.keep_partitions(&mut route, now)?;
        }
        let mut parts = alloc::vec![(limiter, key)];
        for partition in route.partitions {
            let reads = |&member: &u32| self.limits[member].reads(key);
            let key = if self.chains[partition].members().iter().any(reads) { key } else { Key::None };
            parts.push((self.limiter_id(partition), key));
        }
        Ok(parts)
    }

    fn follow(&self, route: &mut Route, chain: u32, key: Key, lookup: Lookup) -> Result<()> {
        let is_partition = !route.partitions.is_empty() && self.chains[chain].partition.is_some();
        for &index in &self.chains[chain].limits {
            let limit = &self.limits[index];
            let scope = scope_of(limit, is_partition);
            if let Some(known) = route.demands.iter_mut().find(|demand| demand.limit == index) {
                known.scope = known.scope.min(scope);
                continue;
            }
            if route.demands.len() >= MAX_LIMITS && is_partition {
                return Err(error!(
                    InvalidRequest,
                    "the chain is too large with its partitions: the most is {MAX_LIMITS} members and nested chains"
                ));
            }
            route.demands.push(Demand::new(index, ABSENT, None, scope));
            if limit.is_table() {
                self.follow_table(route, index, key, lookup)?;
            }
        }
        Ok(())
    }

    fn follow_table(&self, route: &mut Route, index: u32, key: Key, lookup: Lookup) -> Result<()> {
        let (table, at) = (&self.limits[index], route.demands.len() - 1);
        let is_request = matches!(lookup, Lookup::Request(_) | Lookup::ChosenByRequest);
        let supplied = || self.supplies.iter().filter(|supply| supply.table == index);
        let chosen = if table.definition.by_function && (is_request || !key.is_none()) {
            Some(&*supplied().next().ok_or_else(|| Need::Key { table: self.member_id(index) })?.key)
        } else {
            table.definition.by.as_deref().and_then(|by| key.serving(by))
        };
        let Some(chosen) = chosen else {
            route.whole_tables.extend((lookup == Lookup::ChosenOrAll && key.is_none()).then_some(index));
            return if is_request { Err(table.missing_key()) } else { Ok(()) };
        };
        let row = table.find(&stored_form(chosen)?);
        let partition = match lookup {
            _ if row != ABSENT => self.partition_at(index, row),
            Lookup::Request(now) if !self.has_room_for_partition(index, now) => {
                route.demands[at].is_full = true;
                return Ok(());
            }
            _ => supplied()
                .find_map(|supply| supply.partition.filter(|_| supply.key == chosen))
                .ok_or_else(|| Need::Partition { table: self.member_id(index), key: chosen.into() })?,
        };
        route.demands[at].row = row;
        route.partitions.push(partition);
        self.follow(route, partition, key, lookup)
    }
}

pub(super) fn scope_of(limit: &Limit, is_in_partition: bool) -> Scope {
    if !limit.is_keyed() && !limit.is_outside() {
        match (is_in_partition, limit.is_shared) {
            (false, _) => Scope::Everyone,
            (true, false) => Scope::Partition,
            (true, true) => Scope::SeveralPartitions,
        }
    } else {
        Scope::Key
    }
}
