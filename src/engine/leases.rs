//! The contract with owned leases and tickets.

use alloc::vec::Vec;
use core::{mem, ops::Deref};

use super::checks::indices_of;
use super::{Engine, LimiterId, MemberId, Mode, Share, StoreAct, TicketId};
use crate::answer::{Answer, Outcome, Reading, StoreGrant};
use crate::collections::memory;
use crate::error::{Result, error};
use crate::request::{Cost, Request};
use crate::units::Nanos;

/// An [`Answer`] that can be acted on. Each act works once, and only on a grant.
///
/// It holds no reference to its engine, so dropping it releases nothing.
#[derive(Debug)]
#[must_use = "a lease may be a refusal"]
pub struct Lease {
    answer: Answer,
    limiter: LimiterId,
    shares: Vec<Share<'static>>,
    is_pinning: bool,
    /// Whether its stores have yet to be given it back.
    is_with_stores: bool,
    released: bool,
    /// The members that have been settled. It is set by the first settlement, and by a refund.
    settled: Option<Vec<MemberId>>,
    /// Whether no settlement is left to come.
    is_final: bool,
    reported: bool,
}

/// A request that waits. Hand it to [`Engine::collect`] or [`Engine::cancel`] in the end.
#[derive(Debug)]
#[must_use = "a ticket keeps its place until it is collected or cancelled"]
pub struct Ticket {
    id: TicketId,
    limiter: LimiterId,
    shares: Vec<Share<'static>>,
}

impl Ticket {
    /// The id by which [`Engine::poll`] announces it.
    pub fn id(&self) -> TicketId {
        self.id
    }
}

/// What [`Engine::acquire`] gives.
#[derive(Debug)]
#[must_use]
pub enum Acquired {
    /// It was answered at once.
    Ready(Lease),
    /// It waits.
    Waiting(Ticket),
}

impl Engine {
    /// Answers now. A limiter with outside members cannot, and is asked with [`request`](Self::request).
    pub fn attempt(&mut self, limiter: LimiterId, request: &Request, now: Nanos) -> Result<Lease> {
        match self.request(limiter, request, Mode::Attempt, now)? {
            Acquired::Ready(lease) => Ok(lease),
            Acquired::Waiting(ticket) => {
                self.withdraw(ticket.id, now);
                Err(error!(
                    InvalidRequest,
                    "an outside member answers later, so ask this limiter with request"
                ))
            }
        }
    }

    /// Answers now, or gives a ticket with a place in the queue.
    pub fn acquire(&mut self, limiter: LimiterId, request: &Request, now: Nanos) -> Result<Acquired> {
        self.request(limiter, request, Mode::Acquire, now)
    }

    /// Asks in any mode. With [outside](Self::outside) members, an attempt can get a ticket too.
    #[inline]
    pub fn request(
        &mut self,
        limiter: LimiterId,
        request: &Request,
        mode: Mode,
        now: Nanos,
    ) -> Result<Acquired> {
        memory::require(memory::can_lease())?;
        Ok(match self.decide(limiter, request, mode, now)? {
            None => {
                let shares = if self.answer.serial > 0 { self.shares(limiter, request) } else { Vec::new() };
                Acquired::Ready(self.lease(self.answer.clone(), limiter, shares))
            }
            Some(id) => Acquired::Waiting(Ticket { id, limiter, shares: self.shares(limiter, request) }),
        })
    }

    /// What [`attempt`](Self::attempt) would answer. It charges and counts nothing.
    pub fn peek(&mut self, limiter: LimiterId, request: &Request, now: Nanos) -> Result<Answer> {
        self.decide(limiter, request, Mode::Peek, now)?;
        Ok(self.answer.clone())
    }

    /// The lease of a ticket that has its answer, once.
    pub fn collect(&mut self, ticket: &mut Ticket) -> Option<Lease> {
        #[cfg(feature = "json")]
        if let Some(shares) = self.moved_shares(ticket.id) {
            ticket.shares = shares;
        }
        let answer = self.take_answer(ticket.id)?.clone();
        Some(self.lease(answer, ticket.limiter, mem::take(&mut ticket.shares)))
    }

    /// Gives up a ticket, refunding a grant that was not collected. Returns its lease, unless that was
    /// collected already.
    pub fn cancel(&mut self, ticket: &Ticket, now: Nanos) -> Option<Lease> {
        let answer = self.withdraw(ticket.id, now)?.clone();
        Some(self.lease(answer, ticket.limiter, Vec::new()))
    }

    fn lease(&mut self, answer: Answer, limiter: LimiterId, mut shares: Vec<Share<'static>>) -> Lease {
        let is_pinning = answer.serial > 0 && !answer.partitions.is_empty();
        if is_pinning {
            answer.partitions.iter().for_each(|&partition| self.pin_partition(partition, true));
        } else if !answer.is_granted() {
            shares.clear();
        }
        for (at, share) in shares.iter_mut().enumerate() {
            let at = answer.members.iter().position(|&member| member == share.member()).unwrap_or(at);
            answer.readings.get(at).into_iter().for_each(|reading| share.note(reading));
        }
        Lease {
            answer,
            limiter,
            shares,
            is_pinning,
            is_with_stores: true,
            released: false,
            settled: None,
            is_final: false,
            reported: false,
        }
    }

    /// Each member's part in the request that was just decided.
    fn shares(&self, limiter: LimiterId, request: &Request) -> Vec<Share<'static>> {
        let chain = &self.chains[limiter.0.index];
        let routed = if chain.is_routed { indices_of(&self.demands) } else { Vec::new() };
        let members = if chain.is_routed { &routed } else { chain.members() };
        let mut shares = Vec::with_capacity(members.len());
        memory::note_lease(2 * size_of::<Lease>());
        for &member in members {
            if let Some(share) = self.share(self.member_id(member), request) {
                memory::note_lease(2 * size_of::<Share>() + share.key().len());
                shares.push(share.into_owned());
            }
        }
        shares
    }
}

impl Lease {
    /// A grant of one rate limit, without its figures.
    pub(super) fn of_share(limiter: LimiterId, serial: u64, share: Option<Share<'static>>) -> Self {
        let (answer, shares) = (Answer { serial, ..Answer::default() }, share.into_iter().collect());
        Self {
            answer,
            limiter,
            shares,
            is_pinning: false,
            is_with_stores: false,
            released: false,
            settled: None,
            is_final: false,
            reported: false,
        }
    }

    /// Whether [`discard`](Self::discard) would change anything, for a binding whose clock is slow to read.
    #[doc(hidden)]
    pub fn must_be_discarded(&self, engine: &Engine) -> bool {
        let holds =
            |share: &Share| engine.limits.get(share.member().0).is_some_and(|limit| limit.profile.holds);
        self.is_pinning || (!self.released && self.shares.iter().any(holds))
    }

    /// Whether it keeps partitions from being dropped. It does until it is both settled and released, or is
    /// [discarded](Self::discard) or [abandoned](Self::abandon).
    pub fn holds_partitions(&self) -> bool {
        self.is_pinning
    }

    /// Moves the readings out, for a binding that passes them on.
    #[doc(hidden)]
    #[inline]
    pub fn take_readings(&mut self) -> Vec<Reading> {
        mem::take(&mut self.answer.readings)
    }

    #[cfg(feature = "std")]
    pub(crate) fn is_released(&self) -> bool {
        self.released
    }

    /// Hands back concurrency slots. Spent rate permits stay spent.
    pub fn release(&mut self, engine: &mut Engine, now: Nanos) {
        if !mem::replace(&mut self.released, true) {
            self.shares.iter().for_each(|share| engine.release_share(share, self.serial, now));
            self.act_on_stores(engine, StoreAct::Release, now);
        }
        if self.is_final {
            self.unpin(engine);
        }
    }

    /// Replaces the estimate with the real cost, once for each unit. Units that it does not name stay as charged, and a
    /// later call can settle them.
    pub fn settle(&mut self, engine: &mut Engine, real: Cost, now: Nanos) -> Result<()> {
        engine.check_cost_through(self.limiter, &self.partitions, real)?;
        if !self.is_final {
            let mut settled = self.settled.take().unwrap_or_default();
            let open = (!settled.is_empty())
                .then(|| skipping(&self.shares, |(_, it)| settled.contains(&it.member())));
            let open = open.as_ref().unwrap_or(&self.shares);
            let now_settled = open.iter().filter(|share| engine.settle_share(share, self.serial, real, now));
            settled.extend(now_settled.map(Share::member));
            for grant in self.store_grants() {
                engine.act_on_store(grant, open, StoreAct::Settle(real), now);
            }
            // Only a member with a unit can have been left for later.
            let has_unit = |share: &Share| {
                engine.describe(share.member()).is_some_and(|it| it.unit.is_some() && !it.counts_requests())
            };
            self.is_final = self.is_pinning
                && self.shares.iter().all(|it| settled.contains(&it.member()) || !has_unit(it));
            self.settled = Some(settled);
        }
        if self.released && self.is_final {
            self.unpin(engine);
        }
        Ok(())
    }

    /// Undoes the whole grant, unless some of it was settled, and releases.
    pub fn refund(&mut self, engine: &mut Engine, now: Nanos) {
        if self.settled.is_none() {
            (self.settled, self.is_final) = (Some(Vec::new()), true);
            self.shares.iter().for_each(|share| engine.refund_share(share, self.serial, now));
            // A store's refund releases too.
            self.act_on_stores(engine, StoreAct::Refund, now);
            self.is_with_stores = false;
        }
        self.release(engine, now);
    }

    /// Reports how the work went, and releases.
    pub fn report(&mut self, engine: &mut Engine, outcome: Outcome, now: Nanos) {
        if !mem::replace(&mut self.reported, true) {
            self.shares.iter().for_each(|share| engine.report_share(share, self.serial, outcome, now));
        }
        self.release(engine, now);
    }

    /// Ends a lease that its holder let go of. One that was never released counts as a failure.
    pub fn discard(&mut self, engine: &mut Engine, now: Nanos) {
        if !self.released {
            self.report(engine, Outcome::Failure, now);
        }
        self.unpin(engine);
    }

    /// Ends a lease that its holder let go of, and reports nothing.
    pub fn abandon(&mut self, engine: &mut Engine, now: Nanos) {
        self.release(engine, now);
        self.unpin(engine);
    }

    /// Leaves a call to each of its stores that restarts the expiry of its slots, unless it is released.
    #[doc(hidden)]
    pub fn renew(&self, engine: &mut Engine, now: Nanos) {
        if !self.released {
            self.act_on_stores(engine, StoreAct::Renew(self.serial), now);
        }
    }

    /// [`renew`](Self::renew), in only those stores that have a [renewal interval](Engine::renewal_interval).
    #[doc(hidden)]
    pub fn keep_alive(&self, engine: &mut Engine, now: Nanos) {
        for grant in self.store.iter().filter(|_| !self.released).flat_map(|outcome| &outcome.grants) {
            if engine.renewal_interval(grant.member).is_some() {
                engine.act_on_store(grant, &self.shares, StoreAct::Renew(self.serial), now);
            }
        }
    }

    #[inline]
    fn act_on_stores(&self, engine: &mut Engine, act: StoreAct, now: Nanos) {
        for grant in self.store_grants() {
            engine.act_on_store(grant, &self.shares, act, now);
        }
    }

    fn store_grants(&self) -> impl Iterator<Item = &StoreGrant> {
        self.store.iter().filter(|_| self.is_with_stores).flat_map(|outcome| &outcome.grants)
    }

    fn unpin(&mut self, engine: &mut Engine) {
        if mem::take(&mut self.is_pinning) {
            self.partitions.iter().for_each(|&partition| engine.pin_partition(partition, false));
        }
    }
}

fn skipping(shares: &[Share<'static>], is_skipped: impl Fn((usize, &Share)) -> bool) -> Vec<Share<'static>> {
    let mark = |(at, share): (usize, &Share<'static>)| {
        if is_skipped((at, share)) { share.clone().skipped() } else { share.clone() }
    };
    shares.iter().enumerate().map(mark).collect()
}

impl Deref for Lease {
    type Target = Answer;

    fn deref(&self) -> &Answer {
        &self.answer
    }
}
