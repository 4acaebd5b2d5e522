//! Threads, panics and stores that end at any moment.

use std::sync::{Arc, Barrier, Once};
use std::thread;

use paceline_wasmtime::guest::{Caps, Quota};
use paceline_wasmtime::{Key, Lease, Limiter, Options, OwnLimiter, Request, Result, Runtime, Statistics};

use crate::puppet::Command::{Acquire, Attempt, Cancel, End, Redeem};
use crate::puppet::{Ending, Guest, granted, keep, spend};
use crate::{MS, SECOND, capped, chain, chain_in, poll};

const EACH: &str = "tokenBucket limit=100000 per=1s by=tenant";

#[test]
fn a_listener_that_blocks_on_one_expiry_stops_no_other() {
    let one_slot = || chain_in(&Runtime::new().unwrap(), &[EACH, "concurrency limit=1"], "");
    let holder = |api: &Limiter| {
        let mut guest = Guest::new(capped(api, Caps { hold: Some(200 * MS), ..Caps::default() }));
        assert_eq!(granted(&guest.tell(Attempt(keep(1, 1)))), 1);
        guest
    };
    let (stuck, free) = (one_slot(), one_slot());
    let (barrier, once) = (Arc::new(Barrier::new(2)), Once::new());
    let (in_listener, tester) = (barrier.clone(), thread::current().id());
    let _subscription = stuck.subscribe(move |_| {
        if thread::current().id() != tester {
            once.call_once(|| _ = [in_listener.wait(), in_listener.wait()]);
        }
    });
    // The expiry must find a waiter, whose grant is the listener's event.
    let _waiting = loop {
        let (guest, mut wait) = (holder(&stuck), Box::pin(stuck.acquire("other")));
        if poll(&mut wait).is_none() {
            break (guest, wait);
        }
    };
    barrier.wait();
    let _guest = holder(&free);
    let lease = free.acquire_blocking(Request::new().key("other").within(60 * SECOND));
    barrier.wait();
    assert!(lease.unwrap().is_granted());
}

#[test]
fn an_own_member_that_panics_as_a_store_is_dropped_goes_no_further() {
    struct Broken;
    impl OwnLimiter for Broken {
        fn attempt(&self, _: &Request) -> Result<Lease> {
            std::panic::resume_unwind(Box::new("on purpose"))
        }

        fn statistics(&self, _: Key) -> Result<Statistics> {
            Ok(Statistics::default())
        }
    }
    let (rate, clock) = chain(&["tokenBucket limit=1 per=1s initial=0"], "");
    let api = Limiter::chain([&rate, &rate.runtime().own(Broken)], Options::new()).unwrap();
    let mut guest = Guest::new(Quota::new(api, None));
    guest.tell(Acquire(keep(1, 1)));
    clock.advance(SECOND);
    drop(guest);
    assert!(rate.attempt(()).unwrap().is_granted());
}

#[test]
fn stores_that_end_at_any_moment_on_many_threads_leave_nothing_held() {
    let api = chain_in(&Runtime::new().unwrap(), &[EACH, "concurrency limit=4"], "");
    let caps = Caps { share: 0.5, hold: Some(2 * MS), open: 16, ..Caps::default() };
    let quotas = ["a", "b"].map(|tenant| Quota::with_caps(api.clone(), Some(tenant), caps).unwrap());
    let commands = [
        Attempt(keep(1, 2)),
        Acquire(keep(1, 3)),
        Acquire(keep(2, 1)),
        Acquire(spend(1, 3)),
        Cancel(1),
        End(Ending::Drop),
        Redeem(1),
    ];
    thread::scope(|scope| {
        for mut random in 0..4_usize {
            let (quota, commands) = (quotas[random % 2].clone(), &commands);
            scope.spawn(move || {
                for length in 0..150 {
                    let mut guest = Guest::new(quota.clone());
                    for _ in 0..length % 20 {
                        random = (random * 75 + 74) % 65_537;
                        guest.tell(commands[random % commands.len()].clone());
                    }
                }
            });
        }
    });
    // An expiry may still be under way.
    let all = api.acquire_blocking(Request::new().key("c").cost(4).within(60 * SECOND)).unwrap();
    let counts = api.statistics("c").unwrap();
    assert_eq!((all.is_granted(), counts.waiting, counts.running), (true, 0, 1));
}
