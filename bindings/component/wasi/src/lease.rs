//! Leases, and the interface `settlement`.

use std::cell::RefCell;

use paceline::{Engine, Nanos, Outcome};

use crate::Component;
use crate::shared::instance::{engine, engine_now};
use crate::shared::values::{Result, figures};
use crate::waiting::serving;
use crate::wit::contract::Refusal;
use crate::wit::contract::{self as wit, Answer, Figures, LeaseBorrow};
use crate::wit::settlement::{self, Cost};

pub fn refusal(answer: &paceline::Answer) -> Option<Refusal> {
    let reason = answer.status.reason()?.into();
    Some(Refusal { reason, retry_after: answer.retry_after, figures: figures(answer) })
}

pub struct Lease(RefCell<paceline::Lease>);

impl Lease {
    pub fn answer(lease: paceline::Lease) -> Answer {
        match refusal(&lease) {
            Some(refusal) => Answer::Refused(refusal),
            None => Answer::Granted(wit::Lease::new(Self(RefCell::new(lease)))),
        }
    }

    fn act<T>(&self, act: impl FnOnce(&mut paceline::Lease, &mut Engine, Nanos) -> T) -> T {
        serving(|| engine_now(|engine, now| act(&mut self.0.borrow_mut(), engine, now)))
    }

    fn report(&self, outcome: Outcome) {
        self.act(|lease, engine, now| lease.report(engine, outcome, now));
    }
}

impl wit::GuestLease for Lease {
    fn figures(&self) -> Figures {
        figures(&self.0.borrow())
    }

    fn release(&self) {
        self.act(paceline::Lease::release);
    }

    fn success(&self) {
        self.report(Outcome::Success);
    }

    fn failure(&self) {
        self.report(Outcome::Failure);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if engine(|engine| self.0.borrow().must_be_discarded(engine)) {
            self.act(paceline::Lease::discard);
        }
    }
}

impl settlement::Guest for Component {
    fn settle(lease: LeaseBorrow, real: Cost) -> Result<()> {
        Ok(real.lend(|real| lease.get::<Lease>().act(|lease, engine, now| lease.settle(engine, real, now)))?)
    }

    fn refund(lease: LeaseBorrow) {
        lease.get::<Lease>().act(paceline::Lease::refund);
    }

    fn throttled(lease: LeaseBorrow) {
        lease.get::<Lease>().report(Outcome::Throttled);
    }
}
