use std::cell::{Cell, RefCell};

use paceline::Nanos;

use crate::shared::instance::now;
use crate::shared::options::of_settings;
use crate::shared::values::{Result, figures, refusal};
use crate::wit::counting::{self as wit, Budget, Setting, Verdict};
use crate::{Component, host};

impl wit::Guest for Component {
    type Counter = Counter;

    fn create_counter(settings: Vec<Setting>) -> Result<wit::Counter> {
        let core = RefCell::new(paceline::Counter::new(&of_settings(settings)?)?);
        Ok(wit::Counter::new(Counter { core, is_seeded: Cell::new(false) }))
    }
}

pub struct Counter {
    core: RefCell<paceline::Counter>,
    is_seeded: Cell<bool>,
}

impl Counter {
    fn act<T>(&self, act: impl FnOnce(&mut paceline::Counter, Nanos) -> paceline::Result<T>) -> Result<T> {
        let mut core = self.core.borrow_mut();
        if !self.is_seeded.replace(true) {
            core.seed(host::seed());
        }
        Ok(act(&mut core, now(None))?)
    }
}

impl wit::GuestCounter for Counter {
    fn hit(&self, key: String, hits: u64, window: u64) -> Result<u64> {
        self.act(|counter, now| counter.hit(&key, hits, window, now))
    }

    fn attempt(&self, budgets: Vec<Budget>) -> Result<Verdict> {
        let budgets: Vec<_> = budgets
            .iter()
            .map(|budget| paceline::Budget { key: &budget.key, max: budget.max, window: budget.window })
            .collect();
        let answer = self.act(|counter, now| counter.attempt(&budgets, now))?;
        Ok(refusal(&answer)
            .map_or_else(|| Verdict::Granted((answer.serial, figures(&answer))), Verdict::Refused))
    }

    fn refund(&self, key: String, grant: u64) -> Result<()> {
        self.act(|counter, now| counter.refund(&key, grant, now))
    }

    fn attempts(&self, key: String) -> Result<u64> {
        self.act(|counter, now| counter.attempts(&key, now))
    }

    fn remaining(&self, key: String, max: u64) -> Result<u64> {
        self.act(|counter, now| counter.remaining(&key, max, now))
    }

    fn too_many_attempts(&self, key: String, max: u64) -> Result<bool> {
        self.act(|counter, now| counter.too_many_attempts(&key, max, now))
    }

    fn available_in(&self, key: String) -> Result<u64> {
        self.act(|counter, now| counter.available_in(&key, now))
    }

    fn clear(&self, key: String) -> Result<()> {
        self.act(|counter, _| counter.clear(&key))
    }
}
