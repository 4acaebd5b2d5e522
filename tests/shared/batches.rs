//! Permits that are taken from the store many at a time.

use paceline::{Key, Kind, Mode, Options, Reason, Request};

use crate::world::{MS, Network, SECOND, World, rate};

fn batched(world: &mut World, kind: Kind, options: Options) -> usize {
    world.start(&[(kind, options)], Options::new().with("batch.size", 100).with("batch.keep", "250ms"))
}

fn world() -> World {
    World::new(1, Network { delay: MS, ..Network::default() })
}

fn count(world: &World, call: &str) -> usize {
    world.calls.iter().filter(|&&made| made == call).count()
}

#[test]
fn a_busy_key_takes_many_at_once_and_the_rest_goes_back() {
    let mut world = world();
    batched(&mut world, Kind::FixedWindow, rate(100_000, "1h"));
    for _ in 0..100 {
        (0..50).for_each(|_| _ = world.ask(0, Mode::Attempt, Request::new()));
        world.pass(5 * MS);
    }
    world.attempt(0, Request::new());
    assert_eq!((0..5_001).filter_map(|index| world.granted_at(index)).count(), 5_001);
    assert!(count(&world, "decide") < 130, "{} calls", count(&world, "decide"));
    world.pass(260 * MS);
    assert_eq!(world.attempt(0, Request::new().cost(0)).reading().remaining, 100_000 - 5_001);
}

#[test]
fn a_quiet_key_takes_one_at_a_time() {
    let mut world = world();
    batched(&mut world, Kind::TokenBucket, rate(100_000, "1h"));
    for _ in 0..20 {
        world.attempt(0, Request::new());
        world.pass(100 * MS);
    }
    assert_eq!(world.calls, ["decide"; 20]);
}

#[test]
fn processes_admit_exactly_the_limit() {
    for kind in [Kind::FixedWindow, Kind::TokenBucket] {
        let mut world = world();
        (0..4).for_each(|_| _ = batched(&mut world, kind, rate(3_000, "30d")));
        for turn in 0..20_000 {
            world.ask(turn % 4, Mode::Attempt, Request::new());
            world.pass(MS / 8);
        }
        world.pass(SECOND);
        assert_eq!((0..20_000).filter_map(|index| world.granted_at(index)).count(), 3_000, "{kind:?}");
    }
}

#[test]
fn a_windows_permits_end_with_the_window() {
    let mut world = world();
    batched(&mut world, Kind::FixedWindow, rate(1_000, "1s"));
    world.pass(900 * MS);
    (0..30).for_each(|_| _ = world.attempt(0, Request::new()));
    world.pass(crate::world::START + 1_010 * MS - world.now);
    let granted = (0..1_200).filter(|_| world.attempt(0, Request::new()).is_granted()).count();
    assert_eq!(granted, 1_000);
}

#[test]
fn this_processs_pause_ends_its_batches() {
    let mut world = world();
    batched(&mut world, Kind::TokenBucket, rate(100_000, "1h"));
    (0..20).for_each(|_| _ = world.attempt(0, Request::new()));
    world.control(0, |engine, id, now| engine.pause(id, SECOND, Key::None, now));
    assert_eq!(world.attempt(0, Request::new()).status.reason(), Some(Reason::Paused));
}

#[test]
fn the_fast_path_answers_as_the_full_one_does() {
    for (seed, kind) in (0..20).zip([Kind::TokenBucket, Kind::FixedWindow].into_iter().cycle()) {
        let [fast, full] = [false, true].map(|is_watched| {
            let mut world = World::new(seed, Network { delay: MS, ..Network::default() });
            batched(&mut world, kind, rate(300, "1s").with("by", "user"));
            // A listener keeps every request off the fast path.
            world.control(0, |engine, id, _| engine.watch(id, is_watched));
            for _ in 0..3_000 {
                let random = &mut world.random;
                let (key, cost, time) =
                    (random.pick(&["a", "b"]), random.pick(&[1, 1, 1, 2]), random.below(MS));
                world.ask(0, Mode::Attempt, Request::new().key(key).cost(cost));
                world.pass(time);
            }
            world.pass(SECOND);
            let figures = |index| {
                let lease = world.lease(index);
                (lease.status, lease.retry_after, lease.readings.clone())
            };
            ((0..3_000).map(figures).collect::<Vec<_>>(), world.calls.clone())
        });
        assert!(fast == full, "seed {seed}");
        assert!(fast.1.len() < 2_500, "{} calls", fast.1.len());
    }
}
