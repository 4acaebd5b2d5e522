//! A bucket that decides without the lock must answer as the engine does.

use std::time::Duration;

use paceline::native::Limiter;
use paceline::{Cost, Engine, Key, Kind, Options, Plan, Request};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::{SECOND, available, build, manual, options, plan};

fn numbers() -> impl Strategy<Value = Options> {
    let limit = select(&[0, 1, 3, 7, 1_000, 7_000, 1 << 30, (1 << 53) - 1u64][..]);
    let per = select(&["7ns", "30ns", "1s", "1m", "36500d"][..]);
    (limit, per, 1..12u64).prop_map(|(limit, per, burst)| {
        Options::new().with("limit", limit).with("per", per).with("burst", burst)
    })
}

proptest! {
    #![proptest_config(Config { cases: 1_500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_cache_answers_as_the_engine_and_never_refunds_more(
        (first, is_keyed, scale) in (numbers(), any::<bool>(), select(&[1, 50_000_000, 1u64 << 52][..])),
        calls in vec((0..30, 0..6u64, select(&["a", "a", "a key that is too long to be inline"][..]), numbers()), 0..80),
        settlements in vec((any::<prop::sample::Index>(), 0..4u64), 0..8),
    ) {
        let options = if is_keyed { first.with("by", "user") } else { first };
        let ((clock, runtime), mut engine, mut now) = (manual(), Engine::new(), 0);
        let limiter = runtime.create(Kind::TokenBucket, options.clone()).unwrap();
        let (id, mut leases) = (engine.create(Kind::TokenBucket, options).unwrap(), Vec::new());
        let mut is_changed = false;
        let given = |key| if is_keyed { Key::One(key) } else { Key::None };
        // A grant that is dropped unsettled enables the cache.
        let probe = if is_keyed { Request::new().cost(0).key("a") } else { Request::new().cost(0) };
        prop_assert_eq!(limiter.attempt(probe).unwrap().status(), engine.attempt(id, &probe, now).unwrap().status);
        for (call, amount, key, numbers) in calls {
            let (mut request, key, span) = (Request::new().cost(amount), given(key), amount * scale);
            request.key = key;
            match call {
                0 => prop_assert_eq!(limiter.peek(request), engine.peek(id, &request, now)),
                1 => prop_assert_eq!(limiter.statistics(key), engine.statistics(id, key, now)),
                // A second one could magnify the fraction of a nanosecond by which a checkout rounds up the first.
                2 if !std::mem::replace(&mut is_changed, true) => prop_assert_eq!(limiter.reconfigure(numbers.clone()), engine.reconfigure(id, &numbers, now)),
                3 => prop_assert_eq!(limiter.adjust(amount as i64 - 3, key), engine.adjust(id, amount as i64 - 3, key, now)),
                4 => prop_assert_eq!(limiter.pause(Duration::from_nanos(span), key), engine.pause(id, span, key, now)),
                5 => prop_assert_eq!(limiter.reset(key), engine.reset(id, key)),
                6..=12 => {
                    now += span;
                    clock.advance(Duration::from_nanos(span));
                }
                _ => {
                    let (lease, expected) = (limiter.attempt(request).unwrap(), engine.attempt(id, &request, now).unwrap());
                    let mut answer = lease.answer().into_owned();
                    answer.serial = expected.serial;
                    prop_assert_eq!(&answer, &*expected);
                    leases.push((lease, expected, key));
                }
            }
        }
        for (pick, real) in settlements.into_iter().take(leases.len()) {
            let (lease, expected, key) = pick.get_mut(&mut leases);
            prop_assert_eq!(lease.settle(real), expected.settle(&mut engine, Cost::Permits(real), now));
            prop_assert!(limiter.statistics(*key).unwrap().available <= engine.statistics(id, *key, now).unwrap().available);
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 1_000, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    /// The rates' ticks divide each other's, so no checkout has anything to round.
    #[test]
    fn the_cache_answers_as_the_engine_however_plans_and_overrides_change(
        (is_keyed, extra) in (any::<bool>(), select(&["", "", "", "blockFor=3s", "enforce=false"][..])),
        calls in vec((0..60, 0..5u64, 0..2usize, 0..5usize), 0..120),
    ) {
        let by = if is_keyed { "by=user" } else if extra.starts_with("block") { return Ok(()) } else { "" };
        let numbers = options(&format!("limit=4 per=1s {by} {extra}"));
        let plans = ["limit=2", "limit=8", "limit=8", "limit=8 burst=3", "per=2s"].map(plan);
        let ((clock, runtime), mut engine, mut now) = (manual(), Engine::new(), 0);
        let limiter = runtime.create(Kind::TokenBucket, numbers.clone()).unwrap();
        let id = engine.create(Kind::TokenBucket, numbers).unwrap();
        let mut plan_of: [Option<&Plan>; 2] = [None; 2];
        for (call, amount, user, pick) in calls {
            let (mut request, span) = (Request::new().cost(amount), amount * 130_000_000);
            let key = if is_keyed { Key::One(["a", "b"][user]) } else { Key::None };
            (request.key, request.plan) = (key, plan_of[user]);
            let expiry = (amount > 0).then_some(2 * span);
            match call {
                0..=3 => plan_of[user] = Some(&plans[pick]),
                4 => plan_of[user] = None,
                5 => prop_assert_eq!(
                    limiter.set_override(&plans[pick], key, expiry.map(Duration::from_nanos)),
                    engine.set_override(id, &plans[pick], key, expiry, now)
                ),
                6 => prop_assert_eq!(limiter.clear_override(key), engine.clear_override(id, key, now)),
                7 => prop_assert_eq!(limiter.statistics(key), engine.statistics(id, key, now)),
                8 => prop_assert_eq!(limiter.adjust(amount as i64 - 2, key), engine.adjust(id, amount as i64 - 2, key, now)),
                9 => prop_assert_eq!(limiter.peek(request), engine.peek(id, &request, now)),
                10 if by.is_empty() && pick < 2 => {
                    let change = Options::new().with("enforce", pick == 0);
                    prop_assert_eq!(limiter.reconfigure(change.clone()), engine.reconfigure(id, &change, now));
                }
                11..=24 => {
                    now += span;
                    clock.advance(Duration::from_nanos(span));
                }
                _ => {
                    let expected = engine.attempt(id, &request, now).unwrap();
                    let mut answer = limiter.attempt(request).unwrap().answer().into_owned();
                    answer.serial = expected.serial;
                    prop_assert_eq!(&answer, &*expected);
                }
            }
        }
    }
}

/// Grants that are made on one word share its serial.
fn is_cached(limiter: &Limiter, request: Request) -> bool {
    let serials = [(); 5].map(|()| limiter.attempt(request).unwrap().answer().serial);
    assert!(!serials.contains(&0), "one was denied");
    serials[3] == serials[4]
}

#[test]
fn a_key_that_keeps_to_one_plan_is_cached_unless_more_than_its_permits_bears_on_it() {
    let (paid, lifted) = (plan("limit=1000"), plan("limit=2000"));
    for (by, request) in [("by=user", Request::new().key("a")), ("", Request::new())] {
        let (clock, runtime) = manual();
        let limiter = build(&runtime, "tokenBucket", &format!("limit=100 per=1s {by}"));
        assert!(is_cached(&limiter, request) && is_cached(&limiter, request.plan(&paid)));

        // Its debt drains at the earlier rate for now.
        assert!(!is_cached(&limiter, request));
        clock.advance(SECOND);
        assert!(is_cached(&limiter, request));

        limiter.set_override(&lifted, request.key, Some(SECOND)).unwrap();
        assert!(!is_cached(&limiter, request.plan(&paid)));
        clock.advance(SECOND);
        assert!(is_cached(&limiter, request.plan(&paid)));

        limiter.reconfigure(options("enforce=false")).unwrap();
        assert!(!is_cached(&limiter, request.plan(&paid)));
    }
    let blocking = build(&manual().1, "tokenBucket", "limit=100 per=1s by=user blockFor=1m");
    assert!(!is_cached(&blocking, "a".into()));
}

#[test]
fn a_bucket_from_a_definition_is_cached_until_an_update_makes_it_something_else() {
    let bucket = |limit| format!(r#"{{ "policy": "token-bucket", "limit": {limit}, "per": "1h" }}"#);
    let limiter = manual().1.from_definition(&bucket(5)).unwrap();
    assert!(is_cached(&limiter, ().into()));
    limiter.update(&bucket(20)).unwrap();
    assert!(is_cached(&limiter, ().into()));
    assert_eq!(available(&limiter), 10);

    limiter
        .update(&format!(
            r#"{{ "chain": [{}, {{ "policy": "sliding-log", "limit": 6, "per": "1h" }}] }}"#,
            bucket(20)
        ))
        .unwrap();
    assert_eq!((0..9).filter(|_| limiter.attempt(()).unwrap().is_granted()).count(), 6);
}

#[test]
fn a_grant_made_without_the_lock_is_settled_under_its_plan_and_once_for_its_unit() {
    let (limiter, paid) =
        (build(&manual().1, "tokenBucket", "limit=10 per=1h unit=tokens by=user"), plan("limit=100"));
    let request = Request::new().key("a").plan(&paid);
    assert!(is_cached(&limiter, request));
    let lease = limiter.attempt(request.cost(40)).unwrap();
    lease.settle(Cost::Units(&[])).unwrap();
    lease.refund();
    assert_eq!(limiter.statistics("a").unwrap().available, 55);
    [15, 0].into_iter().for_each(|real| lease.settle(Cost::Units(&[("tokens", real)])).unwrap());
    assert_eq!(limiter.statistics("a").unwrap().available, 80);
}

fn enable_cache(limiter: &Limiter) {
    (0..2).for_each(|_| assert!(limiter.attempt(0).unwrap().is_granted()));
}

#[test]
fn a_grant_made_without_the_lock_can_be_settled_either_way() {
    for (real, left) in [(0, 100), (10, 90), (70, 30)] {
        let limiter = build(&manual().1, "tokenBucket", "limit=100 per=1m");
        enable_cache(&limiter);
        let lease = limiter.attempt(40).unwrap();
        lease.settle(real).unwrap();
        lease.refund();
        assert_eq!(available(&limiter), left);
    }
}

#[test]
fn a_grant_made_without_the_lock_is_refunded_to_the_nanosecond() {
    let (clock, runtime) = manual();
    let limiter = build(&runtime, "tokenBucket", "limit=1 per=1h");
    enable_cache(&limiter);
    let lease = limiter.attempt(()).unwrap();
    clock.advance(Duration::from_nanos(1));
    lease.refund();
    assert_eq!(available(&limiter), 1);
}

#[test]
fn a_busy_bucket_refunds_in_full_from_the_start_and_after_any_settlement() {
    for was_open in [false, true] {
        let (clock, runtime) = manual();
        let limiter = build(&runtime, "tokenBucket", "limit=10 per=1s");
        if was_open {
            enable_cache(&limiter);
            limiter.attempt(1).unwrap().refund();
        }
        let mut leases = vec![limiter.attempt(4).unwrap(), limiter.attempt(6).unwrap()];
        for _ in 0..10 {
            clock.advance(SECOND / 2);
            leases.push(limiter.attempt(5).unwrap());
        }
        leases[0].refund();
        assert_eq!(available(&limiter), 4);
    }
}

#[test]
fn a_grant_made_without_the_lock_is_settled_on_a_chain_that_outlives_its_handle() {
    let bucket = build(&manual().1, "tokenBucket", "limit=9 per=1h");
    enable_cache(&bucket);
    let lease = bucket.attempt(5).unwrap();
    let chain = Limiter::chain([&bucket], Options::new()).unwrap();
    bucket.close();
    lease.settle(7).unwrap();
    assert_eq!(available(&chain), 2);
}

#[test]
fn a_bucket_and_a_chain_over_it_share_their_permits() {
    let bucket = build(&manual().1, "tokenBucket", "limit=6 per=1h");
    (0..2).for_each(|_| assert!(bucket.attempt(()).unwrap().is_granted()));
    let chain = Limiter::chain([&bucket], Options::new()).unwrap();
    let granted =
        [&chain, &bucket].repeat(5).into_iter().filter(|limiter| limiter.attempt(()).unwrap().is_granted());
    assert_eq!(granted.count(), 4);
}

#[test]
fn busy_keys_stay_within_the_cap_and_a_flood_frees_no_heavy_user() {
    let limiter = build(&manual().1, "tokenBucket", "limit=5 per=1h by=ip keys.max=100");
    (0..5).for_each(|_| assert!(limiter.attempt("heavy").unwrap().is_granted()));
    for key in (0..5_000).map(|n| n.to_string()) {
        (0..3).for_each(|_| assert!(limiter.attempt(&key).unwrap().is_granted()));
    }
    assert!(!limiter.attempt("heavy").unwrap().is_granted());
    let statistics = limiter.statistics(()).unwrap();
    assert_eq!((statistics.keys, statistics.succeeded, statistics.failed), (100, 15_005, 1));
}

#[test]
fn more_busy_keys_than_the_cache_holds_are_still_limited_exactly() {
    let (clock, runtime) = manual();
    let limiter = build(&runtime, "tokenBucket", "limit=3 per=1h by=ip");
    let keys: Vec<String> = (0..120_000).map(|n| n.to_string()).collect();
    for round in 0..4 {
        assert!(keys.iter().all(|key| limiter.attempt(key).unwrap().is_granted() == (round < 3)));
        clock.advance(SECOND);
    }
}
