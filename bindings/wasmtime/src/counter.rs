//! The core's counter, with a lock and a runtime's clock.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use paceline::{Budget, Nanos, Options, Reading, Reason, Result};

use crate::Runtime;
use crate::convert::nanos;

/// A key's first hit opens its window, and the count ends with that window. Clones are the same counter.
#[derive(Clone)]
pub struct Counter {
    counter: Arc<Mutex<paceline::Counter>>,
    runtime: Runtime,
}

/// The answer of [`Counter::attempt`].
#[derive(Debug)]
#[must_use = "a tally may be a refusal"]
#[non_exhaustive]
pub struct Tally {
    /// Why it was not granted.
    pub reason: Option<Reason>,
    /// When to retry a refusal, if time alone can cure it.
    pub retry_after: Option<Duration>,
    /// A reading for each budget.
    pub readings: Vec<Reading>,
    serial: u64,
    counted_keys: Vec<String>,
}

impl Tally {
    /// Whether the hit was counted.
    pub fn is_granted(&self) -> bool {
        self.reason.is_none()
    }
}

impl Runtime {
    /// Builds a [`Counter`]. Its options are `keys.max` and `keys.whenFull`.
    pub fn counter(&self, options: Options) -> Result<Counter> {
        let mut counter = paceline::Counter::new(&options)?;
        counter.seed(RandomState::new().hash_one(()));
        Ok(Counter { counter: Arc::new(Mutex::new(counter)), runtime: self.clone() })
    }
}

impl Counter {
    /// Builds one in the [global](Runtime::global) runtime.
    pub fn new(options: Options) -> Result<Self> {
        Runtime::global()?.counter(options)
    }

    /// Counts `hits`, whatever the count is already, and returns the new count. It is an error if there
    /// is no room for the key.
    pub fn hit(&self, key: &str, hits: u64, window: Duration) -> Result<u64> {
        self.call(|counter, now| counter.hit(key, hits, nanos(window), now))
    }

    /// Counts one hit in every budget if all have room, and else in none. A repeated key counts once.
    pub fn attempt(&self, budgets: &[Budget]) -> Result<Tally> {
        let answer = self.call(|counter, now| counter.attempt(budgets, now))?;
        Ok(Tally {
            reason: answer.status.reason(),
            retry_after: answer.retry_after.map(Duration::from_nanos),
            serial: answer.serial,
            counted_keys: budgets
                .iter()
                .filter(|_| answer.is_granted())
                .map(|budget| budget.key.into())
                .collect(),
            readings: answer.readings,
        })
    }

    /// Takes back the hits of one of this counter's grants, except where the window has ended or been cleared.
    pub fn refund(&self, Tally { serial, mut counted_keys, .. }: Tally) -> Result<()> {
        counted_keys.sort();
        counted_keys.dedup();
        self.call(|counter, now| counted_keys.iter().try_for_each(|key| counter.refund(key, serial, now)))
    }

    /// The hits in the key's window.
    pub fn attempts(&self, key: &str) -> Result<u64> {
        self.call(|counter, now| counter.attempts(key, now))
    }

    /// How many more hits the key has before it reaches `max`.
    pub fn remaining(&self, key: &str, max: u64) -> Result<u64> {
        self.call(|counter, now| counter.remaining(key, max, now))
    }

    /// Whether the key has reached `max`.
    pub fn too_many_attempts(&self, key: &str, max: u64) -> Result<bool> {
        self.call(|counter, now| counter.too_many_attempts(key, max, now))
    }

    /// The time until the key's window ends; zero if it has none.
    pub fn available_in(&self, key: &str) -> Result<Duration> {
        self.call(|counter, now| counter.available_in(key, now)).map(Duration::from_nanos)
    }

    /// Forgets the key's hits and its window.
    pub fn clear(&self, key: &str) -> Result<()> {
        self.call(|counter, _| counter.clear(key))
    }

    fn call<T>(&self, call: impl FnOnce(&mut paceline::Counter, Nanos) -> T) -> T {
        call(&mut self.counter.lock().unwrap_or_else(PoisonError::into_inner), self.runtime.clock().now())
    }
}
