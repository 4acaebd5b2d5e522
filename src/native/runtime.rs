//! Building limiters.

use core::fmt;
use std::sync::{Arc, LazyLock};
use std::vec::Vec;

use super::lanes::Lane;
use super::limiter::{Limiter, Shared, Strategy};
use super::room::{Entered, Room};
use crate::clock::{Clock, SystemClock};
use crate::engine::{LimiterId, Sample};
use crate::error::{Result, error};
use crate::http::Preset;
use crate::options::{Options, Value};
use crate::parse::same_name;
use crate::policy::Kind;

/// Limiters that share a clock, a timer and a lock, and so can be chained. Clones are the same runtime,
/// and its limiters keep it alive.
///
/// ```
/// use paceline::{Kind, Options, clock::ManualClock, native::Runtime};
///
/// let clock = ManualClock::new();
/// let runtime = Runtime::with_clock(clock.clone());
/// let limiter = runtime.create(Kind::TokenBucket, Options::new().with("limit", 1).with("per", "1s"))?;
/// assert!(limiter.attempt(())?.is_granted());
/// clock.advance(limiter.attempt(())?.retry_after().unwrap());
/// assert!(limiter.attempt(())?.is_granted());
/// # Ok::<(), paceline::Error>(())
/// ```
#[derive(Clone)]
pub struct Runtime(pub(super) Arc<Room>);

impl Runtime {
    /// The runtime of [`Limiter::new`]: one for the whole process, on the [`SystemClock`].
    pub fn global() -> &'static Self {
        static GLOBAL: LazyLock<Runtime> = LazyLock::new(Runtime::new);
        &GLOBAL
    }

    /// A runtime on the [`SystemClock`], with a lock of its own.
    pub fn new() -> Self {
        Self::with_clock(SystemClock)
    }

    /// A runtime on another clock.
    pub fn with_clock(clock: impl Clock) -> Self {
        Self(Room::new(clock))
    }

    /// Its clock.
    pub fn clock(&self) -> &dyn Clock {
        self.0.clock()
    }

    /// Builds a limiter.
    pub fn create(&self, kind: Kind, options: Options) -> Result<Limiter> {
        if options.get("strategy").and_then(Value::text).is_some_and(|text| same_name(text, "custom")) {
            return Err(error!(
                InvalidOption,
                "a custom \"strategy\" needs a function: use Runtime::adaptive"
            ));
        }
        let mut room = self.0.enter();
        let id = room.engine.create(kind, options)?;
        let lane = Lane::new(kind, &room.engine.members(id)?[0]);
        self.adopt(room, id, lane, Vec::new())
    }

    /// Builds a limiter that charges all of `members` or none. Its options are `name` and `queue`.
    pub fn chain<'a>(
        &self,
        members: impl IntoIterator<Item = &'a Limiter>,
        options: Options,
    ) -> Result<Limiter> {
        let members: Vec<&Shared> = members.into_iter().map(|member| &*member.0).collect();
        if members.iter().any(|member| !Arc::ptr_eq(&member.runtime.0, &self.0)) {
            return Err(error!(
                InvalidOption,
                "a member is of another runtime: members must share one clock"
            ));
        }
        let mut room = self.0.enter();
        let id = room.engine.chain(&members.iter().map(|member| member.id).collect::<Vec<_>>(), options)?;
        members.iter().for_each(|member| member.lane.retire(&mut room, member.id));
        let strategies = members.iter().flat_map(|member| member.strategies.clone()).collect();
        self.adopt(room, id, Lane::none(), strategies)
    }

    /// Builds the chain for a provider's tier. See [`Preset::build`].
    pub fn preset(&self, preset: &Preset, options: Options) -> Result<Limiter> {
        let mut room = self.0.enter();
        let id = preset.build(&mut room.engine, &options)?;
        self.adopt(room, id, Lane::none(), Vec::new())
    }

    /// Builds an adaptive concurrency limit whose `strategy` gives the new limit after each outcome.
    /// The strategy runs under this runtime's lock, so it must not call a limiter.
    pub fn adaptive(
        &self,
        options: Options,
        strategy: impl Fn(&Sample) -> u64 + Send + Sync + 'static,
    ) -> Result<Limiter> {
        let strategy = Arc::new(strategy);
        let mut room = self.0.enter();
        let id = room.engine.create(Kind::AdaptiveConcurrency, options.with("strategy", "custom"))?;
        let member = room.engine.members(id)?[0].id;
        self.adopt(room, id, Lane::none(), std::vec![(member, strategy as _)])
    }

    fn adopt(
        &self,
        mut room: Entered,
        id: LimiterId,
        lane: Lane,
        strategies: Vec<Strategy>,
    ) -> Result<Limiter> {
        #[cfg(any(feature = "metrics", feature = "tracing"))]
        super::telemetry::watch(&mut room, id)?;
        Limiter::of(self, &mut room, id, lane, strategies)
    }
}

impl Default for Runtime {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").finish_non_exhaustive()
    }
}
