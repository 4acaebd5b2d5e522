//! A guest that makes one call each 50 ms, and at most two at a time.

#![cfg(target_family = "wasm")]

use futures_util::future::try_join_all;
use paceline::limiter::contract::{Answer, Limiter};
use paceline::limiter::options::{Bucket, Concurrency, Policy};
use paceline::limiter::policies::{chain, create};
use paceline::limiter::types::{Cost, Error, Key, Request};
use wasi::clocks::monotonic_clock::wait_for;

wit_bindgen::generate!({ path: ["../../../wit", "../app.wit"], world: "example:guest/app", generate_all });
export!(App);

const MS: u64 = 1_000_000;

struct App;

impl Guest for App {
    async fn run() -> Result<Vec<String>, String> {
        let api = build().map_err(|error| error.message)?;
        try_join_all((1..=4).map(|number| call(&api, number))).await.map_err(|error| error.message)
    }
}

fn build() -> Result<Limiter, Error> {
    let pace =
        create(&Policy::LeakyBucket(Bucket { limit: 1, per: 50 * MS, burst: None, initial: None }), &[])?;
    let slots = create(&Policy::Concurrency(Concurrency { limit: 2 }), &[])?;
    chain(&[&pace, &slots], &[])
}

async fn call(api: &Limiter, number: u32) -> Result<String, Error> {
    let request = Request { cost: Cost::Permits(1), key: Key::None, priority: 0, timeout: None, plan: None };
    Ok(match api.acquire(request).await? {
        Answer::Granted(lease) => {
            wait_for(200 * MS).await; // The call goes here.
            lease.success();
            format!("call {number} waited {} ms", lease.figures().waited / MS)
        }
        Answer::Refused(refusal) => format!("call {number} was refused: {:?}", refusal.reason),
    })
}
