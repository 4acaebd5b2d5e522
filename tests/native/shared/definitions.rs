//! What a handle and its leases see across an update.

use super::{SECOND, available, chain, manual, poll, waiting};
use crate::{Lease, into_owned};

const RATE: &str = r#"{ "name": "rate", "policy": "sliding-log", "limit": 2, "per": "1s" }"#;
const DAILY: &str = r#"{ "name": "daily", "policy": "sliding-log", "limit": 50, "per": "1d" }"#;
const SLOTS: &str = r#"{ "name": "slots", "policy": "concurrency", "limit": 1 }"#;

fn chain_of(members: &[&str]) -> String {
    format!(r#"{{ "chain": [{}] }}"#, members.join(","))
}

fn limits(lease: &Lease) -> Vec<(&str, u64)> {
    lease.readings().map(|(name, reading)| (name.unwrap(), reading.limit)).collect()
}

#[test]
fn each_lease_names_the_members_that_it_was_decided_by() {
    let limiter = manual().1.from_definition(&chain_of(&[RATE])).unwrap();
    let first = into_owned(limiter.attempt(()).unwrap());
    limiter.update(&chain_of(&[DAILY, RATE])).unwrap();
    let second = into_owned(limiter.attempt(()).unwrap());
    limiter.update(&chain_of(&[RATE])).unwrap();
    let third = into_owned(limiter.attempt(()).unwrap());
    assert_eq!([limits(&first), limits(&third)], [[("rate", 2)]; 2]);
    assert_eq!(limits(&second), [("daily", 50), ("rate", 2)]);
    assert_eq!((second.name(), third.is_granted()), (Some("rate"), false));
}

#[test]
fn a_member_that_an_update_renames_has_its_new_name_in_every_limiter() {
    let rate = manual().1.from_definition(RATE).unwrap();
    let api = chain([&rate]);
    let earlier = api.attempt(()).unwrap();
    for name in ["burst", "spike"] {
        rate.update(&RATE.replace("rate", name)).unwrap();
        for limiter in [&api, &rate] {
            assert_eq!(limiter.attempt(0).unwrap().name(), Some(name));
        }
    }
    assert_eq!((earlier.name(), available(&api)), (Some("rate"), 1));
}

#[test]
fn a_waiter_that_is_answered_before_or_after_an_update_names_its_own_members() {
    for is_answered_first in [true, false] {
        let (clock, runtime) = manual();
        let limiter = runtime.from_definition(&chain_of(&[RATE])).unwrap();
        assert!(limiter.attempt(2).unwrap().is_granted());
        let mut waiter = waiting(limiter.acquire(()));
        clock.advance(u32::from(is_answered_first) * SECOND);
        limiter.update(&chain_of(&[DAILY, RATE])).unwrap();
        clock.advance(u32::from(!is_answered_first) * SECOND);

        let lease = into_owned(poll(&mut waiter).unwrap().unwrap());
        assert_eq!(limits(&lease), [("daily", 50), ("rate", 2)][usize::from(is_answered_first)..]);
        lease.refund();
        assert_eq!((available(&limiter), available(&limiter.member("daily").unwrap().unwrap())), (2, 50));
    }
}

#[test]
fn slots_that_an_update_adds_are_handed_back() {
    let limiter = manual().1.from_definition(&chain_of(&[DAILY])).unwrap();
    limiter.update(&chain_of(&[DAILY, SLOTS])).unwrap();
    let lease = limiter.attempt(()).unwrap();
    assert_eq!(limiter.attempt(()).unwrap().name(), Some("slots"));
    lease.release();
    (0..2).for_each(|_| assert!(limiter.attempt(()).unwrap().is_granted()));
}

#[test]
fn a_definition_with_zones_builds_its_twin_and_a_mistake_changes_nothing() {
    let runtime = manual().1;
    let window = |name, zone| {
        format!(
            r#"{{ "name": "{name}", "policy": "fixed-window", "limit": 3, "per": "1mo", "timeZone": "{zone}" }}"#
        )
    };
    let json = chain_of(&[&window("a", "Europe/Berlin"), &window("b", "Asia/Tokyo")]);
    let limiter = runtime.from_definition(&json).unwrap();
    let reported = limiter.definition().unwrap();
    assert!(reported.contains("Asia/Tokyo"), "{reported}");
    assert_eq!(runtime.from_definition(&reported).unwrap().definition().unwrap(), reported);

    let error = limiter.update(&json.replace("Tokyo", "Tokio").replace('3', "4")).unwrap_err();
    assert_eq!(error.option(), Some("chain[1].timeZone"), "{error}");
    assert_eq!(limiter.definition().unwrap(), reported);
}

#[test]
fn a_definition_cannot_ask_for_a_function() {
    let json = r#"{ "policy": "adaptive-concurrency", "limit": 4, "strategy": "custom" }"#;
    assert!(manual().1.from_definition(json).unwrap_err().message().contains("strategy"));
}
