//! Reserving turns.

use paceline::Request;
use paceline::store::{Action, Rule, SharedLimit, StoreCorrection};

use super::rig::*;

fn delays(store: &mut Store, limits: &[SharedLimit], within: u64) -> Vec<u64> {
    let mut next = || Some(store.decide(limits, 1, within)).filter(|reply| reply.grant.is_some())?.delay;
    std::iter::from_fn(&mut next).collect()
}

#[test]
fn turns_are_spaced_exactly_and_readings_are_as_of_now() {
    let (mut store, limits) = (Store::default(), [bucket(3, SECOND, 1)]);
    assert_eq!(delays(&mut store, &limits, SECOND), [0, 333_333_334, 666_666_668]);
    let reply = store.decide(&limits, 1, 2 * SECOND);
    assert_eq!((reply.delay, reply.readings[0].unwrap().wait), (Some(1_000_000_002), 1_333_333_336));
    let refused = store.decide(&limits, 1, 0);
    assert_eq!((refused.grant, refused.delay), (None, Some(0)));

    let log = [limit(Rule::SlidingLog, 2, SECOND)];
    assert_eq!(delays(&mut Store::default(), &log, SECOND), [0, 0, SECOND, SECOND]);
}

#[test]
fn a_window_takes_turns_only_until_it_ends() {
    for rule in
        [WINDOW, Rule::FixedWindow { from_first_hit: true }, Rule::simple(paceline::Kind::SlidingCounter)]
    {
        let limits = [bucket(1, SECOND, 1), limit(rule, 100, 3 * SECOND)];
        assert_eq!(delays(&mut Store::default(), &limits, MINUTE), [0, SECOND, 2 * SECOND]);
    }
}

#[test]
fn a_pause_a_ration_or_a_member_that_holds_rules_a_turn_out() {
    let limits = [bucket(1, SECOND, 1)];
    let ration = StoreCorrection { ration: Some((9, DAY)), ..StoreCorrection::default() };
    for (action, key) in [
        (Action::Pause { duration: 1 }, Some("u1")),
        (Action::Pause { duration: 1 }, None),
        (Action::Sync { pause: 0, pauses_keys: false, corrections: vec![Some(ration)] }, Some("u1")),
    ] {
        let mut store = Store::default();
        store.take(&limits, 1).unwrap();
        store.call(&limits, action, key).unwrap();
        assert!(delays(&mut store, &limits, MINUTE).is_empty());
    }
    assert_eq!(delays(&mut Store::default(), &[bucket(1, SECOND, 1), slots(9, DAY)], MINUTE), [0]);
}

#[test]
fn the_last_turn_can_be_given_back() {
    let (mut store, limits) = (Store::default(), [bucket(1, SECOND, 1)]);
    store.take(&limits, 1).unwrap();
    let grant = store.decide(&limits, 1, MINUTE).grant.unwrap();
    store.refund(&limits, &grant, 1);
    assert_eq!(store.decide(&limits, 1, MINUTE).delay, Some(SECOND));
}

#[test]
fn the_instants_of_the_grants_that_are_kept_obey_every_limit() {
    let mut reserved = 0;
    for seed in 0..300 {
        let mut random = Random(seed);
        let member = |_| {
            let (permits, per) = (2 + random.below(6), random.pick(&[SECOND, 3 * SECOND, 10 * SECOND]));
            random.pick(&[&every_policy(permits, per)[..6], &[bucket(permits, per, 2)]].concat())
        };
        let limits: Vec<_> = (0..1 + seed % 3).map(member).collect();
        // Refunding a window's first hit does not move the window, so a replay would have other ones.
        let refunds = limits.iter().all(|limit| limit.rule != Rule::FixedWindow { from_first_hit: true });
        let (mut store, mut kept) = (Store::default(), Vec::new());
        for _ in 0..150 {
            store.now += random.pick(&[0, 0, 1, 1]) * random.below(SECOND);
            let (cost, within) = (1 + random.below(2), random.pick(&[0, SECOND, 20 * SECOND]));
            let reply = store.decide(&limits, cost, within);
            let delay = reply.delay.unwrap();
            assert!(delay <= within);
            kept.extend(reply.grant.map(|grant| (store.now + delay, cost, grant)));
            if refunds && !kept.is_empty() && random.below(5) == 0 {
                let (_, cost, grant) = kept.remove(kept.len().saturating_sub(1 + random.below(4) as usize));
                store.refund(&limits, &grant, cost);
            }
            reserved += u64::from(delay > 0);
        }
        kept.sort();
        for limit in &limits {
            let (mut engine, limiter) = in_memory(limit);
            for &(instant, cost, _) in &kept {
                let lease = engine.attempt(limiter, &Request::new().cost(cost), instant).unwrap();
                assert!(lease.is_granted(), "seed {seed}: at {instant}, {limit:?}");
            }
        }
    }
    assert!(reserved > 2000, "{reserved}");
}
