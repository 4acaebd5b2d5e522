//! When the store fails: sparing it calls, and answering by `onError`.

use alloc::vec::Vec;

use super::{Purpose, StoreCall, local_key};
use crate::answer::{Reason, Status, Token};
use crate::calendar::Period;
use crate::collections::Inlined;
use crate::definition::{OnError, Role, Sharing};
use crate::engine::Engine;
use crate::error::Result;
use crate::keys::{ABSENT, Row};
use crate::limit::{Demand, Limit, Rank, Scope, Stage, charge_chain};
use crate::options::{Options, scale};
use crate::plan::MemberPlan;
use crate::policy::{Kind, Stamp};
use crate::store::{
    Action, Operation, Rule, SharedDefinition, SharedLimit, StoreKey, StoreReading, StoreReply,
};
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{MILLISECOND, NEVER, Nanos, SECOND};

/// How often a store that has failed is tried again. For an overloaded one that doubles, up to the second figure.
const RETRY: [Nanos; 2] = [250 * MILLISECOND, 4 * SECOND];

/// The options that a local copy has as its member does.
const COPIED: [&str; 4] = ["by", "unit", "keys.max", "keys.whenFull"];

impl Engine {
    /// Notes that the store has answered, which ends an outage.
    pub(super) fn note_reply(&mut self, index: u32, call: &StoreCall, reply: &StoreReply, now: Nanos) {
        let link = &mut self.links[index];
        if let (Action::Decide { .. }, Purpose::Request(..)) = (&call.operation.action, call.purpose) {
            let took = now.saturating_sub(call.sent_at);
            link.round_trip = Some(link.round_trip.map_or(took, |usual| (3 * usual + took) / 4));
            let holds = link.definition.has_holds();
            link.can_reserve = reply.delay.is_some() && !holds;
        }
        let Some(at) = call.operation.shard(link.shards.len() as u32) else { return };
        let (gate, shard) = (link.gate, &mut link.shards[at as usize]);
        if shard.failure.take().is_some() {
            (shard.back_off, shard.retry_at) = (None, 0);
            for operation in core::mem::take(&mut shard.unreleased) {
                let call = self.new_call(index, operation, Purpose::Other);
                self.store_calls.push_back(StoreCall { is_repeat: true, ..call });
            }
            self.wake_line(gate, at);
        }
    }

    /// A failure that no retry cures may be of one key's state alone, and so holds up no other request.
    pub(super) fn note_failure(&mut self, link: u32, operation: &Operation, error: &StoreError, now: Nanos) {
        let shards = &mut self.links[link].shards;
        let Some(at) = operation.shard(shards.len() as u32) else { return };
        let shard = &mut shards[at as usize];
        if !error.kind.can_pass() {
            return;
        }
        let (is_new, is_probe) = (shard.failure.is_none(), now >= shard.retry_at);
        shard.back_off = match error.kind {
            StoreErrorKind::Timeout | StoreErrorKind::Overloaded => shard.back_off.or(Some(RETRY[0])),
            _ => shard.back_off,
        };
        shard.failure = Some(error.clone());
        if is_new || is_probe {
            shard.retry_at = now + shard.back_off.unwrap_or(RETRY[0]);
        }
    }

    /// The failure with which to answer at once, unless this request is to try the store.
    pub(super) fn spare_shard(&mut self, link: u32, demands: &[Demand], now: Nanos) -> Option<StoreError> {
        let at = self.shard_at(link, demands);
        let shard = &mut self.links[link].shards[at];
        let (failure, back_off) = (shard.failure.as_ref()?, shard.back_off.as_mut()?);
        if now < shard.retry_at {
            return Some(failure.clone());
        }
        if failure.kind == StoreErrorKind::Overloaded {
            *back_off = RETRY[1].min(2 * *back_off);
        }
        shard.retry_at = now + *back_off;
        let failure = failure.clone();
        // As the probe, a waiter would hold up its line for a whole timeout, where the local copy can serve it.
        if self.links[link].options.on_error != OnError::Local || demands[0].stage != Stage::Queued {
            return None;
        }
        let keys = self.store_keys(link, &self.demands_on(link, demands));
        self.tell_store(link, Operation::new(Action::Statistics, keys));
        Some(failure)
    }

    /// Answers a waiter in the store's stead. Returns whether that lets it through.
    pub(super) fn fall_back(
        &mut self,
        index: u32,
        demands: &mut [Demand],
        link: u32,
        error: StoreError,
        now: Nanos,
    ) -> bool {
        let can_wait = error.kind.can_pass() && demands[0].stage.may_wait();
        let sending = self.sending(index);
        sending.error = Some(error);
        let (is_peek, is_attempt) = (sending.is_peek, sending.is_attempt);
        if sending.is_impossible {
            self.deny_as_impossible(index, demands, now);
            return false;
        }
        match self.links[link].options.on_error {
            OnError::Allow => self.pass(index, demands, (link, None), now),
            OnError::Local => {
                let (reply, token) = self.decide_locally(link, demands, (!is_peek, is_attempt), now);
                let is_granted = token.is_some();
                self.take_decision(index, demands, (link, None), &reply, token, now);
                return is_granted;
            }
            OnError::Wait if can_wait => {
                let retry_at = self.shard(link, demands).retry_at;
                self.step_back(index, demands, self.at_gate(link, demands, Reason::Limited, retry_at), now);
            }
            OnError::Wait | OnError::Deny => {
                let bottleneck = self.at_gate(link, demands, Reason::StoreError, NEVER);
                self.finish(index, demands, Status::Denied(Reason::StoreError), Some(bottleneck), now);
            }
        }
        self.links[link].options.on_error == OnError::Allow
    }

    pub(super) fn available_without_store(&self, link: u32, keys: &[Option<StoreKey>], now: Nanos) -> u64 {
        let link = &self.links[link];
        let left = |(at, key): (usize, &Option<_>)| {
            let (member, key) = (&self.limits[link.members[at]], key.as_ref().map(local_key));
            let row = |limit: &Limit| key.map_or(ABSENT, |key| limit.find(key));
            match link.options.on_error {
                OnError::Local => {
                    let copy = &self.limits[link.copies[at]];
                    copy.usage(row(copy), now.max(copy.latest))
                        .remaining
                        .min(member.usage(row(member), now).remaining)
                }
                OnError::Allow => member.profile.capacity,
                OnError::Wait | OnError::Deny => 0,
            }
        };
        keys.iter().enumerate().map(left).min().unwrap_or(0)
    }

    /// Has the local copy answer as a store would.
    fn decide_locally(
        &mut self,
        link: u32,
        demands: &[Demand],
        (charges, blocks): (bool, bool),
        now: Nanos,
    ) -> (StoreReply, Option<Token>) {
        let own = self.demands_on(link, demands);
        let paused = self.shard(link, demands).paused_until.saturating_sub(now);
        let copied: Vec<Demand> =
            (0..own.len()).map(|at| self.copy_demand(link, at, &own[at], now)).collect();
        let read = |engine: &Self| -> Vec<_> {
            own.iter().zip(&copied).map(|(own, copy)| Some(engine.local_reading(own, copy, now))).collect()
        };
        let mut readings = read(self);
        let passes = paused == 0 && readings.iter().flatten().all(|it| it.wait == 0 && it.reason.is_none());
        let serial = self.next_serial();
        let would_deny: Vec<bool> =
            copied.iter().map(|it| passes && self.limits[it.limit].would_deny(it, now)).collect();
        if passes && charges {
            charge_chain(&mut Inlined(&mut self.limits), &copied, (serial, 0), now, &mut self.answer);
            readings = read(self);
        } else if blocks && paused == 0 && readings.iter().flatten().all(|it| it.reason.is_none()) {
            copied.iter().for_each(|demand| block_copy(&mut self.limits[demand.limit], demand, now));
            readings = read(self).into_iter().map(|it| Some(StoreReading { reason: None, ..it? })).collect();
        }
        readings
            .iter_mut()
            .flatten()
            .zip(would_deny)
            .for_each(|(reading, would_deny)| reading.would_deny = would_deny);
        (StoreReply { paused, readings, ..StoreReply::default() }, passes.then_some(Token::Local(serial)))
    }

    /// A demand on a member's copy, which first takes in what the store last said of the key.
    fn copy_demand(&mut self, link: u32, at: usize, demand: &Demand, now: Nanos) -> Demand {
        let (index, share) = (self.links[link].copies[at], self.links[link].options.local_share);
        let member = &self.limits[demand.limit];
        let (key, left) = (member.key_at(demand.row), scale(member.usage(demand.row, now).remaining, share));
        let last = member.known(demand.row).and_then(|known| known.answer);
        let mut row = self.limits[index].find(&key);
        if row == ABSENT && self.limits[index].has_room_for_key(now) {
            row = self.add_key(index, &key, now).unwrap_or(ABSENT);
        }
        let (plan, serial) = (self.plan_of_copy(demand, share), self.next_serial());
        let copy = &mut self.limits[index];
        if row != ABSENT {
            copy.follow_plan(row, &plan, &self.zones, now, serial);
        }
        let stamp = copy.touch(now, serial);
        let news = last.filter(|last| !last.is_copied && row != ABSENT);
        if copy.profile.rule == "concurrency" && row != ABSENT {
            self.copy_slots((index, row), demand, news.map(|_| left), stamp);
        } else if let Some(last) = news.filter(|last| last.fresh_at > now) {
            let excess = copy.meter.usage(row, stamp.now).remaining.saturating_sub(left);
            let rule = self.links[link].definition.limits[at].rule;
            if matches!(rule, Rule::Counter | Rule::FixedWindow { from_first_hit: true }) {
                let used = (copy.meter.usage(row, stamp.now).used + excess).max(scale(last.used, share));
                // Only the counter's open window can have another length than its plan gives.
                let rest = Period { length: last.fresh_at - now, months: 0 };
                let opening =
                    MemberPlan { per: (rule == Rule::Counter).then_some(rest).or(plan.per), ..plan.clone() };
                copy.meter.forget(row);
                copy.follow_plan(row, &opening, &self.zones, now, serial);
                let opened = last.fresh_at.saturating_sub(copy.profile_of(row).period.unwrap_or(0));
                // The count itself, as a ration would hold only under this plan.
                copy.meter.debit(row, used, 0, Stamp { now: opened, ..stamp });
                copy.follow_plan(row, &plan, &self.zones, now, serial);
            } else if copy.profile.rule != "token-bucket" {
                // A charge made now would outlast the store's own.
                copy.pauses.tighten_ration(row, left, now, last.fresh_at - now);
            } else if excess > 0 {
                copy.meter.debit(row, excess, 0, stamp);
            }
        }
        // A cost that the whole limit could admit takes all of the share, rather than never passing.
        let is_too_large = demand.cost > self.limits[demand.limit].profile_of(demand.row).capacity;
        let capacity = if is_too_large { u64::MAX } else { self.limits[index].profile_of(row).capacity };
        let cost = Some(demand.cost.min(capacity)).filter(|_| demand.applies && row != ABSENT);
        Demand::new(index, row, cost, Scope::Everyone)
    }

    /// This process's share of the numbers that a key is known to have.
    fn plan_of_copy(&self, demand: &Demand, share: u64) -> MemberPlan {
        let limit = &self.limits[demand.limit];
        let Some(known) = limit.known(demand.row).and_then(|known| known.plan.as_ref()) else {
            return MemberPlan::NONE;
        };
        // Of an override's period only the length is known.
        let planned = known.plan.per.or_else(|| limit.meter.numbers()?.as_plan().per);
        let per = known
            .period
            .map(|length| planned.filter(|per| per.length == length).unwrap_or(Period { length, months: 0 }));
        let burst = (limit.profile.rule == "token-bucket").then(|| part_of(known.capacity, share));
        MemberPlan { limit: Some(part_of(known.limit, share)), burst, per, ..known.plan.clone() }
    }

    /// Has the copy hold the slots that the store had given out. `left` is what it had free, if that is news.
    fn copy_slots(&mut self, (copy, row): (u32, Row), demand: &Demand, left: Option<u64>, stamp: Stamp) {
        let (serial, held, released) = self.known(demand.limit, demand.row).copied_slots;
        if left.is_none() && released == 0 {
            return;
        }
        let meter = &mut self.limits[copy].meter;
        meter.release(row, serial, stamp.now);
        let free = meter.usage(row, stamp.now).remaining;
        let held = left.map_or(held.saturating_sub(released).min(free), |left| free.saturating_sub(left));
        if held > 0 {
            let hold = [Demand::new(copy, row, Some(held), Scope::Everyone)];
            charge_chain(
                &mut Inlined(&mut self.limits),
                &hold,
                (stamp.serial, 0),
                stamp.now,
                &mut self.answer,
            );
        }
        self.known(demand.limit, demand.row).copied_slots = (stamp.serial, held, 0);
    }

    fn local_reading(&self, own: &Demand, demand: &Demand, now: Nanos) -> StoreReading {
        let copy = &self.limits[demand.limit];
        let paused_until = self.limits[own.limit].known(own.row).map_or(0, |known| known.paused_until());
        let paused_until = paused_until.max(copy.pauses.of_key(demand.row));
        let obstacle = copy.obstacle(demand.row, demand.cost, Rank::FIRST, now).filter(|_| demand.applies);
        let usage = copy.usage(demand.row, now);
        let fresh_at = usage.fresh_at.max(copy.pauses.ration_of(demand.row).1);
        StoreReading {
            remaining: usage.remaining,
            reset: fresh_at.saturating_sub(now),
            wait: obstacle.map_or(0, |obstacle| obstacle.until).max(paused_until).saturating_sub(now),
            reason: match demand.row {
                ABSENT => Some(Reason::KeysFull),
                _ => (paused_until > now).then_some(Reason::Paused),
            },
            ..StoreReading::default()
        }
    }

    pub(super) fn retune_copies(
        &mut self,
        link: u32,
        definition: &SharedDefinition,
        now: Nanos,
    ) -> Result<()> {
        for (at, copy) in self.links[link].copies.clone().into_iter().enumerate() {
            let (_, numbers) = share_of(&definition.limits[at], self.links[link].options.local_share);
            let kept =
                |name| self.limits[copy].definition.options.get(name).map(|value| (name, value.clone()));
            let options =
                COPIED.into_iter().filter_map(kept).fold(numbers, |all, (name, value)| all.with(name, value));
            let (mut change, serial) = (self.limits[copy].prepare_whole(options)?, self.next_serial());
            change.find_offsets(&self.zones, now)?;
            self.limits[copy].reconfigure(change, now, serial);
        }
        Ok(())
    }
}

/// Starts a copy's lock-out. Its ration stands for what the key has used in the store, so the end of that counts too.
fn block_copy(copy: &mut Limit, demand: &Demand, now: Nanos) {
    let is_spent = demand.applies && copy.pauses.rationed_until(demand.row, demand.cost.max(1)) > now;
    match copy.definition.block_for {
        Some(span) if is_spent && copy.definition.is_enforced => {
            copy.pauses.pause_key(demand.row, now + span)
        }
        _ => _ = copy.block(demand, now),
    }
}

/// A limit in memory for each member, if `onError` calls for that.
pub(super) fn build_copies(
    members: &[Limit],
    definition: &SharedDefinition,
    sharing: &Sharing,
) -> Result<Vec<Limit>> {
    let build = |(member, shared): (&Limit, _)| {
        let (kind, mut options) = share_of(shared, sharing.local_share);
        for name in COPIED {
            member
                .definition
                .options
                .get(name)
                .into_iter()
                .for_each(|value| options.set(name, value.clone()));
        }
        Limit::new(Role::Member(kind), options)
    };
    members.iter().zip(&definition.limits).filter(|_| sharing.on_error == OnError::Local).map(build).collect()
}

fn share_of(shared: &SharedLimit, share: u64) -> (Kind, Options) {
    let part = |count: u64| part_of(count, share);
    let rule = match shared.rule {
        Rule::TokenBucket { burst, initial } => {
            Rule::TokenBucket { burst: part(burst), initial: initial.map(part) }
        }
        rule => rule,
    };
    SharedLimit {
        limit: part(shared.limit),
        rule,
        stated_burst: shared.stated_burst.map(part),
        ..shared.clone()
    }
    .policy()
}

fn part_of(count: u64, share: u64) -> u64 {
    scale(count, share).max(1).min(count)
}
