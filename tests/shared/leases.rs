//! What a lease's acts send to the store, and what becomes of a grant that nobody wants.

use paceline::store::MemberPlan;
use paceline::{Cost, Mode, Reason, StoreError, StoreErrorKind};

use crate::rig::{A, ONE, neighbours};
use crate::world::{SECOND, World, plan};

#[test]
fn only_a_lease_that_holds_a_slot_is_released_in_the_store() {
    for (definition, cost, releases) in [
        ("slidingLog limit=9 per=1h", 1, 0),
        ("concurrency limit=9", 0, 0),
        ("slidingLog limit=9 per=1h + concurrency limit=9", 1, 1),
    ] {
        // A slot in memory makes every lease worth releasing.
        let mut world = World::of(definition, "", 0).with_local("concurrency limit=9");
        let lease = world.take(0, ONE.cost(cost));
        world.release(lease);
        assert_eq!(world.made("release").len(), releases, "{definition}");
    }
}

#[test]
fn a_settlement_names_the_limit_of_its_grant_only_where_a_bucket_may_have_a_lower_one() {
    let (paid, free) = (plan(&[("limit", "100")]), plan(&[("limit", "5")]));
    for (kind, request, change, expected) in [
        ("tokenBucket", ONE, "", None),
        ("tokenBucket", ONE, "limit=20", None),
        ("tokenBucket", ONE, "limit=5", Some(10)),
        ("tokenBucket", ONE.plan(&paid), "", Some(100)),
        ("tokenBucket", ONE.plan(&free), "", Some(5)),
        ("slidingLog", ONE.plan(&paid), "", None),
    ] {
        let mut world = World::of(&format!("{kind} limit=10 per=1h"), "", 0);
        let [settled, refunded] = [(); 2].map(|()| world.take(0, request));
        if !change.is_empty() {
            world.reconfigure(change);
        }
        world.act(settled, |lease, engine, now| lease.settle(engine, Cost::Permits(3), now).unwrap());
        world.refund(refunded);
        let plans = expected.map(|limit| Some(MemberPlan { limit: Some(limit), ..MemberPlan::NONE }));
        assert_eq!(world.made("settle")[0].1.plans, Vec::from_iter(plans), "{kind} {change}");
        assert_eq!(world.made("refund")[0].1.plans, []);
    }
}

#[test]
fn a_renewal_keeps_a_slot_in_the_store_or_in_the_local_copy() {
    for is_down in [false, true] {
        let mut world = World::of("concurrency limit=1 expireAfter=1s", "onError=local", 0);
        is_down.then(|| world.fail());
        let held = world.take(0, ONE);
        world.wait(800);
        world.act(held, |lease, engine, now| lease.renew(engine, now));
        world.wait(800);
        assert_eq!((world.refusal(ONE).0, world.statistics().running), (Reason::Limited, 1));
        world.wait(200);
        assert_eq!(world.statistics().running, 0);
        world.take(0, ONE);
    }
}

#[test]
fn a_host_renews_only_slots_with_no_stated_expiry() {
    for (definition, interval) in [
        ("slidingLog limit=1 per=1s + concurrency limit=1", Some(20 * SECOND)),
        ("concurrency limit=1 expireAfter=1h", None),
        ("slidingLog limit=1 per=1s countFrom=release", None),
        ("slidingLog limit=1 per=1s", None),
    ] {
        let mut world = World::of(definition, "", 0);
        let process = world.process(0);
        let member = process.engine.store_member(process.shared).unwrap();
        assert_eq!(process.engine.renewal_interval(member), interval, "{definition}");
        assert_eq!(process.engine.store_shares(member, &ONE).len(), definition.split('+').count());
    }
}

#[test]
fn a_failed_release_is_repeated_once_and_only_if_that_can_help() {
    for (definition, kind, repeats) in [
        ("concurrency limit=9", StoreErrorKind::Failed, 1),
        ("concurrency limit=9", StoreErrorKind::Unusable, 0),
        ("slidingLog limit=9 per=1h", StoreErrorKind::Failed, 0),
    ] {
        let mut world = World::of(definition, "", 1);
        let lease = world.take(0, ONE);
        world.network.failure = Some((StoreError::new(kind, "down"), None));
        world.refund(lease);
        for _ in 0..3 {
            world.wait(10);
            world.recover();
            world.ask(0, Mode::Attempt, ONE);
            world.fail();
            world.wait(10);
            world.attempt(0, ONE);
        }
        assert_eq!(world.made("release").len(), repeats, "{definition}, {kind:?}");
    }
}

#[test]
fn a_shard_keeps_a_bounded_number_of_failed_releases() {
    let mut world = World::of("concurrency limit=1 by=user", "", 0);
    let leases: Vec<_> = neighbours().take(1_030).map(|key| world.take(0, ONE.key(&key))).collect();
    world.fail();
    leases.into_iter().for_each(|lease| world.release(lease));
    world.wait(10);
    world.recover();
    world.take(0, A);
    assert_eq!(world.made("release").len(), 1_030 + 1_024);
}

#[test]
fn a_grant_that_comes_after_its_timeout_is_refunded_unless_the_request_went_ahead() {
    for (definition, on_error, expected) in [
        ("slidingLog limit=9 per=1h", "deny", &["decide", "refund"][..]),
        ("slidingLog limit=9 per=1h", "allow", &["decide"]),
        ("slidingLog limit=9 per=1h", "local", &["decide"]),
        ("concurrency limit=9", "allow", &["decide", "release"]),
    ] {
        let mut world = World::of(definition, &format!("timeout=100ms onError={on_error}"), 80);
        world.attempt(0, ONE);
        world.network.delay = 0;
        world.wait(1_000);
        assert_eq!(world.calls, expected, "{definition}, {on_error}");
    }
}

#[test]
fn the_refund_of_a_cancelled_waiters_grant_wakes_the_one_that_it_kept_out() {
    let mut world = World::of("slidingLog limit=1 per=1h", "", 10);
    let cancelled = world.acquire(ONE);
    world.cancel(cancelled);
    let waiter = world.acquire(ONE);
    world.wait(1_000);
    assert_eq!(world.granted_at(waiter), Some(60));
}

#[test]
fn a_refund_reaches_each_shared_limiter_of_a_chain() {
    let mut world =
        World::of("slidingLog limit=1 per=1h", "", 0).with_shared("slidingLog limit=1 per=1d", "");
    let lease = world.take(0, ONE);
    world.refund(lease);
    world.take(0, ONE);
}
