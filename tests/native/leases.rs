use paceline::native::{CallError, Limiter};
use paceline::{Cost, ErrorKind, Options, Reason, Request};

use crate::{SECOND, build, manual};

#[test]
fn a_slot_comes_back_on_release_on_drop_and_on_a_panic() {
    let slots = build(&manual().1, "concurrency", "limit=1");
    let lease = slots.attempt(()).unwrap();
    assert!(!slots.attempt(()).unwrap().is_granted());
    lease.release();
    let second = slots.attempt(()).unwrap().into_owned();
    drop(lease);
    assert_eq!(slots.statistics(()).unwrap().running, 1);
    let panics = move || {
        let _held = second;
        std::panic::resume_unwind(Box::new(()));
    };
    assert!(std::thread::spawn(panics).join().is_err());
    assert!(slots.attempt(()).unwrap().is_granted());
}

#[test]
fn a_chain_outlives_its_members_handles_and_settles_by_unit() {
    let (_, runtime) = manual();
    let members =
        [build(&runtime, "dualBucket", "requests=5 tokens=100"), build(&runtime, "concurrency", "limit=1")];
    let chain = Limiter::chain(&members, Options::new()).unwrap();
    drop(members);
    let lease = chain.attempt(Request::new().units(&[("tokens", 80)])).unwrap();
    lease.release();
    lease.settle(Cost::Units(&[("tokens", 30)])).unwrap();
    assert_eq!(chain.member("tokens").unwrap().unwrap().statistics(()).unwrap().available, 70);
}

#[test]
fn bad_input_is_an_error_that_names_it_on_either_path() {
    let limiter = build(&manual().1, "tokenBucket", "limit=5 per=1s");
    for _ in 0..2 {
        assert!(limiter.attempt("u1").unwrap_err().message().contains("nothing reads the key"));
        assert!(limiter.attempt(u64::MAX).unwrap_err().message().contains("cost"));
        assert!(limiter.attempt(()).unwrap().is_granted());
    }
    let elsewhere = build(&manual().1, "concurrency", "limit=1");
    assert!(Limiter::chain([&limiter, &elsewhere], Options::new()).unwrap_err().message().contains("clock"));
    limiter.clone().close();
    assert_eq!(limiter.attempt(()).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn wait_turns_a_refusal_into_an_error() {
    let limiter = build(&manual().1, "tokenBucket", "limit=1 per=3s initial=0");
    let error = smol::block_on(limiter.wait(Request::new().within(SECOND))).unwrap_err();
    assert!(matches!(error, CallError::Refused { reason: Reason::Timeout, .. }));
    assert_eq!(error.to_string(), "the limiter refused the call: timeout; retry in 3s");
}

#[test]
fn a_snapshot_and_a_servers_headers_see_what_was_granted_without_the_lock() {
    let (_, runtime) = manual();
    let [saved, restored] = [0, 1].map(|_| build(&runtime, "tokenBucket", "limit=9 per=1h"));
    (0..3).for_each(|_| assert!(saved.attempt(()).unwrap().is_granted()));
    restored.restore(&saved.snapshot().unwrap()).unwrap();
    assert_eq!(restored.attempt(()).unwrap().reading().remaining, 5);
    restored.sync(&[("Retry-After", "7")], Options::new(), ()).unwrap();
    assert_eq!(restored.attempt(()).unwrap().retry_after(), Some(7 * SECOND));
}
