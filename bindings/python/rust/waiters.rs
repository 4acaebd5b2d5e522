//! The open tickets of an engine, and who keeps time for them.
//!
//! On the system clock there is no timer for the engine: a waiter sleeps until the next deadline, and polls.
//! Waiters are in groups that run or stall together: the tasks of a loop, the greenlets of a thread, and all
//! plain threads. Each group has one timekeeper, so a stalled loop holds up nobody else, and a deadline wakes
//! one waiter in each group however many wait.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use paceline::{LimiterId, Nanos, Ticket, TicketId};
use pyo3::prelude::*;

use crate::owner::Owner;
use crate::values::SECOND;

/// Timers stand still while the machine is suspended, and miss a step of the wall clock.
const LONGEST_SLEEP: Nanos = SECOND;

/// A function that wakes a sleeper. It returns False if the sleeper can never wake.
pub type Wake = Py<PyAny>;

pub struct Waiter {
    pub ticket: Ticket,
    pub limiter: LimiterId,
    pub owner: Owner,
    /// Its number among the runs, if it is one.
    pub run: Option<u64>,
    /// Present while it sleeps.
    pub wake: Option<Wake>,
    pub has_slept: bool,
    /// Its group, and its number there.
    place: Option<(u64, u64)>,
}

struct Group {
    members: BTreeMap<u64, TicketId>,
    timekeeper: TicketId,
    /// When the timekeeper will poll.
    polls_at: Nanos,
}

#[derive(Default)]
pub struct Waiters {
    by_ticket: HashMap<TicketId, Waiter>,
    groups: HashMap<u64, Group>,
    joined: u64,
}

impl Waiters {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_ticket.is_empty()
    }

    pub fn insert(&mut self, ticket: Ticket, limiter: LimiterId, owner: Owner) {
        self.by_ticket.insert(
            ticket.id(),
            Waiter { ticket, limiter, owner, run: None, wake: None, has_slept: false, place: None },
        );
    }

    pub fn iter(&self) -> impl Iterator<Item = &Waiter> {
        self.by_ticket.values()
    }

    pub fn get(&mut self, id: TicketId) -> Option<&mut Waiter> {
        self.by_ticket.get_mut(&id)
    }

    pub fn has_slept(&self, id: TicketId) -> bool {
        self.by_ticket.get(&id).is_some_and(|waiter| waiter.has_slept)
    }

    pub fn remove(&mut self, id: TicketId) -> Option<Waiter> {
        self.leave_group(id);
        self.by_ticket.remove(&id)
    }

    pub fn take_wake(&mut self, id: TicketId) -> Option<Wake> {
        self.get(id)?.wake.take()
    }

    pub fn lost_in_fork_by(&self, forker: Owner) -> Vec<TicketId> {
        let lost = self.by_ticket.iter().filter(|(_, waiter)| !waiter.owner.survives_fork_by(forker));
        lost.map(|(&id, _)| id).collect()
    }

    /// Puts a waiter that is about to sleep in its group. If it keeps time there, returns how long to sleep.
    pub fn join_group(
        &mut self,
        id: TicketId,
        key: u64,
        deadline: Option<Nanos>,
        now: Nanos,
    ) -> Option<Nanos> {
        if self.get(id)?.place.is_none_or(|(joined, _)| joined != key) {
            self.leave_group(id);
            self.joined += 1;
            let waiter = self.by_ticket.get_mut(&id)?;
            waiter.place = Some((key, self.joined));
            let new = || Group { members: BTreeMap::new(), timekeeper: id, polls_at: Nanos::MAX };
            let group = self.groups.entry(key).or_insert_with(new);
            group.members.insert(self.joined, id);
            // A signal handler or a listener may block on top of the timekeeper's own stack.
            if waiter.owner.task.is_none() {
                group.timekeeper = id;
            }
        }
        let group = self.groups.get_mut(&key).filter(|group| group.timekeeper == id)?;
        let sleep = deadline.map(|deadline| deadline.saturating_sub(now).min(LONGEST_SLEEP));
        group.polls_at = sleep.map_or(Nanos::MAX, |sleep| now + sleep);
        sleep
    }

    /// The newest member takes over, as it is likely to stay longest.
    pub fn leave_group(&mut self, id: TicketId) {
        let Some((key, number)) = self.get(id).and_then(|waiter| waiter.place.take()) else { return };
        let Entry::Occupied(mut entry) = self.groups.entry(key) else { return };
        let group = entry.get_mut();
        group.members.remove(&number);
        match group.members.last_key_value() {
            None => _ = entry.remove(),
            Some((_, &newest)) if group.timekeeper == id => {
                (group.timekeeper, group.polls_at) = (newest, Nanos::MAX)
            }
            Some(_) => {}
        }
    }

    /// The timekeepers that would sleep past `deadline`, and must be woken.
    pub fn late_timekeepers(&mut self, deadline: Nanos) -> Vec<TicketId> {
        let late = self.groups.values_mut().filter(|group| deadline < group.polls_at);
        late.map(|group| {
            group.polls_at = 0;
            group.timekeeper
        })
        .collect()
    }
}
