use core::time::Duration;
use std::boxed::Box;
use std::{panic, thread};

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
        Self { start: inside(&runtime, Instant::now), origin, runtime }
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
        self.origin.wrapping_add(system::offset()) + nanos(inside(&self.runtime, Instant::now) - self.start)
    }

    fn wall(&self) -> Nanos {
        SystemClock.wall()
    }

    fn set_timer(&self, delay: Duration, fire: Fire) -> CancelTimer {
        // In growing steps, so that a test on paused time can skip years at once.
        let delay = delay.min(LONGEST_SLEEP.max(delay / 16));
        let task = inside(&self.runtime, || {
            let sleep = tokio::time::sleep(delay);
            tokio::spawn(async {
                sleep.await;
                fire();
            })
        });
        Box::new(move || task.abort())
    }
}

/// A thread that is ending may have lost Tokio's thread-local, and entering would abort. Another stands in.
fn inside<T: Send>(runtime: &Handle, call: impl FnOnce() -> T + Send) -> T {
    let enter = || {
        let _inside = runtime.enter();
        call()
    };
    if Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed()) {
        return thread::scope(|scope| scope.spawn(enter).join())
            .unwrap_or_else(|payload| panic::resume_unwind(payload));
    }
    enter()
}
