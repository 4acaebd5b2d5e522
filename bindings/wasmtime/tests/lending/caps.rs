//! Past a cap the answer is a refusal, and the limiter is left alone.

use std::time::Duration;

use paceline_wasmtime::guest::{Caps, Quota};

use crate::puppet::Command::{Acquire, Attempt, Cancel, End, Statistics};
use crate::puppet::types::Reason;
use crate::puppet::{Ending, Guest, Outcome, granted, keep, spend};
use crate::{MS, SECOND, capped, chain, lend, passes, refused, spent};

const ROOMY: &str = "tokenBucket limit=1000000 per=1h by=tenant";
const UNCAPPED: Caps = Caps { open: 1_000_000, calls_per_second: 1_000_000, share: 1.0, hold: None };

#[test]
fn leases_probes_and_waits_share_one_cap_over_a_tenants_instances() {
    let (api, _) = chain(&["tokenBucket limit=301 per=1h by=tenant"], "");
    let quota = Quota::new(api.clone(), Some("guest"));
    let [mut first, mut second] = [(); 2].map(|()| Guest::new(quota.clone()));
    assert_eq!(
        granted(&first.tell(Attempt(keep(0, 300)))) + granted(&first.tell(Attempt(keep(1, 300)))),
        600
    );
    first.tell(End(Ending::Release));
    assert_eq!(refused(&second.tell(Acquire(keep(2, 20_000))), Reason::QueueFull), 19_600);
    assert_eq!(refused(&first.tell(Attempt(keep(1, 1))), Reason::QueueFull), 1);
    drop(second);
    assert_eq!(granted(&first.tell(Attempt(keep(1, 1)))), 1);
    assert_eq!(api.statistics(()).unwrap().waiting, 0);
}

#[test]
fn a_cap_above_wasmtimes_default_for_handles_still_refuses() {
    let (api, _) = chain(&[ROOMY], "");
    let outcomes = Guest::new(capped(&api, UNCAPPED)).tell(Attempt(keep(1, 110_000)));
    assert_eq!((granted(&outcomes), refused(&outcomes, Reason::QueueFull)), (33_333, 76_667));
}

#[test]
fn a_store_with_few_handles_refuses_waits_and_has_room_for_their_grants() {
    let (api, clock) = spent(1000, "1s", "");
    let mut guest = Guest::in_store(capped(&api, UNCAPPED), |store| store.set_max_component_handles(300));
    assert_eq!(refused(&guest.tell(Acquire(keep(1, 1_000))), Reason::QueueFull), 900);
    clock.advance(60 * SECOND);
    assert_eq!(granted(&guest.run()), 100);
}

#[test]
fn many_instances_with_full_backlogs_leave_the_runtime_working() {
    let (api, _) = chain(&["tokenBucket limit=1 per=1h by=tenant"], "");
    let mut instances = [(); 12].map(|()| Guest::new(capped(&api, UNCAPPED)));
    for guest in &mut instances {
        assert!(guest.tell(Acquire(keep(1, 9_900))).len() <= 1);
    }
    assert!(passes(&api, "other"));
    drop(instances);
    assert_eq!(api.statistics(()).unwrap().waiting, 0);
}

#[test]
fn loops_past_the_rate_of_calls_never_reach_the_limiter() {
    let (api, clock) = chain(&[ROOMY], "");
    let mut guest = Guest::new(capped(&api, Caps { calls_per_second: 100, ..Caps::default() }));
    let succeeded = |outcomes: Vec<Outcome>| match outcomes[..] {
        [Outcome::Counted(counts)] => counts.succeeded,
        _ => panic!("{outcomes:?}"),
    };
    assert_eq!(succeeded(guest.tell(Statistics(100))), 0);
    assert!(passes(&api, "other"));
    let before = api.statistics(()).unwrap();

    assert_eq!(succeeded(guest.tell(Statistics(1_000))), 0);
    let outcomes = guest.tell(Attempt(spend(0, 1_000)));
    assert_eq!(refused(&outcomes, Reason::Limited), 1_000);
    assert!(matches!(&outcomes[0], Outcome::Refused(refusal) if refusal.retry_after == Some(10_000_000)));
    for _ in 0..100 {
        assert!(guest.tell(Acquire(spend(1, 1))).is_empty() && guest.tell(Cancel(1)).is_empty());
    }
    guest.tell(Acquire(spend(1, 1)));
    assert_eq!(api.statistics(()).unwrap(), before);

    clock.advance(20 * MS);
    assert_eq!(granted(&guest.run()), 1);
    assert_eq!(succeeded(guest.tell(Statistics(1))), 2);
}

#[test]
fn the_rate_of_calls_is_capped_by_default() {
    let (api, _) = chain(&[ROOMY], "");
    assert_eq!(granted(&lend(&api).tell(Attempt(spend(1, 10_001)))), 10_000);
}

#[test]
fn a_bad_cap_is_named_and_the_extremes_work() {
    let (api, _) = chain(&[ROOMY, "concurrency limit=9007199254740991"], "");
    for (caps, name) in [
        (Caps { open: 0, ..UNCAPPED }, "open"),
        (Caps { calls_per_second: u64::MAX, ..UNCAPPED }, "calls_per_second"),
        (Caps { share: f64::NAN, ..UNCAPPED }, "share"),
        (Caps { share: 25.0, ..UNCAPPED }, "share"),
        (Caps { hold: Some(Duration::ZERO), ..UNCAPPED }, "hold"),
        (Caps { hold: Some(Duration::MAX), ..UNCAPPED }, "hold"),
    ] {
        let error = Quota::with_caps(api.clone(), None, caps).err().expect(name);
        assert!(error.message().contains(name), "{error}");
    }
    let most = 1_000_000_000;
    for caps in [
        Caps { open: 1, calls_per_second: 1, share: 1e-300, hold: Some(MS) },
        Caps { open: most, calls_per_second: most, share: 1.0, hold: Some(86_400 * SECOND) },
    ] {
        assert_eq!(granted(&Guest::new(capped(&api, caps)).tell(Acquire(spend(1, 1)))), 1);
    }
}
