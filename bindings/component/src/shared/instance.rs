//! The instance's one engine.

use std::cell::RefCell;

use paceline::{Engine, Nanos};

use super::clock;
use crate::host;

thread_local! {
    static ENGINE: RefCell<Engine> = RefCell::new(Engine::new());
}

/// Uses the engine without touching the host.
#[inline(always)]
pub fn engine<T>(act: impl FnOnce(&mut Engine) -> T) -> T {
    ENGINE.with_borrow_mut(act)
}

/// Uses the engine at the present time.
pub fn engine_now<T>(act: impl FnOnce(&mut Engine, Nanos) -> T) -> T {
    let now = now(None);
    engine(|engine| act(engine, now))
}

/// The present time, from the host's own reading if it gave one.
#[inline]
pub fn now(reading: Option<u64>) -> Nanos {
    if !clock::has_started() {
        seed();
    }
    clock::now(reading)
}

/// Not done at construction, where an edge runtime's random source throws.
#[cold]
fn seed() {
    let seed = host::seed();
    engine(|engine| engine.seed(seed));
}
