//! A guest whose own limiter, a pool of two connections, is chained with a built-in pace.

#![cfg(target_family = "wasm")]

mod mixed;
mod pool;

use futures_util::future::{try_join, try_join_all};
use mixed::Mixed;
use paceline::limiter::options::{Bucket, Policy, Setting};
use paceline::limiter::own_members::{Mode, stand_in};
use paceline::limiter::policies::{chain, create};
use paceline::limiter::types::{Cost, Error, Key, Request};
use pool::Pool;
use wasi::clocks::monotonic_clock::wait_for;

wit_bindgen::generate!({ path: ["../../../wit", "../app.wit"], world: "example:guest/app", generate_all });
export!(App);

const MS: u64 = 1_000_000;
const REQUEST: Request =
    Request { cost: Cost::Permits(1), key: Key::None, priority: 0, timeout: None, plan: None };

struct App;

impl Guest for App {
    async fn run() -> Result<Vec<String>, String> {
        four_calls().await.map_err(|error| error.message)
    }
}

async fn four_calls() -> Result<Vec<String>, Error> {
    let pace =
        create(&Policy::LeakyBucket(Bucket { limit: 1, per: 50 * MS, burst: None, initial: None }), &[])?;
    let (pool, _) = stand_in(&[Setting::Name("pool".into())])?;
    let api = Mixed { chain: chain(&[&pace, &pool], &[])?, own: Pool::new(2) };

    let midway = async {
        wait_for(175 * MS).await;
        Ok(format!("midway: {} waiting, {}", api.chain.statistics(&Key::None)?.waiting, probe(&api).await?))
    };
    let (mut lines, midway) =
        try_join(try_join_all((1..=4).map(|number| call(&api, number))), midway).await?;
    lines.extend([midway, probe(&api).await?, probe(&api).await?]);
    lines.push(format!("replenished: {}", api.replenish()?));
    Ok(lines)
}

async fn call(api: &Mixed<Pool>, number: u32) -> Result<String, Error> {
    Ok(match api.ask(&REQUEST, Mode::Acquire).await? {
        Ok((lease, _connection)) => {
            wait_for(200 * MS).await; // The call goes here.
            lease.success();
            format!("call {number} waited {} ms", lease.figures().waited / MS)
        }
        Err(refusal) => format!("call {number} was refused: {:?}", refusal.reason),
    })
}

async fn probe(api: &Mixed<Pool>) -> Result<String, Error> {
    let available = api.available(&Key::None)?;
    let refusal = api.ask(&REQUEST, Mode::Attempt).await?.err();
    let refusal = refusal.map(|refusal| (refusal.reason, refusal.retry_after.map(|hint| hint / MS)));
    Ok(format!("{available} available, refusal {refusal:?}"))
}
