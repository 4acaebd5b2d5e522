use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Wake};

use paceline::{Cost, ErrorKind, Reason, Request};

use super::{SECOND, available, build, chain, manual, options, panic_quietly, passed, poll, waiting};
use crate::host::{Limiter, Partitioned, Runtime};

pub fn each(runtime: &Runtime, kind: &'static str, text: &'static str) -> Partitioned {
    let runtime = runtime.clone();
    Partitioned::new(move |_| Ok(build(&runtime, kind, text)))
}

/// `paid` gets so many a minute, and anyone else 2.
fn tiers(runtime: &Runtime, paid: u64) -> Partitioned {
    let runtime = runtime.clone();
    Partitioned::new(move |key| {
        Ok(build(
            &runtime,
            "tokenBucket",
            &format!("limit={} per=1m name={key}", if key == "paid" { paid } else { 2 }),
        ))
    })
}

#[test]
fn each_partition_has_its_own_limiter() {
    let (clock, runtime) = manual();
    let partitions = Arc::new(tiers(&runtime, 5).by("tier"));
    let limiter = runtime.own(partitions.clone());
    let first = limiter.attempt("paid").unwrap();
    assert_eq!((first.name(), first.reading().remaining), (Some("paid"), 4));
    assert_eq!([passed(&limiter, "paid", 9), passed(&runtime.own(partitions.clone()), "free", 9)], [4, 2]);
    assert_eq!(partitions.keys().len(), 2);
    assert!(limiter.attempt(()).unwrap_err().message().contains("\"tier\""));

    let mut next = waiting(limiter.acquire(Request::new().keys(&[("tier", "free")])));
    clock.advance(30 * SECOND);
    assert!(poll(&mut next).unwrap().unwrap().is_granted());
    assert_eq!(partitions.get("paid").unwrap().statistics(()).unwrap().available, 2);
    assert!(partitions.delete("paid").is_some() && partitions.get("paid").is_none());
    assert_eq!((partitions.keys(), passed(&limiter, "paid", 9)), (vec!["free".into()], 5));
}

#[test]
fn a_flood_stays_within_the_cap_and_frees_no_heavy_user() {
    let runtime = manual().1;
    let (limiter, mut granted) = (runtime.own(tiers(&runtime, 1_000).max(100)), 0);
    for round in 0..20 {
        (0..320).for_each(|guest| drop(limiter.attempt(&format!("{round}-{guest}"))));
        granted += passed(&limiter, "paid", 900);
    }
    assert_eq!((granted, limiter.statistics(()).unwrap().keys), (1_000, 100));
}

#[test]
fn a_full_table_can_deny_until_a_partition_is_fresh() {
    let (clock, runtime) = manual();
    let limiter = runtime.own(tiers(&runtime, 5).max(1).denying_when_full());
    assert_eq!(passed(&limiter, "a", 1), 1);
    assert_eq!(limiter.attempt("b").unwrap().reason(), Some(Reason::KeysFull));
    clock.advance(60 * SECOND);
    assert_eq!(passed(&limiter, "b", 1), 1);
}

#[test]
fn a_partition_stays_until_its_lease_is_settled() {
    let (clock, runtime) = manual();
    let limiter = runtime.own(each(&runtime, "tokenBucket", "limit=100 per=1m"));
    let lease = limiter.attempt("ann").unwrap();
    lease.release();
    clock.advance(5 * SECOND);
    (0..50).for_each(|other| drop(limiter.attempt(&other.to_string())));
    lease.settle(61).unwrap();
    assert_eq!(limiter.statistics("ann").unwrap().available, 40);
}

#[test]
fn a_dropped_partition_is_freed_at_once_with_all_that_it_holds() {
    let ((clock, runtime), alive) = (manual(), Arc::new(()));
    let (factory, token) = (runtime.clone(), Arc::downgrade(&alive));
    let create = move |_: &str| {
        let token = token.upgrade();
        let adaptive = factory.adaptive(options("limit=1"), move |_| u64::from(token.is_some()))?;
        Ok(chain([&adaptive, &build(&factory, "tokenBucket", "limit=1 per=1m")]))
    };
    let tenants = runtime.own(Partitioned::new(create).max(10));
    for tenant in 0..1_000 {
        tenants.attempt(&tenant.to_string()).unwrap().success();
        assert!(tenants.peek("nobody").unwrap().is_granted());
        assert!((2..=11).contains(&Arc::strong_count(&alive)));
        clock.advance(SECOND);
    }
    drop(tenants);
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
fn partitions_that_share_a_busy_member_are_still_dropped() {
    let (clock, runtime) = manual();
    let in_flight = build(&runtime, "concurrency", "limit=8");
    let (factory, shared) = (runtime.clone(), in_flight.clone());
    let create = move |_: &str| Ok(chain([&build(&factory, "leakyBucket", "limit=1 per=1s"), &shared]));
    let crawler = runtime.own(Partitioned::new(create).max(20));
    let mut running = None;
    for host in 0..200 {
        assert!(running.insert(crawler.attempt(&host.to_string()).unwrap()).is_granted());
        clock.advance(SECOND);
    }
    for counts in [&crawler, &in_flight].map(|limiter| limiter.statistics(()).unwrap()) {
        assert_eq!((counts.running, counts.evicted), (1, 0), "{counts:?}");
    }
    assert!(crawler.keys().unwrap().len() < 10);
}

#[test]
fn a_partition_is_passed_over_by_units_that_it_does_not_count() {
    let runtime = manual().1;
    let tokens = build(&runtime, "tokenBucket", "limit=30000 per=1m unit=tokens");
    let api = chain([&runtime.own(each(&runtime, "slidingLog", "limit=20 per=1m")), &tokens]);
    let lease = api.attempt(Request::new().key("u1").units(&[("tokens", 1200)])).unwrap();
    lease.settle(Cost::Units(&[("tokens", 900)])).unwrap();
    assert_eq!(
        [api.statistics("u1"), tokens.statistics(())].map(|counts| counts.unwrap().available),
        [19, 29_100]
    );
    api.attempt("u1").unwrap().settle(Cost::Units(&[("tokens", 900)])).unwrap();
    assert_eq!((api.statistics("u1").unwrap().available, available(&tokens)), (18, 28_200));
}

#[test]
fn waits_for_a_partition_obey_the_chains_queue_cap_and_breaker() {
    let runtime = manual().1;
    let members = [
        runtime.own(each(&runtime, "leakyBucket", "limit=1 per=1h")),
        build(&runtime, "circuitBreaker", "failures=1"),
    ];
    let api = runtime.chain(&members, options("queue.limit=10")).unwrap();
    let first = api.attempt("u").unwrap();
    let mut waits: Vec<_> = (0..100).map(|_| Box::pin(api.acquire("u"))).collect();
    waits.retain_mut(|wait| poll(wait).is_none());
    assert_eq!(waits.len(), 10);
    first.failure();
    assert!(waits.iter_mut().all(|wait| poll(wait).unwrap().unwrap().reason() == Some(Reason::CircuitOpen)));
    let late = poll(&mut Box::pin(api.acquire("u"))).unwrap().unwrap();
    assert_eq!(late.reason(), Some(Reason::CircuitOpen));
}

#[test]
fn chains_that_order_their_partitions_differently_do_not_deadlock() {
    let runtime = manual().1;
    let [user, host] =
        ["user", "host"].map(|by| runtime.own(each(&runtime, "concurrency", "limit=1").by(by)));
    let (chains, request) = (
        [chain([&user, &host]), chain([&host, &user])],
        Request::new().keys(&[("user", "u"), ("host", "h")]),
    );
    let held = chains[0].attempt(request).unwrap();
    let waits = chains.each_ref().map(|chain| waiting(chain.acquire(request)));
    drop(held);
    assert!(waits.into_iter().all(|mut wait| poll(&mut wait).unwrap().unwrap().is_granted()));
}

#[test]
fn a_control_call_with_a_key_reaches_that_partition_alone() {
    let runtime = manual().1;
    let plans = runtime.own(each(&runtime, "slidingLog", "limit=1 per=1d"));
    let api = chain([&plans, &build(&runtime, "concurrency", "limit=9")]);
    assert_eq!(["a", "b"].map(|user| passed(&api, user, 2)), [1, 1]);
    api.reset("a").unwrap();
    api.pause(SECOND, "c").unwrap();
    assert_eq!(["a", "b", "c", "d"].map(|user| passed(&api, user, 2)), [1, 0, 0, 1]);
}

#[test]
fn a_factory_that_fails_harms_only_its_own_call() {
    let (runtime, elsewhere) = (manual().1, manual().1);
    let factory = runtime.clone();
    let limiter = runtime.own(Partitioned::new(move |key| match key {
        "panics" => panic_quietly(),
        "fails" => factory.create(paceline::Kind::Concurrency, options("limit=many")),
        "strays" => Ok(build(&elsewhere, "concurrency", "limit=1")),
        _ => Ok(build(&factory, "concurrency", "limit=1")),
    }));
    assert!(catch_unwind(AssertUnwindSafe(|| drop(limiter.attempt("panics")))).is_err());
    assert!(limiter.attempt("fails").unwrap_err().message().contains("many"));
    assert!(limiter.attempt("strays").unwrap_err().message().contains("another runtime"));
    assert_eq!((passed(&limiter, "works", 1), limiter.keys().unwrap().len() <= 1), (1, true));
}

#[test]
fn a_bad_option_is_the_error_of_every_call() {
    let runtime = manual().1;
    let limiter = runtime.own(tiers(&runtime, 5).max(0));
    for error in [limiter.attempt("a").unwrap_err(), runtime.chain([&limiter], options("")).unwrap_err()] {
        assert_eq!((error.kind(), error.message().contains("keys.max")), (ErrorKind::InvalidOption, true));
    }
}

#[test]
fn a_call_whose_limiter_is_closed_while_the_factory_runs_says_so() {
    let (runtime, table) = (manual().1, Arc::new(OnceLock::<Limiter>::new()));
    let (builder, to_close) = (runtime.clone(), Arc::downgrade(&table));
    let partitions = Partitioned::new(move |_| {
        to_close.upgrade().unwrap().get().unwrap().close();
        Ok(build(&builder, "concurrency", "limit=1"))
    });
    let error = table.get_or_init(|| runtime.own(partitions)).attempt("a").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Closed);
}

#[test]
fn what_was_built_for_a_deleted_table_does_not_go_to_its_successor() {
    let (runtime, plan) = (manual().1, Arc::new(AtomicU64::new(1)));
    let (builder, upgraded) = (runtime.clone(), plan.clone());
    let tenants = Arc::new_cyclic(|tenants: &Weak<Partitioned>| {
        let tenants = tenants.clone();
        Partitioned::new(move |_| {
            let (runtime, tenants, plan) = (builder.clone(), tenants.clone(), upgraded.clone());
            let limit = plan.load(SeqCst);
            let each_user = Partitioned::new(move |user: &str| {
                if user == "bob" && plan.swap(5, SeqCst) == 1 {
                    tenants.upgrade().unwrap().delete("acme");
                }
                Ok(build(&runtime, "slidingLog", &format!("limit={limit} per=1h")))
            });
            Ok(builder.own(each_user.by("user")))
        })
        .by("tenant")
    });
    let api = runtime.own(tenants.clone());
    let limit_of = |user| {
        api.attempt(Request::new().keys(&[("tenant", "acme"), ("user", user)])).unwrap().reading().limit
    };
    assert_eq!(["ann", "bob"].map(limit_of), [1, 5]);
}

#[test]
fn a_partition_that_panics_as_it_is_dropped_takes_no_other_keys_slot_with_it() {
    struct Fragile;
    impl Drop for Fragile {
        fn drop(&mut self) {
            panic_quietly()
        }
    }
    let runtime = manual().1;
    let (slots, builder) = (build(&runtime, "concurrency", "limit=1"), runtime.clone());
    let tenants = Partitioned::new(move |tenant| {
        let (runtime, fragile) = (builder.clone(), (tenant == "a").then(|| Fragile));
        Ok(builder.own(Partitioned::new(move |_| {
            let _kept = &fragile;
            Ok(build(&runtime, "concurrency", "limit=1"))
        })))
    });
    let api = chain([&runtime.own(tenants.max(1)), &slots]);
    assert_eq!([passed(&api, "a", 1), passed(&api, "b", 1)], [1, 1]);
    assert_eq!(available(&slots), 1);
}

#[test]
fn a_waker_that_panics_strands_no_other_waiter() {
    struct Task(AtomicU64);
    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
            panic_quietly()
        }
    }
    let (runtime, task) = (manual().1, Arc::new(Task(0.into())));
    let slots = runtime.own(each(&runtime, "concurrency", "limit=2"));
    let held = slots.attempt(Request::new().key("a").cost(2)).unwrap();
    let mut waits = [(); 2].map(|()| Box::pin(slots.acquire("a")));
    for wait in &mut waits {
        assert!(wait.as_mut().poll(&mut Context::from_waker(&task.clone().into())).is_pending());
    }
    held.release();
    assert_eq!(task.0.load(SeqCst), 2);
}
