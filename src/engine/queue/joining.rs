//! Joining the queue, within its caps.

use alloc::vec::Vec;
use core::mem;

use super::waiter::{Turn, Waiter};
use crate::answer::{Reason, Status};
use crate::collections::memory;
use crate::definition::Role;
use crate::engine::chain::Demand;
use crate::engine::deciding::Bottleneck;
use crate::engine::{Engine, TicketId};
use crate::keys::Seed;
use crate::limit::Rank;
use crate::request::{Key, Request};
use crate::units::{NEVER, Nanos};

impl Engine {
    pub(in crate::engine) fn reason_not_to_wait(
        &self,
        demands: &[Demand],
        bottleneck: &Bottleneck,
        rank: Rank,
        timeout: Option<Nanos>,
        now: Nanos,
    ) -> Option<Reason> {
        let has_room = |demand: &Demand| {
            let permits_of = |waiter: u32| {
                self.waiters[waiter]
                    .demands
                    .iter()
                    .find(|other| other.limit == demand.limit)
                    .map_or(0, |other| other.cost)
            };
            let queue = &self.limits[demand.limit].queue;
            queue.can_take(rank, demand.cost, permits_of) && memory::can_add_to(queue.len())
        };
        if !(0..demands.len())
            .filter(|&index| self.queues_on(demands, index, bottleneck.claim))
            .all(|index| has_room(&demands[index]))
        {
            return Some(Reason::QueueFull);
        }
        // Waiters ahead may yet cancel, so only the request's own permits make a wait known.
        let deadline = now.saturating_add(timeout?);
        let too_late = |demand: &Demand| {
            demand.applies && self.limits[demand.limit].soonest(demand.row, demand.cost, now) > deadline
        };
        (deadline == now || demands.iter().any(too_late)).then_some(Reason::Timeout)
    }

    pub(in crate::engine) fn enqueue(
        &mut self,
        chain: u32,
        demands: &[Demand],
        request: &Request,
        rank: Rank,
        bottleneck: &Bottleneck,
        now: Nanos,
    ) -> TicketId {
        let turn = self.chains[chain]
            .fair
            .then(|| Turn { line: turn_line(request.key, &self.seed), has_come: false });
        let ticket = self.waiters.insert(Waiter {
            chain,
            demands: Vec::new(),
            held_by: bottleneck.claim,
            arrival: rank,
            rank,
            turn,
            since: now,
            deadline: request.timeout.map_or(NEVER, |timeout| now.saturating_add(timeout)),
            wake_at: NEVER,
            answer: None,
            _to_finish: memory::Promise::new(32 + 96 * demands.len()),
        });
        let (index, mut demands) = (ticket.index, demands.to_vec());
        demands.iter().for_each(|demand| self.limits[demand.limit].pin(demand.row));
        self.chains[chain].tickets += 1;
        if let Some(turn) = turn {
            self.chains[chain].turns.insert(rank.place(turn.line, index));
        }
        self.count(index, &demands, true, true);
        if self.take_turn(index) {
            self.park(index, &mut demands, bottleneck);
        }
        self.set_timer(index);
        let crowded: Vec<u32> = demands
            .iter()
            .map(|demand| demand.limit)
            .filter(|&limit| self.limits[limit].queue.surplus().is_some())
            .collect();
        self.waiters[index].demands = demands;
        for limit in crowded {
            self.drop_surplus(limit, index, now);
        }
        TicketId(ticket)
    }

    fn drop_surplus(&mut self, limit: u32, newcomer: u32, now: Nanos) {
        let Waiter { demands, held_by, .. } = &self.waiters[newcomer];
        let joined = (0..demands.len())
            .any(|index| demands[index].limit == limit && self.queues_on(demands, index, *held_by));
        while let Some(dropped) =
            self.limits[limit].queue.surplus().filter(|&dropped| joined && dropped != newcomer)
        {
            let demands = mem::take(&mut self.waiters[dropped].demands);
            let bottleneck = self.bottleneck(&demands, self.waiters[dropped].rank, now);
            self.finish(dropped, demands, Status::Denied(Reason::Evicted), bottleneck, now);
        }
    }

    /// Whether a waiter counts against the caps of this demand: its holder's, and each chain's own.
    fn queues_on(&self, demands: &[Demand], index: usize, held_by: usize) -> bool {
        match self.limits[demands[index].limit].definition.role {
            Role::Member(_) => index == held_by,
            Role::Chain => true,
            Role::KeyPauses => false,
        }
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
        for (at, demand) in demands.iter().enumerate() {
            if self.queues_on(demands, at, held_by) && (in_chains_too || !self.limits[demand.limit].is_gate())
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

/// Which line of a fair queue a key has. Keys that collide would only share their turns.
fn turn_line(key: Key, seed: &Seed) -> u64 {
    match key {
        Key::None => 0,
        Key::One(key) | Key::Named(&[(_, key)]) => seed.hash_text(key),
        Key::Named(keys) => keys.iter().fold(0, |sum, (name, key)| {
            sum.wrapping_add((seed.hash_text(name) | 1).wrapping_mul(seed.hash_text(key)))
        }),
    }
}
