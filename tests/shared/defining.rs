//! The definition that a store is given.

use paceline::store::{Rule, SharedLimit};
use paceline::{Key, Options, Reason};

use crate::rig::{A, ONE, options};
use crate::world::{Process, SECOND, World};

fn limits(world: &mut World) -> Vec<SharedLimit> {
    let Process { engine, shared, .. } = world.process(0);
    engine.shared_definition(*shared, &Options::new()).unwrap().limits
}

fn limit(definition: &str) -> SharedLimit {
    limits(&mut World::of(definition, "", 0)).remove(0)
}

#[test]
fn it_has_every_option_that_a_store_needs() {
    let bucket = limit(
        "tokenBucket limit=5 per=1s burst=5 name=My_Rate unit=In-Tokens by=user keys.max=7 keys.whenFull=evict",
    );
    assert_eq!((&*bucket.name, &*bucket.unit, bucket.keys), ("myrate", "intokens", (7, true)));
    assert_eq!(bucket.stated_burst, Some(5));
    assert_eq!(limit("fixedWindow limit=5 per=3mo").calendar.map(|it| it.months), Some(3));
    assert_eq!(limit("slidingLog limit=5 per=1s countFrom=release").rule.expire_after(), Some(300 * SECOND));
    for (given, initial) in [(4, Some(4)), (5, None)] {
        let rule = limit(&format!("tokenBucket limit=5 per=1s initial={given}")).rule;
        assert_eq!(rule, Rule::TokenBucket { burst: 5, initial });
    }
}

#[test]
fn reconfiguring_a_member_changes_its_numbers_alone() {
    let mut world =
        World::of("slidingLog limit=1 per=1h name=first + slidingLog limit=1 per=1d name=second", "", 0);
    let mut expected = limits(&mut world);
    world.control(0, |engine, id, now| {
        engine.with_member(id, Some("second"), |engine, id| engine.reconfigure(id, &options("limit=2"), now))
    });
    expected[1].limit = 2;
    assert_eq!(limits(&mut world), expected);
}

#[test]
fn reconfiguring_forgets_a_denial_but_not_a_pause() {
    let mut world = World::of("slidingLog limit=1 per=1h by=user", "onError=local", 0);
    world.pause(0, 5_000, Key::One("a"));
    assert_eq!(world.take_all(ONE.key("b")), 1);
    world.reconfigure("limit=2");
    world.take(0, ONE.key("b"));
    world.fail();
    assert_eq!(world.refusal(A), (Reason::Paused, Some(5_000)));
}

#[test]
fn a_limiter_that_is_shared_or_partitioned_cannot_be_shared() {
    let mut world = World::of("slidingLog limit=1 per=1h", "", 0);
    let Process { engine, shared, .. } = world.process(0);
    for source in [*shared, engine.partitioned(Options::new()).unwrap()] {
        let error = engine.distributed(source, &options("name=again"), 1).unwrap_err();
        assert!(error.message().contains("must be a built-in limiter"), "{error}");
    }
}
