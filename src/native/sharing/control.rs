//! Reading and changing a shared limiter. A key is a [`Key`], a `&str`, or `()` for none.

use core::ops::Deref;
use core::time::Duration;
use std::string::String;
use std::vec::Vec;

use super::hearing::{Hearing, sharing};
use super::limiter::SharedLimiter;
use crate::engine::{Heard, LimiterId, Statistics};
use crate::error::{Error, ErrorKind, Result};
use crate::native::asking::block_on;
use crate::native::backend::Control;
use crate::native::driver::Locked;
use crate::native::{CallError, Limiter};
use crate::options::Options;
use crate::request::Key;
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::nanos;

/// A shared limiter's [`Statistics`]: `available` is the store's, and the counts are this process's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedStatistics {
    statistics: Statistics,
    error: Option<StoreError>,
}

/// One member of a [`SharedLimiter`].
#[derive(Clone, Debug)]
pub struct SharedMember(Limiter);

#[allow(missing_docs)]
impl SharedLimiter {
    /// The counts, with the availability of `key`, or of a fresh key if it is `()`.
    pub async fn statistics<'k>(&self, key: impl Into<Key<'k>>) -> Result<SharedStatistics> {
        let key = key.into();
        let heard = ask(&self.limiter, |locked, id| {
            let now = locked.at_now().1;
            sharing(locked).0.ask_store_for_available(id, key, None, now)
        })
        .await?;
        let Heard { available, error, .. } = heard.into_iter().next().unwrap_or_default();
        Ok(SharedStatistics { statistics: Statistics { available, ..self.limiter.statistics(key)? }, error })
    }

    pub fn statistics_blocking<'k>(&self, key: impl Into<Key<'k>>) -> Result<SharedStatistics> {
        block_on(self.statistics(key))
    }

    /// Searches the store for the live keys. Without `readableKeys` they are digests, which any call takes as keys.
    pub async fn keys(&self) -> Result<Vec<String>, CallError<StoreError>> {
        let heard = ask(&self.limiter, |locked, id| sharing(locked).0.ask_store_for_keys(id)).await;
        let Heard { keys, error, .. } = heard.map_err(CallError::Invalid)?.pop().unwrap_or_default();
        error.map_or(Ok(keys), |error| Err(CallError::Failed(error)))
    }

    pub fn keys_blocking(&self) -> Result<Vec<String>, CallError<StoreError>> {
        block_on(self.keys())
    }

    /// Holds one key, or everyone, in every process. Returns whether the store confirmed that.
    pub async fn pause<'k>(&self, duration: Duration, key: impl Into<Key<'k>>) -> Result<bool> {
        control(&self.limiter, Control::Pause(nanos(duration)), key.into()).await
    }

    pub fn pause_blocking<'k>(&self, duration: Duration, key: impl Into<Key<'k>>) -> Result<bool> {
        block_on(self.pause(duration, key))
    }

    /// Ends the pause of one key, or of everyone. Returns whether the store confirmed that.
    pub async fn resume<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        control(&self.limiter, Control::Resume, key.into()).await
    }

    pub fn resume_blocking<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        block_on(self.resume(key))
    }

    /// Gives or takes permits by hand. Returns whether the store confirmed that.
    pub async fn adjust<'k>(&self, delta: i64, key: impl Into<Key<'k>>) -> Result<bool> {
        control(&self.limiter, Control::Adjust(delta), key.into()).await
    }

    pub fn adjust_blocking<'k>(&self, delta: i64, key: impl Into<Key<'k>>) -> Result<bool> {
        block_on(self.adjust(delta, key))
    }

    /// Follows a response's rate headers, which only tightens. Returns whether the store confirmed that.
    pub async fn sync<'k>(
        &self,
        headers: &[(&str, &str)],
        options: Options,
        key: impl Into<Key<'k>>,
    ) -> Result<bool> {
        let wall = self.limiter.runtime().clock().wall();
        control(&self.limiter, Control::Sync { headers, options: &options, wall }, key.into()).await
    }

    pub fn sync_blocking<'k>(
        &self,
        headers: &[(&str, &str)],
        options: Options,
        key: impl Into<Key<'k>>,
    ) -> Result<bool> {
        block_on(self.sync(headers, options, key))
    }

    /// Forgets the usage of one key or, with `()`, all usage and pauses. Returns whether the store confirmed that.
    pub async fn reset<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        control(&self.limiter, Control::Reset, key.into()).await
    }

    pub fn reset_blocking<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        block_on(self.reset(key))
    }

    /// Changes the given numbers in this process's definition.
    pub fn reconfigure(&self, changes: Options) -> Result<()> {
        self.limiter.reconfigure(changes)
    }

    /// The member with this name, or else with this unit.
    pub fn member(&self, name: &str) -> Result<Option<SharedMember>> {
        Ok(self.limiter.member(name)?.map(SharedMember))
    }

    /// Waits until the store has answered all that this limiter and its leases have sent so far, such as releases,
    /// or those calls have failed. It works also after [`close`](Self::close).
    pub async fn flush(&self) {
        let driver = self.limiter.0.driver();
        let hearing = {
            let mut locked = driver.lock();
            let hearing = Hearing::begin(driver, &mut locked);
            sharing(&mut locked).1.follow_all(self.member, hearing.number);
            hearing
        };
        hearing.finish().await;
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

impl SharedMember {
    /// Gives or takes this member's permits. Returns whether the store confirmed that.
    pub async fn adjust<'k>(&self, delta: i64, key: impl Into<Key<'k>>) -> Result<bool> {
        control(&self.0, Control::Adjust(delta), key.into()).await
    }

    /// [`adjust`](Self::adjust), blocking the thread.
    pub fn adjust_blocking<'k>(&self, delta: i64, key: impl Into<Key<'k>>) -> Result<bool> {
        block_on(self.adjust(delta, key))
    }

    /// Changes the given numbers in this process's definition.
    pub fn reconfigure(&self, changes: Options) -> Result<()> {
        self.0.reconfigure(changes)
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

async fn control(limiter: &Limiter, control: Control<'_>, key: Key<'_>) -> Result<bool> {
    let change = |locked: &mut Locked, id| {
        let (backend, now) = locked.at_now();
        backend.control(id, control, key, now)
    };
    let errors: Vec<_> = ask(limiter, change).await?.into_iter().filter_map(|heard| heard.error).collect();
    match errors.iter().find(|error| error.kind == StoreErrorKind::UnknownMember) {
        Some(mistake) => Err(Error::new(ErrorKind::InvalidRequest, &*mistake.message)),
        None => Ok(errors.is_empty()),
    }
}

/// Makes a call to the engine, and waits for the store's answers to the calls that it leaves.
async fn ask(limiter: &Limiter, call: impl Fn(&mut Locked, LimiterId) -> Result<()>) -> Result<Vec<Heard>> {
    let begin =
        |locked: &mut Locked, id| call(locked, id).map(|()| Hearing::begin(limiter.0.driver(), locked));
    let hearing = limiter.0.call(Key::None, begin)?;
    Ok(hearing.finish().await)
}
