use std::cell::RefCell;
use std::collections::BTreeMap;

use paceline::{
    Acquired, Answer, Engine, FastAnswer, LeaseTable, LimiterId, Mode, Nanos, Outcome, Plan, Ticket,
};

use super::id;
use super::timer::must_poll;
use crate::Component;
use crate::shared::instance::{engine, engine_now, now};
use crate::shared::values::{Result, figures};
use crate::shared::{calls, options};
use crate::wit::engine::{
    Cost, Counts, Decision, Ending, Figures, Guest, Key, Policy, Request, Setting, Turn,
};

thread_local! {
    static LEASES: RefCell<LeaseTable> = RefCell::default();
    static TICKETS: RefCell<BTreeMap<u64, Ticket>> = const { RefCell::new(BTreeMap::new()) };
    /// Not a field of the decision, since a larger record slows every call.
    static WOULD_DENY_AT: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

impl Guest for Component {
    fn create(policy: Policy, settings: Vec<Setting>) -> Result<u64> {
        let (recipe, options) = options::of_policy(policy, settings)?;
        calls::create(recipe, options).map(LimiterId::to_bits)
    }

    fn chain(members: Vec<u64>, settings: Vec<Setting>) -> Result<u64> {
        calls::chain(members.into_iter().map(id), settings).map(LimiterId::to_bits)
    }

    fn from_definition(json: String) -> Result<u64> {
        Ok(engine(|engine| engine.from_definition(&json))?.to_bits())
    }

    fn member(limiter: u64, name: String) -> Result<Option<u64>> {
        Ok(engine(|engine| engine.member(id(limiter), &name))?.map(LimiterId::to_bits))
    }

    fn close(limiter: u64) {
        calls::close(id(limiter));
    }

    #[inline(always)]
    fn attempt(limiter: u64, request: Request, reading: Option<u64>) -> Result<Turn> {
        ask(id(limiter), request, Mode::Attempt, now(reading))
    }

    fn acquire(limiter: u64, request: Request, reading: Option<u64>) -> Result<Turn> {
        ask(id(limiter), request, Mode::Acquire, now(reading))
    }

    fn statistics(limiter: u64, key: Key) -> Result<Counts> {
        calls::statistics(id(limiter), &key)
    }

    fn replenish(limiter: u64) -> Result<bool> {
        calls::replenish(id(limiter))
    }

    fn would_deny_at() -> Vec<u32> {
        WOULD_DENY_AT.with_borrow(Vec::clone)
    }

    fn collect(ticket: u64) -> Option<Decision> {
        TICKETS.with_borrow_mut(|tickets| {
            let lease = engine(|engine| engine.collect(tickets.get_mut(&ticket)?))?;
            tickets.remove(&ticket);
            Some(keep(lease))
        })
    }

    fn cancel(ticket: u64) -> Option<Decision> {
        let ticket = TICKETS.with_borrow_mut(|tickets| tickets.remove(&ticket))?;
        engine_now(|engine, now| engine.cancel(&ticket, now)).map(keep)
    }

    fn end_lease(lease: u64, ending: Ending, reading: Option<u64>) {
        let now = now(reading);
        with_lease(lease, |lease, engine| match ending {
            Ending::Release => lease.release(engine, now),
            Ending::Success => lease.report(engine, Outcome::Success, now),
            Ending::Failure => lease.report(engine, Outcome::Failure, now),
            Ending::Throttled => lease.report(engine, Outcome::Throttled, now),
            Ending::Refund => lease.refund(engine, now),
        });
    }

    fn settle(lease: u64, real: Cost) -> Result<()> {
        let now = now(None);
        Ok(real
            .lend(|real| with_lease(lease, |lease, engine| lease.settle(engine, real, now)))
            .unwrap_or(Ok(()))?)
    }

    fn drop_lease(lease: u64) -> bool {
        let Some(mut lease) = LEASES.with_borrow_mut(|leases| leases.remove(lease)) else { return false };
        // Asking the host for the time would cost as much as the decision did.
        if engine(|engine| lease.must_be_discarded(engine)) {
            engine_now(|engine, now| lease.discard(engine, now));
        }
        engine(|engine| must_poll(engine))
    }
}

#[inline(always)]
fn ask(limiter: LimiterId, mut request: Request, mode: Mode, now: Nanos) -> Result<Turn> {
    let has_plan = request.plan.is_some();
    let decided = cost_and_key(&mut request).filter(|_| !has_plan).and_then(|(cost, key)| {
        LEASES.with_borrow_mut(|leases| {
            engine(|engine| leases.decide_plain(engine, limiter, cost, key, mode, now))
        })
    });
    match decided {
        Some((answer, lease)) => Ok(Turn::Ready(plain_decision(answer, lease))),
        None => ask_planned(limiter, &mut request, mode, now),
    }
}

/// Those of a request that the fast paths can take.
#[inline(always)]
fn cost_and_key(request: &mut Request) -> Option<(u64, Option<&mut String>)> {
    match request {
        Request { cost: Cost::Permits(cost), key: Key::None, .. } => Some((*cost, None)),
        Request { cost: Cost::Permits(cost), key: Key::One(key), .. } => Some((*cost, Some(key))),
        _ => None,
    }
}

#[inline(never)]
fn ask_planned(limiter: LimiterId, request: &mut Request, mode: Mode, now: Nanos) -> Result<Turn> {
    let plan = request.checked_plan()?;
    let decided = cost_and_key(request).and_then(|(cost, key)| {
        LEASES.with_borrow_mut(|leases| {
            engine(|engine| leases.decide_planned(engine, limiter, cost, key, plan.as_ref(), mode, now))
        })
    });
    match decided {
        Some((answer, lease)) => Ok(Turn::Ready(plain_decision(answer, lease))),
        None => ask_in_full(limiter, request, plan.as_ref(), mode, now),
    }
}

#[inline(never)]
fn ask_in_full(
    limiter: LimiterId,
    request: &Request,
    plan: Option<&Plan>,
    mode: Mode,
    now: Nanos,
) -> Result<Turn> {
    Ok(
        match request
            .lend_under(plan, |request| engine(|engine| engine.request(limiter, request, mode, now)))?
        {
            Acquired::Ready(lease) => Turn::Ready(keep(lease)),
            Acquired::Waiting(ticket) => {
                let number = ticket.id().to_bits();
                TICKETS.with_borrow_mut(|tickets| tickets.insert(number, ticket));
                Turn::Waiting(number)
            }
        },
    )
}

#[inline(always)]
fn plain_decision(answer: FastAnswer, lease: Option<u64>) -> Decision {
    let readings = vec![answer.reading.into()];
    Decision {
        lease,
        reason: answer.denial.map(Into::into),
        retry_after: answer.retry_after,
        figures: Figures { readings, decisive: 0, waited: 0, lag: answer.lag, would_deny: false },
        members: Vec::new(),
        refused_by: None,
        must_poll: false,
    }
}

/// An answer that holds nothing.
pub fn decision(answer: &Answer) -> Decision {
    if answer.would_deny() {
        let readings = (0..).zip(&answer.readings).filter(|(_, reading)| reading.would_deny);
        WOULD_DENY_AT.set(readings.map(|(at, _)| at).collect());
    }
    Decision {
        lease: None,
        reason: answer.status.reason().map(Into::into),
        retry_after: answer.retry_after,
        figures: figures(answer),
        members: answer.members.iter().map(|member| member.to_bits()).collect(),
        refused_by: answer.refused_by.map(|member| member.to_bits()),
        must_poll: engine(|engine| must_poll(engine)),
    }
}

fn keep(lease: paceline::Lease) -> Decision {
    let decision = decision(&lease);
    let lease = lease.is_granted().then(|| LEASES.with_borrow_mut(|leases| leases.insert(lease)));
    Decision { lease, ..decision }
}

fn with_lease<T>(lease: u64, act: impl FnOnce(&mut paceline::Lease, &mut Engine) -> T) -> Option<T> {
    LEASES.with_borrow_mut(|leases| engine(|engine| Some(act(leases.get_mut(engine, lease)?, engine))))
}
