//! One Valkey server: pipelining, restarts, and what errors say.

use paceline::native::{Runtime, Store};
use paceline::{ErrorKind, Options, Reason, StoreErrorKind};

use super::valkey::Valkey;
use super::{eventually, granted, left, share, share_in};
use crate::shared::{SECOND, build, manual, options, waiting};

const POLICY: &str = "sliding-log limit=1000 per=1h by=user";

#[test]
fn calls_made_together_share_script_calls() {
    let server = Valkey::start("");
    let limiter = share(&server.store(), POLICY);
    assert_eq!(granted(&limiter, "ann", 1), 1);
    let before = server.script_calls();
    server.signal("STOP");
    let attempts: Vec<_> = (0..1200).map(|_| waiting(limiter.attempt("ann"))).collect();
    server.signal("CONT");
    let leases = attempts.into_iter().map(|attempt| smol::block_on(attempt).unwrap());
    assert_eq!(leases.filter(|lease| lease.is_granted()).count(), 999);
    assert!(server.script_calls() - before < 60, "{} calls", server.script_calls() - before);
}

#[test]
fn it_goes_on_after_a_restart_and_after_its_script_is_flushed() {
    let mut server = Valkey::start("");
    let limiter = share(&server.store(), POLICY);
    assert_eq!(granted(&limiter, "ann", 2), 2);
    server.call::<()>("SCRIPT FLUSH");
    assert_eq!(granted(&limiter, "ann", 2), 2);
    assert_eq!(limiter.statistics_blocking("ann").unwrap().available, 996);
    server.restart();
    assert_eq!(granted(&limiter, "ann", 2), 2);

    server.kill();
    let _quiet = limiter.on_store_error(|_| {});
    let lease = limiter.attempt_blocking("ann").unwrap();
    assert_eq!(
        (lease.reason(), lease.store_error().unwrap().kind),
        (Some(Reason::StoreError), StoreErrorKind::Failed)
    );
    let waiter = waiting(limiter.acquire("ann"));
    server.restart();
    assert!(smol::block_on(waiter).unwrap().is_granted());
}

#[test]
fn a_server_that_hangs_times_out_and_loses_no_slot() {
    let (server, (clock, runtime)) = (Valkey::start(""), manual());
    let limiter = share_in(&runtime, &server.store(), "concurrency limit=2", "timeout=60s");
    let _quiet = limiter.on_store_error(|_| {});
    let _held = limiter.attempt_blocking(()).unwrap();
    server.signal("STOP");
    let attempt = waiting(limiter.attempt(()));
    clock.advance(60 * SECOND);
    assert_eq!(smol::block_on(attempt).unwrap().store_error().unwrap().kind, StoreErrorKind::Timeout);
    server.signal("CONT");
    eventually("the late grant was refunded", || left(&limiter) == 1);
}

#[test]
fn no_error_quotes_a_key_or_a_password() {
    let server = Valkey::start("");
    server.call::<()>("ACL SETUSER no-scripts on >hunter2 ~* +@all -@scripting");
    server.call::<()>("ACL SETUSER no-keys on >hunter2 ~other:* +@all");
    for user in ["no-scripts:hunter2", "no-keys:hunter2", "no-keys:hunter3"] {
        let store =
            Store::redis(format!("redis://{user}@127.0.0.1:{}", server.port), Options::new()).unwrap();
        let limiter = share_in(&Runtime::new(), &store, POLICY, "timeout=60s readableKeys=true");
        let _quiet = limiter.on_store_error(|_| {});
        let lease = limiter.acquire_blocking("ann@example.com").unwrap();
        assert_eq!(
            (lease.reason(), lease.store_error().unwrap().kind),
            (Some(Reason::StoreError), StoreErrorKind::Unusable)
        );
        let all = format!("{lease:?} {limiter:?} {store:?}");
        assert!(!all.contains("ann@") && !all.contains("hunter"), "{all}");
    }
    let error = Store::redis("redis://u:hunter2@host:port", Options::new()).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidOption && !format!("{error:?}").contains("hunter"), "{error}");
}

#[test]
fn keys_have_the_prefix_and_hold_digests_in_either_protocol() {
    let server = Valkey::start("");
    let store = Store::redis(server.url() + "?protocol=resp3", options("prefix=mine")).unwrap();
    assert_eq!(granted(&share(&store, POLICY), "ann@example.com", 1), 1);
    let keys: Vec<String> = server.call("KEYS *");
    assert!(
        !keys.is_empty() && keys.iter().all(|key| key.starts_with("mine:") && !key.contains("ann@")),
        "{keys:?}"
    );
}

#[test]
fn what_redis_cannot_serve_is_refused_at_once() {
    let server = Valkey::start("");
    for bad in ["prefix={a}", "shards=0", "shard=2"] {
        assert_eq!(
            Store::redis(server.url(), options(bad)).unwrap_err().kind(),
            ErrorKind::InvalidOption,
            "{bad}"
        );
    }
    assert!(Store::redis_cluster([""; 0], Options::new()).is_err());
    let slow = build(&Runtime::new(), "token-bucket", "limit=1 per=30d burst=100000");
    assert!(
        slow.distributed(&server.store(), options("name=a")).unwrap_err().message().contains("100 years")
    );
    let limiter = share(&server.store(), "token-bucket limit=1 per=30d burst=3");
    assert!(limiter.reconfigure(options("burst=100000")).unwrap_err().message().contains("100 years"));
    assert_eq!(granted(&limiter, "", 4), 3);
}
