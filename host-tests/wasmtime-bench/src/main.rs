//! `attempt` through `paceline-wasmtime`, beside the same call to a component that does nothing.
//!
//! Both sides drop their lease. Paceline's side also takes its lock, reads the clock and decides.

use std::task::{Context, Waker};
use std::{hint::black_box, time::Instant};

use exports::paceline::bench::constant::{Decision, Turn};
use exports::paceline::limiter::types::{Cost, Key, Request};
use paceline_wasmtime::{Kind, Limiter, Options, Plan, Runtime};
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine, Store, format_err};

wasmtime::component::bindgen!({
    path: ["../../wit", "empty.wit"],
    world: "paceline:bench/empty",
    ownership: Borrowing { duplicate_if_necessary: false },
});

const CALLS: usize = 10_000;
const ROUNDS: usize = 101;
const TARGET: f64 = 1.5;

fn nanos_per_call(mut call: impl FnMut(usize)) -> f64 {
    let start = Instant::now();
    (0..CALLS).for_each(&mut call);
    start.elapsed().as_nanos() as f64 / CALLS as f64
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The two take turns, so that a busy machine slows both alike.
fn compare(label: &str, peer: &str, mut ours: impl FnMut(usize), mut empty: impl FnMut(usize)) {
    let (ours, empty): (Vec<_>, Vec<_>) =
        (0..ROUNDS).map(|_| (nanos_per_call(&mut ours), nanos_per_call(&mut empty))).unzip();
    let ratio = median(ours.iter().zip(&empty).map(|(ours, empty)| ours / empty).collect());
    let verdict = if ratio <= TARGET { "met" } else { "MISSED" };
    println!(
        "{label:<26} {:>5.0} ns, {peer} {:>5.0} ns: {ratio:.2} times ({TARGET} {verdict})",
        median(ours),
        median(empty)
    );
}

fn main() -> wasmtime::Result<()> {
    let path =
        std::env::args().nth(1).ok_or_else(|| format_err!("usage: paceline-wasmtime-bench EMPTY.wasm"))?;
    // As in `paceline-wasmtime`'s own engine.
    let engine = Engine::new(Config::new().concurrency_support(false))?;
    let mut store = Store::new(&engine, ());
    let empty = Empty::instantiate(&mut store, &Component::from_file(&engine, path)?, &Linker::new(&engine))?;
    let empty = empty.paceline_bench_constant();
    let mut empty_attempt = |permits, key: Key| {
        let request = Request { cost: Cost::Permits(permits), key, priority: 0, timeout: None, plan: None };
        let turn = empty.call_attempt(&mut store, 1, request, Some(1)).unwrap().unwrap();
        if let Turn::Ready(Decision { lease: Some(lease), .. }) = black_box(turn) {
            empty.call_drop_lease(&mut store, lease).unwrap();
        }
    };

    let roomy = Options::new().with("limit", 1_000_000_000).with("per", "36500d");
    let direct = Limiter::new(Kind::TokenBucket, roomy.clone())?;
    let keyed = Limiter::new(Kind::TokenBucket, roomy.clone().with("by", "address"))?;
    let spent = Limiter::new(
        Kind::TokenBucket,
        Options::new().with("limit", 2).with("per", "1d").with("initial", 0),
    )?;
    let keys: Vec<_> = (0..CALLS).map(|index| format!("10.0.{}.{}", index / 256, index % 256)).collect();

    println!("wasmtime attempt, median of {ROUNDS} rounds of {CALLS} calls");
    compare(
        "granted",
        "empty",
        |_| assert!(direct.attempt(()).unwrap().is_granted()),
        |_| empty_attempt(1, Key::None),
    );
    compare(
        "granted, over 10,000 keys",
        "empty",
        |index| assert!(keyed.attempt(&keys[index]).unwrap().is_granted()),
        |index| empty_attempt(1, Key::One(&keys[index])),
    );
    compare(
        "denied",
        "empty",
        |_| assert!(!spent.attempt(2).unwrap().is_granted()),
        |_| empty_attempt(2, Key::None),
    );

    let planned = Limiter::new(Kind::TokenBucket, roomy.clone().with("by", "address").with("name", "rate"))?;
    let plans =
        [2_000_000_000, 3_000_000_000_u64].map(|limit| Plan::new(&Options::new().with("rate", limit)));
    let plans = plans.map(Result::unwrap);
    println!("\nwith one of two plans, against none");
    compare(
        "granted, over 10,000 keys",
        "none",
        |index| {
            let request = paceline_wasmtime::Request::new().key(&keys[index]).plan(&plans[index % 2]);
            assert!(planned.attempt(request).unwrap().is_granted());
        },
        |index| assert!(keyed.attempt(&keys[index]).unwrap().is_granted()),
    );

    let (alone, crowded) = (Runtime::new()?, Runtime::new()?);
    let [quiet, busy] =
        [&alone, &crowded].map(|runtime| runtime.create(Kind::SlidingCounter, roomy.clone()).unwrap());
    let _bystanders = [bystanders(&alone, 1), bystanders(&crowded, CALLS)];
    println!("\nbeside 10,000 other limiters, against one; each has a listener, a waiter and a pending idle");
    compare("granted", "one", |_| drop(busy.attempt(())), |_| drop(quiet.attempt(())));
    Ok(())
}

/// Keeps `count` limiters busy until the result is dropped.
fn bystanders(runtime: &Runtime, count: usize) -> Vec<impl Sized + use<>> {
    let bystander = |_| {
        let options = Options::new().with("limit", 1).with("per", "1d").with("initial", 0);
        let limiter = runtime.create(Kind::TokenBucket, options).unwrap();
        let (subscription, same) = (limiter.subscribe(|_| {}).unwrap(), limiter.clone());
        let mut waiter = Box::pin(async move { drop(same.acquire(()).await) });
        let mut idler = Box::pin(async move { drop(limiter.idle().await) });
        let context = &mut Context::from_waker(Waker::noop());
        assert!(waiter.as_mut().poll(context).is_pending() && idler.as_mut().poll(context).is_pending());
        (subscription, waiter, idler)
    };
    (0..count).map(bystander).collect()
}
