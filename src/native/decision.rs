//! A backend's answer with all that it holds, and handing that back.

use std::boxed::Box;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::string::String;
use std::sync::{Arc, Mutex, PoisonError};
use std::vec::Vec;

use super::catch_panic;
use super::driver::State;
use super::lease::Lease;
use super::limiter::{Callback, Limiter, Shared};
use crate::answer::{Answer, Outcome};
use crate::engine::{self, Sample};
use crate::error::Result;
use crate::request::Cost;

/// A name for each reading.
pub type Names = Arc<[Option<String>]>;

type HandBack = Box<dyn FnOnce() + Send>;

/// What to do with a grant.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Act<'a> {
    Release,
    Report(Outcome),
    Settle(Cost<'a>),
    Refund,
    /// Its holder has let go of it. No act follows.
    Discard,
}

/// The backend's record of a grant.
#[allow(missing_docs, clippy::large_enum_variant)]
pub enum Grant {
    Engine(engine::Lease),
    Handle(u64),
}

/// What is behind a lease.
pub struct Decision {
    pub(super) answer: Answer,
    pub(super) names: Option<Names>,
    holding: Mutex<Holding>,
    /// What a chain's own members granted.
    pub(super) own_leases: Vec<Lease<'static>>,
}

#[allow(clippy::large_enum_variant)]
enum Holding {
    Nothing,
    Grant(Grant),
    HandBack(HandBack),
}

impl Decision {
    /// It has `names` if its readings are not of the limiter's own members.
    #[inline]
    pub fn new(answer: Answer, names: Option<Names>, grant: Option<Grant>) -> Box<Self> {
        let holding = Mutex::new(grant.map_or(Holding::Nothing, Holding::Grant));
        Box::new(Self { answer, names, holding, own_leases: Vec::new() })
    }

    pub(super) fn own(answer: Answer, hand_back: Option<HandBack>) -> Box<Self> {
        let holding = Mutex::new(hand_back.map_or(Holding::Nothing, Holding::HandBack));
        Box::new(Self { answer, names: None, holding, own_leases: Vec::new() })
    }

    pub(super) fn act(&self, issuer: Option<&Limiter>, act: Act) -> Result<()> {
        if let Act::Settle(_) = act {
            // The engine first, so that a cost that it refuses reaches no own member.
            self.act_on_holding(issuer, act)?;
            return act_on_all(&self.own_leases, act, || Ok(()));
        }
        // Own leases first, so that the waiter whom this lets through finds them back.
        act_on_all(&self.own_leases, act, || self.act_on_holding(issuer, act))
    }

    fn act_on_holding(&self, issuer: Option<&Limiter>, act: Act) -> Result<()> {
        let holding = || self.holding.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(Limiter(limiter)) = issuer else {
            if !matches!(act, Act::Settle(_)) {
                let taken = core::mem::replace(&mut *holding(), Holding::Nothing);
                if let Holding::HandBack(hand_back) = taken {
                    hand_back();
                }
            }
            return Ok(());
        };
        let changes_nothing = matches!(act, Act::Release | Act::Report(_)) && !limiter.follows_leases();
        if changes_nothing || !self.answer.is_granted() {
            return Ok(());
        }
        // The holding is unlocked before the runtime, whose listeners may act on this lease.
        limiter.act(act, |act_on| match &mut *holding() {
            Holding::Grant(grant) => act_on(grant),
            _ => Ok(()),
        })
    }

    /// Ends a lease that its holder has let go of.
    #[inline]
    pub(super) fn discard(&mut self, issuer: Option<&Limiter>) {
        let holding = self.holding.get_mut().unwrap_or_else(PoisonError::into_inner);
        match (issuer, holding) {
            (_, Holding::Nothing) => {}
            (Some(Limiter(limiter)), Holding::Grant(grant)) if self.own_leases.is_empty() => {
                limiter.cache.enable();
                let is_over = matches!(grant, Grant::Engine(lease)
                    if !lease.holds_partitions() && (lease.is_released() || !limiter.follows_leases()));
                if !is_over {
                    _ = limiter.act(Act::Discard, |act_on| act_on(grant));
                }
            }
            _ => {
                let mut own_leases = core::mem::take(&mut self.own_leases);
                let drop_last = || own_leases.pop().map(|_| Ok(()));
                _ = run_all_catching_panics(drop_last, || self.act_on_holding(issuer, Act::Discard));
            }
        }
    }
}

impl Shared {
    /// `with_grant` lends the grant to its argument.
    #[inline]
    fn act(
        &self,
        act: Act,
        with_grant: impl FnOnce(&mut dyn FnMut(&mut Grant) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let mut locked = self.driver().lock();
        let settles = matches!(act, Act::Settle(_) | Act::Refund);
        if settles {
            self.cache.disable(&mut locked, self.id);
        }
        let now = (settles || self.follows_leases()).then(|| locked.now());
        let State { backend, callbacks, .. } = &mut *locked;
        with_grant(&mut |grant| backend.act(grant, act, now))?;
        if let Some(now) = now.filter(|_| self.has_callbacks) {
            let strategy = |sample: &Sample| match callbacks.get(&sample.member)? {
                Callback::Strategy(strategy) => catch_panic(|| strategy(sample)),
                _ => None,
            };
            backend.adapt(&strategy, now);
        }
        Ok(())
    }
}

/// Acts on each of `leases`, last first, and then calls `finally`. See [`run_all_catching_panics`].
pub(super) fn act_on_all(leases: &[Lease], act: Act, finally: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut leases = leases.iter();
    run_all_catching_panics(|| leases.next_back().map(|lease| lease.act(act)), finally)
}

/// Calls `next` until it gives `None`, and then `finally`, whatever fails. The first panic then goes on to
/// the caller, unless that would abort; or else the first error does.
fn run_all_catching_panics(
    mut next: impl FnMut() -> Option<Result<()>>,
    finally: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (mut result, mut panic) = (Ok(()), None);
    loop {
        match catch_unwind(AssertUnwindSafe(&mut next)) {
            Ok(None) => break,
            Ok(Some(outcome)) => result = result.and(outcome),
            Err(payload) => panic = panic.or(Some(payload)),
        }
    }
    match catch_unwind(AssertUnwindSafe(finally)) {
        Ok(outcome) => result = result.and(outcome),
        Err(payload) => panic = panic.or(Some(payload)),
    }
    panic.filter(|_| !std::thread::panicking()).map_or(result, |payload| resume_unwind(payload))
}
