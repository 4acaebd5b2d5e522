use core::time::Duration;
use std::boxed::Box;

use tokio::runtime::Handle;
use tokio::time::Instant;

use super::timer_queue::Fire;
use super::{CancelTimer, Clock, LONGEST_SLEEP, SystemClock, system};
use crate::units::{Nanos, nanos};

/// A Tokio runtime's time, so it follows `tokio::time::pause`. Like the [`SystemClock`], it counts time
/// asleep and follows the wall clock forward. Its timers are tasks: the runtime must have time enabled,
/// and run for as long as anyone waits.
#[derive(Clone, Debug)]
pub struct TokioClock {
    runtime: Handle,
    start: Instant,
    /// The time at `start`, less the system's offset then.
    origin: Nanos,
}

impl TokioClock {
    /// The clock of this runtime. Any thread may use it.
    pub fn new(runtime: Handle) -> Self {
        let origin = SystemClock.now().wrapping_sub(system::offset());
        Self { start: instant_of(&runtime), origin, runtime }
    }

    /// The clock of the runtime that the caller is in.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn current() -> Self {
        Self::new(Handle::current())
    }
}

impl Clock for TokioClock {
    fn now(&self) -> Nanos {
        self.origin.wrapping_add(system::offset()) + nanos(instant_of(&self.runtime) - self.start)
    }

    fn wall(&self) -> Nanos {
        SystemClock.wall()
    }

    fn set_timer(&self, delay: Duration, fire: Fire) -> CancelTimer {
        let _inside = self.runtime.enter();
        // In growing steps, so that a test on paused time can skip years at once.
        let sleep = tokio::time::sleep(delay.min(LONGEST_SLEEP.max(delay / 16)));
        let task = self.runtime.spawn(async {
            sleep.await;
            fire();
        });
        Box::new(move || task.abort())
    }
}

fn instant_of(runtime: &Handle) -> Instant {
    let _inside = runtime.enter();
    Instant::now()
}
