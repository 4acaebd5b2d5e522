//! Applying a whole definition to a running limiter. `host-tests/scenarios/definitions.json` has the plain cases.

use paceline::{Cost, EventKind, Key, Options, Plan, Reason};
use serde_json::{Value, json};

use crate::rig::{MS, ONE, Rig, SECOND, chain, log, slots, with};

fn named(name: &str, limiter: Value) -> Value {
    with(limiter, "name", name)
}

fn by(key: &str, limiter: Value) -> Value {
    with(limiter, "by", key)
}

#[test]
fn members_are_found_by_name_then_by_period_then_by_position() {
    let spent = |old: [Value; 2], new: [Value; 2]| {
        let mut rig = Rig::new(&chain(old));
        rig.take(ONE.cost(5));
        let first = rig.engine.members(rig.id).unwrap()[0].id;
        rig.update(&chain(new));
        assert_eq!(rig.take(ONE), [3, 3]);
        rig.engine.members(rig.id).unwrap().iter().position(|member| member.id == first).unwrap()
    };
    let (minute, hour) = (log(9, "1m"), log(9, "1h"));
    let [a, b] = ["a", "b"].map(|name| move |limiter: &Value| named(name, limiter.clone()));
    assert_eq!(spent([a(&minute), b(&hour)], [b(&minute), a(&hour)]), 1);
    assert_eq!(spent([minute.clone(), hour.clone()], [b(&hour), a(&minute)]), 1);
    assert_eq!(spent([minute, hour], [log(9, "2h"), log(9, "2m")]), 0);
}

#[test]
fn a_member_that_counts_another_way_starts_fresh() {
    let old = named("a", log(5, "1m"));
    for (option, value, left) in [
        ("countFrom", json!("release"), 4),
        ("unit", json!("tokens"), 4),
        ("replenish", json!("manual"), 4),
        ("policy", json!("fixed-window"), 4),
        ("name", json!("b"), 3),
        ("queue", json!({ "order": "newest-first" }), 3),
        ("keys", json!({ "max": 5 }), 3),
    ] {
        let mut rig = Rig::new(&old);
        rig.take(ONE);
        rig.update(&with(old.clone(), option, value));
        assert_eq!(rig.take(ONE), [left], "{option}");
    }
}

#[test]
fn the_same_definition_changes_nothing() {
    let definition = chain([json!({ "policy": "token-bucket", "limit": 10, "per": "1h" }), slots(5)]);
    let mut rig = Rig::new(&definition);
    let mut lease = rig.attempt(ONE.cost(4));
    rig.engine.watch(rig.id, true).unwrap();
    rig.update(&definition);
    assert_eq!(rig.engine.next_event(), None);
    lease.refund(&mut rig.engine, 0);
    assert_eq!(rig.take(ONE), [9, 4]);
}

#[test]
fn listeners_hear_of_each_change_and_go_on_hearing() {
    let mut rig = Rig::new(&log(5, "1s"));
    rig.engine.watch(rig.id, true).unwrap();
    let heard = |rig: &mut Rig| -> Vec<_> {
        std::iter::from_fn(|| rig.engine.next_event()).map(|event| (event.kind, event.value)).collect()
    };
    rig.update(&chain([log(6, "1s"), slots(2)]));
    assert_eq!(heard(&mut rig), [(EventKind::Change, 6), (EventKind::Change, 2)]);
    rig.update(&slots(2));
    assert_eq!(heard(&mut rig), [(EventKind::Change, 2)]);
    rig.take(ONE);
    assert_eq!(heard(&mut rig), [(EventKind::Grant, 0)]);
}

#[test]
fn a_waiter_brings_its_keys_cost_and_plan_to_a_member_that_comes_back() {
    let tokens = named("tokens", by("team", with(log(10, "1h"), "unit", "tokens")));
    let both = chain([by("user", log(1, "1s")), tokens]);
    let mut rig = Rig::new(&both);
    let plan = Plan::new(&Options::new().with("tokens", 50)).unwrap();
    let request = ONE.keys(&[("user", "ann"), ("team", "red")]).units(&[("tokens", 7)]).plan(&plan);
    rig.take(request);
    let ticket = rig.wait(request);
    rig.update(&by("user", log(1, "1s")));
    rig.update(&both);
    let [Some((1_000, mut lease))] = rig.finish([ticket]) else { panic!("not at its time") };
    assert_eq!(lease.readings[1].remaining, 43);
    lease.settle(&mut rig.engine, Cost::Units(&[("tokens", 2)]), rig.now).unwrap();
    rig.now += SECOND;
    assert_eq!(rig.take(request), [0, 41]);
}

#[test]
fn a_waiter_that_the_new_members_cannot_take_is_refused() {
    for member in [slots(1), by("user", log(9, "1s")), with(log(9, "1s"), "unit", "tokens")] {
        let mut rig = Rig::new(&log(2, "1s"));
        rig.take(ONE);
        let ticket = rig.wait(ONE.cost(2));
        rig.update(&chain([log(2, "1s"), member]));
        let [Some((0, lease))] = rig.finish([ticket]) else { panic!("it still waits") };
        assert_eq!((lease.status.reason(), lease.readings.len()), (Some(Reason::Impossible), 2));
    }
}

#[test]
fn waiters_keep_their_order_timeouts_and_claims() {
    let mut rig = Rig::new(&log(2, "1s"));
    rig.take(ONE);
    let requests = [ONE.cost(2), ONE, ONE.timeout(1_500 * MS), ONE.cost(2).priority(1)];
    let tickets = requests.map(|request| rig.wait(request));
    rig.update(&chain([slots(9), log(2, "1s")]));
    assert_eq!(rig.attempt(ONE).status.reason(), Some(Reason::Limited));
    assert_eq!(rig.grants(tickets), [Some(2_000), Some(3_000), None, Some(1_000)]);
}

#[test]
fn a_grant_that_was_not_yet_collected_keeps_its_members() {
    let mut rig = Rig::new(&chain([named("slots", slots(2)), log(1, "1s")]));
    let other = rig.engine.member(rig.id, "slots").unwrap().unwrap();
    rig.attempt(ONE).release(&mut rig.engine, 0);
    let (mut collected, cancelled) = (rig.wait(ONE), rig.wait(ONE));
    for now in [SECOND, 2 * SECOND] {
        rig.now = now;
        while rig.engine.poll(now).is_some() {}
    }
    let old: Vec<_> = rig.engine.members(rig.id).unwrap().iter().map(|member| member.id).collect();
    rig.update(&json!({ "policy": "pacer", "spec": "5" }));
    let mut lease = rig.engine.collect(&mut collected).unwrap();
    assert_eq!((lease.is_granted(), &lease.members), (true, &old));
    lease.release(&mut rig.engine, rig.now);
    assert!(!rig.engine.cancel(&cancelled, rig.now).unwrap().is_granted());
    assert_eq!(rig.engine.statistics(other, Key::None, rig.now).unwrap().available, 2);
    assert_eq!(rig.engine.describe(old[1]), None);
}

#[test]
fn a_new_overflow_rule_applies_to_the_waiters_of_other_chains_too() {
    let mut rig = Rig::new(&log(1, "1s"));
    let member = rig.id;
    rig.id = rig.engine.chain(&[member], Options::new()).unwrap();
    rig.take(ONE);
    let oldest = rig.wait(ONE);
    rig.id = member;
    rig.update(&with(log(1, "1s"), "queue", json!({ "limit": 1, "overflow": "drop-oldest" })));
    let newest = rig.wait(ONE);
    assert_eq!(rig.grants([oldest, newest]), [None, Some(1_000)]);
}

#[test]
fn pauses_follow_the_limiter_through_every_shape() {
    let user = || by("user", log(5, "1s"));
    let mut rig = Rig::new(&user());
    rig.engine.pause(rig.id, 9 * SECOND, Key::One("ann"), 0).unwrap();
    for next in [
        chain([user()]),
        chain([by("user", slots(5))]),
        user(),
        by("user", slots(5)),
        chain([by("user", slots(5))]),
    ] {
        rig.update(&next);
        assert_eq!(rig.attempt(ONE.key("ann")).retry_after, Some(9 * SECOND), "{next}");
        rig.take(ONE.key("bob"));
    }
    rig.engine.resume(rig.id, Key::One("ann")).unwrap();
    rig.take(ONE.key("ann"));
}

#[test]
fn a_pause_moves_to_the_new_chain_while_requests_wait() {
    let mut rig = Rig::new(&log(5, "1s"));
    rig.engine.pause(rig.id, 9 * SECOND, Key::None, 0).unwrap();
    let ticket = rig.wait(ONE);
    rig.update(&chain([log(5, "1s")]));
    rig.engine.resume(rig.id, Key::None).unwrap();
    assert_eq!(rig.grants([ticket]), [Some(0)]);
}

#[test]
fn a_partition_is_updated_with_its_limiter_and_so_are_the_waiters_of_its_table() {
    let tokens = with(log(99, "1h"), "unit", "tokens");
    let mut rig = Rig::new(&chain([log(1, "1s"), tokens]));
    let (own, table) = (rig.id, rig.engine.partitioned(Options::new()).unwrap());
    let everyone = rig.engine.from_definition(&log(9, "1h").to_string()).unwrap();
    rig.id = rig.engine.chain(&[table, everyone], Options::new()).unwrap();
    rig.engine.supply_partition(rig.engine.members(table).unwrap()[0].id, "ann", own).unwrap();
    let request = ONE.key("ann").units(&[("tokens", 5)]);
    let mut lease = rig.attempt(request);
    rig.engine.clear_supplies();
    let tickets = [rig.wait(request), rig.wait(ONE.key("ann")), rig.wait(request)];
    let slow = by("user", log(1, "10s"));
    rig.engine.update(own, &chain([slow, log(1, "1s")]).to_string(), 0).unwrap();
    lease.settle(&mut rig.engine, Cost::Units(&[("tokens", 1)]), 0).unwrap();
    assert_eq!(rig.grants(tickets), [Some(1_000), Some(11_000), Some(21_000)]);
    rig.now += 10 * SECOND;
    assert_eq!(rig.take(ONE.key("ann")), [0, 0, 4]);

    let members = rig.engine.members(own).unwrap();
    [own, table, rig.id].into_iter().for_each(|limiter| rig.engine.close(limiter, rig.now));
    assert!(members.iter().all(|member| rig.engine.describe(member.id).is_none()));
}

#[test]
fn a_nested_chain_keeps_its_pause() {
    let Rig { mut engine, id: inner, .. } = Rig::new(&named("inner", chain([slots(5)])));
    let id = engine.chain(&[inner], Options::new()).unwrap();
    engine.pause(inner, SECOND, Key::None, 0).unwrap();
    let mut rig = Rig { engine, id, now: 0 };
    rig.update(&chain([chain([log(5, "1s")]), named("inner", chain([slots(6)]))]));
    assert_eq!(rig.attempt(ONE).status.reason(), Some(Reason::Paused));
    rig.engine.resume(inner, Key::None).unwrap();
    assert_eq!(rig.take(ONE), [4, 5]);
}

#[test]
fn an_update_that_needs_a_zone_changes_nothing_until_it_has_it() {
    let day = json!({ "policy": "fixed-window", "limit": 5, "per": "1d" });
    let mut rig = Rig::new(&chain([slots(5), day.clone()]));
    let (before, after) = (rig.definition(), chain([slots(9), with(day, "timeZone", "Europe/Berlin")]));
    while let Err(error) = rig.engine.update(rig.id, &after.to_string(), 0) {
        assert_eq!(rig.definition(), before);
        let need = error.zone_need().unwrap();
        rig.engine.supply_zone(need, need.look_up(|_| Some(3_600)));
    }
    assert_eq!(rig.definition(), after);
}
