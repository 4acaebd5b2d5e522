//! A counter whose counts are in a store: what to ask it, and what to answer when it fails.

use alloc::{vec, vec::Vec};

use super::counter::{Budget, Counter, check_count, check_window};
use crate::definition::{OnError, Sharing};
use crate::error::Result;
use crate::keys::stored_form;
use crate::options::{OptionReader, Options};
use crate::store::{CountAction, CountOperation, CountReply, StoreKey, shard_of};
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{MILLISECOND, Nanos};

/// How often a store that has failed is tried again.
const RETRY: Nanos = 250 * MILLISECOND;

/// The client's side of a counter in a store. For each count, a host
///
/// 1. makes the [`operation`](Self::operation);
/// 2. sends it, unless the store is to be [spared](Self::spare), and [notes](Self::note) each result, late ones too;
/// 3. upon an error, does as [`fall_back`](Self::fall_back) says.
pub struct SharedCounter {
    options: Sharing,
    /// Answers while the store cannot, with `onError: "local"`.
    copy: Counter,
    /// For each shard that hangs or is overloaded, its error and when it is next tried.
    outages: Vec<Option<(StoreError, Nanos)>>,
}

/// What becomes of a count that the store has not answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountFallback {
    /// This is its answer.
    Reply(CountReply),
    /// Ask again after this long.
    Retry(Nanos),
    /// The error is the caller's.
    Fail,
}

impl SharedCounter {
    /// Its options are `name`, `timeout`, `onError` and `readableKeys`. The store has so many `shards`.
    pub fn new(options: &Options, copy: Counter, shards: u32) -> Result<Self> {
        let mut reader = OptionReader::new(options);
        let [_, _, on_error, _] =
            ["name", "timeout", "onError", "readableKeys"].map(|name| reader.value(name));
        let is_stated = on_error.is_some();
        reader.finish()?;
        let mut options = Sharing::read(options)?;
        if !is_stated {
            // A count is no wait.
            options.on_error = OnError::Deny;
        }
        Ok(Self { options, copy, outages: vec![None; shards.max(1) as usize] })
    }

    /// As [`Counter::seed`], for its copy in memory.
    pub fn seed(&mut self, seed: u64) {
        self.copy.seed(seed);
    }

    /// What the processes that share it call it.
    pub fn name(&self) -> &str {
        &self.options.name
    }

    /// How long the store has to answer.
    pub fn timeout(&self) -> Nanos {
        self.options.timeout
    }

    /// The result of a call whose time has run out.
    pub fn timeout_error(&self) -> StoreError {
        crate::store::timeout_error(self.timeout())
    }

    /// What to ask the store.
    pub fn operation(&mut self, mut action: CountAction, key: &str) -> Result<CountOperation> {
        let key = StoreKey::new(&stored_form(key)?, self.options.has_readable_keys);
        if let CountAction::Hit { amount, window, max } = action {
            check_count("the number of hits", amount)?;
            check_count("the maximum", max.unwrap_or(0))?;
            check_window(window)?;
            // No hits open no window.
            action = if amount == 0 { CountAction::Read } else { action };
        } else if action == CountAction::Clear {
            self.copy.clear(&key.stored)?;
        }
        Ok(CountOperation { action, key })
    }

    /// The error that stands for a call, if that would only pile up on a store that hangs.
    pub fn spare(&mut self, operation: &CountOperation, now: Nanos) -> Option<StoreError> {
        let (error, next_try) = self.outage(operation).as_mut()?;
        if now < *next_try {
            return Some(error.clone());
        }
        *next_try = now + RETRY;
        None
    }

    /// Learns from a call's result.
    pub fn note(&mut self, operation: &CountOperation, result: Result<CountReply, &StoreError>, now: Nanos) {
        match result {
            Ok(CountReply { count, reset, .. }) => {
                *self.outage(operation) = None;
                if self.options.on_error == OnError::Local {
                    // The store's answer stands even if the copy has no room for it.
                    let key = &operation.key.stored;
                    _ = self.copy.clear(key).and_then(|()| self.copy.hit(key, count, reset, now));
                }
            }
            Err(error) if matches!(error.kind, StoreErrorKind::Timeout | StoreErrorKind::Overloaded) => {
                self.outage(operation).get_or_insert_with(|| (error.clone(), now + RETRY));
            }
            Err(_) => {}
        }
    }

    /// Applies `onError`.
    pub fn fall_back(
        &mut self,
        operation: &CountOperation,
        error: &StoreError,
        now: Nanos,
    ) -> Result<CountFallback> {
        Ok(match self.options.on_error {
            OnError::Wait if error.kind.can_pass() => CountFallback::Retry(RETRY),
            OnError::Wait | OnError::Deny => CountFallback::Fail,
            OnError::Allow => {
                let counted = matches!(operation.action, CountAction::Hit { max, .. } if max != Some(0));
                CountFallback::Reply(CountReply { counted, ..CountReply::default() })
            }
            OnError::Local => CountFallback::Reply(self.count_locally(operation, now)?),
        })
    }

    fn count_locally(&mut self, operation: &CountOperation, now: Nanos) -> Result<CountReply> {
        let (copy, key) = (&mut self.copy, &*operation.key.stored);
        let counted = match operation.action {
            CountAction::Hit { amount, window, max: None } => {
                copy.hit(key, amount, window, now).map(|_| true)?
            }
            CountAction::Hit { window, max: Some(max), .. } => {
                copy.attempt(&[Budget { key, max, window }], now)?.is_granted()
            }
            CountAction::Read | CountAction::Clear => false,
        };
        Ok(CountReply { counted, count: copy.attempts(key, now)?, reset: copy.available_in(key, now)? })
    }

    fn outage(&mut self, operation: &CountOperation) -> &mut Option<(StoreError, Nanos)> {
        let shard = shard_of(&operation.key.stored, self.outages.len() as u32);
        &mut self.outages[shard as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::MINUTE;

    const HIT: CountAction = CountAction::Hit { amount: 1, window: MINUTE, max: Some(3) };

    fn counter(options: Options) -> SharedCounter {
        SharedCounter::new(&options.with("name", "logins"), Counter::new(&Options::new()).unwrap(), 1)
            .unwrap()
    }

    #[test]
    fn the_local_copy_goes_on_from_the_stores_last_count() {
        let mut counter = counter(Options::new().with("onError", "local"));
        let (hit, error) = (counter.operation(HIT, "ann").unwrap(), counter.timeout_error());
        counter.note(&hit, Ok(CountReply { counted: true, count: 2, reset: 50 }), 0);
        for counted in [true, false] {
            let reply = CountFallback::Reply(CountReply { counted, count: 3, reset: 40 });
            assert_eq!(counter.fall_back(&hit, &error, 10).unwrap(), reply);
        }
    }

    #[test]
    fn a_store_that_hangs_gets_one_call_in_each_interval_until_it_answers() {
        let mut counter = counter(Options::new());
        let (hit, error) = (counter.operation(HIT, "ann").unwrap(), counter.timeout_error());
        counter.note(&hit, Err(&error), 0);
        assert_eq!(counter.fall_back(&hit, &error, 0).unwrap(), CountFallback::Fail);
        assert_eq!([1, RETRY, RETRY].map(|now| counter.spare(&hit, now).is_some()), [true, false, true]);
        counter.note(&hit, Ok(CountReply::default()), RETRY);
        assert_eq!(counter.spare(&hit, RETRY), None);
    }
}
