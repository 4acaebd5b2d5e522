//! Which calls a batch makes, and who may draw on it.

use paceline::{Acquired, Key, Mode, Reason};

use crate::rig::{A, HOUR, ONE, neighbours};
use crate::world::{Process, World};

const LARGE: &str = "tokenBucket limit=1000 per=1h";

/// A limiter whose next request asks for a batch.
fn busy(definition: &str) -> World {
    let mut world = World::of(definition, "batch=true", 1);
    (0..3).for_each(|_| _ = world.take(0, ONE));
    world
}

#[test]
fn the_fourth_request_takes_as_many_as_have_come() {
    for (definition, sharing, cost, expected) in [
        (LARGE, "batch=true", 3, [3, 3, 3, 12]),
        (LARGE, "batch.size=2", 1, [1, 1, 1, 2]),
        (LARGE, "batch.size=1", 1, [1; 4]),
        (LARGE, "batch=true", 0, [0; 4]),
        ("tokenBucket limit=1000 per=1h enforce=false", "batch=true", 1, [1; 4]),
    ] {
        let mut world = World::of(definition, sharing, 1);
        (0..4).for_each(|_| _ = world.take(0, ONE.cost(cost)));
        assert_eq!(world.decisions().0, expected, "{definition}, {sharing}");
    }
}

#[test]
fn requests_wait_for_a_batch_only_as_far_as_it_has_room() {
    let mut world = busy(LARGE);
    let asked = [(); 6].map(|()| world.ask(0, Mode::Attempt, ONE));
    world.wait(1_000);
    assert_eq!(asked.map(|index| world.granted_at(index)), [Some(8); 6]);
    assert_eq!((world.decisions().0, world.made("refund").len()), (vec![1, 1, 1, 4, 1, 1], 0));
}

#[test]
fn a_batch_grants_at_once_and_counts_down_until_it_has_been_kept_long_enough() {
    for definition in
        ["fixedWindow limit=1000 per=1h", "fixedWindow limit=1000 per=1h + tokenBucket limit=9000 per=1s"]
    {
        let mut world = busy(definition);
        assert_eq!(world.attempt(0, ONE).reading().remaining, 996);
        world.wait(200);
        let (now, Process { engine, limiter, .. }) = (world.now, world.process(0));
        let leases = [(); 2].map(|()| match engine.acquire(*limiter, &ONE, now).unwrap() {
            Acquired::Ready(lease) => lease,
            Acquired::Waiting(_) => panic!("{definition} gave a ticket"),
        });
        assert_eq!(leases.each_ref().map(|lease| lease.readings[0].remaining), [995, 994]);
        assert_ne!(leases[0].serial, leases[1].serial);
        world.wait(1_000);
        assert_eq!(world.times_of("refund"), [258]);
    }
}

#[test]
fn a_peek_or_a_users_own_member_is_not_passed_by_for_a_batch() {
    let mut world = busy(LARGE);
    world.take(0, ONE);
    assert_eq!((world.peek(ONE), world.made("peek").len()), (None, 1));
    let mut world = world.with_outside();
    let waiter = world.acquire(ONE);
    assert_eq!((world.lease(waiter).is_granted(), world.outside_asks), (true, 1));
    assert_eq!(world.decisions().0, [1, 1, 1, 4]);
}

#[test]
fn a_request_asks_alone_if_its_batch_is_refused_or_fails() {
    let mut world = busy("fixedWindow limit=1000 per=1h");
    world.take(1, ONE.cost(996));
    let asked = world.take(0, ONE);
    assert_eq!((world.decisions().0, world.granted_at(asked)), (vec![1, 1, 1, 4, 1], Some(12)));

    let mut world = busy(LARGE);
    world.fail();
    let asked = world.ask(0, Mode::Attempt, ONE);
    world.wait(10);
    world.attempt(0, ONE);
    assert_eq!(world.refused_at(asked), Some((8, Reason::StoreError)));
    assert_eq!(world.decisions().0, [1, 1, 1, 4, 1, 1]);
}

#[test]
fn a_paused_key_asks_for_no_batch() {
    let mut world = World::of("tokenBucket limit=1000 per=1h by=user", "batch=true", 1);
    world.pause(0, HOUR, Key::One("a"));
    (0..6).for_each(|_| _ = world.refusal(A));
    assert_eq!(world.decisions().0, [1; 6]);
}

#[test]
fn a_batch_whose_caller_has_gone_strands_nobody() {
    let mut world = busy(LARGE);
    world.network.loses_callers = true;
    let asked = [(); 2].map(|()| world.ask(0, Mode::Attempt, ONE));
    world.network.loses_callers = false;
    world.wait(3_000);
    assert_eq!(world.granted_at(asked[1]), Some(2_008));
}

#[test]
fn a_batch_that_ends_on_its_way_is_refunded_if_it_comes() {
    for is_down in [false, true] {
        let mut world = busy(LARGE);
        is_down.then(|| world.fail());
        let asked = world.ask(0, Mode::Attempt, ONE);
        world.recover();
        world.reconfigure("limit=10");
        world.wait(100);
        assert!(world.lease(asked).is_granted());
        assert_eq!(world.made("refund").len(), usize::from(!is_down));
    }
}

#[test]
fn closing_a_limiter_returns_its_batch() {
    let mut world = busy(LARGE);
    world.take(0, ONE);
    world.control(0, |engine, id, now| {
        engine.close(id, now);
        Ok(())
    });
    assert_eq!(world.times_of("refund"), [8]);
}

#[test]
fn two_shared_limiters_in_a_chain_keep_their_batches_apart() {
    let mut world =
        World::of(LARGE, "batch=true", 1).with_shared("fixedWindow limit=500 per=1h", "batch=true");
    let left = [(); 7].map(|()| world.attempt(0, ONE).readings.iter().map(|it| it.remaining).sum::<u64>());
    assert_eq!(left, [1_498, 1_496, 1_494, 1_492, 1_490, 1_488, 1_486]);
    assert_eq!(world.decisions().0, [1, 1, 1, 1, 1, 1, 4, 4]);
}

#[test]
fn a_batch_that_comes_after_its_window_is_given_back_and_the_request_asks_alone() {
    let mut world = World::of("fixedWindow limit=1000 per=1s", "batch=true", 1);
    world.wait(992);
    (0..4).for_each(|_| _ = world.take(0, ONE));
    assert_eq!((world.decisions().0, world.times_of("refund")), (vec![1, 1, 1, 4, 1], vec![1_000]));
}

#[test]
fn a_batch_that_expires_while_another_store_is_asked_grants_nothing() {
    let mut world = World::of("slidingLog limit=99 per=1h", "", 1).with_shared(LARGE, "batch=true");
    (0..4).for_each(|_| _ = world.take(0, ONE));
    world.wait(248);
    world.sent.clear();
    world.take(0, ONE);
    assert_eq!(world.made("decide").len(), 2);
}

#[test]
fn a_reset_key_takes_no_batch_until_the_store_has_said_what_it_has() {
    let mut world = World::of("tokenBucket limit=1000 per=1h by=user", "batch=true", 1);
    (0..3).for_each(|_| _ = world.take(0, A));
    world.reset(0, Key::One("a"));
    (0..2).for_each(|_| _ = world.take(0, A));
    assert_eq!(world.decisions().0, [1, 1, 1, 1, 5]);
}

#[test]
fn a_batch_serves_no_newcomer_before_one_that_waits_for_the_shard() {
    let mut world = World::of("tokenBucket limit=1000 per=1h by=user", "batch=true", 1);
    (0..4).for_each(|_| _ = world.take(0, A));
    world.fail();
    world.acquire(ONE.key(&neighbours().next().unwrap()));
    world.wait(10);
    let newcomer = world.acquire(A);
    assert_eq!(world.granted_at(newcomer), None);
}
