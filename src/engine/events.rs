//! Events for metrics and logs. They name a limiter and never a key, and none is made unless watched.

use super::{Engine, LimiterId};
use crate::answer::Reason;
use crate::collections::memory;
use crate::definition::Role;
use crate::engine::chain::Demand;
use crate::error::Result;

/// What happened. Each variant says what the event's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// A request was granted. The value is its wait, in nanoseconds.
    Grant,
    /// A request was denied, for any reason.
    Denial,
    /// A request left the queue, granted or not. The value is its wait, in nanoseconds.
    Wait,
    /// The queue grew or shrank. The value is its depth.
    Queue,
    /// A full queue refused or dropped a request.
    Overflow,
    /// A request timed out.
    Timeout,
    /// A live key was dropped to make room.
    Eviction,
    /// A limit was changed. The value is the new limit.
    Change,
    /// A breaker changed state. The value is the new one's index in [`Circuit::ALL`](crate::Circuit::ALL).
    Circuit,
    /// A call through the limiter will be retried. The value is the delay, in nanoseconds.
    Retry,
}

impl EventKind {
    /// Every kind, in order.
    pub const ALL: &[Self] = &[
        Self::Grant,
        Self::Denial,
        Self::Wait,
        Self::Queue,
        Self::Overflow,
        Self::Timeout,
        Self::Eviction,
        Self::Change,
        Self::Circuit,
        Self::Retry,
    ];

    /// The kind as every host spells it, such as `"grant"`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Grant => "grant",
            Self::Denial => "denial",
            Self::Wait => "wait",
            Self::Queue => "queue",
            Self::Overflow => "overflow",
            Self::Timeout => "timeout",
            Self::Eviction => "eviction",
            Self::Change => "change",
            Self::Circuit => "circuit",
            Self::Retry => "retry",
        }
    }
}

/// Something that happened in a watched limiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The watched limiter.
    pub limiter: LimiterId,
    /// What happened.
    pub kind: EventKind,
    /// See [`EventKind`]; 0 where it names no value.
    pub value: u64,
    /// Why the request was not granted, if the event is about one that was not.
    pub reason: Option<Reason>,
}

impl Engine {
    /// Starts or stops recording a limiter's events. They pile up until [`next_event`](Self::next_event)
    /// takes them.
    ///
    /// A chain reports the requests made through it. A member also reports what it counts of those.
    pub fn watch(&mut self, limiter: LimiterId, on: bool) -> Result<()> {
        self.chain_of(limiter)?;
        self.watched.retain(|&watched| watched != limiter);
        self.watched.extend(on.then_some(limiter));
        Ok(())
    }

    /// Whether there is an event to take.
    #[doc(hidden)]
    #[inline]
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// Takes the oldest event.
    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Reports the answer in hand. A denial is `counted` on one limit.
    #[inline]
    pub(super) fn report_answer(&mut self, demands: &[Demand], counted: Option<u32>) {
        if self.watched.is_empty() {
            return;
        }
        let reason = self.answer.status.reason();
        let kinds: &[EventKind] = match reason {
            None => &[EventKind::Grant],
            Some(Reason::QueueFull | Reason::Evicted) => &[EventKind::Denial, EventKind::Overflow],
            Some(Reason::Timeout) => &[EventKind::Denial, EventKind::Timeout],
            Some(_) => &[EventKind::Denial],
        };
        for &kind in kinds {
            self.report(demands, counted, kind, self.answer.waited, reason);
        }
    }

    /// Tells the chains that a request went through, and the member that counts it, or all its members.
    pub(super) fn report(
        &mut self,
        demands: &[Demand],
        counted: Option<u32>,
        kind: EventKind,
        value: u64,
        reason: Option<Reason>,
    ) {
        for &limiter in &self.watched {
            let home = self.chains[limiter.0.index].home();
            let hears = counted.is_none_or(|counted| counted == home)
                || self.limits[home].definition.role == Role::Chain;
            if hears && demands.iter().any(|demand| demand.limit == home) {
                memory::push_if_room(&mut self.events, Event { limiter, kind, value, reason });
            }
        }
    }

    pub(super) fn report_depth(&mut self, limit: u32) {
        for &limiter in self.watched.iter().filter(|limiter| self.chains[limiter.0.index].home() == limit) {
            memory::push_if_room(
                &mut self.events,
                Event {
                    limiter,
                    kind: EventKind::Queue,
                    value: self.limits[limit].queue.len(),
                    reason: None,
                },
            );
        }
    }

    /// Tells every limiter that has this member of something that happened to it.
    pub(super) fn announce(&mut self, member: u32, kind: EventKind) {
        let value = if kind == EventKind::Change { self.limits[member].profile.limit } else { 0 };
        self.announce_value(member, kind, value);
    }

    pub(super) fn announce_value(&mut self, member: u32, kind: EventKind, value: u64) {
        for &limiter in
            self.watched.iter().filter(|limiter| self.chains[limiter.0.index].members().contains(&member))
        {
            memory::push_if_room(&mut self.events, Event { limiter, kind, value, reason: None });
        }
    }
}
