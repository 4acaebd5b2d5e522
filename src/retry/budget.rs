//! The retry budget, which keeps retries to a share of the calls so that an outage is not multiplied.

use crate::error::Result;
use crate::options::{OptionReader, WHOLE};
use crate::units::{MAX_COUNT, Nanos, SECOND};

/// A deposit lapses after this many seconds, so a long calm saves up no storm.
const KEPT_SECONDS: usize = 10;

#[derive(Clone, Debug)]
pub(super) struct RetryBudget {
    ratio: u64,
    floor: u64,
    /// The unspent deposits of each second, in millionths of a retry, the present one last.
    deposits: [u64; KEPT_SECONDS],
    floor_spent: u64,
    second: u64,
}

impl RetryBudget {
    pub fn read(options: &mut OptionReader) -> Result<Option<Self>> {
        let is_on = options.flag("budget")?;
        let ratio = options.ratio("budget.ratio", 0..=1_000 * WHOLE, "a number from 0 to 1000")?;
        let floor = options.whole("budget.minPerSecond", 0..=MAX_COUNT)?;
        Ok(is_on.unwrap_or(ratio.or(floor).is_some()).then_some(Self {
            ratio: ratio.unwrap_or(WHOLE / 10),
            floor: floor.unwrap_or(5),
            deposits: [0; KEPT_SECONDS],
            floor_spent: 0,
            second: 0,
        }))
    }

    pub fn deposit(&mut self, now: Nanos) {
        self.advance(now);
        let present = &mut self.deposits[KEPT_SECONDS - 1];
        *present = present.saturating_add(self.ratio);
    }

    /// Pays for one retry, from the floor and then from the oldest deposits, if it can.
    pub fn withdraw(&mut self, now: Nanos) -> bool {
        self.advance(now);
        if self.floor_spent < self.floor {
            self.floor_spent += 1;
            return true;
        }
        let (mut left, mut owed) = (self.deposits, WHOLE);
        for deposit in &mut left {
            let paid = owed.min(*deposit);
            (*deposit, owed) = (*deposit - paid, owed - paid);
        }
        if owed == 0 {
            self.deposits = left;
        }
        owed == 0
    }

    fn advance(&mut self, now: Nanos) {
        let passed = (now / SECOND).saturating_sub(self.second);
        for _ in 0..passed.min(KEPT_SECONDS as u64) {
            self.deposits.copy_within(1.., 0);
            (self.deposits[KEPT_SECONDS - 1], self.floor_spent) = (0, 0);
        }
        self.second += passed;
    }
}
