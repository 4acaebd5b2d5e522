//! A guest's leases keep neither slots nor a breaker's trial from other tenants, and sway nothing.

use std::time::Duration;

use paceline_wasmtime::clock::{CancelTimer, Clock, ManualClock};
use paceline_wasmtime::guest::{Caps, Quota};
use paceline_wasmtime::{Circuit, Runtime};

use crate::puppet::Command::{Acquire, Attempt, End, Redeem};
use crate::puppet::types::Reason;
use crate::puppet::{Ending, Guest, Outcome, granted, keep, spend};
use crate::{MS, SECOND, capped, chain, chain_in, lend, passes, refused};

const EACH: &str = "tokenBucket limit=100000 per=1s by=tenant";

#[test]
fn a_guest_cannot_keep_a_breaker_from_closing() {
    for swaps_every in [1, 4, 20] {
        let (api, clock) = chain(&[EACH, "circuitBreaker failures=1"], "");
        api.attempt("first").unwrap().failure();
        let mut guest = lend(&api);
        clock.advance(30 * SECOND);
        let closed_after = (0..60).find(|second| {
            if second % swaps_every == 0 {
                guest.tell(End(Ending::Drop));
                guest.tell(Attempt(keep(1, 1)));
            }
            let has_passed = passes(&api, "other");
            clock.advance(SECOND);
            has_passed
        });
        assert!(matches!(closed_after, Some(5..=10)), "{swaps_every}: {closed_after:?}");
        assert_eq!(api.circuit(()).unwrap(), Some(Circuit::Closed));
    }
}

#[test]
fn a_redeemed_trial_closes_the_breaker_and_a_probe_is_no_trial() {
    let (api, clock) = chain(&[EACH, "circuitBreaker failures=1"], "");
    api.attempt("first").unwrap().failure();
    let mut guest = lend(&api);
    assert_eq!(refused(&guest.tell(Acquire(spend(1, 1))), Reason::CircuitOpen), 1);
    clock.advance(30 * SECOND);
    assert_eq!(granted(&guest.tell(Attempt(keep(0, 5)))), 5);
    guest.tell(End(Ending::Success));
    assert_eq!(api.circuit(()).unwrap(), Some(Circuit::HalfOpen));
    assert_eq!(granted(&guest.tell(Attempt(spend(1, 1)))), 1);
    assert_eq!(api.circuit(()).unwrap(), Some(Circuit::Closed));
}

#[test]
fn how_a_guest_ends_its_leases_sways_nothing() {
    let (api, clock) = chain(&[EACH, "circuitBreaker failures=1", "adaptiveConcurrency limit=8"], "");
    let mut guest = Guest::new(capped(&api, Caps { share: 1.0, ..Caps::default() }));
    for ending in [Ending::Failure, Ending::Success, Ending::Release, Ending::Drop] {
        assert_eq!(granted(&guest.tell(Attempt(keep(1, 8)))), 8);
        guest.tell(End(ending));
    }
    assert_eq!(granted(&guest.tell(Attempt(keep(1, 8)))), 8);
    guest.tell(Redeem(2));
    assert_eq!(granted(&guest.tell(Attempt(keep(1, 8)))), 8);
    clock.advance(600 * SECOND);
    assert_eq!(granted(&guest.tell(Attempt(keep(1, 8)))), 8);
    drop(guest);
    assert_eq!((api.circuit(()).unwrap(), api.adaptive_limit(()).unwrap()), (Some(Circuit::Closed), Some(8)));
    assert_eq!(api.statistics(()).unwrap().available, 8);
}

#[test]
fn redeeming_late_does_not_wear_down_a_limit_that_follows_latency() {
    let (api, clock) =
        chain(&[EACH, "adaptiveConcurrency strategy=vegas limit=20 max=20 relearnAfter=1h"], "");
    let mut guest = lend(&api);
    for round in 0..600 {
        if round % 40 == 0 {
            guest.tell(Redeem(1));
            guest.tell(Attempt(keep(1, 20)));
        }
        let calls: Vec<_> = (0..12).map(|_| api.attempt("other").unwrap()).collect();
        clock.advance(100 * MS);
        assert!(calls.iter().all(|call| call.is_granted()), "round {round}");
        calls.iter().for_each(|call| call.success());
    }
    assert!(api.adaptive_limit(()).unwrap() >= Some(19));
}

#[test]
fn a_tenant_holds_a_quarter_of_shared_slots_and_all_of_its_own() {
    for slots in ["concurrency limit=8", "adaptiveConcurrency limit=8"] {
        let (api, _) = chain(&[EACH, slots], "");
        let quota = Quota::new(api.clone(), Some("guest"));
        let [mut first, mut second] = [(); 2].map(|()| Guest::new(quota.clone()));
        assert_eq!(refused(&first.tell(Acquire(keep(8, 1))), Reason::Impossible), 1);
        assert_eq!(granted(&first.tell(Attempt(keep(1, 8)))), 2);
        assert!(second.tell(Acquire(keep(1, 8))).is_empty());
        assert_eq!(api.statistics("other").unwrap().available, 6);
        drop(first);
        assert_eq!(granted(&second.run()), 2);
    }
    let (api, clock) = chain(&["concurrency limit=8 by=tenant"], "");
    let mut guest = lend(&api);
    assert_eq!(granted(&guest.tell(Attempt(keep(1, 9)))), 8);
    clock.advance(600 * SECOND);
    assert!(guest.tell(Redeem(1)).is_empty());

    let (api, _) = chain(&[EACH, "concurrency limit=8 unit=requests"], "");
    assert_eq!(granted(&lend(&api).tell(Attempt(keep(500, 8)))), 2);
}

#[test]
fn a_lease_on_a_shared_slot_expires_unless_the_host_says_not() {
    for (hold, expires) in [(Caps::default().hold, true), (None, false)] {
        let (api, clock) = chain(&[EACH, "concurrency limit=1"], "");
        let mut guest = Guest::new(capped(&api, Caps { hold, ..Caps::default() }));
        guest.tell(Attempt(keep(1, 1)));
        clock.advance(5 * SECOND - MS);
        assert!(!passes(&api, "other"));
        clock.advance(MS);
        assert_eq!(passes(&api, "other"), expires);
        let outcomes = guest.tell(Redeem(1));
        assert_eq!(matches!(&outcomes[..], [Outcome::Rejected(why)] if why.contains("expired")), expires);
    }
}

#[test]
fn a_lease_lasts_its_whole_hold_on_a_clock_whose_timers_fire_early() {
    /// As Tokio's and smol's clocks do, to notice that the machine has slept.
    struct Early(ManualClock);
    impl Clock for Early {
        fn now(&self) -> u64 {
            self.0.now()
        }

        fn set_timer(&self, delay: Duration, fire: Box<dyn FnOnce() + Send>) -> CancelTimer {
            self.0.set_timer(delay.min(SECOND), fire)
        }

        fn is_manual(&self) -> bool {
            true
        }
    }
    let clock = ManualClock::new();
    let runtime = Runtime::with_clock(Early(clock.clone())).unwrap();
    let api = chain_in(&runtime, &[EACH, "concurrency limit=1"], "");
    let mut guest = lend(&api);
    guest.tell(Attempt(keep(1, 1)));
    clock.advance(5 * SECOND - MS);
    assert!(!passes(&api, "other"));
    clock.advance(MS);
    assert!(passes(&api, "other"));
}

#[test]
fn a_grant_expires_though_its_store_is_never_run() {
    let (api, clock) = chain(&[EACH, "concurrency limit=1"], "");
    let (first, mut guest) = (api.attempt("first").unwrap(), lend(&api));
    guest.tell(Acquire(keep(1, 1)));
    first.success();
    assert!(!passes(&api, "other"));
    clock.advance(5 * SECOND);
    assert!(passes(&api, "other"));
}

#[test]
fn a_lease_expires_on_the_systems_clock() {
    let api = chain_in(&Runtime::new().unwrap(), &[EACH, "concurrency limit=1"], "");
    let mut guest = Guest::new(capped(&api, Caps { hold: Some(10 * MS), ..Caps::default() }));
    assert_eq!(granted(&guest.tell(Attempt(keep(1, 1)))), 1);
    let other = paceline_wasmtime::Request::new().key("other").within(60 * SECOND);
    assert!(api.acquire_blocking(other).unwrap().is_granted());
}

#[test]
fn a_guest_that_sits_on_the_only_slot_has_it_for_a_small_part_of_the_time() {
    for ending in [End(Ending::Drop), Redeem(1)] {
        let (api, clock) = chain(&[EACH, "concurrency limit=1"], "");
        let mut guest = lend(&api);
        let passed = (0..1_000).filter(|second| {
            if second % 4 == 0 {
                guest.tell(ending.clone());
                guest.tell(Attempt(keep(1, 1)));
            }
            clock.advance(SECOND);
            passes(&api, "other")
        });
        let passed = passed.count();
        assert!((870..=900).contains(&passed), "{passed} of 1,000");
    }
}

#[test]
fn a_guest_that_redeems_promptly_is_never_held_back() {
    let (api, clock) = chain(&[EACH, "concurrency limit=1"], "");
    let mut guest = lend(&api);
    for _ in 0..200 {
        assert_eq!(granted(&guest.tell(Attempt(keep(1, 1)))), 1);
        clock.advance(500 * MS);
        assert!(guest.tell(Redeem(1)).is_empty());
    }
}
