//! The retry loop. [`RetryPolicy`] makes its decisions.

use core::time::Duration;
use std::sync::Arc;

use super::calls::CallError;
use super::lease::Lease;
use super::limiter::Limiter;
use super::runtime::Runtime;
use super::sync::Mutex;
use super::{lock, random};
use crate::clock::sleep_until;
use crate::options::Options;
use crate::request::Request;
use crate::retry::{Attempts, RetryPolicy};
use crate::units::{Nanos, nanos};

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
#[derive(Clone, Debug)]
pub struct Retry {
    policy: Arc<Mutex<RetryPolicy>>,
    runtime: Runtime,
}

impl Runtime {
    /// Builds a [`Retry`] that sleeps on this runtime's clock.
    pub fn retry(&self, options: Options) -> crate::Result<Retry> {
        Ok(Retry { policy: Arc::new(Mutex::new(RetryPolicy::new(&options)?)), runtime: self.clone() })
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
        let mut attempts = self.begin();
        loop {
            let error = match call().await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let Some(delay) = self.delay(&mut attempts, judge(&error).into()) else { return Err(error) };
            self.sleep(delay).await;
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
        let (request, mut attempts) = (request.into(), self.begin());
        loop {
            let timeout = request.timeout.into_iter().chain(attempts.time_left(self.now())).min();
            let error = match limiter.run(Request { timeout, ..request }, call.clone()).await {
                Err(CallError::Failed(error)) => error,
                result => return result,
            };
            let Some(delay) = self.delay(&mut attempts, judge(&error).into()) else {
                return Err(CallError::Failed(error));
            };
            limiter.0.room().enter().engine.note_retry(limiter.0.id, delay);
            self.sleep(delay).await;
        }
    }

    fn begin(&self) -> Attempts {
        lock(&self.policy).begin(random(), self.now())
    }

    fn delay(&self, attempts: &mut Attempts, verdict: Verdict) -> Option<Nanos> {
        let asked = match verdict {
            Verdict::Retry => None,
            Verdict::RetryAfter(delay) => Some(nanos(delay)),
            Verdict::GiveUp => return None,
        };
        let mut policy = lock(&self.policy);
        policy.after_failure(attempts, asked, self.now()).ok()
    }

    fn now(&self) -> Nanos {
        self.runtime.clock().now()
    }

    async fn sleep(&self, delay: Nanos) {
        sleep_until(self.runtime.clock(), self.now().saturating_add(delay)).await;
    }
}
