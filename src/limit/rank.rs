//! The one order of all waiters. Being total, it keeps their claims from forming a cycle.

use crate::collections::Place;
use crate::definition::Order;

/// Newest-first turns count down from here, and oldest-first turns count up.
const MIDDLE_TURN: u64 = 1 << 63;

/// Lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    class: u32,
    turn: u64,
}

impl Rank {
    /// Ahead of every claim.
    pub const FIRST: Self = Self { class: 0, turn: 0 };

    pub fn new(priority: i32, order: Order, serial: u64) -> Self {
        let turn = match order {
            Order::OldestFirst => MIDDLE_TURN + serial,
            Order::NewestFirst => MIDDLE_TURN - serial,
        };
        Self { class: i32::MAX.abs_diff(priority), turn }
    }

    pub fn of(place: Place) -> Self {
        Self { class: place.class, turn: place.turn }
    }

    pub fn place(self, line: u64, waiter: u32) -> Place {
        Place { line, class: self.class, turn: self.turn, occupant: waiter }
    }

    /// The same priority, behind everyone who has it.
    pub fn sent_to_the_back(self, serial: u64) -> Self {
        Self { turn: MIDDLE_TURN + serial, ..self }
    }

    /// The rank in a line that is served last first.
    pub fn reversed(self) -> Self {
        Self { class: !self.class, turn: !self.turn }
    }

    /// The rank in a line that is served by age alone.
    pub fn by_age(self) -> Self {
        Self { class: 0, turn: self.turn.abs_diff(MIDDLE_TURN) }
    }
}
