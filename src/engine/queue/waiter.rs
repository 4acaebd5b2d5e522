//! A request that has a ticket.

use alloc::{boxed::Box, vec::Vec};

use crate::answer::Answer;
use crate::collections::memory;
use crate::engine::chain::Demand;
use crate::limit::Rank;
use crate::units::Nanos;

/// A waiter's standing in a fair queue, where only the first waiter of each key competes.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    /// The hash of its key.
    pub line: u64,
    pub has_come: bool,
}

pub(crate) struct Waiter {
    /// The limiter that it asked.
    pub chain: u32,
    /// What it needs of each member. Its keys are pinned until its answer is collected.
    pub demands: Vec<Demand>,
    /// Which of the demands holds it up, and so counts it.
    pub held_by: usize,
    /// The rank with which it came.
    pub arrival: Rank,
    /// The rank of its claims. It differs from `arrival` only in a fair queue.
    pub rank: Rank,
    pub turn: Option<Turn>,
    pub since: Nanos,
    pub deadline: Nanos,
    /// When its permits are due, if it is first in line for them.
    pub wake_at: Nanos,
    /// Set once it has stopped waiting.
    pub answer: Option<Box<Answer>>,
    /// For its answer and its further claims, as a whole queue can be woken or ended in one call.
    pub _to_finish: memory::Promise,
}

impl Waiter {
    /// When it must next be looked at, if nothing else happens.
    pub fn timer(&self) -> Nanos {
        self.wake_at.min(self.deadline)
    }
}
