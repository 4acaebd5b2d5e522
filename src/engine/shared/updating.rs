//! A shared limiter's part in an update. Its link stays, and takes over the members of the draft's.

use alloc::{vec, vec::Vec};
use core::mem;

use super::sending::State;
use super::{Link, Shard, StoreCall};
use crate::engine::definitions::{Match, Matches};
use crate::engine::{Chain, Engine, LimiterId};
use crate::error::{Result, error};
use crate::limit::Demand;
use crate::policy::Stored;
use crate::store::{Action, Operation, StoreReply};
use crate::units::Nanos;

impl Engine {
    /// Whether a limiter is a shared one that was made from a lone one.
    pub(in crate::engine) fn is_shared_alone(&self, chain: &Chain) -> bool {
        chain.is_stored_member || self.limits[chain.home()].link.is_some_and(|link| self.links[link].is_lone)
    }

    /// Shares a limiter with the options of another.
    pub(in crate::engine) fn distributed_like(&mut self, source: LimiterId, link: u32) -> Result<LimiterId> {
        let Link { options, store_shards, .. } = &self.links[link];
        self.share_with(source, options.clone(), *store_shards)
    }

    /// All the ids of a shared limiter that is to have these members.
    pub(in crate::engine) fn aliases(&self, link: u32, members: &[u32]) -> Result<Vec<u32>> {
        let (Link { gate, members: old, .. }, mut aliases) = (&self.links[link], Vec::new());
        for (index, chain) in self.chains_with(*gate).filter(|(_, chain)| !chain.is_stored_member) {
            if chain.home() == *gate {
                aliases.push(index);
            } else if old != members {
                return Err(error!(
                    InvalidRequest,
                    "the shared limiter is in a chain, so an update can change its numbers but not which members it has; close that first"
                ));
            }
        }
        Ok(aliases)
    }

    /// The local copy of a member goes on if that does.
    pub(in crate::engine) fn match_copies(&self, (link, draft): (u32, u32), matches: &mut Matches) {
        let (Link { members, copies, .. }, draft) = (&self.links[link], &self.links[draft]);
        for (&member, &new) in draft.members.iter().zip(&draft.copies) {
            let at = members.iter().position(|&old| old == matches.or_kept(member));
            matches.0.extend(at.map(|at| Match { old: copies[at], new }));
        }
    }

    /// The draft is left with the copies that nothing needs, and frees them.
    pub(in crate::engine) fn take_over_link(&mut self, index: u32, draft: u32, matches: &Matches) {
        let Link { definition, members, copies, is_lone, shards, .. } = &self.links[draft];
        let kept = |limits: &[u32]| limits.iter().map(|&limit| matches.or_kept(limit)).collect::<Vec<_>>();
        let (definition, members, copies) = (definition.clone(), kept(members), kept(copies));
        let (shard_count, is_lone) = (shards.len(), *is_lone);
        let mut unused = [&self.links[index].copies[..], &self.links[draft].copies[..]].concat();
        unused.retain(|copy| !copies.contains(copy));
        self.links[draft].copies = unused;

        let link = &mut self.links[index];
        let (old_members, old) = (mem::replace(&mut link.members, members.clone()), link.definition.clone());
        (link.copies, link.is_lone) = (copies, is_lone);
        // Hosts tell a changed definition by its address.
        if definition != old {
            link.definition = definition.clone();
        }
        let places: Vec<_> =
            members.iter().map(|new| old_members.iter().position(|old| old == new)).collect();
        if members != old_members {
            link.lay_out(&places, shard_count);
            self.close_lost_members(index);
        }
        for ((&member, shared), place) in members.iter().zip(&definition.limits).zip(places) {
            let limit = &mut self.limits[member];
            limit.link = Some(index);
            let (stored, _) = limit.meter.as_policy::<Stored>(0).expect("a stored limit");
            stored.expire_after = shared.rule.expire_after().unwrap_or(0);
            if place.is_some_and(|at| old.limits[at] != *shared) {
                self.forget_answers(member, false);
            }
        }
    }

    /// Closes the limiters that stand for members which a link no longer has.
    fn close_lost_members(&mut self, link: u32) {
        let Link { gate, members, .. } = &self.links[link];
        let is_lost = |chain: &Chain| chain.is_stored_member && !members.contains(&chain.limits[0]);
        let lost: Vec<u32> =
            self.chains_with(*gate).filter(|(_, chain)| is_lost(chain)).map(|it| it.0).collect();
        lost.into_iter().for_each(|chain| self.free(chain));
    }

    fn chains_with(&self, limit: u32) -> impl Iterator<Item = (u32, &Chain)> {
        let chains = self.chains.indices().map(|index| (index, &self.chains[index]));
        chains.filter(move |(_, chain)| chain.limits.contains(&limit))
    }

    /// Has a waiter give back what the old members granted it. A call that the host has taken is left to end.
    pub(in crate::engine) fn interrupt_sending(&mut self, index: u32, demands: &[Demand], now: Nanos) {
        let sending = self.sending(index);
        match sending.state {
            State::Asking(link) if sending.call.is_none() => {
                self.count_as_asking(index, demands, link, false)
            }
            _ => self.stop_sending(index, demands),
        }
        self.return_grants(index, demands, now);
    }

    /// Counts a waiter as with the store again if it has such a call, unless it is not to go on.
    pub(in crate::engine) fn await_outdated_reply(&mut self, index: u32, demands: &[Demand], goes_on: bool) {
        match self.sending(index).state {
            State::Asking(link) if goes_on => self.count_as_asking(index, demands, link, true),
            _ => self.sending(index).state = State::Idle,
        }
    }

    /// Moves on a waiter whose members have changed.
    pub(in crate::engine) fn resume_sending(&mut self, index: u32, demands: &mut [Demand], now: Nanos) {
        if self.sending(index).is_under_way() {
            return;
        } else if self.waiters[index].is_queued {
            self.set_reserving(index, demands, false);
            self.sending(index).is_impossible = false;
            return self.wake(index);
        }
        self.woken.remove(self.waiters[index].rank.place(0, index));
        let now = self.resume_plan(index, demands, now);
        self.ask_again_if_possible(index, demands, now);
    }

    /// Hands back what the store granted under the old members, and only then asks again, so that a request does not
    /// compete with itself.
    pub(super) fn take_outdated_reply(&mut self, index: u32, call: StoreCall, reply: StoreReply, now: Nanos) {
        self.undo_unwanted(call, reply);
        self.with_demands(index, |engine, demands| {
            engine.stop_sending(index, demands);
            engine.resume_sending(index, demands, now);
        });
    }
}

impl Link {
    /// Starts a new layout. `places` has each member's place in the last one.
    fn lay_out(&mut self, places: &[Option<usize>], shard_count: usize) {
        self.layout += 1;
        let unreleased: Vec<_> =
            self.shards.iter_mut().flat_map(|shard| mem::take(&mut shard.unreleased)).collect();
        if self.shards.len() != shard_count {
            // A pause of the whole name is the same in every shard, and so most often is an outage.
            self.shards = vec![Shard { asking: 0, ..self.shards.swap_remove(0) }; shard_count];
        }
        for Operation { action, keys, .. } in unreleased {
            let Action::Release { grant, charged } = action else { continue };
            let charged = places.iter().map(|&at| charged[at?]).collect();
            let keys = places.iter().map(|&at| keys[at?].clone()).collect();
            let release = Operation::new(Action::Release { grant, charged }, keys);
            if let Some(at) = release.shard(shard_count as u32) {
                self.shards[at as usize].unreleased.push(release);
            }
        }
    }
}
