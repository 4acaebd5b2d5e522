//! Members that the host answers for, such as a user's own limiter: the steps that it takes for them.

mod asking;

use core::mem;

pub(super) use asking::Asking;

use super::{Engine, LimiterId, MemberId, TicketId, Waiter};
use crate::answer::{Reading, Reason};
use crate::definition::Role;
use crate::error::Result;
use crate::options::Options;
use crate::units::Nanos;

/// What the host must do next for a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Put the request to this member, in the ticket's [`Mode`](crate::Mode), and give its answer to [`Engine::reply`].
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
        if self.has_steps(ticket) {
            self.take_reply(ticket.0.index, reply, now);
        }
    }

    /// Says that the member that was last asked is known to be making the request wait. That spares others
    /// the delay until the engine would have assumed so.
    pub fn note_blocked(&mut self, ticket: TicketId, now: Nanos) {
        // Whatever has woken it, such as a breaker that opened, comes first.
        self.serve(now);
        let Some(Waiter { asking: Some(asking), demands, .. }) = self.waiters.get(ticket.0) else { return };
        let is_under_way = asking.is_reserving && !asking.is_due;
        let gives_way = asking.can_wait && !asking.is_past_deadline && asking.doublings(demands) == 0;
        let index = ticket.0.index;
        if is_under_way {
            (self.asking(index).is_blocked, self.asking(index).was_blocked) = (true, true);
        }
        if is_under_way && gives_way {
            self.clear_timer(index);
            self.with_demands(index, |engine, demands| {
                engine.turn_into_wait(index, demands, engine.time_for(demands, now));
            });
        }
    }
}
