//! Waiters reserve their turns, so a limit's rate does not depend on how far away its store is.

use paceline::{Key, Kind, Mode, Options, Reason, Request};

use crate::world::{MS, Network, SECOND, World, rate};

/// The milliseconds at which processes with long lines get their grants in 10 s, and their calls for each.
fn grants(member: (Kind, Options), processes: usize, network: Network) -> (Vec<u64>, f64) {
    let mut world = World::new(1, network);
    for _ in 0..processes {
        let process = world.start(std::slice::from_ref(&member), Options::new());
        (0..2_000).for_each(|_| _ = world.ask(process, Mode::Acquire, Request::new()));
    }
    world.pass(10 * SECOND);
    let mut times: Vec<u64> = (0..world.asked.len()).filter_map(|index| world.granted_at(index)).collect();
    times.sort_unstable();
    let calls = world.calls.len() as f64 / times.len() as f64;
    (times, calls)
}

fn away(delay: u64, jitter: u64) -> Network {
    Network { delay: delay * MS, jitter: jitter * MS, ..Network::default() }
}

#[test]
fn even_spacing_holds_at_any_distance() {
    let members = [(Kind::LeakyBucket, rate(50, "1s")), (Kind::SlidingLog, rate(1, "20ms"))];
    for (member, processes, delay) in members
        .iter()
        .flat_map(|it| [(it, 1, 1), (it, 1, 40), (it, 1, 150), (it, 4, 1), (it, 4, 40), (it, 16, 40)])
    {
        let (times, calls) = grants(member.clone(), processes, away(delay, 0));
        let case = format!("{:?}, {processes} processes, {delay} ms away", member.0);
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= 20), "{case}: {times:?}");
        let steady = times.iter().filter(|&&at| at > 1_000).count();
        assert!(steady >= if processes == 1 { 450 } else { 440 }, "{case}: {steady} in 9 s");
        assert!(calls < 1.6 + processes as f64 / 4.0, "{case}: {calls} calls a grant");
    }
}

#[test]
fn every_policy_delivers_its_rate_through_jitter() {
    for kind in [
        Kind::TokenBucket,
        Kind::LeakyBucket,
        Kind::FixedWindow,
        Kind::SlidingLog,
        Kind::SegmentedWindow,
        Kind::SlidingCounter,
    ] {
        for processes in [1, 4] {
            let (times, _) = grants((kind, rate(100, "1s")), processes, away(30, 20));
            let steady = times.iter().filter(|&&at| at > 2_000).count();
            assert!((760..=810).contains(&steady), "{kind:?}, {processes} processes: {steady} in 8 s");
        }
    }
}

#[test]
fn a_reserved_turn_is_given_back_on_a_cancellation_and_heeds_a_pause_and_a_timeout() {
    let mut world = World::new(1, away(40, 0));
    let process = world.start(&[(Kind::SlidingLog, rate(1, "1s"))], Options::new());
    world.attempt(process, Request::new());
    let too_short = world.ask(process, Mode::Acquire, Request::new().timeout(900 * MS));
    let [cancelled, paused] = [(); 2].map(|()| world.ask(process, Mode::Acquire, Request::new()));
    world.pass(950 * MS);
    assert_eq!(world.lease(too_short).status.reason(), Some(Reason::Timeout));
    assert_eq!(world.calls, ["decide"; 2]);
    world.cancel(cancelled);
    world.pass(SECOND);
    assert!(world.granted_at(paused).is_some_and(|at| at < 1_300), "{:?}", world.granted_at(paused));

    let paused = world.ask(process, Mode::Acquire, Request::new());
    world.pass(150 * MS);
    world.control(process, |engine, id, now| engine.pause(id, 5 * SECOND, Key::None, now));
    world.pass(6 * SECOND);
    assert!(world.granted_at(paused).is_some_and(|at| at >= 7_180), "{:?}", world.granted_at(paused));
}

#[test]
fn paced_calls_do_not_bunch_behind_a_local_slot() {
    let mut world = World::new(1, away(5, 0));
    let process = world.start(&[(Kind::LeakyBucket, rate(1, "200ms"))], Options::new());
    world.add_local(process, Kind::Concurrency, Options::new().with("limit", 1));
    let waiters = [(); 5].map(|()| world.ask(process, Mode::Acquire, Request::new()));
    world.pass(1_500 * MS);
    for _ in 0..1_000 {
        waiters.iter().for_each(|&index| world.act(index, |lease, engine, now| lease.release(engine, now)));
        world.pass(MS);
    }
    assert_eq!(waiters.map(|index| world.granted_at(index).unwrap()), [10, 1_510, 1_710, 1_910, 2_110]);
}

#[test]
fn a_timeout_bounds_only_the_wait_in_the_queue() {
    let mut world = World::new(1, away(200, 0));
    let process = world.start(&[(Kind::TokenBucket, rate(1_000, "1s"))], Options::new());
    world.add_local(process, Kind::CircuitBreaker, Options::new());
    let waiters = [0, MS].map(|timeout| world.ask(process, Mode::Acquire, Request::new().timeout(timeout)));
    world.pass(SECOND);
    assert_eq!(
        waiters.map(|index| (world.granted_at(index), world.lease(index).waited)),
        [(Some(400), 0); 2]
    );
}

#[test]
fn each_process_keeps_its_order_when_a_window_turns_between_two_calls() {
    for seed in 0..10 {
        let mut world = World::new(seed, away(3 + 5 * seed, 0));
        (0..4).for_each(|_| _ = world.start(&[(Kind::FixedWindow, rate(150, "100ms"))], Options::new()));
        for turn in 0..4_000 {
            world.ask(turn % 4, Mode::Acquire, Request::new());
            world.pass(MS / 3);
        }
        world.pass(30 * SECOND);
        for process in 0..4 {
            let order: Vec<_> = world.answered.iter().filter(|&&index| index % 4 == process).collect();
            assert!(
                order.len() == 1_000 && order.is_sorted(),
                "seed {seed}: {:?}",
                order.windows(3).find(|it| !it.is_sorted())
            );
        }
    }
}

#[test]
fn reserved_turns_do_not_leave_in_a_bunch_after_a_stall_or_through_jitter() {
    for (kind, options) in [(Kind::LeakyBucket, rate(50, "1s")), (Kind::SlidingLog, rate(1, "20ms"))] {
        for jitter in [0, 30] {
            let mut world = World::new(1, away(40, jitter));
            world.start(&[(kind, options.clone())], Options::new());
            (0..600).for_each(|_| _ = world.ask(0, Mode::Acquire, Request::new()));
            for stall in [30, 90, 300, 900] {
                world.pass(2 * SECOND);
                world.stall(stall * MS);
            }
            world.pass(5 * SECOND);
            let mut times: Vec<_> = (0..600).map(|index| world.granted_at(index).expect("a grant")).collect();
            times.sort_unstable();
            let bunch = times.windows(3).find(|three| three[2] - three[0] < 35);
            assert_eq!(bunch, None, "{kind:?}, {jitter} ms of jitter");
        }
    }
}
