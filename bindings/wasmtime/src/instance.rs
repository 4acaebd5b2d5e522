//! One instance of the component, and what it imports.

use std::hash::{BuildHasher, RandomState};

use paceline::{Error, ErrorKind, Nanos, Result};
use wasmtime::Store;
use wasmtime::component::{Component, HasSelf, Linker};

mod generated {
    wasmtime::component::bindgen!({ world: "paceline", ownership: Borrowing { duplicate_if_necessary: true } });
}
pub(crate) use generated::exports::paceline::limiter as wit;
use generated::{PacelinePre, paceline::limiter::host};

/// What the component's clocks read during a call.
#[derive(Default)]
pub(crate) struct Time {
    pub now: Nanos,
    /// Set only for the calls that need it. The runtime's clock already follows the wall clock forward.
    pub wall: Option<Nanos>,
}

impl host::Host for Time {
    fn monotonic_now(&mut self) -> u64 {
        self.now
    }

    fn wall_now(&mut self) -> u64 {
        self.wall.unwrap_or(self.now)
    }

    fn seed(&mut self) -> u64 {
        RandomState::new().hash_one(())
    }
}

pub(crate) struct Exports {
    pub engine: wit::engine::Guest,
    pub timer: wit::timer::Guest,
    pub control: wit::engine_control::Guest,
    pub inspection: wit::engine_inspection::Guest,
    pub callbacks: wit::engine_callbacks::Guest,
    pub zones: wit::time_zones::Guest,
}

/// The component, compiled and ready to instantiate.
pub(crate) struct Linked(PacelinePre<Time>);

impl Linked {
    pub fn new(component: &Component) -> Result<Self> {
        let mut linker = Linker::new(component.engine());
        let linked = host::add_to_linker::<_, HasSelf<_>>(&mut linker, |time| time)
            .and_then(|()| PacelinePre::new(linker.instantiate_pre(component)?));
        linked.map(Self).map_err(|error| {
            Error::new(ErrorKind::InvalidOption, format!("the component is not this release's: {error:#}"))
        })
    }

    pub fn instantiate(&self) -> Result<(Exports, Store<Time>)> {
        let mut store = Store::new(self.0.engine(), Time::default());
        // The component is trusted, whatever limits its engine has for guests, and a snapshot or a list
        // of keys can be of any size.
        store.set_hostcall_fuel(usize::MAX);
        store.set_epoch_deadline(u64::MAX / 2);
        _ = store.set_fuel(u64::MAX);
        let world = self.0.instantiate(&mut store).map_err(|error| cannot_run(&error))?;
        let exports = Exports {
            engine: world.paceline_limiter_engine().clone(),
            timer: world.paceline_limiter_timer().clone(),
            control: world.paceline_limiter_engine_control().clone(),
            inspection: world.paceline_limiter_engine_inspection().clone(),
            callbacks: world.paceline_limiter_engine_callbacks().clone(),
            zones: world.paceline_limiter_time_zones().clone(),
        };
        Ok((exports, store))
    }
}

#[cold]
pub(crate) fn cannot_run(error: &wasmtime::Error) -> Error {
    Error::new(ErrorKind::Closed, format!("the component cannot run: {error:#}"))
}
