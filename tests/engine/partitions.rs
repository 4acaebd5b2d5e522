use paceline::{Engine, Key, Kind, LimiterId, Mode, Reason, Status};

use crate::host::{Ending, Entry, Host, Job, Part};
use crate::rig::{ONE, SECOND, options};

fn bucket(text: &str) -> Part {
    Part::BuiltIn(Kind::TokenBucket, options(text))
}

fn table(text: &str, each: &str) -> (Host, LimiterId) {
    let (mut host, each) = (Host::default(), bucket(each));
    let id = host.partitioned(options(text), move |_| vec![each.clone()]);
    (host, id)
}

fn attempt(host: &mut Host, id: LimiterId, key: &str, cost: u64) -> Status {
    let mut lease =
        host.supplying(key, |engine, now| engine.attempt(id, &ONE.key(key).cost(cost), now)).unwrap();
    lease.abandon(&mut host.engine, host.now);
    lease.status
}

fn is_granted(host: &mut Host, id: LimiterId, key: &str) -> bool {
    attempt(host, id, key, 1) == Status::Granted
}

#[test]
fn with_no_keys_option_no_partition_that_owes_is_dropped() {
    let (mut host, id) = table("", "limit=1 per=1h");
    for is_first in [true, false] {
        assert!((0..12_000).all(|user| is_granted(&mut host, id, &user.to_string()) == is_first));
    }
}

#[test]
fn eviction_goes_by_what_a_partition_has_spent() {
    let mut host = Host::default();
    let plan = |user: &str| vec![bucket(if user == "ann" { "limit=1000 per=1m" } else { "limit=10 per=1m" })];
    let id = host.partitioned(options("keys.max=500"), plan);
    let (mut guests, mut granted) = (0.., 0);
    for _ in 0..20 {
        assert!(guests.by_ref().take(500).all(|guest| is_granted(&mut host, id, &format!("guest{guest}"))));
        granted += (0..900).filter(|_| is_granted(&mut host, id, "ann")).count();
    }
    assert_eq!((granted, host.partitions.len()), (1_000, 500));
}

#[test]
fn new_partitions_that_take_turns_are_limited() {
    for max in [10, 100, 2_000] {
        let (mut host, id) = table(&format!("keys.max={max}"), "limit=5 per=1d");
        (0..2 * max).for_each(|user| _ = attempt(&mut host, id, &user.to_string(), 2));
        assert_eq!(
            (0..100).filter(|turn| is_granted(&mut host, id, ["ann", "bob"][turn % 2])).count(),
            10,
            "{max}"
        );
    }
}

#[test]
fn a_refused_attempt_evicts_no_partition() {
    let (mut host, users) = table("keys.max=1", "limit=5 per=1h");
    let everyone = host.add(bucket("limit=1 per=1h"));
    let both = host.chain(&[users, everyone], options("")).unwrap();
    assert!(is_granted(&mut host, both, "first"));
    assert_eq!(attempt(&mut host, both, "second", 1), Status::Denied(Reason::Limited));
    assert_eq!(host.engine.keys(users, 0).unwrap(), ["first"]);
    assert_eq!(host.partitions.len(), 1);
}

#[test]
fn a_partition_stays_until_its_lease_is_settled() {
    for text in ["", "keys.max=2"] {
        let (mut host, id) = table(text, "limit=30000 per=1m");
        let job = Job {
            cost: 1_000,
            work: 5 * SECOND,
            ending: Ending::Settle(20_000),
            ..Job::new(id, Some("ann"))
        };
        host.start(job);
        host.run_until(4 * SECOND);
        assert!((0..200).all(|other| is_granted(&mut host, id, &other.to_string())));
        host.run_until(5 * SECOND);
        assert_eq!(host.engine.statistics(id, Key::One("ann"), host.now).unwrap().available, 11_000);
    }
}

#[test]
fn a_dropped_partition_is_freed_at_once_with_its_keys() {
    let (mut host, id) = table("by=tenant keys.max=10", "limit=10 per=1m by=user");
    for tenant in (0..100).map(|tenant| tenant.to_string()) {
        for user in (0..50).map(|user| user.to_string()) {
            let keys = [("tenant", &*tenant), ("user", &*user)];
            let mut lease =
                host.supplying("", |engine, now| engine.attempt(id, &ONE.keys(&keys), now)).unwrap();
            assert!(lease.is_granted());
            lease.abandon(&mut host.engine, host.now);
        }
        host.now += 60 * SECOND;
        let alive =
            host.members[1..].iter().filter(|&&member| host.engine.describe(member).is_some()).count();
        assert!(alive <= 2 && alive == host.partitions.len(), "{alive}");
    }
    assert_eq!(host.engine.statistics(id, Key::None, host.now).unwrap().evicted, 0);
}

#[test]
fn fresh_partitions_go_even_if_no_key_is_new() {
    let (mut host, id) = table("", "limit=100000 per=1h");
    (0..500).chain([0; 100]).for_each(|user| _ = attempt(&mut host, id, &user.to_string(), 1));
    host.now = 60 * SECOND;
    assert!((0..5_000).all(|_| is_granted(&mut host, id, "0")));
    assert_eq!(host.engine.keys(id, host.now).unwrap(), ["0"]);
}

#[test]
fn deleting_a_partition_ends_a_wait_on_its_own_id() {
    let (mut host, id) = table("", "limit=1 per=1h");
    assert!(is_granted(&mut host, id, "ann"));
    let call = host.start(Job::new(host.engine.partition(id, "ann").unwrap().unwrap(), None));
    host.delete(id, "ann");
    host.close_all();
    assert_eq!(host.calls[call].answer, Some((Status::Abandoned(Reason::Closed), 0)));
}

#[test]
fn a_table_is_busy_for_as_long_as_a_request_through_it_waits() {
    let (mut host, users) = table("", "limit=9 per=1s");
    let everyone = host.add(bucket("limit=1 per=1s initial=0"));
    let both = host.chain(&[users, everyone], options("")).unwrap();
    for limiter in [both, both, everyone] {
        host.start(Job::new(limiter, (limiter == both).then_some("ann")));
    }
    // The first has its answer, which nobody has collected.
    host.now = SECOND;
    host.act();
    assert_eq!(host.engine.idle_at(users, host.now), Ok(None));
    host.watch_idle(users);
    host.run_until(2 * SECOND);
    assert_eq!(host.engine.idle_at(users, host.now), Ok(Some(host.now)));
    host.close_all();
}

#[test]
fn a_full_table_refuses_without_building_anything() {
    let (mut host, id) = table("keys.max=1 keys.whenFull=deny", "limit=1 per=1h");
    assert!(is_granted(&mut host, id, "ann"));
    let call = host.start(Job { mode: Mode::Attempt, ..Job::new(id, Some("bob")) });
    assert_eq!(host.calls[call].answer, Some((Status::Denied(Reason::KeysFull), 0)));
    assert!(!host.log.iter().any(|(_, entry)| matches!(entry, Entry::Dropped(..))));
}

#[test]
fn a_partition_that_is_asked_is_not_dropped_by_its_own_request() {
    let mut engine = Engine::new();
    let [outer, inner] = [(); 2].map(|()| engine.partitioned(options("")).unwrap());
    let [outer_table, inner_table] = [outer, inner].map(|id| engine.members(id).unwrap()[0].id);
    let rate = engine.create(Kind::TokenBucket, options("limit=9 per=1s")).unwrap();
    let asked = engine.supply_partition(outer_table, "a", inner).unwrap();
    engine.supply_partition(inner_table, "a", rate).unwrap();
    engine.attempt(outer, &ONE.key("a"), 0).unwrap().discard(&mut engine, 0);
    engine.clear_supplies();

    // This request leads back to the outer table, and adding to that sweeps it.
    engine.supply_partition(inner_table, "b", outer).unwrap();
    engine.supply_partition(outer_table, "b", inner).unwrap();
    let lease = engine.attempt(asked, &ONE.key("b"), 60 * SECOND).unwrap();
    assert_eq!(lease.status, Status::Granted);
    engine.clear_supplies();
    assert_eq!(engine.partition(outer, "a"), Ok(Some(asked)));
}
