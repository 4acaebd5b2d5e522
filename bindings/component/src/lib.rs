//! The world `paceline`: the core for a host that supplies the clock and the timer. It only translates.

#![cfg(target_family = "wasm")]

mod hosted;
mod shared;

mod generated {
    wit_bindgen::generate!({ path: "../../wit", world: "paceline", generate_all });

    use super::Component;
    export!(Component);
}

use generated::{exports::paceline as packages, paceline::limiter::host};
use packages::limiter as wit;

struct Component;
