//! Taking a request through its outside members.
//!
//! They are asked in turn, once the built-in members are ready, and those are charged after the last has
//! granted. So no permit ages while another is awaited, which would let paced calls leave in a bunch.
//!
//! While an answer is expected soon, the request's built-in permits are reserved, so that no more requests
//! are put to a member than could go ahead. A request whose answer is slow to come keeps nothing: it drops its
//! reservation and hands back the leases of earlier members. So it delays no one else, and cannot deadlock.

use alloc::{boxed::Box, vec::Vec};
use core::mem;

use super::Reply;
use crate::answer::{Reason, Status};
use crate::engine::bottleneck::Bottleneck;
use crate::engine::shared::Sending;
use crate::engine::{Engine, Mode, Waiter};
use crate::limit::{Demand, Rank};
use crate::units::{MILLISECOND, NEVER, Nanos};

/// A call that takes longer than twice its member's round trip, and this, is taken to be a wait.
const JITTER: Nanos = 25 * MILLISECOND;
/// The same, until the member has answered once.
const FIRST_PATIENCE: Nanos = 250 * MILLISECOND;
/// A slower answer says nothing of the round trip.
const LONGEST_ROUND_TRIP: Nanos = 600 * MILLISECOND;
/// After this many hand-backs a request's patience doubles each time. Else two members whose permits cannot
/// be refunded, and are never there together, would keep it for ever.
const FREE_HAND_BACKS: u32 = 3;
const MOST_DOUBLINGS: u32 = 20;

/// How far a waiter has got with its outside members.
#[derive(Default)]
pub(crate) struct Asking {
    /// The demand that is being put to its member.
    pub member: Option<usize>,
    /// Whether that call began with no time left. It then gets the time of a round trip.
    pub is_past_deadline: bool,
    /// Whether the host has yet to make that call.
    pub(super) is_due: bool,
    pub(super) can_wait: bool,
    pub(super) is_reserving: bool,
    /// The demands that have been answered, and how.
    replies: Vec<(usize, Reply)>,
    asked_at: Nanos,
    /// Whether the member has said that this call waits, and whether any has of any call.
    pub(super) is_blocked: bool,
    pub(super) was_blocked: bool,
    hand_backs: u32,
    /// Whether the host has any lease for it.
    holds_leases: bool,
    pub(super) must_cancel: bool,
    pub(super) must_hand_back: bool,
    /// Set if it has shared members.
    pub sending: Option<Box<Sending>>,
}

impl Asking {
    pub fn new(mode: Mode, has_links: bool) -> Box<Self> {
        let sending = has_links.then(|| Sending::new(mode));
        Box::new(Self { can_wait: mode == Mode::Acquire, sending, ..Self::default() })
    }

    /// How many times its patience doubles for the call in hand. It does only while the request takes members
    /// in the engine's own order, so of two that each hold what the other wants, one gives up first.
    pub(super) fn doublings(&self, demands: &[Demand]) -> u32 {
        let is_in_order =
            |at: usize| self.replies.iter().all(|&(held, _)| demands[held].limit < demands[at].limit);
        match self.member.is_some_and(is_in_order) {
            true => (self.hand_backs + 1).saturating_sub(FREE_HAND_BACKS).min(MOST_DOUBLINGS),
            false => 0,
        }
    }

    /// Whether it is known to compete for its members. One hand-back may have been only a slow answer.
    fn is_contended(&self) -> bool {
        self.was_blocked || self.hand_backs > 1
    }

    pub fn hand_back(&mut self) {
        self.replies.clear();
        self.hand_backs += u32::from(self.holds_leases);
        self.must_hand_back |= mem::take(&mut self.holds_leases);
    }
}

impl Engine {
    /// Moves a waiter on, or ends it, now that its member has answered.
    pub(super) fn take_reply(&mut self, index: u32, reply: Reply, now: Nanos) {
        let asking = self.asking(index);
        let Some(at) = asking.member.filter(|_| !asking.is_due) else {
            // The engine gave up on that call before the host knew.
            asking.must_cancel = false;
            asking.must_hand_back |= reply.refusal.is_none();
            return;
        };
        // A hand-back that the host has yet to make will take this lease too, so the member is asked again.
        if reply.refusal.is_some() || !asking.must_hand_back {
            asking.holds_leases |= reply.refusal.is_none();
            asking.replies.push((at, reply));
        }
        let asked_at = Some(asking.asked_at).filter(|_| !asking.is_blocked);
        // What it has reserved is its own, whoever has claimed that since.
        let rank = if asking.is_reserving { Rank::FIRST } else { self.waiters[index].rank };
        self.with_demands(index, |engine, demands| {
            let now = engine.resume_plan(index, demands, now);
            if let Some(asked_at) = asked_at {
                note_round_trip(
                    &mut engine.limits[demands[at].limit].round_trip,
                    now.saturating_sub(asked_at),
                );
            }
            engine.clear_timer(index);
            engine.stop_asking(index, demands);
            engine.asking(index).must_cancel = false;
            if let Some(reason) = reply.refusal {
                return engine.finish(index, demands, Status::refused(reason), None, now);
            }
            engine.limits[demands[at].limit].counts.granted_outside += 1;
            engine.touch(demands, now);
            match engine.built_in_bottleneck(demands.to_vec(), rank, now) {
                None => engine.ask_next(index, demands, now),
                Some(bottleneck) => {
                    engine.asking(index).hand_back();
                    engine.wait_for(index, demands, bottleneck, now);
                }
            }
        });
    }

    /// The next outside demand to ask: in the chain's order, or in the engine's once that has failed too often.
    fn next_outside(&self, demands: &[Demand], asking: &Asking) -> Option<usize> {
        let is_answered = |at: usize| asking.replies.iter().any(|&(answered, _)| answered == at);
        (0..demands.len())
            .filter(|&at| self.limits[demands[at].limit].is_outside() && !is_answered(at))
            .min_by_key(|&at| if asking.hand_backs < FREE_HAND_BACKS { 0 } else { demands[at].limit })
    }

    /// Moves on a waiter whose built-in members are ready: asks the next member, or grants it after the last.
    pub(in crate::engine) fn ask_next(&mut self, index: u32, demands: &mut [Demand], now: Nanos) {
        let asking = self.waiters[index].asking.as_ref();
        let Some(at) = asking.and_then(|asking| self.next_outside(demands, asking)) else {
            return match self.waiters[index].sending() {
                Some(_) => self.ask_store(index, demands, now),
                None => self.finish(index, demands, Status::Granted, None, now),
            };
        };
        // Its reservation takes the place of its claims. One that competes for several members stays first
        // in their lines, or a whole queue would take and hand back each lease.
        let stays_first = self.asking(index).is_contended() && self.count_outside(demands) > 1;
        for at in 0..demands.len() {
            if !(stays_first && self.limits[demands[at].limit].is_outside()) {
                self.drop_claim(index, demands, at);
            }
        }
        self.set_reserving(index, demands, true);
        self.limits[demands[at].limit].counts.asking += 1;
        let is_past_deadline = self.waiters[index].deadline <= now;
        let member = &self.limits[demands[at].limit];
        // One that has yet to answer, and keeps others waiting already, gets no more benefit of the doubt.
        let unknown = if member.claims.is_empty() { FIRST_PATIENCE } else { JITTER };
        let usual = member.round_trip.map_or(unknown, |trip| 2 * trip + JITTER);
        let asking = self.asking(index);
        (asking.member, asking.is_due, asking.is_past_deadline) = (Some(at), true, is_past_deadline);
        (asking.asked_at, asking.is_blocked) = (now, false);
        let patience = match asking.doublings(demands) {
            // Running out of patience would end it, so jitter must not be enough.
            0 if is_past_deadline => usual.max(FIRST_PATIENCE),
            0 => usual,
            doublings => usual.max(FIRST_PATIENCE) << doublings,
        };
        let waiter = &mut self.waiters[index];
        waiter.wake_at = now.saturating_add(patience);
        if !waiter.is_queued {
            waiter.held_by = at;
        }
        self.set_timer(index);
        self.announce_ticket(index);
    }

    /// Looks at a waiter whose member has yet to answer.
    pub(in crate::engine) fn visit_while_asking(&mut self, index: u32, demands: &mut [Demand], now: Nanos) {
        let waiter = &self.waiters[index];
        let (is_due, is_out_of_time) = (now >= waiter.timer(), now >= waiter.deadline);
        let refusal =
            self.built_in_bottleneck(demands.to_vec(), Rank::FIRST, now).filter(|found| !found.can_wait());
        if let Some(bottleneck) = refusal {
            self.finish(index, demands, Status::Denied(bottleneck.reason), refusal, now);
        } else if !is_due {
            self.set_timer(index);
        } else if is_out_of_time {
            self.finish(index, demands, Status::Denied(Reason::Timeout), None, now);
        } else {
            self.turn_into_wait(index, demands, now);
        }
    }

    /// Ends the call that is under way, if there is one.
    pub(in crate::engine) fn stop_asking(&mut self, index: u32, demands: &[Demand]) {
        self.set_reserving(index, demands, false);
        let asking = self.asking(index);
        asking.is_past_deadline = false;
        if let Some(at) = asking.member.take() {
            asking.must_cancel |= !mem::take(&mut asking.is_due);
            self.limits[demands[at].limit].counts.asking -= 1;
            self.note_progress(demands[at].limit);
        }
        self.waiters[index].wake_at = NEVER;
        if self.waiters[index].sending().is_some() {
            self.stop_sending(index, demands);
        }
    }

    /// Adds what a finished waiter's outside members said to the answer in hand.
    pub(in crate::engine) fn add_outside_readings(&mut self, index: u32, demands: &[Demand]) {
        for (at, reply) in mem::take(&mut self.asking(index).replies) {
            let (member, answer) = (self.member_id(demands[at].limit), &mut self.answer);
            let least = answer.readings.get(answer.decisive).map_or(u64::MAX, |least| least.remaining);
            let is_least =
                answer.is_granted() && reply.reading.is_some_and(|reading| reading.remaining < least);
            if is_least || reply.refusal.is_some() {
                answer.decisive = answer.readings.len();
            }
            answer.readings.extend(reply.reading);
            answer.members.extend(reply.reading.map(|_| member));
            if reply.refusal.is_some() {
                (answer.refused_by, answer.retry_after) = (Some(member), reply.retry_after);
                // The member counts its own denials.
                let counts = &mut self.limits[demands[self.waiters[index].held_by].limit].counts;
                counts.failed -= u64::from(matches!(answer.status, Status::Denied(_)));
            }
        }
    }

    /// Turns a slow call into a wait in the queue, during which the request keeps nothing.
    pub(super) fn turn_into_wait(&mut self, index: u32, demands: &mut [Demand], now: Nanos) {
        self.set_reserving(index, demands, false);
        self.waiters[index].wake_at = NEVER;
        let asking = self.asking(index);
        let Some(at) = asking.member.filter(|_| asking.can_wait) else { return };
        asking.hand_back();
        let Demand { limit, row, .. } = demands[at];
        let is_behind = self.limits[limit]
            .claims
            .head(row.into())
            .is_some_and(|head| Rank::of(head) < self.waiters[index].rank);
        if is_behind && self.asking(index).is_contended() && self.count_outside(demands) > 1 {
            self.stop_asking(index, demands);
        }
        // It has only claims on outside members now, and keeps them. So of two requests that each want what the
        // other got first, the later soon finds itself behind, and they cannot swap leases for ever.
        let bottleneck = Bottleneck::new(Reason::Limited, at, NEVER, NEVER);
        self.wait_for(index, demands, bottleneck, now);
    }

    /// Has a waiter wait for what holds it up, joining the queue if it has not yet.
    pub(in crate::engine) fn wait_for(
        &mut self,
        index: u32,
        demands: &mut [Demand],
        bottleneck: Bottleneck,
        now: Nanos,
    ) {
        if self.count_outside(demands) > 0 {
            // Its host may have leases to hand back.
            self.announce_ticket(index);
        }
        let Waiter { rank, deadline, is_queued, .. } = self.waiters[index];
        if is_queued {
            return self.wait_on(index, demands, Some(bottleneck), true, now);
        }
        let refusal = match self.asking(index).can_wait && bottleneck.can_wait() {
            true => self.reason_not_to_wait(demands, bottleneck.claim, rank, deadline, now),
            false => Some(bottleneck.reason),
        };
        match refusal {
            None => {
                // Its rank may change with its turn, and it must be woken under one rank only.
                self.woken.remove(rank.place(0, index));
                self.join_queue(index, demands, &bottleneck, now);
            }
            Some(reason) => {
                self.waiters[index].held_by = bottleneck.longest;
                self.finish(index, demands, Status::Denied(reason), Some(bottleneck), now);
            }
        }
    }

    /// What holds a request up, apart from those who are ahead of it before an outside member.
    pub(in crate::engine) fn built_in_bottleneck(
        &self,
        mut demands: Vec<Demand>,
        rank: Rank,
        now: Nanos,
    ) -> Option<Bottleneck> {
        for demand in &mut demands {
            let limit = &self.limits[demand.limit];
            demand.applies &= !limit.is_outside() || limit.pauses.all_until > now;
        }
        self.bottleneck(&demands, rank, now)
    }

    pub(in crate::engine) fn set_reserving(&mut self, index: u32, demands: &[Demand], is_reserving: bool) {
        if mem::replace(&mut self.asking(index).is_reserving, is_reserving) == is_reserving {
            return;
        }
        for demand in demands.iter().filter(|demand| demand.takes_permits()) {
            let limit = &mut self.limits[demand.limit];
            if limit.is_metered() && !limit.is_stored() {
                limit.reserve(demand.row, demand.cost, is_reserving);
                self.wake_line(demand.limit, demand.row);
            }
        }
    }

    pub(in crate::engine) fn count_outside(&self, demands: &[Demand]) -> usize {
        demands.iter().filter(|demand| self.limits[demand.limit].is_outside()).count()
    }

    pub(in crate::engine) fn asking(&mut self, index: u32) -> &mut Asking {
        self.waiters[index].asking.as_mut().expect("a waiter with outside members")
    }
}

/// Follows a member's quickest answers: down at once, and up slowly, as a slow one may have been a wait.
fn note_round_trip(estimate: &mut Option<Nanos>, took: Nanos) {
    if took <= LONGEST_ROUND_TRIP {
        *estimate = Some(estimate.map_or(took, |known| took.min(known + took.saturating_sub(known) / 8)));
    }
}
