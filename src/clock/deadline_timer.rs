//! The one timer that serves all the waiters of an engine.

use super::{Clock, Timer};
use crate::units::Nanos;

/// A timer that follows an engine's next deadline. Dropping it cancels it.
#[derive(Default)]
pub(crate) struct DeadlineTimer(Option<(Nanos, Timer)>);

impl DeadlineTimer {
    /// Has `fire` called at about `deadline`, unless an earlier `fire` is still to come by then. So each
    /// must [`clear`](Self::clear) the timer, serve the waiters, and set it again.
    ///
    /// `now` is a recent reading of `clock`.
    pub fn set(
        &mut self,
        clock: &dyn Clock,
        now: Nanos,
        deadline: Nanos,
        fire: impl FnOnce() + Send + 'static,
    ) {
        // Firing too early is cheaper than moving the timer each time. One that is overdue may have been lost.
        if self.0.as_ref().is_none_or(|&(due, _)| due <= now || deadline < due) {
            self.0 = Some((deadline, Timer::set(clock, deadline.saturating_sub(clock.now()), fire)));
        }
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }

    #[inline]
    pub fn is_overdue(&self, now: Nanos) -> bool {
        self.0.as_ref().is_some_and(|&(due, _)| due <= now)
    }
}
