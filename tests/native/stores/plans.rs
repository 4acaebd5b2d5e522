//! Limits that differ by customer, in each store.

use std::thread;
use std::time::Duration;

use paceline::clock::ManualClock;
use paceline::native::{Runtime, SharedLimiter};
use paceline::{Cost, ErrorKind, Options, Reason, Request};

use super::{Connect, granted, share};
use crate::shared::{SECOND, options, plan};

in_each_store!(
    plans_keep_the_usage_and_threads_get_exactly_the_largest,
    an_override_reaches_other_processes_until_it_expires,
    a_month_ends_on_the_billing_day_in_its_zone,
    a_lock_out_holds_in_every_process,
    a_dry_run_is_reported_and_can_be_enforced,
    a_member_takes_control_calls_alone,
    each_unit_is_settled_once,
    an_update_keeps_the_usage_of_members_that_stay,
);

const DAY: Duration = Duration::from_secs(86_400);
/// 10 February 2024, 00:00 UTC.
const START: Duration = Duration::from_secs(1_707_523_200);
const RATE: &str = r#"{ "name": "rate", "policy": "sliding-log", "limit": 2, "per": "1m", "by": "user" }"#;
const MONTHLY: &str =
    r#"{ "name": "monthly", "policy": "fixed-window", "limit": 9, "per": "1mo", "by": "user" }"#;

fn chain_of(members: &[&str]) -> String {
    format!(r#"{{ "chain": [{}] }}"#, members.join(","))
}

/// Two processes on one manual clock.
fn pair(connect: Connect, json: &str) -> (ManualClock, SharedLimiter, SharedLimiter) {
    let clock = ManualClock::new();
    clock.advance(START);
    let [ours, theirs] = [(); 2].map(|()| {
        let limiter = Runtime::with_clock(clock.clone()).from_definition(json).unwrap();
        let sharing = options("name=api timeout=1d rememberDenials=false readableKeys=true");
        limiter.distributed(&connect().with_clock(clock.clone()), sharing).unwrap()
    });
    (clock, ours, theirs)
}

fn remaining(limiter: &SharedLimiter, key: &str) -> Vec<u64> {
    let answer = limiter.peek_blocking(Request::new().key(key).cost(0)).unwrap();
    answer.readings.iter().map(|reading| reading.remaining).collect()
}

fn plans_keep_the_usage_and_threads_get_exactly_the_largest(connect: Connect) {
    let plans = [plan("limit=20"), plan("limit=60")];
    let limiters = [(); 3].map(|()| share(&connect(), "sliding-log limit=5 per=1h by=user"));
    let count = |at: usize| {
        let mut request = Request::new().key("ann");
        request.plan = plans.get(at);
        (0..70).filter(|_| limiters[at].attempt_blocking(request).unwrap().is_granted()).count()
    };
    let counts = thread::scope(|scope| {
        [0, 1, 2].map(|at| scope.spawn(move || count(at))).map(|it| it.join().unwrap())
    });
    assert!(counts.iter().sum::<usize>() == 60 && counts[0] <= 20 && counts[2] <= 5, "{counts:?}");

    let lease = smol::block_on(limiters[2].attempt("ann")).unwrap();
    assert_eq!((lease.reason(), lease.used(), lease.reading().limit), (Some(Reason::Limited), 60, 5));
    assert_eq!(limiters[2].statistics_under_blocking("ann", &plan("limit=100")).unwrap().available, 40);
    let error = limiters[2].attempt_blocking(Request::new().key("ann").plan(&plan("rat=9"))).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidRequest && error.message().contains("rat"), "{error}");
}

fn an_override_reaches_other_processes_until_it_expires(connect: Connect) {
    let (clock, ours, theirs) = pair(connect, &chain_of(&[RATE, MONTHLY]));
    let lifted = plan("rate=4");
    assert_eq!(smol::block_on(ours.set_override(&lifted, "ann", Some(2 * DAY))), Ok(true));
    assert_eq!(ours.set_override_blocking(&lifted, "bob", None), Ok(true));
    assert_eq!(ours.reset_blocking("ann"), Ok(true));
    assert_eq!(["ann", "cat"].map(|key| granted(&theirs, key, 5)), [4, 2]);

    clock.advance(DAY);
    let mut listed = theirs.overrides_blocking().unwrap();
    listed.sort_by(|one, other| one.key.cmp(&other.key));
    assert_eq!(
        listed.iter().map(|it| (it.key.as_deref(), &it.plan, it.expires_in)).collect::<Vec<_>>(),
        [(Some("ann"), &lifted, Some(DAY.as_nanos() as u64)), (Some("bob"), &lifted, None)]
    );
    assert_eq!(theirs.as_limiter().overrides().unwrap_err().kind(), ErrorKind::InvalidRequest);

    clock.advance(DAY);
    assert_eq!(ours.clear_override_blocking("bob"), Ok(true));
    assert_eq!(["ann", "bob"].map(|key| granted(&theirs, key, 5)), [2, 2]);
    assert_eq!(smol::block_on(theirs.overrides()).unwrap().len(), 0);
}

fn a_month_ends_on_the_billing_day_in_its_zone(connect: Connect) {
    let (clock, ours, theirs) = pair(connect, MONTHLY);
    let billed = plan("monthly.limit=1 monthly.startDay=31 monthly.timeZone=Europe/Berlin");
    let request = Request::new().key("ann").plan(&billed);
    assert!(ours.attempt_blocking(request).unwrap().is_granted());

    // Midnight in Berlin, on the last day of February.
    let wait = 19 * DAY - 3600 * SECOND;
    assert_eq!(theirs.attempt_blocking(request).unwrap().retry_after(), Some(wait));
    clock.advance(wait);
    assert!(theirs.attempt_blocking(request).unwrap().is_granted());
}

fn a_lock_out_holds_in_every_process(connect: Connect) {
    let (clock, ours, theirs) = pair(connect, &RATE.replace(" }", r#", "blockFor": "1h" }"#));
    assert_eq!(granted(&ours, "ann", 3), 2);
    clock.advance(600 * SECOND);
    let lease = theirs.attempt_blocking("ann").unwrap();
    assert_eq!((lease.reason(), lease.retry_after()), (Some(Reason::Paused), Some(3000 * SECOND)));
    assert_eq!(ours.resume_blocking("ann"), Ok(true));
    assert_eq!(granted(&theirs, "ann", 1), 1);
}

fn a_dry_run_is_reported_and_can_be_enforced(connect: Connect) {
    let (_, ours, theirs) =
        pair(connect, &chain_of(&[&RATE.replace(" }", r#", "enforce": false }"#), MONTHLY]));
    let leases = [(); 3].map(|()| ours.wait_blocking("ann").unwrap());
    assert_eq!(leases.each_ref().map(|lease| lease.would_deny()), [false, false, true]);
    leases[2].refund();
    ours.flush_blocking();
    assert_eq!(remaining(&theirs, "ann"), [0, 7]);

    theirs.member("rate").unwrap().unwrap().reconfigure(Options::new().with("enforce", true)).unwrap();
    assert_eq!(granted(&theirs, "ann", 1), 0);
}

fn a_member_takes_control_calls_alone(connect: Connect) {
    let (_, ours, theirs) = pair(connect, &chain_of(&[RATE, MONTHLY]));
    let [rate, monthly] = ["rate", "monthly"].map(|name| ours.member(name).unwrap().unwrap());
    assert_eq!(["ann", "bob"].map(|key| granted(&theirs, key, 2)), [2, 2]);

    assert_eq!((monthly.adjust_blocking(5, "ann"), remaining(&theirs, "ann")), (Ok(Some(2)), vec![0, 9]));
    assert_eq!((rate.reset_blocking("bob"), remaining(&theirs, "bob")), (Ok(true), vec![2, 7]));
    assert_eq!(smol::block_on(rate.reset(())), Ok(true));
    assert_eq!([remaining(&theirs, "ann"), remaining(&theirs, "bob")], [[2, 9], [2, 7]]);
    assert_eq!(ours.as_limiter().adjust(1, "ann").unwrap_err().kind(), ErrorKind::InvalidRequest);

    let reason = || theirs.peek_blocking("ann").unwrap().status.reason();
    assert_eq!(monthly.pause_blocking(DAY, "ann"), Ok(true));
    assert_eq!((rate.resume_blocking("ann"), reason()), (Ok(true), Some(Reason::Paused)));
    assert_eq!((monthly.resume_blocking("ann"), reason()), (Ok(true), None));
    assert_eq!(rate.sync_blocking(&[("retry-after", "60")], Options::new(), "ann"), Ok(true));
    assert_eq!((monthly.resume_blocking("ann"), reason()), (Ok(true), Some(Reason::Paused)));
}

fn each_unit_is_settled_once(connect: Connect) {
    let log = |unit| {
        format!(r#"{{ "policy": "sliding-log", "limit": 100, "per": "1h", "by": "user", "unit": "{unit}" }}"#)
    };
    let (_, ours, theirs) = pair(connect, &chain_of(&[&log("input"), &log("output")]));
    let lease =
        ours.wait_blocking(Request::new().key("ann").units(&[("input", 50), ("output", 50)])).unwrap();
    lease.settle(Cost::Units(&[("input", 10)])).unwrap();
    lease.settle(Cost::Units(&[("input", 99), ("output", 30)])).unwrap();
    lease.settle(Cost::Units(&[("output", 0)])).unwrap();
    lease.refund();
    ours.flush_blocking();
    assert_eq!(remaining(&theirs, "ann"), [90, 70]);
}

fn an_update_keeps_the_usage_of_members_that_stay(connect: Connect) {
    let (_, ours, _) = pair(connect, &chain_of(&[RATE]));
    let earlier = ours.wait_blocking("ann").unwrap();
    let slots = r#"{ "name": "slots", "policy": "concurrency", "limit": 1 }"#;
    let updated = chain_of(&[slots, &RATE.replace('2', "5")]);
    ours.update(&updated).unwrap();
    assert!(ours.definition().unwrap().contains("slots"));

    let lease = ours.wait_blocking("ann").unwrap();
    let left: Vec<_> = lease.readings().map(|(name, reading)| (name.unwrap(), reading.remaining)).collect();
    assert_eq!(left, [("slots", 0), ("rate", 3)]);
    assert_eq!(earlier.name(), Some("rate"));
    earlier.refund();
    drop(lease);
    ours.flush_blocking();
    assert_eq!(remaining(&ours, "ann"), [1, 4]);

    // The new member's slot goes back also after a close.
    let lease = ours.wait_blocking("ann").unwrap();
    ours.close();
    drop(lease);
    ours.flush_blocking();
    assert_eq!(remaining(&pair(connect, &updated).1, "ann"), [1, 3]);
}

#[test]
fn redis_refuses_an_update_that_its_script_could_not_keep_exact() {
    let server = super::valkey::Valkey::start("");
    let (_, ours, _) = pair(&|| server.store(), RATE);
    let error = ours.update(&RATE.replace("1m", "1500ns")).unwrap_err();
    assert!(error.message().contains("microseconds"), "{error}");
    assert_eq!(granted(&ours, "ann", 3), 2);
}
