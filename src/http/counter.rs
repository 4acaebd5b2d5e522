//! Hits by key, in fixed windows whose length and maximum each call gives.

use core::cell::RefCell;
use core::time::Duration;

use crate::answer::{Answer, Reading, Reason, Status};
use crate::engine::{Engine, Mode};
use crate::error::{Result, error};
use crate::ids::{LimiterId, MemberId};
use crate::keys::stored_form;
use crate::options::{OptionReader, Options};
use crate::plan::Plan;
use crate::policy::Kind;
use crate::request::{Key, Request};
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
    /// In a cell, as a read is a peek.
    engine: RefCell<Engine>,
    /// A first-hit window. Each call's window is its plan, and it has no maximum of its own.
    windows: LimiterId,
    member: MemberId,
    /// A program tends to give the same window with every call.
    last_plan: (Nanos, Plan),
}

impl Counter {
    /// Its options are `keys.max` and `keys.whenFull`, as for a limiter.
    pub fn new(options: &Options) -> Result<Self> {
        let mut reader = OptionReader::new(options);
        reader.value("keys.max");
        reader.value("keys.whenFull");
        reader.finish()?;
        let options = options.clone().with("name", "hits").with("by", "key").with("align", "first-hit");
        let options = options.with("isCounter", true).with("limit", MAX_COUNT).with("per", "1m");
        let mut engine = Engine::new();
        let windows = engine.create(Kind::FixedWindow, options)?;
        let member = engine.members(windows)?[0].id;
        Ok(Self { engine: engine.into(), windows, member, last_plan: Default::default() })
    }

    /// Sets the secret for hashing keys. Give it a random number before the first hit.
    pub fn seed(&mut self, seed: u64) {
        self.engine.get_mut().seed(seed);
    }

    /// Counts `hits`, whatever the count is already, and returns the new count. It is an error if there
    /// is no room for the key.
    pub fn hit(&mut self, key: &str, hits: u64, window: Nanos, now: Nanos) -> Result<u64> {
        check_count("the number of hits", hits)?;
        check_window(window)?;
        if hits == 0 {
            return self.attempts(key, now);
        }
        let answer = self.charge(key, hits, window, now)?;
        let used = answer.readings[0].used;
        match answer.status.reason() {
            // A count stops at the largest number.
            Some(Reason::Limited) => self.hit(key, MAX_COUNT - used, window, now),
            Some(_) => {
                Err(error!(InvalidRequest, "keys-full: there is no room for the key; raise \"keys.max\""))
            }
            None => Ok(used),
        }
    }

    /// Counts one hit in every budget if all have room, and else in none. A repeated key counts once.
    /// The answer has a reading for each budget.
    pub fn attempt(&mut self, budgets: &[Budget], now: Nanos) -> Result<Answer> {
        if budgets.len() > MAX_BUDGETS {
            return Err(error!(InvalidRequest, "there are too many limits: the most is {MAX_BUDGETS}"));
        }
        for budget in budgets {
            check_count("the maximum", budget.max)?;
            check_window(budget.window)?;
        }
        // A request has one key for each member, so the budgets are checked together and then charged in turn.
        let mut answer = Answer::default();
        for budget in budgets {
            answer.readings.push(under(budget.max, self.read(budget.key, now)?));
        }
        answer.decisive = tightest(&answer.readings);
        if let Some(spent) = answer.readings.get(answer.decisive).filter(|reading| reading.remaining == 0) {
            let reason = if spent.limit == 0 { Reason::Impossible } else { Reason::Limited };
            (answer.status, answer.retry_after) = (Status::Denied(reason), spent.reset);
            return Ok(answer);
        }
        let first_with = |key| budgets.iter().position(|budget| budget.key == key).unwrap_or(0);
        let mut granted = Answer::default();
        for (at, &Budget { key, max, window }) in budgets.iter().enumerate() {
            if first_with(key) < at {
                granted.readings.push(under(max, granted.readings[first_with(key)]));
                continue;
            }
            let charged = self.charge(key, 1, window, now)?;
            if let Status::Denied(reason) = charged.status {
                for earlier in (0..at).filter(|&earlier| first_with(budgets[earlier].key) == earlier) {
                    self.refund(budgets[earlier].key, granted.serial, now)?;
                }
                return Ok(Answer { status: Status::Denied(reason), decisive: at, ..answer });
            }
            granted.serial = charged.serial;
            granted.readings.push(under(max, charged.readings[0]));
        }
        Ok(Answer { decisive: tightest(&granted.readings), ..granted })
    }

    /// Takes back the hit that the attempt with this [`serial`](Answer::serial) counted for a key, unless
    /// its window has ended or been cleared. Call it at most once for each key of a grant.
    pub fn refund(&mut self, key: &str, serial: u64, now: Nanos) -> Result<()> {
        stored_form(key)?;
        let engine = self.engine.get_mut();
        if let Some(share) = engine.share(self.member, &Request::new().key(key)) {
            engine.refund_share(&share, serial, now);
        }
        Ok(())
    }

    /// The hits in the key's window.
    pub fn attempts(&self, key: &str, now: Nanos) -> Result<u64> {
        Ok(self.read(key, now)?.used)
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
        Ok(self.read(key, now)?.reset.unwrap_or(0))
    }

    /// Forgets the key's hits and its window.
    pub fn clear(&mut self, key: &str) -> Result<()> {
        self.engine.get_mut().reset(self.windows, Key::from(key))
    }

    fn read(&self, key: &str, now: Nanos) -> Result<Reading> {
        let mut engine = self.engine.borrow_mut();
        engine.decide(self.windows, &Request::new().key(key).cost(0), Mode::Peek, now.min(MAX_TIME))?;
        let reading = engine.answer().readings[0];
        Ok(Reading { reset: reading.reset.filter(|_| reading.used > 0), ..reading })
    }

    fn charge(&mut self, key: &str, hits: u64, window: Nanos, now: Nanos) -> Result<&Answer> {
        if self.last_plan.0 != window {
            self.last_plan = (window, Plan::new(&Options::new().with("per", Duration::from_nanos(window)))?);
        }
        let (engine, request) = (self.engine.get_mut(), Request::new().key(key).cost(hits));
        engine.decide(self.windows, &request.plan(&self.last_plan.1), Mode::Attempt, now.min(MAX_TIME))?;
        Ok(engine.answer())
    }
}

/// A key's reading, against this maximum.
fn under(max: u64, Reading { used, reset, .. }: Reading) -> Reading {
    Reading { used, ..Reading::new(max, max.saturating_sub(used), (max > 0).then_some(reset.unwrap_or(0))) }
}

/// The first with the least remaining and, of those, the longest to wait.
fn tightest(readings: &[Reading]) -> usize {
    let slack = |&at: &usize| (readings[at].remaining, Nanos::MAX - readings[at].reset.unwrap_or(Nanos::MAX));
    (0..readings.len()).min_by_key(slack).unwrap_or(0)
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
