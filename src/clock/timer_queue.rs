//! Pending timers.

use core::time::Duration;
use std::boxed::Box;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::units::{Nanos, nanos};

pub(super) type Fire = Box<dyn FnOnce() + Send>;

/// When a timer is due, and then the order in which it was set.
type TimerId = (Nanos, u64);

/// What leaves it must be called or dropped unlocked, since either runs foreign code.
#[derive(Default)]
pub(super) struct TimerQueue {
    timers: BTreeMap<TimerId, Fire>,
    serial: u64,
}

impl TimerQueue {
    pub fn add(&mut self, now: Nanos, delay: Duration, fire: Fire) -> TimerId {
        self.serial += 1;
        let id = (now.saturating_add(nanos(delay)), self.serial);
        self.timers.insert(id, fire);
        id
    }

    pub fn remove(&mut self, id: TimerId) -> Option<Fire> {
        self.timers.remove(&id)
    }

    pub fn next_due(&self) -> Option<Nanos> {
        self.timers.keys().next().map(|&(due, _)| due)
    }

    pub fn take_due(&mut self, by: Nanos) -> Option<(Nanos, Fire)> {
        let first = self.timers.first_entry().filter(|first| first.key().0 <= by)?;
        Some((first.key().0, first.remove()))
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
