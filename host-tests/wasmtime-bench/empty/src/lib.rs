//! `attempt` gives a constant answer of the real one's shape: a denial for cost 2, and else a grant.

#![cfg(target_family = "wasm")]

use exports::paceline::bench::constant::{Decision, Guest, Turn};
use exports::paceline::limiter::types::{Cost, Error, Figures, Reading, Reason, Request};

wit_bindgen::generate!({ path: ["../../../wit", "../empty.wit"], world: "paceline:bench/empty", generate_all });
export!(Empty);

struct Empty;

impl Guest for Empty {
    fn attempt(_: u64, request: Request, _: Option<u64>) -> Result<Turn, Error> {
        let is_denied = matches!(request.cost, Cost::Permits(2));
        let readings = vec![Reading { limit: 1, remaining: 1, reset: Some(1), used: None }];
        Ok(Turn::Ready(Decision {
            lease: (!is_denied).then_some(1),
            reason: is_denied.then_some(Reason::Limited),
            retry_after: is_denied.then_some(1),
            figures: Figures { readings, decisive: 0, waited: 0, lag: 0, would_deny: false },
            members: Vec::new(),
            refused_by: None,
            must_poll: false,
        }))
    }

    fn drop_lease(_: u64) -> bool {
        false
    }
}
