use core::time::Duration;
use std::boxed::Box;
use std::sync::{Arc, Mutex};

use super::timer_queue::{Fire, TimerQueue, lock};
use super::{CancelTimer, Clock};
use crate::units::{Nanos, nanos};

/// A clock for tests, which moves only when told to. Its clones share their time.
#[derive(Clone, Default)]
pub struct ManualClock(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    now: Nanos,
    timers: TimerQueue,
}

impl ManualClock {
    /// A clock that stands at the Unix epoch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves on, stopping at each timer on the way to fire it.
    pub fn advance(&self, by: Duration) {
        let target = self.now().saturating_add(nanos(by));
        loop {
            let mut state = lock(&self.0);
            let due = state.timers.take_due(target);
            state.now = state.now.max(due.as_ref().map_or(target, |&(at, _)| at));
            drop(state);
            let Some((_, fire)) = due else { return };
            fire();
        }
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Nanos {
        lock(&self.0).now
    }

    fn set_timer(&self, delay: Duration, fire: Fire) -> CancelTimer {
        let State { now, timers } = &mut *lock(&self.0);
        let (id, clock) = (timers.add(*now, delay, fire), self.clone());
        Box::new(move || {
            let _dropped_unlocked = lock(&clock.0).timers.remove(id);
        })
    }

    fn is_manual(&self) -> bool {
        true
    }
}
