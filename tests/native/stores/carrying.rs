//! Timeouts, late replies and failures, on a table in memory whose every round the test lets through.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use paceline::clock::{Clock, ManualClock};
use paceline::native::{CallError, Connection, Round, Runtime, SharedLimiter, Store};
use paceline::store::StoreReply;
use paceline::store::table::{Call, MemoryTable, Reply};
use paceline::{ErrorKind, Reason, StoreError, StoreErrorKind};

use super::{PATIENCE, share_in};
use crate::shared::{SECOND, build, manual, options, poll, waiting};

/// It names the calls of each round, and waits to be told whether that fails.
struct Gated {
    table: MemoryTable,
    clock: ManualClock,
    rounds: Sender<Vec<&'static str>>,
    verdicts: Receiver<Option<StoreErrorKind>>,
}

impl Connection for Gated {
    fn run(&mut self, Round { calls, .. }: Round) -> Vec<Result<StoreReply, StoreError>> {
        _ = self.rounds.send(calls.iter().map(|(_, operation)| operation.action.as_str()).collect());
        if let Ok(Some(kind)) = self.verdicts.recv() {
            return vec![Err(StoreError::new(kind, "on purpose")); calls.len()];
        }
        let results = calls.into_iter().map(|(definition, operation)| {
            self.table.run(Call::limiter(&definition, operation), self.clock.now())
        });
        results
            .map(|result| result.map(|it| if let Reply::Limiter(it) = it { it } else { panic!("{it:?}") }))
            .collect()
    }
}

struct Rig {
    // First, so that the store is let through before the limiter waits for it.
    verdicts: Sender<Option<StoreErrorKind>>,
    rounds: Receiver<Vec<&'static str>>,
    clock: ManualClock,
    limiter: SharedLimiter,
    store: Store,
}

impl Rig {
    fn new(policy: &str, sharing: &str) -> Self {
        let ((clock, runtime), (sender, rounds), (verdicts, receiver)) = (manual(), channel(), channel());
        let gated =
            Gated { table: MemoryTable::default(), clock: clock.clone(), rounds: sender, verdicts: receiver };
        let store = Store::new([gated], 1, |_| Ok(()));
        Self { verdicts, rounds, clock, limiter: share_in(&runtime, &store, policy, sharing), store }
    }

    fn expect(&self, calls: &[&str]) {
        assert_eq!(self.rounds.recv_timeout(PATIENCE).unwrap(), calls);
    }

    fn answer(&self, failure: Option<StoreErrorKind>) {
        self.verdicts.send(failure).unwrap();
    }

    fn serve(&self, calls: &[&str]) {
        self.expect(calls);
        self.answer(None);
    }

    /// Runs a call that takes one round.
    fn through<T>(&self, call: impl Future<Output = T> + Send, calls: &[&str]) -> T {
        let call = waiting(call);
        self.serve(calls);
        smol::block_on(call)
    }

    fn left(&self) -> u64 {
        self.through(self.limiter.statistics(()), &["statistics"]).unwrap().available
    }

    fn failures(&self) -> (Receiver<StoreErrorKind>, impl Sized + use<>) {
        let (sender, failures) = channel();
        (failures, self.limiter.on_store_error(move |error| _ = sender.send(error.kind)))
    }
}

#[test]
fn calls_that_come_meanwhile_go_together_and_block_no_executor() {
    let rig = Rig::new("sliding-log limit=3 per=1h", "");
    let first = waiting(rig.limiter.attempt(()));
    rig.expect(&["decide"]);
    let others = [(); 3].map(|()| waiting(rig.limiter.attempt(())));
    let pause = waiting(rig.limiter.pause(SECOND, ()));
    rig.answer(None);
    assert!(smol::block_on(first).unwrap().is_granted());
    rig.serve(&["decide", "decide", "decide", "pause"]);
    assert_eq!(others.map(|attempt| smol::block_on(attempt).unwrap().is_granted()), [true, true, false]);
    assert_eq!(smol::block_on(pause), Ok(true));
}

#[test]
fn a_blocked_thread_is_answered_at_the_timeout_and_the_late_grant_is_refunded() {
    let rig = Rig::new("concurrency limit=1", "timeout=2s");
    let (failures, _listening) = rig.failures();
    let limiter = &rig.limiter;
    let lease = thread::scope(|scope| {
        let attempt = scope.spawn(|| limiter.attempt_blocking(()).unwrap());
        rig.expect(&["decide"]);
        // The timer is set by the time that the lock is free.
        limiter.as_limiter().statistics(()).unwrap();
        rig.clock.advance(2 * SECOND);
        attempt.join().unwrap()
    });
    assert_eq!((lease.reason(), lease.is_degraded()), (Some(Reason::StoreError), true));
    assert_eq!(lease.store_error().unwrap().kind, StoreErrorKind::Timeout);
    rig.answer(None);
    rig.serve(&["refund"]);
    assert_eq!(rig.left(), 1);
    assert_eq!(failures.try_iter().collect::<Vec<_>>(), [StoreErrorKind::Timeout]);
}

#[test]
fn a_process_that_was_stopped_still_gives_the_store_time() {
    /// Its timers fire only when the test says so.
    #[derive(Clone, Default)]
    struct Stopped(ManualClock, ManualClock);

    impl Clock for Stopped {
        fn now(&self) -> u64 {
            self.0.now()
        }

        fn set_timer(
            &self,
            delay: std::time::Duration,
            fire: Box<dyn FnOnce() + Send>,
        ) -> paceline::clock::CancelTimer {
            self.1.set_timer(delay, fire)
        }
    }

    let (rig, clock) = (Rig::new("concurrency limit=1", ""), Stopped::default());
    let limiter = share_in(&Runtime::with_clock(clock.clone()), &rig.store, "concurrency limit=1", "");
    let attempt = waiting(limiter.attempt(()));
    clock.0.advance(60 * SECOND);
    clock.1.advance(60 * SECOND);
    rig.serve(&["decide"]);
    assert!(smol::block_on(attempt).unwrap().is_granted());
    rig.serve(&["release"]);
}

#[test]
fn a_dropped_future_loses_no_slot() {
    let rig = Rig::new("concurrency limit=1", "");
    drop(waiting(rig.limiter.acquire(())));
    let mut flush = waiting(rig.limiter.flush());
    rig.serve(&["decide"]);
    rig.expect(&["refund"]);
    assert!(poll(&mut flush).is_none());
    rig.answer(None);
    smol::block_on(flush);
    assert_eq!(rig.left(), 1);

    // Now the grant has come, but is never collected.
    let uncollected = waiting(rig.limiter.acquire(()));
    rig.through(rig.limiter.flush(), &["decide"]);
    drop(uncollected);
    rig.serve(&["refund"]);
    assert_eq!(rig.left(), 1);
}

#[test]
fn of_the_calls_that_time_out_unsent_only_releases_are_kept() {
    let rig = Rig::new("concurrency limit=9", "");
    let (_failures, _listening) = rig.failures();
    let lease = rig.through(rig.limiter.attempt(()), &["decide"]).unwrap();
    let statistics = waiting(rig.limiter.statistics(()));
    rig.expect(&["statistics"]);
    let (attempt, reset) = (waiting(rig.limiter.attempt(())), waiting(rig.limiter.reset(())));
    drop(lease);
    let flush = waiting(rig.limiter.flush());
    rig.clock.advance(SECOND);

    assert!(smol::block_on(statistics).unwrap().is_degraded());
    assert!(smol::block_on(attempt).unwrap().is_degraded());
    assert_eq!(smol::block_on(reset), Ok(false));
    smol::block_on(flush);
    rig.answer(None);
    // The second is the core's, which cannot know that the first was kept.
    rig.serve(&["release", "release"]);
    assert_eq!(rig.left(), 9);
}

#[test]
fn on_error_gives_a_degraded_answer() {
    for (sharing, is_granted) in
        [("", false), ("onError=deny", false), ("onError=allow", true), ("localShare=0.5", true)]
    {
        let rig = Rig::new("sliding-log limit=4 per=1h by=user", sharing);
        let (failures, _listening) = rig.failures();
        rig.answer(Some(StoreErrorKind::Failed));
        let lease = rig.limiter.attempt_blocking("ann").unwrap();
        assert_eq!(
            (lease.is_granted(), lease.store_error().unwrap().message.as_str()),
            (is_granted, "on purpose")
        );
        assert_eq!(failures.recv_timeout(PATIENCE), Ok(StoreErrorKind::Failed));

        rig.answer(Some(StoreErrorKind::Unusable));
        assert!(
            matches!(rig.limiter.keys_blocking(), Err(CallError::Failed(it)) if it.kind == StoreErrorKind::Unusable)
        );
    }
}

#[test]
fn a_waiter_outlasts_an_outage() {
    let rig = Rig::new("sliding-log limit=4 per=1h", "");
    let (_failures, _listening) = rig.failures();
    let mut waiter = waiting(rig.limiter.acquire(()));
    rig.expect(&["decide"]);
    rig.answer(Some(StoreErrorKind::Failed));
    rig.limiter.flush_blocking();
    rig.clock.advance(SECOND / 4);
    assert!(poll(&mut waiter).is_none());
    rig.serve(&["decide"]);
    let lease = smol::block_on(waiter).unwrap();
    assert!(lease.is_granted() && !lease.is_degraded());
}

#[test]
fn a_listener_hears_of_a_failed_release_and_may_use_the_store() {
    let rig = Rig::new("concurrency limit=2", "");
    let ((sender, seen), limiter) = (channel(), rig.limiter.clone());
    let listening = rig
        .limiter
        .on_store_error(move |_| sender.send(limiter.statistics_blocking(()).unwrap().available).unwrap());
    drop(rig.through(rig.limiter.attempt(()), &["decide"]));
    rig.expect(&["release"]);
    rig.answer(Some(StoreErrorKind::Failed));
    rig.serve(&["statistics"]);
    rig.serve(&["release"]);
    assert_eq!(seen.recv_timeout(PATIENCE), Ok(1));

    drop(listening);
    assert!(
        seen.recv_timeout(PATIENCE)
            .is_err_and(|error| error == std::sync::mpsc::RecvTimeoutError::Disconnected)
    );
}

#[test]
fn a_released_lease_is_not_renewed_and_the_stores_thread_ends_with_the_last_handle() {
    let rig = Rig::new("concurrency limit=1", "timeout=1h");
    let lease = rig.through(rig.limiter.attempt(()), &["decide"]).unwrap().into_owned();
    rig.clock.advance(20 * SECOND);
    rig.serve(&["renew"]);
    lease.release();
    rig.serve(&["release"]);
    rig.clock.advance(600 * SECOND);

    let Rig { rounds, limiter, store, .. } = rig;
    drop((limiter, store, lease));
    assert_eq!(rounds.recv_timeout(PATIENCE), Err(std::sync::mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn bad_input_is_named() {
    let (rig, runtime) = (Rig::new("concurrency limit=1", ""), Runtime::new());
    for (kind, policy, sharing, cause) in [
        ("concurrency", "limit=1", "", "\"name\""),
        ("concurrency", "limit=1", "name=a onErorr=deny", "onErorr"),
        ("concurrency", "limit=1", "name=a batch=true", "\"batch\""),
        ("circuit-breaker", "failures=1", "name=a", "can be shared"),
    ] {
        let error = build(&runtime, kind, policy).distributed(&rig.store, options(sharing)).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidOption && error.message().contains(cause), "{error}");
    }
    assert!(rig.limiter.as_limiter().distributed(&rig.store, options("name=b")).is_err());
}
