//! The documented limits hold, and past them the answer is a refusal.

use paceline_wasmtime::clock::ManualClock;
use paceline_wasmtime::wasmtime::{Config, Engine, component::Component};
use paceline_wasmtime::{COMPONENT, ErrorKind, Kind, Reason, Runtime};

use crate::shared::{build, options};
use crate::{available, manual, poll, waiting};

const MILLION: usize = 1_000_000;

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
    let engine = Engine::new(Config::new().memory_reservation(16 << 20).memory_may_move(false)).unwrap();
    let component = Component::new(&engine, COMPONENT).unwrap();
    for what in ["limiters", "leases", "waiters"] {
        let runtime = Runtime::with_component(&component, ManualClock::new()).unwrap();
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
