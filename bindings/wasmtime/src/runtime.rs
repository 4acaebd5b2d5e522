//! Building limiters.

use std::sync::{LazyLock, OnceLock};

use paceline::clock::{Clock, SystemClock};
use paceline::native;
use paceline::{Error, ErrorKind, Kind, Options, Preset, Result, Sample};
use wasmtime::component::Component;
use wasmtime::{Config, Engine};

use crate::backend::ComponentBackend;
use crate::instance::{Linked, cannot_run};
use crate::{COMPONENT, IntoLimiter, Limiter};

/// Compiling takes far longer than instantiating, so it is done once for the process.
static DEFAULT: OnceLock<Result<Linked>> = OnceLock::new();

/// One instance of the component. Its limiters share a clock, a timer and a lock, and can be chained.
///
/// The first in a process compiles the component, unless it was [preloaded](Self::preload); later ones
/// are cheap. Limiters outlive it.
#[derive(Clone, Debug)]
pub struct Runtime(pub(crate) native::Runtime);

impl Runtime {
    /// The runtime of [`Limiter::new`]: one for the whole process, on the system's clock.
    pub fn global() -> Result<&'static Self> {
        static GLOBAL: LazyLock<Result<Runtime>> = LazyLock::new(Runtime::new);
        GLOBAL.as_ref().map_err(Error::clone)
    }

    /// A runtime on the system's clock, with a lock of its own.
    pub fn new() -> Result<Self> {
        Self::with_clock(SystemClock)
    }

    /// A runtime on another clock, such as a [`ManualClock`](crate::clock::ManualClock).
    pub fn with_clock(clock: impl Clock) -> Result<Self> {
        let compile = || {
            // No call into this component waits, and calls are faster without the means to.
            let engine = Engine::new(Config::new().concurrency_support(false));
            let component = engine.and_then(|engine| Component::new(&engine, COMPONENT));
            Linked::new(&component.map_err(|error| cannot_run(&error))?)
        };
        Self::of(DEFAULT.get_or_init(compile).as_ref().map_err(Error::clone)?, clock)
    }

    /// A runtime on [`COMPONENT`] as your own engine has compiled or deserialized it.
    pub fn with_component(component: &Component, clock: impl Clock) -> Result<Self> {
        Self::of(&Linked::new(component)?, clock)
    }

    /// Has every later runtime, the global one included, use [`COMPONENT`] as you have deserialized it,
    /// instead of compiling it. Call it once, before the first runtime.
    pub fn preload(component: &Component) -> Result<()> {
        DEFAULT.set(Ok(Linked::new(component)?)).map_err(|_| {
            let message = "a component is already loaded: preload once, before the first runtime or limiter";
            Error::new(ErrorKind::InvalidOption, message)
        })
    }

    fn of(linked: &Linked, clock: impl Clock) -> Result<Self> {
        Ok(Self(native::Runtime::with_backend(ComponentBackend::new(linked)?, clock)))
    }

    /// Its clock.
    pub fn clock(&self) -> &dyn Clock {
        self.0.clock()
    }

    /// Builds a limiter.
    pub fn create(&self, kind: Kind, options: Options) -> Result<Limiter> {
        self.0.create(kind, options).map(Limiter::from)
    }

    /// Builds a limiter that charges all of `members` or none. See [`native::Runtime::chain`].
    pub fn chain<'a>(
        &self,
        members: impl IntoIterator<Item = &'a Limiter>,
        options: Options,
    ) -> Result<Limiter> {
        self.0.chain(members.into_iter().map(|member| &**member), options).map(Limiter::from)
    }

    /// Builds a limiter from its definition in JSON. See [`native::Runtime::from_definition`].
    pub fn from_definition(&self, json: &str) -> Result<Limiter> {
        self.0.from_definition(json).map(Limiter::from)
    }

    /// Builds the chain for a provider's tier. An option with a unit's name overrides that limit.
    pub fn preset(&self, preset: &Preset, options: Options) -> Result<Limiter> {
        self.0.preset(preset, options).map(Limiter::from)
    }

    /// Builds an adaptive concurrency limit on a strategy of your own. See [`native::Runtime::adaptive`].
    pub fn adaptive(
        &self,
        options: Options,
        strategy: impl Fn(&Sample) -> u64 + Send + Sync + 'static,
    ) -> Result<Limiter> {
        self.0.adaptive(options, strategy).map(Limiter::from)
    }

    /// Makes a limiter of an [`OwnLimiter`](crate::OwnLimiter) or a [`Partitioned`](crate::Partitioned), to
    /// ask or to chain. If it cannot be built, each call on it gives the error.
    pub fn own(&self, limiter: impl IntoLimiter) -> Limiter {
        limiter.into_limiter(&self.0).into()
    }
}
