//! When the store fails: sparing it calls, and answering by `onError`.

use super::{Purpose, StoreCall, local_key};
use crate::answer::{Reason, Status};
use crate::definition::OnError;
use crate::engine::Engine;
use crate::keys::ABSENT;
use crate::limit::{Demand, Limit, Stage};
use crate::store::{Action, Operation, StoreKey, StoreReply};
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{MILLISECOND, NEVER, Nanos, SECOND};

/// How often a store that has failed is tried again. For an overloaded one that doubles, up to the second figure.
const RETRY: [Nanos; 2] = [250 * MILLISECOND, 4 * SECOND];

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
}
