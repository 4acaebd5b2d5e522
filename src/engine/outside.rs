//! Members that the host answers for, such as a user's own limiter.
//!
//! They are asked in turn, once the built-in members are ready, and those are charged after the last has
//! granted. So no permit ages while another is awaited, which would let paced calls leave in a bunch.
//!
//! While an answer is expected soon, the request's built-in permits are reserved, so that no more requests
//! are put to a member than could go ahead. A request whose answer is slow to come keeps nothing: it drops its
//! reservation and hands back the leases of earlier members. So it delays no one else, and cannot deadlock.

use alloc::{boxed::Box, vec::Vec};
use core::mem;

use super::deciding::Bottleneck;
use super::{Engine, LimiterId, MemberId, Mode, TicketId, Waiter};
use crate::answer::{Reading, Reason, Status};
use crate::definition::Role;
use crate::error::Result;
use crate::limit::{Demand, Rank};
use crate::options::Options;
use crate::units::{MILLISECOND, NEVER, Nanos};

/// An answer that takes longer than this is a wait, and not only a round trip.
const PATIENCE: Nanos = 250 * MILLISECOND;
/// After this many hand-backs a request's patience doubles each time. Else two members whose permits cannot
/// be refunded, and are never there together, would keep it for ever.
const FREE_HAND_BACKS: u32 = 3;
const MOST_DOUBLINGS: u32 = 20;

/// What the host must do next for a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Put the request to this member, in the ticket's [`Mode`], and give its answer to [`Engine::reply`].
    Ask(MemberId),
    /// Give up the call that is under way. If it grants all the same, hand that lease back.
    CancelAsk,
    /// Refund the leases that members have granted so far, last first.
    HandBack,
    /// Nothing, until [`Engine::poll`] names the ticket or the member answers.
    Wait,
    /// Collect it. A grant owns the leases that were not handed back.
    Done,
}

/// An outside member's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reply {
    refusal: Option<Reason>,
    retry_after: Option<Nanos>,
    reading: Option<Reading>,
}

impl Reply {
    /// It has granted the request.
    pub const fn granted() -> Self {
        Self { refusal: None, retry_after: None, reading: None }
    }

    /// It has refused the request, which ends it.
    pub const fn refused(reason: Reason, retry_after: Option<Nanos>) -> Self {
        Self { refusal: Some(reason), retry_after, reading: None }
    }

    /// Adds where the member stands, so that it can be the one that speaks for the chain.
    #[must_use]
    pub const fn with_reading(self, reading: Reading) -> Self {
        Self { reading: Some(reading), ..self }
    }
}

/// How far a waiter has got with its outside members.
#[derive(Default)]
pub(crate) struct Asking {
    /// The demand that is being put to its member.
    pub member: Option<usize>,
    /// Whether that call began with no time left. It then gets the time of a round trip.
    pub is_past_deadline: bool,
    /// Whether the host has yet to make that call.
    is_due: bool,
    can_wait: bool,
    is_reserving: bool,
    /// The demands that have been answered, and how.
    replies: Vec<(usize, Reply)>,
    hand_backs: u32,
    /// Whether the host has any lease for it.
    holds_leases: bool,
    must_cancel: bool,
    must_hand_back: bool,
}

impl Asking {
    pub fn new(mode: Mode) -> Box<Self> {
        Box::new(Self { can_wait: mode == Mode::Acquire, ..Self::default() })
    }

    /// How many times its patience doubles for the call in hand. It does only while the request takes members
    /// in the engine's own order, so of two that each hold what the other wants, one gives up first.
    fn doublings(&self, demands: &[Demand]) -> u32 {
        let is_in_order =
            |at: usize| self.replies.iter().all(|&(held, _)| demands[held].limit < demands[at].limit);
        match self.member.is_some_and(is_in_order) {
            true => (self.hand_backs + 1).saturating_sub(FREE_HAND_BACKS).min(MOST_DOUBLINGS),
            false => 0,
        }
    }

    fn hand_back(&mut self) {
        self.replies.clear();
        self.hand_backs += u32::from(self.holds_leases);
        self.must_hand_back |= mem::take(&mut self.holds_leases);
    }
}

impl Engine {
    /// Builds a member that stands for a limiter outside the engine. Its options are `name` and `queue`.
    ///
    /// A request that meets one gets a ticket from [`request`](Self::request), if the built-in members are
    /// ready. Its caller then takes each [`next_step`](Self::next_step): at once, after each reply, and
    /// whenever [`poll`](Self::poll) names the ticket.
    pub fn outside(&mut self, options: Options) -> Result<LimiterId> {
        self.create_lone(Role::Outside, options)
    }

    /// Whether a ticket has outside members, and so has steps that only its own caller should take.
    pub fn has_steps(&self, ticket: TicketId) -> bool {
        self.waiters.get(ticket.0).is_some_and(|waiter| waiter.asking.is_some())
    }

    /// What to do next for a ticket. Each step is given once. After [`cancel`](Self::cancel), the host gives
    /// up its call and hands back its leases without being told.
    pub fn next_step(&mut self, ticket: TicketId) -> Step {
        if self.waiters.get(ticket.0).is_none() {
            return Step::Done;
        }
        let Waiter { asking, answer, demands, .. } = &mut self.waiters[ticket.0.index];
        if let Some(asking) = asking {
            if answer.as_ref().is_some_and(|answer| !answer.is_granted()) {
                asking.hand_back();
            }
            if mem::take(&mut asking.must_cancel) {
                return Step::CancelAsk;
            }
            if mem::take(&mut asking.must_hand_back) {
                return Step::HandBack;
            }
            if let Some(at) = asking.member.filter(|_| mem::take(&mut asking.is_due)) {
                return Step::Ask(MemberId(self.limits.handle(demands[at].limit)));
            }
        }
        if answer.is_some() { Step::Done } else { Step::Wait }
    }

    /// Gives the answer of the member that was last asked.
    pub fn reply(&mut self, ticket: TicketId, reply: Reply, now: Nanos) {
        let index = ticket.0.index;
        if self.waiters.get(ticket.0).is_none_or(|waiter| waiter.asking.is_none()) {
            return;
        }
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
        // What it has reserved is its own, whoever has claimed that since.
        let rank = if asking.is_reserving { Rank::FIRST } else { self.waiters[index].rank };
        self.with_demands(index, |engine, demands| {
            let now = engine.time_for(demands, now);
            engine.clear_timer(index);
            engine.stop_asking(index, demands);
            engine.asking(index).must_cancel = false;
            if let Some(reason) = reply.refusal {
                return engine.finish(index, demands, Status::refused(reason), None, now);
            }
            engine.limits[demands[at].limit].counts.granted_outside += 1;
            engine.touch(demands, now);
            match engine.built_in_bottleneck(demands, rank, now) {
                None => engine.ask_next(index, demands, now),
                Some(bottleneck) => {
                    engine.asking(index).hand_back();
                    engine.wait_for(index, demands, bottleneck, now);
                }
            }
        });
    }

    /// Says that the member that was last asked is known to be making the request wait. That spares others
    /// the delay until the engine would have assumed so.
    pub fn note_blocked(&mut self, ticket: TicketId, now: Nanos) {
        // Whatever has woken it, such as a breaker that opened, comes first.
        self.serve(now);
        let Some(Waiter { asking: Some(asking), demands, .. }) = self.waiters.get(ticket.0) else { return };
        let is_under_way = asking.is_reserving && !asking.is_due;
        if is_under_way && asking.can_wait && !asking.is_past_deadline && asking.doublings(demands) == 0 {
            let index = ticket.0.index;
            self.clear_timer(index);
            self.with_demands(index, |engine, demands| {
                engine.lose_patience(index, demands, engine.time_for(demands, now));
            });
        }
    }

    /// The next outside demand to ask: in the chain's order, or in the engine's once that has failed too often.
    fn next_outside(&self, demands: &[Demand], asking: &Asking) -> Option<usize> {
        let is_answered = |at: usize| asking.replies.iter().any(|&(answered, _)| answered == at);
        (0..demands.len())
            .filter(|&at| self.limits[demands[at].limit].is_outside() && !is_answered(at))
            .min_by_key(|&at| if asking.hand_backs < FREE_HAND_BACKS { 0 } else { demands[at].limit })
    }

    /// Moves on a waiter whose built-in members are ready: asks the next member, or grants it after the last.
    pub(super) fn ask_next(&mut self, index: u32, demands: &mut [Demand], now: Nanos) {
        let asking = self.waiters[index].asking.as_ref();
        let Some(at) = asking.and_then(|asking| self.next_outside(demands, asking)) else {
            return self.finish(index, demands, Status::Granted, None, now);
        };
        // Its reservation takes the place of its claims. With several members it stays first in their lines,
        // or a whole queue would take and hand back each lease.
        let has_several = self.count_outside(demands) > 1;
        for at in 0..demands.len() {
            if !(has_several && self.limits[demands[at].limit].is_outside()) {
                self.drop_claim(index, demands, at);
            }
        }
        self.set_reserving(index, demands, true);
        self.limits[demands[at].limit].counts.asking += 1;
        let is_past_deadline = self.waiters[index].deadline <= now;
        let asking = self.asking(index);
        (asking.member, asking.is_due, asking.is_past_deadline) = (Some(at), true, is_past_deadline);
        let patience = PATIENCE << asking.doublings(demands);
        let waiter = &mut self.waiters[index];
        waiter.wake_at = now.saturating_add(patience);
        if !waiter.is_queued {
            waiter.held_by = at;
        }
        self.set_timer(index);
        self.announce_ticket(index);
    }

    /// Looks at a waiter whose member has yet to answer.
    pub(super) fn visit_while_asking(&mut self, index: u32, demands: &mut [Demand], now: Nanos) {
        let waiter = &self.waiters[index];
        let (is_due, is_out_of_time) = (now >= waiter.timer(), now >= waiter.deadline);
        let refusal =
            self.built_in_bottleneck(demands, Rank::FIRST, now).filter(|found| !found.reason.can_wait());
        if let Some(bottleneck) = refusal {
            self.finish(index, demands, Status::Denied(bottleneck.reason), refusal, now);
        } else if !is_due {
            self.set_timer(index);
        } else if is_out_of_time {
            self.finish(index, demands, Status::Denied(Reason::Timeout), None, now);
        } else {
            self.lose_patience(index, demands, now);
        }
    }

    /// Ends the call that is under way, if there is one.
    pub(super) fn stop_asking(&mut self, index: u32, demands: &[Demand]) {
        self.set_reserving(index, demands, false);
        let asking = self.asking(index);
        asking.is_past_deadline = false;
        if let Some(at) = asking.member.take() {
            asking.must_cancel |= !mem::take(&mut asking.is_due);
            self.limits[demands[at].limit].counts.asking -= 1;
            self.note_progress(demands[at].limit);
        }
        self.waiters[index].wake_at = NEVER;
    }

    /// Adds what a finished waiter's outside members said to the answer in hand.
    pub(super) fn add_outside_readings(&mut self, index: u32, demands: &[Demand]) {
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
    fn lose_patience(&mut self, index: u32, demands: &mut [Demand], now: Nanos) {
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
        if is_behind && self.count_outside(demands) > 1 {
            self.stop_asking(index, demands);
        }
        // It has only claims on outside members now, and keeps them. So of two requests that each want what the
        // other got first, the later soon finds itself behind, and they cannot swap leases for ever.
        let bottleneck =
            Bottleneck { reason: Reason::Limited, longest: at, until: NEVER, claim: at, wake_at: NEVER };
        self.wait_for(index, demands, bottleneck, now);
    }

    /// Has a waiter wait for what holds it up, joining the queue if it has not yet.
    fn wait_for(&mut self, index: u32, demands: &mut [Demand], bottleneck: Bottleneck, now: Nanos) {
        self.announce_ticket(index);
        let Waiter { rank, deadline, is_queued, .. } = self.waiters[index];
        if is_queued {
            return self.wait_on(index, demands, Some(bottleneck), true, now);
        }
        let refusal = match self.asking(index).can_wait && bottleneck.reason.can_wait() {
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
    fn built_in_bottleneck(&self, demands: &[Demand], rank: Rank, now: Nanos) -> Option<Bottleneck> {
        let mut demands = demands.to_vec();
        for demand in &mut demands {
            let limit = &self.limits[demand.limit];
            demand.applies &= !limit.is_outside() || limit.pauses.all_until > now;
        }
        self.bottleneck(&demands, rank, now)
    }

    fn set_reserving(&mut self, index: u32, demands: &[Demand], is_reserving: bool) {
        if mem::replace(&mut self.asking(index).is_reserving, is_reserving) == is_reserving {
            return;
        }
        for demand in demands.iter().filter(|demand| demand.takes_permits()) {
            let limit = &mut self.limits[demand.limit];
            if limit.is_metered() {
                limit.reserve(demand.row, demand.cost, is_reserving);
                self.wake_line(demand.limit, demand.row);
            }
        }
    }

    pub(super) fn count_outside(&self, demands: &[Demand]) -> usize {
        demands.iter().filter(|demand| self.limits[demand.limit].is_outside()).count()
    }

    fn asking(&mut self, index: u32) -> &mut Asking {
        self.waiters[index].asking.as_mut().expect("a waiter with outside members")
    }
}
