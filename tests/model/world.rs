//! Runs a plan through the engine and the naive model side by side, and compares them at every step.

use std::collections::BTreeMap;

use paceline::{Acquired, Answer, Cost, Engine, Key, Lease, LimiterId, Options, Reason, Request, Ticket};

use crate::naive::NaiveLimit;
use crate::plans::{Ask, By, KEYS, Order, Plan, Policy, Queue, Step};

/// A limiter, and a named key unless the pause holds everyone.
type Paused = (usize, Option<(&'static str, usize)>);

pub struct Limiter {
    pub id: LimiterId,
    pub members: Vec<usize>,
    /// The limiters whose pauses hold it: its members, its nested chains and itself.
    pub parts: Vec<usize>,
    pub queue: Queue,
    pub is_open: bool,
}

pub struct Waiter {
    pub ticket: Ticket,
    pub ask: Ask,
    pub since: u64,
    pub arrival: usize,
}

/// What a request takes of one member.
#[derive(Clone, Copy)]
pub struct Need {
    pub member: usize,
    pub key: usize,
    pub cost: u64,
}

pub struct World {
    pub engine: Engine,
    /// The members, then the chains.
    pub limiters: Vec<Limiter>,
    pub naive: Vec<NaiveLimit>,
    /// The same, had every real cost been charged at its grant.
    pub foresighted: Vec<NaiveLimit>,
    pub pauses: BTreeMap<Paused, u64>,
    pub leases: Vec<(Lease, Ask, bool)>,
    pub waiters: Vec<Waiter>,
    pub arrivals: usize,
    pub cancels_next_answered: bool,
    /// A debt can take a table over its cap, after which a fresh key may or may not still have a place.
    pub has_settled: bool,
    /// What the engine is told, and the latest that it has been told.
    pub clock: u64,
    pub now: u64,
    pub answers: Vec<Answer>,
}

impl World {
    pub fn new(plan: &Plan) -> Self {
        let naive: Vec<_> = plan.members.iter().map(|spec| NaiveLimit::new(spec, plan.start)).collect();
        let mut world = Self {
            engine: Engine::new(),
            limiters: Vec::new(),
            foresighted: naive.clone(),
            naive,
            pauses: BTreeMap::new(),
            leases: Vec::new(),
            waiters: Vec::new(),
            arrivals: 0,
            cancels_next_answered: false,
            has_settled: false,
            clock: plan.start,
            now: plan.start,
            answers: Vec::new(),
        };
        for (index, spec) in plan.members.iter().enumerate() {
            let (kind, options) = spec.definition();
            let id = world.engine.create(kind, options).unwrap();
            let (members, parts, queue) = (vec![index], vec![index], spec.queue.clone());
            world.limiters.push(Limiter { id, members, parts, queue, is_open: true });
        }
        plan.chains.iter().for_each(|(picks, queue)| world.add_chain(picks, queue.clone()));
        world.show_the_time();
        world
    }

    fn add_chain(&mut self, picks: &[usize], mut queue: Queue) {
        let picked: Vec<&Limiter> =
            picks.iter().map(|pick| &self.limiters[pick % self.limiters.len()]).collect();
        let ids: Vec<_> = picked.iter().map(|limiter| limiter.id).collect();
        let id = match self.engine.chain(&ids, queue.options()) {
            Ok(id) => id,
            Err(error) => return assert!(error.message().contains("conflict"), "{error}"),
        };
        let (mut members, mut parts) = (Vec::new(), vec![self.limiters.len()]);
        for limiter in picked {
            members.extend(
                limiter.members.iter().filter(|member| !members.contains(*member)).collect::<Vec<_>>(),
            );
            parts.extend(&limiter.parts);
            if limiter.queue.order != Order::Oldest {
                queue.order = limiter.queue.order;
            }
        }
        self.limiters.push(Limiter { id, members, parts, queue, is_open: true });
    }

    pub fn run(&mut self, steps: &[Step]) {
        for step in steps {
            self.step(step);
            self.check_availability();
        }
    }

    pub fn step(&mut self, step: &Step) {
        let (clock, now) = (self.clock, self.now);
        match *step {
            Step::Attempt(ref ask) => self.attempt(self.aimed(ask)),
            Step::Acquire(ref ask) => self.acquire(self.aimed(ask)),
            Step::Advance(span) => self.set_clock(clock + span),
            Step::TurnClockBack(span) => {
                self.show_the_time();
                self.clock = clock.saturating_sub(span);
            }
            Step::Timer(offset) => self.fire_timer(offset),
            Step::Release(_) | Step::Settle(..) | Step::Refund(_) if self.leases.is_empty() => {}
            Step::Release(lease) => self.release(self.recent_lease(lease)),
            Step::Settle(lease, real) => self.settle(self.recent_lease(lease), real),
            Step::Refund(lease) => self.refund(self.recent_lease(lease)),
            Step::Cancel(waiter) => self.cancel(waiter),
            Step::CancelNextAnswered => self.cancels_next_answered = true,
            Step::Pause { limiter, key, duration } => {
                let (limiter, key) = self.pause_target(limiter, key);
                let named = key.map(|(by, key)| [(by, KEYS[key])]);
                let given = named.as_ref().map_or(Key::None, |named| Key::Named(named));
                match self.engine.pause(self.limiters[limiter].id, duration, given, clock) {
                    Ok(()) => {
                        let until = self.pauses.entry((limiter, key)).or_default();
                        *until = (now + duration).max(*until);
                    }
                    Err(error) => assert!(error.message().starts_with("keys-full"), "{error}"),
                }
            }
            Step::Resume { limiter, key } => {
                let (limiter, key) = self.pause_target(limiter, key);
                let named = key.map(|(by, key)| [(by, KEYS[key])]);
                let given = named.as_ref().map_or(Key::None, |named| Key::Named(named));
                self.engine.resume(self.limiters[limiter].id, given).unwrap();
                self.pauses.remove(&(limiter, key));
            }
            Step::Replenish(limiter) => self.replenish(self.open_limiter(limiter)),
            Step::Take { member, key, permits } => {
                let (member, key, given) = self.member_key(member, key);
                if self.engine.adjust(self.limiters[member].id, -(permits as i64), given, clock).is_ok() {
                    self.in_both(member, |limit| limit.charge(key, None, permits, now));
                }
            }
            Step::SetLimit { member, limit } => {
                let member = member % self.naive.len();
                let naive = &self.naive[member];
                let is_bucket = matches!(naive.spec.policy, Policy::Bucket { .. });
                let is_spent =
                    |key| naive.remaining(key, now) == 0 || (limit == 0 && !naive.is_fresh(key, now));
                // A debt above the new capacity drains at the old rate, which `tests/plans` covers and the model lacks.
                if is_bucket && limit < naive.spec.limit && (0..KEYS.len()).any(is_spent) {
                    return;
                }
                let changes = Options::new().with("limit", limit);
                self.engine.reconfigure(self.limiters[member].id, &changes, clock).unwrap();
                self.in_both(member, |naive| naive.set_limit(limit, now));
            }
            Step::Reset { member, key } => {
                if let (member, key, given @ Key::One(_)) = self.member_key(member, key) {
                    self.engine.reset(self.limiters[member].id, given).unwrap();
                    self.in_both(member, |limit| limit.reset(key));
                }
            }
            Step::Close(limiter) => self.close_chain(self.open_limiter(limiter)),
        }
    }

    pub fn set_clock(&mut self, clock: u64) {
        (self.clock, self.now) = (clock, self.now.max(clock));
    }

    /// A limiter can hold only a time that it has seen.
    fn show_the_time(&mut self) {
        for limiter in 0..self.limiters.len() {
            if self.limiters[limiter].is_open {
                self.attempt(Ask::plain(limiter, 0, 0));
            }
        }
    }

    fn attempt(&mut self, ask: Ask) {
        let was_quiet = self.waiters.is_empty();
        let peeked = self.peek(&ask);
        let lease = self.with_request(&ask, Engine::attempt);
        if was_quiet {
            assert_eq!(Answer::clone(&lease).without_serial(), peeked, "peek equals attempt");
            self.check_exactly(&ask, &lease);
        }
        self.arrivals += 1;
        self.collect(Some((lease, ask)));
    }

    fn acquire(&mut self, ask: Ask) {
        self.arrivals += 1;
        match self.with_request(&ask, Engine::acquire) {
            Acquired::Ready(lease) => {
                assert!(!matches!(lease.status.reason(), Some(Reason::Limited | Reason::Paused)));
                self.collect(Some((lease, ask)));
            }
            Acquired::Waiting(ticket) => {
                self.waiters.push(Waiter { ticket, ask, since: self.now, arrival: self.arrivals });
                self.collect(None);
            }
        }
    }

    pub fn peek(&mut self, ask: &Ask) -> Answer {
        self.with_request(ask, Engine::peek)
    }

    /// Books a grant, which every member must have had room for.
    pub fn book(&mut self, lease: Lease, ask: Ask) {
        assert!(self.admits(&ask, self.now), "over-admitted {ask:?} at {}", self.now);
        let (index, now) = (self.leases.len(), self.now);
        for need in self.needs(&ask) {
            self.in_both(need.member, |limit| limit.charge(need.key, Some(index), need.cost, now));
        }
        self.leases.push((lease, ask, false));
    }

    pub fn release(&mut self, index: usize) {
        self.leases[index].0.release(&mut self.engine, self.clock);
        let now = self.now;
        (0..self.naive.len()).for_each(|member| self.in_both(member, |limit| limit.release(index, now)));
    }

    fn settle(&mut self, index: usize, real: u64) {
        let ask = Ask { cost: real, ..self.leases[index].1.clone() };
        let (units, by_unit) = ([("tokens", real)], self.is_by_unit(&ask));
        if by_unit != self.is_by_unit(&self.leases[index].1) {
            return;
        }
        // A debt above the capacity drains at the grant's rate, which the scenarios cover and the model lacks.
        let is_carried = |Need { member, key, .. }: &Need| {
            self.naive[*member].is_slowed_bucket() && real > self.naive[*member].remaining(*key, self.now)
        };
        if self.needs(&ask).iter().any(is_carried) {
            return;
        }
        let cost = if by_unit { Cost::Units(&units) } else { Cost::Permits(real) };
        self.leases[index].0.settle(&mut self.engine, cost, self.clock).unwrap();
        if std::mem::replace(&mut self.leases[index].2, true) {
            return;
        }
        for Need { member, key, .. } in self.needs(&ask) {
            let spec = &self.naive[member].spec;
            let is_named = if by_unit { spec.unit == Some("tokens") } else { spec.unit != Some("requests") };
            self.has_settled |= real > 0;
            if is_named && !matches!(spec.policy, Policy::Concurrency { .. }) {
                self.naive[member].settle(key, index, real, self.now);
                self.foresighted[member].rewrite(index, real);
            }
        }
    }

    fn refund(&mut self, index: usize) {
        self.leases[index].0.refund(&mut self.engine, self.clock);
        if !std::mem::replace(&mut self.leases[index].2, true) {
            (0..self.naive.len()).for_each(|member| self.in_both(member, |limit| limit.rewrite(index, 0)));
        }
        self.release(index);
    }

    pub fn replenish(&mut self, limiter: usize) {
        let mut manual = self.limiters[limiter].members.clone();
        manual.retain(|&member| self.naive[member].spec.manual);
        assert_eq!(self.engine.replenish(self.limiters[limiter].id, self.clock), Ok(!manual.is_empty()));
        manual.into_iter().for_each(|member| self.in_both(member, NaiveLimit::replenish));
        self.collect(None);
    }

    fn close_chain(&mut self, limiter: usize) {
        if limiter >= self.naive.len() {
            self.engine.close(self.limiters[limiter].id, self.clock);
            self.limiters[limiter].is_open = false;
            self.collect(None);
            assert!(self.waiters.iter().all(|waiter| waiter.ask.limiter != limiter));
        }
    }

    pub fn needs(&self, ask: &Ask) -> Vec<Need> {
        let by_unit = self.is_by_unit(ask);
        let need = |&member: &usize| {
            let spec = &self.naive[member].spec;
            let cost = match spec.unit {
                Some("tokens") => ask.cost,
                _ if by_unit => 1,
                Some(_) => ask.cost.min(1),
                None => ask.cost,
            };
            Need { member, key: spec.by.map_or(0, |by| ask.key(by)), cost }
        };
        self.limiters[ask.limiter].members.iter().map(need).collect()
    }

    fn is_by_unit(&self, ask: &Ask) -> bool {
        let has = |unit| {
            self.limiters[ask.limiter].members.iter().any(|&member| self.naive[member].spec.unit == unit)
        };
        has(Some("tokens")) && (ask.by_unit || (has(None) && ask.cost > 1))
    }

    pub fn key_names(&self, limiter: usize) -> Vec<By> {
        let reads = |by: &By| {
            self.limiters[limiter].members.iter().any(|&member| self.naive[member].spec.by == Some(*by))
        };
        [By::User, By::Route].into_iter().filter(reads).collect()
    }

    fn with_request<T>(
        &mut self,
        ask: &Ask,
        call: impl FnOnce(&mut Engine, LimiterId, &Request, u64) -> paceline::Result<T>,
    ) -> T {
        let keys: Vec<_> =
            self.key_names(ask.limiter).iter().map(|&by| (by.name(), KEYS[ask.key(by)])).collect();
        let (units, limiter) = ([("tokens", ask.cost)], &self.limiters[ask.limiter]);
        let mut request = Request::new().cost(ask.cost).priority(ask.priority);
        request.timeout = ask.timeout;
        request.key = match keys[..] {
            [] if limiter.queue.order == Order::Fair => Key::One(KEYS[ask.user]),
            [] => Key::None,
            [(_, key)] if !ask.by_unit => Key::One(key),
            _ => Key::Named(&keys),
        };
        if self.is_by_unit(ask) {
            request = request.units(&units);
        }
        call(&mut self.engine, limiter.id, &request, self.clock).unwrap()
    }

    fn in_both(&mut self, member: usize, change: impl Fn(&mut NaiveLimit)) {
        change(&mut self.naive[member]);
        change(&mut self.foresighted[member]);
    }

    fn aimed(&self, ask: &Ask) -> Ask {
        Ask { limiter: self.open_limiter(ask.limiter), ..ask.clone() }
    }

    fn open_limiter(&self, pick: usize) -> usize {
        let open: Vec<_> =
            (0..self.limiters.len()).filter(|&limiter| self.limiters[limiter].is_open).collect();
        open[pick % open.len()]
    }

    fn recent_lease(&self, pick: usize) -> usize {
        self.leases.len() - 1 - pick % self.leases.len().min(6)
    }

    pub fn member_key(&self, pick: usize, key: usize) -> (usize, usize, Key<'static>) {
        let member = pick % self.naive.len();
        if self.naive[member].spec.by.is_some() {
            (member, key, Key::One(KEYS[key]))
        } else {
            (member, 0, Key::None)
        }
    }

    fn pause_target(&self, pick: usize, key: Option<usize>) -> Paused {
        let limiter = self.open_limiter(pick);
        (limiter, self.key_names(limiter).last().map(|by| by.name()).zip(key))
    }
}

impl Ask {
    pub fn plain(limiter: usize, key: usize, cost: u64) -> Self {
        Self { limiter, user: key, route: key, cost, by_unit: false, priority: 0, timeout: None }
    }

    pub fn key(&self, by: By) -> usize {
        match by {
            By::User => self.user,
            By::Route => self.route,
        }
    }
}

pub trait WithoutSerial {
    fn without_serial(self) -> Self;
}

impl WithoutSerial for Answer {
    fn without_serial(mut self) -> Self {
        self.serial = 0;
        self
    }
}
