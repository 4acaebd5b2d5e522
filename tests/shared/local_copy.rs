//! The copy in memory that answers while the store fails.

use paceline::Key;
use paceline::Reason::{KeysFull, Limited, Paused};

use crate::rig::{A, HOUR, ONE};
use crate::world::{World, plan};

fn without_store(definition: &str, sharing: &str) -> World {
    let mut world = World::of(definition, &format!("onError=local {sharing}"), 0);
    world.fail();
    world
}

#[test]
fn it_has_its_share_of_the_limit_and_the_burst() {
    let (faster, deeper) = (plan(&[("limit", "40")]), plan(&[("burst", "12")]));
    for (definition, request, burst, wait) in [
        ("slidingLog limit=10 per=1h", ONE, 5, HOUR),
        ("tokenBucket limit=10 per=1h", ONE, 5, HOUR / 5),
        ("tokenBucket limit=10 per=1h burst=20", ONE, 10, HOUR / 5),
        ("tokenBucket limit=10 per=1h burst=20 initial=4", ONE, 2, HOUR / 5),
        ("tokenBucket limit=10 per=1h", ONE.plan(&faster), 20, HOUR / 20),
        ("tokenBucket limit=10 per=1h", ONE.plan(&deeper), 6, HOUR / 5),
    ] {
        let mut world = without_store(definition, "localShare=0.5");
        assert_eq!((world.take_all(request), world.refusal(request).1), (burst, Some(wait)), "{definition}");
    }
    assert_eq!(without_store("concurrency limit=10", "localShare=0.5").take_all(ONE.plan(&faster)), 20);
}

#[test]
fn a_cost_above_the_share_takes_all_of_it() {
    for cost in [6, 10] {
        let mut world = without_store("slidingLog limit=10 per=1h", "localShare=0.5");
        world.take(0, ONE.cost(cost));
        assert_eq!(world.refusal(ONE).0, Limited);
    }
}

#[test]
fn it_follows_reconfigure_and_the_period_of_a_plan_or_an_override() {
    let mut world = without_store("slidingLog limit=2 per=1h", "");
    world.take(0, ONE);
    world.reconfigure("limit=4");
    assert_eq!(world.take_all(ONE), 3);

    // The clock starts at 8:00 on 15 January.
    for (per, wait) in [("1d", 16 * HOUR), ("1mo", (16 * 24 + 16) * HOUR)] {
        let (mut world, plan) = (without_store("fixedWindow limit=1 per=1h", ""), plan(&[("per", per)]));
        world.take(0, ONE.plan(&plan));
        assert_eq!(world.refusal(ONE.plan(&plan)), (Limited, Some(wait)));
    }

    let mut world = World::of("tokenBucket limit=2 per=1h", "onError=local", 0);
    world
        .control(1, |engine, id, now| engine.set_override(id, &plan(&[("per", "4h")]), Key::None, None, now));
    world.take(0, ONE.cost(2));
    world.fail();
    assert_eq!(world.refusal(ONE), (Limited, Some(2 * HOUR)));
}

#[test]
fn a_window_from_the_first_hit_keeps_its_count_and_its_end() {
    let [short, hourly, daily] = ["1m", "1h", "1d"].map(|per| plan(&[("per", per)]));
    for (extra, later) in [("", &hourly), ("isCounter=true", &daily), ("isCounter=true", &short)] {
        let mut world =
            World::of(&format!("fixedWindow limit=9 per=1m align=first-hit {extra}"), "onError=local", 0);
        world.take(0, ONE.cost(3).plan(&hourly));
        world.wait(HOUR / 4);
        world.take(0, ONE.plan(later));
        world.fail();
        assert_eq!(world.take_all(ONE.plan(later)), 5, "{extra}");
        assert_eq!(world.refusal(ONE.plan(later)).1, Some(3 * HOUR / 4), "{extra}");
        world.wait(3 * HOUR / 4);
        assert_eq!(world.take_all(ONE.plan(later)), 9, "{extra}");
    }
}

#[test]
fn what_it_has_granted_still_counts_in_a_second_outage() {
    for cost in [0, 1] {
        let mut world = without_store("fixedWindow limit=9 per=1h align=first-hit", "");
        world.take(0, ONE.cost(5));
        world.recover();
        world.take(0, ONE.cost(cost));
        world.fail();
        assert_eq!(world.take_all(ONE), 4);
    }
}

#[test]
fn it_locks_out_only_a_key_that_is_spent() {
    let definition = "slidingLog limit=2 per=1m by=user blockFor=1h + slidingLog limit=3 per=1s";
    for is_spent_in_the_store in [false, true] {
        let mut world = World::of(definition, "onError=local", 0);
        (!is_spent_in_the_store).then(|| world.fail());
        world.take(0, A.cost(2));
        world.fail();
        assert_eq!([world.refusal(A), world.refusal(A)], [(Limited, Some(HOUR)), (Paused, Some(HOUR))]);
        world.take(0, ONE.key("b"));
        assert_eq!(world.refusal(ONE.key("b")), (Limited, Some(1_000)));
    }
}

#[test]
fn it_heeds_a_pause_of_everyone_or_of_a_key_to_its_end() {
    for key in [Key::None, Key::One("a")] {
        let mut world = without_store("slidingLog limit=2 per=1m by=user", "");
        world.pause(0, 5_000, key);
        assert_eq!(world.refusal(A), (Paused, Some(5_000)));
        world.wait(5_000);
        world.take(0, A);
    }
}

#[test]
fn it_refuses_a_key_for_which_it_has_no_room() {
    let mut world = without_store("slidingLog limit=2 per=1m by=user keys.max=1 keys.whenFull=deny", "");
    world.take(0, A);
    assert_eq!(world.refusal(ONE.key("b")), (KeysFull, None));
}

#[test]
fn it_charges_only_the_units_of_a_request_and_marks_only_a_grant_as_a_dry_runs() {
    let mut world =
        without_store("slidingLog limit=1 per=1h unit=images + slidingLog limit=9 per=1h unit=tokens", "");
    world.take(0, ONE.units(&[("images", 1)]));
    world.take(0, ONE.units(&[("tokens", 5)]));

    let mut world = without_store("slidingLog limit=1 per=1h enforce=false + slidingLog limit=2 per=1d", "");
    let marks = [(); 3].map(|()| world.attempt(0, ONE).readings[0].would_deny);
    assert_eq!(marks, [false, true, false]);
}

#[test]
fn a_reset_empties_it_once_and_no_other_change_does() {
    let mut world = without_store("slidingLog limit=3 per=1h by=user", "");
    assert_eq!(world.take_all(A), 3);
    world.control(0, |engine, id, now| engine.adjust(id, 1, Key::One("a"), now));
    assert_eq!(world.take_all(A), 0);
    world.reset(0, Key::One("a"));
    assert_eq!(world.take_all(A), 3);
}

#[test]
fn it_knows_more_keys_than_a_limiter_without_one() {
    let mut world = World::of("slidingLog limit=1 per=1h by=user", "onError=local readableKeys=true", 0);
    let keys: Vec<_> = (0..20_010).map(|user| user.to_string()).collect();
    keys.iter().for_each(|key| _ = world.take(0, ONE.key(key)));
    world.fail();
    assert!(keys.iter().all(|key| !world.attempt(0, ONE.key(key)).is_granted()));
}

#[test]
fn an_answer_that_has_just_lapsed_holds_nobody() {
    let mut world =
        World::of("fixedWindow limit=9 per=1m align=first-hit isCounter=true", "onError=local", 0);
    world.take(0, ONE.cost(3));
    world.fail();
    world.wait(60_000);
    assert_eq!((world.take_all(ONE), world.refusal(ONE).1), (9, Some(60_000)));

    let mut world = World::of(
        "slidingLog limit=2 per=1s by=user blockFor=1h + slidingLog limit=2 per=1m",
        "onError=local",
        0,
    );
    world.take(0, A.cost(2));
    world.fail();
    assert_eq!(world.peek(A), Some(Limited));
    world.wait(1_000);
    assert_eq!(world.refusal(A), (Limited, Some(59_000)));
}
