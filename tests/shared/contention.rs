//! How early a waiter asks and how far ahead it reserves, alone and beside other processes.

use paceline::Key;

use crate::rig::ONE;
use crate::world::{MS, Process, World};

const PACED: &str = "slidingLog limit=1 per=1s";

fn last_reach(world: &World) -> u64 {
    *world.decisions().1.last().unwrap()
}

/// Has a waiter wait for its permit and get it, and returns how far ahead it might reserve.
fn reach(world: &mut World) -> u64 {
    world.attempt(0, ONE);
    let waiter = world.acquire(ONE);
    while world.granted_at(waiter).is_none() {
        world.wait(100);
    }
    last_reach(world)
}

/// Holds this process's waiters back without the store.
fn pause_here(world: &mut World, millis: u64) {
    let (now, Process { engine, limiter, .. }) = (world.now, world.process(0));
    engine.pause(*limiter, millis * MS, Key::None, now).unwrap();
}

#[test]
fn a_waiter_asks_two_round_trips_early_and_reserves_twice_as_far() {
    for (delay, lead) in [(10, 42), (600, 2_000)] {
        let mut world = World::of("slidingLog limit=1 per=4s", "timeout=1m", delay);
        assert_eq!(reach(&mut world), 2 * lead);
        assert_eq!(world.times_of("decide"), [0, 2 * delay + 4_000 - lead]);
    }
    assert_eq!(reach(&mut World::of(&format!("{PACED} + concurrency limit=9"), "", 10)), 0);
}

#[test]
fn a_lost_race_makes_it_reserve_a_second_ahead_for_ten_seconds() {
    let mut world = World::of(PACED, "", 10);
    world.take(0, ONE);
    world.acquire(ONE);
    world.control(1, |engine, id, _| engine.reset(id, Key::None));
    world.wait(500);
    world.take(1, ONE);
    world.wait(1_500);
    assert_eq!(world.decisions().1, [0, 84, 1_000]);
    world.wait(6_000);
    assert_eq!(reach(&mut world), 1_000);
    world.wait(2_000);
    assert_eq!(reach(&mut world), 84);
}

#[test]
fn a_refusal_that_was_expected_or_a_newcomers_is_no_lost_race() {
    let mut world = World::of("slidingLog limit=1 per=7s + slidingLog limit=9 per=1h", "", 10);
    world.take(1, ONE);
    world.acquire(ONE);
    world.wait(8_000);
    assert_eq!(world.decisions().1, [0, 84, 84]);
}

#[test]
fn a_refusal_of_permits_that_were_left_is_a_lost_race() {
    for (own, reach) in [(1, 1_000), (4, 84)] {
        let mut world = World::of("slidingLog limit=9 per=2s", "", 10).with_local("concurrency limit=99");
        world.take(0, ONE.cost(own));
        pause_here(&mut world, 100);
        world.acquire(ONE.cost(6));
        world.take(1, ONE.cost(5));
        world.wait(3_000);
        assert_eq!(last_reach(&world), reach);
    }
}

#[test]
fn beside_a_rival_a_process_asks_for_a_quarter_of_the_free_slots_at_once() {
    for (has_lost, later, together) in [(false, 1_000, 15), (true, 1_000, 3), (true, 9_840, 15)] {
        let mut world = World::of("concurrency limit=17", "", 5).with_local("concurrency limit=99");
        world.take(0, ONE);
        pause_here(&mut world, 100);
        world.acquire(ONE);
        let held = world.take(1, ONE.cost(if has_lost { 16 } else { 1 }));
        world.wait(150);
        world.release(held);
        world.wait(later);
        world.take(0, ONE.cost(0));
        pause_here(&mut world, 100);
        (0..30).for_each(|_| _ = world.acquire(ONE));
        world.sent.clear();
        world.wait(100);
        assert_eq!(world.made("decide").len(), together);
    }
}

#[test]
fn alone_a_process_gets_its_whole_rate_with_few_calls_in_vain() {
    for (definition, cost) in [
        ("leakyBucket limit=50 per=1s", 1),
        ("tokenBucket limit=150 per=1s burst=3", 3),
        ("tokenBucket limit=50 per=1s burst=10", 1),
        ("slidingLog limit=1 per=20ms", 1),
        ("leakyBucket limit=50 per=1s + leakyBucket limit=10 per=1s enforce=false", 1),
    ] {
        let mut world = World::of(definition, "", 40);
        let waiters = [(); 60].map(|()| world.acquire(ONE.cost(cost)));
        world.wait(2_000);
        let times = waiters.map(|index| world.granted_at(index).unwrap());
        assert!(times[20..].windows(2).all(|pair| pair[1] - pair[0] == 20), "{definition}: {times:?}");
        assert_eq!(world.calls.len(), 60, "{definition}");
        assert!(waiters.iter().all(|&index| world.lease(index).readings[0].used <= 10));
        let asked = world.times_of("decide");
        assert!(
            (20..60).all(|at| (150..=250).contains(&(times[at] - asked[at]))),
            "{definition}: {asked:?} {times:?}"
        );
    }
}

#[test]
fn turns_that_a_stall_delivers_together_are_spread_out_or_given_back() {
    for (stall, is_refunded) in [(70, false), (400, true)] {
        let mut world = World::of("leakyBucket limit=50 per=1s", "", 40);
        let waiters = [(); 60].map(|()| world.acquire(ONE));
        world.wait(510);
        world.stall(stall * MS);
        world.wait(3_000);
        let mut times = waiters.map(|index| world.granted_at(index).unwrap());
        times.sort_unstable();
        // A timer may be 5 ms late without putting off the next turn.
        assert_eq!(times.windows(2).map(|pair| pair[1] - pair[0]).min(), Some(15), "{times:?}");
        assert_eq!(!world.made("refund").is_empty(), is_refunded);
    }
}

#[test]
fn a_race_is_forgotten_after_exactly_ten_seconds() {
    let mut world = World::of(PACED, "", 0);
    world.take(0, ONE);
    world.acquire(ONE);
    world.reset(1, Key::None);
    world.wait(500);
    world.take(1, ONE);
    world.wait(9_500);
    assert_eq!((last_reach(&world), reach(&mut world)), (1_000, 0));
}

#[test]
fn permits_that_this_process_took_itself_are_no_lost_race() {
    let mut world = World::of("slidingLog limit=6 per=2s", "", 10);
    world.take(1, ONE.cost(2));
    world.acquire(ONE.cost(5));
    world.wait(500);
    (0..2).for_each(|_| _ = world.take(0, ONE.priority(1)));
    world.wait(3_000);
    assert_eq!(world.decisions(), (vec![5, 1, 1, 5, 5], vec![0, 0, 0, 84, 84]));
}

#[test]
fn waiters_ask_for_what_is_left_and_what_refills_meanwhile() {
    let mut world =
        World::of("tokenBucket limit=50 per=1s burst=10", "", 40).with_local("concurrency limit=99");
    world.take(0, ONE.cost(5));
    pause_here(&mut world, 1);
    (0..20).for_each(|_| _ = world.acquire(ONE));
    world.wait(1);
    // Five are left, and eight come within the lead of 162 ms.
    assert_eq!(world.made("decide").len(), 1 + 5 + 8);
}

#[test]
fn turns_keep_their_order_though_their_delays_are_a_few_milliseconds_off() {
    let mut world = World::of("tokenBucket limit=700 per=1s burst=3000", "", 20);
    world.take(1, ONE.cost(3_000));
    world.network.alters_reply =
        Some(|reply| reply.delay = reply.delay.map(|delay| delay + delay / 1_000 % 4 * MS));
    (0..300).for_each(|_| _ = world.acquire(ONE));
    world.wait(1_000);
    assert!(world.answered.len() == 301 && world.answered.is_sorted(), "{:?}", world.answered);
}

#[test]
fn an_attempt_does_not_wait_for_a_turn_that_is_about_to_come() {
    let mut world = World::of("slidingLog limit=2 per=1s", "", 10);
    world.take(0, ONE.cost(2));
    let waiter = world.acquire(ONE.cost(2));
    world.wait(978);
    world.reset(1, Key::None);
    let attempt = world.take(0, ONE);
    world.wait(10);
    assert_eq!([attempt, waiter].map(|index| world.granted_at(index)), [Some(1_018), Some(1_020)]);
}
