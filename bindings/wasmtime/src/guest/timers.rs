//! Timers on the lent limiter's clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use paceline::Nanos;
use paceline::clock::{CancelTimer, Clock};

use super::lock;
use crate::convert::nanos;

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
pub(super) struct Timer {
    _alarm: Arc<Alarm>,
}

struct Alarm {
    clock: RuntimeClock,
    due: Nanos,
    cancel: Mutex<Option<CancelTimer>>,
}

impl Timer {
    /// A job calls a limiter, and so may run a listener that blocks. It runs in a pool that grows,
    /// and holds up neither the clock's thread nor another job.
    pub fn set(clock: &RuntimeClock, delay: Duration, job: impl FnOnce() + Send + 'static) -> Self {
        let job: Job = Box::new(job);
        let fire = if clock.is_manual() { job } else { Box::new(move || blocking::unblock(job).detach()) };
        let due = clock.now().saturating_add(nanos(delay));
        let alarm = Arc::new(Alarm { clock: clock.clone(), due, cancel: Mutex::default() });
        alarm.set(delay, fire);
        Self { _alarm: alarm }
    }
}

impl Alarm {
    /// A clock's timer may fire early, and is then set again.
    fn set(self: &Arc<Self>, delay: Duration, fire: Job) {
        let alarm = Arc::downgrade(self);
        let check = move || {
            let Some(alarm) = alarm.upgrade() else { return };
            match alarm.due.saturating_sub(alarm.clock.now()) {
                0 => fire(),
                left => alarm.set(Duration::from_nanos(left), fire),
            }
        };
        // Locked first, so that this cannot overwrite the next timer's.
        let mut cancel = lock(&self.cancel);
        *cancel = Some(self.clock.set_timer(delay, Box::new(check)));
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let cancel = lock(&self.cancel).take();
        cancel.into_iter().for_each(|cancel| cancel());
    }
}
