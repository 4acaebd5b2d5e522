//! A guest's waits keep neither permits nor places from other tenants.

use std::time::Duration;

use paceline_wasmtime::guest::Quota;

use crate::puppet::Command::{Acquire, Attempt, Cancel};
use crate::puppet::{Guest, granted, keep, spend};
use crate::{MS, SECOND, chain, lend, passes, poll, spent};

const EACH: &str = "tokenBucket limit=100 per=1h by=tenant";

#[test]
fn others_keep_their_grants_while_a_guest_spends_cancels_or_probes() {
    for (habit, queue) in [("spends", ""), ("cancels", ""), ("cancels", "queue.fair=true"), ("probes", "")] {
        let (api, clock) = chain(&[EACH, "tokenBucket limit=100 per=1s"], queue);
        let mut guest = lend(&api);
        assert!(passes(&api, "first"));
        if habit == "cancels" {
            assert!(guest.tell(Acquire(keep(100, 1))).is_empty());
        }
        let mut passed = 0;
        for tick in 0..4_000 {
            clock.advance(5 * MS);
            match habit {
                "spends" => guest.tell(Attempt(spend(1, 1))),
                "cancels" => [guest.tell(Acquire(keep(100, 1))), guest.tell(Cancel(1))].concat(),
                _ => guest.tell(Acquire(spend(0, 3))),
            };
            passed += u32::from(tick % 4 == 0 && passes(&api, &format!("t{}", tick / 4 % 50)));
        }
        // The guest's own 100 permits are all that it can take from the others.
        assert!(passed >= 900, "{habit} {queue}: {passed} of 1,000");
    }
}

#[test]
fn a_grant_that_is_dropped_uncollected_is_not_refunded() {
    let (api, clock) = chain(&[EACH, "slidingLog limit=100 per=1s"], "");
    let mut guest = lend(&api);
    assert!(passes(&api, "first"));
    guest.tell(Acquire(keep(100, 1)));
    clock.advance(SECOND);
    drop(guest);
    clock.advance(SECOND);
    assert_eq!(api.statistics("guest").unwrap().available, 0);
}

/// In how many of 2,000 ticks others are refused, while a guest renews a wait for 100 permits every 50.
fn ticks_delayed_by_giving_up(shared: &str, step: Duration) -> u32 {
    let (api, clock) = chain(&[EACH, shared], "");
    let (mut guest, mut delayed) = (lend(&api), 0);
    for tick in 0..2_000 {
        if tick % 50 == 0 {
            // Emptied, the bucket never gathers enough for the guest to have to pay.
            guest.tell(Cancel(1));
            api.adjust(-api.statistics(()).unwrap().available.cast_signed(), ()).unwrap();
            guest.tell(Acquire(keep(100, 1)));
        }
        clock.advance(step);
        assert_eq!(granted(&guest.run()), 0);
        delayed += u32::from(!passes(&api, &format!("t{}", tick % 50)));
    }
    delayed
}

#[test]
fn a_large_wait_that_keeps_giving_up_holds_others_up_for_a_tenth_of_the_time() {
    // Four claims of 50 ticks, and the tick at which each pause ends.
    assert_eq!(ticks_delayed_by_giving_up("tokenBucket limit=100 per=1s initial=0", 10 * MS), 204);
}

#[test]
fn giving_up_a_wait_for_many_periods_permits_costs_all_of_its_time() {
    let delayed = ticks_delayed_by_giving_up("tokenBucket limit=1 per=1s burst=100 initial=0", SECOND);
    assert!(delayed <= 204, "{delayed} of 2,000");
}

#[test]
fn giving_up_a_long_wait_for_its_own_permits_costs_a_guest_little() {
    let each = "tokenBucket limit=100 per=100s by=tenant unit=tokens";
    let (api, clock) = chain(&[each, "tokenBucket limit=1 per=1s unit=requests"], "");
    let mut guest = lend(&api);
    guest.tell(Attempt(spend(100, 1)));
    guest.tell(Acquire(spend(100, 1)));
    clock.advance(50 * SECOND);
    guest.tell(Cancel(1));
    clock.advance(9 * SECOND);
    assert!(passes(&api, "first"));
    guest.tell(Acquire(spend(2, 1)));
    let mut later = Box::pin(api.acquire("later"));
    assert!(poll(&mut later).is_none());
    clock.advance(SECOND);
    assert_eq!(granted(&guest.run()), 1);
}

#[test]
fn a_guest_that_gave_up_a_large_wait_still_gets_its_turn_on_a_busy_limiter() {
    let (api, clock) = chain(&[EACH, "tokenBucket limit=100 per=1s initial=0"], "");
    let mut guest = lend(&api);
    guest.tell(Acquire(spend(50, 1)));
    clock.advance(100 * MS);
    guest.tell(Cancel(1));
    guest.tell(Acquire(spend(50, 1)));
    let granted_at = (1..300).find(|tick| {
        while passes(&api, &format!("t{}", tick % 50)) {}
        clock.advance(10 * MS);
        granted(&guest.run()) == 1
    });
    // It lets others pass for 900 ms, and its permits then take 500 ms to gather.
    assert!(matches!(granted_at, Some(135..=140)), "{granted_at:?}");
}

#[test]
fn a_tenant_takes_one_place_in_a_shared_queue() {
    for (overflow, fair) in
        [("reject", false), ("reject", true), ("drop-oldest", false), ("drop-oldest", true)]
    {
        let queue = format!("queue.limit=3 queue.overflow={overflow} queue.fair={fair}");
        let (api, clock) = spent(1, "1s", &queue);
        let mut earlier = Box::pin(api.acquire("earlier"));
        assert!(poll(&mut earlier).is_none());
        let quota = Quota::new(api.clone(), Some("guest"));
        let mut instances = [(); 4].map(|()| Guest::new(quota.clone()));
        instances.iter_mut().for_each(|guest| assert!(guest.tell(Acquire(keep(1, 250))).is_empty()));
        let mut later = Box::pin(api.acquire("later"));
        assert!(poll(&mut later).is_none(), "{queue}");
        clock.advance(SECOND);
        assert!(poll(&mut earlier).unwrap().is_granted() && poll(&mut later).unwrap().is_granted());
    }
}

#[test]
fn a_guests_backlog_puts_one_request_ahead_of_a_newcomer() {
    let (api, clock) = chain(&[EACH, "tokenBucket limit=1 per=1s initial=0"], "");
    let mut guest = lend(&api);
    guest.tell(Acquire(spend(1, 100)));
    let mut newcomer = Box::pin(api.acquire("other"));
    assert!(poll(&mut newcomer).is_none());
    for _ in 0..2 {
        clock.advance(SECOND);
        guest.run();
    }
    assert!(poll(&mut newcomer).unwrap().is_granted());
}

#[test]
fn an_instance_that_is_not_run_does_not_hold_up_its_tenants_others() {
    let (api, clock) = spent(1, "1s", "");
    let quota = Quota::new(api, Some("guest"));
    let [mut stalled, mut other] = [(); 2].map(|()| Guest::new(quota.clone()));
    stalled.tell(Acquire(spend(1, 1)));
    other.tell(Acquire(spend(1, 1)));
    clock.advance(2 * SECOND);
    assert_eq!((granted(&other.run()), granted(&stalled.run())), (1, 1));
}
