//! What the handle adds to plans. Their rules are in the scenario files.

use std::time::Duration;

use paceline::{ErrorKind, Reason, Request};

use super::{SECOND, build, chain, manual, options, plan, poll, waiting};

const HOUR: Duration = Duration::from_secs(3600);
/// 9 March 2024, 00:00 UTC. New York's clocks went forward on the 10th.
const MARCH_9: Duration = Duration::from_secs(1_709_942_400);

#[test]
fn a_zone_is_looked_up_for_a_definition_a_plan_and_an_override() {
    let (clock, runtime) = manual();
    clock.advance(MARCH_9 + 29 * HOUR);
    let limiter = build(&runtime, "fixedWindow", "limit=1 per=1d by=user timeZone=america/new_york");
    let day_left =
        |request: Request| Duration::from_nanos(limiter.attempt(request).unwrap().reading().reset.unwrap());
    assert_eq!(day_left("a".into()), 23 * HOUR);
    assert_eq!(day_left(Request::new().key("b").plan(&plan("timeZone=Asia/Kathmandu"))), 53 * HOUR / 4);
    limiter.set_override(&plan("timeZone=Asia/Kolkata"), "c", None).unwrap();
    assert_eq!(day_left("c".into()), 27 * HOUR / 2);

    // Offsets that have run out are looked up again. Twelve years on, it is still winter there.
    clock.advance((12 * 365 - 30) * 24 * HOUR);
    assert_eq!(day_left("a".into()), 24 * HOUR);
}

#[test]
fn an_unknown_zone_is_named_in_the_error_and_changes_nothing() {
    let runtime = manual().1;
    let limiter = build(&runtime, "fixedWindow", "limit=1 per=1d by=user");
    for zone in ["Europe/Atlantis", "Etc/Unknown", "Europe", "Europe/../UTC"] {
        let numbers = format!("limit=5 per=1d timeZone={zone}");
        let errors = [
            runtime.create("fixedWindow".parse().unwrap(), options(&numbers)).unwrap_err(),
            limiter.reconfigure(options(&numbers)).unwrap_err(),
            limiter.attempt(Request::new().key("a").plan(&plan(&numbers))).unwrap_err(),
            limiter.set_override(&plan(&numbers), "a", None).unwrap_err(),
            limiter.statistics_under("a", &plan(&numbers)).unwrap_err(),
        ];
        for error in errors {
            assert!(error.kind() != ErrorKind::NeedsHost && error.message().contains(zone), "{error}");
        }
    }
    assert_eq!(limiter.statistics("a").unwrap().available, 1);
}

#[test]
fn an_override_wakes_the_waiter_that_it_lets_through() {
    let limiter = build(&manual().1, "slidingLog", "limit=1 per=1h by=user");
    let paid = plan("limit=2");
    let request = Request::new().key("a").plan(&paid);
    assert!(limiter.attempt(request.cost(2)).unwrap().is_granted());
    let mut waiter = waiting(limiter.acquire(request));
    limiter.set_override(&plan("limit=3"), "a", Some(SECOND)).unwrap();
    let lease = poll(&mut waiter).unwrap().unwrap();
    assert_eq!((lease.is_granted(), lease.used(), lease.reading().limit), (true, 3, 3));
}

#[test]
fn a_member_takes_control_calls_alone() {
    let runtime = manual().1;
    let [hour, day] = ["hour per=1h", "day per=1d"]
        .map(|it| build(&runtime, "slidingLog", &format!("limit=5 by=user name={it}")));
    let api = chain([&hour, &day]);
    let left = || [&hour, &day].map(|member| member.statistics("a").unwrap().available);
    assert!(api.attempt(Request::new().key("a").cost(4)).unwrap().is_granted());

    let member = api.member("hour").unwrap().unwrap();
    assert_eq!((member.adjust(9, "a"), left()), (Ok(4), [5, 1]));
    member.sync(&[("retry-after", "60")], options(""), "a").unwrap();
    assert_eq!(api.attempt("a").unwrap().reason(), Some(Reason::Paused));
    assert!(day.peek("a").unwrap().is_granted());
}

#[test]
fn no_argument_is_ignored() {
    let runtime = manual().1;
    let limiter = build(&runtime, "tokenBucket", "limit=5 per=1h by=user");
    let error = limiter.reconfigure(options("limit=500 key=c42")).unwrap_err();
    assert!(error.message().contains("override") && !error.message().contains("c42"), "{error}");
    assert_eq!(limiter.statistics("c42").unwrap().available, 5);

    assert_eq!(
        runtime.adaptive(options("limit=4 strategy=aimd"), |_| 1).unwrap_err().option(),
        Some("strategy")
    );

    let unkeyed = build(&runtime, "tokenBucket", "limit=5 per=1h");
    (0..3).for_each(|_| drop(unkeyed.attempt(())));
    let errors = [
        unkeyed.attempt(Request::new().plan(&plan("rat=9"))).map(drop),
        unkeyed.attempt("a").map(drop),
        unkeyed.statistics("a").map(drop),
        unkeyed.circuit("a").map(drop),
        unkeyed.adaptive_limit("a").map(drop),
        unkeyed.adjust(1, "a").map(drop),
        unkeyed.pause(SECOND, "a"),
        unkeyed.resume("a"),
        unkeyed.reset("a"),
        unkeyed.set_override(&plan("limit=9"), "a", None),
        unkeyed.clear_override("a"),
        limiter.set_override(&plan("limit=9"), (), None),
        limiter.clear_override(()),
    ];
    assert_eq!(
        errors.map(|result| result.map_err(|error| error.kind())),
        [Err(ErrorKind::InvalidRequest); 13]
    );
}
