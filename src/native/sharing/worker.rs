//! One connection, its thread and its queue. The calls that come while it is busy go together in the next round.

use core::cell::RefCell;
use core::mem;
use core::time::Duration;
use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::vec::Vec;
use std::{thread, thread_local, vec};

use crate::clock::Clock;
use crate::native::catch_panic;
use crate::native::driver::Driver;
use crate::store::{Action, Operation, SharedDefinition, StoreReply};
use crate::store_error::{StoreError, StoreErrorKind};

/// The round that is under way, the one for what is queued, and one that refunds grants which came too late.
const ROUNDS_TO_FINISH: u64 = 3;

pub(super) type TestClock = Arc<Mutex<Option<Arc<dyn Clock>>>>;

/// A blocking client of a store.
pub trait Connection: Send + 'static {
    /// Gives a result for each call, in order.
    fn run(&mut self, round: Round) -> Vec<Result<StoreReply, StoreError>>;
}

/// Calls that go to a store together.
pub struct Round {
    /// In the order in which they were made.
    pub calls: Vec<(Arc<SharedDefinition>, Operation)>,
    /// The longest of their timeouts.
    pub timeout: Duration,
    /// A test's clock, to decide by.
    pub clock: Option<Arc<dyn Clock>>,
}

pub(super) struct Job {
    /// Whom to answer, and under what number.
    pub sender: (Arc<Driver>, u64),
    pub definition: Arc<SharedDefinition>,
    pub operation: Operation,
    pub timeout: Duration,
}

#[derive(Default)]
pub(super) struct Worker {
    queue: Mutex<Queue>,
    has_jobs: Condvar,
    has_ended_round: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: BTreeMap<u64, Job>,
    last_place: u64,
    rounds: u64,
    is_busy: bool,
    is_stopped: bool,
    longest_timeout: Duration,
    /// How many threads wait for the end of a round.
    finishing: u32,
}

/// The workers through which this thread has handed something back.
struct FlushAtExit(RefCell<Vec<Arc<Worker>>>);

thread_local! {
    /// A limiter in a `static` is never dropped, but the thread that ends the program is.
    static FLUSH_AT_EXIT: FlushAtExit = const { FlushAtExit(RefCell::new(Vec::new())) };
}

impl Worker {
    pub fn start(connection: impl Connection, clock: TestClock) -> Arc<Self> {
        let worker = Arc::new(Self::default());
        let (served, thread) = (worker.clone(), thread::Builder::new().name("paceline-store".into()));
        thread.spawn(move || served.serve(connection, &clock)).expect("a thread for the store");
        worker
    }

    /// Returns its place in the queue.
    pub fn submit(self: &Arc<Self>, job: Job) -> u64 {
        if hands_back(&job.operation) {
            _ = FLUSH_AT_EXIT.try_with(|owed| owed.add(self));
        }
        let mut queue = self.lock();
        if !queue.is_busy && queue.jobs.is_empty() {
            self.has_jobs.notify_one();
        }
        let place = queue.last_place + 1;
        (queue.last_place, queue.longest_timeout) = (place, queue.longest_timeout.max(job.timeout));
        queue.jobs.insert(place, job);
        place
    }

    /// Takes back a job whose time has run out, unless it has been sent or is still worth sending.
    pub fn withdraw(&self, place: u64) -> bool {
        let jobs = &mut self.lock().jobs;
        jobs.get(&place).is_some_and(|job| !hands_back(&job.operation)) && jobs.remove(&place).is_some()
    }

    /// Blocks until what is queued has been answered, or has had its time.
    pub fn finish_all(workers: &[Arc<Self>]) {
        let start = Instant::now();
        for worker in workers {
            let mut queue = worker.lock();
            let (last, left) =
                (queue.rounds + ROUNDS_TO_FINISH, queue.longest_timeout.saturating_sub(start.elapsed()));
            queue.finishing += 1;
            let is_working =
                |queue: &mut Queue| queue.rounds < last && (queue.is_busy || !queue.jobs.is_empty());
            let waited = worker.has_ended_round.wait_timeout_while(queue, left, is_working);
            waited.unwrap_or_else(PoisonError::into_inner).0.finishing -= 1;
        }
    }

    pub fn stop(&self) {
        self.lock().is_stopped = true;
        self.has_jobs.notify_one();
    }

    fn serve(&self, mut connection: impl Connection, clock: &TestClock) {
        while let Some(jobs) = self.next_round() {
            let clock = clock.lock().unwrap_or_else(PoisonError::into_inner).clone();
            let timeout = jobs.values().map(|job| job.timeout).max().unwrap_or_default();
            let (senders, calls): (Vec<_>, _) =
                jobs.into_values().map(|job| (job.sender, (job.definition, job.operation))).unzip();
            let failure = || StoreError::new(StoreErrorKind::Failed, "the store's client panicked");
            let results = catch_panic(|| connection.run(Round { calls, timeout, clock }));
            let mut results = results.unwrap_or_else(|| vec![Err(failure()); senders.len()]).into_iter();
            for senders in senders.chunk_by(|one, other| Arc::ptr_eq(&one.0, &other.0)) {
                let replies = senders.iter().map(|&(_, number)| number).zip(&mut results);
                catch_panic(|| senders[0].0.take_replies(replies));
            }
        }
    }

    fn next_round(&self) -> Option<BTreeMap<u64, Job>> {
        let mut queue = self.lock();
        queue.rounds += u64::from(mem::take(&mut queue.is_busy));
        if queue.finishing > 0 {
            self.has_ended_round.notify_all();
        }
        let waited = self.has_jobs.wait_while(queue, |queue| queue.jobs.is_empty() && !queue.is_stopped);
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        queue.is_busy = !queue.jobs.is_empty();
        queue.is_busy.then(|| mem::take(&mut queue.jobs))
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl FlushAtExit {
    fn add(&self, worker: &Arc<Worker>) {
        let mut workers = self.0.borrow_mut();
        if !workers.iter().any(|known| Arc::ptr_eq(known, worker)) {
            workers.retain(|known| !known.lock().is_stopped);
            workers.push(worker.clone());
        }
    }
}

impl Drop for FlushAtExit {
    fn drop(&mut self) {
        Worker::finish_all(self.0.get_mut());
    }
}

fn hands_back(operation: &Operation) -> bool {
    matches!(operation.action, Action::Release { .. } | Action::Refund { .. } | Action::Settle { .. })
}
