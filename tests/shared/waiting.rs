//! When a waiter asks the store, and when it gives up.

use paceline::Reason::Timeout;
use paceline::{Key, StoreError, StoreErrorKind};

use crate::rig::{A, HOUR, ONE, members, options};
use crate::world::{MS, Process, SECOND, World, build, plan};

/// When a line of three asks the store.
fn looks(definition: &str, millis: u64, hold_up: fn(&mut World)) -> Vec<u64> {
    let mut world = World::of(definition, "", 0);
    hold_up(&mut world);
    for _ in 0..3 {
        world.acquire(A);
        world.wait(0);
    }
    world.wait(millis);
    world.times_of("decide").into_iter().filter(|&at| at > 0).collect()
}

#[test]
fn the_head_of_a_line_asks_again_at_the_documented_intervals() {
    let rate = "slidingLog limit=1 per=12s by=user";
    assert_eq!(looks(rate, 12_000, |world| _ = world.take(1, A)), [5_000, 10_000, 12_000]);
    assert_eq!(looks(rate, 2_500, |world| world.pause(1, 2_500, Key::None)), [1_000, 2_000, 2_500]);
    assert_eq!(looks(rate, 2_500, |world| world.pause(1, 2_500, Key::One("a"))), [1_000, 2_000, 2_500]);
    assert_eq!(looks(rate, 800, World::fail), [250, 500, 750]);
}

#[test]
fn the_interval_for_a_slot_doubles_and_starts_anew_after_a_free_one() {
    let mut world = World::of("concurrency limit=2", "", 0);
    for _ in 0..9 {
        let lease = world.take(0, ONE);
        world.release(lease);
    }
    world.take(1, ONE.cost(2));
    world.sent.clear();
    world.acquire(ONE);
    world.wait(2_000);
    assert_eq!(world.times_of("decide"), [0, 10, 30, 70, 150, 310, 630, 1_130, 1_630]);
}

#[test]
fn an_overloaded_store_is_tried_at_doubling_intervals() {
    let mut world = World::of("slidingLog limit=9 per=1h", "", 0);
    world.network.failure = Some((StoreError::new(StoreErrorKind::Overloaded, "busy"), None));
    world.acquire(ONE);
    world.wait(12_000);
    assert_eq!(world.times_of("decide"), [0, 250, 750, 1_750, 3_750, 7_750, 11_750]);
}

#[test]
fn a_waiter_that_gives_up_behind_a_failure_names_it() {
    let mut world = World::of("slidingLog limit=9 per=1h", "", 0);
    world.fail();
    world.acquire(ONE);
    world.wait(10);
    let waiter = world.acquire(ONE.timeout(100 * MS));
    world.wait(200);
    assert_eq!(world.refused_at(waiter), Some((110, Timeout)));
    assert!(world.lease(waiter).store_error().is_some());
    assert_eq!(world.lease(waiter).waited, 100 * MS);
}

#[test]
fn newcomers_go_to_the_store_together_up_to_the_capacity_and_a_bound() {
    for (limit, waiters, together) in [(5, 20, 5), (5_000, 1_100, 1_024)] {
        let mut world = World::of(&format!("tokenBucket limit={limit} per=1h"), "", 5);
        (0..waiters).for_each(|_| _ = world.acquire(ONE));
        assert_eq!(world.calls.len(), together);
    }

    // What the store last had left is no guide for them, and nor is a dry run's capacity.
    let mut world = World::of("slidingLog limit=5 per=1h + slidingLog limit=2 per=1d enforce=false", "", 5);
    world.take(0, ONE.cost(2));
    [3, 1, 1].into_iter().for_each(|cost| _ = world.acquire(ONE.cost(cost)));
    assert_eq!(world.decisions().0, [2, 3, 1, 1]);
}

#[test]
fn a_newcomer_behind_a_call_is_not_told_to_retry_at_once() {
    let mut world = World::of("slidingLog limit=1 per=1h", "", 5);
    world.acquire(ONE);
    let waiter = world.acquire(ONE.timeout(MS));
    world.wait(2);
    assert_eq!((world.refused_at(waiter), world.lease(waiter).retry_after), (Some((1, Timeout)), Some(1)));
}

#[test]
fn waiters_go_together_for_what_the_store_last_had_left() {
    let paid = plan(&[("limit", "6")]);
    for (limit, request) in [(6, ONE), (1, ONE.plan(&paid))] {
        let mut world = World::of(&format!("fixedWindow limit={limit} per=1h"), "", 5);
        world.take(1, request.cost(6));
        world.refusal(request);
        (0..9).for_each(|_| _ = world.acquire(request));
        world.reset(1, Key::None);
        world.sent.clear();
        world.wait(6_000);
        assert_eq!(world.times_of("decide"), [5_020, 5_030, 5_030, 5_030, 5_030, 5_030]);
    }
}

#[test]
fn a_newcomer_asks_at_once_when_a_denial_is_no_longer_remembered() {
    let mut world = World::of("slidingLog limit=1 per=1h", "", 0);
    assert_eq!(world.take_all(ONE), 1);
    world.reset(1, Key::None);
    world.wait(1_000);
    let waiter = world.acquire(ONE);
    world.wait(0);
    assert_eq!(world.granted_at(waiter), Some(1_000));
}

#[test]
fn a_waiter_gives_up_as_soon_as_the_store_refuses_it_past_its_timeout() {
    type News = fn(&mut World);
    let news: [(News, _); 4] = [
        (
            |world| world.control(1, |engine, id, now| engine.adjust(id, -9, Key::None, now)),
            Some((1_000, Timeout)),
        ),
        (|world| world.pause(1, HOUR, Key::None), Some((1_000, Timeout))),
        (|world| world.pause(1, 3_000, Key::None), None),
        (|world| world.control(1, |engine, id, now| engine.adjust(id, -2, Key::None, now)), None),
    ];
    for (change, refusal) in news {
        let mut world = World::of("leakyBucket limit=1 per=1s", "", 0);
        world.take(0, ONE);
        let waiter = world.acquire(ONE.timeout(3 * SECOND));
        change(&mut world);
        world.wait(5_000);
        assert_eq!(
            (world.refused_at(waiter), world.granted_at(waiter)),
            (refusal, refusal.is_none().then_some(3_000))
        );
    }
}

#[test]
fn a_pause_that_was_heard_of_a_second_ago_times_nobody_out() {
    let mut world = World::of("slidingLog limit=9 per=1h", "", 0).with_local("concurrency limit=1");
    let held = world.take(0, ONE);
    world.pause(0, HOUR, Key::None);
    world.resume(1, Key::None);
    world.wait(1_000);
    let waiter = world.acquire(ONE.timeout(5 * SECOND));
    world.release(held);
    world.wait(0);
    assert_eq!(world.granted_at(waiter), Some(1_000));
}

#[test]
fn a_waiter_that_only_checks_keeps_lighter_ones_behind_it() {
    let mut world = World::of("slidingLog limit=5 per=12s", "", 5);
    world.take(1, ONE.cost(3));
    let heavy = world.acquire(ONE.cost(4));
    world.wait(100);
    let light = world.acquire(ONE);
    world.wait(13_000);
    assert_eq!(world.granted_at(heavy), Some(12_010));
    assert!(world.granted_at(light) >= Some(12_010));
    assert_eq!(world.decisions().0, [4, 4, 4, 4, 1]);
}

#[test]
fn one_waiter_checks_on_a_pause_for_all() {
    let mut world = World::of("slidingLog limit=9 per=1h", "", 5);
    world.pause(0, 2_500, Key::None);
    (0..5).for_each(|_| _ = world.acquire(ONE));
    world.wait(100);
    world.sent.clear();
    world.wait(2_200);
    assert_eq!(world.times_of("decide"), [1_010, 2_020]);
    world.wait(300);
    assert_eq!(world.times_of("decide")[2..], [2_510; 5]);
}

#[test]
fn a_waiter_that_has_overtaken_hands_its_grant_to_the_first_or_gives_it_back() {
    for (cost, has_outside, refunds, first_at) in [(1, false, 0, 42), (2, false, 1, 82), (1, true, 1, 62)] {
        let mut world = World::of("slidingLog limit=5 per=1h", "", 10);
        if has_outside {
            world = world.with_outside();
        }
        let held = world.take(1, ONE.cost(5));
        let first = world.acquire(ONE.cost(cost));
        world.wait(1);
        world.refund(held);
        world.wait(1);
        let second = world.acquire(ONE);
        world.wait(6_000);
        assert_eq!((world.made("refund").len(), world.granted_at(first)), (refunds, Some(first_at)));
        assert!(world.granted_at(second) >= Some(first_at));
    }
}

#[test]
fn in_a_fair_queue_a_keys_waiters_are_with_the_store_together() {
    let mut world = World::of("fixedWindow limit=4 per=1s queue.fair=true", "", 5);
    world.take(0, A.cost(4));
    let waiters = [(); 4].map(|()| world.acquire(A));
    world.wait(2_000);
    assert_eq!(waiters.map(|index| world.granted_at(index).unwrap()), [1_015, 1_025, 1_025, 1_025]);
}

#[test]
fn one_waiter_finds_out_whether_a_window_has_turned() {
    let mut world = World::of("fixedWindow limit=100 per=1s", "", 40);
    world.take(0, ONE.cost(100));
    world.refusal(ONE);
    (0..9).for_each(|_| _ = world.acquire(ONE));
    world.wait(950);
    assert_eq!(world.times_of("decide"), [0, 80, 1_040]);
}

#[test]
fn waiters_with_different_plans_for_a_later_member_keep_their_own_hints() {
    let mut world =
        World::of("slidingLog limit=99 per=1d name=day + slidingLog limit=1 per=1h name=hour", "", 1);
    let plans = ["2", "3"].map(|limit| plan(&[("hour", limit)]));
    world.take(0, ONE.cost(3).plan(&plans[1]));
    let waiter = world.acquire(ONE.plan(&plans[0]));
    world.wait(10);
    world.refusal(ONE.plan(&plans[1]).priority(1));
    world.sent.clear();
    world.control(0, |engine, id, now| {
        engine.with_member(id, Some("day"), |engine, id| engine.adjust(id, 1, Key::None, now))
    });
    world.wait(6_000);
    assert_eq!((world.granted_at(waiter), world.times_of("decide")), (None, vec![5_004]));
}

#[test]
fn a_failed_store_is_not_tried_again_during_a_known_pause() {
    let mut world = World::of("slidingLog limit=9 per=1h", "", 0);
    world.fail();
    world.acquire(ONE);
    world.wait(100);
    world.pause(0, 5_000, Key::None);
    world.wait(1_000);
    assert_eq!(world.times_of("decide"), [0, 1_100]);
}

#[test]
fn a_waiter_that_has_overtaken_hands_over_no_other_stores_grant() {
    let mut world = World::of("slidingLog limit=5 per=1h", "", 10);
    let held = world.take(1, ONE.cost(5));
    let Process { engine, shared, limiter, .. } = world.process(0);
    let source = build(engine, &members("slidingLog limit=9 per=1d"));
    let other = engine.distributed(source, &options("name=other"), 1).unwrap();
    let (shared, both) = (*shared, engine.chain(&[other, *shared], options("")).unwrap());
    *limiter = both;
    world.acquire(ONE.priority(-1));
    world.wait(18);
    world.process(0).limiter = shared;
    let first = world.acquire(ONE);
    world.wait(1);
    world.refund(held);
    world.wait(1_000);
    assert_eq!((world.lease(first).is_granted(), world.made("refund").len()), (true, 2));
}
