//! Calls that change or read a shared limiter, and what this process forgets for them.

use paceline::Reason::{Limited, Paused, Timeout};
use paceline::store::StoreKey;
use paceline::{Cost, Key, StoreErrorKind};

use crate::rig::{A, HOUR, ONE};
use crate::world::{MS, START, World, plan};

const KEY: Key = Key::One("a");
const TWO_LOGS: &str =
    "slidingLog limit=9 per=1d by=user name=day + slidingLog limit=2 per=1h by=user name=hour";

type Change = fn(&mut World);

fn reset_member(world: &mut World, name: &str) {
    world.control(0, |engine, id, _| {
        engine.with_member(id, Some(name), |engine, id| engine.reset(id, Key::None))
    });
}

fn settle(world: &mut World, real: u64) {
    world.act(1, |lease, engine, now| lease.settle(engine, Cost::Permits(real), now).unwrap());
}

/// Makes a change while a waiter is refused. Returns when that is granted, and how often it has asked.
fn after(definition: &str, change: Change) -> (Option<u64>, usize) {
    let mut world = World::of(definition, "", 0);
    world.take(0, ONE.key("first"));
    world.take(0, A.cost(2));
    let waiter = world.acquire(A);
    world.wait(100);
    world.sent.clear();
    change(&mut world);
    world.wait(100);
    (world.granted_at(waiter), world.made("decide").len())
}

#[test]
fn a_change_that_frees_permits_wakes_the_waiter_at_once() {
    let changes: [Change; 6] = [
        |world| settle(world, 1),
        |world| world.control(0, |engine, id, now| engine.adjust(id, 1, KEY, now)),
        |world| world.reset(0, KEY),
        |world| world.reset(0, Key::One(&StoreKey::new("a", false).stored)),
        |world| world.reset(0, Key::None),
        |world| reset_member(world, "hour"),
    ];
    assert_eq!(changes.map(|change| after(TWO_LOGS, change)), [(Some(100), 1); 6]);
}

#[test]
fn a_change_that_frees_none_of_its_permits_leaves_the_waiter_alone() {
    let changes: [Change; 3] =
        [|world| settle(world, 2), |world| reset_member(world, "day"), |world| world.resume(0, Key::None)];
    assert_eq!(changes.map(|change| after(TWO_LOGS, change)), [(None, 0); 3]);
    assert_eq!(after(&format!("{TWO_LOGS} + concurrency limit=9"), |world| world.release(1)), (None, 0));
}

#[test]
fn the_end_of_a_keys_pause_wakes_its_waiter_at_once() {
    let changes: [Change; 3] = [
        |world| world.resume(0, KEY),
        |world| world.resume(0, Key::One(&StoreKey::new("a", false).stored)),
        |world| world.reset(0, Key::None),
    ];
    for change in changes {
        let mut world = World::of(TWO_LOGS, "", 0);
        world.pause(0, HOUR, KEY);
        let waiter = world.acquire(A);
        world.wait(100);
        change(&mut world);
        assert_eq!(world.granted_at(waiter), Some(100));
    }
}

#[test]
fn a_keys_pause_holds_its_reserved_turn_and_no_other_keys() {
    let mut world = World::of("slidingLog limit=1 per=1s by=user", "", 40);
    let waiters = ["a", "a", "b", "b"].map(|key| world.acquire(ONE.key(key)));
    world.wait(1_010);
    world.pause(0, 5_000, KEY);
    world.wait(9_000);
    assert_eq!(world.granted_at(waiters[3]), Some(1_080));
    assert!(world.granted_at(waiters[1]) >= Some(6_010), "{:?}", world.granted_at(waiters[1]));
}

#[test]
fn a_waiter_asks_about_this_processs_pause_of_its_key_after_a_second() {
    let mut world = World::of("slidingLog limit=1 per=100ms by=user", "", 0);
    world.take(0, A);
    let waiter = world.acquire(A);
    world.pause(0, 5_000, KEY);
    world.resume(1, KEY);
    world.wait(5_000);
    assert_eq!(world.granted_at(waiter), Some(1_000));
}

#[test]
fn a_ban_refuses_waiters_until_a_probe_or_resume_ends_it() {
    let changes: [Change; 2] = [
        |world| {
            world.wait(300_000);
            assert_eq!(world.take_all(ONE), 1);
            world.sync(Key::None, &[]);
        },
        |world| world.resume(0, Key::None),
    ];
    for change in changes {
        let mut world =
            World::of("slidingLog limit=90 per=1s + slidingLog limit=90 per=1m", "onError=local", 0);
        world.sync(Key::None, &[("retry-after", "3600")]);
        let waiter = world.acquire(ONE);
        world.wait(0);
        assert_eq!(world.refused_at(waiter), Some((0, Paused)));
        // The answer to a call from before the ban is no probe's.
        world.sync(Key::None, &[]);
        assert_eq!(world.refusal(ONE).0, Paused);
        change(&mut world);
        // The local copy heeds every pause that this process knows of.
        world.fail();
        world.take(0, ONE);
        world.recover();
        world.take(1, ONE);
        world.take(1, ONE);
    }
}

#[test]
fn a_response_lifts_nothing_unless_it_answers_a_probe() {
    let mut world = World::of("slidingLog limit=1 per=1h", "", 0);
    assert_eq!(world.take_all(ONE), 1);
    world.sync(Key::None, &[]);
    assert_eq!(world.made("sync").len(), 0);

    let mut world = World::of("slidingLog limit=9 per=1h by=user", "onError=local", 0);
    world.pause(0, 5_000, KEY);
    world.sync(KEY, &[("ratelimit-remaining", "5")]);
    world.fail();
    assert_eq!(world.refusal(A).0, Paused);
}

#[test]
fn a_servers_figure_holds_back_larger_costs_only() {
    let mut world = World::of("slidingLog limit=100 per=1h", "", 0);
    world.sync(Key::None, &[("ratelimit-remaining", "2"), ("ratelimit-reset", "60")]);
    assert_eq!(world.refusal(ONE.cost(3)), (Paused, Some(60_000)));
    assert_eq!(world.attempt(1, ONE).reading().remaining, 1);
}

#[test]
fn statistics_come_from_the_store_for_the_key_and_its_plan() {
    let mut world = World::of(
        "slidingLog limit=9 per=1h by=user name=rate + slidingLog limit=3 per=1d enforce=false",
        "",
        0,
    );
    world.take(1, A.cost(2));
    for (plan, available) in [(None, 7), (Some(plan(&[("rate", "50")])), 48)] {
        world.control(0, |engine, id, now| engine.ask_store_for_available(id, KEY, plan.as_ref(), now));
        world.wait(0);
        assert_eq!((world.heard.available, world.heard.standings.len()), (available, 2));
    }
}

#[test]
fn without_the_store_what_is_available_goes_by_on_error() {
    for (on_error, available) in [("deny", 0), ("allow", 9), ("local", 7)] {
        let mut world = World::of("slidingLog limit=9 per=1h by=user", &format!("onError={on_error}"), 0);
        world.take(0, A.cost(2));
        world.fail();
        world.control(0, |engine, id, now| engine.ask_store_for_available(id, KEY, None, now));
        world.wait(0);
        let error = world.heard.error.map(|error| error.kind);
        assert_eq!((world.heard.available, error), (available, Some(StoreErrorKind::Failed)));
    }
}

#[test]
fn the_store_lists_keys_and_overrides_and_says_what_was_adjusted() {
    let mut world = World::of(TWO_LOGS, "readableKeys=true", 0);
    world.take(1, A);
    world.control(0, |engine, id, _| engine.ask_store_for_keys(id));
    world.wait(0);
    assert_eq!(world.heard.keys, ["a"]);

    let lifted = plan(&[("hour", "5")]);
    world.control(1, |engine, id, now| engine.set_override(id, &lifted, KEY, Some(HOUR * MS), now));
    world.control(0, |engine, id, _| engine.ask_store_for_overrides(id));
    world.wait(0);
    let listed: Vec<_> = world.heard.overrides.iter().map(|it| (it.key.as_deref(), &it.plan)).collect();
    assert_eq!(listed, [(Some("a"), &lifted)]);

    for (delta, given) in [(-4, -4), (9, 5)] {
        world.control(0, |engine, id, now| engine.adjust(id, delta, KEY, now));
        world.wait(0);
        assert_eq!(world.heard.given, Some(given));
    }
}

#[test]
fn a_refund_leaves_a_keys_pause_and_a_resume_its_usage() {
    let mut world = World::of("slidingLog limit=3 per=1h by=user", "onError=local", 0);
    let lease = world.take(0, A);
    world.take(0, A.cost(2));
    world.pause(0, 5_000, KEY);
    world.refund(lease);
    world.wait(0);
    world.fail();
    assert_eq!(world.refusal(A).0, Paused);

    let mut world = World::of("slidingLog limit=3 per=1h by=user", "onError=local", 0);
    world.take(0, A.cost(3));
    world.resume(0, KEY);
    world.fail();
    assert_eq!(world.refusal(A).0, Limited);
}

#[test]
fn what_the_store_has_said_times_a_newcomer_out_only_if_it_concerns_its_cost() {
    let changes: [(Change, _); 3] = [
        (|world| world.sync(KEY, &[("ratelimit-remaining", "2"), ("ratelimit-reset", "60")]), None),
        (|world| world.pause(1, 60_000, KEY), Some((0, Timeout))),
        (|world| _ = world.take(1, A.cost(99)), None),
    ];
    for (change, refusal) in changes {
        let mut world =
            World::of("slidingLog limit=101 per=1h by=user", "", 0).with_local("concurrency limit=4");
        world.take(0, A);
        change(&mut world);
        world.refusal(A.cost(3));
        let process = world.process(0);
        process.engine.pause(process.limiter, MS, Key::None, START).unwrap();
        let waiter = world.acquire(A.timeout(500 * MS));
        world.wait(1);
        assert_eq!(world.refused_at(waiter), refusal);
    }
}

#[test]
fn a_servers_figure_leaves_what_the_line_knows() {
    let mut world = World::of("slidingLog limit=1 per=1m by=user", "", 0);
    world.take(0, A);
    world.acquire(A);
    world.sync(KEY, &[("ratelimit-remaining", "5")]);
    let waiter = world.acquire(A.timeout(500 * MS));
    assert_eq!(world.refused_at(waiter), Some((0, Timeout)));
}
