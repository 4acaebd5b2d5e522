//! The retry loop. [`RetryPolicy`] makes its decisions.

use core::fmt;
use core::time::Duration;
use std::sync::Arc;

use super::calls::CallError;
use super::lease::Lease;
use super::limiter::Limiter;
use super::runtime::Runtime;
use super::sync::Mutex;
use super::{lock, random};
use crate::clock::{Clock, sleep_until};
use crate::options::Options;
use crate::request::Request;
use crate::retry::{Attempts, RetryPolicy};
use crate::units::nanos;

/// What to do about an error. `true` and `false` convert to `Retry` and `GiveUp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Try again after the backoff.
    Retry,
    /// Try again after the delay that the server asked for.
    RetryAfter(Duration),
    /// Return the error.
    GiveUp,
}

impl From<bool> for Verdict {
    fn from(is_retryable: bool) -> Self {
        if is_retryable { Self::Retry } else { Self::GiveUp }
    }
}

/// Retries failed calls, and returns the last error when it gives up. Clones share one retry budget.
/// Dropping a call's future cancels it.
///
/// ```
/// use paceline::{Options, native::Retry};
///
/// let retry = Retry::new(Options::new().with("attempts", 3).with("backoff.base", "1ms"))?;
/// let mut replies = [Err(503), Ok("done")].into_iter();
/// assert_eq!(retry.run_blocking(|| replies.next().unwrap(), |&status| status >= 500), Ok("done"));
/// # Ok::<(), paceline::Error>(())
/// ```
#[derive(Clone)]
pub struct Retry {
    policy: Arc<Mutex<RetryPolicy>>,
    clock: Arc<dyn Clock>,
}

impl Runtime {
    /// Builds a [`Retry`] that sleeps on this runtime's clock.
    pub fn retry(&self, options: Options) -> crate::Result<Retry> {
        Ok(Retry { policy: Arc::new(Mutex::new(RetryPolicy::new(&options)?)), clock: self.0.clock.clone() })
    }
}

impl Retry {
    /// Builds one in the [global](Runtime::global) runtime. The options are those of [`RetryPolicy::new`].
    pub fn new(options: Options) -> crate::Result<Self> {
        Runtime::global().retry(options)
    }

    /// Makes the call until it succeeds, `judge` gives up on its error, or the policy does.
    pub async fn run<T, E, Call: Future<Output = Result<T, E>>, V: Into<Verdict>>(
        &self,
        mut call: impl FnMut() -> Call,
        judge: impl Fn(&E) -> V,
    ) -> Result<T, E> {
        let mut retrying = self.begin();
        loop {
            let error = match call().await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let Some(sleep) = retrying.back_off(judge(&error).into(), None) else { return Err(error) };
            sleep.await;
        }
    }

    /// [`run`](Self::run), blocking the thread.
    pub fn run_blocking<T, E, V: Into<Verdict>>(
        &self,
        mut call: impl FnMut() -> Result<T, E>,
        judge: impl Fn(&E) -> V,
    ) -> Result<T, E> {
        pollster::block_on(self.run(|| core::future::ready(call()), judge))
    }

    /// [`run`](Self::run), with each attempt going through [`Limiter::run`]. No slot is held between
    /// attempts, the deadline bounds each wait, and a refusal ends it at once.
    pub async fn run_through<'r, T, E, V: Into<Verdict>>(
        &self,
        limiter: &Limiter,
        request: impl Into<Request<'r>>,
        call: impl AsyncFnOnce(&mut Lease<'_>) -> Result<T, E> + Clone,
        judge: impl Fn(&E) -> V,
    ) -> Result<T, CallError<E>> {
        let (request, mut retrying) = (request.into(), self.begin());
        loop {
            let error = match limiter.run(retrying.bound(request), call.clone()).await {
                Err(CallError::Failed(error)) => error,
                result => return result,
            };
            let sleep =
                retrying.back_off(judge(&error).into(), Some(limiter)).ok_or(CallError::Failed(error))?;
            sleep.await;
        }
    }

    #[doc(hidden)]
    pub fn begin(&self) -> Retrying<'_> {
        Retrying { retry: self, attempts: lock(&self.policy).begin(random(), self.clock.now()) }
    }
}

/// One call, between its attempts.
#[doc(hidden)]
pub struct Retrying<'a> {
    retry: &'a Retry,
    attempts: Attempts,
}

impl<'a> Retrying<'a> {
    /// The request, waiting no longer than the call's deadline.
    pub fn bound<'r>(&self, request: Request<'r>) -> Request<'r> {
        let time_left = self.attempts.time_left(self.retry.clock.now());
        Request { timeout: request.timeout.into_iter().chain(time_left).min(), ..request }
    }

    /// The sleep before the next attempt, if there is to be one. `limiter`'s listeners hear of it.
    pub fn back_off(
        &mut self,
        verdict: Verdict,
        limiter: Option<&Limiter>,
    ) -> Option<impl Future<Output = ()> + use<'a>> {
        let asked = match verdict {
            Verdict::Retry => None,
            Verdict::RetryAfter(delay) => Some(nanos(delay)),
            Verdict::GiveUp => return None,
        };
        let Retry { policy, clock } = self.retry;
        let (delay, now) = {
            let (mut policy, now) = (lock(policy), clock.now());
            (policy.after_failure(&mut self.attempts, asked, now).ok()?, now)
        };
        if let Some(Limiter(limiter)) = limiter {
            limiter.driver().lock().backend.note_retry(limiter.id, delay);
        }
        Some(sleep_until(&**clock, now.saturating_add(delay)))
    }
}

impl fmt::Debug for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry").field("policy", &self.policy).finish_non_exhaustive()
    }
}
