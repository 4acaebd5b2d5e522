//! An engine, and what the binding keeps beside it. All of this is used under the runtime's lock.

use std::sync::Arc;

use foldhash::HashMap;
use paceline::{Answer, Engine, Event, LimiterId, MemberId, Nanos, Notice, Reading, TicketId};
use pyo3::prelude::*;

use crate::deadlock::KeyHashes;
use crate::figures::{Figures, Label};
use crate::idlers::Idlers;
use crate::owner::Owner;
use crate::runs::Runs;
use crate::shared::{Links, Outgoing};
use crate::waiters::{Waiters, Wake};

/// A grant that must be given back: it has a slot, or keeps a partition.
pub struct Held {
    pub lease: paceline::Lease,
    pub limiter: LimiterId,
    /// `None` once it is released.
    pub owner: Option<Owner>,
    pub keys: KeyHashes,
}

/// The one timer of a clock other than the system's, or of a shared limiter's batches while nobody waits.
pub struct ClockTimer {
    pub deadline: Nanos,
    pub number: u64,
    pub cancel: Option<Py<PyAny>>,
}

#[derive(Default)]
pub struct State {
    pub engine: Engine,
    /// The clock's last reading.
    pub now: Nanos,
    pub waiters: Waiters,
    pub runs: Runs,
    pub held: HashMap<u64, Held>,
    pub idlers: Idlers,
    /// Limiters whose idlers may have to look again.
    pub may_be_idle: Vec<LimiterId>,
    /// The table of each partition.
    pub tables: HashMap<LimiterId, MemberId>,
    /// A cache of each limiter's members, which all its leases share.
    pub labels: HashMap<LimiterId, Arc<[Label]>>,
    pub clock_timer: Option<ClockTimer>,
    pub clock_timers_set: u64,
    pub links: Links,
}

/// What is to be done once the lock is let go.
#[derive(Default)]
pub struct Work {
    pub store_calls: Vec<Outgoing>,
    pub wakes: Vec<(Option<TicketId>, Wake)>,
    pub dropped_partitions: Vec<(MemberId, LimiterId)>,
    pub events: Vec<Event>,
    pub old_clock_timer: Option<ClockTimer>,
    /// The deadline and the number of a timer to set.
    pub new_clock_timer: Option<(Nanos, u64)>,
}

impl State {
    #[inline]
    pub fn is_quiet(&self) -> bool {
        self.waiters.is_empty()
            && self.clock_timer.is_none()
            && self.may_be_idle.is_empty()
            && !self.engine.has_events()
            && !self.engine.has_notices()
            && (self.links.is_empty()
                || (!self.engine.has_store_calls() && self.engine.next_deadline().is_none()))
    }

    /// Polls the engine.
    pub fn take_work(&mut self, has_system_clock: bool, takes_events: bool) -> Work {
        let mut work = Work::default();
        let mut due: Vec<_> = std::iter::from_fn(|| self.engine.poll(self.now)).collect();
        let has_timekeepers = has_system_clock && (self.links.is_empty() || !self.waiters.is_empty());
        match self.engine.next_deadline() {
            None => work.old_clock_timer = self.clock_timer.take(),
            Some(deadline) if has_timekeepers => due.extend(self.waiters.late_timekeepers(deadline)),
            // Ringing early is cheaper than moving the timer. One that is overdue may have been lost.
            Some(deadline)
                if self
                    .clock_timer
                    .as_ref()
                    .is_some_and(|set| self.now < set.deadline && set.deadline <= deadline) => {}
            Some(deadline) => {
                self.clock_timers_set += 1;
                work.old_clock_timer = self.clock_timer.replace(ClockTimer {
                    deadline,
                    number: self.clock_timers_set,
                    cancel: None,
                });
                work.new_clock_timer = Some((deadline, self.clock_timers_set));
            }
        }
        if !self.links.is_empty() {
            work.store_calls = self.take_store_calls();
            // A waiter's loop may be stalled, and those behind it must not wait for that.
            for &id in due.iter().filter(|&&id| self.waiters.has_slept(id)) {
                let call = self.engine.store_call_for(id, self.now);
                work.store_calls.extend(call.and_then(|call| self.links.address(call)));
            }
        }
        work.wakes.extend(due.into_iter().filter_map(|id| Some((Some(id), self.waiters.take_wake(id)?))));
        while let Some(notice) = self.engine.next_notice() {
            match notice {
                Notice::Dropped(partition) => {
                    work.dropped_partitions
                        .extend(self.tables.remove(&partition).map(|table| (table, partition)));
                }
                Notice::MayBeIdle(limiter) => self.may_be_idle.push(limiter),
            }
        }
        while let Some(limiter) = self.may_be_idle.pop() {
            // The end of its last run brings it here again.
            if self.idlers.has_any(limiter) && !self.runs.has_any(limiter) {
                let idle_at = self.watch_idle(limiter);
                let due = self.idlers.take_due(limiter, idle_at, self.now);
                work.wakes.extend(due.into_iter().map(|wake| (None, wake)));
            }
        }
        // Looking for idleness ends batches.
        work.store_calls.extend(self.take_store_calls());
        if takes_events {
            work.events.extend(std::iter::from_fn(|| self.engine.next_event()));
        }
        work
    }

    #[inline]
    pub fn figures(&mut self, limiter: LimiterId, answer: &Answer, readings: Vec<Reading>) -> Figures {
        let labels = match self.labels.get(&limiter) {
            Some(labels) if answer.members.is_empty() && answer.refused_by.is_none() => labels.clone(),
            _ => self.read_labels(limiter, answer),
        };
        Figures::new(answer, readings, labels)
    }

    fn read_labels(&mut self, limiter: LimiterId, answer: &Answer) -> Arc<[Label]> {
        if answer.members.is_empty() && answer.refused_by.is_none() {
            let Ok(members) = self.engine.members(limiter) else { return Arc::default() };
            return self
                .labels
                .entry(limiter)
                .or_insert(members.into_iter().map(Label::from).collect())
                .clone();
        }
        let own_name = self.engine.name(limiter).ok().flatten();
        let label = |&member: &MemberId| {
            let label = self.engine.describe(member).map(Label::from).unwrap_or_default();
            Label { name: label.name.or_else(|| own_name.map(String::from)), ..label }
        };
        answer.members.iter().chain(&answer.refused_by).map(label).collect()
    }

    /// Ends a ticket, and refunds its grant if it has one. The wake function is to be freed unlocked.
    #[must_use]
    pub fn cancel(&mut self, ticket: TicketId) -> Option<Wake> {
        let waiter = self.waiters.remove(ticket)?;
        self.engine.cancel(&waiter.ticket, self.now);
        waiter.wake
    }

    /// Cancels the ticket of a caller who can never wake, and so cannot end its run.
    #[must_use]
    pub fn give_up_on(&mut self, ticket: TicketId) -> Option<Wake> {
        if let Some(run) = self.waiters.get(ticket)?.run {
            self.end_run(run);
        }
        self.cancel(ticket)
    }

    /// A limiter that is closed is idle.
    pub fn watch_idle(&mut self, limiter: LimiterId) -> Option<Nanos> {
        self.engine.watch_idle(limiter, self.now).unwrap_or(Some(self.now))
    }

    pub fn end_run(&mut self, number: u64) {
        self.may_be_idle.extend(self.runs.end(number).filter(|&limiter| self.idlers.has_any(limiter)));
    }

    pub fn close(&mut self, limiter: LimiterId) {
        self.engine.close(limiter, self.now);
        self.labels.remove(&limiter);
        self.may_be_idle.extend(self.idlers.has_any(limiter).then_some(limiter));
    }

    /// Ends the waits, runs and slots of those whom a forked child does not have. All that a store has granted stays
    /// the parent's, so the store hears nothing of this.
    #[must_use]
    pub fn end_lost_in_fork_by(&mut self, forker: Owner) -> Vec<Wake> {
        // The waiters first, or they would be given the slots.
        let wakes =
            self.waiters.lost_in_fork_by(forker).into_iter().filter_map(|id| self.cancel(id)).collect();
        self.runs.lost_in_fork_by(forker).into_iter().for_each(|number| self.end_run(number));
        let is_lost = |_: &u64, held: &mut Held| {
            held.lease.store.is_some() || held.owner.is_some_and(|owner| !owner.survives_fork_by(forker))
        };
        for (_, mut held) in self.held.extract_if(is_lost) {
            held.lease.abandon(&mut self.engine, self.now);
        }
        self.return_batches();
        self.forget_store_calls();
        wakes
    }
}
