//! Requests that would silently limit the wrong thing are errors, and those just short of that are not.

use paceline::{ErrorKind, MAX_COUNT, MAX_KEY_BYTES, Reason, Value};

use crate::rig::{ONE, Rig, options};

#[test]
fn each_error_names_the_cause_and_what_the_members_have() {
    let (mut rig, plain) = Rig::with("tokenBucket", "limit=5 per=1s");
    let tokens = rig.add("tokenBucket", "limit=5 per=1s unit=tokens by=user");
    let (mixed, fair) = (rig.chain(&[plain, tokens], ""), rig.chain(&[plain], "queue.fair=true"));
    let (user, long) = (ONE.key("u1"), "k".repeat(MAX_KEY_BYTES + 1));
    for (id, request, words) in [
        (mixed, user.cost(2), ["ambiguous", "tokens"]),
        (mixed, user.units(&[("bytes", 1)]), ["\"bytes\"", "have: tokens"]),
        (plain, ONE.units(&[("tokens", 1)]), ["\"tokens\"", "have: none"]),
        (mixed, ONE.keys(&[("user", "u1"), ("route", "/")]), ["\"route\"", "have: user"]),
        (plain, user, ["nothing reads the key", "\"by\""]),
        (plain, ONE.cost(MAX_COUNT + 1), ["cost", "9007199254740992"]),
        (mixed, user.units(&[("tokens", MAX_COUNT + 1)]), ["cost", "9007199254740992"]),
        (fair, ONE.key(&long), ["key", "bytes"]),
        (fair, ONE.keys(&[("user", &long)]), ["key", "bytes"]),
    ] {
        let error = rig.engine.attempt(id, &request, 0).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidRequest);
        assert!(words.iter().all(|word| error.message().contains(word)), "{error}");
    }
    for (id, request) in [
        (mixed, user.cost(0)),
        (mixed, user),
        (mixed, ONE.keys(&[("User", "u1")]).units(&[("TOKENS", 2)])),
        (fair, ONE.keys(&[("anything", "u1")])),
    ] {
        _ = rig.take(id, request);
    }
    assert_eq!(rig.attempt(plain, ONE.cost(MAX_COUNT)).status.reason(), Some(Reason::Impossible));
}

#[test]
fn options_that_are_missing_or_in_conflict_are_named() {
    for (kind, text, word) in [
        ("dualBucket", "requests=5", "tokens"),
        ("dualBucket", "requests=5 tokens=5 burst=1", "burst"),
        ("concurrency", "limit=1 queue.fair=true queue.order=newest-first", "newest-first"),
    ] {
        let error = Rig::default().engine.create(kind.parse().unwrap(), options(text)).unwrap_err();
        assert!(error.message().contains(word), "{error}");
    }
}

#[test]
fn an_error_has_the_option_at_fault_as_a_field() {
    for (kind, text, option) in [
        ("tokenBucket", "limit=5", "per"),
        ("tokenBucket", "limit=5 per=soon", "per"),
        ("tokenBucket", "limit=5 per=1s Typo=1", "Typo"),
        ("tokenBucket", "limit=5 per=1s by=user keys.when_full=never", "keys.whenFull"),
        ("tokenBucket", "limit=5 per=1s by=user initial=1", "initial"),
        ("pacer", "spec=fast", "spec"),
    ] {
        let error = Rig::default().engine.create(kind.parse().unwrap(), options(text)).unwrap_err();
        assert_eq!(error.option(), Some(option), "{error}");
    }
}

#[test]
fn a_host_can_have_bare_durations_read_as_seconds() {
    let number = |text: &str| Value::NumberOrSeconds(text.into());
    let given = options("").with("limit", number("2")).with("per", number("1.5"));
    let mut rig = Rig::default();
    let id = rig.engine.create(paceline::Kind::TokenBucket, given).unwrap();
    let member = &rig.engine.members(id).unwrap()[0];
    assert_eq!((member.limit, member.period), (2, Some(1_500_000_000)));
}
