//! A chain with one member of your own. Paceline cannot call into the guest, so it says what to do, step by step.

use futures_util::future::{Either, select};

use crate::paceline::limiter::contract::{Answer, Lease, Limiter};
use crate::paceline::limiter::own_members::{Mode, Reply, Step, begin};
use crate::paceline::limiter::types::{Counts, Error, Key, Reason, Request};

/// The Limiter's four functions. Dropping a lease hands it back.
pub trait OwnLimiter {
    type Lease;

    async fn acquire(&self, request: &Request) -> Result<Self::Lease, Reason>;
    fn attempt(&self, request: &Request) -> Result<Self::Lease, Reason>;
    fn statistics(&self, key: &Key) -> Counts;
    fn replenish(&self) -> bool;
}

/// `chain` has a stand-in for `own` among its members.
pub struct Mixed<Own> {
    pub chain: Limiter,
    pub own: Own,
}

/// Both leases, or the reason for neither.
pub type Outcome<Own> = Result<(Lease, Option<<Own as OwnLimiter>::Lease>), Reason>;

impl<Own: OwnLimiter> Mixed<Own> {
    pub async fn ask(&self, request: &Request, mode: Mode) -> Result<Outcome<Own>, Error> {
        let ticket = begin(&self.chain, request, mode)?;
        let (mut asking, mut own_lease) = (None, None);
        loop {
            let answer = match (ticket.next_step(), &mut asking) {
                (Step::Ask(_), _) if mode == Mode::Attempt => self.own.attempt(request),
                (Step::Ask(_), _) => {
                    asking = Some(Box::pin(self.own.acquire(request)));
                    continue;
                }
                (Step::Wait, Some(call)) => match select(call, Box::pin(ticket.changed())).await {
                    Either::Left((answer, _)) => answer,
                    Either::Right(_) => continue,
                },
                (Step::Wait, None) => {
                    ticket.changed().await;
                    continue;
                }
                (Step::CancelAsk, _) => {
                    asking = None;
                    continue;
                }
                (Step::HandBack, _) => {
                    own_lease = None;
                    continue;
                }
                (Step::Done, _) => break,
            };
            ticket.reply(Reply { reason: answer.as_ref().err().copied(), retry_after: None, reading: None });
            (asking, own_lease) = (None, answer.ok());
        }
        Ok(match ticket.collect().expect("an answer, since it is done") {
            Answer::Granted(lease) => Ok((lease, own_lease)),
            Answer::Refused(refusal) => Err(refusal.reason),
        })
    }

    pub fn available(&self, key: &Key) -> Result<u64, Error> {
        Ok(self.chain.statistics(key)?.available.min(self.own.statistics(key).available))
    }

    pub fn replenish(&self) -> Result<bool, Error> {
        Ok(self.chain.replenish()? | self.own.replenish())
    }
}
