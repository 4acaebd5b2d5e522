//! A user's own limiter, as a member of chains.

use core::pin::Pin;
use std::boxed::Box;
use std::sync::Arc;

use super::backend::Blueprint;
use super::lease::Lease;
use super::limiter::{Callback, Limiter};
use super::runtime::Runtime;
use crate::engine::Statistics;
use crate::error::Result;
use crate::options::Options;
use crate::request::{Cost, Key, Request};

/// What [`OwnLimiter::acquire`] returns.
pub type LeaseFuture<'a> = Pin<Box<dyn Future<Output = Result<Lease<'a>>> + Send + 'a>>;

/// The four functions of a limiter. Build the answers with [`Lease::granted`] and [`Lease::refused`], or
/// pass on another limiter's. They run on the caller's thread with no lock held.
pub trait OwnLimiter: Send + Sync {
    /// Answers now.
    fn attempt(&self, request: &Request) -> Result<Lease<'_>>;

    /// Waits its turn; by default it never waits. The chain drops the future on a timeout, a
    /// cancellation or a close, so it must be cancel-safe.
    fn acquire<'a>(&'a self, request: &'a Request<'a>) -> LeaseFuture<'a> {
        Box::pin(async { self.attempt(request) })
    }

    /// Its counts, with the availability of `key`.
    fn statistics(&self, key: Key) -> Result<Statistics>;

    /// Adds one period's permits, if it is replenished by hand. Returns whether it is.
    fn replenish(&self) -> Result<bool> {
        Ok(false)
    }
}

impl<T: OwnLimiter + ?Sized> OwnLimiter for Arc<T> {
    fn attempt(&self, request: &Request) -> Result<Lease<'_>> {
        T::attempt(self, request)
    }

    fn acquire<'a>(&'a self, request: &'a Request<'a>) -> LeaseFuture<'a> {
        T::acquire(self, request)
    }

    fn statistics(&self, key: Key) -> Result<Statistics> {
        T::statistics(self, key)
    }

    fn replenish(&self) -> Result<bool> {
        T::replenish(self)
    }
}

/// What [`Runtime::own`] takes: an [`OwnLimiter`], a [`Partitioned`](super::Partitioned), or an `Arc` of
/// either.
pub trait IntoLimiter {
    #[doc(hidden)]
    fn into_limiter(self, runtime: &Runtime) -> Limiter;
}

impl<T: OwnLimiter + 'static> IntoLimiter for T {
    fn into_limiter(self, runtime: &Runtime) -> Limiter {
        let built =
            runtime.build(Blueprint::Outside, Options::new(), &[], Some(Callback::Own(Arc::new(self))));
        built.unwrap_or_else(|error| Limiter::failed(runtime, error))
    }
}

impl Runtime {
    /// Makes a limiter of an [`OwnLimiter`] or a [`Partitioned`](super::Partitioned), to ask or to chain.
    /// If it cannot be built, each call on it gives the error.
    pub fn own(&self, limiter: impl IntoLimiter) -> Limiter {
        limiter.into_limiter(self)
    }
}

/// Whether its statistics say that it has the permits. Asking it would count.
pub(super) fn has_permits(limiter: &dyn OwnLimiter, request: &Request) -> Result<bool> {
    let needed = if let Cost::Permits(permits) = request.cost { permits.max(1) } else { 1 };
    Ok(limiter.statistics(request.key)?.available >= needed)
}
