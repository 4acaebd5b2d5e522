//! Which attempts and peeks go to the store, and what they are told.

use paceline::Reason::{Impossible, Limited, Paused};
use paceline::store::{StoreReading, StoreReply};
use paceline::{Acquired, Key, Mode, Request, StoreError, StoreErrorKind};

use crate::rig::{A, HOUR, ONE, neighbours};
use crate::world::{MS, Process, World, plan};

#[test]
fn a_remembered_denial_answers_and_counts_an_attempt_but_no_peek_or_waiter() {
    let mut world = World::of("slidingLog limit=1 per=1h", "rememberDenials=1m", 0);
    assert_eq!(world.take_all(ONE), 1);
    world.reset(1, Key::None);
    world.wait(30_000);
    assert_eq!((world.refusal(ONE).0, world.made("decide").len()), (Limited, 2));
    assert_eq!(world.statistics().failed, 2);
    let waiter = world.acquire(ONE);
    world.wait(0);
    assert_eq!(world.granted_at(waiter), Some(30_000));

    let mut world =
        World::of("slidingLog limit=1 per=1h + slidingLog limit=9 per=1d", "rememberDenials=1m", 0);
    assert_eq!(world.take_all(ONE), 1);
    world.reset(1, Key::None);
    world.wait(30_000);
    assert_eq!(world.refusal(ONE).0, Limited);
    assert_eq!(world.peek(ONE), None);
}

#[test]
fn a_remembered_denial_gives_a_larger_cost_a_buckets_longer_wait() {
    for (kind, waits) in [("tokenBucket", [HOUR, 2 * HOUR, 4 * HOUR]), ("slidingLog", [10 * HOUR; 3])] {
        let mut world = World::of(&format!("{kind} limit=10 per=10h"), "", 0);
        world.take(1, ONE.cost(10));
        assert_eq!([1, 2, 4].map(|cost| world.refusal(ONE.cost(cost)).1.unwrap()), waits);
        assert_eq!(world.made("decide").len(), 1);
    }
}

#[test]
fn a_smaller_grant_leaves_the_denial_of_a_larger_cost() {
    let mut world = World::of("slidingLog limit=5 per=1h", "", 0);
    world.take(1, ONE.cost(2));
    world.refusal(ONE.cost(4));
    world.take(0, ONE);
    world.refusal(ONE.cost(4));
    assert_eq!(world.decisions().0, [4, 1]);
}

#[test]
fn no_denial_is_remembered_for_a_slot_a_pause_or_a_key_that_has_no_figures_yet() {
    let mut world = World::of("concurrency limit=1", "", 0);
    let held = world.take(1, ONE);
    world.refusal(ONE);
    world.release(held);
    world.take(0, ONE);

    let mut world = World::of("slidingLog limit=1 per=1h by=user", "", 0);
    world.pause(1, HOUR, Key::One("a"));
    assert_eq!(world.refusal(A), (Paused, Some(HOUR)));
    world.resume(1, Key::One("a"));
    world.take(0, A);

    let mut world = World::of("slidingLog limit=1 per=1h + slidingLog limit=5 per=1d by=user", "", 0);
    world.take(1, A);
    world.refusal(ONE.key("b"));
    assert_eq!(world.attempt(0, A).readings[1].remaining, 4);
}

#[test]
fn a_pause_that_has_become_known_is_the_reason_in_place_of_a_remembered_denial() {
    let mut world = World::of("slidingLog limit=1 per=1h by=user", "", 0);
    assert_eq!(world.take_all(A), 1);
    world.pause(1, 500, Key::None);
    assert_eq!(world.refusal(ONE.key(&neighbours().next().unwrap())).0, Paused);
    assert_eq!(world.refusal(A).0, Paused);
    world.wait(500);
    let calls = world.calls.len();
    assert_eq!((world.refusal(A.cost(0)).0, world.calls.len()), (Limited, calls));
}

#[test]
fn a_peek_charges_counts_and_reserves_nothing() {
    let mut world = World::of("slidingLog limit=1 per=1h", "", 5)
        .with_local("slidingLog limit=1 per=1h by=user keys.max=1 keys.whenFull=evict");
    let process = world.process(0);
    process.engine.watch(process.limiter, true).unwrap();
    assert_eq!([world.peek(A), world.peek(A)], [None; 2]);
    assert_eq!(world.process(0).engine.next_event(), None);
    world.ask(0, Mode::Peek, A);
    let waiter = world.acquire(A);
    world.wait(10);
    assert_eq!(world.granted_at(waiter), Some(50));
    assert_eq!(world.peek(ONE.key("b")), Some(Limited));
    let statistics = world.statistics();
    assert_eq!((statistics.succeeded, statistics.failed, statistics.evicted), (2, 0, 0));
}

#[test]
fn a_granted_peek_holds_up_no_waiter() {
    let mut world = World::of("slidingLog limit=1 per=1h", "", 0);
    assert_eq!(world.peek(ONE), None);
    let waiter = world.acquire(ONE);
    world.wait(0);
    assert_eq!(world.granted_at(waiter), Some(0));
}

#[test]
fn a_request_that_is_with_the_store_keeps_its_permits_in_memory() {
    let mut world = World::of("slidingLog limit=9 per=1h", "", 5).with_local("concurrency limit=1");
    let [first, second] = [(); 2].map(|()| world.ask(0, Mode::Attempt, ONE));
    world.wait(10);
    assert_eq!((world.granted_at(first), world.refused_at(second)), (Some(10), Some((0, Limited))));
}

#[test]
fn a_cost_that_seems_impossible_only_reads_the_store() {
    let mut world = World::of("slidingLog limit=5 per=1h by=user", "", 5)
        .with_local("slidingLog limit=9 per=1h by=user keys.max=1 keys.whenFull=deny")
        .with_outside();
    let asked = [A.cost(9), A, ONE.key("b").cost(9)].map(|request| world.ask(0, Mode::Attempt, request));
    world.wait(20);
    assert_eq!(
        asked.map(|index| world.refused_at(index)),
        [Some((10, Impossible)), None, Some((10, Impossible))]
    );
    assert_eq!((world.granted_at(asked[1]), world.outside_asks), (Some(10), 1));
    assert_eq!(world.calls, ["statistics", "decide", "statistics"]);

    // With plans it must also make its plan the key's.
    let mut world = World::of("slidingLog limit=5 per=1h", "", 0);
    assert_eq!(world.refusal(ONE.cost(4).plan(&plan(&[("limit", "3")]))).0, Impossible);
    assert_eq!(world.calls, ["decide"]);
}

#[test]
fn an_override_lets_a_cost_that_seemed_impossible_go_on_through_the_other_members() {
    let overridden = || {
        let mut world = World::of("slidingLog limit=5 per=1h", "", 0);
        world.control(1, |engine, id, now| {
            engine.set_override(id, &plan(&[("limit", "50")]), Key::None, None, now)
        });
        world.wait(0);
        world
    };
    assert_eq!(overridden().peek(ONE.cost(9)), None);

    let mut world = overridden().with_local("tokenBucket limit=9 per=1s").with_outside();
    let (now, process) = (world.now, world.process(0));
    process.engine.adjust(process.limiter, -9, Key::None, now).unwrap();
    let waiter = world.acquire(ONE.cost(9));
    world.wait(2_000);
    assert_eq!((world.granted_at(waiter), world.outside_asks), (Some(1_000), 1));

    let mut world = overridden().with_outside();
    let waiter = world.acquire(ONE.cost(9));
    world.wait(0);
    assert_eq!((world.granted_at(waiter), world.outside_asks), (Some(0), 1));
}

#[test]
fn a_dry_run_finds_no_cost_impossible_and_no_other_unit_is_held_to_a_spent_limit() {
    let mut world = World::of("slidingLog limit=1 per=1h enforce=false + slidingLog limit=9 per=1h", "", 0);
    assert!(world.attempt(0, ONE.cost(3)).readings[0].would_deny);

    let mut world =
        World::of("slidingLog limit=1 per=1h unit=images + slidingLog limit=9 per=1h unit=tokens", "", 0);
    assert_eq!(world.take_all(ONE.units(&[("images", 1)])), 1);
    world.take(0, ONE.units(&[("tokens", 5)]));
}

#[test]
fn a_refusal_by_a_second_store_reads_as_if_the_first_had_charged_nothing() {
    for spent in [0, 2] {
        let first = "slidingLog limit=9 per=1h + slidingLog limit=3 per=1d enforce=false";
        let mut world = World::of(first, "", 1).with_shared("slidingLog limit=4 per=1m", "");
        world.take(0, ONE.cost(4));
        world.reset(0, Key::None);
        world.take(1, ONE.cost(spent));
        let lease = world.attempt(0, ONE.cost(3));
        let figures: Vec<_> =
            lease.readings.iter().map(|it| (it.remaining, it.used, it.reset > Some(0))).collect();
        assert_eq!(figures, [(9 - spent, spent, spent > 0), (3 - spent, spent, spent > 0), (0, 4, true)]);
        assert_eq!(lease.reading().limit, 4);
        world.wait(10);
        assert_eq!(world.attempt(1, ONE).readings[0].used, spent + 1);
    }
}

#[test]
fn a_round_trip_is_a_wait_only_beside_a_users_own_member() {
    let mut world = World::of("slidingLog limit=9 per=1h", "", 5).with_outside();
    let waiter = world.acquire(ONE);
    world.wait(10);
    assert_eq!(world.lease(waiter).waited, 10 * MS);
}

#[test]
fn windows_in_a_store_follow_the_zone_of_the_definition_or_the_plan() {
    // A zone is half an hour east for each letter. The clock starts at 8:00.
    let reset = |world: &mut World, request: Request| world.attempt(0, request).reading().reset.unwrap() / MS;
    let mut world = World::of("fixedWindow limit=9 per=1d timeZone=A/Bc by=user", "", 0);
    assert_eq!(reset(&mut world, A), 14 * HOUR);
    assert_eq!(reset(&mut world, ONE.key("b").plan(&plan(&[("timeZone", "A/Bcde")]))), 13 * HOUR);
    assert_eq!(reset(&mut world, ONE.key("c").plan(&plan(&[("limit", "5")]))), 14 * HOUR);
    assert_eq!(world.made("decide")[2].1.plans[0].as_ref().unwrap().zone, None);
    world.take(0, ONE.key("d").plan(&plan(&[("per", "60mo")])));
    assert!(world.made("decide")[3].1.plans[0].as_ref().unwrap().zone.is_some());
}

#[test]
fn a_reading_says_whether_some_key_has_had_another_period() {
    let has_other_periods = |world: &mut World| world.attempt(0, A).reading().has_other_periods;
    for (numbers, expected) in
        [([("limit", "5"), ("per", "1h")], false), ([("limit", "5"), ("per", "1d")], true)]
    {
        let (plan, b) = (plan(&numbers), Key::One("b"));
        let mut worlds = [(); 3].map(|()| World::of("slidingLog limit=9 per=1h by=user", "", 0));
        worlds[0].take(0, ONE.key("b").plan(&plan));
        worlds[1].control(0, |engine, id, now| engine.set_override(id, &plan, b, None, now));
        worlds[2].control(1, |engine, id, now| engine.set_override(id, &plan, b, None, now));
        worlds[2].take(0, ONE.key("b"));
        assert_eq!(worlds.each_mut().map(has_other_periods), [expected; 3]);
    }
}

#[test]
fn a_cost_that_seems_impossible_gets_a_key_in_memory_only_if_there_is_room() {
    let mut world = World::of("slidingLog limit=5 per=1h", "", 0)
        .with_local("slidingLog limit=20 per=1h by=user keys.max=1 keys.whenFull=deny");
    world.control(1, |engine, id, now| {
        engine.set_override(id, &plan(&[("limit", "50")]), Key::None, None, now)
    });
    assert_eq!(world.attempt(0, A.cost(9)).readings[1].remaining, 11);
    let asked = world.ask(0, Mode::Attempt, ONE.key("b").cost(99));
    assert_eq!((world.statistics().keys, world.statistics().evicted), (1, 0));
    world.wait(0);
    assert_eq!(world.refused_at(asked), Some((0, Impossible)));
}

#[test]
fn a_peek_does_not_ask_a_users_own_member() {
    let mut world = World::of("slidingLog limit=5 per=1h", "", 0).with_outside();
    world.control(1, |engine, id, now| {
        engine.set_override(id, &plan(&[("limit", "50")]), Key::None, None, now)
    });
    assert_eq!((world.peek(ONE.cost(9)), world.outside_asks), (None, 0));
}

#[test]
fn one_of_many_attempts_tries_an_overloaded_store() {
    let mut world = World::of("slidingLog limit=9 per=1h", "", 1);
    world.network.failure = Some((StoreError::new(StoreErrorKind::Overloaded, "busy"), None));
    world.refusal(ONE);
    world.wait(250);
    (0..5).for_each(|_| _ = world.ask(0, Mode::Attempt, ONE));
    assert_eq!(world.times_of("decide"), [0, 251]);
}

#[test]
fn a_denial_is_answered_from_memory_again_as_a_keys_pause_ends() {
    let mut world = World::of("slidingLog limit=1 per=1h + slidingLog limit=9 per=1d by=user", "", 0);
    assert_eq!(world.take_all(A), 1);
    world.pause(0, 500, Key::One("a"));
    world.wait(500);
    assert_eq!((world.refusal(A).0, world.times_of("decide")), (Limited, vec![0, 0]));
}

#[test]
fn cancelling_a_peek_that_has_its_answer_gives_nothing_back() {
    let mut world = World::of("slidingLog limit=9 per=1h", "", 0).with_local("slidingLog limit=9 per=1h");
    let (now, Process { engine, limiter, .. }) = (world.now, world.process(0));
    engine.adjust(*limiter, -5, Key::None, now).unwrap();
    let Ok(Acquired::Waiting(ticket)) = engine.request(*limiter, &ONE, Mode::Peek, now) else {
        panic!("no ticket")
    };
    let call = engine.store_call_for(ticket.id(), now).unwrap();
    let readings = vec![Some(StoreReading { remaining: 9, ..StoreReading::default() })];
    engine.store_reply(
        call,
        Ok(StoreReply { grant: Some("1".into()), readings, ..StoreReply::default() }),
        now,
    );
    engine.cancel(&ticket, now);
    assert_eq!(world.statistics().available, 4);
}

#[test]
fn a_peeks_plan_does_not_stay_with_a_member_in_memory() {
    let mut world = World::of("slidingLog limit=9 per=1h", "", 0)
        .with_local("slidingLog limit=1 per=1h by=user name=own");
    assert_eq!(world.peek(A.cost(5).plan(&plan(&[("own", "5")]))), None);
    assert_eq!(world.statistics().available, 1);
}

#[test]
fn a_cost_that_seemed_impossible_starts_a_bucket_in_memory_that_begins_empty() {
    let mut world =
        World::of("slidingLog limit=5 per=1h", "", 0).with_local("tokenBucket limit=9 per=1s initial=0");
    world.control(1, |engine, id, now| {
        engine.set_override(id, &plan(&[("limit", "50")]), Key::None, None, now)
    });
    let waiter = world.acquire(ONE.cost(9));
    world.wait(2_000);
    assert_eq!(world.granted_at(waiter), Some(1_000));
}
