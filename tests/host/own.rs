//! Users' own limiters. They live in an engine of their own, which the one under test knows nothing of.

use paceline::{Acquired, Engine, Kind, Lease, LimiterId, Mode, Options, Reply, Request, Ticket};

/// How an own limiter behaves, apart from its policy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Manner {
    /// How long each answer takes to arrive.
    pub delay: u64,
    /// Whether the host cannot tell that it is making a call wait.
    pub is_silent: bool,
    /// Whether a lease that is handed back stays spent.
    pub keeps_permits: bool,
}

#[derive(Clone, Copy)]
pub struct Own {
    id: LimiterId,
    is_keyed: bool,
    pub manner: Manner,
}

pub enum Pending {
    Waiting(Ticket),
    /// Its answer, and when that arrives.
    Answered(Lease, u64),
}

#[derive(Default)]
pub struct OwnLimiters {
    pub engine: Engine,
    /// The leases that were granted and have not ended.
    pub leases: usize,
}

impl OwnLimiters {
    pub fn create(&mut self, kind: Kind, options: Options, manner: Manner) -> Own {
        let id = self.engine.create(kind, options).unwrap();
        Own { id, is_keyed: self.engine.members(id).unwrap()[0].by.is_some(), manner }
    }

    pub fn ask(&mut self, own: Own, request: Request, key: &str, mode: Mode, now: u64) -> Pending {
        let request = if own.is_keyed { request.key(key) } else { request };
        match self.engine.request(own.id, &request, mode, now).unwrap() {
            Acquired::Ready(lease) => self.answered(own, lease, now),
            Acquired::Waiting(ticket) => Pending::Waiting(ticket),
        }
    }

    pub fn update(&mut self, own: Own, pending: &mut Pending, now: u64) {
        if let Pending::Waiting(ticket) = pending
            && let Some(lease) = self.engine.collect(ticket)
        {
            *pending = self.answered(own, lease, now);
        }
    }

    pub fn cancel(&mut self, own: Own, pending: Pending, now: u64) {
        match pending {
            Pending::Waiting(ticket) => _ = self.engine.cancel(&ticket, now),
            Pending::Answered(lease, _) if lease.is_granted() => self.end(own, lease, true, now),
            Pending::Answered(..) => {}
        }
    }

    pub fn end(&mut self, own: Own, mut lease: Lease, refunds: bool, now: u64) {
        self.leases -= 1;
        if refunds && !own.manner.keeps_permits {
            lease.refund(&mut self.engine, now);
        }
        lease.release(&mut self.engine, now);
    }

    fn answered(&mut self, own: Own, lease: Lease, now: u64) -> Pending {
        self.leases += usize::from(lease.is_granted());
        Pending::Answered(lease, now + own.manner.delay)
    }
}

pub fn reply_of(lease: &Lease) -> Reply {
    let refusal = lease.status.reason().map(|reason| Reply::refused(reason, lease.retry_after));
    refusal.unwrap_or(Reply::granted()).with_reading(lease.reading())
}
