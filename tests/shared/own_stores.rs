//! Stores that do less than the built-in ones, or get their replies wrong.

use paceline::store::{Action, StoreNumbers, StoreReply};
use paceline::{MAX_PERIOD, Reason, StoreErrorKind};

use crate::rig::ONE;
use crate::world::{World, plan};

#[test]
fn a_reply_that_lacks_readings_or_a_plans_numbers_is_an_error() {
    let no_numbers: fn(&mut StoreReply) =
        |reply| reply.readings.iter_mut().flatten().for_each(|it| it.numbers = None);
    let paid = plan(&[("limit", "50")]);
    for (extra, request, alter) in [
        ("", ONE, (|reply| reply.readings.clear()) as fn(&mut StoreReply)),
        ("", ONE, |reply| reply.readings[0] = None),
        ("", ONE.plan(&paid), no_numbers),
        ("enforce=false", ONE, no_numbers),
    ] {
        let mut world = World::of(&format!("slidingLog limit=9 per=1h {extra}"), "", 0);
        world.network.alters_reply = Some(alter);
        let lease = world.attempt(0, request);
        assert_eq!(lease.status.reason(), Some(Reason::StoreError));
        assert_eq!(lease.store_error().map(|error| error.kind), Some(StoreErrorKind::Unusable));
    }
}

#[test]
fn a_refusal_with_no_hint_is_asked_about_again_after_10_ms() {
    let mut world = World::of("slidingLog limit=1 per=1h", "", 0);
    world.take(1, ONE);
    world.network.alters_reply = Some(|reply| reply.readings.iter_mut().flatten().for_each(|it| it.wait = 0));
    assert_eq!(world.refusal(ONE), (Reason::Limited, Some(10)));
    world.wait(5);
    world.acquire(ONE);
    world.wait(40);
    assert_eq!(world.times_of("decide"), [0, 10, 20, 30, 40]);
}

#[test]
fn a_store_that_declines_a_turn_is_asked_again_only_when_that_is_due() {
    let mut world = World::of("slidingLog limit=1 per=1s", "", 10);
    world.network.alters_call = Some(|operation| {
        if let Action::Decide { within, .. } = &mut operation.action {
            *within = 0;
        }
    });
    world.take(0, ONE);
    world.acquire(ONE);
    world.wait(2_000);
    assert_eq!(world.times_of("decide"), [0, 978, 1_020]);
}

#[test]
fn a_store_that_reserves_no_turns_is_not_asked_early() {
    let mut world = World::of("slidingLog limit=1 per=1s", "", 10);
    world.network.alters_reply = Some(|reply| reply.delay = None);
    world.take(0, ONE);
    world.acquire(ONE);
    world.wait(2_000);
    assert_eq!((world.times_of("decide"), world.decisions().1), (vec![0, 1_020], vec![0, 0]));
}

#[test]
fn a_period_for_slots_or_of_over_a_century_is_an_error_and_does_not_reach_the_local_copy() {
    fn set_period(reply: &mut StoreReply, per: u64) {
        reply.readings[0].as_mut().unwrap().numbers =
            Some(StoreNumbers { limit: 9, capacity: 9, per: Some(per) });
    }
    for (definition, alter) in [
        ("concurrency limit=3", (|reply| set_period(reply, 1_000)) as fn(&mut StoreReply)),
        ("slidingLog limit=3 per=1h", |reply| set_period(reply, MAX_PERIOD + 1)),
    ] {
        let mut world = World::of(definition, "onError=local", 0);
        world.network.alters_reply = Some(alter);
        let kind = world.attempt(0, ONE).store_error().map(|error| error.kind);
        assert_eq!(kind, Some(StoreErrorKind::Unusable));
        world.fail();
        assert_eq!(world.take_all(ONE), 2);
    }
}
