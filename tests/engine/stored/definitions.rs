//! Definitions that take turns on one name.

use paceline::Nanos;
use paceline::store::{Action, MemberPlan, Rule, SharedLimit};

use super::rig::*;

/// At each time, the definitions with these numbers take all that they can, in that order.
fn flood(definitions: &[Vec<SharedLimit>; 2], ticks: &[(Nanos, Vec<usize>)]) -> u64 {
    let (mut store, mut granted) = (Store::default(), 0);
    for (now, order) in ticks {
        store.now = *now;
        for &at in order {
            while store.take(&definitions[at], 1).is_some() {
                granted += 1;
            }
        }
    }
    granted
}

#[test]
fn two_definitions_admit_no_more_than_apart_and_no_less_than_the_stricter() {
    for seed in 0..400 {
        let mut random = Random(seed);
        let definitions = [0, 1].map(|_| {
            let policies = every_policy(1 + random.below(12), random.pick(&[1, 2, 10, 60]) * SECOND);
            vec![named(random.pick(&["", "rate"]), policies[seed as usize % 8].clone())]
        });
        let mut now = DAY;
        let ticks: Vec<_> = (0..100)
            .map(|_| {
                now += random.pick(&[SECOND / 3, SECOND, 3 * SECOND]);
                (now, random.pick(&[vec![0, 1], vec![1, 0]]))
            })
            .collect();
        let alone =
            |at| flood(&definitions, &ticks.iter().map(|tick| (tick.0, vec![at])).collect::<Vec<_>>());
        let (first, second, together) = (alone(0), alone(1), flood(&definitions, &ticks));
        assert!(
            (first.min(second)..=first + second).contains(&together),
            "seed {seed}: {together} together, {first} and {second} apart, of {definitions:?}"
        );
    }
}

#[test]
fn adding_naming_and_reordering_members_keeps_the_others_usage() {
    for (day, second) in every_policy(100, DAY).into_iter().zip(every_policy(500, SECOND)) {
        let mut store = Store::default();
        store.take(std::slice::from_ref(&day), 60).unwrap();
        assert_eq!(store.remaining(&[named("daily", day.clone())]), [40]);
        assert_eq!(store.remaining(&[second.clone(), day.clone()]), [500, 40]);
        store.take(&[named("burst", second.clone()), named("quota", day.clone())], 1).unwrap();
        assert_eq!(store.remaining(&[named("renamed", day), second]), [39, 499]);
    }
}

#[test]
fn a_changed_period_starts_once_from_the_usage_under_its_name() {
    let mut store = Store::default();
    store.take(&[named("b", limit(WINDOW, 100, DAY))], 30).unwrap();
    store.take(&[named("a", limit(WINDOW, 100, MINUTE)), named("b", limit(WINDOW, 100, DAY))], 10).unwrap();
    let changed = [named("b", limit(WINDOW, 40, SECOND))];
    assert_eq!(store.take(&changed, 1), None);
    for _ in 0..3 {
        store.now += 2 * SECOND;
        assert!(store.take(&changed, 40).is_some());
    }
}

#[test]
fn a_hold_lasts_as_long_as_the_definition_that_granted_it_says() {
    let log = |permits, expire_after| limit(Rule::ReleaseLog { expire_after }, permits, 1);
    for policy in [slots, log] {
        let (mut store, long, short) = (Store::default(), [policy(3, MINUTE)], [policy(3, SECOND)]);
        let lasting = store.take(&long, 1).unwrap();
        let [brief, renewed] = [0, 1].map(|_| store.take(&short, 1).unwrap());
        store.now = SECOND / 2;
        assert!(store.renew(&short, &renewed));
        store.now = SECOND + 1;
        assert!(!store.renew(&short, &brief));
        assert_eq!([store.remaining(&short), store.remaining(&long)], [[1], [1]]);
        store.now = MINUTE - SECOND;
        assert_eq!([store.remaining(&short), store.remaining(&long)], [[2], [2]]);
        store.release(&short, &lasting);
        store.now += 1;
        assert_eq!(store.remaining(&long), [3]);
    }
}

#[test]
fn a_release_reaches_the_copy_of_its_hold() {
    let [old, new] = [SECOND, 2 * SECOND].map(|per| [limit(Rule::ReleaseLog { expire_after: DAY }, 1, per)]);
    let mut store = Store::default();
    let grant = store.take(&old, 1).unwrap();
    assert_eq!(store.take(&new, 1), None);
    store.release(&old, &grant);
    store.now = 2 * SECOND;
    assert!(store.take(&new, 1).is_some());
}

#[test]
fn a_refund_reaches_only_the_copies_that_have_its_grant() {
    let [first, second, third] = [DAY, 2 * DAY, 3 * DAY].map(|per| [limit(WINDOW, 100, per)]);
    let mut store = Store::default();
    let copied = store.take(&first, 10).unwrap();
    store.take(&second, 20).unwrap();
    store.take(&third, 30).unwrap();
    let later = store.take(&first, 5).unwrap();
    store.refund(&first, &later, 5);
    assert_eq!([&first, &second, &third].map(|limits| store.remaining(limits)[0]), [90, 70, 40]);
    store.refund(&first, &copied, 10);
    assert_eq!([&first, &second, &third].map(|limits| store.remaining(limits)[0]), [100, 80, 50]);
}

#[test]
fn a_second_change_of_period_goes_on_from_the_first() {
    let mut store = Store::default();
    store.take(&[limit(WINDOW, 100, DAY)], 10).unwrap();
    store.take(&[limit(WINDOW, 100, MINUTE)], 20).unwrap();
    assert_eq!(store.remaining(&[limit(WINDOW, 100, 2 * DAY)]), [70]);
}

#[test]
fn a_slower_bucket_does_not_refill_at_the_rate_of_a_faster_one_that_takes_turns_with_it() {
    let [slow, fast] = [10, 1000].map(|permits| [bucket(permits, 10 * SECOND, permits)]);
    let (mut store, mut granted) = (Store::default(), 0);
    store.take(&slow, 10).unwrap();
    store.take(&fast, 0).unwrap();
    for _ in 0..60 {
        while store.take(&slow, 1).is_some() {
            granted += 1;
        }
        store.take(&fast, 0).unwrap();
        store.now += SECOND;
    }
    assert_eq!(granted, 59);

    store.now += 10 * SECOND;
    store.take(&fast, 1000).unwrap();
    store.now += SECOND;
    assert_eq!(store.remaining(&fast), [100]);
}

#[test]
fn a_rolling_downgrade_leaves_no_longer_a_wait_than_the_faster_rate_would() {
    let [slow, fast] = [10, 1_000_000].map(|permits| [bucket(permits, DAY, permits)]);
    let mut store = Store::default();
    for limits in [&slow, &fast, &slow] {
        store.take(limits, 1).unwrap();
    }
    store.take(&fast, 499_997).unwrap();
    // Half a day for the excess, and then a tenth for one permit.
    let reading = store.decide(&slow, 1, DAY).readings[0].unwrap();
    assert_eq!((reading.wait, reading.reset, reading.used), (DAY * 6 / 10, DAY * 3 / 2, Some(500_000)));
    store.now = DAY / 2;
    assert_eq!(store.take(&slow, 1), None);
    store.now = reading.wait;
    assert!(store.take(&slow, 1).is_some());
    assert_eq!(store.take(&slow, 1), None);
    store.table.sweep(5 * DAY);
    assert!(store.table.rows.is_empty());
}

#[test]
fn a_plan_has_its_own_rate_and_burst_while_the_slower_definition_holds() {
    let [slow, fast] = [10, 100].map(|permits| [bucket(permits, MINUTE, permits)]);
    let mut store = Store::default();
    for limits in [&slow, &fast, &slow] {
        store.take(limits, 1).unwrap();
    }
    let decide = Action::Decide { costs: vec![Some(597)], within: 0, blocks: false };
    let plan = MemberPlan { limit: Some(600), ..MemberPlan::NONE };
    let reply = store.call_with(&fast, decide, Some("u1"), vec![Some(plan)]).unwrap();
    assert_eq!((reply.grant.is_some(), reply.readings[0].unwrap().reset), (true, MINUTE));
}

#[test]
fn a_reset_reaches_another_period_only_under_the_same_name() {
    for (name, left) in [("quota", 100), ("other", 60), ("", 60)] {
        let mut store = Store::default();
        let (day, hour) =
            ([named("quota", limit(WINDOW, 100, DAY))], [named(name, limit(WINDOW, 100, MINUTE))]);
        store.take(&day, 40).unwrap();
        store.take(&hour, 1).unwrap();
        store.act(&hour, Action::Reset);
        assert_eq!(store.remaining(&day), [left], "{name}");
    }
}
