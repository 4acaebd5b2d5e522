//! The world `paceline-wasi`: the core for guests, waiting on WASI's clock.

#![cfg(target_family = "wasm")]

mod control;
mod host;
mod lease;
mod limiter;
mod policies;
#[path = "../../src/shared/mod.rs"]
mod shared;
mod supplies;
mod ticket;
mod waiting;

mod generated {
    wit_bindgen::generate!({ path: "../../../wit", world: "paceline-wasi", generate_all });

    use super::Component;
    export!(Component);
}

use generated::{exports::paceline as packages, wasi};
use packages::limiter as wit;

struct Component;
