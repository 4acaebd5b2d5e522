//! Remembered denials, and what is answered while the store fails.

use paceline::store::shard_of;
use paceline::{Key, Kind, Mode, Options, Reason, Request, StoreError, StoreErrorKind};

use crate::world::{MS, Network, SECOND, SHARDS, World, rate};

fn per_user(kind: Kind, limit: u64) -> [(Kind, Options); 1] {
    [(kind, rate(limit, "1h").with("by", "user"))]
}

fn fail(world: &mut World, kind: StoreErrorKind, shard: Option<u32>) {
    world.network.failure = Some((StoreError::new(kind, "down"), shard));
}

fn reason(world: &mut World, process: usize, key: &str, cost: u64) -> Option<Reason> {
    world.attempt(process, Request::new().key(key).cost(cost)).status.reason()
}

#[test]
fn a_denial_is_remembered_for_that_key_and_cost_for_a_second() {
    let mut world = World::new(1, Network::default());
    let [here, there] = [(); 2].map(|()| world.start(&per_user(Kind::SlidingLog, 5), Options::new()));
    assert_eq!(
        [4, 2, 2, 3].map(|cost| reason(&mut world, here, "a", cost).is_none()),
        [true, false, false, false]
    );
    assert_eq!(world.calls.len(), 2);
    assert_eq!([("a", 1), ("b", 2)].map(|(key, cost)| reason(&mut world, here, key, cost)), [None; 2]);

    assert_eq!(reason(&mut world, here, "a", 1), Some(Reason::Limited));
    world.control(there, |engine, id, _| engine.reset(id, Key::One("a")));
    world.pass(999 * MS);
    assert_eq!(world.attempt(here, Request::new().key("a")).retry_after, Some(3_600 * SECOND - 999 * MS));
    world.pass(MS);
    assert_eq!(reason(&mut world, here, "a", 1), None);
}

#[test]
fn this_processs_own_changes_forget_a_denial() {
    type Change = fn(&mut World);
    let changes: [Change; 5] = [
        |world| world.act(0, |lease, engine, now| lease.refund(engine, now)),
        |world| world.control(0, |engine, id, _| engine.reset(id, Key::One("a"))),
        |world| world.control(0, |engine, id, _| engine.reset(id, Key::None)),
        |world| world.control(0, |engine, id, now| engine.adjust(id, 1, Key::One("a"), now).map(drop)),
        |world| {
            world.control(0, |engine, id, now| engine.reconfigure(id, &Options::new().with("limit", 2), now))
        },
    ];
    for change in changes {
        let mut world = World::new(1, Network { delay: MS, ..Network::default() });
        world.start(&per_user(Kind::FixedWindow, 1), Options::new());
        assert_eq!([(); 2].map(|()| reason(&mut world, 0, "a", 1)), [None, Some(Reason::Limited)]);
        change(&mut world);
        assert_eq!(reason(&mut world, 0, "a", 1), None);
    }
}

#[test]
fn with_nothing_remembered_each_attempt_asks_the_store() {
    let mut world = World::new(1, Network::default());
    world.start(&per_user(Kind::TokenBucket, 1), Options::new().with("rememberDenials", false));
    (0..5).for_each(|_| _ = reason(&mut world, 0, "a", 1));
    assert_eq!(world.calls.len(), 5);
}

#[test]
fn by_default_attempts_are_denied_and_waiters_wait_unless_no_retry_can_help() {
    for (kind, expected) in
        [(StoreErrorKind::Failed, None), (StoreErrorKind::Unusable, Some(Reason::StoreError))]
    {
        let mut world = World::new(1, Network::default());
        world.start(&per_user(Kind::TokenBucket, 1_000), Options::new());
        fail(&mut world, kind, None);
        let denied = world.attempt(0, Request::new().key("a"));
        assert_eq!(
            (denied.status.reason(), denied.store_error().map(|it| it.kind)),
            (Some(Reason::StoreError), Some(kind))
        );
        let waiters = [(); 100].map(|()| world.ask(0, Mode::Acquire, Request::new().key("a")));
        world.pass(10 * SECOND);
        assert!(world.calls.len() <= 101, "{} calls", world.calls.len());
        world.network.failure = None;
        world.pass(250 * MS);
        assert_eq!(waiters.map(|index| world.lease(index).status.reason()), [expected; 100]);
        assert_eq!(world.lease(waiters[0]).store_error().is_some(), expected.is_some());
    }
}

#[test]
fn the_local_copy_starts_from_the_stores_last_answers() {
    for kind in
        [Kind::TokenBucket, Kind::FixedWindow, Kind::SlidingLog, Kind::SlidingCounter, Kind::SegmentedWindow]
    {
        let mut world = World::new(1, Network::default());
        world.start(&per_user(kind, 10), Options::new().with("onError", "local"));
        assert_eq!(
            [("spent", 10), ("half", 6)].map(|(key, cost)| reason(&mut world, 0, key, cost)),
            [None; 2]
        );
        world.pass(5 * SECOND);
        fail(&mut world, StoreErrorKind::Failed, None);
        let granted = |world: &mut World, key| (0..20).filter(|_| reason(world, 0, key, 1).is_none()).count();
        assert_eq!(["spent", "half", "new"].map(|key| granted(&mut world, key)), [0, 4, 10], "{kind:?}");
        assert_eq!(reason(&mut world, 0, "spent", 1), Some(Reason::Limited));
        world.pass(7_200 * SECOND);
        assert_eq!(granted(&mut world, "spent"), 10, "{kind:?}");
    }
}

#[test]
fn an_overloaded_shard_is_left_alone_and_holds_up_no_other() {
    let mut world = World::new(1, Network::default());
    world.start(&per_user(Kind::TokenBucket, 1_000_000), Options::new());
    let flooded = shard_of("a", SHARDS);
    let other = ["b", "c", "d"].into_iter().find(|key| shard_of(key, SHARDS) != flooded).unwrap();
    fail(&mut world, StoreErrorKind::Overloaded, Some(flooded));
    let waiter = world.ask(0, Mode::Acquire, Request::new().key("a"));
    for _ in 0..1_000 {
        assert_eq!(reason(&mut world, 0, "a", 1), Some(Reason::StoreError));
        let passing = world.ask(0, Mode::Acquire, Request::new().key(other));
        world.pass(10 * MS);
        assert_eq!(world.lease(passing).waited, 0);
    }
    assert!(world.calls.len() <= 1_008, "{} calls", world.calls.len());
    world.network.failure = None;
    world.pass(4 * SECOND);
    assert!(world.granted_at(waiter).is_some());
}

#[test]
fn refunding_a_probe_frees_no_one_elses_slot() {
    let mut world = World::new(1, Network::default());
    world.start(
        &[(Kind::FixedWindow, rate(9, "1h")), (Kind::Concurrency, Options::new().with("limit", 1))],
        Options::new(),
    );
    assert!([0, 1].into_iter().all(|cost| world.attempt(0, Request::new().cost(cost)).is_granted()));
    world.act(0, |lease, engine, now| lease.refund(engine, now));
    assert!(!world.attempt(0, Request::new()).is_granted());
}

#[test]
fn a_release_that_failed_is_sent_again_once_the_store_answers() {
    let mut world = World::new(1, Network::default());
    let slot = [(Kind::Concurrency, Options::new().with("limit", 1).with("by", "user"))];
    let [here, there] = [(); 2].map(|()| world.start(&slot, Options::new()));
    assert_eq!(reason(&mut world, here, "a", 1), None);
    fail(&mut world, StoreErrorKind::Failed, None);
    world.act(0, |lease, engine, now| lease.release(engine, now));
    world.pass(SECOND);
    world.network.failure = None;
    assert_eq!(reason(&mut world, there, "a", 1), Some(Reason::Limited));
    assert_eq!(reason(&mut world, here, "a", 1), Some(Reason::Limited));
    world.pass(SECOND);
    assert_eq!(reason(&mut world, there, "a", 1), None);
}

#[test]
fn the_local_copy_frees_the_stores_slots_that_this_process_releases() {
    for is_copied_first in [false, true] {
        let mut world = World::new(1, Network::default());
        let slots = [(Kind::Concurrency, Options::new().with("limit", 3).with("by", "user"))];
        let [here, there] = [(); 2].map(|()| world.start(&slots, Options::new().with("onError", "local")));
        assert_eq!([there, here, here].map(|process| reason(&mut world, process, "a", 1)), [None; 3]);
        fail(&mut world, StoreErrorKind::Failed, None);
        if is_copied_first {
            assert_eq!(reason(&mut world, here, "a", 1), Some(Reason::Limited));
        }
        for index in [1, 2] {
            world.act(index, |lease, engine, now| lease.release(engine, now));
        }
        world.pass(SECOND);
        for _ in 0..3 {
            let asked = [(); 3].map(|()| world.ask(here, Mode::Attempt, Request::new().key("a")));
            world.pass(SECOND);
            assert_eq!(asked.map(|index| world.lease(index).is_granted()), [true, true, false]);
            for index in asked {
                world.act(index, |lease, engine, now| lease.release(engine, now));
            }
        }
    }
}

#[test]
fn the_local_copy_knows_of_a_debt_from_settle() {
    let mut world = World::new(1, Network::default());
    world.start(&per_user(Kind::FixedWindow, 10), Options::new().with("onError", "local"));
    assert_eq!(reason(&mut world, 0, "a", 1), None);
    world.act(0, |lease, engine, now| lease.settle(engine, paceline::Cost::Permits(10), now).unwrap());
    world.pass(SECOND);
    fail(&mut world, StoreErrorKind::Failed, None);
    assert_eq!(reason(&mut world, 0, "a", 1), Some(Reason::Limited));
}

#[test]
fn probes_of_a_store_that_times_out_do_not_slow_the_local_copys_waiters() {
    let mut world = World::new(1, Network::default());
    world.start(&[(Kind::LeakyBucket, rate(20, "1s"))], Options::new().with("onError", "local"));
    world.network = Network { losses: 100, ..Network::default() };
    let waiters: Vec<_> = (0..200).map(|_| world.ask(0, Mode::Acquire, Request::new())).collect();
    world.pass(6 * SECOND);
    let granted = waiters.iter().filter(|&&index| world.granted_at(index).is_some()).count();
    assert!((98..=101).contains(&granted), "{granted}");
    world.network = Network::default();
    world.pass(6 * SECOND);
    assert_eq!(world.lease(waiters[199]).store_error(), None);
}
