//! Plans, overrides, lock-outs and dry runs, where the store's client has a part in them.

use paceline::{Key, Kind, Mode, Options, Reason, Request, StoreError, StoreErrorKind};

use crate::world::{MS, Network, SECOND, World, plan, rate};

fn by_user(kind: Kind, limit: u64, per: &str) -> (Kind, Options) {
    (kind, rate(limit, per).with("by", "user").with("name", "rate"))
}

fn world_of(processes: usize, members: &[(Kind, Options)], sharing: &Options) -> World {
    let mut world = World::new(1, Network { delay: MS, ..Network::default() });
    (0..processes).for_each(|_| _ = world.start(members, sharing.clone()));
    world
}

fn request() -> Request<'static> {
    Request::new().key("a")
}

fn granted(world: &mut World, process: usize, attempts: usize, request: Request) -> usize {
    (0..attempts).filter(|_| world.attempt(process, request).is_granted()).count()
}

fn set_override(world: &mut World, process: usize, limit: &str, lasts: Option<u64>) {
    let plan = plan(&[("rate", limit)]);
    world.control(process, |engine, id, now| engine.set_override(id, &plan, Key::One("a"), lasts, now));
    world.pass(5 * MS);
}

#[test]
fn another_processs_override_costs_no_round_trip_and_admits_a_cost_that_seemed_impossible() {
    let mut world = world_of(2, &[by_user(Kind::FixedWindow, 5, "1h")], &Options::new());
    assert_eq!(world.attempt(1, request().cost(20)).status.reason(), Some(Reason::Impossible));
    set_override(&mut world, 0, "50", Some(10 * SECOND));
    assert_eq!(world.attempt(1, request().cost(20)).reading().remaining, 30);
    world.calls.clear();
    assert_eq!(granted(&mut world, 1, 30, request()), 30);
    assert_eq!(world.calls, ["decide"; 30]);
    world.pass(10 * SECOND);
    let lease = world.attempt(1, request().cost(20));
    assert_eq!(
        (lease.status.reason(), lease.reading().limit, lease.reading().used),
        (Some(Reason::Impossible), 5, 50)
    );
}

#[test]
fn a_denial_that_is_remembered_under_one_plan_does_not_answer_another() {
    let mut world = world_of(1, &[by_user(Kind::SlidingLog, 2, "1h")], &Options::new());
    assert_eq!(granted(&mut world, 0, 9, request()), 2);
    assert_eq!(world.calls.len(), 3);
    assert_eq!(granted(&mut world, 0, 9, request().plan(&plan(&[("rate", "5")]))), 3);
    set_override(&mut world, 0, "6", None);
    assert_eq!(granted(&mut world, 0, 9, request().plan(&plan(&[("rate", "5")]))), 1);
}

#[test]
fn a_waiter_finds_another_processs_override_and_keeps_its_own_plan() {
    let mut world = world_of(2, &[by_user(Kind::SlidingLog, 1, "1h")], &Options::new());
    world.attempt(0, request());
    let waiter = world.ask(0, Mode::Acquire, request());
    world.pass(SECOND);
    set_override(&mut world, 1, "2", None);
    world.pass(5 * SECOND);
    assert!(world.granted_at(waiter).is_some());

    let mut world = world_of(1, &[by_user(Kind::TokenBucket, 1, "1h")], &Options::new());
    let fast = plan(&[("rate.per", "1s")]);
    let waiters = [0; 3].map(|_| world.ask(0, Mode::Acquire, request().plan(&fast)));
    world.pass(3 * SECOND);
    assert_eq!(
        waiters.map(|waiter| world.granted_at(waiter).map(|ms| ms / 1000)),
        [Some(0), Some(1), Some(2)]
    );
}

#[test]
fn a_lock_out_holds_in_every_process_and_only_an_attempt_starts_one() {
    let (kind, options) = by_user(Kind::SlidingLog, 1, "1s");
    let mut world = world_of(2, &[(kind, options.with("blockFor", "1m"))], &Options::new());
    world.attempt(0, request());
    let others = [Mode::Peek, Mode::Acquire].map(|mode| world.ask(1, mode, request()));
    world.pass(1_100 * MS);
    assert_eq!(others.map(|index| world.lease(index).is_granted()), [false, true]);
    let refusal = |world: &mut World, process| {
        let lease = world.attempt(process, request());
        (lease.status.reason(), lease.retry_after.map(|wait| wait.div_ceil(SECOND)))
    };
    assert_eq!(refusal(&mut world, 0), (Some(Reason::Limited), Some(60)));
    world.pass(20 * SECOND);
    assert_eq!([0, 1].map(|process| refusal(&mut world, process)), [(Some(Reason::Paused), Some(40)); 2]);
    world.control(1, |engine, id, _| engine.resume(id, Key::One("a")));
    world.pass(5 * MS);
    assert!(world.attempt(0, request()).is_granted());
}

#[test]
fn a_dry_run_delays_no_waiter_and_gets_back_only_what_it_was_charged() {
    let trial = rate(2, "1h").with("by", "user").with("enforce", false);
    let members = [(Kind::TokenBucket, rate(10, "1s").with("burst", 1)), (Kind::FixedWindow, trial)];
    let mut world = world_of(1, &members, &Options::new());
    let waiters = [0; 5].map(|_| world.ask(0, Mode::Acquire, request()));
    world.pass(450 * MS);
    assert_eq!(waiters.map(|waiter| world.lease(waiter).would_deny()), [false, false, true, true, true]);
    let mut used_after_refund = |waiter| {
        world.act(waiter, |lease, engine, now| lease.refund(engine, now));
        world.pass(SECOND);
        world.attempt(0, request().cost(0)).readings[1].used
    };
    assert_eq!([used_after_refund(waiters[4]), used_after_refund(waiters[0])], [2, 1]);
}

#[test]
fn a_batch_goes_by_the_keys_numbers_and_serves_no_other_plan() {
    let batching = Options::new().with("batch.size", 100).with("batch.keep", "250ms");
    let mut world = world_of(2, &[by_user(Kind::FixedWindow, 5, "1h")], &batching);
    let paid = plan(&[("rate", "2000")]);
    assert_eq!(granted(&mut world, 0, 500, request().plan(&paid)), 500);
    assert!(world.calls.len() < 50, "{} calls", world.calls.len());
    assert_eq!(granted(&mut world, 0, 1, request()), 0);
    assert_eq!(granted(&mut world, 0, 2_000, request().plan(&paid)), 1_500);

    set_override(&mut world, 0, "3000", None);
    world.calls.clear();
    assert_eq!(granted(&mut world, 1, 1_200, request()), 1_000);
    assert!(world.calls.len() < 100, "{} calls", world.calls.len());
}

#[test]
fn the_local_copy_goes_by_the_plan_and_the_last_known_override() {
    let (kind, options) = by_user(Kind::FixedWindow, 2, "1h");
    let sharing = Options::new().with("onError", "local");
    let mut world = world_of(2, &[(kind, options.with("blockFor", "2h"))], &sharing);
    set_override(&mut world, 1, "10", None);
    assert_eq!(granted(&mut world, 0, 3, request()), 3);
    world.network.failure = Some((StoreError::new(StoreErrorKind::Failed, "down"), None));
    assert_eq!(granted(&mut world, 0, 20, request()), 7);
    assert_eq!(world.attempt(0, request()).status.reason(), Some(Reason::Paused));
    assert_eq!(granted(&mut world, 0, 20, Request::new().key("b").plan(&plan(&[("rate", "6")]))), 6);
    assert_eq!(granted(&mut world, 0, 20, Request::new().key("c")), 2);
}

#[test]
fn waiters_of_one_key_with_different_plans_do_not_ask_without_a_break() {
    for is_down in [false, true] {
        let mut world =
            world_of(1, &[by_user(Kind::SlidingLog, 1, "10s")], &Options::new().with("onError", "local"));
        let plans = ["2", "3"].map(|limit| plan(&[("rate", limit)]));
        world.attempt(0, request().cost(3).plan(&plans[1]));
        world.network.failure = is_down.then(|| (StoreError::new(StoreErrorKind::Timeout, "slow"), None));
        let waiters = plans.each_ref().map(|plan| world.ask(0, Mode::Acquire, request().plan(plan)));
        world.pass(11 * SECOND);
        assert_eq!(waiters.map(|waiter| world.granted_at(waiter).map(|ms| ms / 1000)), [Some(10); 2]);
        assert!(world.calls.len() < 100, "{} calls", world.calls.len());
    }
}

#[test]
fn the_local_copy_counts_what_a_key_has_used_against_a_smaller_plan_too() {
    let mut world =
        world_of(1, &[by_user(Kind::SlidingLog, 5, "1h")], &Options::new().with("onError", "local"));
    let paid = plan(&[("rate", "15")]);
    assert_eq!(granted(&mut world, 0, 10, request().plan(&paid)), 10);
    world.network.failure = Some((StoreError::new(StoreErrorKind::Failed, "down"), None));
    assert_eq!(granted(&mut world, 0, 1, request().plan(&paid)), 1);
    assert_eq!(granted(&mut world, 0, 5, request()), 0);
}

#[test]
fn a_waiter_with_a_larger_plan_does_not_take_and_refund_while_it_is_behind() {
    let mut world = world_of(1, &[by_user(Kind::SlidingLog, 1, "10s")], &Options::new());
    let large = plan(&[("rate", "50")]);
    world.attempt(0, request().cost(5).plan(&large));
    let waiters = [request(), request().plan(&large)].map(|request| world.ask(0, Mode::Acquire, request));
    world.pass(SECOND);
    world.control(0, |engine, id, now| engine.adjust(id, 1, Key::One("a"), now));
    world.pass(10 * SECOND);
    assert_eq!(waiters.map(|waiter| world.granted_at(waiter).map(|ms| ms / 1000)), [Some(10); 2]);
    assert!(world.calls.len() < 20, "{} calls", world.calls.len());
}
