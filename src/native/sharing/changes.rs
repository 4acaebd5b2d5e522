//! The changes that a shared limiter and each of its members take alike. They reach every process.

use core::time::Duration;
use std::vec::Vec;

use super::limiter::SharedLimiter;
use super::reply_wait::ask;
use crate::engine::{CallResult, LimiterId};
use crate::error::{Error, ErrorKind, Result};
use crate::native::Limiter;
use crate::native::asking::block_on;
use crate::native::backend::{Backend, Control};
use crate::options::Options;
use crate::request::Key;
use crate::store_error::StoreErrorKind;
use crate::units::{Nanos, nanos};

/// One member of a [`SharedLimiter`]. Its calls leave the other members as they are.
#[derive(Clone, Debug)]
pub struct SharedMember {
    pub(super) limiter: Limiter,
}

impl SharedMember {
    /// Changes the given numbers in this process's definition.
    pub fn reconfigure(&self, changes: Options) -> Result<()> {
        self.limiter.reconfigure(changes)
    }
}

macro_rules! changes {
    ($($handle:ty),+) => {$(
        #[allow(missing_docs)]
        impl $handle {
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

            /// Gives or takes permits by hand. Returns how many it could really give, or else the negative
            /// `delta`; or `None` if the store did not confirm that.
            pub async fn adjust<'k>(&self, delta: i64, key: impl Into<Key<'k>>) -> Result<Option<i64>> {
                adjust(&self.limiter, delta, key.into()).await
            }

            pub fn adjust_blocking<'k>(&self, delta: i64, key: impl Into<Key<'k>>) -> Result<Option<i64>> {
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

            /// Forgets the usage of one key or, with `()`, of all. Returns whether the store confirmed that.
            pub async fn reset<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
                control(&self.limiter, Control::Reset, key.into()).await
            }

            pub fn reset_blocking<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
                block_on(self.reset(key))
            }
        }
    )+};
}

changes!(SharedLimiter, SharedMember);

pub(super) async fn control(limiter: &Limiter, control: Control<'_>, key: Key<'_>) -> Result<bool> {
    Ok(change(limiter, |backend, id, now| backend.control(id, control, key, now)).await?.is_some())
}

async fn adjust(limiter: &Limiter, delta: i64, key: Key<'_>) -> Result<Option<i64>> {
    let heard = change(limiter, |backend, id, now| backend.adjust(id, delta, key, now).map(drop)).await?;
    // Batches may have gone back first, and their answers have no number.
    Ok(heard.and_then(|heard| heard.iter().find_map(|heard| heard.given)))
}

/// What the store said of a change, if it confirmed all of it.
async fn change(
    limiter: &Limiter,
    call: impl Fn(&mut dyn Backend, LimiterId, Nanos) -> Result<()>,
) -> Result<Option<Vec<CallResult>>> {
    let heard = ask(limiter, |locked, id| {
        let (backend, now) = locked.at_now();
        call(backend, id, now)
    });
    let heard = heard.await?;
    let errors = || heard.iter().filter_map(|heard| heard.error.as_ref());
    if let Some(mistake) = errors().find(|error| error.kind == StoreErrorKind::UnknownMember) {
        return Err(Error::new(ErrorKind::InvalidRequest, &*mistake.message));
    }
    let is_confirmed = errors().next().is_none();
    Ok(is_confirmed.then_some(heard))
}
