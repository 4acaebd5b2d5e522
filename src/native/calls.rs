//! The forms in which a refusal is an error, and so cannot be ignored by mistake.

use core::convert::Infallible;
use core::fmt;
use core::time::Duration;

use super::lease::Lease;
use super::limiter::Limiter;
use crate::answer::{Outcome, Reason};
use crate::error::Error;
use crate::request::Request;

/// Why a call through a limiter did not succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallError<E = Infallible> {
    /// The request was bad input, or the limiter was closed.
    Invalid(Error),
    /// The limiter did not let the call through.
    #[non_exhaustive]
    Refused {
        /// Why not.
        reason: Reason,
        /// When to try again, if time alone can help.
        retry_after: Option<Duration>,
    },
    /// The call was made, and failed.
    Failed(E),
}

/// How [`Limiter::run`] classifies.
#[doc(hidden)]
pub fn outcome_of<T, E>(result: &Result<T, E>) -> Outcome {
    if result.is_ok() { Outcome::Success } else { Outcome::Failure }
}

impl Limiter {
    /// [`acquire`](Self::acquire), with a refusal as an error.
    pub async fn wait<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>, CallError> {
        self.grant(request.into()).await
    }

    /// Waits, makes the call, and reports how it went to breakers and adaptive limits. A call that is
    /// dropped halfway counts as a failure.
    pub async fn run<'r, T, E>(
        &self,
        request: impl Into<Request<'r>>,
        call: impl AsyncFnOnce(&mut Lease<'_>) -> Result<T, E>,
    ) -> Result<T, CallError<E>> {
        self.run_classified(request, call, outcome_of).await
    }

    /// [`run`](Self::run), with `classify` to say how the call went, as when an `Ok` response has the
    /// status 503. The call's result is returned as it is.
    pub async fn run_classified<'r, T, E>(
        &self,
        request: impl Into<Request<'r>>,
        call: impl AsyncFnOnce(&mut Lease<'_>) -> Result<T, E>,
        classify: impl FnOnce(&Result<T, E>) -> Outcome,
    ) -> Result<T, CallError<E>> {
        let mut lease = self.grant(request.into()).await?;
        let result = call(&mut lease).await;
        lease.report(classify(&result));
        result.map_err(CallError::Failed)
    }

    /// [`wait`](Self::wait), for any type of error.
    #[doc(hidden)]
    pub async fn grant<E>(&self, request: Request<'_>) -> Result<Lease<'_>, CallError<E>> {
        let lease = self.acquire(request).await.map_err(CallError::Invalid)?;
        match lease.reason() {
            None => Ok(lease),
            Some(reason) => Err(CallError::Refused { reason, retry_after: lease.retry_after() }),
        }
    }
}

impl<E: fmt::Display> fmt::Display for CallError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(error) => error.fmt(f),
            Self::Failed(error) => error.fmt(f),
            Self::Refused { reason, retry_after } => {
                write!(f, "the limiter refused the call: {}", reason.as_str())?;
                retry_after.map_or(Ok(()), |delay| write!(f, "; retry in {delay:?}"))
            }
        }
    }
}

impl<E: fmt::Debug + fmt::Display> core::error::Error for CallError<E> {}
