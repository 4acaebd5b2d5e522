//! One key of one limiter, and the things that happen to it.

use jiff::{Timestamp, tz::TimeZone};
use paceline::{Answer, Engine, Key, Lease, LimiterId, Options, Plan, Request, Result};
use proptest::prelude::*;

pub const MS: u64 = 1_000_000;
pub const SECOND: u64 = 1_000 * MS;
pub const DAY: u64 = 86_400 * SECOND;
/// 1 January 2027.
pub const START: u64 = 20_819 * DAY;
pub const KEY: Key = Key::One("c42");

pub const RATES: [&str; 6] = [
    "token-bucket",
    "fixed-window",
    "fixed-window align=first-hit",
    "sliding-log",
    "sliding-log countFrom=release",
    "segmented-window segments=4",
];

pub fn every_rate() -> Vec<&'static str> {
    RATES.into_iter().chain(paceline::Kind::SIMPLE.iter().map(|kind| kind.as_str())).collect()
}

/// Reads options written as `limit=3 per=1s`.
pub fn options(text: &str) -> Options {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.fold(Options::new(), |options, (name, value)| options.with(name, value))
}

pub fn plan(text: &str) -> Plan {
    Plan::new(&options(text)).unwrap()
}

fn offset_at(zone: &str, second: i64) -> Option<i32> {
    Some(TimeZone::get(zone).ok()?.to_offset(Timestamp::from_second(second).ok()?).seconds())
}

pub struct Subject {
    pub engine: Engine,
    pub id: LimiterId,
    pub now: u64,
    pub built_from: String,
}

impl Subject {
    /// `text` is a policy and then its options.
    pub fn new(text: &str) -> Self {
        let (kind, rest) = text.split_once(' ').unwrap();
        let (mut engine, options) = (Engine::new(), options(rest).with("by", "customer"));
        let id = engine.with_zones(&mut offset_at, |it| it.create(kind.parse()?, options.clone())).unwrap();
        Self { engine, id, now: START, built_from: text.into() }
    }

    pub fn call<T>(&mut self, call: impl Fn(&mut Engine, LimiterId, u64) -> Result<T>) -> T {
        self.engine.with_zones(&mut offset_at, |engine| call(engine, self.id, self.now)).unwrap()
    }

    /// A grant is released at once, so that every policy counts it from now.
    pub fn attempt(&mut self, cost: u64, plan: Option<&Plan>) -> Lease {
        let mut lease = self.call(|engine, id, now| engine.attempt(id, &request(cost, plan), now));
        lease.release(&mut self.engine, self.now);
        lease
    }

    pub fn peek_at(&mut self, at: u64, cost: u64, plan: Option<&Plan>) -> Answer {
        self.call(|engine, id, _| engine.peek(id, &request(cost, plan), at))
    }

    /// A limiter in another engine that starts from this one's snapshot.
    pub fn restored(&mut self) -> Self {
        let snapshot = self.call(|engine, id, now| engine.snapshot(id, now, now));
        let mut copy = Self { now: self.now, ..Self::new(&self.built_from) };
        copy.call(|engine, id, now| engine.restore(id, &snapshot, now, now));
        copy
    }

    /// Takes a step, and returns the lease if it was an attempt. The last place in `plans` stands for no plan.
    pub fn take(&mut self, step: Step, plans: &[Plan]) -> Option<Lease> {
        let plan = |at: usize| plans.get(at % (plans.len() + 1));
        match step {
            Step::Wait(span) => self.now += span,
            Step::Attempt(at, cost) => return Some(self.attempt(cost, plan(at))),
            Step::Peek(at) => _ = self.peek_at(self.now, 1, plan(at)),
            Step::Override(at, span) => match plan(at) {
                Some(plan) => self.call(|engine, id, now| engine.set_override(id, plan, KEY, span, now)),
                None => self.call(|engine, id, now| engine.clear_override(id, KEY, now)),
            },
            Step::Restore => *self = self.restored(),
        }
        None
    }
}

fn request(cost: u64, plan: Option<&Plan>) -> Request<'_> {
    let mut request = Request::new().cost(cost);
    (request.key, request.plan) = (KEY, plan);
    request
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Wait(u64),
    Attempt(usize, u64),
    Peek(usize),
    Override(usize, Option<u64>),
    Restore,
}

/// Steps whose waits are up to `longest`, and mostly much shorter.
pub fn steps(longest: u64) -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        4 => (0..longest / 20).prop_map(Step::Wait),
        1 => (0..longest).prop_map(Step::Wait),
        20 => (0..60usize, 1..4u64).prop_map(|(plan, cost)| Step::Attempt(plan, cost)),
        1 => (0..60usize).prop_map(Step::Peek),
        1 => (0..60usize, prop::option::of(1..longest)).prop_map(|(plan, span)| Step::Override(plan, span)),
        1 => Just(Step::Restore),
    ];
    prop::collection::vec(step, 1..300)
}
