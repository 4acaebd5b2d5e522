//! What outlasts the limit that held it: a limiter's pauses, and a member's overrides.

use alloc::vec::Vec;
use core::mem;

use super::matching::{Matches, has_same_key, is_same};
use crate::collections::memory;
use crate::engine::{Chain, Engine};
use crate::error::Result;
use crate::keys::{ABSENT, Row};
use crate::plan::MemberPlan;
use crate::units::Nanos;

/// About what a key takes with an override, beside its text.
const KEY_BYTES: usize = 512;
/// About what a waiter takes for each new limit, and for its request.
const DEMAND_BYTES: usize = 256;

impl Engine {
    /// Makes sure of the memory for the keys and waiters that go to new limits.
    pub(super) fn check_memory_to_move(
        &self,
        old: &Chain,
        limits: &[u32],
        matches: &Matches,
        now: Nanos,
    ) -> Result<()> {
        let keys_of = |&index: &u32| {
            let limit = &self.limits[index];
            let paused = limit.pauses.paused_rows(now).count();
            paused + if matches.keeps(index) { 0 } else { limit.overridden_rows(now).count() }
        };
        let keys: usize = old.limits.iter().map(keys_of).sum();
        let added = limits.iter().filter(|&&limit| !matches.keeps(limit)).count();
        let waiters = core::iter::successors(old.last_waiter, |&at| self.waiters[at].earlier).count();
        let bytes =
            keys.saturating_mul(KEY_BYTES).saturating_add(waiters.saturating_mul(DEMAND_BYTES * (added + 1)));
        memory::require(old.limits == limits || memory::has_room(bytes))
    }

    pub(super) fn carry_over(&mut self, chains: &[u32], draft: u32, matches: &Matches, now: Nanos) {
        let (old, new) = (&self.chains[chains[0]], &self.chains[draft]);
        let own: Vec<u32> = new.own().iter().map(|&limit| matches.or_kept(limit)).collect();
        let (home, mut paused) = (old.home(), old.own().to_vec());
        // A chain's `resume` reaches the lock-outs of a member only while that has `blockFor`.
        let blocks = |limit: u32| self.limits[limit].definition.block_for.is_some();
        paused.extend(
            matches.0.iter().filter(|pair| blocks(pair.old) && !blocks(pair.new)).map(|pair| pair.old),
        );
        paused.retain(|limit| !own.contains(limit));

        let are_alone = old.member_count == 1 && new.member_count == 1;
        let heir_of = |&from: &u32| {
            let is_heir = |&&to: &&u32| {
                let (one, other) = (&self.limits[from], &self.limits[to]);
                (are_alone || (one.label().is_some() && is_same(one.label(), other.label())))
                    && has_same_key(one, other)
                    && matches.or_kept(to) == to
            };
            Some((from, *new.members().iter().find(is_heir).filter(|_| !matches.keeps(from))?))
        };
        for (from, to) in old.members().iter().filter_map(heir_of).collect::<Vec<_>>() {
            self.carry_overrides(from, to, now);
        }
        for pair in &matches.0 {
            // It continues the old member's usage, but a limit for a day means nothing to a month of another name.
            let (old, new) = (&self.limits[pair.old], &self.limits[pair.new]);
            let is_renamed =
                old.label().zip(new.label()).is_some_and(|(old, new)| !is_same(Some(old), Some(new)));
            if is_renamed && old.profile.period != new.profile.period {
                let rows: Vec<_> = old.overridden_rows(now).collect();
                rows.into_iter().for_each(|row| self.limits[pair.old].set_override(row, None));
            }
        }
        for from in paused {
            let to = own.iter().find(|&&to| {
                self.limits[to].is_keyed() && has_same_key(&self.limits[from], &self.limits[to])
            });
            // A limit that another limiter has too keeps its pauses.
            let is_moved = self.limits[from].users as usize == chains.len();
            self.carry_pauses(from, ((from == home).then_some(own[0]), to.copied()), is_moved, now);
        }
    }

    fn carry_pauses(
        &mut self,
        from: u32,
        (home, keyed): (Option<u32>, Option<u32>),
        is_moved: bool,
        now: Nanos,
    ) {
        if let Some(home) = home {
            let all_until = &mut self.limits[from].pauses.all_until;
            let until = if is_moved { mem::take(all_until) } else { *all_until };
            self.limits[home].pauses.all_until = self.limits[home].pauses.all_until.max(until);
        }
        let Some(to) = keyed else { return };
        for row in self.limits[from].pauses.paused_rows(now).collect::<Vec<_>>() {
            let (until, same) = (self.limits[from].pauses.of_key(row), self.same_row(from, row, to));
            self.limits[to].pauses.pause_key(same, until);
            if is_moved {
                self.limits[from].pauses.resume_key(row);
            }
        }
    }

    /// Of an override that has numbers for which the new policy has no use, the limit stays.
    fn carry_overrides(&mut self, from: u32, to: u32, now: Nanos) {
        for row in self.limits[from].overridden_rows(now).collect::<Vec<_>>() {
            let Some((plan, until)) = self.limits[from].override_of(row, now) else { continue };
            let fits = |plan: &MemberPlan| !plan.is_empty() && self.limits[to].check_plan(plan).is_ok();
            let plans = [plan.clone(), MemberPlan { limit: plan.limit, ..MemberPlan::NONE }];
            if let Some(plan) = plans.into_iter().find(fits) {
                let row = self.same_row(from, row, to);
                self.limits[to].set_override(row, Some((plan, until)));
                self.recall_plan(to, row, now);
            }
        }
    }

    /// The row of a key in another limit, which takes it even if that is full.
    fn same_row(&mut self, from: u32, row: Row, to: u32) -> Row {
        let key = self.limits[from].key_at(row);
        match self.limits[to].find(&key) {
            ABSENT => self.limits[to].insert_key(&key, &self.seed),
            row => row,
        }
    }
}
