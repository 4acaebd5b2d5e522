use std::cell::OnceCell;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use paceline::clock::{SmolClock, TokioClock};
use paceline::native::{Limiter, Runtime};
use paceline::{Options, Reason, Request, Status};
use smol::future::poll_once;

use crate::{SECOND, build, manual, on_tokio, time_on};

#[tokio::test(start_paused = true)]
async fn tokio_tasks_are_served_in_order_on_paused_time() {
    let limiter = build(&on_tokio(), "tokenBucket", "limit=1 per=30d");
    let tasks = [0, 0, 0, 5].map(|priority| {
        let limiter = limiter.clone();
        tokio::spawn(async move { limiter.wait(Request::new().priority(priority)).await.unwrap().waited() })
    });
    for (task, days) in tasks.into_iter().zip([0, 60, 90, 30]) {
        assert_eq!(task.await.unwrap().as_secs(), days * 86_400);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_dropped_or_times_out_charges_nothing() {
    let limiter = build(&on_tokio(), "concurrency", "limit=1");
    let held = limiter.wait(()).await.unwrap();
    assert!(tokio::time::timeout(SECOND, limiter.acquire(())).await.is_err());
    let late = limiter.acquire(Request::new().within(SECOND)).await.unwrap();
    assert_eq!((late.status(), late.waited()), (Status::Denied(Reason::Timeout), SECOND));
    drop(held);
    assert!(limiter.attempt(()).unwrap().is_granted());
}

#[test]
fn a_grant_that_is_dropped_before_it_is_seen_goes_to_the_next_in_line() {
    let (clock, runtime) = manual();
    let limiter = build(&runtime, "tokenBucket", "limit=1 per=1s initial=0");
    let mut waits = [0, 1].map(|_| Box::pin(limiter.acquire(())));
    waits.iter_mut().for_each(|wait| assert!(smol::block_on(poll_once(wait)).is_none()));
    clock.advance(SECOND);
    let [first, second] = waits;
    drop(first);
    assert_eq!(smol::block_on(poll_once(second)).unwrap().unwrap().waited(), SECOND);
}

#[tokio::test(start_paused = true)]
async fn closing_abandons_waiters_and_idle_waits_for_the_last_slot() {
    let runtime = on_tokio();
    let slots = build(&runtime, "concurrency", "limit=1 expireAfter=5s");
    let chain = Limiter::chain([&slots], Options::new()).unwrap();
    let (start, _held) = (time_on(&runtime), slots.wait(()).await.unwrap());
    let (abandoned, ()) = tokio::join!(biased; chain.acquire(()), async { chain.close() });
    assert_eq!(abandoned.unwrap().status(), Status::Abandoned(Reason::Closed));
    slots.idle().await;
    assert_eq!((time_on(&runtime) - start).as_secs(), 5);

    let lease = slots.wait(()).await.unwrap();
    tokio::join!(biased; slots.idle(), async { lease.release() });
    assert_eq!((time_on(&runtime) - start).as_secs(), 5);
}

#[test]
fn real_timers_wake_waiters_and_never_early() {
    let tokio = tokio::runtime::Runtime::new().unwrap();
    let on_tokio = Runtime::with_clock(TokioClock::new(tokio.handle().clone()));
    for runtime in [Runtime::new(), Runtime::with_clock(SmolClock), on_tokio] {
        let far_off = build(&runtime, "tokenBucket", "limit=1 per=1h initial=0");
        let mut long_wait = Box::pin(far_off.acquire(()));
        assert!(smol::block_on(poll_once(&mut long_wait)).is_none());

        let (limiter, start) = (build(&runtime, "leakyBucket", "limit=1 per=5ms"), Instant::now());
        for _ in 0..3 {
            assert!(smol::block_on(limiter.acquire(())).unwrap().is_granted());
            assert!(tokio.block_on(limiter.acquire(())).unwrap().is_granted());
            assert!(limiter.acquire_blocking(()).unwrap().is_granted());
        }
        assert!(start.elapsed() >= Duration::from_millis(40));
    }
}

#[test]
fn every_clock_serves_a_wait_in_a_thread_locals_destructor() {
    struct Flush(Limiter, mpsc::Sender<Status>);
    impl Drop for Flush {
        fn drop(&mut self) {
            self.1.send(self.0.acquire_blocking(()).unwrap().status()).unwrap();
        }
    }
    thread_local!(static BUFFER: OnceCell<Flush> = const { OnceCell::new() });

    let tokio = tokio::runtime::Runtime::new().unwrap();
    let on_tokio = Runtime::with_clock(TokioClock::new(tokio.handle().clone()));
    for runtime in [Runtime::new(), Runtime::with_clock(SmolClock), on_tokio] {
        let (limiter, (sender, flushed)) =
            (build(&runtime, "slidingLog", "limit=1 per=20ms"), mpsc::channel());
        // The clock's own thread-locals come second, and so are destroyed first.
        std::thread::spawn(|| {
            BUFFER.with(|buffer| drop(buffer.get_or_init(|| Flush(limiter, sender)).0.attempt(())))
        });
        assert_eq!(flushed.recv(), Ok(Status::Granted));
    }
}
