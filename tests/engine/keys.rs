use paceline::{Budget, Counter, ErrorKind, Key, LimiterId, MAX_KEY_BYTES, Reason, Status};

use crate::rig::{DAY, ONE, Rig, SECOND, options};

const RATES: [&str; 5] = ["tokenBucket", "fixedWindow", "slidingLog", "slidingCounter", "segmentedWindow"];
const KEYS_FULL: Status = Status::Denied(Reason::KeysFull);

fn flood(rig: &mut Rig, id: LimiterId, keys: u32) {
    for n in 0..keys {
        rig.now += 1;
        _ = rig.take(id, ONE.key(&format!("flood-{n}")));
    }
}

#[test]
fn a_flood_neither_locks_newcomers_out_nor_frees_heavy_users() {
    for (kind, max) in RATES.into_iter().flat_map(|kind| [8, 100, 2_000].map(|max| (kind, max))) {
        let (mut rig, id) = Rig::with(kind, &format!("limit=5 per=1h by=ip keys.max={max}"));
        let heavy: Vec<String> = (0..max * 3 / 4).map(|n| format!("heavy-{n}")).collect();
        heavy.iter().for_each(|key| _ = rig.take(id, ONE.key(key).cost(5)));

        flood(&mut rig, id, 20_000);

        let statistics = rig.statistics(id);
        assert_eq!((statistics.keys, statistics.evicted), (max, 20_000 - max / 4), "{kind}");
        for key in &heavy {
            assert_eq!(rig.attempt(id, ONE.key(key)).status, Status::Denied(Reason::Limited), "{kind} {key}");
        }
    }
}

#[test]
fn deny_refuses_new_keys_until_an_old_one_is_fresh() {
    for kind in RATES {
        let (mut rig, id) = Rig::with(kind, "limit=5 per=1s by=ip keys.max=3 keys.whenFull=deny");
        flood(&mut rig, id, 3);
        assert_eq!(rig.attempt(id, ONE.key("new")).status, KEYS_FULL);
        assert_eq!(rig.acquire_and_finish(id, ONE.key("new")).status, KEYS_FULL);
        _ = rig.take(id, ONE.key("flood-0"));
        rig.now = 2 * SECOND;
        _ = rig.take(id, ONE.key("new"));
        assert_eq!(rig.statistics(id).evicted, 0);
    }
}

#[test]
fn keys_with_a_slot_a_pause_or_a_waiter_stay() {
    let (mut rig, slots) = Rig::with("concurrency", "limit=1 by=user keys.max=3");
    let shared = rig.add("tokenBucket", "limit=1 per=1h initial=0");
    let both = rig.chain(&[slots, shared], "");
    let mut held = rig.take(slots, ONE.key("holds"));
    rig.engine.pause(slots, SECOND, Key::One("paused"), 0).unwrap();
    let waiter = rig.wait(both, ONE.key("waits"));
    assert_eq!(rig.attempt(slots, ONE.key("new")).status, KEYS_FULL);

    rig.engine.cancel(&waiter, 0).unwrap().release(&mut rig.engine, 0);
    _ = rig.take(slots, ONE.key("new"));
    held.release(&mut rig.engine, 0);
    _ = rig.take(slots, ONE.key("newer"));
    assert_eq!(rig.attempt(slots, ONE.key("newest")).status, KEYS_FULL);
    rig.now = SECOND;
    _ = rig.take(slots, ONE.key("newest"));
}

#[test]
fn a_refused_chain_evicts_nothing() {
    let (mut rig, users) = Rig::with("fixedWindow", "limit=5 per=1h by=user keys.max=1");
    let shared = rig.add("fixedWindow", "limit=1 per=1h");
    let both = rig.chain(&[users, shared], "");
    _ = rig.take(both, ONE.key("first"));
    assert!(!rig.attempt(both, ONE.key("second")).is_granted());
    assert_eq!(rig.engine.keys(users, 0).unwrap(), ["first"]);
}

#[test]
fn fresh_keys_are_forgotten_without_a_timer() {
    for kind in RATES {
        let (mut rig, id) = Rig::with(kind, "limit=100000 per=1s by=ip");
        flood(&mut rig, id, 5_000);
        assert_eq!(rig.engine.next_deadline(), None);
        rig.now = 3 * SECOND;
        (0..20_000).for_each(|_| _ = rig.take(id, ONE.key("regular")));
        assert_eq!(rig.statistics(id).keys, 1, "{kind}");
    }
}

#[test]
fn a_lower_cap_shrinks_the_table() {
    let (mut rig, id) = Rig::with("fixedWindow", "limit=5 per=1h by=ip");
    (0..500).for_each(|n| _ = rig.take(id, ONE.key(&n.to_string())));
    rig.reconfigure(id, "keys.max=100");
    flood(&mut rig, id, 500);
    assert_eq!(rig.statistics(id).keys, 100);
}

#[test]
fn long_keys_stay_apart_and_their_digest_stands_for_them() {
    let (mut rig, id) = Rig::with("fixedWindow", "limit=1 per=1h by=token");
    let stem = "k".repeat(MAX_KEY_BYTES - 1);
    _ = rig.take(id, ONE.key(&format!("{stem}a")));
    let digest = rig.engine.keys(id, 0).unwrap().remove(0);
    _ = rig.take(id, ONE.key(&format!("{stem}b")));
    assert!(!rig.attempt(id, ONE.key(&format!("{stem}a"))).is_granted());
    assert!(!rig.attempt(id, ONE.key(&digest)).is_granted());
}

#[test]
fn a_key_past_the_limit_is_an_error_whatever_reads_it() {
    let key = "k".repeat(MAX_KEY_BYTES + 1);
    for reader in ["by=token", "queue.fair=true"] {
        let (mut rig, id) = Rig::with("fixedWindow", &format!("limit=1 per=1h {reader}"));
        let error = rig.engine.attempt(id, &ONE.key(&key), 0).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidRequest);
        assert!(error.message().contains("too long"), "{error}");
    }
}

const DEFAULT_CAP: u32 = 2_000_000;

#[test]
fn with_no_keys_option_no_live_count_is_forgotten() {
    let (mut rig, id) = Rig::with("fixedWindow", "limit=1 per=1d align=first-hit by=user");
    let mut attempt =
        |user: u32, now| rig.engine.attempt(id, &ONE.key(&user.to_string()), now).unwrap().status;
    assert!((0..DEFAULT_CAP).all(|user| attempt(user, 0) == Status::Granted));
    assert!((DEFAULT_CAP..DEFAULT_CAP + 1_000).all(|user| attempt(user, 0) == KEYS_FULL));
    assert!((0..DEFAULT_CAP).step_by(97).all(|user| attempt(user, 0) == Status::Denied(Reason::Limited)));
    assert_eq!(attempt(DEFAULT_CAP, DAY), Status::Granted);
    assert_eq!(rig.statistics(id).evicted, 0);
}

#[test]
fn with_no_keys_option_a_counter_forgets_no_live_count() {
    let mut counter = Counter::new(&options("")).unwrap();
    assert!((0..DEFAULT_CAP).all(|user| counter.hit(&user.to_string(), 1, DAY, 0) == Ok(1)));
    assert_eq!(counter.attempt(&[Budget { key: "new", max: 5, window: DAY }], 0).unwrap().status, KEYS_FULL);
    assert!((0..DEFAULT_CAP).step_by(97).all(|user| counter.attempts(&user.to_string(), 0) == Ok(1)));
    assert_eq!(counter.hit("new", 1, DAY, DAY), Ok(1));
}

#[test]
fn newcomers_that_take_turns_are_limited() {
    for (max, newcomers) in [(10, 2), (100, 2), (100, 20), (5_000, 2), (5_000, 1_000)] {
        let (mut rig, id) = Rig::with("fixedWindow", &format!("limit=5 per=1d by=user keys.max={max}"));
        let mut counter = Counter::new(&options(&format!("keys.max={max}"))).unwrap();
        let mut attempt = |key: String| {
            let counted = counter.attempt(&[Budget { key: &key, max: 5, window: DAY }], 0).unwrap();
            [rig.attempt(id, ONE.key(&key)).is_granted(), counted.is_granted()]
        };
        (0..4 * max).for_each(|hit| _ = attempt(format!("old-{}", hit / 2)));
        for turn in 0..10 * newcomers {
            assert_eq!(
                attempt(format!("new-{}", turn % newcomers)),
                [turn < 5 * newcomers; 2],
                "{max}, {turn}"
            );
        }
    }
}

#[test]
fn a_table_that_was_once_large_evicts_under_a_lower_cap() {
    let (mut rig, id) = Rig::with("fixedWindow", "limit=5 per=1h by=ip");
    flood(&mut rig, id, 50_000);
    rig.engine.reset(id, Key::None).unwrap();
    rig.reconfigure(id, "keys.max=10");
    flood(&mut rig, id, 1_000);
    assert_eq!(rig.statistics(id).keys, 10);
}
