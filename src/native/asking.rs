//! Asking a limiter for permits.

use std::boxed::Box;
use std::vec::Vec;

use super::backend::Requested;
use super::decision::Decision;
use super::lease::Lease;
use super::limiter::Limiter;
use super::own::has_permits;
use super::waiter::Waiter;
use crate::answer::{Answer, Reason, Status};
use crate::engine::Mode;
use crate::error::Result;
use crate::request::Request;

enum Asked<'a> {
    Ready(Box<Decision>),
    Waiting(Waiter<'a>),
}

impl Limiter {
    /// Answers now. With a [shared](super::SharedLimiter) member, it blocks the thread until the store has answered.
    // Inlined whole, a lease stays in registers, and what its holder never reads is never worked out.
    #[inline(always)]
    pub fn attempt<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>> {
        let request = request.into();
        Ok(match self.0.cache.decide(&request, false, || self.0.now()) {
            Some(decision) => Lease::cached(self, decision, request.key),
            None => Lease::held(self, self.ask_blocking(Request { ..request }, Mode::Attempt)?),
        })
    }

    /// [`attempt`](Self::attempt), without blocking while the store of a shared member answers.
    pub async fn attempt_async<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>> {
        let request = request.into();
        Ok(match self.0.cache.decide(&request, false, || self.0.now()) {
            Some(decision) => Lease::cached(self, decision, request.key),
            None => Lease::held(self, self.ask_async(request, Mode::Attempt).await?),
        })
    }

    /// Waits its turn, then answers. It joins the queue when it is first polled; dropping it frees the
    /// place and charges nothing, even if the grant has just been made.
    ///
    /// With the feature `tokio`, an answer counts against the task's budget, so a loop of them yields.
    pub async fn acquire<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>> {
        let request = request.into();
        let waiter = {
            let budget = budget::take().await;
            if let Some(decision) = self.0.cache.decide(&request, true, || self.0.now()) {
                budget.made_progress();
                return Ok(Lease::cached(self, decision, request.key));
            }
            match self.ask(request, Mode::Acquire)? {
                Asked::Ready(decision) => {
                    budget.made_progress();
                    return Ok(Lease::held(self, decision));
                }
                // Joining a queue spends nothing, so a task's futures join in the order of their polls.
                Asked::Waiting(waiter) => waiter,
            }
        };
        Ok(Lease::held(self, waiter.finish().await?))
    }

    /// [`acquire`](Self::acquire), blocking the thread.
    pub fn acquire_blocking<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>> {
        let request = request.into();
        Ok(match self.0.cache.decide(&request, true, || self.0.now()) {
            Some(decision) => Lease::cached(self, decision, request.key),
            None => Lease::held(self, self.ask_blocking(request, Mode::Acquire)?),
        })
    }

    /// What [`attempt`](Self::attempt) would answer. It charges and counts nothing. An own member is
    /// judged by its statistics.
    pub fn peek<'r>(&self, request: impl Into<Request<'r>>) -> Result<Answer> {
        Ok(self.peek_lease(request.into())?.answer().into_owned())
    }

    /// [`peek`](Self::peek), without blocking while the store of a shared member answers.
    pub async fn peek_async<'r>(&self, request: impl Into<Request<'r>>) -> Result<Answer> {
        let request = request.into();
        let held = self.ask_async(request, Mode::Peek).await?;
        Ok(self.judge_own_members(held, request)?.answer)
    }

    /// [`peek`](Self::peek), as a lease that holds nothing.
    #[doc(hidden)]
    pub fn peek_lease(&self, request: Request) -> Result<Lease<'_>> {
        Ok(Lease::held(self, self.judge_own_members(self.ask_blocking(request, Mode::Peek)?, request)?))
    }

    fn judge_own_members(&self, mut held: Box<Decision>, request: Request) -> Result<Box<Decision>> {
        let members = if held.answer.is_granted() { self.own_members(request.key)? } else { Vec::new() };
        for member in members {
            if !has_permits(&*member, &request)? {
                held.answer.status = Status::Denied(Reason::Limited);
                break;
            }
        }
        Ok(held)
    }

    /// An attempt has a ticket just to ask its own members and its stores.
    #[inline(never)]
    fn ask_blocking(&self, request: Request, mode: Mode) -> Result<Box<Decision>> {
        match self.ask(request, mode)? {
            Asked::Ready(held) => Ok(held),
            Asked::Waiting(waiter) => block_on(waiter.finish()),
        }
    }

    async fn ask_async(&self, request: Request<'_>, mode: Mode) -> Result<Box<Decision>> {
        // An answer from a batch, or a remembered denial, would else never yield.
        budget::take().await.made_progress();
        match self.ask(request, mode)? {
            Asked::Ready(held) => Ok(held),
            Asked::Waiting(waiter) => waiter.finish().await,
        }
    }

    #[inline]
    fn ask<'a>(&'a self, request: Request<'a>, mode: Mode) -> Result<Asked<'a>> {
        let cache = &self.0.cache;
        let (requested, now) = self.0.call(request.key, |locked, id| {
            let fills_cache = mode != Mode::Peek && cache.wants(locked, id, request.key);
            let (backend, now) = locked.at_now();
            let requested = match backend.request(id, &request, mode, now)? {
                Requested::Ready(decision) => Requested::Ready(self.0.named(locked, decision)),
                waiting => waiting,
            };
            if fills_cache {
                cache.fill(locked, id, &request);
            }
            Ok((requested, now))
        })?;
        Ok(match requested {
            Requested::Ready(decision) => Asked::Ready(decision),
            Requested::Waiting(ticket) => Asked::Waiting(Waiter::new(&self.0, ticket, request, mode, now)),
        })
    }
}

/// A blocked thread cannot yield, so what waits here must have no budget.
pub(super) fn block_on<T>(future: impl Future<Output = T>) -> T {
    pollster::block_on(budget::unconstrained(future))
}

/// Tokio's budget, by which a task that never has to wait still yields.
#[cfg(feature = "tokio")]
mod budget {
    pub use tokio::task::coop::unconstrained;
    use tokio::task::coop::{RestoreOnPending, poll_proceed};

    pub fn take() -> impl Future<Output = RestoreOnPending> {
        core::future::poll_fn(poll_proceed)
    }
}

#[cfg(not(feature = "tokio"))]
mod budget {
    pub use core::convert::identity as unconstrained;

    pub struct Unlimited;

    pub async fn take() -> Unlimited {
        Unlimited
    }

    impl Unlimited {
        pub fn made_progress(&self) {}
    }
}
