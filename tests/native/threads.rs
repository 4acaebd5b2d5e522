//! Sixteen threads, mostly on the real clock. Each check is a bound that a slow machine only makes easier.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use paceline::clock::{CancelTimer, Clock};
use paceline::native::{Limiter, Runtime};
use paceline::{Nanos, Options, Request};

use crate::{build, manual, plan};

const THREADS: u64 = 16;

fn on_every_thread(work: impl Fn(u64) -> u64 + Sync) -> u64 {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..THREADS).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

fn request_for(by: &str) -> Request<'static> {
    if by.is_empty() { Request::new() } else { Request::new().key("a") }
}

#[test]
fn a_burst_is_granted_exactly_once_while_the_cache_is_written_back() {
    for by in ["", "by=user"] {
        let limiter = build(&Runtime::new(), "tokenBucket", &format!("limit=1 per=1d burst=50000 {by}"));
        let granted = on_every_thread(|index| {
            let attempt = |n: &u64| {
                if (n + index).is_multiple_of(97) {
                    limiter.statistics(()).unwrap();
                }
                limiter.attempt(request_for(by)).unwrap().is_granted()
            };
            (0..5_000).filter(attempt).count() as u64
        });
        let statistics = limiter.statistics(()).unwrap();
        assert_eq!((granted, statistics.succeeded, statistics.failed), (50_000, 50_000, 30_000));
    }
}

#[test]
fn threads_under_different_plans_get_exactly_the_largest_between_them() {
    let plans = [plan("limit=2000"), plan("limit=20000")];
    for by in ["", "by=user"] {
        let limiter = build(&manual().1, "tokenBucket", &format!("limit=200 per=1d {by}"));
        let granted = on_every_thread(|index| {
            let mut request = request_for(by);
            request.plan = plans.get(index as usize % 3);
            let limit = [2_000, 20_000, 200][index as usize % 3];
            let is_granted = |_: &u32| {
                let lease = limiter.attempt(request).unwrap();
                assert_eq!(lease.reading().limit, limit);
                assert!(!lease.is_granted() || lease.used() <= limit, "{lease:?}");
                lease.is_granted()
            };
            (0..5_000).filter(is_granted).count() as u64
        });
        assert_eq!(granted, 20_000);
    }
}

#[test]
fn no_request_that_starts_after_an_override_escapes_it() {
    let (paid, closed) = (plan("limit=1000000000"), plan("limit=0"));
    for by in ["", "by=user"] {
        let limiter = build(&Runtime::new(), "tokenBucket", &format!("limit=1 per=1s {by}"));
        let (request, is_set) = (request_for(by).plan(&paid), AtomicU64::new(0));
        on_every_thread(|index| {
            for n in 0..2_000 {
                if (index, n) == (0, 1_000) {
                    limiter.set_override(&closed, request.key, None).unwrap();
                    is_set.store(1, SeqCst);
                }
                let was_set = is_set.load(SeqCst) == 1;
                assert!(!(limiter.attempt(request).unwrap().is_granted() && was_set));
            }
            0
        });
    }
}

#[test]
fn contention_never_exceeds_the_rate() {
    for by in ["", "by=user"] {
        let limiter = build(&Runtime::new(), "tokenBucket", &format!("limit=10000 per=1s burst=100 {by}"));
        let start = Instant::now();
        let granted = on_every_thread(|_| {
            let until_done = (0..).take_while(|_| start.elapsed() < Duration::from_millis(400));
            until_done.filter(|_| limiter.attempt(request_for(by)).unwrap().is_granted()).count() as u64
        });
        let most = 100 + start.elapsed().as_micros() as u64 / 100;
        assert!(granted <= most, "{granted} of at most {most}");
    }
}

/// Each reading moves the time on by a microsecond, and every other one is handed over 50 ms old.
struct StaleClock(&'static AtomicU64);

impl Clock for StaleClock {
    fn now(&self) -> Nanos {
        let readings = self.0.fetch_add(1, SeqCst);
        (readings * 1_000).saturating_sub(readings % 2 * 50_000_000)
    }

    fn set_timer(&self, _: Duration, _: Box<dyn FnOnce() + Send>) -> CancelTimer {
        unreachable!("nobody waits")
    }
}

/// A limiter that stored a stale reading would refill the same 50 ms over and over.
#[test]
fn stale_clock_readings_under_contention_do_not_over_admit() {
    static READINGS: AtomicU64 = AtomicU64::new(0);
    for (kind, by) in [("tokenBucket", ""), ("tokenBucket", "by=user"), ("slidingLog", "")] {
        READINGS.store(0, SeqCst);
        let limiter =
            build(&Runtime::with_clock(StaleClock(&READINGS)), kind, &format!("limit=10 per=10ms {by}"));
        let granted = on_every_thread(|_| {
            (0..20_000).filter(|_| limiter.attempt(request_for(by)).unwrap().is_granted()).count() as u64
        });
        let most = 10 + READINGS.load(SeqCst) / 1_000;
        assert!((most / 2..=most).contains(&granted), "{kind} {by}: {granted} of at most {most}");
    }
}

#[test]
fn no_waiter_is_lost_among_attempts() {
    for by in ["", "by=user"] {
        let limiter = build(&Runtime::new(), "tokenBucket", &format!("limit=5000 per=1s burst=20 {by}"));
        let start = Instant::now();
        let granted = on_every_thread(|_| {
            let wait_then_attempt = |_| {
                assert!(limiter.acquire_blocking(request_for(by)).unwrap().is_granted());
                1 + u64::from(limiter.attempt(request_for(by)).unwrap().is_granted())
            };
            (0..100).map(wait_then_attempt).sum()
        });
        assert!(granted <= 20 + start.elapsed().as_micros() as u64 / 200);
        let statistics = limiter.statistics(()).unwrap();
        assert_eq!((statistics.succeeded, statistics.waiting), (granted, 0));
    }
}

#[test]
fn a_chain_never_runs_more_than_its_slots() {
    let runtime = Runtime::new();
    let members = [
        build(&runtime, "concurrency", "limit=3"),
        build(&runtime, "slidingLog", "limit=50 per=5ms by=user"),
    ];
    let (chain, running) = (Limiter::chain(&members, Options::new()).unwrap(), AtomicU64::new(0));
    let done = on_every_thread(|index| {
        let call = |_: &u64| {
            let lease = chain.acquire_blocking(&(index % 3).to_string()).unwrap();
            assert!(running.fetch_add(1, SeqCst) < 3);
            std::thread::yield_now();
            running.fetch_sub(1, SeqCst);
            lease.is_granted()
        };
        (0..100).filter(call).count() as u64
    });
    let statistics = chain.statistics(()).unwrap();
    assert_eq!((done, statistics.running, statistics.waiting), (THREADS * 100, 0, 0));
}
