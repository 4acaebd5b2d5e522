//! A request that has a ticket.

use alloc::{boxed::Box, vec::Vec};

use crate::answer::Answer;
use crate::collections::memory;
use crate::engine::outside::Asking;
use crate::engine::reporting::CopiedKeys;
use crate::engine::shared::Sending;
use crate::limit::{Demand, Rank};
use crate::plan::Plan;
use crate::units::Nanos;

/// A waiter's standing in a fair queue, where only the first waiter of each key competes.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    /// The hash of its key.
    pub line: u64,
    pub has_come: bool,
}

pub(crate) struct Waiter {
    /// The limiter that it asked, and its neighbours among that limiter's waiters.
    pub chain: u32,
    pub earlier: Option<u32>,
    pub later: Option<u32>,
    /// What it needs of each member. Its keys are pinned until its answer is collected.
    pub demands: Vec<Demand>,
    pub plan: Option<Plan>,
    /// Set if a listener wanted its keys when it came.
    pub keys: Option<Box<CopiedKeys>>,
    #[cfg(feature = "json")]
    pub asked: super::asked::Asked,
    /// Whether it is a user of its limits, since an update came between its answer and the collection of that.
    pub keeps_limits: bool,
    /// Which of the demands holds it up, and so counts it.
    pub held_by: usize,
    /// False while it has only been put to outside members, and nothing has made it wait.
    pub is_queued: bool,
    /// The rank with which it came.
    pub arrival: Rank,
    /// The rank of its claims. It differs from `arrival` only in a fair queue.
    pub rank: Rank,
    pub turn: Option<Turn>,
    pub since: Nanos,
    pub deadline: Nanos,
    /// When its permits are due, if it is first in line for them; or when an outside member has taken too long.
    pub wake_at: Nanos,
    /// Set if it has outside members.
    pub asking: Option<Box<Asking>>,
    /// Set once it has stopped waiting.
    pub answer: Option<Box<Answer>>,
    /// For its answer and its further claims, as a whole queue can be woken or ended in one call.
    pub _to_finish: memory::Reservation,
}

impl Waiter {
    pub fn sending(&self) -> Option<&Sending> {
        self.asking.as_ref()?.sending.as_deref()
    }

    /// When it must next be looked at, if nothing else happens.
    pub fn timer(&self) -> Nanos {
        // A timeout bounds the wait in the queue, and not a store's round trip.
        if self.asking.as_ref().is_some_and(|asking| asking.is_past_deadline)
            || self.sending().is_some_and(Sending::is_under_way)
        {
            return self.wake_at;
        }
        self.wake_at.min(self.deadline)
    }
}
