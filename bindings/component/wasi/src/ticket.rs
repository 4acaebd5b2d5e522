//! A request under way.

use std::cell::RefCell;

use paceline::{Acquired, TicketId};

use crate::lease::Lease;
use crate::shared::instance::{engine, engine_now};
use crate::waiting::{changed, mark_seen, serving};
use crate::wit::own_members::{Answer, GuestTicket, Reply, Step};

/// Empty once its answer is collected.
pub struct Ticket(RefCell<Option<Acquired>>);

impl Ticket {
    pub fn new(acquired: Acquired) -> Self {
        Self(RefCell::new(Some(acquired)))
    }

    /// The engine's id for it, while the engine has it.
    fn id(&self) -> Option<TicketId> {
        if let Some(Acquired::Waiting(ticket)) = &*self.0.borrow() { Some(ticket.id()) } else { None }
    }
}

impl GuestTicket for Ticket {
    fn next_step(&self) -> Step {
        let Some(id) = self.id() else { return Step::Done };
        // A holder that never awaits `changed` must still see its timeout.
        serving(|| ());
        mark_seen(id);
        engine(|engine| engine.next_step(id)).into()
    }

    fn reply(&self, reply: Reply) {
        if let Some(id) = self.id() {
            serving(|| engine_now(|engine, now| engine.reply(id, reply.into(), now)));
        }
    }

    fn note_blocked(&self) {
        if let Some(id) = self.id() {
            serving(|| engine_now(|engine, now| engine.note_blocked(id, now)));
        }
    }

    async fn changed(&self) {
        if let Some(id) = self.id() {
            changed(id).await;
        }
    }

    fn collect(&self) -> Option<Answer> {
        let lease = match self.0.take()? {
            Acquired::Ready(lease) => lease,
            Acquired::Waiting(mut ticket) => {
                mark_seen(ticket.id());
                let Some(lease) = engine(|engine| engine.collect(&mut ticket)) else {
                    self.0.replace(Some(Acquired::Waiting(ticket)));
                    return None;
                };
                lease
            }
        };
        Some(Lease::answer(lease))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        match self.0.take() {
            Some(Acquired::Ready(mut lease)) => {
                serving(|| engine_now(|engine, now| lease.refund(engine, now)))
            }
            Some(Acquired::Waiting(ticket)) => {
                serving(|| drop(engine_now(|engine, now| engine.cancel(&ticket, now))));
                mark_seen(ticket.id());
            }
            None => {}
        }
    }
}
