//! The few verbs that worked examples are told in. Times are milliseconds, and a verb is for the first process.

use paceline::store::{Action, Operation, shard_of};
use paceline::{
    Key, Kind, Mode, Options, RateHeaders, Reason, Request, Statistics, StoreError, StoreErrorKind,
};

use crate::world::{MS, Network, Process, SHARDS, START, World, build};

pub const ONE: Request = Request::new();
pub const A: Request = ONE.key("a");
pub const HOUR: u64 = 3_600_000;

/// Reads `limit=3 per=1s`.
pub fn options(text: &str) -> Options {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.fold(Options::new(), |options, (name, value)| options.with(name, value))
}

/// Reads `slidingLog limit=3 per=1s + concurrency limit=2`.
pub fn members(text: &str) -> Vec<(Kind, Options)> {
    let member = |text: &str| {
        let (kind, text) = text.split_once(' ').unwrap();
        (kind.parse().unwrap(), options(text))
    };
    text.split(" + ").map(member).collect()
}

/// Keys that are in the same shard as `a`.
pub fn neighbours() -> impl Iterator<Item = String> {
    (0..).map(|number| format!("k{number}")).filter(|key| shard_of(key, SHARDS) == shard_of("a", SHARDS))
}

impl World {
    /// Two processes with one definition. A message takes `delay` each way.
    pub fn of(definition: &str, sharing: &str, delay: u64) -> Self {
        let mut world = Self::new(1, Network { delay: delay * MS, ..Network::default() });
        (0..2).for_each(|_| _ = world.start(&members(definition), options(sharing)));
        world
    }

    /// Chains the limiter with a limit in memory.
    pub fn with_local(mut self, member: &str) -> Self {
        let (kind, options) = members(member).remove(0);
        self.add_local(0, kind, options);
        self
    }

    /// Chains it with another shared limiter.
    pub fn with_shared(mut self, definition: &str, sharing: &str) -> Self {
        let Process { engine, limiter, .. } = self.process(0);
        let source = build(engine, &members(definition));
        let shared = engine.distributed(source, &options(sharing).with("name", "other"), SHARDS).unwrap();
        *limiter = engine.chain(&[*limiter, shared], Options::new()).unwrap();
        self
    }

    /// Chains it with a member of a user's own.
    pub fn with_outside(mut self) -> Self {
        let Process { engine, limiter, .. } = self.process(0);
        let outside = engine.outside(Options::new()).unwrap();
        *limiter = engine.chain(&[*limiter, outside], Options::new()).unwrap();
        self
    }

    pub fn wait(&mut self, millis: u64) {
        self.pass(millis * MS);
    }

    pub fn fail(&mut self) {
        self.network.failure = Some((StoreError::new(StoreErrorKind::Failed, "down"), None));
    }

    pub fn recover(&mut self) {
        self.network.failure = None;
    }

    /// Makes an attempt that must pass, and returns its index.
    #[track_caller]
    pub fn take(&mut self, process: usize, request: Request) -> usize {
        assert_eq!(self.attempt(process, request).status.reason(), None);
        self.asked.len() - 1
    }

    /// Attempts until one is refused, and returns how many passed.
    pub fn take_all(&mut self, request: Request) -> usize {
        (0..1_000).take_while(|_| self.attempt(0, request).is_granted()).count()
    }

    #[track_caller]
    pub fn refusal(&mut self, request: Request) -> (Reason, Option<u64>) {
        let lease = self.attempt(0, request);
        (lease.status.reason().expect("a refusal"), lease.retry_after.map(|hint| hint.div_ceil(MS)))
    }

    pub fn acquire(&mut self, request: Request) -> usize {
        self.ask(0, Mode::Acquire, request)
    }

    /// Why a peek is refused, if it is.
    pub fn peek(&mut self, request: Request) -> Option<Reason> {
        let index = self.ask(0, Mode::Peek, request);
        self.pass(4 * self.network.delay);
        self.lease(index).status.reason()
    }

    /// When a request was refused, and why.
    pub fn refused_at(&self, index: usize) -> Option<(u64, Reason)> {
        let (at, lease) = self.asked[index].answer.as_ref()?;
        Some(((at - START) / MS, lease.status.reason()?))
    }

    pub fn release(&mut self, index: usize) {
        self.act(index, |lease, engine, now| lease.release(engine, now));
    }

    pub fn refund(&mut self, index: usize) {
        self.act(index, |lease, engine, now| lease.refund(engine, now));
    }

    pub fn pause(&mut self, process: usize, millis: u64, key: Key) {
        self.control(process, |engine, id, now| engine.pause(id, millis * MS, key, now));
        self.pass(0);
    }

    pub fn reset(&mut self, process: usize, key: Key) {
        self.control(process, |engine, id, _| engine.reset(id, key));
        self.pass(0);
    }

    pub fn resume(&mut self, process: usize, key: Key) {
        self.control(process, |engine, id, _| engine.resume(id, key));
        self.pass(0);
    }

    pub fn reconfigure(&mut self, text: &str) {
        self.control(0, |engine, id, now| engine.reconfigure(id, &options(text), now));
    }

    /// Follows a server's response.
    pub fn sync(&mut self, key: Key, fields: &[(&str, &str)]) {
        let headers =
            RateHeaders::parse(fields, &options(if fields.is_empty() { "status=200" } else { "" }), self.now)
                .unwrap();
        self.control(0, |engine, id, now| headers.apply(engine, id, key, now));
        self.pass(0);
    }

    pub fn statistics(&mut self) -> Statistics {
        let (now, Process { engine, limiter, .. }) = (self.now, self.process(0));
        engine.statistics(*limiter, Key::None, now).unwrap()
    }

    /// The calls of one type, and when each was sent.
    pub fn made(&self, action: &str) -> Vec<(u64, &Operation)> {
        let own = self.sent.iter().filter(|(_, process, it)| *process == 0 && it.action.as_str() == action);
        own.map(|(at, _, operation)| ((at - START) / MS, operation)).collect()
    }

    pub fn times_of(&self, action: &str) -> Vec<u64> {
        self.made(action).into_iter().map(|(at, _)| at).collect()
    }

    /// What each decision asked of the first member, and how far ahead it might reserve.
    pub fn decisions(&self) -> (Vec<u64>, Vec<u64>) {
        let figures = |(_, operation): (_, &Operation)| match &operation.action {
            Action::Decide { costs, within, .. } => (costs[0].unwrap_or(0), within / MS),
            _ => unreachable!(),
        };
        self.made("decide").into_iter().map(figures).unzip()
    }
}
