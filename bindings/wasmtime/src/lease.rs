//! What a limiter answers.

use std::{ops::Deref, time::Duration};

use paceline::{Reason, native};

/// A grant or a refusal, which keeps its limiter alive. Its figures and acts come from [`native::Lease`].
///
/// Dropping it releases it. Breakers and adaptive limits count that as a failure, as after an early
/// return or a panic, unless it was released or reported first.
// Not an alias: rustc cannot show that a future is `Send` if its closure takes a `Lease<'static>`.
#[derive(Debug)]
#[must_use = "a lease may be a refusal, and dropping it releases it"]
pub struct Lease(pub(crate) native::Lease<'static>);

impl Lease {
    /// A grant from an [`OwnLimiter`](crate::OwnLimiter). `hand_back` runs once, when it is released,
    /// refunded or dropped.
    pub fn granted(hand_back: impl FnOnce() + Send + 'static) -> Self {
        Self(native::Lease::granted(hand_back))
    }

    /// A refusal from an [`OwnLimiter`](crate::OwnLimiter).
    pub fn refused(reason: Reason, retry_after: Option<Duration>) -> Self {
        Self(native::Lease::refused(reason, retry_after))
    }

    #[inline]
    pub(crate) fn of(lease: native::Lease) -> Self {
        Self(lease.into_owned())
    }
}

impl Deref for Lease {
    type Target = native::Lease<'static>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
