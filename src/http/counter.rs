//! Hits by key, in fixed windows whose length and maximum each call gives.

use alloc::vec::Vec;

use crate::answer::{Answer, Reading, Reason, Status};
use crate::collections::memory;
use crate::definition::Role;
use crate::error::{Result, error};
use crate::keys::{ABSENT, Row, Seed, stored_form};
use crate::limit::Limit;
use crate::options::{OptionReader, Options};
use crate::policy::{Kind, Stamp};
use crate::units::{MAX_COUNT, MAX_PERIOD, MAX_TIME, Nanos};

const MAX_BUDGETS: usize = 256;

/// So many hits of one key in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget<'a> {
    /// Whose hits count.
    pub key: &'a str,
    /// The most hits.
    pub max: u64,
    /// The length of the window, if this hit opens one.
    pub window: Nanos,
}

/// Counts hits by key. A key's first hit opens its window, and the count ends with that window.
///
/// ```
/// use paceline::{Budget, Counter, Options};
///
/// const SECOND: u64 = 1_000_000_000;
/// let mut counter = Counter::new(&Options::new())?;
/// let budget = [Budget { key: "login:u1", max: 1, window: 60 * SECOND }];
/// assert!(counter.attempt(&budget, 0)?.is_granted());
/// assert_eq!(counter.attempt(&budget, 20 * SECOND)?.retry_after, Some(40 * SECOND));
/// # Ok::<(), paceline::Error>(())
/// ```
pub struct Counter {
    /// A fixed window that never refuses, and so keeps, forgets and evicts keys as any limit does.
    windows: Limit,
    seed: Seed,
    serial: u64,
}

impl Counter {
    /// Its options are `keys.max` and `keys.whenFull`, as for a limiter.
    pub fn new(options: &Options) -> Result<Self> {
        let mut reader = OptionReader::new(options);
        reader.value("keys.max");
        reader.value("keys.whenFull");
        reader.finish()?;
        memory::require(memory::can_add_to(0))?;
        let mut options = options.clone();
        for (name, value) in
            [("limit", "9007199254740991"), ("per", "1ns"), ("align", "first-hit"), ("by", "key")]
        {
            options.set(name, value.into());
        }
        let windows = Limit::new(Role::Member(Kind::FixedWindow), options)?;
        Ok(Self { windows, seed: Seed::new(0), serial: 0 })
    }

    /// Sets the secret for hashing keys. Give it a random number before the first hit.
    pub fn seed(&mut self, seed: u64) {
        self.seed = Seed::new(seed);
    }

    /// Counts `hits`, whatever the count is already, and returns the new count. It is an error if there
    /// is no room for the key.
    pub fn hit(&mut self, key: &str, hits: u64, window: Nanos, now: Nanos) -> Result<u64> {
        check_count("the number of hits", hits)?;
        check_window(window)?;
        let key = stored_form(key)?;
        let stamp = self.stamp(now);
        if hits > 0 {
            let row = self.find_or_add(&key, stamp.now);
            if row == ABSENT {
                memory::require(self.windows.has_memory_for_key())?;
                return Err(error!(
                    InvalidRequest,
                    "keys-full: there is no room for the key; raise \"keys.max\""
                ));
            }
            self.charge(row, hits, window, stamp);
        }
        Ok(self.window_of(self.windows.find(&key), stamp.now).0)
    }

    /// Counts one hit in every budget if all have room, and else in none. A repeated key counts once.
    /// The answer has a reading for each budget.
    pub fn attempt(&mut self, budgets: &[Budget], now: Nanos) -> Result<Answer> {
        if budgets.len() > MAX_BUDGETS {
            return Err(error!(InvalidRequest, "there are too many limits: the most is {MAX_BUDGETS}"));
        }
        let mut keys = Vec::new();
        for budget in budgets {
            check_count("the maximum", budget.max)?;
            check_window(budget.window)?;
            keys.push(stored_form(budget.key)?);
        }
        let stamp = self.stamp(now);
        let mut rows: Vec<Row> = keys.iter().map(|key| self.windows.find(key)).collect();
        let mut answer = self.read(budgets, &rows, stamp.now);
        if let Some(spent) = answer.readings.get(answer.decisive).filter(|reading| reading.remaining == 0) {
            let reason = if spent.limit == 0 { Reason::Impossible } else { Reason::Limited };
            (answer.status, answer.retry_after) = (Status::Denied(reason), spent.reset);
            return Ok(answer);
        }
        // Making room for one of these keys must not drop another.
        rows.iter().for_each(|&row| self.windows.pin(row));
        for (row, key) in rows.iter_mut().zip(&keys).filter(|(row, _)| **row == ABSENT) {
            *row = self.find_or_add(key, stamp.now);
            self.windows.pin(*row);
        }
        rows.iter().for_each(|&row| self.windows.unpin(row));
        if let Some(decisive) = rows.iter().position(|&row| row == ABSENT) {
            return Ok(Answer { status: Status::Denied(Reason::KeysFull), decisive, ..answer });
        }
        for (index, (&row, budget)) in rows.iter().zip(budgets).enumerate() {
            if !rows[..index].contains(&row) {
                self.charge(row, 1, budget.window, stamp);
            }
        }
        Ok(Answer { serial: stamp.serial, ..self.read(budgets, &rows, stamp.now) })
    }

    /// Takes back the hit that the attempt with this [`serial`](Answer::serial) counted for a key, unless
    /// its window has ended or been cleared. Call it at most once for each key of a grant.
    pub fn refund(&mut self, key: &str, serial: u64, now: Nanos) -> Result<()> {
        let row = self.find(key)?;
        if row != ABSENT {
            let now = self.stamp(now).now;
            self.windows.meter.refund(row, 1, serial, now);
        }
        Ok(())
    }

    /// The hits in the key's window.
    pub fn attempts(&self, key: &str, now: Nanos) -> Result<u64> {
        Ok(self.window_of(self.find(key)?, now).0)
    }

    /// How many more hits the key has before it reaches `max`.
    pub fn remaining(&self, key: &str, max: u64, now: Nanos) -> Result<u64> {
        check_count("the maximum", max)?;
        Ok(max.saturating_sub(self.attempts(key, now)?))
    }

    /// Whether the key has reached `max`.
    pub fn too_many_attempts(&self, key: &str, max: u64, now: Nanos) -> Result<bool> {
        Ok(self.remaining(key, max, now)? == 0)
    }

    /// The time until the key's window ends; 0 if it has none.
    pub fn available_in(&self, key: &str, now: Nanos) -> Result<Nanos> {
        Ok(self.window_of(self.find(key)?, now).1)
    }

    /// Forgets the key's hits and its window.
    pub fn clear(&mut self, key: &str) -> Result<()> {
        let row = self.find(key)?;
        if row != ABSENT {
            self.windows.meter.forget(row);
        }
        Ok(())
    }

    fn find(&self, key: &str) -> Result<Row> {
        Ok(self.windows.find(&stored_form(key)?))
    }

    fn stamp(&mut self, now: Nanos) -> Stamp {
        self.serial += 1;
        self.windows.touch(now.min(MAX_TIME), self.serial)
    }

    /// The hits in a row's window, and the time that it has left.
    fn window_of(&self, row: Row, now: Nanos) -> (u64, Nanos) {
        let now = now.min(MAX_TIME).max(self.windows.latest);
        let usage = self.windows.usage(row, now);
        (MAX_COUNT - usage.remaining, usage.fresh_at.saturating_sub(now))
    }

    /// [`ABSENT`] if there is no room for it.
    fn find_or_add(&mut self, key: &str, now: Nanos) -> Row {
        match self.windows.find(key) {
            ABSENT if self.windows.has_room_for_key(now) => self.windows.add_key(key, &self.seed, now),
            ABSENT => {
                // Moves the sample on, so that the next newcomer looks at other keys.
                self.windows.sweep(now);
                ABSENT
            }
            row => row,
        }
    }

    fn charge(&mut self, row: Row, hits: u64, window: Nanos, mut stamp: Stamp) {
        if self.window_of(row, stamp.now).0 == 0 {
            // The policy's window is 1 ns long. Opened at the last instant of this one, it ends with it.
            stamp.now += window - 1;
        }
        self.windows.meter.charge(row, hits, stamp);
    }

    /// The decisive reading has the least remaining and, of those, the longest to wait.
    fn read(&self, budgets: &[Budget], rows: &[Row], now: Nanos) -> Answer {
        let mut answer = Answer::default();
        let tightness =
            |reading: &Reading| (u64::MAX - reading.remaining, reading.reset.unwrap_or(Nanos::MAX));
        for (budget, &row) in budgets.iter().zip(rows) {
            let (hits, left) = self.window_of(row, now);
            let remaining = budget.max.saturating_sub(hits);
            let reading = Reading::new(budget.max, remaining, (budget.max > 0).then_some(left));
            if tightness(&reading) > tightness(answer.readings.get(answer.decisive).unwrap_or(&reading)) {
                answer.decisive = answer.readings.len();
            }
            answer.readings.push(reading);
        }
        answer
    }
}

fn check_count(name: &str, count: u64) -> Result<()> {
    if count > MAX_COUNT {
        return Err(error!(
            InvalidRequest,
            "{name} must be a whole number from 0 to {MAX_COUNT}; got {count}"
        ));
    }
    Ok(())
}

fn check_window(window: Nanos) -> Result<()> {
    if !(1..=MAX_PERIOD).contains(&window) {
        return Err(error!(InvalidRequest, "the window must be a duration above zero and up to 100 years"));
    }
    Ok(())
}
