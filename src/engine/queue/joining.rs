//! Joining the queue, within its caps.

use alloc::vec::Vec;
use core::mem;

use super::waiter::{Turn, Waiter};
use crate::answer::{Reason, Status};
use crate::collections::{Lines, Place, memory};
use crate::engine::bottleneck::Bottleneck;
use crate::engine::outside::Asking;
use crate::engine::{Chain, Engine, Mode, TicketId};
use crate::keys::Seed;
use crate::limit::{Demand, Rank, Stage};
use crate::request::{Key, Request};
use crate::units::{NEVER, Nanos};

impl Engine {
    pub(in crate::engine) fn reason_not_to_wait(
        &self,
        demands: &[Demand],
        held_by: usize,
        rank: Rank,
        deadline: Nanos,
        now: Nanos,
    ) -> Option<Reason> {
        let has_room = |demand: &Demand| {
            let permits_of = |waiter: u32| {
                let mut demands = self.waiters[waiter].demands.iter();
                demands.find(|other| other.limit == demand.limit).map_or(0, |other| other.cost)
            };
            let queue = &self.limits[demand.limit].queue;
            queue.can_take(rank, demand.cost, permits_of) && memory::can_add_waiter(queue.len())
        };
        if !(0..demands.len())
            .filter(|&at| self.queues_on(demands, at, held_by))
            .all(|at| has_room(&demands[at]))
        {
            return Some(Reason::QueueFull);
        }
        // Waiters ahead may yet cancel, so only the request's own permits make a wait known.
        let too_late = |demand: &Demand| demand.applies && self.soonest(demand, now) > deadline;
        (deadline != NEVER && (deadline <= now || demands.iter().any(too_late))).then_some(Reason::Timeout)
    }

    /// Gives a request a ticket, and keeps its keys and partitions. It is in no queue yet.
    pub(in crate::engine) fn add_waiter(
        &mut self,
        chain: u32,
        demands: &[Demand],
        request: &Request,
        (mode, rank): (Mode, Rank),
        now: Nanos,
    ) -> TicketId {
        let Chain { is_routed, has_links, fair, last_waiter: earlier, .. } = self.chains[chain];
        let is_fair = fair
            || (is_routed && demands.iter().any(|demand| self.limits[demand.limit].definition.queue.fair));
        let has_outside = is_routed && self.count_outside(demands) > 0;
        let timeout = request.timeout.filter(|_| mode == Mode::Acquire);
        let ticket = self.waiters.insert(Waiter {
            chain,
            earlier,
            later: None,
            demands: demands.to_vec(),
            plan: request.plan.cloned(),
            keys: self.keys_to_keep(demands, request.key),
            #[cfg(feature = "json")]
            asked: self.note_asked(request, demands),
            keeps_limits: false,
            held_by: 0,
            is_queued: false,
            arrival: rank,
            rank,
            turn: is_fair.then(|| Turn { line: key_line(request.key, &self.seed), has_come: false }),
            since: now,
            deadline: timeout.map_or(NEVER, |timeout| now.saturating_add(timeout)),
            wake_at: NEVER,
            asking: (has_outside || has_links).then(|| Asking::new(mode, has_links)),
            answer: None,
            _to_finish: memory::Reservation::new(64 + 96 * demands.len()),
        });
        self.chains[chain].last_waiter = Some(ticket.index);
        if let Some(earlier) = earlier {
            self.waiters[earlier].later = Some(ticket.index);
        }
        for demand in demands {
            let limit = &mut self.limits[demand.limit];
            limit.pin(demand.row);
            limit.partitions.iter_mut().for_each(|table| table.unanswered += 1);
            self.note_dependent(ticket.index, demand, Lines::insert);
        }
        TicketId(ticket)
    }

    /// A breaker that opens, or a partition that is deleted, must find its waiters wherever they wait.
    pub(super) fn note_dependent(&mut self, waiter: u32, demand: &Demand, note: fn(&mut Lines, Place)) {
        let limit = &mut self.limits[demand.limit];
        if limit.is_breaker() || limit.is_table() {
            note(&mut limit.dependents, Place::at(demand.row.into(), waiter));
        }
    }

    /// Puts a waiter for which there is room in the queue.
    pub(in crate::engine) fn join_queue(
        &mut self,
        index: u32,
        demands: &mut [Demand],
        bottleneck: &Bottleneck,
        now: Nanos,
    ) {
        demands.iter_mut().for_each(|demand| demand.stage = Stage::Queued);
        let waiter = &mut self.waiters[index];
        (waiter.held_by, waiter.is_queued, waiter.wake_at) = (bottleneck.claim, true, NEVER);
        if let Some(turn) = &mut waiter.turn {
            self.chains[waiter.chain].turns.insert(waiter.arrival.place(turn.line, index));
            // One that an outside member is deciding on competes already.
            turn.has_come = waiter.asking.as_ref().is_some_and(|asking| asking.member.is_some());
        }
        self.count(index, demands, true, true);
        if self.take_turn(index) {
            self.park(index, demands, bottleneck);
        }
        self.set_timer(index);
        for at in 0..demands.len() {
            if self.queues_on(demands, at, bottleneck.claim) {
                self.drop_surplus(demands[at].limit, index, now);
            }
        }
    }

    fn drop_surplus(&mut self, limit: u32, newcomer: u32, now: Nanos) {
        while let Some(dropped) = self.limits[limit].queue.surplus().filter(|&dropped| dropped != newcomer) {
            self.with_demands(dropped, |engine, demands| {
                let bottleneck = engine.bottleneck(demands, engine.waiters[dropped].rank, now);
                engine.finish(dropped, demands, Status::Denied(Reason::Evicted), bottleneck, now);
            });
        }
    }

    /// Lends a waiter's demands to something that also changes the engine.
    #[inline]
    pub(in crate::engine) fn with_demands(&mut self, index: u32, act: impl FnOnce(&mut Self, &mut [Demand])) {
        let mut demands: Vec<Demand> = mem::take(&mut self.waiters[index].demands);
        act(self, &mut demands);
        if self.waiters[index].asking.is_some() || demands.iter().any(|demand| demand.is_dry) {
            // A peek at a store, or a key that had no room, is only previewed.
            self.end_previews(&demands);
        }
        self.waiters[index].demands = demands;
    }

    /// Whether a waiter counts against the caps of this demand: its holder's, and each chain's own.
    fn queues_on(&self, demands: &[Demand], at: usize, held_by: usize) -> bool {
        let limit = &self.limits[demands[at].limit];
        limit.has_all_waiters() || (at == held_by && limit.is_member())
    }

    /// Adds a waiter to the counts of its holder, or takes it off; and of its chains, if asked.
    pub(super) fn count(&mut self, index: u32, demands: &[Demand], joins: bool, in_chains_too: bool) {
        let Waiter { held_by, arrival, .. } = self.waiters[index];
        let (counts, permits) =
            (&mut self.limits[demands[held_by].limit].counts, u128::from(demands[held_by].cost));
        (counts.waiting, counts.queued) = if joins {
            (counts.waiting + 1, counts.queued + permits)
        } else {
            (counts.waiting - 1, counts.queued - permits)
        };
        if !joins {
            self.note_progress(demands[held_by].limit);
        }
        for (at, demand) in demands.iter().enumerate() {
            if self.queues_on(demands, at, held_by)
                && (in_chains_too || !self.limits[demand.limit].has_all_waiters())
            {
                let queue = &mut self.limits[demand.limit].queue;
                if joins {
                    queue.join(index, arrival, demand.cost);
                } else {
                    queue.leave(index, arrival, demand.cost);
                }
                // A newcomer that overfills the queue is reported once another has been dropped for it.
                if !(joins && in_chains_too && queue.surplus().is_some()) {
                    self.report_depth(demand.limit);
                }
            }
        }
    }
}

/// Which line a key has, in a fair queue or before an outside member. Keys that collide would only share their turns.
pub(in crate::engine) fn key_line(key: Key, seed: &Seed) -> u64 {
    match key {
        Key::None => 0,
        Key::One(key) | Key::Named(&[(_, key)]) => seed.hash_text(key),
        Key::Named(keys) => keys.iter().fold(0, |sum, (name, key)| {
            sum.wrapping_add((seed.hash_text(name) | 1).wrapping_mul(seed.hash_text(key)))
        }),
    }
}
