//! Making a shared limiter, and asking it.

use core::fmt;
use std::sync::Arc;

use super::failures::Failures;
use super::links::Link;
use super::reply_wait::{ReplyWait, sharing};
use super::store::Store;
use crate::answer::Answer;
use crate::engine::{Event, MemberId};
use crate::error::{Result, error};
use crate::native::asking::block_on;
use crate::native::listeners::Listener;
use crate::native::{CallError, Lease, Limiter, Subscription};
use crate::options::Options;
use crate::request::{Key, Request};
use crate::store_error::StoreError;

/// A limiter whose usage is in a [`Store`], so that every process that gives the same name shares it. Clones are
/// the same limiter, and the last one closes it.
///
/// Each call that needs the store is `async`, under any executor, and has a twin that blocks the thread. A call
/// that is not described here does what the [`Limiter`]'s of that name does.
#[derive(Clone)]
pub struct SharedLimiter {
    pub(super) limiter: Limiter,
    pub(super) member: MemberId,
}

impl Limiter {
    /// A limiter of the same definition whose usage is in `store`. This one's own usage stays as it is.
    ///
    /// The options are `name`, which is required, `timeout`, `onError`, `localShare`, `readableKeys`,
    /// `rememberDenials`, `batch`, `batch.size` and `batch.keep`.
    pub fn distributed(&self, store: &Store, options: Options) -> Result<SharedLimiter> {
        let (runtime, workers) = (self.runtime(), store.workers());
        let source = self.id_in(runtime, "the limiter to share")?;
        let mut locked = runtime.0.lock();
        let (backend, now) = locked.at_now();
        let (engine, links) = backend.sharing().ok_or_else(|| {
            error!(
                InvalidOption,
                "a limiter in a WebAssembly component cannot be shared; build it with paceline::native"
            )
        })?;
        let id = engine.distributed(source, &options, workers.shards)?;
        let checked = engine.shared_definition(id, &Options::new()).and_then(|definition| {
            (workers.check)(&definition)?;
            Ok((Failures::new(definition.name), engine.store_member(id)?, engine.alias(id)?))
        });
        let (failures, member, alias) = checked.inspect_err(|_| engine.close(id, now))?;
        let driver = Arc::downgrade(&runtime.0);
        links.add(member, Link { alias, workers: workers.clone(), driver, failures, users: 1 });
        let limiter = Self::adopt(runtime, &mut locked, id, &[], None)?.with_link(member, store.clone());
        drop(locked);
        #[cfg(any(feature = "metrics", feature = "tracing"))]
        crate::native::telemetry::watch(&limiter)?;
        Ok(SharedLimiter { limiter, member })
    }
}

#[allow(missing_docs)]
impl SharedLimiter {
    /// It as a [`Limiter`], to be a member of a chain, or to go to a [`Retry`](crate::native::Retry).
    pub fn as_limiter(&self) -> &Limiter {
        &self.limiter
    }

    /// Answers as soon as the store has, without joining the queue.
    pub async fn attempt<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>> {
        self.limiter.attempt_async(request).await
    }

    pub fn attempt_blocking<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>> {
        self.limiter.attempt(request)
    }

    /// Waits its turn, then answers. If it is dropped, a grant that is on its way is refunded.
    pub async fn acquire<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>> {
        self.limiter.acquire(request).await
    }

    pub fn acquire_blocking<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>> {
        self.limiter.acquire_blocking(request)
    }

    pub async fn wait<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>, CallError> {
        self.limiter.wait(request).await
    }

    pub fn wait_blocking<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>, CallError> {
        block_on(self.wait(request))
    }

    pub async fn run<'r, T, E>(
        &self,
        request: impl Into<Request<'r>>,
        call: impl AsyncFnOnce(&mut Lease<'_>) -> Result<T, E>,
    ) -> Result<T, CallError<E>> {
        self.limiter.run(request, call).await
    }

    pub fn run_blocking<'r, T, E>(
        &self,
        request: impl Into<Request<'r>>,
        call: impl FnOnce(&mut Lease<'_>) -> Result<T, E>,
    ) -> Result<T, CallError<E>> {
        call(&mut block_on(self.limiter.grant(request.into()))?).map_err(CallError::Failed)
    }

    pub async fn peek<'r>(&self, request: impl Into<Request<'r>>) -> Result<Answer> {
        self.limiter.peek_async(request).await
    }

    pub fn peek_blocking<'r>(&self, request: impl Into<Request<'r>>) -> Result<Answer> {
        self.limiter.peek(request)
    }

    pub fn subscribe(&self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Result<Subscription> {
        self.limiter.subscribe(listener)
    }

    pub fn subscribe_with_keys(
        &self,
        listener: impl Fn(&Event) + Send + Sync + 'static,
    ) -> Result<Subscription> {
        self.limiter.subscribe_with_keys(listener)
    }

    /// Calls `listener` with each failure of the store, in order and one at a time. It runs on the thread of a call
    /// or on one of its own, and may use limiters. While there is no listener, the first failure of each kind is
    /// logged.
    pub fn on_store_error(&self, listener: impl Fn(&StoreError) + Send + Sync + 'static) -> Subscription {
        let (listener, member) = (Listener::new(listener), self.member);
        sharing(&mut self.limiter.0.driver().lock())
            .1
            .failures(member)
            .listeners
            .push(Arc::downgrade(&listener));
        let limiter = self.limiter.clone();
        Subscription::new(move || {
            let mut locked = limiter.0.driver().lock();
            let listeners = &mut sharing(&mut locked).1.failures(member).listeners;
            listeners.retain(|known| known.as_ptr() != Arc::as_ptr(&listener));
            listener.clear();
        })
    }
}

impl Lease<'_> {
    /// Restarts the expiry of its slots in stores. Returns false if it has none, if they are gone, or if a store
    /// failed. Slots with no `expireAfter` need no such call: they are renewed for as long as the lease holds them.
    pub async fn renew(&self) -> bool {
        let Some((limiter, serial)) = self.held_in_stores() else { return false };
        let Ok(reply_wait) = limiter.0.call(Key::None, |locked, _| {
            let now = locked.now();
            let (engine, links) = sharing(locked);
            links.held(serial).into_iter().for_each(|lease| lease.renew(engine, now));
            Ok(ReplyWait::begin(limiter.0.driver(), locked))
        }) else {
            return false;
        };
        let heard = reply_wait.finish().await;
        !heard.is_empty() && heard.iter().all(|heard| heard.grant.is_some())
    }

    /// [`renew`](Self::renew), blocking the thread.
    pub fn renew_blocking(&self) -> bool {
        block_on(self.renew())
    }
}

impl AsRef<Limiter> for SharedLimiter {
    fn as_ref(&self) -> &Limiter {
        &self.limiter
    }
}

impl fmt::Debug for SharedLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedLimiter").field(&self.limiter.0.id).finish()
    }
}
