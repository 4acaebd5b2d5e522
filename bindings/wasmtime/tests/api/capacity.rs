//! The documented limits hold, and past them the answer is a refusal.

use std::iter;
use std::sync::LazyLock;

use paceline_wasmtime::clock::ManualClock;
use paceline_wasmtime::wasmtime::{Config, Engine, component::Component};
use paceline_wasmtime::{COMPONENT, ErrorKind, Key, Kind, Options, Reason, Request, Runtime};

use crate::shared::{build, options};
use crate::{available, manual, poll, waiting};

const MILLION: usize = 1_000_000;

static WITH_LITTLE_MEMORY: LazyLock<Component> = LazyLock::new(|| {
    let engine = Engine::new(Config::new().memory_reservation(16 << 20).memory_may_move(false)).unwrap();
    Component::new(&engine, COMPONENT).unwrap()
});

#[test]
fn a_runtime_holds_a_million_limiters_and_a_million_leases() {
    let runtime = manual().0;
    let wide = build(&runtime, "tokenBucket", "limit=2000000 per=1h");
    let leases: Vec<_> = (0..MILLION).map(|_| wide.attempt(()).unwrap()).collect();
    leases[MILLION - 1].refund();
    drop(leases);
    let one = options("limit=1 per=1h");
    let limiters: Vec<_> =
        (0..MILLION).map(|_| runtime.create(Kind::TokenBucket, one.clone()).unwrap()).collect();
    assert_eq!((available(&limiters[MILLION - 1]), available(&wide)), (1, 1_000_001));
}

#[test]
fn a_queue_holds_a_million_waiters_and_refuses_the_next() {
    let limiter = build(&manual().0, "tokenBucket", "limit=1 per=1h initial=0");
    let waits: Vec<_> = (0..MILLION).map(|_| waiting(limiter.acquire(()))).collect();
    assert_eq!(limiter.acquire_blocking(()).unwrap().reason(), Some(Reason::QueueFull));
    drop(waits);
    assert_eq!(limiter.statistics(()).unwrap().waiting, 0);
}

#[test]
fn when_memory_runs_out_each_is_refused_and_the_runtime_lives() {
    for what in ["limiters", "leases", "waiters"] {
        let runtime = Runtime::with_component(&WITH_LITTLE_MEMORY, ManualClock::new()).unwrap();
        let wide = build(&runtime, "tokenBucket", "limit=9000000 per=1h");
        let empty = build(&runtime, "tokenBucket", "limit=1 per=1h initial=0");
        let (mut limiters, mut leases, mut waits) = (Vec::new(), Vec::new(), Vec::new());
        let mut add_one = || match what {
            "limiters" => runtime
                .create(Kind::TokenBucket, options("limit=1 per=1h"))
                .map(|new| limiters.push(new))
                .map(|()| None),
            "leases" => wide.attempt(()).map(|lease| leases.push(lease)).map(|()| None),
            _ => {
                let mut wait = Box::pin(empty.acquire(()));
                let refusal = poll(&mut wait).transpose().map(|lease| lease.and_then(|lease| lease.reason()));
                waits.push(wait);
                refusal
            }
        };
        let refusal =
            (0..MILLION).find_map(|_| add_one().transpose()).expect(what).map_err(|error| error.kind());
        assert!(
            matches!(refusal, Ok(Reason::QueueFull) | Err(ErrorKind::OutOfMemory)),
            "{what}: {refusal:?}"
        );
        assert!(limiters.len() + leases.len() + waits.len() > 1_000, "{what}");
        drop((limiters, leases, waits));
        assert!(wide.attempt(()).unwrap().is_granted(), "{what}");
    }
}

#[test]
fn when_memory_has_run_out_no_size_of_argument_traps() {
    let runtime = Runtime::with_component(&WITH_LITTLE_MEMORY, ManualClock::new()).unwrap();
    let limiter = build(&runtime, "tokenBucket", "limit=9000000 per=1h by=user");
    let _leases: Vec<_> = iter::from_fn(|| limiter.attempt("a").ok()).take(MILLION).collect();
    for bytes in (1..=128).map(|step| (step << 13) - 200) {
        let text = "x".repeat(bytes);
        let (pairs, units) = (vec![("a", "b"); bytes / 98], vec![("a", 1); bytes / 97]);
        let results = [
            limiter.attempt(Request::new().key(&text).units(&[(&text, 1)])).map(drop),
            limiter.attempt(Request::new().keys(&pairs).units(&units)).map(drop),
            limiter.statistics(Key::Named(&[(&text, "a")])).map(drop),
            limiter.sync(&[(&text, "1")], Options::new(), &text).map(drop),
            limiter.sync(&pairs, Options::new(), "a").map(drop),
            limiter.reconfigure(Options::new().with("limit", text.as_str())),
            limiter.reconfigure(Options::new().with(&text, 1)),
            runtime.create(Kind::Pacer, Options::new().with("spec", text.as_str())).map(drop),
        ];
        assert!(limiter.statistics("a").is_ok(), "{bytes} bytes: {results:?}");
    }
}
