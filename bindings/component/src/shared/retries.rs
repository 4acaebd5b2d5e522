use std::cell::RefCell;
use std::rc::Rc;

use paceline::GiveUp;

use super::instance::now;
use super::options::{options, time};
use crate::packages::retries::retries::{self as wit, Curve, Jitter, NextStep, RetryOptions};
use crate::{Component, host};

impl wit::Guest for Component {
    type RetryPolicy = RetryPolicy;
    type Attempts = Attempts;
}

pub struct RetryPolicy(Rc<RefCell<paceline::RetryPolicy>>);

impl wit::GuestRetryPolicy for RetryPolicy {
    fn create(given: RetryOptions) -> Result<wit::RetryPolicy, String> {
        let RetryOptions { attempts, deadline, max_retry_after, backoff, budget } = given;
        let curve = backoff.and_then(|backoff| backoff.curve).map(|curve| match curve {
            Curve::Constant => "constant",
            Curve::Linear => "linear",
            Curve::Exponential => "exponential",
        });
        let jitter = backoff.and_then(|backoff| backoff.jitter).map(|jitter| match jitter {
            Jitter::None => "none",
            Jitter::Full => "full",
            Jitter::Equal => "equal",
            Jitter::Decorrelated => "decorrelated",
        });
        let options = options! {
            "attempts" => attempts,
            "deadline" => time(deadline),
            "maxRetryAfter" => time(max_retry_after),
            "backoff.curve" => curve,
            "backoff.base" => time(backoff.and_then(|backoff| backoff.base)),
            "backoff.factor" => backoff.and_then(|backoff| backoff.factor),
            "backoff.max" => time(backoff.and_then(|backoff| backoff.max)),
            "backoff.jitter" => jitter,
            "budget" => Some(budget.is_some()),
            "budget.ratio" => budget.and_then(|budget| budget.ratio),
            "budget.minPerSecond" => budget.and_then(|budget| budget.min_per_second),
        };
        let policy = paceline::RetryPolicy::new(&options).map_err(|error| error.to_string())?;
        Ok(wit::RetryPolicy::new(Self(Rc::new(RefCell::new(policy)))))
    }

    fn begin(&self) -> wit::Attempts {
        let call = self.0.borrow_mut().begin(host::seed(), now(None));
        wit::Attempts::new(Attempts { policy: Rc::clone(&self.0), call: RefCell::new(call) })
    }
}

pub struct Attempts {
    policy: Rc<RefCell<paceline::RetryPolicy>>,
    call: RefCell<paceline::Attempts>,
}

impl wit::GuestAttempts for Attempts {
    fn after_failure(&self, retry_after: Option<u64>) -> NextStep {
        match self.policy.borrow_mut().after_failure(&mut self.call.borrow_mut(), retry_after, now(None)) {
            Ok(delay) => NextStep::Wait(delay),
            Err(GiveUp::RetryAfter) => NextStep::GiveUp(wit::GiveUp::MaxRetryAfter),
            Err(GiveUp::Deadline) => NextStep::GiveUp(wit::GiveUp::Deadline),
            Err(GiveUp::Budget) => NextStep::GiveUp(wit::GiveUp::Budget),
            Err(_) => NextStep::GiveUp(wit::GiveUp::Attempts),
        }
    }

    fn time_left(&self) -> Option<u64> {
        self.call.borrow().time_left(now(None))
    }
}
