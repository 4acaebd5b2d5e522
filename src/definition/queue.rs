//! The `queue` options.

use crate::error::{Result, error};
use crate::options::OptionReader;
use crate::units::MAX_COUNT;

/// Waiters are numbered with 32 bits.
const MAX_WAITERS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    OldestFirst,
    NewestFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overflow {
    Reject,
    DropOldest,
    DropLowestPriority,
}

#[derive(Clone, Copy)]
pub(crate) struct QueueRules {
    pub max_waiters: u64,
    pub max_permits: u128,
    pub order: Order,
    /// A chain may override an order that is only a default.
    pub order_is_stated: bool,
    pub overflow: Overflow,
    pub fair: bool,
}

impl QueueRules {
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        let max_waiters = options.whole("queue.limit", 0..=MAX_WAITERS)?.unwrap_or(1_000_000);
        let max_permits = options.whole("queue.permits", 0..=MAX_COUNT)?.map_or(u128::MAX, u128::from);
        let order = options.choice(
            "queue.order",
            &[("oldest-first", Order::OldestFirst), ("newest-first", Order::NewestFirst)],
        )?;
        let overflow = options.choice(
            "queue.overflow",
            &[
                ("reject", Overflow::Reject),
                ("drop-oldest", Overflow::DropOldest),
                ("drop-lowest-priority", Overflow::DropLowestPriority),
            ],
        )?;
        let fair = options.flag("queue.fair")?.unwrap_or(false);
        let newest_first = order == Some(Order::NewestFirst);
        if fair && newest_first {
            return Err(error!(
                InvalidOption,
                "\"queue.fair\" serves keys in turn, which conflicts with the \"queue.order\" newest-first"
            )
            .naming(&["queue.fair", "queue.order"]));
        }
        Ok(Self {
            max_waiters,
            max_permits,
            order: order.unwrap_or(Order::OldestFirst),
            order_is_stated: order.is_some(),
            overflow: overflow.unwrap_or(if newest_first { Overflow::DropOldest } else { Overflow::Reject }),
            fair,
        })
    }

    pub fn allow(&self, waiters: u64, permits: u128) -> bool {
        waiters <= self.max_waiters && permits <= self.max_permits
    }
}
