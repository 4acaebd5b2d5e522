//! Whether a call that blocks its thread's event loop waits for something that only that loop can free.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;
use paceline::{Key, LimiterId, MemberId, Request};

use crate::figures::Figures;
use crate::owner::Owner;
use crate::state::{Held, State};

/// Enough of a request's keys to tell whose slots it has.
pub enum KeyHashes {
    One(u64),
    Each(Box<[u64]>),
}

fn hash(key: &str) -> u64 {
    FixedState::default().hash_one(key)
}

impl KeyHashes {
    pub fn of(key: Key) -> Self {
        match key {
            Key::One(key) => Self::One(hash(key)),
            Key::Named(keys) => Self::Each(keys.iter().map(|(_, key)| hash(key)).collect()),
            _ => Self::Each(Box::default()),
        }
    }

    fn has(&self, key: &str) -> bool {
        match self {
            Self::One(one) => *one == hash(key),
            Self::Each(each) => each.contains(&hash(key)),
        }
    }
}

impl State {
    /// `refusal` is what a peek at the request gave. A no holds only for now, as other threads move on.
    pub fn would_deadlock(
        &mut self,
        limiter: LimiterId,
        request: &Request,
        refusal: &Figures,
        has_stores: bool,
    ) -> paceline::Result<bool> {
        let has_own_members = !self.engine.outside_members(limiter, request.key)?.is_empty();
        let lacking = match has_stores {
            true => self.holders_of_shared_slots(limiter, refusal),
            false => self.holders_of_lacking_slots(limiter, request)?,
        };
        let (mine, thread): (HashSet<_>, _) = (self.members(limiter).collect(), Owner::this_thread().thread);
        let competes = |other| other == limiter || self.members(other).any(|member| mine.contains(&member));
        let rivals: Vec<_> = self.waiters.iter().filter(|waiter| competes(waiter.limiter)).collect();
        let is_behind_own_task =
            rivals.iter().any(|rival| rival.owner.thread == thread && rival.owner.task.is_some());

        // A thread that is blocked in the same queue runs none of its tasks either.
        let sleepers = rivals.iter().filter(|rival| rival.owner.task.is_none() && rival.wake.is_some());
        let blocked: HashSet<_> = sleepers.map(|rival| rival.owner.thread).collect();
        let is_stuck = |owner: &Owner| {
            owner.thread == thread || (owner.task.is_some() && blocked.contains(&owner.thread))
        };
        if has_own_members {
            // A task asks members of one's own itself, so it cannot be served while its loop is blocked.
            if is_behind_own_task {
                return Ok(true);
            }
        } else if rivals.iter().any(|rival| rival.wake.is_none() && !is_stuck(&rival.owner)) {
            // It has been woken, perhaps with a slot that it will give back.
            return Ok(false);
        }

        // With no holder here, the slot may be with a task that has yet to wake.
        let are_stuck = |holders: &[Owner]| {
            (holders.iter().any(|holder| holder.thread == thread) || (is_behind_own_task && refusal.holds()))
                && holders.iter().all(is_stuck)
        };
        let in_engine = self.held.values().filter_map(|held| Some((held.limiter, held.owner?)));
        let all = in_engine.chain(self.runs.with_own_slots()).filter(|&(other, _)| competes(other));
        let all: Vec<_> = all.map(|(_, owner)| owner).collect();
        Ok(lacking.is_some_and(|holders| are_stuck(&holders))
            || (refusal.retry_after.is_none() && are_stuck(&all)))
    }

    fn members(&self, limiter: LimiterId) -> impl Iterator<Item = MemberId> {
        self.engine.members(limiter).into_iter().flatten().map(|member| member.id)
    }

    /// Those who have the slots that a store has refused, unless other processes must have some of them.
    fn holders_of_shared_slots(&self, limiter: LimiterId, refusal: &Figures) -> Option<Vec<Owner>> {
        let mine: HashSet<_> = self.members(limiter).collect();
        let competes = |held: &&Held| self.members(held.limiter).any(|member| mine.contains(&member));
        let holders: Vec<_> = self.held.values().filter(competes).filter_map(|held| held.owner).collect();
        let lacks_slots = refusal.labels.get(refusal.decisive).is_some_and(|label| label.holds);
        (lacks_slots && holders.len() as u64 >= refusal.reading().limit).then_some(holders)
    }

    /// If a built-in member has too few slots for the request, those who have that member's slots for its key.
    fn holders_of_lacking_slots(
        &mut self,
        limiter: LimiterId,
        request: &Request,
    ) -> paceline::Result<Option<Vec<Owner>>> {
        let answer = self.engine.peek(limiter, request, self.now)?;
        let id = answer
            .members
            .get(answer.decisive)
            .copied()
            .or_else(|| self.members(limiter).nth(answer.decisive));
        let member = id.and_then(|id| self.engine.describe(id));
        let Some(member) = member.filter(|member| member.holds && !answer.is_granted()) else {
            return Ok(None);
        };
        let key = member.by.as_deref().and_then(|by| match request.key {
            Key::One(key) => Some(key),
            Key::Named(keys) => keys.iter().find(|(name, _)| *name == by).map(|(_, key)| *key),
            _ => None,
        });
        let has_slot = |held: &&Held| {
            key.is_none_or(|key| held.keys.has(key))
                && (held.lease.members.contains(&member.id)
                    || self.members(held.limiter).any(|id| id == member.id))
        };
        let holders: Vec<_> = self.held.values().filter(has_slot).filter_map(|held| held.owner).collect();
        // A hint for slots that are all taken is the time until one expires, though its work may go on.
        let is_full = member.period.is_none() && holders.len() as u64 >= answer.reading().limit;
        Ok((answer.retry_after.is_none() || is_full).then_some(holders))
    }
}
