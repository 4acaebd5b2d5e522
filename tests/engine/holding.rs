//! What the policies whose grants hold something until release must all do.

use paceline::{Cost, Key, LimiterId, Outcome, Reason};

use crate::rig::{NEVER, ONE, Rig, SECOND};

/// Each with a limit of 2, and the milliseconds for which a permit stays out after its hold ends.
const HOLDERS: [(&str, &str, u64); 3] = [
    ("concurrency", "limit=2", 0),
    ("adaptiveConcurrency", "limit=2 max=2", 0),
    ("slidingLog", "limit=2 per=3s countFrom=release", 3_000),
];

fn for_each_holder(more: &str, check: impl Fn(&mut Rig, LimiterId, u64)) {
    for (kind, text, window) in HOLDERS {
        println!("{kind}");
        let (mut rig, id) = Rig::with(kind, &format!("{text} expireAfter=10s {more}"));
        check(&mut rig, id, window);
    }
}

/// Takes a permit at 0 s and at 4 s, and never releases them.
fn hold_both(rig: &mut Rig, id: LimiterId) {
    _ = rig.take(id, ONE);
    rig.now = 4 * SECOND;
    _ = rig.take(id, ONE);
}

#[test]
fn a_hold_expires_on_time_and_its_late_release_frees_no_other() {
    for_each_holder("", |rig, id, window| {
        let mut first = rig.take(id, ONE);
        rig.now = 4 * SECOND;
        _ = rig.take(id, ONE);
        assert_eq!(rig.waits(id, 2), [6_000 + window, 10_000 + window]);
        assert_eq!(rig.engine.idle_at(id, rig.now), Ok(Some(14 * SECOND)));
        rig.now = 10 * SECOND - 1;
        assert_eq!(rig.statistics(id).running, 2);
        rig.now += 1;
        assert_eq!((rig.statistics(id).running, rig.statistics(id).available), (1, u64::from(window == 0)));
        first.release(&mut rig.engine, rig.now);
        assert_eq!(rig.waits(id, 2), [window, 4_000 + window]);
        rig.now = 13 * SECOND;
        assert_eq!(rig.take_all(id), 1);
    });
}

#[test]
fn a_peek_foretells_the_reading_of_the_grant() {
    for_each_holder("", |rig, id, window| {
        rig.now = SECOND;
        let foretold = rig.engine.peek(id, &ONE, rig.now).unwrap().reading();
        assert_eq!((foretold.remaining, foretold.reset), (1, Some(10 * SECOND + window * 1_000_000)));
        assert_eq!(rig.take(id, ONE).reading(), foretold);
    });
}

#[test]
fn a_new_lifetime_applies_to_live_holds_and_revives_none() {
    for_each_holder("", |rig, id, window| {
        hold_both(rig, id);
        rig.now = 13 * SECOND;
        rig.reconfigure(id, "expireAfter=1m");
        assert_eq!((rig.waits(id, 2), rig.statistics(id).running), (vec![0, 51_000 + window], 1));
        rig.reconfigure(id, "expireAfter=1s");
        assert_eq!((rig.waits(id, 2), rig.statistics(id).running), (vec![0, window], 0));
    });
}

#[test]
fn a_short_timeout_is_waited_out_if_a_release_could_come_in_time() {
    for_each_holder("", |rig, id, window| {
        let mut lease = rig.take(id, ONE.cost(2));
        rig.now = SECOND;
        let ticket = rig.wait(id, ONE.timeout(3 * SECOND));
        lease.release(&mut rig.engine, rig.now);
        let lease = rig.finish(ticket);
        assert_eq!((lease.is_granted(), lease.waited), (true, window * 1_000_000));
    });
}

#[test]
fn a_timeout_shorter_than_the_window_after_any_release_is_refused_at_once() {
    let (mut rig, id) = Rig::with("slidingLog", "limit=1 per=3s countFrom=release");
    _ = rig.take(id, ONE);
    let lease = rig.acquire_and_finish(id, ONE.timeout(3 * SECOND - 1));
    assert_eq!((lease.status.reason(), rig.now), (Some(Reason::Timeout), 0));
}

#[test]
fn a_key_cannot_be_evicted_until_its_hold_ends() {
    for_each_holder("by=user keys.max=1", |rig, id, _| {
        _ = rig.take(id, ONE.key("a"));
        rig.now = 10 * SECOND - 1;
        assert_eq!(rig.attempt(id, ONE.key("b")).status.reason(), Some(Reason::KeysFull));
        rig.now += 1;
        _ = rig.take(id, ONE.key("b"));
    });
}

#[test]
fn a_refund_frees_the_hold_at_once() {
    for_each_holder("", |rig, id, _| {
        rig.take(id, ONE.cost(2)).refund(&mut rig.engine, rig.now);
        assert_eq!((rig.waits(id, 2), rig.statistics(id).running), (vec![0, 0], 0));
    });
}

#[test]
fn a_keys_only_hold_can_have_more_permits_than_32_bits() {
    let (mut rig, id) = Rig::with("slidingLog", "limit=9000000000000 per=3s countFrom=release");
    let used = |rig: &Rig| 9_000_000_000_000 - rig.statistics(id).available;
    let mut large = rig.take(id, ONE.cost(1 << 40));
    let mut small = rig.take(id, ONE);
    assert_eq!(used(&rig), (1 << 40) + 1);
    large.refund(&mut rig.engine, rig.now);
    assert_eq!(used(&rig), 1);
    small.refund(&mut rig.engine, rig.now);
    assert_eq!(used(&rig), 0);
}

#[test]
fn a_reset_ends_every_hold() {
    for_each_holder("", |rig, id, _| {
        hold_both(rig, id);
        rig.engine.reset(id, Key::None).unwrap();
        assert_eq!((rig.waits(id, 2), rig.statistics(id).running), (vec![0, 0], 0));
    });
}

#[test]
fn a_snapshot_keeps_each_holds_age() {
    for (kind, text, window) in HOLDERS {
        let text = format!("{text} expireAfter=10s");
        let (mut rig, id) = Rig::with(kind, &text);
        hold_both(&mut rig, id);
        let (mut copy, id) = rig.copy(id, kind, &text);
        assert_eq!(copy.waits(id, 2), [6_000 + window, 10_000 + window], "{kind}");
    }
}

#[test]
fn a_restore_replaces_what_is_spent_and_leaves_live_holds() {
    for_each_holder("", |rig, id, window| {
        let fresh = rig.engine.snapshot(id, 0, 0).unwrap();
        rig.take(id, ONE).release(&mut rig.engine, 0);
        _ = rig.take(id, ONE);
        let holding = rig.engine.snapshot(id, 0, 0).unwrap();
        rig.engine.restore(id, &fresh, 0, 0).unwrap();
        assert_eq!(rig.waits(id, 2), [0, 10_000 + window]);
        rig.engine.restore(id, &holding, 0, 0).unwrap();
        assert_eq!(rig.waits(id, 2), [window, 10_000 + window]);
    });
}

#[test]
fn a_restore_forgets_what_a_key_that_it_does_not_name_has_spent() {
    for_each_holder("by=user", |rig, id, _| {
        let (fresh, user) = (rig.engine.snapshot(id, 0, 0).unwrap(), ONE.key("a"));
        rig.take(id, user).release(&mut rig.engine, 0);
        _ = rig.take(id, user);
        rig.engine.restore(id, &fresh, 0, 0).unwrap();
        assert_eq!(rig.engine.statistics(id, user.key, 0).unwrap().available, 1);
    });
}

#[test]
fn by_default_slots_never_expire_and_a_logs_holds_do_in_five_minutes() {
    for ((kind, text, _), wait) in HOLDERS.into_iter().zip([NEVER, NEVER, 303_000]) {
        let (mut rig, id) = Rig::with(kind, text);
        _ = rig.take(id, ONE.cost(2));
        assert_eq!(rig.waits(id, 1), [wait], "{kind}");
    }
}

#[test]
fn the_outcome_of_a_lease_that_outlives_a_restore_still_counts() {
    let (mut rig, id) = Rig::with("adaptiveConcurrency", "limit=10");
    let (fresh, mut lease) = (rig.engine.snapshot(id, 0, 0).unwrap(), rig.take(id, ONE));
    rig.engine.restore(id, &fresh, 0, 0).unwrap();
    lease.report(&mut rig.engine, Outcome::Failure, 0);
    assert_eq!(rig.engine.adaptive_limit(id, Key::None), Ok(Some(5)));
}

/// Hosts pass on how a lease ends only where a member says that it holds.
#[test]
fn members_say_whether_they_hold() {
    let holds = |kind, text| {
        let (rig, id) = Rig::with(kind, text);
        rig.engine.members(id).unwrap()[0].holds
    };
    assert!(HOLDERS.iter().all(|(kind, text, _)| holds(kind, text)));
    assert!(holds("circuitBreaker", "") && !holds("slidingLog", "limit=1 per=1s"));
}

#[test]
fn a_manual_step_expires_slots_only_if_they_have_a_lifetime() {
    for (kind, text, _) in &HOLDERS[..2] {
        for (lifetime, waits) in [("expireAfter=10s", [0, 0]), ("", [0, NEVER])] {
            let (mut rig, id) = Rig::with(kind, &format!("{text} replenish=manual {lifetime}"));
            for _ in 0..3 {
                let mut lease = rig.take(id, ONE);
                rig.engine.replenish(id, rig.now).unwrap();
                assert_eq!(rig.waits(id, 2), waits, "{kind} {lifetime}");
                lease.release(&mut rig.engine, rig.now);
            }
        }
    }
}

#[test]
fn a_log_from_release_settles_a_held_lease_and_a_released_one() {
    // Whether it is released first, the real cost, the waits, and the leases that are still running.
    for (is_released, real, waits, running) in [
        (false, 0, [0, 0, 0, 0], 0),
        (false, 1, [0, 0, 0, 12_000], 1),
        (false, 3, [0, 12_000, 12_000, 12_000], 1),
        (true, 1, [0, 0, 0, 2_000], 0),
        (true, 3, [0, 2_000, 2_000, 3_000], 0),
    ] {
        let (mut rig, id) = Rig::with("slidingLog", "limit=4 per=3s countFrom=release expireAfter=10s");
        let mut lease = rig.take(id, ONE.cost(2));
        if is_released {
            lease.release(&mut rig.engine, rig.now);
        }
        rig.now = SECOND;
        lease.settle(&mut rig.engine, Cost::Permits(real), rig.now).unwrap();
        assert_eq!((rig.waits(id, 4), rig.statistics(id).running), (waits.to_vec(), running), "{real}");
    }
}

#[test]
fn reads_at_any_time_count_the_holds_that_have_not_expired() {
    let (mut rig, id) = Rig::with("concurrency", "limit=100 expireAfter=10s");
    let mut leases = Vec::new();
    for second in 0..9 {
        rig.now = second * SECOND;
        leases.push((rig.now, rig.take(id, ONE.cost(second + 1)), second + 1));
    }
    for released in [2, 0, 6, 1, 3, 0, 2, 0, 0] {
        for now in [13, 16, 11, 30, 15].map(|second| second * SECOND) {
            let live = || leases.iter().filter(|(since, ..)| now < since + 10 * SECOND);
            let statistics = rig.engine.statistics(id, paceline::Key::None, now).unwrap();
            assert_eq!(statistics.available, 100 - live().map(|(.., cost)| cost).sum::<u64>());
            assert_eq!(statistics.running, live().count() as u64);
        }
        leases.remove(released).1.release(&mut rig.engine, rig.now);
    }
}
