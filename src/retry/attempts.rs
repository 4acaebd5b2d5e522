//! The decisions of a retry loop. The host makes the calls, classifies the errors and sleeps.

use super::backoff::{Backoff, NESTED};
use super::budget::RetryBudget;
use crate::error::Result;
use crate::options::{OptionReader, Options};
use crate::units::{MAX_COUNT, NEVER, Nanos, SECOND, time_until};

/// Why a failed call is not tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GiveUp {
    /// That was the last attempt.
    Attempts,
    /// The server asked for a wait over `maxRetryAfter`.
    RetryAfter,
    /// The wait would reach the deadline.
    Deadline,
    /// The retry budget is spent.
    Budget,
}

impl GiveUp {
    /// The reason as every host spells it, such as `"retry-after"`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Attempts => "attempts",
            Self::RetryAfter => "retry-after",
            Self::Deadline => "deadline",
            Self::Budget => "budget",
        }
    }
}

/// Rules for retrying, and the budget that all calls under them share.
///
/// ```
/// use paceline::{GiveUp, Options, RetryPolicy};
///
/// let mut policy = RetryPolicy::new(&Options::new().with("attempts", 2).with("backoff.jitter", "none"))?;
/// let mut call = policy.begin(7, 0);
/// assert_eq!(policy.after_failure(&mut call, None, 0), Ok(100_000_000));
/// assert_eq!(policy.after_failure(&mut call, None, 100_000_000), Err(GiveUp::Attempts));
/// # Ok::<(), paceline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RetryPolicy {
    attempts: u64,
    backoff: Backoff,
    max_retry_after: Nanos,
    deadline: Nanos,
    budget: Option<RetryBudget>,
}

/// How far one call has come.
#[derive(Clone, Debug)]
pub struct Attempts {
    failed: u64,
    backoff: Backoff,
    deadline: Nanos,
}

impl Attempts {
    /// The time left until the call's deadline, if it has one.
    pub fn time_left(&self, now: Nanos) -> Option<Nanos> {
        time_until(self.deadline, now)
    }
}

impl RetryPolicy {
    /// The options are `attempts = 5` (in all), `maxRetryAfter = "5m"`, `deadline` (for the whole call),
    /// those of [`Backoff`] under `backoff.`, and `budget = false`, which `budget.ratio = 0.1` and
    /// `budget.minPerSecond = 5` also turn on.
    pub fn new(options: &Options) -> Result<Self> {
        let mut reader = OptionReader::new(options);
        let policy = Self {
            attempts: reader.whole("attempts", 1..=MAX_COUNT)?.unwrap_or(5),
            backoff: Backoff::read(&mut reader, NESTED)?,
            max_retry_after: reader.period("maxRetryAfter")?.unwrap_or(300 * SECOND),
            deadline: reader.period("deadline")?.unwrap_or(NEVER),
            budget: RetryBudget::read(&mut reader)?,
        };
        reader.finish().map(|()| policy)
    }

    /// Starts a call, which deposits into the budget. `seed` should be random.
    pub fn begin(&mut self, seed: u64, now: Nanos) -> Attempts {
        if let Some(budget) = &mut self.budget {
            budget.deposit(now);
        }
        Attempts {
            failed: 0,
            backoff: self.backoff.restarted(seed),
            deadline: now.saturating_add(self.deadline),
        }
    }

    /// How long to wait before the next attempt, after a failure that is worth retrying. A delay that
    /// the server asked for replaces the backoff.
    pub fn after_failure(
        &mut self,
        call: &mut Attempts,
        retry_after: Option<Nanos>,
        now: Nanos,
    ) -> Result<Nanos, GiveUp> {
        call.failed += 1;
        let delay = retry_after.unwrap_or_else(|| call.backoff.next_delay());
        if call.failed >= self.attempts {
            Err(GiveUp::Attempts)
        } else if retry_after.is_some_and(|delay| delay > self.max_retry_after) {
            Err(GiveUp::RetryAfter)
        } else if call.time_left(now).is_some_and(|left| delay >= left) {
            Err(GiveUp::Deadline)
        } else if self.budget.as_mut().is_some_and(|budget| !budget.withdraw(now)) {
            Err(GiveUp::Budget)
        } else {
            Ok(delay)
        }
    }
}
