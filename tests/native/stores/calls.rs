//! What each call does, in each store.

use std::sync::{Arc, Mutex};
use std::thread;

use paceline::clock::ManualClock;
use paceline::native::{CallError, Runtime, SharedLimiter};
use paceline::{Circuit, Cost, ErrorKind, EventKind, Options, Reason, Request};

use super::{Connect, granted, left, share, share_in};
use crate::shared::{SECOND, available, build, chain, options, poll, waiting};

in_each_store!(
    threads_of_many_runtimes_admit_exactly_the_limit,
    tasks_share_slots_under_any_executor,
    futures_dropped_at_any_point_lose_no_slot,
    leases_settle_and_refund,
    control_calls_reach_other_processes,
    a_control_call_on_an_unknown_member_is_bad_input,
    members_are_adjusted_and_reconfigured,
    a_waiter_is_granted_when_the_permit_is_back,
    slots_last_as_long_as_their_lease,
    a_stated_expiry_is_renewed_only_by_hand,
    it_is_a_member_of_chains,
    leases_reach_the_store_after_close,
    a_batch_is_given_back,
);

fn threads_of_many_runtimes_admit_exactly_the_limit(connect: Connect) {
    let limiters = [(); 3].map(|()| share(&connect(), "sliding-log limit=100 per=1h by=user"));
    let counts: Vec<usize> = thread::scope(|scope| {
        let threads: Vec<_> =
            limiters.iter().cycle().take(9).map(|it| scope.spawn(|| granted(it, "ann", 30))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(counts.iter().sum::<usize>(), 100);
    assert_eq!(granted(&limiters[0], "bob", 1), 1);
}

fn tasks_share_slots_under_any_executor(connect: Connect) {
    let (limiter, running) = (share(&connect(), "concurrency limit=2"), Arc::new(Mutex::new(0)));
    let work = |limiter: SharedLimiter, running: Arc<Mutex<u32>>| async move {
        let call = async |_: &mut paceline::native::Lease<'_>| {
            *running.lock().unwrap() += 1;
            smol::future::yield_now().await;
            let mut running = running.lock().unwrap();
            *running -= 1;
            if *running < 2 { Ok(()) } else { Err("three ran at once") }
        };
        limiter.run((), call).await
    };
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let on_tokio: Vec<_> = (0..20).map(|_| tokio.spawn(work(limiter.clone(), running.clone()))).collect();
    let on_smol: Vec<_> = (0..20).map(|_| smol::spawn(work(limiter.clone(), running.clone()))).collect();
    on_tokio.into_iter().for_each(|task| tokio.block_on(task).unwrap().unwrap());
    on_smol.into_iter().for_each(|task| smol::block_on(task).unwrap());
    limiter.idle_blocking();
    assert_eq!(left(&share(&connect(), "concurrency limit=2")), 2);
    assert_eq!(limiter.statistics_blocking(()).unwrap().succeeded, 40);
}

fn futures_dropped_at_any_point_lose_no_slot(connect: Connect) {
    let limiters = [(); 2].map(|()| share(&connect(), "concurrency limit=3"));
    let churn = |limiter: &SharedLimiter| {
        for round in 0..300 {
            let mut futures = [(); 3].map(|()| Box::pin(limiter.acquire(())));
            let mut leases = Vec::new();
            for (at, future) in futures.iter_mut().enumerate() {
                for _ in 0..(round + at) % 4 {
                    if let Some(lease) = poll(future) {
                        leases.push(lease.unwrap());
                        break;
                    }
                    if round % 3 == 0 { limiter.flush_blocking() } else { thread::yield_now() }
                }
            }
        }
    };
    thread::scope(|scope| limiters.iter().cycle().take(4).for_each(|it| drop(scope.spawn(|| churn(it)))));
    limiters.iter().for_each(SharedLimiter::idle_blocking);
    assert!(limiters.iter().any(|it| it.statistics_blocking(()).unwrap().succeeded > 0));
    assert_eq!(left(&limiters[0]), 3);
}

fn leases_settle_and_refund(connect: Connect) {
    let limiter = share(&connect(), "sliding-log limit=100 per=1h unit=tokens");
    let request = Request::new().units(&[("tokens", 60)]);
    assert_eq!(limiter.peek_blocking(request).unwrap().reading().remaining, 40);
    limiter.run_blocking(request, |lease| lease.settle(Cost::Units(&[("tokens", 10)]))).unwrap();
    assert_eq!(left(&limiter), 90);

    let lease = limiter.wait_blocking(request).unwrap();
    assert!(!smol::block_on(limiter.peek(request)).unwrap().is_granted());
    let refusal = limiter.wait_blocking(request.within(SECOND));
    assert!(matches!(refusal, Err(CallError::Refused { reason: Reason::Timeout, .. })), "{refusal:?}");
    lease.refund();
    lease.refund();
    assert_eq!(left(&limiter), 90);
}

fn control_calls_reach_other_processes(connect: Connect) {
    let [ours, theirs] = [(); 2].map(|()| share(&connect(), "sliding-log limit=5 per=1h by=user"));
    let reason = |key| theirs.attempt_blocking(key).unwrap().reason();
    let left_for = |key| theirs.statistics_blocking(key).unwrap().available;
    assert_eq!(granted(&theirs, "ann", 2), 2);

    assert_eq!(ours.pause_blocking(3600 * SECOND, "ann"), Ok(true));
    assert_eq!((reason("ann"), reason("bob")), (Some(Reason::Paused), None));
    assert_eq!(ours.resume_blocking("ann"), Ok(true));
    assert_eq!(ours.adjust_blocking(-2, "ann"), Ok(Some(-2)));
    assert_eq!((reason("ann"), reason("ann")), (None, Some(Reason::Limited)));

    let keys = ours.keys_blocking().unwrap();
    assert!(keys.len() == 2 && !keys.contains(&"ann".into()), "{keys:?}");
    keys.iter().for_each(|digest| assert_eq!(ours.reset_blocking(&**digest), Ok(true)));
    assert_eq!((left_for("ann"), left_for("bob")), (5, 5));

    assert_eq!(ours.sync_blocking(&[("retry-after", "3600")], Options::new(), ()), Ok(true));
    assert_eq!(reason("cat"), Some(Reason::Paused));
    assert_eq!(ours.reset_blocking(()), Ok(true));
    assert_eq!(reason("cat"), None);
    assert_eq!(ours.adjust_blocking(1, ()).unwrap_err().kind(), ErrorKind::InvalidRequest);
}

fn a_control_call_on_an_unknown_member_is_bad_input(connect: Connect) {
    let (daily, other) =
        (share(&connect(), "sliding-log limit=5 per=1d"), share(&connect(), "token-bucket limit=5 per=1m"));
    let (report, reports) = std::sync::mpsc::channel();
    let _listening = other.on_store_error(move |error| report.send(error.clone()).unwrap());
    assert_eq!(granted(&daily, "", 1), 1);
    let error = other.reset_blocking(()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidRequest);
    assert!(error.message().contains("sliding"), "{error}");
    assert_eq!(left(&daily), 4);
    assert_eq!(reports.try_iter().count(), 0);
}

fn members_are_adjusted_and_reconfigured(connect: Connect) {
    let runtime = Runtime::new();
    let hour = build(&runtime, "sliding-log", "limit=5 per=1h name=hour");
    let day = build(&runtime, "sliding-log", "limit=8 per=1d name=day");
    let limiter = chain([&hour, &day]).distributed(&connect(), options("name=api timeout=60s")).unwrap();
    assert_eq!(granted(&limiter, "", 6), 5);

    limiter.member("hour").unwrap().unwrap().reconfigure(options("limit=50")).unwrap();
    assert_eq!(limiter.member("day").unwrap().unwrap().adjust_blocking(-1, ()), Ok(Some(-1)));
    assert_eq!(granted(&limiter, "", 6), 2);
    assert!(limiter.member("week").unwrap().is_none());
    assert_eq!(available(&hour), 5);
}

fn on_manual_time(connect: Connect) -> (ManualClock, impl Fn(&str) -> SharedLimiter) {
    let clock = ManualClock::new();
    clock.advance(1_800_000_000 * SECOND);
    let share = {
        let clock = clock.clone();
        move |policy: &str| {
            let (runtime, store) = (Runtime::with_clock(clock.clone()), connect().with_clock(clock.clone()));
            share_in(&runtime, &store, policy, "timeout=1d")
        }
    };
    (clock, share)
}

fn a_waiter_is_granted_when_the_permit_is_back(connect: Connect) {
    let (clock, share) = on_manual_time(connect);
    let [ours, theirs] = [(); 2].map(|()| share("sliding-log limit=1 per=4s"));
    assert_eq!(granted(&theirs, "", 1), 1);
    let waiter = waiting(ours.acquire(()));
    ours.flush_blocking();
    assert_eq!(ours.statistics_blocking(()).unwrap().waiting, 1);
    clock.advance(4 * SECOND);
    let lease = smol::block_on(waiter).unwrap();
    assert_eq!((lease.is_granted(), lease.waited()), (true, 4 * SECOND));
}

fn slots_last_as_long_as_their_lease(connect: Connect) {
    let (clock, share) = on_manual_time(connect);
    let [ours, theirs] = [(); 2].map(|()| share("concurrency limit=1"));
    let lease = ours.attempt_blocking(()).unwrap();
    for _ in 0..20 {
        clock.advance(10 * SECOND);
        ours.flush_blocking();
        assert_eq!(left(&theirs), 0);
    }
    drop(lease);
    ours.flush_blocking();
    assert_eq!(left(&theirs), 1);
}

fn a_stated_expiry_is_renewed_only_by_hand(connect: Connect) {
    let (clock, share) = on_manual_time(connect);
    let limiter = share("concurrency limit=1 expireAfter=30s");
    let lease = limiter.attempt_blocking(()).unwrap();
    clock.advance(25 * SECOND);
    assert!(lease.renew_blocking());
    clock.advance(25 * SECOND);
    assert_eq!(left(&limiter), 0);
    clock.advance(5 * SECOND);
    assert_eq!(left(&limiter), 1);
    assert!(!lease.renew_blocking());
}

fn it_is_a_member_of_chains(connect: Connect) {
    let (store, runtime) = (connect(), Runtime::new());
    let breaker = build(&runtime, "circuit-breaker", "failures=5");
    let local = build(&runtime, "sliding-log", "limit=10 per=1h");
    // The chain keeps the store when the shared limiter's own handle has gone.
    let api = chain([
        &local,
        share_in(&runtime, &store, "concurrency limit=1", "timeout=60s").as_limiter(),
        &breaker,
    ]);
    let events = Arc::new(Mutex::new(Vec::new()));
    let seen = events.clone();
    let _subscription = api.subscribe(move |event| seen.lock().unwrap().push(event.kind)).unwrap();

    let lease = smol::block_on(api.attempt_async(())).unwrap();
    assert!(lease.is_granted() && !api.attempt(()).unwrap().is_granted());
    assert_eq!(*events.lock().unwrap(), [EventKind::Grant, EventKind::Denial]);
    assert_eq!(available(&local), 9);
    lease.success();
    assert!(smol::block_on(api.peek_async(())).unwrap().is_granted());
    assert_eq!(api.circuit(()), Ok(Some(Circuit::Closed)));
}

fn leases_reach_the_store_after_close(connect: Connect) {
    let [ours, theirs] = [(); 2].map(|()| share(&connect(), "concurrency limit=1"));
    let lease = ours.attempt_blocking(()).unwrap();
    let waiter = waiting(ours.acquire(()));
    ours.close();
    assert_eq!(smol::block_on(waiter).unwrap().reason(), Some(Reason::Closed));
    assert_eq!(ours.attempt_blocking(()).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(ours.reset_blocking(()).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(left(&theirs), 0);
    drop(lease);
    ours.flush_blocking();
    assert_eq!(left(&theirs), 1);
}

fn a_batch_is_given_back(connect: Connect) {
    let policy = "fixed-window limit=10000 per=1h align=first-hit";
    let (ours, theirs) = (
        share_in(&Runtime::new(), &connect(), policy, "timeout=60s batch.keep=1m"),
        share(&connect(), policy),
    );
    assert_eq!(granted(&ours, "", 250), 250);
    assert!(left(&theirs) < 9750);
    drop(ours);
    assert_eq!(left(&theirs), 9750);
}
