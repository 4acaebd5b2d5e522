//! What an honest guest gets, and what no guest may ask.

use paceline_wasmtime::guest::Quota;

use crate::puppet::Command::{Acquire, Attempt, Cancel, End, Redeem, Statistics};
use crate::puppet::types::{Cost, ErrorKind, Key, Reason, Request};
use crate::puppet::{Calls, Ending, Guest, Outcome, granted, keep, spend};
use crate::{MS, SECOND, chain, lend, refused, spent};

#[test]
fn a_guest_awaits_each_turn_in_order() {
    let (api, clock) = chain(&["tokenBucket limit=1 per=1s initial=0"], "");
    let mut guest = Guest::new(Quota::new(api, None));
    assert!(guest.tell(Acquire(spend(1, 3))).is_empty());
    for seconds in 1..=3 {
        clock.advance(999 * MS);
        assert!(guest.run().is_empty());
        clock.advance(MS);
        let [Outcome::Granted(figures)] = &guest.run()[..] else { panic!("no one grant at {seconds} s") };
        assert_eq!(figures.waited, seconds * 1_000_000_000);
    }
}

#[test]
fn a_timeout_covers_the_wait_behind_the_guests_own_requests() {
    let (api, clock) = spent(1, "1s", "");
    let (mut guest, mut calls) = (lend(&api), spend(1, 4));
    calls.request.timeout = Some(2_500_000_000);
    let mut outcomes = guest.tell(Acquire(calls));
    for _ in 0..5 {
        clock.advance(500 * MS);
        outcomes.extend(guest.run());
    }
    assert_eq!((granted(&outcomes), refused(&outcomes, Reason::Timeout)), (2, 2));
}

#[test]
fn cancelling_or_dropping_the_store_frees_the_place_and_charges_nothing() {
    let (api, clock) = spent(5, "5s", "");
    let standing = || api.statistics("guest").map(|counts| (counts.waiting, counts.available)).unwrap();
    let mut guest = lend(&api);
    guest.tell(Acquire(spend(5, 3)));
    clock.advance(2 * SECOND);
    assert_eq!(standing(), (1, 2));
    guest.tell(Cancel(3));
    assert_eq!(standing(), (0, 2));
    guest.tell(Acquire(spend(5, 3)));
    drop(guest);
    assert_eq!(standing(), (0, 2));
}

#[test]
fn closing_the_limiter_ends_every_wait() {
    let (api, _) = spent(1, "1s", "");
    let mut guest = lend(&api);
    guest.tell(Acquire(spend(1, 2)));
    api.close();
    let outcomes = guest.run();
    assert_eq!(refused(&outcomes, Reason::Closed), 1);
    assert!(
        outcomes.iter().any(|it| matches!(it, Outcome::Failed(error) if error.kind == ErrorKind::Closed))
    );
    assert!(matches!(lend(&api).tell(Statistics(1))[..], [Outcome::Failed(_)]));
}

#[test]
fn a_lease_pays_for_what_it_was_charged_unless_it_was_released() {
    let (api, clock) = chain(&["tokenBucket limit=10 per=1h by=tenant"], "");
    let mut guest = lend(&api);
    let mut rejection = |permits, ending: Option<Ending>, price| {
        guest.tell(Attempt(keep(permits, 1)));
        clock.advance(60 * SECOND);
        ending.into_iter().for_each(|ending| drop(guest.tell(End(ending))));
        match &guest.tell(Redeem(price))[..] {
            [Outcome::Rejected(message)] => message.clone(),
            _ => String::new(),
        }
    };
    assert_eq!(rejection(2, None, 2), "");
    assert!(rejection(2, None, 3).contains("paid for 2"));
    assert!(rejection(0, None, 1).contains("paid for 0"));
    assert!(rejection(2, Some(Ending::Release), 2).contains("released"));
}

#[test]
fn what_is_the_hosts_to_choose_is_an_error_however_large() {
    let (api, _) = chain(&["tokenBucket limit=10 per=1h by=tenant"], "");
    let mut guest = lend(&api);
    let plain = || keep(1, 1).request;
    for (request, cause) in [
        (Request { key: Key::One("k".repeat(8 << 20)), ..plain() }, "key"),
        (Request { cost: Cost::Units(vec![("tokens".into(), 1); 50_000]), ..plain() }, "cost"),
        (Request { cost: Cost::Permits(u64::MAX), ..plain() }, "cost"),
        (Request { priority: 1, ..plain() }, "priority"),
        (Request { plan: Some(Vec::new()), ..plain() }, "plan"),
    ] {
        for command in [Attempt, Acquire] {
            let outcomes = guest.tell(command(Calls { request: request.clone(), ..keep(1, 1) }));
            let [Outcome::Failed(error)] = &outcomes[..] else { panic!("{cause}: {outcomes:?}") };
            assert!(error.kind == ErrorKind::InvalidRequest && error.message.contains(cause), "{error:?}");
        }
    }
    assert_eq!(refused(&guest.tell(Acquire(keep(11, 1))), Reason::Impossible), 1);
    let patient = Calls { request: Request { timeout: Some(u64::MAX), ..plain() }, ..keep(1, 11) };
    assert_eq!(guest.tell(Acquire(patient)).len(), 10);
}
