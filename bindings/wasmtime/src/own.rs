//! A user's own limiter, answering with this crate's leases.

use std::{pin::Pin, sync::Arc};

use paceline::{Key, Request, Result, Statistics, native};

use crate::{Lease, Limiter};

/// Gives each key a limiter of its own. [`Runtime::own`](crate::Runtime::own) makes a [`Limiter`] of it.
pub type Partitioned = native::Partitioned<Limiter>;

/// What [`OwnLimiter::acquire`] returns.
pub type LeaseFuture<'a> = Pin<Box<dyn Future<Output = Result<Lease>> + Send + 'a>>;

/// The four functions of a limiter, as in [`native::OwnLimiter`].
pub trait OwnLimiter: Send + Sync {
    /// Answers now.
    fn attempt(&self, request: &Request) -> Result<Lease>;

    /// Waits its turn; by default it never waits. The future must be cancel-safe.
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

/// What [`Runtime::own`](crate::Runtime::own) takes: an [`OwnLimiter`], a [`Partitioned`], or an `Arc` of
/// either.
pub trait IntoLimiter {
    #[doc(hidden)]
    fn into_limiter(self, runtime: &native::Runtime) -> native::Limiter;
}

impl<T: OwnLimiter + 'static> IntoLimiter for T {
    fn into_limiter(self, runtime: &native::Runtime) -> native::Limiter {
        runtime.own(Adapter(self))
    }
}

impl IntoLimiter for Partitioned {
    fn into_limiter(self, runtime: &native::Runtime) -> native::Limiter {
        runtime.own(self)
    }
}

impl IntoLimiter for Arc<Partitioned> {
    fn into_limiter(self, runtime: &native::Runtime) -> native::Limiter {
        runtime.own(self)
    }
}

impl<T: OwnLimiter + ?Sized> OwnLimiter for Arc<T> {
    fn attempt(&self, request: &Request) -> Result<Lease> {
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

struct Adapter<T>(T);

impl<T: OwnLimiter> native::OwnLimiter for Adapter<T> {
    fn attempt(&self, request: &Request) -> Result<native::Lease<'_>> {
        self.0.attempt(request).map(|lease| lease.0)
    }

    fn acquire<'a>(&'a self, request: &'a Request<'a>) -> native::LeaseFuture<'a> {
        Box::pin(async { self.0.acquire(request).await.map(|lease| lease.0) })
    }

    fn statistics(&self, key: Key) -> Result<Statistics> {
        self.0.statistics(key)
    }

    fn replenish(&self) -> Result<bool> {
        self.0.replenish()
    }
}
