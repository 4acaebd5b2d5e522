//! The wait queue.
//!
//! Each row of each limit has a line of claims. A waiter joins the line of whatever holds it up, and
//! stays in it until it is granted. It is looked at again only when it comes to the head of a line,
//! when that row gains permits, or when its timer is due. So nothing scans the queue.

#[cfg(feature = "json")]
mod asked;
mod claims;
mod fast_path;
mod joining;
mod leaving;
#[cfg(feature = "json")]
mod moving;
mod waiter;
mod waking;

pub(super) use joining::key_line;
pub(super) use waiter::Waiter;

use super::bottleneck::Bottleneck;
use super::shared::Sending;
use super::{Engine, TicketId};
use crate::answer::{Reason, Status};
use crate::limit::Demand;
use crate::units::{MAX_TIME, NEVER, Nanos};

impl Engine {
    /// When to call [`poll`](Self::poll) next; a time in the past means at once. `None` means that no
    /// timer is needed.
    #[inline]
    pub fn next_deadline(&self) -> Option<Nanos> {
        if !self.announced.is_empty() || !self.woken.is_empty() {
            return Some(0);
        }
        self.first_timer()
    }

    #[inline(always)]
    fn first_timer(&self) -> Option<Nanos> {
        match (self.timers.first(), self.batch_timers.first()) {
            (Some(timer), Some(other)) => Some(timer.line.min(other.line)),
            (Some(timer), None) | (None, Some(timer)) => Some(timer.line),
            (None, None) => None,
        }
    }

    /// Whether [`poll`](Self::poll) may have something to do. It is cheaper than asking for the deadline.
    #[doc(hidden)]
    #[inline(always)]
    pub fn needs_poll(&self, now: Nanos) -> bool {
        now >= self.quiet_until || !self.announced.is_empty()
    }

    /// Serves the waiters whose time has come, and returns the next ticket that has its answer or, with
    /// outside members, a [step](Self::next_step) to take.
    /// Call it until it returns `None`. Calling it early, late or twice does no harm.
    pub fn poll(&mut self, now: Nanos) -> Option<TicketId> {
        self.serve(now);
        loop {
            let ticket = self.announced.pop_front()?;
            if self.waiters.get(ticket.0).is_some() {
                return Some(ticket);
            }
        }
    }

    #[inline(always)]
    pub(in crate::engine) fn serve(&mut self, now: Nanos) {
        if now >= self.quiet_until {
            self.serve_woken(now.min(MAX_TIME));
        }
    }

    #[inline(never)]
    fn serve_woken(&mut self, now: Nanos) {
        if !self.batch_timers.is_empty() {
            self.end_expired_batches(now);
        }
        while let Some(timer) = self.timers.first().filter(|timer| timer.line <= now) {
            self.timers.remove(timer);
            self.wake(timer.occupant);
        }
        while let Some(place) = self.woken.first() {
            self.woken.remove(place);
            let index = place.occupant;
            if self.visit_quickly(index, now).is_none() {
                self.with_demands(index, |engine, demands| engine.visit(index, demands, now));
            }
        }
        self.quiet_until = self.first_timer().unwrap_or(NEVER);
    }

    /// Grants a waiter, ends it, or finds what it must wait for next.
    #[inline(never)]
    fn visit(&mut self, index: u32, demands: &mut [Demand], now: Nanos) {
        self.clear_timer(index);
        let now = self.resume_plan(index, demands, now);
        if self.waiters[index].asking.as_ref().is_some_and(|asking| asking.member.is_some()) {
            return self.visit_while_asking(index, demands, now);
        }
        if self.waiters[index].sending().is_some_and(Sending::is_under_way) {
            return self.visit_while_sending(index, demands, now);
        }
        let has_turn = self.take_turn(index);
        let Waiter { rank, deadline, wake_at, held_by, since, .. } = self.waiters[index];
        self.touch(demands, now);
        match self.bottleneck(demands, rank, now) {
            // A late timer does not cost a waiter the permits that were due in time.
            None if has_turn && now.min(wake_at) <= deadline => {
                for (at, demand) in demands.iter().enumerate() {
                    // The other members were ready when its timer was due, and have lost the time since.
                    let ready_since = if at == held_by { since } else { wake_at };
                    if ready_since < now {
                        self.limits[demand.limit].make_up_for_timer(demand, now - ready_since, now);
                    }
                }
                self.ask_next(index, demands, now);
            }
            bottleneck => self.wait_on(index, demands, bottleneck, has_turn, now),
        }
    }

    /// Has a queued waiter go on waiting, unless waiting cannot help or its time is up.
    pub(in crate::engine) fn wait_on(
        &mut self,
        index: u32,
        demands: &mut [Demand],
        bottleneck: Option<Bottleneck>,
        has_turn: bool,
        now: Nanos,
    ) {
        let deadline = self.waiters[index].deadline;
        let reason = match bottleneck {
            Some(bottleneck) if !bottleneck.can_wait() => bottleneck.reason,
            _ if now >= deadline => Reason::Timeout,
            // A store's refusal may be news since it joined.
            _ if deadline != NEVER
                && demands.iter().any(|demand| self.is_refused_past(demand, deadline, now)) =>
            {
                Reason::Timeout
            }
            _ => {
                if let Some(bottleneck) = bottleneck.filter(|_| has_turn) {
                    self.park(index, demands, &bottleneck);
                }
                return self.set_timer(index);
            }
        };
        self.finish(index, demands, Status::Denied(reason), bottleneck, now);
    }
}
