//! Listeners and strategies that panic, block or race, and callers in odd places.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use paceline::clock::SystemClock;
use paceline::{Circuit, EventKind, Outcome, Reason};

use super::{SECOND, available, build, manual, options, panic_quietly, poll, waiting};
use crate::host::{CallError, Limiter};
use crate::runtime_on;

#[test]
fn a_listener_that_always_panics_costs_no_slot_and_the_others_no_event() {
    let slots = build(&manual().1, "concurrency", "limit=1");
    let (sender, heard) = mpsc::channel();
    let _panics = slots.subscribe(|_| panic_quietly()).unwrap();
    let _hears = slots.subscribe(move |event| sender.send(event.kind).unwrap()).unwrap();
    let held = slots.attempt(()).unwrap();
    let mut next = waiting(slots.acquire(()));
    drop(held);
    assert!(poll(&mut next).unwrap().unwrap().is_granted());
    assert_eq!(available(&slots), 1);
    assert_eq!(heard.try_iter().filter(|&kind| kind == EventKind::Grant).count(), 2);
}

#[test]
fn a_listener_that_panics_while_its_caller_unwinds_does_not_abort() {
    let slots = build(&manual().1, "concurrency", "limit=1");
    let _panics = slots.subscribe(|_| panic_quietly()).unwrap();
    let held = slots.attempt(()).unwrap();
    let mut next = waiting(slots.acquire(()));
    let unwind = || {
        let _held = held;
        panic_quietly()
    };
    assert!(thread::scope(|scope| scope.spawn(unwind).join().is_err()));
    assert!(poll(&mut next).unwrap().unwrap().is_granted());
}

#[test]
fn a_strategy_that_panics_keeps_its_limit_and_strands_nobody() {
    let is_first = AtomicBool::new(true);
    let strategy = move |_: &_| if is_first.swap(false, SeqCst) { panic_quietly() } else { 4 };
    let adaptive = manual().1.adaptive(options("limit=1"), strategy).unwrap();
    let held = adaptive.attempt(()).unwrap();
    let mut next = waiting(adaptive.acquire(()));
    held.success();
    assert_eq!(adaptive.adaptive_limit(()), Ok(Some(1)));
    poll(&mut next).unwrap().unwrap().success();
    assert_eq!(adaptive.adaptive_limit(()), Ok(Some(4)));
}

#[test]
fn a_listener_that_blocks_on_a_timers_event_stops_no_timer() {
    let runtime = runtime_on(SystemClock);
    let [api, other] = [(); 2].map(|()| build(&runtime, "tokenBucket", "limit=1 per=20ms"));
    let ((entered, has_entered), (unblock, blocked)) = (mpsc::channel(), mpsc::channel::<()>());
    let blocked = Mutex::new(blocked);
    let listener = move |event: &paceline::Event| {
        if event.kind == EventKind::Grant && event.value > 0 {
            _ = entered.send(());
            _ = blocked.lock().unwrap().recv_timeout(60 * SECOND);
        }
    };
    let _subscription = api.subscribe(listener).unwrap();
    let wait_once = |limiter: &Limiter| while limiter.acquire_blocking(()).unwrap().waited().is_zero() {};
    thread::scope(|scope| {
        let stuck = scope.spawn(|| wait_once(&api));
        has_entered.recv().unwrap();
        wait_once(&other);
        wait_once(&api);
        assert!(!stuck.is_finished());
        drop(unblock);
    });
}

#[test]
fn a_listener_may_wait_for_a_limiter_of_another_runtime() {
    let [api, log] = [(); 2].map(|()| build(&runtime_on(SystemClock), "leakyBucket", "limit=1 per=5ms"));
    let wait_once = |limiter: &Limiter| while limiter.acquire_blocking(()).unwrap().waited().is_zero() {};
    let (logged, has_logged) = mpsc::channel();
    let listener = move |event: &paceline::Event| {
        if event.kind == EventKind::Grant && event.value > 0 {
            wait_once(&log);
            _ = logged.send(());
        }
    };
    let _subscription = api.subscribe(listener).unwrap();
    thread::spawn(move || wait_once(&api));
    has_logged.recv_timeout(60 * SECOND).unwrap();
}

#[test]
fn events_arrive_in_order_while_another_thread_is_in_the_listener() {
    let slots = build(&manual().1, "concurrency", "limit=1");
    let ((entered, has_entered), (unblock, blocked)) = (mpsc::channel(), mpsc::channel::<()>());
    let (blocked, (sender, depths)) = (Mutex::new(blocked), mpsc::channel());
    let listener = move |event: &paceline::Event| {
        if event.kind == EventKind::Queue {
            if event.value == 1 {
                _ = entered.send(());
                _ = blocked.lock().unwrap().recv();
            }
            sender.send(event.value).unwrap();
        }
    };
    let _held = slots.attempt(()).unwrap();
    let _subscription = slots.subscribe(listener).unwrap();
    thread::scope(|scope| {
        let first = scope.spawn(|| waiting(slots.acquire(())));
        has_entered.recv().unwrap();
        let second = waiting(slots.acquire(()));
        drop(unblock);
        drop((first.join().unwrap(), second));
    });
    assert_eq!(depths.try_iter().collect::<Vec<_>>(), [1, 2, 1, 0]);
}

#[test]
fn a_slow_listener_misses_nothing_from_many_threads() {
    let (limiter, heard) = (build(&manual().1, "tokenBucket", "limit=9 per=1h"), Arc::new(AtomicU64::new(0)));
    let count = heard.clone();
    let listener = move |_: &_| {
        count.fetch_add(1, SeqCst);
        std::hint::black_box((0..500u64).map(std::hint::black_box).sum::<u64>());
    };
    let _subscription = limiter.subscribe(listener).unwrap();
    thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| (0..5_000).for_each(|_| drop(limiter.attempt(()))))));
    });
    assert_eq!(heard.load(SeqCst), 20_000);
}

#[test]
fn a_manual_clock_delivers_its_events_as_it_advances() {
    let (clock, runtime) = manual();
    let (limiter, (sender, heard)) =
        (build(&runtime, "tokenBucket", "limit=1 per=1s initial=0"), mpsc::channel());
    let _unpolled = waiting(limiter.acquire(()));
    let _subscription = limiter.subscribe(move |event| _ = sender.send(event.kind)).unwrap();
    clock.advance(SECOND);
    assert!(heard.try_iter().any(|kind| kind == EventKind::Grant));
}

#[test]
fn calls_work_in_a_thread_locals_destructor() {
    struct Flush(Limiter);
    impl Drop for Flush {
        fn drop(&mut self) {
            drop(self.0.attempt(()));
            drop(self.0.acquire_blocking(()));
        }
    }
    thread_local!(static BUFFER: OnceCell<Flush> = const { OnceCell::new() });
    for (kind, text) in [
        ("tokenBucket", "limit=9 per=1h"),
        ("slidingLog", "limit=9 per=1h"),
        ("leakyBucket", "limit=1 per=2ms"),
    ] {
        let limiter = build(&runtime_on(SystemClock), kind, text);
        let _subscription = (kind == "slidingLog").then(|| limiter.subscribe(|_| {}).unwrap());
        let used = limiter.clone();
        let work = move || {
            BUFFER.with(|buffer| {
                let Flush(limiter) = buffer.get_or_init(|| Flush(used));
                (0..3).for_each(|_| drop(limiter.acquire_blocking(())));
            });
        };
        thread::spawn(work).join().unwrap();
        let statistics = limiter.statistics(()).unwrap();
        assert_eq!(statistics.succeeded + statistics.failed, 5, "{kind}");
    }
}

#[tokio::test]
async fn a_loop_of_ready_acquires_lets_other_tasks_run() {
    for kind in ["tokenBucket", "slidingLog"] {
        let (limiter, other) = (build(&manual().1, kind, "limit=1000 per=1h"), tokio::spawn(async {}));
        for _ in 0..500 {
            limiter.wait(()).await.unwrap().release();
        }
        assert!(other.is_finished());
        // A thread that blocks cannot yield, whatever is left of its task's budget.
        assert!((0..500).all(|_| limiter.acquire_blocking(()).unwrap().is_granted()));
    }
}

#[tokio::test]
async fn ten_responses_classified_as_failures_open_a_breaker() {
    let breaker = build(&manual().1, "circuitBreaker", "failures=10");
    let classify =
        |status: &Result<u16, ()>| if *status == Ok(200) { Outcome::Success } else { Outcome::Failure };
    for _ in 0..10 {
        assert_eq!(breaker.circuit(()), Ok(Some(Circuit::Closed)));
        assert_eq!(breaker.run_classified((), async |_| Ok(503), classify).await, Ok(503));
    }
    let refused = breaker.run_classified((), async |_| Ok(200), classify).await;
    assert!(matches!(refused, Err(CallError::Refused { reason: Reason::CircuitOpen, .. })));
}

#[tokio::test]
async fn calls_whose_closures_name_no_types_can_be_spawned() {
    let runtime = manual().1;
    let (limiter, retry) = (build(&runtime, "concurrency", "limit=1"), runtime.retry(options("")).unwrap());
    let task = tokio::spawn(async move {
        let first = limiter.run((), async |lease| Ok::<_, ()>(lease.is_granted())).await;
        let second = limiter.run_classified((), async |_| Ok::<_, ()>(true), |_| Outcome::Success).await;
        [first, second, retry.run_through(&limiter, (), async |_| Ok::<_, ()>(true), |_| true).await]
    });
    assert_eq!(task.await.unwrap(), [Ok(true), Ok(true), Ok(true)]);
}

#[test]
fn each_idle_ends_with_its_own_limiter() {
    let (clock, runtime) = manual();
    let limiters =
        ["", "expireAfter=1s", ""].map(|text| build(&runtime, "concurrency", &format!("limit=1 {text}")));
    let leases = limiters.each_ref().map(|limiter| limiter.attempt(()).unwrap());
    let mut idles = limiters.each_ref().map(|limiter| waiting(limiter.idle()));
    drop(waiting(limiters[0].idle()));
    leases[0].release();
    let _busy_again = limiters[0].attempt(()).unwrap();
    assert!(poll(&mut idles[0]).is_some() && poll(&mut idles[1]).is_none());
    clock.advance(SECOND);
    assert!(poll(&mut idles[1]).is_some() && poll(&mut idles[2]).is_none());
    limiters[2].close();
    assert!(poll(&mut idles[2]).is_some());
}
