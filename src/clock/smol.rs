use core::time::Duration;
use std::boxed::Box;

use super::timer_queue::Fire;
use super::{CancelTimer, Clock, LONGEST_SLEEP, SystemClock};
use crate::units::Nanos;

/// The time of the [`SystemClock`], with timers that are tasks on smol's global executor.
#[derive(Clone, Copy, Debug, Default)]
pub struct SmolClock;

impl Clock for SmolClock {
    fn now(&self) -> Nanos {
        SystemClock.now()
    }

    fn wall(&self) -> Nanos {
        SystemClock.wall()
    }

    fn set_timer(&self, delay: Duration, fire: Fire) -> CancelTimer {
        let sleep = smol::Timer::after(delay.min(LONGEST_SLEEP));
        let task = smol::spawn(async {
            sleep.await;
            fire();
        });
        Box::new(|| drop(task))
    }
}
