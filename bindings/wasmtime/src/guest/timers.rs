//! Timers on the lent limiter's clock.

use std::time::Duration;

use paceline::Nanos;
use paceline::clock::{CancelTimer, Clock};

type Job = Box<dyn FnOnce() + Send>;

/// The clock of a runtime, for use outside it.
#[derive(Clone)]
pub(super) struct RuntimeClock(pub crate::Runtime);

impl Clock for RuntimeClock {
    fn now(&self) -> Nanos {
        self.0.clock().now()
    }

    fn set_timer(&self, delay: Duration, fire: Job) -> CancelTimer {
        self.0.clock().set_timer(delay, fire)
    }

    fn is_manual(&self) -> bool {
        self.0.clock().is_manual()
    }
}

/// A job that is due later. Dropping it cancels it.
pub(super) struct Timer(Option<CancelTimer>);

impl Timer {
    /// A job calls a limiter, and so may run a listener that blocks. It runs in a pool that grows,
    /// and holds up neither the clock's thread nor another job.
    pub fn set(clock: &RuntimeClock, delay: Duration, job: impl FnOnce() + Send + 'static) -> Self {
        let job: Job = Box::new(job);
        let fire = if clock.is_manual() { job } else { Box::new(move || blocking::unblock(job).detach()) };
        Self(Some(clock.set_timer(delay, fire)))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Some(cancel) = self.0.take() {
            cancel();
        }
    }
}
