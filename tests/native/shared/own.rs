use std::future;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use paceline::{ErrorKind, Key, Reason, Request, Result, Statistics};

use super::partitions::each;
use super::{SECOND, available, build, chain, manual, options, panic_quietly, poll, waiting};
use crate::host::{LeaseFuture, Limiter, OwnLimiter, Runtime};
use crate::{Lease, into_owned};

/// Has so many seats. Once they are taken, its `acquire` never answers.
struct Seats(Arc<AtomicU64>);

impl OwnLimiter for Seats {
    fn attempt(&self, _: &Request) -> Result<Lease> {
        let free = self.0.clone();
        Ok(match free.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(1)) {
            Ok(_) => Lease::granted(move || _ = free.fetch_add(1, SeqCst)),
            Err(_) => Lease::refused(Reason::Limited, Some(7 * SECOND)),
        })
    }

    fn acquire<'a>(&'a self, request: &'a Request<'a>) -> LeaseFuture<'a> {
        Box::pin(async {
            if self.0.load(SeqCst) == 0 { future::pending().await } else { self.attempt(request) }
        })
    }

    fn statistics(&self, _: Key) -> Result<Statistics> {
        let mut statistics = Statistics::default();
        statistics.available = self.0.load(SeqCst);
        Ok(statistics)
    }
}

fn seats(runtime: &Runtime, count: u64) -> Limiter {
    runtime.own(Seats(Arc::new(count.into())))
}

/// A built-in limiter that the engine cannot see into.
pub struct Wrapped(pub Limiter);

impl OwnLimiter for Wrapped {
    fn attempt(&self, request: &Request) -> Result<Lease> {
        self.0.attempt(*request).map(into_owned)
    }

    fn acquire<'a>(&'a self, request: &'a Request<'a>) -> LeaseFuture<'a> {
        Box::pin(async { self.0.acquire(*request).await })
    }

    fn statistics(&self, key: Key) -> Result<Statistics> {
        self.0.statistics(key)
    }

    fn replenish(&self) -> Result<bool> {
        self.0.replenish()
    }
}

/// Answers with a function, and panics when asked for its statistics.
struct Scripted<F>(F);

impl<F: Fn() -> Box<dyn FnOnce() + Send> + Send + Sync> OwnLimiter for Scripted<F> {
    fn attempt(&self, _: &Request) -> Result<Lease> {
        Ok(Lease::granted(self.0()))
    }

    fn statistics(&self, _: Key) -> Result<Statistics> {
        panic_quietly()
    }
}

#[test]
fn an_own_refusal_charges_no_built_in_member() {
    let runtime = manual().1;
    let rate = build(&runtime, "slidingLog", "limit=5 per=1s");
    let api = chain([&rate, &seats(&runtime, 0)]);
    assert_eq!(api.attempt(()).unwrap().retry_after(), Some(7 * SECOND));
    assert_eq!((available(&rate), available(&api)), (5, 0));
    assert!(!api.peek(()).unwrap().is_granted());
}

#[test]
fn an_own_lease_is_handed_back_once_however_the_request_ends() {
    let runtime = manual().1;
    let own = seats(&runtime, 2);
    let api = chain([&own, &build(&runtime, "slidingLog", "limit=1 per=1s"), &own]);
    let lease = api.attempt(()).unwrap();
    assert_eq!(available(&own), 1, "a repeated member counts once");
    lease.release();
    drop(lease);
    assert_eq!(available(&own), 2);

    assert_eq!((api.attempt(()).unwrap().reason(), available(&own)), (Some(Reason::Limited), 2));
    assert_eq!(api.attempt(u64::MAX).unwrap_err().kind(), ErrorKind::InvalidRequest);
    let stuck = chain([&own, &seats(&runtime, 0)]);
    assert!(!stuck.attempt(()).unwrap().is_granted());
    drop(waiting(stuck.acquire(())));
    assert_eq!(available(&own), 2);
}

#[test]
fn a_timeout_or_a_close_ends_a_wait_for_an_own_member() {
    let (clock, runtime) = manual();
    let api = chain([&seats(&runtime, 0), &build(&runtime, "slidingLog", "limit=1 per=1s")]);
    let mut timed = waiting(api.acquire(Request::new().within(SECOND)));
    let mut patient = waiting(api.acquire(()));
    clock.advance(SECOND);
    assert_eq!(poll(&mut timed).unwrap().unwrap().reason(), Some(Reason::Timeout));
    api.close();
    assert_eq!(poll(&mut patient).unwrap().unwrap().reason(), Some(Reason::Closed));
    assert_eq!(api.attempt(()).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn keys_and_units_may_be_meant_for_an_own_member() {
    let runtime = manual().1;
    let tokens = build(&runtime, "tokenBucket", "limit=100 per=1s by=user unit=tokens");
    let api = chain([&tokens, &seats(&runtime, 1)]);
    let request =
        Request::new().keys(&[("user", "u1"), ("room", "r1")]).units(&[("tokens", 40), ("seats", 1)]);
    assert!(api.attempt(request).unwrap().is_granted());
    assert_eq!(tokens.statistics("u1").unwrap().available, 60);
}

#[test]
fn settling_outcomes_and_replenishing_reach_an_own_member() {
    let runtime = manual().1;
    let inner = chain([
        &build(&runtime, "tokenBucket", "limit=10 per=1h replenish=manual"),
        &build(&runtime, "circuitBreaker", "failures=1"),
    ]);
    let own = runtime.own(Wrapped(inner.clone()));
    let lease = own.attempt(2).unwrap();
    lease.settle(7).unwrap();
    lease.success();
    assert_eq!((available(&inner), own.replenish(), available(&inner)), (3, Ok(true), 10));
    drop(own.attempt(()));
    assert_eq!(own.attempt(()).unwrap().reason(), Some(Reason::CircuitOpen));
}

#[test]
fn paced_calls_that_wait_for_a_slot_do_not_leave_in_a_bunch() {
    for own_rate in [true, false] {
        let (clock, runtime) = manual();
        let (rate, slot) =
            (build(&runtime, "leakyBucket", "limit=1 per=1s"), build(&runtime, "concurrency", "limit=1"));
        let (own, built_in) = if own_rate { (&rate, &slot) } else { (&slot, &rate) };
        let api = chain([&runtime.own(Wrapped(own.clone())), built_in]);
        let (mut held, mut starts) = (Some(slot.attempt(()).unwrap()), Vec::new());
        let mut waits: Vec<_> = (0..5).map(|_| Box::pin(api.acquire(()))).collect();
        for tenth in 0..200 {
            held.take_if(|_| tenth == 100);
            for _ in 0..10 {
                waits.retain_mut(|wait| {
                    poll(wait).map(|lease| starts.push((tenth, lease.unwrap().is_granted()))).is_none()
                });
            }
            clock.advance(SECOND / 10);
        }
        assert_eq!(starts, [100, 110, 120, 130, 140].map(|tenth| (tenth, true)), "own rate: {own_rate}");
    }
}

#[test]
fn waits_for_an_own_member_count_against_the_chains_queue() {
    let runtime = manual().1;
    let api = runtime.chain([&seats(&runtime, 0)], options("queue.limit=3")).unwrap();
    let _waits = [(); 3].map(|()| waiting(api.acquire(())));
    assert_eq!(api.acquire_blocking(()).unwrap().reason(), Some(Reason::QueueFull));
}

#[test]
fn own_leases_go_back_last_first_and_all_of_them_though_one_panics() {
    let runtime = manual().1;
    let (slots, (sender, handed_back)) = (build(&runtime, "concurrency", "limit=1"), mpsc::channel());
    let [a, b, c] = ["a", "b", "c"].map(|name| {
        let sender = sender.clone();
        runtime.own(Scripted(move || -> Box<dyn FnOnce() + Send> {
            let sender = sender.clone();
            Box::new(move || {
                sender.send(name).unwrap();
                if name != "a" {
                    panic_quietly()
                }
            })
        }))
    });
    let (api, refused) = (chain([&a, &slots, &b, &c]), chain([&a, &slots, &b, &c, &seats(&runtime, 0)]));
    let ends: [&dyn Fn(); 5] = [
        &|| drop(api.attempt(())),
        &|| api.attempt(()).unwrap().release(),
        &|| api.acquire_blocking(()).unwrap().refund(),
        &|| drop(refused.attempt(())),
        &|| drop(waiting(refused.acquire(()))),
    ];
    for end in ends {
        assert!(catch_unwind(AssertUnwindSafe(end)).is_err(), "the panic reaches the caller");
        assert_eq!((handed_back.try_iter().collect::<String>(), available(&slots)), ("cba".into(), 1));
    }
}

#[test]
fn an_own_limiter_that_panics_leaks_nothing() {
    let runtime = manual().1;
    let (first, slots) = (seats(&runtime, 1), build(&runtime, "concurrency", "limit=1"));
    let panics = runtime.own(Scripted(|| -> Box<dyn FnOnce() + Send> { panic_quietly() }));
    let api = chain([&first, &panics, &slots]);
    let calls: [&dyn Fn(); 3] =
        [&|| drop(api.attempt(())), &|| drop(api.acquire_blocking(())), &|| drop(api.statistics(()))];
    assert!(calls.into_iter().all(|call| catch_unwind(AssertUnwindSafe(call)).is_err()));
    assert!(chain([&first, &slots]).attempt(()).unwrap().is_granted());
    assert_eq!(slots.statistics(()).unwrap().waiting, 0);
}

#[test]
fn a_panic_in_an_own_member_or_its_hand_back_leaves_a_partitions_slot_free() {
    let runtime = manual().1;
    let users = runtime.own(each(&runtime, "concurrency", "limit=1"));
    let slots = build(&runtime, "concurrency", "limit=1");
    for grants in [false, true] {
        let own = runtime.own(Scripted(move || -> Box<dyn FnOnce() + Send> {
            if grants { Box::new(|| panic_quietly()) } else { panic_quietly() }
        }));
        let api = chain([&users, &own, &slots]);
        let calls: [&dyn Fn(); 3] =
            [&|| drop(api.attempt("k")), &|| drop(api.acquire_blocking("k")), &|| drop(api.statistics("k"))];
        for call in calls {
            assert!(catch_unwind(AssertUnwindSafe(call)).is_err());
            assert_eq!((users.statistics("k").unwrap().available, available(&slots)), (1, 1));
        }
    }
}

#[test]
fn an_own_limiter_lives_as_long_as_its_last_chain() {
    let (runtime, free) = (manual().1, Arc::new(AtomicU64::new(1)));
    let api = chain([&chain([&runtime.own(Seats(free.clone()))])]);
    assert!(api.attempt(()).unwrap().is_granted());
    drop(api);
    assert_eq!(Arc::strong_count(&free), 1);
}
