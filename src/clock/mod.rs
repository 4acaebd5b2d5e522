//! Time and timers, for the hosts that are written in Rust.

mod deadline_timer;
mod manual;
mod offset;
#[cfg(feature = "smol")]
mod smol;
mod system;
mod timer_queue;
#[cfg(feature = "tokio")]
mod tokio;

use core::task::Poll;
use core::time::Duration;
use std::boxed::Box;

pub(crate) use self::deadline_timer::DeadlineTimer;
pub use self::manual::ManualClock;
#[cfg(feature = "smol")]
pub use self::smol::SmolClock;
pub use self::system::SystemClock;
#[cfg(feature = "tokio")]
pub use self::tokio::TokioClock;
use crate::units::{DAY, Nanos};

/// Timers have a range. One that fires early is set again.
const LONGEST_DELAY: Nanos = DAY;
/// The system's timers stop while the machine sleeps, so a long one wakes this often to read the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Cancels a timer. Calling it after the timer has fired does nothing.
pub type CancelTimer = Box<dyn FnOnce() + Send>;

/// A source of time and timers. No method may call back into a limiter before it returns.
pub trait Clock: Send + Sync + 'static {
    /// Nanoseconds since the Unix epoch. It should not step back, though that never breaks a limit.
    fn now(&self) -> Nanos;

    /// The time that other machines would agree on, to date snapshots and read servers' headers. It
    /// parts from [`now`](Self::now) when the machine's clock is set back.
    fn wall(&self) -> Nanos {
        self.now()
    }

    /// Calls `fire` after about `delay`. Firing early or late never breaks a limit.
    fn set_timer(&self, delay: Duration, fire: Box<dyn FnOnce() + Send>) -> CancelTimer;

    /// Whether timers fire only inside a call that the user makes, where listeners may run too.
    #[doc(hidden)]
    fn is_manual(&self) -> bool {
        false
    }
}

/// A timer that is cancelled when dropped.
#[must_use = "dropping a timer cancels it"]
struct Timer(Option<CancelTimer>);

impl Timer {
    /// Calls `fire` after about `delay`, or after a day if that is sooner.
    fn set(clock: &dyn Clock, delay: Nanos, fire: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(clock.set_timer(Duration::from_nanos(delay.min(LONGEST_DELAY)), Box::new(fire))))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Some(cancel) = self.0.take() {
            cancel();
        }
    }
}

/// Waits until the clock really reads `deadline`, however early its timers fire.
pub(crate) async fn sleep_until(clock: &dyn Clock, deadline: Nanos) {
    let mut timer = None;
    let poll = |context: &mut core::task::Context| match deadline.saturating_sub(clock.now()) {
        0 => Poll::Ready(()),
        delay => {
            let waker = context.waker().clone();
            timer = Some(Timer::set(clock, delay, || waker.wake()));
            Poll::Pending
        }
    };
    core::future::poll_fn(poll).await;
}
