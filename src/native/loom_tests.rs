//! Every interleaving of a few threads on a lone bucket, across its checkouts and the hand-over to waiting.

use core::time::Duration;
use std::boxed::Box;
use std::sync::Arc;
use std::vec::Vec;

use loom::future::block_on;
use loom::sync::atomic::{AtomicU64, Ordering::Relaxed};
use loom::thread::{self, JoinHandle};

use super::{Limiter, Runtime};
use crate::clock::{CancelTimer, Clock, ManualClock};
use crate::{ErrorKind, Kind, Nanos, Options, Plan, Reason, Request, Status};

const SECOND: Duration = Duration::from_secs(1);

/// A manual clock whose readings and advances loom can reorder.
#[derive(Clone, Default)]
struct LoomClock(ManualClock, Arc<AtomicU64>);

impl LoomClock {
    fn advance(&self, by: Duration) {
        self.1.fetch_add(1, Relaxed);
        self.0.advance(by);
    }
}

impl Clock for LoomClock {
    fn now(&self) -> Nanos {
        self.1.fetch_add(1, Relaxed);
        self.0.now()
    }

    fn set_timer(&self, delay: Duration, fire: Box<dyn FnOnce() + Send>) -> CancelTimer {
        self.0.set_timer(delay, fire)
    }
}

/// Runs `model` on a bucket of one a second that is cached and has `left` permits.
fn with_bucket(left: u64, options: Options, model: fn(LoomClock, Limiter)) {
    let mut search = loom::model::Builder::new();
    search.preemption_bound = Some(3);
    search.check(move || {
        let options = options.clone().with("limit", 1).with("per", "1s").with("burst", left + 2);
        let set_up_and_run = move || {
            let (clock, key) = (LoomClock::default(), options.get("by").map(|_| "a"));
            let limiter = Runtime::with_clock(clock.clone()).create(Kind::TokenBucket, options).unwrap();
            (0..2).for_each(|_| assert!(take(&limiter, key)));
            model(clock, limiter);
        };
        spawn(set_up_and_run).join().unwrap();
    });
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 16).spawn(work).unwrap()
}

fn on<T: Send + 'static>(limiter: &Limiter, work: fn(&Limiter) -> T) -> JoinHandle<T> {
    let limiter = limiter.clone();
    spawn(move || work(&limiter))
}

fn take(limiter: &Limiter, key: Option<&str>) -> bool {
    key.map_or_else(|| limiter.attempt(()), |key| limiter.attempt(key)).unwrap().is_granted()
}

fn granted(threads: impl IntoIterator<Item = JoinHandle<bool>>) -> u64 {
    threads.into_iter().map(|thread| u64::from(thread.join().unwrap())).sum()
}

#[test]
fn the_last_permit_goes_to_exactly_one_thread() {
    with_bucket(1, Options::new(), |_, limiter| {
        assert_eq!(granted([0, 1].map(|_| on(&limiter, |limiter| take(limiter, None)))), 1);
        let statistics = limiter.statistics(()).unwrap();
        assert_eq!((statistics.succeeded, statistics.failed), (3, 1));
    });
}

#[test]
fn a_checkout_with_new_numbers_neither_loses_nor_repeats_a_grant() {
    with_bucket(1, Options::new(), |_, limiter| {
        let racer = on(&limiter, |limiter| take(limiter, None));
        limiter.reconfigure(Options::new().with("per", "7ms")).unwrap();
        assert_eq!(u64::from(take(&limiter, None)) + granted([racer]), 1);
        assert!(!take(&limiter, None));
    });
}

#[test]
fn a_stale_clock_reading_neither_over_admits_nor_refuses() {
    with_bucket(1, Options::new(), |clock, limiter| {
        let stale = on(&limiter, |limiter| take(limiter, None));
        clock.advance(2 * SECOND);
        let fresh: Vec<bool> = (0..2).map(|_| take(&limiter, None)).collect();
        assert_eq!((granted([stale]), fresh), (1, std::vec![true, true]));
        assert!(!take(&limiter, None));
    });
}

#[test]
fn a_waiter_is_woken_and_an_attempt_does_not_take_its_permit_too() {
    with_bucket(0, Options::new(), |clock, limiter| {
        let waiter = on(&limiter, |limiter| block_on(limiter.acquire(())).unwrap().is_granted());
        clock.advance(SECOND);
        let was_first = take(&limiter, None);
        if was_first {
            clock.advance(SECOND);
        }
        assert_eq!(granted([waiter]), 1);
        assert!(!take(&limiter, None));
    });
}

#[test]
fn no_attempt_passes_a_waiter_that_has_claimed_the_bucket() {
    with_bucket(1, Options::new(), |_, limiter| {
        let heavy = on(&limiter, |limiter| block_on(limiter.acquire(2)).map(|lease| lease.status()));
        let is_claimed = limiter.statistics(()).unwrap().waiting == 1;
        assert!(!(take(&limiter, None) && is_claimed));
        limiter.close();
        match heavy.join().unwrap() {
            Ok(status) => assert_eq!(status, Status::Abandoned(Reason::Closed)),
            Err(error) => assert_eq!((error.kind(), is_claimed), (ErrorKind::Closed, false)),
        }
    });
}

#[test]
fn a_key_is_in_one_place_while_it_is_written_back_and_checked_out_again() {
    with_bucket(1, Options::new().with("by", "user"), |_, limiter| {
        let racer = on(&limiter, |limiter| take(limiter, Some("a")));
        limiter.statistics(()).unwrap();
        assert_eq!(u64::from(take(&limiter, Some("a"))) + granted([racer]), 1);
        let statistics = limiter.statistics("a").unwrap();
        assert_eq!((statistics.available, statistics.succeeded, statistics.failed), (0, 3, 1));
    });
}

#[test]
fn a_word_under_one_plan_answers_no_request_under_another() {
    with_bucket(0, Options::new(), |_, limiter| {
        let plan = Plan::new(&Options::new().with("burst", 9)).unwrap();
        let racer = on(&limiter, |limiter| take(limiter, None));
        assert!(limiter.attempt(Request::new().plan(&plan)).unwrap().is_granted());
        assert_eq!(granted([racer]), 0);
    });
}
