//! With no option to ask for it, nothing is over-admitted and no rate is lost.

use std::time::Duration;

use paceline::clock::{CancelTimer, Clock, ManualClock};
use paceline::{ErrorKind, Kind, Nanos, Options};

use super::{SECOND, build, manual, passed, poll};
use crate::runtime_on;

#[test]
fn newcomers_who_take_turns_are_limited_after_a_quarter_of_a_million_keys() {
    let limiter = build(&manual().1, "fixedWindow", "limit=5 per=1d align=first-hit by=user");
    (0..250_000).for_each(|user| drop(limiter.attempt(&user.to_string())));
    assert_eq!(
        ["ann", "bob"].repeat(100).into_iter().map(|user| passed(&limiter, user, 1)).sum::<usize>(),
        10
    );
}

/// Its timers fire on whole milliseconds.
struct CoarseClock(ManualClock);

impl Clock for CoarseClock {
    fn now(&self) -> Nanos {
        self.0.now()
    }

    fn set_timer(&self, delay: Duration, fire: Box<dyn FnOnce() + Send>) -> CancelTimer {
        self.0.set_timer(Duration::from_millis(delay.as_nanos().div_ceil(1_000_000) as u64), fire)
    }
}

#[test]
fn a_bucket_delivers_its_rate_on_timers_that_tick_once_a_millisecond() {
    let clock = ManualClock::new();
    let limiter = build(&runtime_on(CoarseClock(clock.clone())), "leakyBucket", "limit=5000 per=1s");
    let mut waits: Vec<_> = (0..6_000).map(|_| Box::pin(limiter.acquire(()))).collect();
    waits.retain_mut(|wait| poll(wait).is_none());
    clock.advance(SECOND);
    let granted = limiter.statistics(()).unwrap().succeeded;
    assert!((4_990..=5_001).contains(&granted), "{granted}");
}

#[test]
fn a_rate_with_a_thousands_comma_is_an_error() {
    let error = manual().1.create(Kind::Pacer, Options::new().with("spec", "1,500")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidOption);
    assert!(error.message().contains("1500"), "{error}");
}
