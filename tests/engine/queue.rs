use paceline::{Acquired, Key, LimiterId, Reason, Request, Status};

use crate::rig::{MS, ONE, Rig, SECOND};

/// One a second, with nothing left.
fn spent(queue: &str) -> (Rig, LimiterId) {
    Rig::with("tokenBucket", &format!("limit=1 per=1s burst=5 initial=0 {queue}"))
}

/// The second at which each is granted, or why it is not.
fn outcomes(rig: &mut Rig, id: LimiterId, requests: &[Request]) -> Vec<Result<u64, Reason>> {
    let acquired: Vec<_> = requests.iter().map(|&request| rig.acquire(id, request)).collect();
    let outcome = |acquired| {
        let lease = match acquired {
            Acquired::Ready(lease) => lease,
            Acquired::Waiting(ticket) => rig.finish(ticket),
        };
        lease.status.reason().map_or(Ok(lease.waited / SECOND), Err)
    };
    acquired.into_iter().map(outcome).collect()
}

#[test]
fn each_order_and_overflow_rule_does_as_it_says() {
    use Reason::{Evicted, QueueFull, Timeout};
    let (low, high, a, b) = (ONE.priority(-1), ONE.priority(1), ONE.key("a"), ONE.key("b"));
    let also_a = ONE.keys(&[("user", "a")]);
    let within = |seconds| ONE.timeout(seconds * SECOND);
    for (queue, requests, expected) in [
        ("", [low, ONE, high, ONE], [Ok(4), Ok(2), Ok(1), Ok(3)]),
        (
            "",
            [within(1), within(1), ONE.cost(3).timeout(2 * SECOND), ONE],
            [Ok(1), Err(Timeout), Err(Timeout), Ok(2)],
        ),
        ("queue.order=newest-first", [ONE, high, ONE, ONE], [Ok(4), Ok(1), Ok(3), Ok(2)]),
        ("queue.order=newest-first queue.limit=2", [ONE; 4], [Err(Evicted), Err(Evicted), Ok(2), Ok(1)]),
        ("queue.fair=true", [a, a, also_a, b], [Ok(1), Ok(3), Ok(4), Ok(2)]),
        ("queue.limit=2", [ONE, ONE, high, ONE], [Ok(1), Ok(2), Err(QueueFull), Err(QueueFull)]),
        (
            "queue.permits=3",
            [ONE.cost(2), ONE.cost(2), ONE, ONE],
            [Ok(2), Err(QueueFull), Ok(3), Err(QueueFull)],
        ),
        (
            "queue.permits=3 queue.overflow=drop-oldest",
            [high, ONE, ONE.cost(3), ONE.cost(4)],
            [Err(Evicted), Err(Evicted), Ok(3), Err(QueueFull)],
        ),
        (
            "queue.limit=2 queue.overflow=drop-lowest-priority",
            [ONE, low, high, ONE],
            [Ok(2), Err(Evicted), Ok(1), Err(QueueFull)],
        ),
    ] {
        let (mut rig, id) = spent(queue);
        assert_eq!(outcomes(&mut rig, id, &requests), expected, "{queue}");
    }
}

#[test]
fn light_requests_on_two_members_do_not_starve_one_that_needs_both() {
    let (mut rig, fast) = Rig::with("tokenBucket", "limit=10 per=1s initial=0");
    let slow = rig.add("tokenBucket", "limit=10 per=3s");
    let both = rig.chain(&[fast, slow], "");
    let mut heavy = rig.wait(both, ONE.cost(10));
    let lease = loop {
        rig.now += 50 * MS;
        rig.take_all(fast);
        rig.take_all(slow);
        match rig.engine.collect(&mut heavy) {
            Some(lease) => break lease,
            None => assert!(rig.now < 4 * SECOND, "starved"),
        }
    };
    assert!(lease.is_granted());
}

#[test]
fn a_waiter_lets_go_of_the_shared_limit_as_soon_as_its_key_holds_it_up() {
    type HoldUp = fn(&mut Rig, LimiterId);
    let ways: [HoldUp; 5] = [
        |rig, users| _ = rig.take(users, ONE.key("a")),
        |rig, users| _ = rig.engine.adjust(users, -1, Key::One("a"), 0).unwrap(),
        |rig, users| rig.engine.pause(users, SECOND, Key::One("a"), 0).unwrap(),
        |rig, users| rig.reconfigure(users, "limit=10"),
        |rig, users| _ = rig.wait(users, ONE.key("a").cost(11).priority(1)),
    ];
    for (way, hold_up) in ways.into_iter().enumerate() {
        let (mut rig, shared) = Rig::with("tokenBucket", "limit=10 per=1m initial=5");
        let users = rig.add("fixedWindow", "limit=11 per=1h by=user");
        let both = rig.chain(&[shared, users], "");
        _ = rig.take(users, ONE.key("a"));
        let _heavy = rig.wait(both, ONE.key("a").cost(10));
        let mut other = rig.wait(both, ONE.key("b"));

        hold_up(&mut rig, users);

        assert_eq!(rig.engine.poll(0), Some(other.id()), "way {way}");
        assert!(rig.engine.collect(&mut other).unwrap().is_granted());
    }
}

#[test]
fn the_hint_behind_a_waiter_follows_what_that_waiter_needs_now() {
    let (mut rig, users) = Rig::with("tokenBucket", "limit=1 per=1s burst=2 by=user");
    let slots = rig.add("concurrency", "limit=2");
    let both = rig.chain(&[users, slots], "");
    let mut running = rig.take(both, ONE.key("a"));
    let _heavy = rig.wait(both, ONE.key("a").cost(2));
    assert_eq!(rig.attempt(users, ONE.key("a")).retry_after, None);
    running.release(&mut rig.engine, 0);
    let behind = rig.attempt(users, ONE.key("a"));
    assert_eq!((behind.status, behind.retry_after), (Status::Denied(Reason::Limited), Some(SECOND)));
}

#[test]
fn closing_abandons_waiters_and_refunds_a_grant_that_was_not_collected() {
    let (mut rig, bucket) = spent("");
    let chain = rig.chain(&[bucket], "");
    let tickets = [rig.wait(chain, ONE), rig.wait(chain, ONE)];
    rig.now = SECOND;
    assert_eq!(rig.engine.poll(rig.now), Some(tickets[0].id()));
    rig.engine.close(chain, rig.now);
    assert_eq!(tickets.map(|ticket| rig.finish(ticket).status), [Status::Abandoned(Reason::Closed); 2]);
    assert_eq!(rig.take_all(bucket), 1);
}

#[test]
fn a_queue_over_a_lowered_cap_drops_waiters_only_for_one_that_joins_it() {
    let (mut rig, quick) = spent("queue.overflow=drop-oldest");
    let slow = rig.add("tokenBucket", "limit=1 per=1h initial=0");
    let both = rig.chain(&[quick, slow], "");
    let _tickets = [rig.wait(quick, ONE), rig.wait(quick, ONE), rig.wait(quick, ONE)];
    rig.reconfigure(quick, "queue.limit=1");
    let _held_by_the_other = rig.wait(both, ONE);
    assert_eq!(rig.statistics(quick).waiting, 3);
    let _newcomer = rig.wait(quick, ONE);
    assert_eq!((rig.statistics(quick).waiting, rig.statistics(quick).failed), (1, 3));
}
