//! The waiters that count against one queue's caps.

use super::Rank;
use crate::collections::{Lines, Place};
use crate::definition::{Overflow, QueueRules};

pub(crate) struct WaitQueue {
    pub rules: QueueRules,
    waiters: u64,
    permits: u128,
    /// The waiters in the order in which they would be dropped. Empty if none ever is.
    droppable: Lines,
}

impl WaitQueue {
    pub fn new(rules: QueueRules) -> Self {
        Self { rules, waiters: 0, permits: 0, droppable: Lines::default() }
    }

    pub fn len(&self) -> u64 {
        self.waiters
    }

    pub fn join(&mut self, waiter: u32, arrival: Rank, permits: u64) {
        self.waiters += 1;
        self.permits += u128::from(permits);
        if let Some(place) = self.drop_place(waiter, arrival) {
            self.droppable.insert(place);
        }
    }

    pub fn leave(&mut self, waiter: u32, arrival: Rank, permits: u64) {
        self.waiters -= 1;
        self.permits -= u128::from(permits);
        if let Some(place) = self.drop_place(waiter, arrival) {
            self.droppable.remove(place);
        }
    }

    /// Whether a newcomer fits beside all who wait.
    #[inline(always)]
    pub fn has_room_for(&self, permits: u64) -> bool {
        self.rules.allow(self.waiters + 1, self.permits + u128::from(permits))
    }

    /// Whether a newcomer fits, once those that may be dropped for it are gone.
    pub fn can_take(&self, arrival: Rank, permits: u64, permits_of: impl Fn(u32) -> u64) -> bool {
        if self.has_room_for(permits) {
            return true;
        }
        let (mut waiters, mut queued) = (self.waiters + 1, self.permits + u128::from(permits));
        let Some(newcomer) = self.drop_place(0, arrival).filter(|_| self.rules.allow(1, permits.into()))
        else {
            return false;
        };
        self.droppable.iter().take_while(|&place| place < newcomer).any(|place| {
            waiters -= 1;
            queued -= u128::from(permits_of(place.occupant));
            self.rules.allow(waiters, queued)
        })
    }

    /// The waiter to drop, while the caps are exceeded.
    pub fn surplus(&self) -> Option<u32> {
        if self.rules.allow(self.waiters, self.permits) {
            None
        } else {
            self.droppable.first().map(|place| place.occupant)
        }
    }

    fn drop_place(&self, waiter: u32, arrival: Rank) -> Option<Place> {
        match self.rules.overflow {
            Overflow::Reject => None,
            Overflow::DropOldest => Some(arrival.by_age().place(0, waiter)),
            Overflow::DropLowestPriority => Some(arrival.reversed().place(0, waiter)),
        }
    }
}
