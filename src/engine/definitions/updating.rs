//! Changing a limiter to match a definition.
//!
//! The definition is first built as a limiter of its own, the draft, which finds every mistake in it. The limiter then
//! takes the draft's limits, except where one of its own goes on.

use alloc::{vec, vec::Vec};
use core::mem;

use super::matching::{Match, Matches};
use super::nesting::Nested;
use crate::engine::{Chain, Engine, EventKind, LimiterId};
use crate::error::Result;
use crate::keys::ABSENT;
use crate::limit::Reconfiguration;
use crate::units::Nanos;

/// An update that can no longer fail.
pub(super) struct Update {
    /// The limiter, and its aliases or partitions.
    chains: Vec<u32>,
    draft: u32,
    /// The links of a shared limiter and of its draft.
    links: Option<(u32, u32)>,
    matches: Matches,
    changes: Vec<(u32, Reconfiguration)>,
    /// The limiter's limits from now on.
    limits: Vec<u32>,
}

impl Engine {
    pub(super) fn prepare_update(
        &mut self,
        limiter: LimiterId,
        draft: LimiterId,
        now: Nanos,
    ) -> Result<Update> {
        let (links, mut chains) = (self.own_link(limiter)?.zip(self.own_link(draft)?), vec![limiter.0.index]);
        links.map_or(Ok(()), |(_, draft)| self.refresh_zones(draft, now))?;
        let (old, new) = (self.chain_of(limiter)?, self.chain_of(draft)?);
        let mut matches = self.match_limits(old, new);
        let limits: Vec<u32> = new.limits.iter().map(|&limit| matches.or_kept(limit)).collect();
        if let Some(links) = links {
            chains = self.aliases(links.0, &limits[..new.member_count])?;
            self.match_copies(links, &mut matches);
        } else if old.limits != limits {
            chains = self.with_its_partitions(limiter.0.index)?;
        }
        // Waiters meet a new member with no host at hand to ask for its zone.
        for &member in new.members() {
            self.limits[member].check_ready_for(ABSENT, None, &self.zones, now)?;
        }
        let mut changes = Vec::new();
        for &Match { old, new } in &matches.0 {
            if let Some(mut change) = self.limits[old].prepare_to_become(&self.limits[new].definition)? {
                change.find_offsets(&self.zones, now)?;
                changes.push((old, change));
            }
        }
        self.check_memory_to_move(old, &limits, &matches, now)?;
        Ok(Update { chains, draft: draft.0.index, links, matches, changes, limits })
    }

    pub(super) fn apply_update(&mut self, update: Update, now: Nanos) {
        let Update { chains, draft, links, matches, changes, limits } = update;
        let before = self.write_definition(&self.chains[chains[0]]);
        let is_changed = |limit: &u32| !matches.keeps(*limit) || changes.iter().any(|(it, _)| it == limit);
        let changed: Vec<u32> =
            limits[..self.chains[draft].member_count].iter().copied().filter(is_changed).collect();
        let watched: Vec<u32> =
            chains.iter().copied().filter(|&chain| self.chains[chain].is_watched).collect();
        // Listeners are listed on the limits, and need not hear of waiters that only move.
        watched.iter().for_each(|&chain| self.set_watched(chain, false));

        let has_same_limits = self.chains[chains[0]].limits == limits;
        if let Some((link, _)) = links.filter(|_| !has_same_limits || !changes.is_empty()) {
            self.return_batches(link);
        }
        if links.is_none() {
            self.carry_over(&chains, draft, &matches, now);
        }
        let mut detached = Vec::new();
        for &chain in chains.iter().filter(|_| !has_same_limits) {
            self.detach_waiters(chain, &mut detached, now);
        }
        for (limit, change) in changes {
            self.reconfigure_with_waiters(limit, change, now);
        }
        if let Some((link, draft)) = links {
            self.take_over_link(link, draft, &matches);
        }
        for &chain in &chains {
            self.replace_limits(chain, draft, &limits, &matches);
        }
        self.requeue_waiters(detached, now);

        watched.iter().for_each(|&chain| self.set_watched(chain, true));
        changed.iter().for_each(|&member| self.announce(member, EventKind::Change));
        if changed.is_empty() && self.write_definition(&self.chains[chains[0]]) != before {
            self.announce_to_own(
                self.chains[chains[0]].home(),
                EventKind::Change,
                self.limits[limits[0]].profile.limit,
            );
        }
    }

    fn replace_limits(&mut self, index: u32, draft: u32, limits: &[u32], matches: &Matches) {
        self.end_idle_watch(index);
        let Chain { member_count, own_from, ref nested, ref bucket_units, .. } = self.chains[draft];
        let nested =
            nested.iter().map(|it| Nested { home: matches.or_kept(it.home), ..it.clone() }).collect();
        let bucket_units = bucket_units.clone();
        let spare = self.register(limits.to_vec(), member_count, own_from).0.index;
        let (new, mut old) = (mem::take(&mut self.chains[spare]), mem::take(&mut self.chains[index]));
        self.chains[index] = Chain {
            nested,
            bucket_units,
            former_costs: self.former_costs(&old, &new),
            turns: mem::take(&mut old.turns),
            last_waiter: old.last_waiter.take(),
            partition: old.partition,
            wants_keys: old.wants_keys,
            ..new
        };
        if old.partition.is_some_and(|partition| partition.place.is_some()) {
            self.join_partition(old.home(), limits);
        }
        self.chains[spare] = old;
        self.free(spare);
    }
}
