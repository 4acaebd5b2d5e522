//! Building limiters.

use core::fmt;
use std::sync::{Arc, LazyLock};
use std::vec::Vec;

use super::backend::{Backend, Blueprint};
use super::driver::Driver;
use super::limiter::{Callback, Limiter};
use super::local::Local;
use crate::clock::{Clock, SystemClock};
use crate::definition::Preset;
use crate::engine::{LimiterId, Sample};
use crate::error::{Result, error};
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
pub struct Runtime(pub(super) Arc<Driver>);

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
        Self::with_backend(Local::new(), clock)
    }

    #[doc(hidden)]
    pub fn with_backend(backend: impl Backend, clock: impl Clock) -> Self {
        Self(Driver::new(backend, clock))
    }

    /// Its clock.
    pub fn clock(&self) -> &dyn Clock {
        &*self.0.clock
    }

    /// Builds a limiter.
    pub fn create(&self, kind: Kind, options: Options) -> Result<Limiter> {
        if options.get("strategy").is_some_and(is_custom) {
            return Err(error!(
                InvalidOption,
                "a custom \"strategy\" needs a function: use Runtime::adaptive"
            ));
        }
        self.build(Blueprint::Policy(kind), options, &[], None)
    }

    /// Builds a limiter that charges all of `members` or none. Its options are `name` and `queue`.
    ///
    /// Own members are asked, in order, only when the built-in ones are ready. At the first refusal, the
    /// leases already taken are handed back.
    pub fn chain<'a>(
        &self,
        members: impl IntoIterator<Item = &'a Limiter>,
        options: Options,
    ) -> Result<Limiter> {
        let members: Vec<&Limiter> = members.into_iter().collect();
        let ids = members.iter().map(|member| member.id_in(self, "a member")).collect::<Result<Vec<_>>>()?;
        self.build(Blueprint::Chain(&ids), options, &members, None)
    }

    /// Builds the chain for a provider's tier. See [`Preset::build`].
    pub fn preset(&self, preset: &Preset, options: Options) -> Result<Limiter> {
        self.build(Blueprint::Preset(preset), options, &[], None)
    }

    /// Builds an adaptive concurrency limit whose `strategy` gives the new limit after each outcome.
    /// The strategy runs under this runtime's lock, so it must not call a limiter. A panic in it is caught,
    /// and leaves the limit as it was.
    pub fn adaptive(
        &self,
        options: Options,
        strategy: impl Fn(&Sample) -> u64 + Send + Sync + 'static,
    ) -> Result<Limiter> {
        if options.get("strategy").is_some_and(|strategy| !is_custom(strategy)) {
            return Err(error!(
                InvalidOption,
                "the function is the strategy, so leave the option \"strategy\" out, or use Runtime::create"
            )
            .naming(&["strategy"]));
        }
        let (policy, strategy) = (Blueprint::Policy(Kind::AdaptiveConcurrency), Arc::new(strategy));
        self.build(policy, options.with("strategy", "custom"), &[], Some(Callback::Strategy(strategy)))
    }

    pub(super) fn build(
        &self,
        blueprint: Blueprint,
        options: Options,
        members: &[&Limiter],
        callback: Option<Callback>,
    ) -> Result<Limiter> {
        self.adopt(|backend| backend.build(blueprint, options.clone()), members, callback)
    }

    /// The handle for what `build` makes of `members`.
    pub(super) fn adopt(
        &self,
        build: impl Fn(&mut dyn Backend) -> Result<LimiterId>,
        members: &[&Limiter],
        callback: Option<Callback>,
    ) -> Result<Limiter> {
        let mut locked = self.0.lock();
        let id = locked.with_zones(|locked| build(&mut *locked.backend))?;
        let limiter = Limiter::adopt(self, &mut locked, id, members, callback.as_ref())?;
        drop(locked);
        #[cfg(any(feature = "metrics", feature = "tracing"))]
        super::telemetry::watch(&limiter)?;
        Ok(limiter)
    }
}

fn is_custom(strategy: &Value) -> bool {
    strategy.text().is_some_and(|text| same_name(text, "custom"))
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
