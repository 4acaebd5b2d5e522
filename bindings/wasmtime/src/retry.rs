//! The native retry loop and backoff, on a runtime's clock.

use std::hash::{BuildHasher, RandomState};
use std::{ops::Deref, time::Duration};

use paceline::native::{self, CallError, Verdict};
use paceline::{Options, Request, Result};

use crate::{Lease, Limiter, Runtime};

/// An endless sequence of delays.
#[derive(Debug)]
pub struct Backoff(paceline::Backoff);

/// Retries failed calls, and returns the last error when it gives up. Clones share one retry budget.
/// `run` and `run_blocking` come from [`native::Retry`].
#[derive(Clone, Debug)]
pub struct Retry(native::Retry);

impl Runtime {
    /// Builds a [`Backoff`]. The options are `curve`, `base`, `factor`, `max`, `jitter` and `seed`.
    pub fn backoff(&self, options: Options) -> Result<Backoff> {
        paceline::Backoff::new(&options, RandomState::new().hash_one(())).map(Backoff)
    }

    /// Builds a [`Retry`] that sleeps on this runtime's clock. The options are `attempts`, `maxRetryAfter`,
    /// `deadline`, `budget`, and those of a backoff under `backoff.`.
    pub fn retry(&self, options: Options) -> Result<Retry> {
        self.0.retry(options).map(Retry)
    }
}

impl Iterator for Backoff {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.0.next().map(Duration::from_nanos)
    }
}

impl Retry {
    /// Builds one that sleeps on the system's clock.
    pub fn new(options: Options) -> Result<Self> {
        native::Retry::new(options).map(Self)
    }

    /// Retries with each attempt going through [`Limiter::run`]. See [`native::Retry::run_through`].
    pub async fn run_through<'r, T, E, V: Into<Verdict>>(
        &self,
        limiter: &Limiter,
        request: impl Into<Request<'r>>,
        call: impl AsyncFnOnce(&Lease) -> Result<T, E> + Clone,
        judge: impl Fn(&E) -> V,
    ) -> Result<T, CallError<E>> {
        let (request, mut retrying) = (request.into(), self.0.begin());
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
}

impl Deref for Retry {
    type Target = native::Retry;

    fn deref(&self) -> &native::Retry {
        &self.0
    }
}
