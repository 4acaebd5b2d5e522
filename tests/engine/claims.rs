//! What a waiter claims and counts against, and what it leaves behind.

use paceline::{Acquired, Key, LimiterId, Notice, Options, Reason, Status};

use crate::rig::{MS, ONE, Rig, SECOND};

fn chain_of(rig: &mut Rig, texts: [&str; 2], own: &str) -> ([LimiterId; 2], LimiterId) {
    let members = texts.map(|text| rig.add("slidingLog", text));
    (members, rig.chain(&members, own))
}

#[test]
fn a_waiter_that_leaves_frees_its_permits_in_the_queue() {
    let (mut rig, id) = Rig::with("slidingLog", "limit=5 per=1s queue.permits=5");
    _ = rig.take(id, ONE.cost(5));
    let [_stays, leaves] = [2, 3].map(|cost| rig.wait(id, ONE.cost(cost)));
    rig.engine.cancel(&leaves, 0);
    assert_eq!(rig.statistics(id).queued, 2);
    assert!(matches!(rig.acquire(id, ONE.cost(4)), Acquired::Ready(_)));
    let last = rig.wait(id, ONE.cost(3));
    assert_eq!(rig.finish(last).waited, SECOND);
}

#[test]
fn a_chains_waiter_counts_only_against_the_member_that_holds_it_up() {
    let mut rig = Rig::default();
    let ([slow, fast], both) = chain_of(&mut rig, ["limit=1 per=1m", "limit=1 per=1s queue.limit=1"], "");
    _ = rig.take(both, ONE);
    let _held_by_slow = rig.wait(both, ONE);
    let ticket = rig.wait(fast, ONE);
    assert_eq!((rig.finish(ticket).waited, rig.statistics(slow).waiting), (SECOND, 1));
}

#[test]
fn the_last_waiter_to_leave_tells_those_who_wait_for_idleness() {
    let (mut rig, id) = Rig::with("slidingLog", "limit=1 per=1s");
    _ = rig.take(id, ONE);
    let ticket = rig.wait(id, ONE);
    assert_eq!(rig.engine.watch_idle(id, 0).unwrap(), None);
    rig.engine.cancel(&ticket, 0);
    assert_eq!(rig.engine.next_notice(), Some(Notice::MayBeIdle(id)));
}

#[test]
fn a_late_timer_grants_no_permit_that_came_after_the_timeout() {
    let (mut rig, id) = Rig::with("slidingLog", "limit=1 per=1s");
    _ = rig.take(id, ONE);
    let ticket = rig.wait(id, ONE.timeout(1_500 * MS));
    rig.engine.pause(id, 2 * SECOND, Key::None, 0).unwrap();
    while rig.engine.poll(0).is_some() {}
    rig.now = 3 * SECOND;
    let lease = rig.finish(ticket);
    assert_eq!((lease.status, lease.waited), (Status::Denied(Reason::Timeout), 3 * SECOND));
}

#[test]
fn cancelling_an_uncollected_grant_refunds_only_what_was_charged() {
    let mut rig = Rig::default();
    let dry = rig.add("tokenBucket", "limit=1 per=1h enforce=false");
    let paced = rig.add("slidingLog", "limit=1 per=1s");
    let both = rig.chain(&[dry, paced], "");
    _ = rig.take(both, ONE);
    let ticket = rig.wait(both, ONE);
    rig.now = SECOND;
    while rig.engine.poll(rig.now).is_some() {}
    rig.engine.cancel(&ticket, rig.now);
    assert_eq!([dry, paced].map(|id| rig.statistics(id).available), [0, 1]);
}

#[test]
fn a_waiter_lets_go_of_a_shared_limit_once_its_own_key_holds_it_up() {
    let mut rig = Rig::default();
    let ([_, each], both) = chain_of(&mut rig, ["limit=3 per=1s", "limit=3 per=1h by=user"], "");
    _ = rig.take(both, ONE.key("a"));
    _ = rig.take(both, ONE.key("b"));
    let _heavy = rig.wait(both, ONE.key("b").cost(2));
    let light = rig.wait(both, ONE.key("c"));
    rig.reconfigure(each, "limit=2");
    assert_eq!(rig.finish(light).waited, 0);
}

#[test]
fn keys_take_turns_whatever_their_names() {
    for name in ["user", "team", "model", "region", "tenant", "client", "org", "app"] {
        let (mut rig, id) = Rig::with("tokenBucket", "limit=1 per=1s initial=0 queue.fair=true");
        let keys = ["a", "a", "a", "b", "b", "c"].map(|key| [(name, key), ("plan", "free")]);
        let tickets = keys.each_ref().map(|keys| rig.wait(id, ONE.keys(keys)));
        assert_eq!(tickets.map(|ticket| rig.finish(ticket).waited / SECOND), [1, 4, 6, 2, 5, 3], "{name}");
    }
}

#[test]
fn a_host_needs_to_poll_only_once_a_timer_is_due() {
    let (mut rig, id) = Rig::with("slidingLog", "limit=1 per=1s");
    _ = rig.take(id, ONE);
    let _ticket = rig.wait(id, ONE);
    assert_eq!(rig.engine.poll(0), None);
    assert_eq!([SECOND - 1, SECOND].map(|now| rig.engine.needs_poll(now)), [false, true]);
}

#[test]
fn a_keys_next_waiter_goes_behind_a_key_that_has_just_come() {
    let (mut rig, id) = Rig::with("tokenBucket", "limit=1 per=1s initial=0 queue.fair=true");
    let [first, second, other] = ["a", "a", "b"].map(|key| rig.wait(id, ONE.key(key)));
    rig.engine.cancel(&first, 0);
    assert_eq!([other, second].map(|ticket| rig.finish(ticket).waited), [SECOND, 2 * SECOND]);
}

#[test]
fn a_waiter_claims_one_limit_of_its_partition_at_a_time() {
    let mut rig = Rig::default();
    let ([first, second], partition) = chain_of(&mut rig, ["limit=1 per=1s", "limit=2 per=1m"], "");
    let table = rig.engine.partitioned(Options::new()).unwrap();
    rig.engine.supply_partition(rig.engine.members(table).unwrap()[0].id, "a", partition).unwrap();
    _ = rig.take(table, ONE.key("a"));
    let _ticket = rig.wait(table, ONE.key("a"));
    _ = rig.take(second, ONE);
    rig.now = SECOND;
    _ = rig.take(first, ONE);
}

#[test]
fn a_late_timer_is_made_up_for_only_from_when_it_was_due() {
    let mut rig = Rig::default();
    let members = [rig.add("leakyBucket", "limit=100 per=1s"), rig.add("slidingLog", "limit=1 per=12ms")];
    let both = rig.chain(&members, "");
    _ = rig.take(both, ONE);
    let ticket = rig.wait(both, ONE);
    rig.now = 13 * MS;
    assert!(rig.finish(ticket).is_granted());
    assert_eq!(rig.waits(members[0], 1), [9]);
}
