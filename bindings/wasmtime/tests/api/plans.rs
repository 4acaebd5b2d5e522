//! What crosses into the component and back for plans. The scenario files cover their decisions.

use paceline_wasmtime::{ErrorKind, Kind, Options, Plan, Request};

use crate::{SECOND, manual, per_second};

#[test]
fn an_override_comes_back_as_it_was_given() {
    let (runtime, _) = manual();
    let rate = runtime.create(Kind::TokenBucket, per_second(1).with("by", "user")).unwrap();
    let monthly = Options::new().with("name", "v1.monthly").with("limit", 1).with("per", "1mo");
    let monthly = runtime.create(Kind::FixedWindow, monthly.with("by", "user")).unwrap();
    let billed = Options::new().with("v1.monthly.per", "3mo").with("v1.monthly.startDay", 31);
    for (limiter, options) in [
        (rate, Options::new().with("limit", 5).with("per", "90s").with("burst", 7)),
        (monthly, billed.with("v1.monthly.timeZone", "Australia/Lord_Howe")),
    ] {
        let plan = Plan::new(&options).unwrap();
        limiter.set_override(&plan, "ann", Some(SECOND)).unwrap();
        let [listed] = &limiter.overrides().unwrap()[..] else { panic!("not one override") };
        assert_eq!((listed.key.as_deref(), listed.expires_in), (Some("ann"), Some(1_000_000_000)));
        assert_eq!(listed.plan.options(), plan.options());
    }
}

#[test]
fn a_huge_plan_or_definition_is_refused_before_it_is_copied_in() {
    let (runtime, _) = manual();
    let limiter = runtime.create(Kind::TokenBucket, per_second(1)).unwrap();
    let plan = Plan::new(&Options::new().with(&"n".repeat(1 << 20), 5)).unwrap();
    let json = format!("{}{}", limiter.definition().unwrap(), " ".repeat(1 << 20));
    for (error, kind) in [
        (limiter.attempt(Request::new().plan(&plan)).unwrap_err(), ErrorKind::InvalidRequest),
        (limiter.set_override(&plan, (), None).unwrap_err(), ErrorKind::InvalidRequest),
        (limiter.statistics_under((), &plan).unwrap_err(), ErrorKind::InvalidRequest),
        (limiter.update(&json).unwrap_err(), ErrorKind::InvalidOption),
        (runtime.from_definition(&json).unwrap_err(), ErrorKind::InvalidOption),
    ] {
        assert!(error.kind() == kind && error.message().contains("too long to pass"), "{error}");
    }
    assert!(limiter.attempt(()).unwrap().is_granted());
}
