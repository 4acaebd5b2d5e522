//! A chain with one member of your own. Paceline cannot call into the guest, so it says what to do, step by step.

use futures_util::future::{Either, FutureExt, select};

use crate::paceline::limiter::contract::{Answer, Lease, Limiter, Refusal};
use crate::paceline::limiter::own_members::{Mode, Reply, Step, begin};
use crate::paceline::limiter::types::{Counts, Error, Key, Reason, Request};

/// The Limiter's four functions. Dropping a lease hands it back.
pub trait OwnLimiter {
    type Lease;

    /// It may be dropped halfway, and may be under way for several requests at once.
    async fn acquire(&self, request: &Request) -> Result<Self::Lease, OwnRefusal>;
    fn attempt(&self, request: &Request) -> Result<Self::Lease, OwnRefusal>;
    fn statistics(&self, key: &Key) -> Counts;
    fn replenish(&self) -> bool;
}

pub struct OwnRefusal {
    pub reason: Reason,
    pub retry_after: Option<u64>,
}

/// `chain` has a stand-in for `own` among its members.
pub struct Mixed<Own> {
    pub chain: Limiter,
    pub own: Own,
}

/// Both leases, or the reason for neither.
pub type Outcome<Own> = Result<(Lease, Option<<Own as OwnLimiter>::Lease>), Refusal>;

impl<Own: OwnLimiter> Mixed<Own> {
    pub async fn ask(&self, request: &Request, mode: Mode) -> Result<Outcome<Own>, Error> {
        let ticket = begin(&self.chain, request, mode)?;
        let (mut asking, mut own_lease) = (None, None);
        loop {
            let answer = match (ticket.next_step(), &mut asking) {
                (Step::Ask(_), _) if mode == Mode::Attempt => self.own.attempt(request),
                (Step::Ask(_), _) => {
                    let call = asking.insert(Box::pin(self.own.acquire(request)));
                    let Some(answer) = call.now_or_never() else {
                        // A call that is only slow, as to a server, is no waiter.
                        if self.own.statistics(&request.key).available == 0 {
                            ticket.note_blocked();
                        }
                        continue;
                    };
                    answer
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
            let refusal = answer.as_ref().err();
            let (reason, retry_after) = (refusal.map(|it| it.reason), refusal.and_then(|it| it.retry_after));
            ticket.reply(Reply { reason, retry_after, reading: None });
            (asking, own_lease) = (None, answer.ok());
        }
        Ok(match ticket.collect().expect("an answer, since it is done") {
            Answer::Granted(lease) => Ok((lease, own_lease)),
            Answer::Refused(refusal) => Err(refusal),
        })
    }

    pub fn available(&self, key: &Key) -> Result<u64, Error> {
        Ok(self.chain.statistics(key)?.available.min(self.own.statistics(key).available))
    }

    pub fn replenish(&self) -> Result<bool, Error> {
        Ok(self.chain.replenish()? | self.own.replenish())
    }
}
