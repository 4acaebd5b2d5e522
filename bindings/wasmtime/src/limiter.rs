//! The native handle on a limiter in the component, with leases that borrow nothing.

use std::ops::Deref;

use paceline::native::{self, CallError};
use paceline::{Kind, Options, Outcome, Request, Result};

use crate::{Lease, Runtime};

/// A limit, or a chain of them. Clones are the same limiter, and the last one closes it.
///
/// A request is a [`Request`], a cost, a key, or `()` for a cost of 1. An `Err` is bad input; a refusal
/// is a [`Lease`]. Reads, control calls and events come from [`native::Limiter`].
#[derive(Clone, Debug)]
pub struct Limiter(native::Limiter);

impl Limiter {
    /// Builds a limiter in the [global](Runtime::global) runtime.
    pub fn new(kind: Kind, options: Options) -> Result<Self> {
        Runtime::global()?.create(kind, options)
    }

    /// [`Runtime::from_definition`], in the [global](Runtime::global) runtime.
    pub fn from_definition(json: &str) -> Result<Self> {
        Runtime::global()?.from_definition(json)
    }

    /// [`Runtime::chain`], in the runtime of the members.
    pub fn chain<'a>(members: impl IntoIterator<Item = &'a Self>, options: Options) -> Result<Self> {
        native::Limiter::chain(members.into_iter().map(|member| &member.0), options).map(Self)
    }

    /// The runtime that it is in.
    pub fn runtime(&self) -> Runtime {
        Runtime(self.0.runtime().clone())
    }

    /// The member with this name, or else with this unit.
    pub fn member(&self, name: &str) -> Result<Option<Self>> {
        Ok(self.0.member(name)?.map(Self))
    }

    /// Answers now.
    #[inline]
    pub fn attempt<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease> {
        self.0.attempt(request).map(Lease::of)
    }

    /// What [`attempt`](Self::attempt) would answer. It charges, counts and holds nothing. An own member
    /// is judged by its statistics.
    pub fn peek<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease> {
        self.0.peek_lease(request.into()).map(Lease::of)
    }

    /// Waits its turn, then answers. It joins the queue when it is first polled; dropping it frees the
    /// place and charges nothing, even if the grant has just been made.
    pub async fn acquire<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease> {
        self.0.acquire(request).await.map(Lease::of)
    }

    /// [`acquire`](Self::acquire), blocking the thread.
    pub fn acquire_blocking<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease> {
        self.0.acquire_blocking(request).map(Lease::of)
    }

    /// [`acquire`](Self::acquire), with a refusal as an error.
    pub async fn wait<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease, CallError> {
        self.0.wait(request).await.map(Lease::of)
    }

    /// Waits, makes the call, and reports how it went to breakers and adaptive limits. A call that is
    /// dropped halfway counts as a failure.
    pub async fn run<'r, T, E>(
        &self,
        request: impl Into<Request<'r>>,
        call: impl AsyncFnOnce(&Lease) -> Result<T, E>,
    ) -> Result<T, CallError<E>> {
        self.run_classified(request, call, native::outcome_of).await
    }

    /// [`run`](Self::run), with `classify` to say how the call went, as when an `Ok` response has the
    /// status 503. The call's result is returned as it is.
    pub async fn run_classified<'r, T, E>(
        &self,
        request: impl Into<Request<'r>>,
        call: impl AsyncFnOnce(&Lease) -> Result<T, E>,
        classify: impl FnOnce(&Result<T, E>) -> Outcome,
    ) -> Result<T, CallError<E>> {
        let lease = Lease::of(self.0.grant(request.into()).await?);
        let result = call(&lease).await;
        lease.report(classify(&result));
        result.map_err(CallError::Failed)
    }

    /// Waits until nothing waits or runs, or it is closed.
    pub async fn idle(&self) -> Result<()> {
        self.0.idle().await;
        Ok(())
    }
}

impl Deref for Limiter {
    type Target = native::Limiter;

    fn deref(&self) -> &native::Limiter {
        &self.0
    }
}

impl From<native::Limiter> for Limiter {
    fn from(limiter: native::Limiter) -> Self {
        Self(limiter)
    }
}

impl From<Limiter> for native::Limiter {
    fn from(limiter: Limiter) -> Self {
        limiter.0
    }
}
