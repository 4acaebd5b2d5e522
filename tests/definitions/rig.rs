//! One limiter from a definition, with a clock.

use paceline::{Acquired, Engine, Lease, LimiterId, Request, Ticket};
use serde_json::{Value, json};

pub const MS: u64 = 1_000_000;
pub const SECOND: u64 = 1_000 * MS;
pub const ONE: Request = Request::new();

pub fn log(limit: u64, per: &str) -> Value {
    json!({ "policy": "sliding-log", "limit": limit, "per": per })
}

pub fn slots(limit: u64) -> Value {
    json!({ "policy": "concurrency", "limit": limit })
}

pub fn chain<const N: usize>(members: [Value; N]) -> Value {
    json!({ "chain": members.to_vec() })
}

pub fn with(mut limiter: Value, name: &str, value: impl Into<Value>) -> Value {
    limiter[name] = value.into();
    limiter
}

pub struct Rig {
    pub engine: Engine,
    pub id: LimiterId,
    pub now: u64,
}

impl Rig {
    pub fn new(definition: &Value) -> Self {
        let (mut engine, json) = (Engine::new(), definition.to_string());
        let id = engine.with_zones(&mut |_, _| Some(3_600), |engine| engine.from_definition(&json));
        Self { id: id.unwrap_or_else(|error| panic!("{json}: {error}")), engine, now: 0 }
    }

    /// Repeats a call until it has its zones, which are all an hour ahead of UTC.
    pub fn call<T>(
        &mut self,
        mut call: impl FnMut(&mut Engine, LimiterId, u64) -> paceline::Result<T>,
    ) -> paceline::Result<T> {
        self.engine.with_zones(&mut |_, _| Some(3_600), |engine| call(engine, self.id, self.now))
    }

    #[track_caller]
    pub fn update(&mut self, definition: &Value) {
        self.call(|engine, id, now| engine.update(id, &definition.to_string(), now)).unwrap();
    }

    pub fn definition(&self) -> Value {
        serde_json::from_str(&self.engine.definition(self.id).unwrap()).unwrap()
    }

    #[track_caller]
    pub fn attempt(&mut self, request: Request) -> Lease {
        self.call(|engine, id, now| engine.attempt(id, &request, now)).unwrap()
    }

    /// What each member has left after a grant.
    #[track_caller]
    pub fn take(&mut self, request: Request) -> Vec<u64> {
        let lease = self.attempt(request);
        assert_eq!(lease.status.reason(), None);
        lease.readings.iter().map(|reading| reading.remaining).collect()
    }

    #[track_caller]
    pub fn wait(&mut self, request: Request) -> Ticket {
        match self.engine.acquire(self.id, &request, self.now).unwrap() {
            Acquired::Waiting(ticket) => ticket,
            Acquired::Ready(lease) => panic!("answered at once: {:?}", lease.status),
        }
    }

    /// Fires timers until no more are set. Gives each ticket's lease, and the millisecond at which it came.
    pub fn finish<const N: usize>(&mut self, mut tickets: [Ticket; N]) -> [Option<(u64, Lease)>; N] {
        let mut ends = [const { None }; N];
        while let Some(deadline) = self.engine.next_deadline() {
            self.now = self.now.max(deadline);
            while let Some(id) = self.engine.poll(self.now) {
                let at = tickets.iter().position(|ticket| ticket.id() == id).unwrap();
                ends[at] = self.engine.collect(&mut tickets[at]).map(|lease| (self.now / MS, lease));
            }
        }
        ends
    }

    /// The same, with the times of the grants alone.
    pub fn grants<const N: usize>(&mut self, tickets: [Ticket; N]) -> [Option<u64>; N] {
        self.finish(tickets).map(|end| end.filter(|(_, lease)| lease.is_granted()).map(|(at, _)| at))
    }
}
