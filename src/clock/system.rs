use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::time::Duration;
use std::boxed::Box;
use std::sync::{Condvar, LazyLock, Mutex};
use std::time::SystemTime;
use std::{panic, thread};

use super::offset::{Offset, Readings};
use super::timer_queue::{Fire, TimerQueue, lock};
use super::{CancelTimer, Clock, LONGEST_SLEEP};
use crate::units::{Nanos, nanos};

/// Reading the wall clock on every call would double the cost of a decision.
const OFFSET_LIFETIME: Nanos = 1_000_000;

static OFFSET: AtomicU64 = AtomicU64::new(0);
/// On the monotonic clock.
static OFFSET_EXPIRES: AtomicU64 = AtomicU64::new(0);
static TIMERS: LazyLock<Mutex<TimerQueue>> = LazyLock::new(|| {
    thread::Builder::new().name("paceline-timer".into()).spawn(fire_timers).expect("a timer thread");
    Mutex::default()
});
static SOONER: Condvar = Condvar::new();

/// The operating system's time, under any executor or none. It counts time asleep and follows the wall
/// clock forward, but never back. One thread, started by the first timer, serves the whole process.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    #[inline(always)]
    fn now(&self) -> Nanos {
        let monotonic = monotonic();
        monotonic.wrapping_add(offset_at(monotonic))
    }

    fn wall(&self) -> Nanos {
        nanos(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    fn set_timer(&self, delay: Duration, fire: Fire) -> CancelTimer {
        let mut timers = lock(&TIMERS);
        let id @ (due, _) = timers.add(self.now(), delay, fire);
        if timers.next_due() == Some(due) {
            SOONER.notify_one();
        }
        Box::new(move || {
            let _dropped_unlocked = lock(&TIMERS).remove(id);
        })
    }
}

/// Grows by the time that the monotonic clock misses.
#[cfg(feature = "tokio")]
pub(super) fn offset() -> Nanos {
    offset_at(monotonic())
}

#[inline(always)]
fn offset_at(monotonic: Nanos) -> Nanos {
    if monotonic >= OFFSET_EXPIRES.load(Acquire) {
        update_offset();
    }
    OFFSET.load(Relaxed)
}

#[cold]
fn update_offset() {
    static STATE: LazyLock<Mutex<Offset>> = LazyLock::new(Mutex::default);
    let mut state = lock(&STATE);
    // Twice, so that one pause between readings does not later look like a step.
    let [_, offset] = [(); 2].map(|()| state.update(read_clocks()));
    OFFSET.store(offset, Relaxed);
    OFFSET_EXPIRES.store(monotonic() + OFFSET_LIFETIME, Release);
}

#[cfg(target_os = "linux")]
use linux::{monotonic, read_clocks};
#[cfg(not(target_os = "linux"))]
use portable::{monotonic, read_clocks};

#[cfg(target_os = "linux")]
mod linux {
    use rustix::time::{ClockId, clock_gettime};

    use super::{Clock, Nanos, Readings, SystemClock};

    /// The clock of `Instant`, without the subtraction that is the only way to get a number out of one.
    #[inline]
    pub fn monotonic() -> Nanos {
        read(ClockId::Monotonic)
    }

    pub fn read_clocks() -> Readings {
        Readings { wall: SystemClock.wall(), since_boot: read(ClockId::Boottime), monotonic: monotonic() }
    }

    #[inline]
    fn read(clock: ClockId) -> Nanos {
        let time = clock_gettime(clock);
        time.tv_sec as Nanos * crate::units::SECOND + time.tv_nsec as Nanos
    }
}

#[cfg(not(target_os = "linux"))]
mod portable {
    use std::time::Instant;

    use super::{Clock, LazyLock, Nanos, Readings, SystemClock, nanos};

    #[inline]
    pub fn monotonic() -> Nanos {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        nanos(START.elapsed())
    }

    /// Where `Instant` stops during sleep, that shows as a step of the wall clock.
    pub fn read_clocks() -> Readings {
        let (wall, monotonic) = (SystemClock.wall(), monotonic());
        Readings { wall, since_boot: monotonic, monotonic }
    }
}

fn fire_timers() {
    loop {
        let (mut timers, now) = (lock(&TIMERS), SystemClock.now());
        if let Some((_, fire)) = timers.take_due(now) {
            drop(timers);
            // One caller's panic must not stop everyone's timers.
            _ = panic::catch_unwind(panic::AssertUnwindSafe(fire));
        } else if let Some(due) = timers.next_due() {
            drop(SOONER.wait_timeout(timers, Duration::from_nanos(due - now).min(LONGEST_SLEEP)));
        } else {
            drop(SOONER.wait(timers));
        }
    }
}
