//! Moving waiters to the limits of a new definition. Each keeps its rank, its deadline and its claims.

use alloc::{boxed::Box, vec::Vec};
use core::mem;

use super::Waiter;
use super::asked::{Asked, KeptRequest};
use crate::answer::{Reason, Status};
use crate::collections::Lines;
use crate::engine::Engine;
use crate::engine::checks::{Readers, indices_of};
use crate::engine::route::scope_of;
use crate::keys::ABSENT;
use crate::limit::{Demand, Reconfiguration};
use crate::plan::{Plan, PlanPart};
use crate::request::{Cost, Request};
use crate::units::{NEVER, Nanos};

/// A waiter that is in no line, while its limiter's limits change.
pub(in crate::engine) struct Detached {
    index: u32,
    request: Box<KeptRequest>,
    /// As they were. They keep their keys, and their limits, until it is requeued.
    demands: Vec<Demand>,
}

impl Engine {
    /// Takes a limiter's waiters out of all lines and counts.
    pub(in crate::engine) fn detach_waiters(&mut self, chain: u32, detached: &mut Vec<Detached>, now: Nanos) {
        let own = core::iter::successors(self.chains[chain].last_waiter, |&at| self.waiters[at].earlier);
        let waiters: Vec<u32> = self.waiters_through(chain).chain(own).collect();
        // Oldest first, as some may go to a store at once.
        for index in waiters.into_iter().rev() {
            if self.waiters[index].answer.is_some() {
                self.keep_limits_for_answer(index);
                continue;
            }
            let demands = mem::take(&mut self.waiters[index].demands);
            if demands.is_empty() {
                // It came through two tables that have the same limiter, and is detached already.
                continue;
            }
            self.clear_timer(index);
            self.waiters[index].wake_at = NEVER;
            if self.waiters[index].sending().is_some() {
                self.interrupt_sending(index, &demands, now);
            }
            let mut claims = demands.clone();
            (0..claims.len()).for_each(|at| self.drop_claim(index, &mut claims, at));
            if self.waiters[index].is_queued {
                self.count(index, &demands, false, true);
            }
            for demand in &demands {
                self.note_dependent(index, demand, Lines::remove);
                self.limits[demand.limit].users += 1;
            }
            detached.push(Detached { index, request: self.take_request(index, &demands), demands });
        }
    }

    /// An answer that is yet to be collected stays that of the old members.
    fn keep_limits_for_answer(&mut self, index: u32) {
        let Waiter { demands, answer, keeps_limits, .. } = &mut self.waiters[index];
        let Some(answer) = answer.as_mut().filter(|_| !mem::replace(keeps_limits, true)) else { return };
        demands.iter().for_each(|demand| self.limits[demand.limit].users += 1);
        if !answer.members.is_empty() {
            return;
        }
        let members = demands.iter().take(answer.readings.len());
        answer.members = members.map(|demand| crate::MemberId(self.limits.handle(demand.limit))).collect();
    }

    pub(in crate::engine) fn requeue_waiters(&mut self, detached: Vec<Detached>, now: Nanos) {
        // None goes on until all are back in their lines.
        let requeued: Vec<_> = detached.into_iter().map(|it| (it.index, self.requeue(it, now))).collect();
        for (index, refusal) in requeued {
            self.with_demands(index, |engine, demands| {
                let now = engine.time_for(demands, now);
                match refusal {
                    Some(reason) => engine.finish(index, demands, Status::Denied(reason), None, now),
                    None if engine.waiters[index].sending().is_some() => {
                        engine.resume_sending(index, demands, now)
                    }
                    None => engine.wake(index),
                }
            });
        }
    }

    /// Gives a waiter demands on its limiter's limits. Returns why it cannot go on under those, if it cannot.
    fn requeue(
        &mut self,
        Detached { index, mut request, demands: old }: Detached,
        now: Nanos,
    ) -> Option<Reason> {
        let Waiter { chain, held_by, is_queued, .. } = self.waiters[index];
        let earlier = |limit: u32| old.iter().find(|demand| demand.limit == limit);
        let mut demands = Vec::new();
        self.list_demands(chain, false, &old, &mut demands);
        let (mut demands, others): (Vec<_>, Vec<_>) =
            demands.into_iter().partition(|it| self.limits[it.limit].is_metered());
        demands.extend(others);
        let refusal = request.lend(|request| self.read_again(index, &mut demands, request, now));
        request.has_moved = true;
        self.waiters[index].asked = Asked::Kept(request);

        let place_of = |limit: u32| demands.iter().position(|demand| demand.limit == limit);
        self.waiters[index].held_by =
            place_of(old[held_by].limit).or(place_of(self.chains[chain].home())).unwrap_or(0);
        if is_queued {
            self.count(index, &demands, true, true);
        }
        for at in 0..demands.len() {
            let demand = demands[at];
            self.limits[demand.limit].pin(demand.row);
            self.note_dependent(index, &demand, Lines::insert);
            if refusal.is_none() && earlier(demand.limit).is_some_and(|demand| demand.claimed) {
                self.add_claim(index, &mut demands, at);
            }
        }
        if self.waiters[index].sending().is_some() {
            self.await_outdated_reply(index, &demands, refusal.is_none());
        }
        self.waiters[index].demands = demands;
        for demand in &old {
            self.limits[demand.limit].unpin(demand.row);
            self.let_go(demand.limit);
        }
        refusal
    }

    /// Lists the limits that a waiter meets now, in the partitions that it chose before.
    fn list_demands(&self, chain: u32, is_partition: bool, old: &[Demand], demands: &mut Vec<Demand>) {
        for &index in &self.chains[chain].limits {
            let (limit, earlier) = (&self.limits[index], old.iter().find(|demand| demand.limit == index));
            let scope = scope_of(limit, is_partition);
            if let Some(known) = demands.iter_mut().find(|demand| demand.limit == index) {
                known.scope = known.scope.min(scope);
                continue;
            }
            let (row, plan) = earlier.map_or((ABSENT, PlanPart::NONE), |demand| (demand.row, demand.plan));
            demands.push(Demand { stage: old[0].stage, plan, ..Demand::new(index, row, None, scope) });
            if limit.is_table() {
                self.list_demands(self.partition_at(index, row), true, old, demands);
            }
        }
    }

    /// Works out what a waiter needs of each limit, as for a new request.
    fn read_again(
        &mut self,
        index: u32,
        demands: &mut [Demand],
        request: &Request,
        now: Nanos,
    ) -> Option<Reason> {
        let readers = Readers { limits: &self.limits, indices: &indices_of(demands) };
        let is_ambiguous = matches!(request.cost, Cost::Permits(2..)) && readers.mixes_units();
        let has_plan =
            self.waiters[index].plan.as_ref().is_none_or(|plan| self.assign_plan_again(demands, plan));
        // Each by itself, so that the readings of a refusal are those of its keys.
        let has_keys = demands.chunks_mut(1).filter_map(|one| self.fill_in(one, request).err()).count() == 0;
        if is_ambiguous || !has_plan || !has_keys {
            return Some(Reason::Impossible);
        }
        let lacks_room = |demand: &Demand| {
            demand.row == ABSENT
                && demand.applies
                && !demand.is_dry
                && !self.limits[demand.limit].has_room_for_key(now)
        };
        let is_full =
            demands.iter().any(lacks_room) || self.add_keys(demands, request.key, true, now).is_err();
        is_full.then_some(Reason::KeysFull)
    }

    /// Gives the parts of a plan that have no member to those that they now name. Returns whether all numbers fit.
    fn assign_plan_again(&self, demands: &mut [Demand], plan: &Plan) -> bool {
        let count = demands.iter().take_while(|demand| self.limits[demand.limit].is_metered()).count();
        let members = &mut demands[..count];
        // A name goes before a unit.
        for label in 0..2 {
            for (at, entry) in plan.entries().iter().enumerate() {
                let is_free = members.iter().all(|demand| demand.plan != PlanPart::entry(at));
                let is_named = |demand: &&mut Demand| {
                    demand.plan == PlanPart::NONE
                        && self.limits[demand.limit].definition.labels[label] == entry.hash
                };
                if let Some(demand) = members.iter_mut().find(is_named).filter(|_| is_free) {
                    demand.plan = PlanPart::entry(at);
                }
            }
        }
        if let [only @ Demand { plan: PlanPart::NONE, .. }] = members {
            only.plan = PlanPart::BARE;
        }
        let mut all_fit = true;
        for demand in members {
            if self.limits[demand.limit].check_plan(demand.plan.of(Some(plan))).is_err() {
                (demand.plan, all_fit) = (PlanPart::NONE, false);
            }
        }
        all_fit
    }

    /// Reconfigures a limit whose queue may get another overflow rule, by which it lists its waiters.
    pub(in crate::engine) fn reconfigure_with_waiters(
        &mut self,
        limit: u32,
        change: Reconfiguration,
        now: Nanos,
    ) {
        let queue = &self.limits[limit].queue;
        let mut counted = Vec::new();
        if queue.len() > 0 && queue.rules.overflow != change.definition.queue.overflow {
            let is_counted = |waiter: &Waiter| {
                waiter.is_queued
                    && waiter.answer.is_none()
                    && waiter.demands.iter().any(|it| it.limit == limit)
            };
            counted.extend(self.waiters.indices().filter(|&index| is_counted(&self.waiters[index])));
        }
        let count_all = |engine: &mut Self, joins| {
            for &index in &counted {
                engine.with_demands(index, |engine, demands| engine.count(index, demands, joins, true));
            }
        };
        count_all(self, false);
        let serial = self.next_serial();
        self.limits[limit].reconfigure(change, now, serial);
        count_all(self, true);
        self.wake_limits(&[limit]);
    }
}
