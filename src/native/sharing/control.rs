//! Reading and changing a shared limiter. A key is a [`Key`], a `&str`, or `()` for none.

use core::ops::Deref;
use core::time::Duration;
use std::string::String;
use std::vec::Vec;

use super::changes::{SharedMember, control};
use super::limiter::SharedLimiter;
use super::reply_wait::{ReplyWait, ask, sharing};
use crate::engine::{CallResult, Engine, LimiterId, Override, Statistics};
use crate::error::Result;
use crate::native::asking::block_on;
use crate::native::backend::Control;
use crate::native::{CallError, Limiter};
use crate::options::Options;
use crate::plan::Plan;
use crate::request::Key;
use crate::store_error::StoreError;
use crate::units::nanos;

/// A shared limiter's [`Statistics`]: `available` is the store's, and the counts are this process's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedStatistics {
    statistics: Statistics,
    error: Option<StoreError>,
}

#[allow(missing_docs)]
impl SharedLimiter {
    /// The counts, with the availability of `key`, or of a fresh key if it is `()`.
    pub async fn statistics<'k>(&self, key: impl Into<Key<'k>>) -> Result<SharedStatistics> {
        self.statistics_of(key.into(), None).await
    }

    pub fn statistics_blocking<'k>(&self, key: impl Into<Key<'k>>) -> Result<SharedStatistics> {
        block_on(self.statistics(key))
    }

    /// [`statistics`](Self::statistics), with what a request under `plan` would find available.
    pub async fn statistics_under<'k>(
        &self,
        key: impl Into<Key<'k>>,
        plan: &Plan,
    ) -> Result<SharedStatistics> {
        self.statistics_of(key.into(), Some(plan)).await
    }

    pub fn statistics_under_blocking<'k>(
        &self,
        key: impl Into<Key<'k>>,
        plan: &Plan,
    ) -> Result<SharedStatistics> {
        block_on(self.statistics_under(key, plan))
    }

    async fn statistics_of(&self, key: Key<'_>, plan: Option<&Plan>) -> Result<SharedStatistics> {
        let heard = ask(&self.limiter, |locked, id| {
            let now = locked.now();
            sharing(locked).0.ask_store_for_available(id, key, plan, now)
        });
        let CallResult { available, error, .. } = heard.await?.into_iter().next().unwrap_or_default();
        Ok(SharedStatistics { statistics: Statistics { available, ..self.limiter.statistics(key)? }, error })
    }

    /// Searches the store for the live keys. Without `readableKeys` they are digests, which any call takes as keys.
    pub async fn keys(&self) -> Result<Vec<String>, CallError<StoreError>> {
        Ok(search(&self.limiter, Engine::ask_store_for_keys).await?.keys)
    }

    pub fn keys_blocking(&self) -> Result<Vec<String>, CallError<StoreError>> {
        block_on(self.keys())
    }

    /// Keeps a plan with a key, for every process. Returns whether the store confirmed that.
    pub async fn set_override<'k>(
        &self,
        plan: &Plan,
        key: impl Into<Key<'k>>,
        expire_after: Option<Duration>,
    ) -> Result<bool> {
        let expire_after = expire_after.map(nanos);
        control(&self.limiter, Control::SetOverride { plan, expire_after }, key.into()).await
    }

    pub fn set_override_blocking<'k>(
        &self,
        plan: &Plan,
        key: impl Into<Key<'k>>,
        expire_after: Option<Duration>,
    ) -> Result<bool> {
        block_on(self.set_override(plan, key, expire_after))
    }

    /// Ends a key's override. Returns whether the store confirmed that.
    pub async fn clear_override<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        control(&self.limiter, Control::ClearOverride, key.into()).await
    }

    pub fn clear_override_blocking<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        block_on(self.clear_override(key))
    }

    /// Searches the store for the overrides that are in force. Their keys are as [`keys`](Self::keys) gives them.
    pub async fn overrides(&self) -> Result<Vec<Override>, CallError<StoreError>> {
        Ok(search(&self.limiter, Engine::ask_store_for_overrides).await?.overrides)
    }

    pub fn overrides_blocking(&self) -> Result<Vec<Override>, CallError<StoreError>> {
        block_on(self.overrides())
    }

    /// Changes the given numbers in this process's definition.
    pub fn reconfigure(&self, changes: Options) -> Result<()> {
        self.limiter.reconfigure(changes)
    }

    /// This process's definition, as JSON. It has none of the options of `distributed`.
    #[cfg(feature = "json")]
    pub fn definition(&self) -> Result<String> {
        self.limiter.definition()
    }

    /// Replaces this process's definition, whole or not at all.
    #[cfg(feature = "json")]
    pub fn update(&self, json: &str) -> Result<()> {
        self.limiter.update(json)
    }

    /// The member with this name, or else with this unit.
    pub fn member(&self, name: &str) -> Result<Option<SharedMember>> {
        Ok(self.limiter.member(name)?.map(|limiter| SharedMember { limiter }))
    }

    /// Waits until the store has answered all that this limiter and its leases have sent so far, such as releases,
    /// or those calls have failed. It works also after [`close`](Self::close).
    pub async fn flush(&self) {
        let driver = self.limiter.0.driver();
        let reply_wait = {
            let mut locked = driver.lock();
            let reply_wait = ReplyWait::begin(driver, &mut locked);
            sharing(&mut locked).1.follow_all(self.member, reply_wait.number);
            reply_wait
        };
        reply_wait.finish().await;
    }

    pub fn flush_blocking(&self) {
        block_on(self.flush());
    }

    /// Waits until nothing of this process waits or runs, and the store has heard that.
    pub async fn idle(&self) {
        self.limiter.idle().await;
        self.flush().await;
    }

    pub fn idle_blocking(&self) {
        block_on(self.idle());
    }

    /// Abandons this process's waiters. Later calls are errors, but leases still reach the store.
    pub fn close(&self) {
        self.limiter.close();
    }
}

impl SharedStatistics {
    /// Whether the store failed, so that `onError` gave `available`.
    pub fn is_degraded(&self) -> bool {
        self.error.is_some()
    }

    /// Why the store failed, if it did.
    pub fn store_error(&self) -> Option<&StoreError> {
        self.error.as_ref()
    }
}

impl Deref for SharedStatistics {
    type Target = Statistics;

    fn deref(&self) -> &Statistics {
        &self.statistics
    }
}

/// Makes a call that reads the store, and that has no answer if the store fails.
async fn search(
    limiter: &Limiter,
    call: fn(&mut Engine, LimiterId) -> Result<()>,
) -> Result<CallResult, CallError<StoreError>> {
    let heard = ask(limiter, |locked, id| call(sharing(locked).0, id)).await;
    let mut heard = heard.map_err(CallError::Invalid)?.pop().unwrap_or_default();
    heard.error.take().map_or(Ok(heard), |error| Err(CallError::Failed(error)))
}
