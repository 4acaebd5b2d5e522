//! The wait queue.
//!
//! Each row of each limit has a line of claims. A waiter joins the line of whatever holds it up, and
//! stays in it until it is granted. It is looked at again only when it comes to the head of a line,
//! when that row gains permits, or when its timer is due. So nothing scans the queue, but for a
//! breaker as it opens.

mod claims;
mod joining;
mod leaving;
mod waiter;
mod waking;

pub(super) use waiter::Waiter;

use core::mem;

use super::{Engine, TicketId};
use crate::answer::{Reason, Status};
use crate::units::{MAX_TIME, NEVER, Nanos};

impl Engine {
    /// When to call [`poll`](Self::poll) next; a time in the past means at once. `None` means that no
    /// timer is needed.
    #[inline]
    pub fn next_deadline(&self) -> Option<Nanos> {
        if !self.finished.is_empty() || !self.woken.is_empty() {
            return Some(0);
        }
        self.timers.first().map(|timer| timer.line)
    }

    /// Whether [`poll`](Self::poll) may have something to do. It is cheaper than asking for the deadline.
    #[doc(hidden)]
    #[inline]
    pub fn needs_poll(&self, now: Nanos) -> bool {
        now >= self.quiet_until || !self.finished.is_empty()
    }

    /// Serves the waiters whose time has come, and returns the next ticket that has its answer.
    /// Call it until it returns `None`. Calling it early, late or twice does no harm.
    pub fn poll(&mut self, now: Nanos) -> Option<TicketId> {
        self.serve(now);
        core::iter::from_fn(|| self.finished.pop_front()).find(|ticket| self.waiters.get(ticket.0).is_some())
    }

    #[inline]
    pub(in crate::engine) fn serve(&mut self, now: Nanos) {
        if now >= self.quiet_until {
            self.serve_woken(now.min(MAX_TIME));
        }
    }

    #[inline(never)]
    fn serve_woken(&mut self, now: Nanos) {
        while let Some(timer) = self.timers.first().filter(|timer| timer.line <= now) {
            self.timers.remove(timer);
            self.wake(timer.occupant);
        }
        while let Some(place) = self.woken.first() {
            self.woken.remove(place);
            self.visit(place.occupant, now);
        }
        self.quiet_until = self.timers.first().map_or(NEVER, |timer| timer.line);
    }

    /// Grants a waiter, ends it, or finds what it must wait for next.
    fn visit(&mut self, index: u32, now: Nanos) {
        self.clear_timer(index);
        let has_turn = self.take_turn(index);
        let waiter = &mut self.waiters[index];
        let (mut demands, rank, deadline, wake_at) =
            (mem::take(&mut waiter.demands), waiter.rank, waiter.deadline, waiter.wake_at);
        let now = demands.iter().fold(now, |now, demand| now.max(self.limits[demand.limit].latest));
        self.touch(&demands, now);
        let bottleneck = self.bottleneck(&demands, rank, now);
        let status = match bottleneck {
            // A late timer does not cost a waiter the permits that were due in time.
            None if has_turn && now.min(wake_at) <= deadline => Status::Granted,
            Some(bottleneck) if !bottleneck.reason.can_wait() => Status::Denied(bottleneck.reason),
            _ if now >= deadline => Status::Denied(Reason::Timeout),
            _ => {
                if let Some(bottleneck) = bottleneck.filter(|_| has_turn) {
                    self.park(index, &mut demands, &bottleneck);
                }
                self.set_timer(index);
                self.waiters[index].demands = demands;
                return;
            }
        };
        self.finish(index, demands, status, bottleneck, now);
    }
}
