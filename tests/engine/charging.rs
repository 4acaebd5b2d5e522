//! What a grant charges and reads where a request takes nothing, or meets a dry run, a ration or a ban.

use paceline::{Key, LimiterId, Plan, RateHeaders, Reason};

use crate::rig::{DAY, MS, ONE, Rig, SECOND, options};

const MINUTE: u64 = 60 * SECOND;

fn sync(rig: &mut Rig, id: LimiterId, key: Key, fields: &[(&str, &str)]) {
    let headers =
        RateHeaders::parse(fields, &options(if fields.is_empty() { "status=200" } else { "" }), 0).unwrap();
    headers.apply(&mut rig.engine, id, key, rig.now).unwrap();
}

#[test]
fn a_probe_opens_no_window_and_holds_no_slot() {
    let mut rig = Rig::default();
    let members =
        [rig.add("fixedWindow", "limit=1 per=1m align=first-hit"), rig.add("concurrency", "limit=1")];
    let both = rig.chain(&members, "");
    let _probe = rig.take(both, ONE.cost(0));
    rig.engine.adjust(members[0], 0, Key::None, 0).unwrap();
    assert_eq!(rig.statistics(both).running, 0);
    rig.now = 30 * SECOND;
    assert_eq!(rig.take(both, ONE).readings[0].reset, Some(MINUTE));
}

#[test]
fn the_first_member_with_the_least_left_speaks_and_then_those_passed_by_and_dry_runs() {
    for (texts, limit) in [
        (["limit=5 unit=tokens", "limit=3 unit=tokens", "limit=9 unit=tokens"], 3),
        (["limit=1 unit=images", "limit=2 unit=tokens enforce=false", "limit=9 unit=tokens"], 9),
        (["limit=2 unit=tokens enforce=false", "limit=7 unit=images", "limit=6 unit=images"], 6),
        (
            [
                "limit=2 unit=images enforce=false",
                "limit=7 unit=tokens enforce=false",
                "limit=6 unit=images enforce=false",
            ],
            7,
        ),
        (["limit=3 unit=tokens", "limit=2 unit=requests", "limit=9 unit=tokens"], 3),
    ] {
        let mut rig = Rig::default();
        let members = texts.map(|text| rig.add("slidingLog", &format!("per=1m {text}")));
        let all = rig.chain(&members, "");
        assert_eq!(rig.take(all, ONE.units(&[("tokens", 2)])).reading().limit, limit, "{texts:?}");
    }
}

#[test]
fn a_dry_run_would_deny_a_cost_above_its_limit_and_a_key_with_no_room() {
    let (mut rig, id) =
        Rig::with("tokenBucket", "limit=3 per=1m by=user keys.max=2 keys.whenFull=deny enforce=false");
    let asked = [("a", 4), ("a", 3), ("b", 1), ("b", 1), ("c", 1), ("c", 0)];
    let foreseen = asked.map(|(key, cost)| {
        let peeked = rig.engine.peek(id, &ONE.key(key).cost(cost), 0).unwrap().reading().would_deny;
        assert_eq!(rig.take(id, ONE.key(key).cost(cost)).reading().would_deny, peeked);
        peeked
    });
    assert_eq!(foreseen, [true, false, false, false, true, true]);
}

#[test]
fn a_waiter_passes_uncharged_a_member_that_had_no_room_for_it_on_a_dry_run() {
    for cost in [0, 1] {
        let mut rig = Rig::default();
        let each =
            rig.add("slidingLog", "limit=9 per=500ms by=user keys.max=1 keys.whenFull=deny enforce=false");
        let all = rig.add("slidingLog", "limit=1 per=1s");
        let both = rig.chain(&[each, all], "");
        _ = rig.take(both, ONE.key("a"));
        let ticket = rig.wait(both, ONE.key("b").cost(cost));
        rig.reconfigure(each, "enforce=true");
        rig.now = SECOND;
        let lease = rig.finish(ticket);
        assert_eq!((lease.is_granted(), lease.readings[0].would_deny), (true, cost > 0));
    }
}

#[test]
fn a_probe_keeps_a_keys_calendar_plan() {
    let (mut rig, id) = Rig::with("fixedWindow", "limit=9 per=1mo by=user");
    let plan = Plan::new(&options("limit=50 startDay=20")).unwrap();
    _ = rig.take(id, ONE.key("a").plan(&plan));
    rig.now = 25 * DAY;
    let before = rig.engine.snapshot(id, rig.now, rig.now).unwrap();
    _ = rig.take(id, ONE.key("a").cost(0).plan(&plan));
    assert_ne!(rig.engine.snapshot(id, rig.now, rig.now).unwrap(), before);
    rig.now = 60 * DAY;
    (0..999).for_each(|user| _ = rig.take(id, ONE.key(&user.to_string())));
    assert_eq!(rig.engine.statistics(id, Key::One("a"), rig.now).unwrap().available, 50);
}

#[test]
fn a_busy_key_sweeps_the_others_away() {
    let (mut rig, id) = Rig::with("slidingLog", "limit=100000 per=1s by=user");
    (0..100).for_each(|user| _ = rig.take(id, ONE.key(&user.to_string())));
    rig.now = MINUTE;
    let keys = |rig: &Rig| rig.engine.statistics(id, Key::One("0"), rig.now).unwrap().keys;
    assert!(keys(&rig) > 90);
    (0..10_000).for_each(|_| _ = rig.take(id, ONE.key("0")));
    assert_eq!((keys(&rig), rig.statistics(id).succeeded), (1, 10_100));
}

#[test]
fn a_ban_lets_one_call_through_at_each_interval_and_a_probe_is_no_call() {
    let (mut rig, id) = Rig::with("tokenBucket", "limit=9 per=1s");
    sync(&mut rig, id, Key::None, &[("retry-after", "3600")]);
    for turn in 1..=3 {
        rig.now = turn * 5 * MINUTE - MS;
        assert_eq!(rig.attempt(id, ONE).status.reason(), Some(Reason::Paused));
        rig.now += MS;
        _ = rig.take(id, ONE.cost(0));
        assert_eq!(rig.take_all(id), 1);
    }
}

#[test]
fn a_servers_figure_neither_replaces_a_ban_nor_reads_as_one() {
    let (mut rig, id) = Rig::with("slidingLog", "limit=90 per=1d by=user");
    sync(&mut rig, id, Key::One("a"), &[("retry-after", "3600")]);
    sync(&mut rig, id, Key::One("a"), &[("ratelimit-remaining", "50"), ("ratelimit-reset", "60")]);
    rig.now = 5 * MINUTE;
    assert_eq!([(); 2].map(|()| rig.attempt(id, ONE.key("a")).is_granted()), [true, false]);

    // A ban is stored as a figure of 2^31 and more.
    let (mut rig, id) = Rig::with("fixedWindow", "limit=9000000000 per=1d");
    sync(&mut rig, id, Key::None, &[("ratelimit-remaining", "2147483648"), ("ratelimit-reset", "60")]);
    _ = rig.take(id, ONE);
    rig.engine.pause(id, SECOND, Key::None, 0).unwrap();
    assert!(rig.acquire_and_finish(id, ONE).is_granted());
}

#[test]
fn a_ban_and_its_probe_are_over_at_their_last_instant() {
    let (mut rig, id) = Rig::with("slidingLog", "limit=90 per=1m by=user");
    sync(&mut rig, id, Key::One("a"), &[("retry-after", "3600")]);
    rig.now = 5 * MINUTE;
    _ = rig.take(id, ONE.key("a"));
    for now in [61 * MINUTE, 60 * MINUTE] {
        rig.now = now;
        assert_eq!(rig.statistics(id).keys, 0);
    }
    sync(&mut rig, id, Key::One("a"), &[("ratelimit-remaining", "1"), ("ratelimit-reset", "5")]);
    assert_eq!([(); 2].map(|()| rig.attempt(id, ONE.key("a")).is_granted()), [true, false]);
}

#[test]
fn the_plan_of_a_waiter_that_a_dry_run_had_no_room_for_stays_with_no_other_key() {
    let mut rig = Rig::default();
    let each =
        rig.add("slidingLog", "limit=9 per=1h by=user name=each keys.max=1 keys.whenFull=deny enforce=false");
    let all = rig.add("slidingLog", "limit=1 per=1s");
    let (both, plan) = (rig.chain(&[each, all], ""), Plan::new(&options("each=50")).unwrap());
    _ = rig.take(both, ONE.key("a"));
    let ticket = rig.wait(both, ONE.key("b").plan(&plan));
    assert_eq!(rig.finish(ticket).readings[0].limit, 50);
    assert_eq!(rig.statistics(each).available, 9);
    assert_eq!(rig.take(each, ONE.key("c")).readings[0].limit, 9);
}
