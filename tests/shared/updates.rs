//! A whole new definition for a shared limiter, while it has waiters, leases, batches and calls under way.

use paceline::store::shard_of;
use paceline::{Key, Kind, Mode, Options, Reason, Request, StoreError, StoreErrorKind};

use crate::world::{MS, Network, SECOND, SHARDS, World, rate};

const ONE: Request = Request::new();
const SLOTS: &str = r#"{"policy":"concurrency","limit":2}"#;

fn log(limit: u64, per: &str) -> String {
    format!(r#"{{"policy":"sliding-log","limit":{limit},"per":"{per}"}}"#)
}

fn chain(members: &[&str]) -> String {
    format!(r#"{{"chain":[{}]}}"#, members.join(","))
}

fn keyed(member: &str) -> String {
    member.replace('}', r#","by":"user"}"#)
}

fn update(world: &mut World, process: usize, json: &str) {
    world.control(process, |engine, id, now| engine.update(id, json, now));
}

fn start(delay: u64, member: (Kind, Options), sharing: Options) -> World {
    let mut world = World::new(0, Network { delay, ..Network::default() });
    world.start(&[member], sharing);
    world
}

fn left(world: &mut World, request: Request) -> Vec<u64> {
    let lease = world.attempt(0, request);
    assert_eq!(lease.status.reason(), None);
    lease.readings.iter().map(|reading| reading.remaining).collect()
}

#[test]
fn the_store_can_check_a_definition_before_it_applies() {
    let mut world = start(0, (Kind::SlidingLog, rate(5, "1h")), Options::new());
    let (id, json) = (world.process(0).shared, chain(&[SLOTS, &log(4, "1h")]));
    let engine = &mut world.process(0).engine;
    let (member, checked) =
        (engine.store_member(id).unwrap(), engine.shared_definition_from(id, &json).unwrap());
    assert_eq!(engine.definition(id).unwrap(), log(5, "1h"));
    let error = engine.update(id, &chain(&[SLOTS, r#"{"policy":"circuit-breaker"}"#]), 0).unwrap_err();
    assert!(error.message().starts_with("chain[1]: only rate and concurrency"), "{error}");
    assert_eq!(left(&mut world, ONE), [4]);
    update(&mut world, 0, &json);
    assert_eq!(left(&mut world, ONE), [1, 2]);
    let engine = &mut world.process(0).engine;
    assert_eq!(engine.shared_definition(id, &Options::new()).unwrap(), checked);
    assert_eq!((engine.store_member(id).unwrap(), engine.definition(id).unwrap()), (member, json));
}

#[test]
fn a_request_that_is_with_the_store_is_charged_once_to_every_member() {
    let mut world = start(10 * MS, (Kind::SlidingLog, rate(1, "1h")), Options::new());
    let asked = world.ask(0, Mode::Attempt, ONE);
    update(&mut world, 0, &chain(&[SLOTS, &log(1, "1h")]));
    world.pass(SECOND);
    let lease = world.lease(asked);
    assert_eq!((lease.is_granted(), lease.readings[0].remaining, lease.readings[1].remaining), (true, 1, 0));
}

#[test]
fn a_lease_from_before_gives_its_slot_back_and_refunds_no_new_member() {
    let mut world = start(0, (Kind::Concurrency, Options::new().with("limit", 2)), Options::new());
    let old = world.ask(0, Mode::Attempt, ONE);
    world.pass(MS);
    update(&mut world, 0, &chain(&[&log(9, "1h"), SLOTS]));
    assert_eq!(left(&mut world, ONE), [8, 0]);
    world.act(old, |lease, engine, now| lease.refund(engine, now));
    assert_eq!(left(&mut world, ONE), [7, 0]);
}

#[test]
fn batches_go_back_to_the_store() {
    let mut world = start(0, (Kind::FixedWindow, rate(1_000, "1d")), Options::new().with("batch", true));
    (0..30).for_each(|_| _ = left(&mut world, ONE));
    assert!(world.calls.len() < 15, "no batch was taken");
    let window = r#"{"policy":"fixed-window","limit":1000,"per":"1d"}"#;
    let refused = world.process(0).shared;
    assert!(world.process(0).engine.update(refused, SLOTS, 0).unwrap_err().message().contains("batch"));
    update(&mut world, 0, &chain(&[&window.replace("fixed-window", "token-bucket"), window]));
    assert_eq!(left(&mut world, ONE), [999, 969]);
}

#[test]
fn the_local_copy_keeps_its_usage_and_gains_the_new_members() {
    let mut world = start(0, (Kind::SlidingLog, rate(5, "1h")), Options::new().with("onError", "local"));
    world.network.failure = Some((StoreError::new(StoreErrorKind::Overloaded, "busy"), None));
    assert_eq!(left(&mut world, ONE), [4]);
    update(&mut world, 0, &chain(&[SLOTS, &log(4, "1h")]));
    assert_eq!(left(&mut world, ONE), [1, 2]);
    assert_eq!(left(&mut world, ONE), [0, 1]);
    assert_eq!(world.attempt(0, ONE).status.reason(), Some(Reason::Limited));
}

#[test]
fn in_a_chain_only_its_numbers_can_change() {
    let mut world = start(0, (Kind::SlidingLog, rate(5, "1h")), Options::new());
    world.add_local(0, Kind::Concurrency, Options::new().with("limit", 9));
    update(&mut world, 0, &log(3, "1h"));
    assert_eq!(left(&mut world, ONE), [2, 8]);
    let process = world.process(0);
    for (id, cause) in [(process.shared, "is in a chain"), (process.limiter, "has a shared member")] {
        let error = process.engine.update(id, SLOTS, 0).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[test]
fn only_a_member_whose_numbers_change_forgets_its_denial() {
    for (hourly, daily, calls) in [(1, 8, 0), (2, 9, 1)] {
        let mut world = World::of("slidingLog limit=1 per=1h + slidingLog limit=9 per=1d", "", 0);
        assert_eq!(world.take_all(ONE), 1);
        world.acquire(ONE);
        world.calls.clear();
        update(&mut world, 0, &chain(&[&log(hourly, "1h"), &log(daily, "1d")]));
        world.wait(0);
        assert_eq!(world.calls.len(), calls);
    }
}

#[test]
fn the_handle_of_a_member_that_goes_is_closed() {
    let mut world = World::of("slidingLog limit=1 per=1h name=kept + concurrency limit=2 name=lost", "", 0);
    let process = world.process(0);
    let handles = ["kept", "lost"].map(|name| process.engine.member(process.shared, name).unwrap().unwrap());
    update(&mut world, 0, &chain(&[&log(1, "1h").replace('}', r#","name":"kept"}"#)]));
    let engine = &world.process(0).engine;
    assert_eq!(handles.map(|handle| engine.name(handle).is_ok()), [true, false]);
}

#[test]
fn a_waiter_that_is_with_the_store_goes_on_or_is_refused_under_the_new_members() {
    for (added, reason) in [(SLOTS.into(), None), (keyed(SLOTS), Some(Reason::Impossible))] {
        let mut world = World::of("slidingLog limit=3 per=1h", "", 10);
        let waiter = world.acquire(ONE.cost(2));
        update(&mut world, 0, &chain(&[&added, &log(3, "1h")]));
        world.wait(1_000);
        assert_eq!(world.lease(waiter).status.reason(), reason);
        world.release(waiter);
        let (now, process) = (world.now, world.process(0));
        assert_eq!(process.engine.idle_at(process.shared, now).unwrap(), Some(now));
        assert_eq!(world.made("refund").len(), 1);
    }
}

#[test]
fn a_definition_can_come_to_be_split_by_key() {
    let mut world = World::of("slidingLog limit=3 per=1h", "", 0);
    update(&mut world, 0, &keyed(&log(1, "1h")));
    world.network.failure =
        Some((StoreError::new(StoreErrorKind::Overloaded, "busy"), Some(shard_of("a", SHARDS))));
    let other =
        ["b", "c", "d"].into_iter().find(|key| shard_of(key, SHARDS) != shard_of("a", SHARDS)).unwrap();
    assert_eq!(world.refusal(ONE.key("a")).0, Reason::StoreError);
    world.take(0, ONE.key(other));
}

#[test]
fn a_call_that_has_not_left_is_made_anew_and_a_line_goes_on_waiting() {
    let (mut world, both) = (World::of("slidingLog limit=1 per=1h", "", 0), chain(&[SLOTS, &log(1, "1h")]));
    world.control(0, |engine, id, now| {
        _ = engine.request(id, &ONE, Mode::Attempt, now)?;
        engine.update(id, &both, now)
    });
    world.wait(0);
    assert_eq!(world.calls, ["decide"]);

    world.acquire(ONE);
    update(&mut world, 0, &log(1, "1h"));
    world.wait(11_000);
    assert_eq!(world.times_of("decide"), [0, 5_000, 10_000]);
}

#[test]
fn a_cost_that_was_impossible_goes_on_under_a_larger_limit() {
    let mut world = World::of("slidingLog limit=1 per=1h", "", 0);
    world.control(0, |engine, id, now| {
        _ = engine.request(id, &ONE.cost(2), Mode::Attempt, now)?;
        engine.update(id, &chain(&[SLOTS, &log(2, "1h")]), now)
    });
    assert_eq!(world.calls, ["decide"]);
}

#[test]
fn no_history_of_updates_exceeds_a_limit_loses_a_slot_or_strands_a_waiter() {
    let seeds = std::env::var("PACELINE_SEEDS").map_or(120, |seeds| seeds.parse().unwrap());
    let granted: usize = (0..seeds).map(run).sum();
    assert!(granted as u64 > 20 * seeds, "only {granted} grants");
}

fn run(seed: u64) -> usize {
    const CAP: u64 = 40;
    let (has_batches, has_faults) = (seed.is_multiple_of(3), seed % 4 == 1);
    let cap = keyed(&format!(r#"{{"policy":"fixed-window","limit":{CAP},"per":"1d"}}"#));
    let bucket = r#"{"policy":"token-bucket","limit":20,"per":"1s","burst":2}"#;
    let others = [bucket.into(), keyed(bucket), log(9, "1s"), SLOTS.into(), keyed(SLOTS)];
    let others = &others[..if has_batches { 2 } else { 5 }];
    let on_error = if has_faults { ["wait", "local", "deny"][seed as usize / 4 % 3] } else { "wait" };
    let sharing =
        Options::new().with("batch", has_batches).with("onError", on_error).with("timeout", "300ms");
    let mut world = World::new(seed, Network::default());
    let delay = world.random.pick(&[0, MS, 30 * MS]);
    world.network = Network { delay, jitter: delay, losses: 5 * u64::from(has_faults), ..Network::default() };
    (0..2).for_each(|_| {
        _ = world.start(&[(Kind::FixedWindow, rate(CAP, "1d").with("by", "user"))], sharing.clone())
    });
    let release = |world: &mut World| {
        for index in std::mem::take(&mut world.answered) {
            world.act(index, |lease, engine, now| lease.release(engine, now));
        }
    };
    for _ in 0..300 {
        let (process, random) = (world.random.below(2) as usize, &mut world.random);
        match random.below(20) {
            0 | 1 => {
                let mut members: Vec<&str> =
                    others.iter().filter(|_| random.percent(40)).map(|it| &**it).collect();
                members.insert(random.below(members.len() as u64 + 1) as usize, &cap);
                update(&mut world, process, &if members.len() == 1 { cap.clone() } else { chain(&members) });
            }
            2 => world.control(process, |engine, id, now| engine.pause(id, 20 * MS, Key::One("a"), now)),
            3 | 4 => release(&mut world),
            5 if !world.asked.is_empty() => world.cancel(world.asked.len() - 1),
            6..=10 => {
                let time = random.below(40 * MS);
                world.pass(time);
            }
            _ => {
                let request = ONE.key(random.pick(&["a", "a", "b"])).cost(random.pick(&[1, 1, 1, 3]));
                let mode = random.pick(&[Mode::Acquire, Mode::Attempt, Mode::Peek]);
                let asked = world.ask(process, mode, request.timeout(5 * SECOND));
                world.asked[asked].cost *= u64::from(mode != Mode::Peek);
            }
        }
    }
    for _ in 0..100 {
        release(&mut world);
        world.pass(100 * MS);
    }
    assert!(world.asked.iter().all(|asked| asked.answer.is_some()), "seed {seed}: a waiter is stranded");
    for process in 0..2 {
        let (now, process) = (world.now, world.process(process));
        assert_eq!(process.engine.idle_at(process.shared, now).unwrap(), Some(now), "seed {seed}");
    }
    let granted =
        || (0..world.asked.len()).filter(|&at| world.granted_at(at).is_some()).map(|at| &world.asked[at]);
    let spent: u64 =
        granted().filter(|asked| asked.key.as_deref() == Some("a")).map(|asked| asked.cost).sum();
    assert!(on_error == "local" || spent <= CAP, "seed {seed}: {spent}");
    granted().count()
}
