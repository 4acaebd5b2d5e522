//! What waiters take with them to the members of a new definition.

use paceline::{Acquired, Key, Options, Plan, Reason};
use serde_json::{Value, json};

use crate::rig::{ONE, Rig, chain, log, slots, with};

fn by_user(limiter: Value) -> Value {
    with(limiter, "by", "user")
}

#[test]
fn a_key_that_only_took_turns_is_read_by_a_new_member() {
    let fair = |limiter| with(limiter, "queue", json!({ "fair": true }));
    let mut rig = Rig::new(&fair(chain([log(1, "1s")])));
    rig.take(ONE.key("ann"));
    let tickets = ["ann", "ann", "bob"].map(|key| rig.wait(ONE.key(key)));
    rig.update(&fair(chain([log(1, "1s"), by_user(log(1, "1m"))])));
    assert_eq!(rig.grants(tickets), [Some(1_000), Some(61_000), Some(2_000)]);
}

#[test]
fn a_waiter_keeps_its_plan_and_counts_against_the_member_that_held_it_up() {
    let named = |name: &str, limiter| with(limiter, "name", name);
    let members = [named("slots", slots(9)), named("rate", log(1, "1s"))];
    let mut rig = Rig::new(&members[1]);
    let plan = Plan::new(&Options::new().with("limit", 3)).unwrap();
    rig.take(ONE.cost(3).plan(&plan));
    let ticket = rig.wait(ONE.cost(3).plan(&plan));
    rig.update(&chain(members));
    let waiting = ["slots", "rate"].map(|name| {
        let member = rig.engine.member(rig.id, name).unwrap().unwrap();
        rig.engine.statistics(member, Key::None, 0).unwrap().waiting
    });
    assert_eq!((waiting, rig.grants([ticket])), ([0, 1], [Some(1_000)]));
}

#[test]
fn a_waiter_claims_no_member_that_did_not_hold_it_up() {
    let spare = with(log(9, "1h"), "name", "spare");
    let mut rig = Rig::new(&chain([log(1, "1s"), spare.clone()]));
    rig.take(ONE);
    let _ticket = rig.wait(ONE);
    rig.update(&chain([slots(9), log(1, "1s"), spare]));
    rig.id = rig.engine.member(rig.id, "spare").unwrap().unwrap();
    assert_eq!(rig.take(ONE), [7]);
}

#[test]
fn a_new_member_with_no_room_for_a_waiters_key_refuses_it_unless_it_is_a_dry_run() {
    for (is_enforced, reasons) in [(true, [None, None, Some(Reason::KeysFull)]), (false, [None; 3])] {
        let mut rig = Rig::new(&chain([log(1, "1s"), by_user(log(9, "1s"))]));
        rig.take(ONE.key("ann"));
        let tickets = ["ann", "ann", "bob"].map(|key| rig.wait(ONE.key(key)));
        let small = with(by_user(slots(9)), "keys", json!({ "max": 1, "whenFull": "deny" }));
        rig.update(&chain([log(1, "1s"), with(small, "enforce", is_enforced)]));
        assert_eq!(rig.finish(tickets).map(|end| end.unwrap().1.status.reason()), reasons);
    }
}

#[test]
fn a_new_overflow_rule_counts_no_waiter_that_has_its_answer() {
    let mut rig = Rig::new(&log(1, "1s"));
    let member = rig.id;
    rig.id = rig.engine.chain(&[member], Options::new()).unwrap();
    rig.take(ONE);
    let [_granted, oldest] = [(); 2].map(|()| rig.wait(ONE));
    rig.now = 1_000_000_000;
    while rig.engine.poll(rig.now).is_some() {}
    rig.id = member;
    rig.update(&with(log(1, "1s"), "queue", json!({ "limit": 1, "overflow": "drop-oldest" })));
    let Ok(Acquired::Waiting(newest)) = rig.engine.acquire(member, &ONE, rig.now) else {
        panic!("it is refused")
    };
    assert_eq!(rig.grants([oldest, newest]), [None, Some(2_000)]);
}

#[test]
fn a_new_overflow_rule_applies_to_those_who_wait_through_the_members_own_handle() {
    let rate = with(log(1, "1s"), "name", "rate");
    let mut rig = Rig::new(&chain([rate.clone()]));
    let (whole, member) = (rig.id, rig.engine.member(rig.id, "rate").unwrap().unwrap());
    rig.id = member;
    rig.take(ONE);
    let oldest = rig.wait(ONE);
    let dropping = with(rate, "queue", json!({ "limit": 1, "overflow": "drop-oldest" }));
    rig.engine.update(whole, &chain([dropping]).to_string(), 0).unwrap();
    let newest = rig.wait(ONE);
    assert_eq!(rig.grants([oldest, newest]), [None, Some(1_000)]);
}

#[test]
fn a_key_that_a_dry_run_had_no_room_for_is_read_by_a_new_member() {
    let small = with(by_user(log(9, "1h")), "keys", json!({ "max": 1, "whenFull": "deny" }));
    let mut rig = Rig::new(&chain([log(1, "1s"), with(small, "enforce", false)]));
    rig.take(ONE.key("ann"));
    let ticket = rig.wait(ONE.key("bob"));
    rig.update(&chain([log(1, "1s"), by_user(slots(1))]));
    assert_eq!(rig.grants([ticket]), [Some(1_000)]);
    assert_eq!(rig.engine.keys(rig.id, rig.now).unwrap(), ["bob"]);
}
