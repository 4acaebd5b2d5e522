//! A guest whose own limiter, a pool of two connections, is chained with a built-in pace.

#![cfg(target_family = "wasm")]

mod mixed;

use std::{cell::Cell, rc::Rc};

use futures_util::future::try_join_all;
use mixed::{Mixed, OwnLimiter};
use paceline::limiter::options::{Bucket, Policy, Setting};
use paceline::limiter::own_members::{Mode, stand_in};
use paceline::limiter::policies::{chain, create};
use paceline::limiter::types::{Cost, Counts, Error, Key, Reason, Request};
use wasi::clocks::monotonic_clock::wait_for;

wit_bindgen::generate!({ path: ["../../../wit", "../app.wit"], world: "example:guest/app", generate_all });
export!(App);

const MS: u64 = 1_000_000;
const REQUEST: Request =
    Request { cost: Cost::Permits(1), key: Key::None, priority: 0, timeout: None, plan: None };

/// The number of free connections.
struct Pool(Rc<Cell<u64>>);
struct Connection(Rc<Cell<u64>>);

impl OwnLimiter for Pool {
    type Lease = Connection;

    async fn acquire(&self, request: &Request) -> Result<Connection, Reason> {
        while self.0.get() == 0 {
            wait_for(5 * MS).await;
        }
        self.attempt(request)
    }

    fn attempt(&self, _: &Request) -> Result<Connection, Reason> {
        self.0.set(self.0.get().checked_sub(1).ok_or(Reason::Limited)?);
        Ok(Connection(self.0.clone()))
    }

    fn statistics(&self, _: &Key) -> Counts {
        let available = self.0.get();
        Counts { available, queued: 0, succeeded: 0, failed: 0, waiting: 0, running: 0, keys: 0, evicted: 0 }
    }

    fn replenish(&self) -> bool {
        false
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.set(self.0.get() + 1);
    }
}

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
    let api = Mixed { chain: chain(&[&pace, &pool], &[])?, own: Pool(Rc::new(Cell::new(2))) };

    let mut lines = try_join_all((1..=4).map(|number| call(&api, number))).await?;
    api.own.0.set(0);
    let refusal = api.ask(&REQUEST, Mode::Attempt).await?.err();
    let (available, replenished) = (api.available(&Key::None)?, api.replenish()?);
    lines.push(format!("with no connections: {refusal:?}, {available} available, replenished {replenished}"));
    Ok(lines)
}

async fn call(api: &Mixed<Pool>, number: u32) -> Result<String, Error> {
    Ok(match api.ask(&REQUEST, Mode::Acquire).await? {
        Ok((lease, _connection)) => {
            wait_for(200 * MS).await; // The call goes here.
            lease.success();
            format!("call {number} waited {} ms", lease.figures().waited / MS)
        }
        Err(reason) => format!("call {number} was refused: {reason:?}"),
    })
}
