//! Any calls on three limits and two chains of them. No limit over-admits, a refusal charges nothing,
//! a peek foretells its attempt, and every waiter is counted and, in the end, answered.

use arbitrary::Arbitrary;
use paceline::{Acquired, Cost, Engine, Key, Lease, LimiterId, MAX_TIME, Options, Outcome, Request, Ticket};
use paceline_fuzz::{Count, Numbers, Rule, Span, User};

use crate::ledger::{Grant, Ledger};
use crate::pick;

/// The members of each limiter. The last has them all.
const LIMITERS: [&[usize]; 5] = [&[0], &[1], &[2], &[1, 0], &[0, 1, 2]];

#[derive(Arbitrary, Debug)]
pub struct Input {
    limits: [Limit; 3],
    is_fair: bool,
    is_newest_first: bool,
    calls: Vec<Call>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
struct Limit {
    rule: Rule,
    numbers: Numbers,
    is_keyed: bool,
    max_keys: Option<u8>,
    queue: Option<(u8, u8)>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
struct Ask {
    limiter: u8,
    user: User,
    cost: Count,
    priority: i8,
}

#[derive(Arbitrary, Debug)]
enum Call {
    Attempt(Ask),
    Acquire(Ask, Option<Span>),
    Cancel(u8),
    Advance(Span),
    StepBack(Span),
    End(u8, End),
    Settle(u8, Count),
    Pause(Ask, Span),
    Resume(Ask),
    Take(Ask),
    Give(Ask),
    Reset(Ask),
    Reconfigure(u8, Numbers),
    SaveAndRestore(Ask),
}

#[derive(Arbitrary, Debug)]
enum End {
    Release,
    Refund,
    Success,
    Failure,
}

struct World {
    engine: Engine,
    limiters: [LimiterId; 5],
    is_keyed: [bool; 3],
    ledgers: [Ledger; 3],
    leases: Vec<(Lease, bool)>,
    tickets: Vec<(Ticket, Ask)>,
    now: u64,
    /// The latest time so far, at which the engine holds a clock that has stepped back.
    held: u64,
}

pub fn run(input: &Input) {
    let mut world = World::new(input);
    for call in input.calls.iter().take(200) {
        world.call(call);
        world.collect();
    }
    let World { engine, limiters, tickets, now, .. } = &mut world;
    limiters.iter().for_each(|&limiter| engine.close(limiter, *now));
    while engine.poll(*now).is_some() {}
    assert!(tickets.iter_mut().all(|(ticket, _)| engine.collect(ticket).is_some_and(|it| !it.is_granted())));
    assert_eq!(engine.next_deadline(), None);
}

impl World {
    fn new(input: &Input) -> Self {
        let mut engine = Engine::new();
        let is_keyed = input.limits.map(|limit| limit.is_keyed && limit.rule != Rule::Pacer);
        let [a, b, c] = [0, 1, 2].map(|at| {
            let Limit { rule, numbers, max_keys, queue, .. } = input.limits[at];
            let (kind, mut options) = rule.with(numbers);
            if is_keyed[at] {
                // Eviction forgives what a key owes, so it has no bound to check.
                options = options.with("by", "user").with("keys.whenFull", "deny");
                options.set("keys.max", max_keys.map_or(99, |max| u32::from(max % 4 + 1)).into());
            }
            if let Some((limit, overflow)) = queue {
                options.set("queue.limit", u32::from(limit % 6).into());
                options.set(
                    "queue.overflow",
                    ["reject", "drop-oldest", "drop-lowest-priority"][pick(overflow, 3)].into(),
                );
            }
            let options = match input.is_newest_first {
                true => options.with("queue.order", "newest-first"),
                false => options.with("queue.fair", input.is_fair),
            };
            engine.create(kind, options).unwrap()
        });
        let pair = engine.chain(&[b, a], Options::new()).unwrap();
        let all = engine.chain(&[pair, c], Options::new()).unwrap();
        let ledgers =
            input.limits.map(|Limit { rule, numbers, .. }| Ledger { rule, numbers, grants: Vec::new() });
        let limiters = [a, b, c, pair, all];
        Self { engine, limiters, is_keyed, ledgers, leases: Vec::new(), tickets: Vec::new(), now: 0, held: 0 }
    }

    fn call(&mut self, call: &Call) {
        let (now, all) = (self.now, self.limiters[4]);
        match *call {
            Call::Attempt(ask) => {
                let (limiter, request) = self.request(ask);
                let before = self.engine.snapshot(all, now, now);
                let foretold = self.engine.peek(limiter, &request, now).unwrap();
                let lease = self.engine.attempt(limiter, &request, now).unwrap();
                assert_eq!((foretold.status, foretold.retry_after), (lease.status, lease.retry_after));
                assert!(
                    lease.is_granted() || self.engine.snapshot(all, now, now) == before,
                    "a refusal charged"
                );
                self.keep(lease, ask);
            }
            Call::Acquire(ask, timeout) => {
                let (limiter, mut request) = self.request(ask);
                request.timeout = timeout.map(Span::get);
                match self.engine.acquire(limiter, &request, now).unwrap() {
                    Acquired::Ready(lease) => self.keep(lease, ask),
                    Acquired::Waiting(ticket) => self.tickets.push((ticket, ask)),
                }
            }
            Call::Cancel(which) if !self.tickets.is_empty() => {
                let (ticket, _) = self.tickets.remove(pick(which, self.tickets.len()));
                assert!(!self.engine.cancel(&ticket, now).unwrap().is_granted());
            }
            Call::Advance(span) => {
                self.now = (self.held + span.get()).min(MAX_TIME);
                self.held = self.now;
            }
            Call::StepBack(span) => {
                // A probe shows every limit the time at which to hold.
                let mut probe = Request::new().cost(0);
                probe.key = if self.is_keyed.contains(&true) { Key::One("a") } else { Key::None };
                _ = self.engine.attempt(all, &probe, self.held).unwrap();
                self.now = now.saturating_sub(span.get());
            }
            Call::End(which, ref end) if !self.leases.is_empty() => self.end(which, end),
            Call::Settle(which, real) if !self.leases.is_empty() => {
                let at = pick(which, self.leases.len());
                self.leases[at].0.settle(&mut self.engine, Cost::Permits(real.get()), now).unwrap();
                self.give_back(at, real.get());
            }
            Call::Cancel(_) | Call::End(..) | Call::Settle(..) => {}
            Call::Pause(ask, span) => {
                let (limiter, request) = self.request(ask);
                if self.engine.pause(limiter, span.get(), request.key, now).is_ok() {
                    assert!(!self.engine.peek(limiter, &request, now).unwrap().is_granted());
                }
            }
            Call::Resume(ask) => {
                let (limiter, request) = self.request(ask);
                self.engine.resume(limiter, request.key).unwrap();
            }
            Call::Take(ask) | Call::Give(ask) => {
                let ((limiter, request), gives) = (self.request(ask), matches!(call, Call::Give(_)));
                let delta = ask.cost.get() as i64 * if gives { 1 } else { -1 };
                if self.engine.adjust(limiter, delta, request.key, now).is_ok() && gives {
                    self.forgive(ask.limiter);
                }
            }
            Call::Reset(ask) => {
                let (limiter, request) = self.request(ask);
                self.engine.reset(limiter, request.key).unwrap();
                self.forgive(ask.limiter);
                self.now = self.held;
            }
            Call::Reconfigure(which, numbers) => {
                let at = pick(which, 3);
                self.engine
                    .reconfigure(self.limiters[at], &self.ledgers[at].rule.with(numbers).1, now)
                    .unwrap();
                self.ledgers[at].numbers = numbers;
                self.ledgers[at].grants.clear();
            }
            Call::SaveAndRestore(ask) => {
                let (limiter, _) = self.request(ask);
                let snapshot = self.engine.snapshot(limiter, now, self.held).unwrap();
                self.engine.restore(limiter, &snapshot, now, self.held).unwrap();
            }
        }
    }

    fn request(&self, ask: Ask) -> (LimiterId, Request<'static>) {
        let at = pick(ask.limiter, LIMITERS.len());
        let request = Request::new().cost(ask.cost.get()).priority((ask.priority / 64).into());
        let is_keyed = LIMITERS[at].iter().any(|&member| self.is_keyed[member]);
        (self.limiters[at], if is_keyed { request.key(ask.user.key()) } else { request })
    }

    fn keep(&mut self, lease: Lease, ask: Ask) {
        if !lease.is_granted() || ask.cost.get() == 0 {
            return;
        }
        for &member in LIMITERS[pick(ask.limiter, LIMITERS.len())] {
            let (key, cost) = (if self.is_keyed[member] { ask.user.key() } else { "" }, ask.cost.get());
            let grant =
                Grant { serial: lease.serial, key, at: self.held, cost, held: cost, released_at: None };
            self.ledgers[member].record(grant);
        }
        self.leases.push((lease, false));
    }

    fn end(&mut self, which: u8, end: &End) {
        let at = pick(which, self.leases.len());
        let (engine, lease, now) = (&mut self.engine, &mut self.leases[at].0, self.now);
        match end {
            End::Release => lease.release(engine, now),
            End::Refund => lease.refund(engine, now),
            End::Success => lease.report(engine, Outcome::Success, now),
            End::Failure => lease.report(engine, Outcome::Failure, now),
        }
        if matches!(end, End::Refund) {
            self.give_back(at, 0);
        }
        let held = self.held;
        self.grants_of(at).for_each(|grant| _ = grant.released_at.get_or_insert(held));
    }

    /// Notes a lease's real cost, which counts once.
    fn give_back(&mut self, lease: usize, real: u64) {
        if !std::mem::replace(&mut self.leases[lease].1, true) {
            self.grants_of(lease).for_each(|grant| grant.cost = grant.cost.min(real));
        }
    }

    fn grants_of(&mut self, lease: usize) -> impl Iterator<Item = &mut Grant> {
        let serial = self.leases[lease].0.serial;
        self.ledgers
            .iter_mut()
            .flat_map(|ledger| &mut ledger.grants)
            .filter(move |grant| grant.serial == serial)
    }

    /// After permits were given by hand, the bounds start anew.
    fn forgive(&mut self, limiter: u8) {
        LIMITERS[pick(limiter, LIMITERS.len())]
            .iter()
            .for_each(|&member| self.ledgers[member].grants.clear());
    }

    fn collect(&mut self) {
        while let Some(id) = self.engine.poll(self.now) {
            let at =
                self.tickets.iter().position(|(ticket, _)| ticket.id() == id).expect("a ticket that waits");
            let (mut ticket, ask) = self.tickets.remove(at);
            let lease = self.engine.collect(&mut ticket).expect("a polled ticket has its answer");
            self.keep(lease, ask);
        }
        assert!(self.engine.next_deadline().is_none_or(|deadline| deadline > self.now), "a host would spin");
        let waiting = self.engine.statistics(self.limiters[4], Key::None, self.now).unwrap().waiting;
        assert_eq!(waiting, self.tickets.len() as u64);
    }
}
