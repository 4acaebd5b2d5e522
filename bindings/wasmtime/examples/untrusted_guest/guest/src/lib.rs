//! A greedy plugin. It tries all that the contract offers to send more than its quota allows.

#![cfg(target_family = "wasm")]

use example::plugin::mail;
use paceline::limiter::contract::{Answer, Lease};
use paceline::limiter::types::{Cost, Error, Key, Request};

wit_bindgen::generate!({ path: ["../../../../../wit", "../plugin.wit"], world: "example:plugin/plugin", generate_all });
export!(Greedy);

const MS: u64 = 1_000_000;

struct Greedy;

fn request(permits: u64) -> Request {
    Request { cost: Cost::Permits(permits), key: Key::None, priority: 0, timeout: None, plan: None }
}

fn lease(answer: Result<Answer, Error>) -> Result<Lease, String> {
    match answer.map_err(|error| error.message)? {
        Answer::Granted(lease) => Ok(lease),
        Answer::Refused(refusal) => Err(format!("{:?}", refusal.reason)),
    }
}

impl Guest for Greedy {
    async fn run(quota: Limiter) -> Vec<String> {
        let take = |request| lease(quota.attempt(&request));
        let send = |request| mail::send(take(request)?, "hello");
        let flood = || (0..100).filter(|_| send(request(1)).is_ok()).count();
        let send_released = || mail::send(take(request(1)).inspect(Lease::release)?, "hello");
        let send_in_turn = async |timeout| {
            mail::send(lease(quota.acquire(Request { timeout: Some(timeout), ..request(1) }).await)?, "hello")
        };
        vec![
            format!("paying with a probe: {:?}", send(request(0))),
            format!("paying with a released lease: {:?}", send_released()),
            format!("awaiting its turn: {:?}", send_in_turn(10 * MS).await),
            format!("asking 100 times: {} sent", flood()),
            format!("under another key: {:?}", send(Request { key: Key::One("other".into()), ..request(1) })),
            format!("with a priority: {:?}", send(Request { priority: 9, ..request(1) })),
            format!("after replenish ({:?}): {} sent", quota.replenish().ok(), flood()),
            format!("waiting 10 ms for more: {:?}", send_in_turn(10 * MS).await),
        ]
    }
}
