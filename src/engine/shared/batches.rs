//! Taking a busy key's permits from the store many at a time, and granting them here.

use alloc::{string::String, sync::Arc, vec::Vec};

use super::sending::State;
use super::{Purpose, StoreCall, costs_of};
use crate::answer::{StoreOutcome, Token};
use crate::collections::Place;
use crate::engine::{Engine, TicketId};
use crate::keys::ABSENT;
use crate::limit::Demand;
use crate::plan::Plan;
use crate::store::{Action, Operation, Rule, StoreKey, StoreReply};
use crate::units::{MILLISECOND, Nanos};

/// A key is busy from this many requests within `keep`.
const BUSY: u32 = 4;
/// A batch takes at most one in so many of the permits left, so that other processes still find theirs.
const PART_OF_REMAINING: u64 = 4;

pub(crate) struct Batch {
    link: u32,
    /// A demand on each member, whose cost is what the batch has left of it.
    left: Vec<Demand>,
    keys: Vec<Option<StoreKey>>,
    plan: Option<Plan>,
    /// Unset while its call is under way.
    grant: Option<Arc<StoreOutcome>>,
    /// The requests that wait for that call, and how many more it has room for.
    followers: Vec<TicketId>,
    room: u64,
    until: Nanos,
}

impl Batch {
    /// Takes permits of a batch whose limiter has one member.
    pub(super) fn take_alone(&mut self, cost: u64, now: Nanos) -> Option<Arc<StoreOutcome>> {
        let grant = self.grant.as_ref().filter(|_| now < self.until)?;
        self.left[0].cost = self.left[0].cost.checked_sub(cost)?;
        Some(grant.clone())
    }
}

impl Engine {
    /// Grants a request from a batch, if it needs nothing else from outside. Returns whether it did.
    pub(in crate::engine) fn grant_from_batch(
        &mut self,
        demands: &[Demand],
        plan: Option<&Plan>,
        now: Nanos,
    ) -> bool {
        let mut links = self.links_in(demands);
        let (Some(link), None) = (links.next(), links.next()) else { return false };
        drop(links);
        let Some(outcome) = self.take_from_batch(link, demands, plan, now) else { return false };
        self.grant(demands, 0, now);
        self.answer.store = Some(outcome);
        true
    }

    /// Has a waiter draw on a batch, wait for one or ask for one. Returns false if it must go to the store alone.
    pub(super) fn use_batch(&mut self, index: u32, demands: &mut [Demand], link: u32, now: Nanos) -> bool {
        let Some(batching) = self.links[link].options.batching else { return false };
        let plan = self.waiters[index].plan.clone();
        if let Some(outcome) = self.take_from_batch(link, demands, plan.as_ref(), now) {
            self.pass(index, demands, (link, Some(outcome.grants[0].token.clone())), now);
            return true;
        }
        let own = self.demands_on(link, demands);
        let (limit, row) = self.anchor(link, demands);
        let traffic = self.known(limit, row).count_request(batching.keep, now);
        // A dry run must judge each request by itself.
        if core::mem::take(&mut self.sending(index).skips_batches)
            || own.iter().any(|it| it.is_dry || (it.applies && it.cost == 0))
        {
            return false;
        }
        if self.shard(link, demands).failure.is_some()
            || demands.iter().any(|it| self.is_known_paused(it, now))
        {
            return false;
        }
        let current = self.known(limit, row).batch;
        let batch = match current {
            Some(batch) if self.batches[batch].grant.is_none() => batch,
            spent => {
                spent.into_iter().for_each(|spent| self.end_batch(spent, false));
                let room_in = |demand: &Demand| {
                    let limit = &self.limits[demand.limit];
                    let is_known = limit.known(demand.row).is_some_and(|known| known.answer.is_some());
                    let spare =
                        if is_known { limit.usage(demand.row, now).remaining / PART_OF_REMAINING } else { 0 };
                    spare.min(batching.size).checked_div(demand.cost).unwrap_or(u64::MAX)
                };
                let requests = own.iter().map(room_in).fold(u64::from(traffic), u64::min);
                if traffic < BUSY || requests < 2 {
                    return false;
                }
                let batch = self.ask_for_batch(index, link, &own, requests, now);
                self.known(limit, row).batch = Some(batch);
                batch
            }
        };
        let (ticket, batch) = (TicketId(self.waiters.handle(index)), &mut self.batches[batch]);
        if batch.room == 0 || batch.left.iter().zip(&own).any(|(left, demand)| left.row != demand.row) {
            return false;
        }
        batch.room -= 1;
        batch.followers.push(ticket);
        self.sending(index).state = State::Following(false);
        true
    }

    fn ask_for_batch(&mut self, index: u32, link: u32, own: &[Demand], requests: u64, now: Nanos) -> u32 {
        let left: Vec<_> =
            own.iter().map(|demand| Demand { cost: demand.cost * requests, ..*demand }).collect();
        left.iter().for_each(|demand| self.limits[demand.limit].pin(demand.row));
        let keys = self.store_keys(link, own);
        let operation =
            Operation::new(Action::Decide { costs: costs_of(&left), within: 0, blocks: false }, keys.clone());
        let plan = self.waiters[index].plan.clone();
        let operation = Operation { plans: self.store_plans(own, plan.as_ref(), now), ..operation };
        let batch =
            Batch { link, left, keys, plan, grant: None, followers: Vec::new(), room: requests, until: 0 };
        let batch = self.batches.insert(batch);
        self.links[link].batches.insert(Place::at(0, batch.index));
        let call = self.new_call(link, operation, Purpose::Batch(batch));
        // The caller that carries it may go without a word, and must not strand the others.
        self.set_batch_timer(batch.index, now + 2 * call.timeout);
        self.sending(index).call = Some(call);
        self.announce_ticket(index);
        batch.index
    }

    pub(super) fn fill_batch(&mut self, index: u32, call: StoreCall, reply: StoreReply, now: Nanos) {
        let Batch { link, ref left, .. } = self.batches[index];
        let mut until = now + self.links[link].options.batching.map_or(0, |batching| batching.keep);
        for (at, (demand, reading)) in left.clone().iter().zip(reply.readings.iter().flatten()).enumerate() {
            let mut reading = *reading;
            let unused = if reply.grant.is_some() { demand.cost } else { 0 };
            (reading.remaining, reading.used) =
                (reading.remaining + unused, reading.used.map(|it| it.saturating_sub(unused)));
            self.note_reading(demand, &reading, false, now);
            if demand.applies && matches!(call.definition.limits[at].rule, Rule::FixedWindow { .. }) {
                // The store read its clock after the call was sent, and has rounded up.
                until = until.min(call.sent_at.saturating_add(reading.reset).saturating_sub(MILLISECOND));
            }
        }
        let (grant, batch) =
            (reply.grant.map(|grant| self.store_grant(link, Token::Store(grant.into()))), self.next_serial());
        self.batches[index].grant =
            grant.map(|grant| Arc::new(StoreOutcome { grants: alloc::vec![grant], error: None, batch }));
        if self.batches[index].grant.is_none()
            || until <= now
            || call.definition != self.links[link].definition
        {
            return self.end_batch(index, true);
        }
        self.set_batch_timer(index, until);
        self.resume_followers(index, false);
    }

    fn take_from_batch(
        &mut self,
        link: u32,
        demands: &[Demand],
        plan: Option<&Plan>,
        now: Nanos,
    ) -> Option<Arc<StoreOutcome>> {
        let batching = self.links[link].options.batching?;
        let (limit, row) = self.anchor(link, demands);
        let index = self.limits[limit].known(row)?.batch?;
        let batch = &mut self.batches[index];
        let outcome = batch.grant.clone().filter(|_| now < batch.until && batch.plan.as_ref() == plan)?;
        let demand_for = |left: &Demand| demands.iter().find(|demand| demand.limit == left.limit);
        let fits = |left: &Demand| {
            demand_for(left)
                .is_some_and(|it| it.row == left.row && (!it.applies || it.cost.max(1) <= left.cost))
        };
        if !batch.left.iter().all(fits) {
            return None;
        }
        for at in 0..batch.left.len() {
            let left = &mut self.batches[index].left[at];
            let Demand { limit, row, cost, .. } = *demand_for(left)?;
            left.cost -= cost;
            self.known(limit, row).note_batch_use(cost);
        }
        self.known(limit, row).count_request(batching.keep, now);
        Some(outcome)
    }

    /// The member and row under which a request's batch is found.
    fn anchor(&self, link: u32, demands: &[Demand]) -> (u32, u32) {
        let members = &self.links[link].members;
        let limit = *members.iter().find(|&&member| self.limits[member].is_keyed()).unwrap_or(&members[0]);
        (limit, demands.iter().find(|demand| demand.limit == limit).map_or(ABSENT, |demand| demand.row))
    }

    /// Refunds what a batch has left. Those that wait for it ask again, alone if it `has_failed`.
    pub(super) fn end_batch(&mut self, index: u32, has_failed: bool) {
        self.resume_followers(index, has_failed);
        let Some(Batch { link, left, keys, grant, until, .. }) = self.batches.remove(index) else { return };
        self.batch_timers.remove(Place::at(until, index));
        self.links[link].batches.remove(Place::at(0, index));
        let (limit, row) = self.anchor(link, &left);
        self.known(limit, row).batch = None;
        left.iter().for_each(|demand| self.limits[demand.limit].unpin(demand.row));
        if let Some(Token::Store(grant)) = grant.as_ref().map(|outcome| &outcome.grants[0].token)
            && left.iter().any(|demand| demand.cost > 0)
        {
            left.iter().for_each(|demand| self.known(demand.limit, demand.row).note_batch_use(demand.cost));
            let action = Action::Refund { grant: String::from(&**grant), charged: costs_of(&left) };
            self.tell_store(link, Operation::new(action, keys));
        }
    }

    fn resume_followers(&mut self, batch: u32, alone: bool) {
        for ticket in core::mem::take(&mut self.batches[batch].followers) {
            let sending = self.waiters.get(ticket.0).and_then(|waiter| waiter.sending());
            if sending.is_some_and(|sending| sending.state == State::Following(false)) {
                let sending = self.sending(ticket.0.index);
                (sending.state, sending.skips_batches, sending.call) = (State::Following(true), alone, None);
                self.wake(ticket.0.index);
            }
        }
    }

    /// Ends all of a link's batches, as before a change that they would not see.
    pub(in crate::engine) fn return_batches(&mut self, link: u32) {
        while let Some(batch) = self.links[link].batches.first() {
            self.end_batch(batch.occupant, false);
        }
    }

    pub(in crate::engine) fn end_expired_batches(&mut self, now: Nanos) {
        while let Some(timer) = self.batch_timers.first().filter(|timer| timer.line <= now) {
            self.end_batch(timer.occupant, true);
        }
    }

    fn set_batch_timer(&mut self, index: u32, until: Nanos) {
        self.batch_timers.remove(Place::at(core::mem::replace(&mut self.batches[index].until, until), index));
        self.batch_timers.insert(Place::at(until, index));
        self.quiet_until = self.quiet_until.min(until);
    }
}
