//! Threads that ask, cancel, delete and panic at random, on one chain with every kind of member.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use paceline::Request;

use super::own::Wrapped;
use super::{SECOND, available, build, chain, manual, panic_quietly, poll};
use crate::host::Partitioned;

const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];

/// Panics at every `nth` call.
fn flaky(nth: u64) -> impl Fn() + Send + Sync {
    let calls = AtomicU64::new(1);
    move || {
        if calls.fetch_add(1, SeqCst).is_multiple_of(nth) {
            panic_quietly()
        }
    }
}

#[test]
fn every_slot_comes_back_whatever_the_callers_do() {
    let (clock, runtime) = manual();
    let [slots, seats] = ["limit=4", "limit=1 by=user"].map(|limit| build(&runtime, "concurrency", limit));
    let (builder, factory, listener) = (runtime.clone(), flaky(7), flaky(5));
    let users = Partitioned::new(move |_| {
        factory();
        Ok(build(&builder, "concurrency", "limit=2"))
    });
    let users = Arc::new(users.max(3));
    let rate = build(&runtime, "tokenBucket", "limit=5 per=1s");
    let api = chain([&runtime.own(users.clone()), &rate, &runtime.own(Wrapped(seats.clone())), &slots]);
    let _subscription = api.subscribe(move |_| listener()).unwrap();
    let grants = AtomicU64::new(0);

    let caller = |mut random: usize| {
        let (mut waits, mut leases) = (Vec::new(), Vec::new());
        for _ in 0..5_000 {
            random = (random * 75 + 74) % 65_537;
            let (key, before) = (KEYS[random / 12 % KEYS.len()], leases.len());
            let step = || match random % 12 {
                0 => leases.push(api.attempt(key).unwrap()),
                1 => waits.push(Box::pin(api.acquire(Request::new().key(key)))),
                2 => waits.push(Box::pin(api.acquire(Request::new().key(key).priority(1).within(SECOND)))),
                3 => drop(waits.pop()),
                4 => _ = leases.pop().inspect(|lease| lease.refund()),
                5 => _ = leases.pop().inspect(|lease| lease.settle(2).unwrap()),
                6 => leases.clear(),
                7 => clock.advance(SECOND / 2),
                8 => drop(users.delete(key)),
                9 => {
                    let _dropped_while_unwinding = (waits.pop(), leases.pop());
                    panic_quietly()
                }
                _ => {
                    for mut wait in std::mem::take(&mut waits) {
                        match poll(&mut wait) {
                            Some(lease) => leases.push(lease.unwrap()),
                            None => waits.push(wait),
                        }
                    }
                }
            };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(step)) {
                assert_eq!(panic.downcast_ref(), Some(&"on purpose"));
            }
            grants.fetch_add(leases.iter().skip(before).filter(|it| it.is_granted()).count() as u64, SeqCst);
        }
    };
    thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || caller(seed))));

    assert!(grants.into_inner() > 100);
    let counts = api.statistics(()).unwrap();
    assert_eq!((counts.waiting, counts.queued, counts.running), (0, 0, 0));
    assert_eq!(available(&slots), 4);
    assert_eq!(KEYS.map(|key| seats.statistics(key).unwrap().available), [1; KEYS.len()]);
    assert!(poll(&mut Box::pin(api.idle())).is_some());
}
