//! A simulated host for partitions and own members, shared by the test suites and the fuzzer. It builds
//! partitions, takes the steps of tickets and fires timers, and fails if the engine breaks its side of that.

#![allow(dead_code, unused_imports, reason = "each suite uses a part of it")]

mod calls;
mod own;

use std::collections::BTreeMap;
use std::rc::Rc;

pub use calls::{Call, Ending, Job};
pub use own::Manner;
use own::{Own, OwnLimiters};
use paceline::{Engine, Kind, LimiterId, MemberId, Need, Notice, Options, Result};

/// A member of the limiter that a factory builds.
#[derive(Clone)]
pub enum Part {
    BuiltIn(Kind, Options),
    Own(Kind, Options, Manner),
    Shared(LimiterId),
}

type Factory = Rc<dyn Fn(&str) -> Vec<Part>>;

/// What happened to the call with this index, or to a partition.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Asked(usize),
    Granted(usize),
    Ended(usize),
    Dropped(MemberId, String),
    Deleted(MemberId, String),
}

#[derive(Default)]
pub struct Host {
    pub engine: Engine,
    pub now: u64,
    /// Chooses among the things that could happen next. At 0 they take turns, as promises do.
    pub shuffle: u64,
    pub calls: Vec<Call>,
    pub log: Vec<(u64, Entry)>,
    /// The partitions that were supplied and have not been dropped.
    pub partitions: BTreeMap<LimiterId, (MemberId, String)>,
    /// Every member that was ever built.
    pub members: Vec<MemberId>,
    limiters: Vec<LimiterId>,
    factories: BTreeMap<MemberId, Factory>,
    owns: BTreeMap<MemberId, Own>,
    own_limiters: OwnLimiters,
    /// The calls that have yet to end, and which of them had the last turn.
    open: Vec<usize>,
    last_turn: usize,
    /// The limiters that someone waits to see idle, and when the engine said to ask again.
    idlers: BTreeMap<LimiterId, Option<u64>>,
}

impl Host {
    pub fn add(&mut self, part: Part) -> LimiterId {
        let id = self.build(part);
        self.limiters.push(id);
        id
    }

    pub fn chain(&mut self, members: &[LimiterId], options: Options) -> Result<LimiterId> {
        self.engine.chain(members, options).inspect(|&id| self.limiters.push(id))
    }

    pub fn partitioned(
        &mut self,
        options: Options,
        factory: impl Fn(&str) -> Vec<Part> + 'static,
    ) -> LimiterId {
        let id = self.engine.partitioned(options).unwrap();
        self.factories.insert(self.member_of(id), Rc::new(factory));
        self.members.push(self.member_of(id));
        self.limiters.push(id);
        id
    }

    pub fn member_of(&self, lone: LimiterId) -> MemberId {
        self.engine.members(lone).unwrap()[0].id
    }

    /// Repeats a call until it has all that it needs. A `by` function gives `key`.
    pub fn supplying<T>(&mut self, key: &str, call: impl Fn(&mut Engine, u64) -> Result<T>) -> Result<T> {
        loop {
            let result = call(&mut self.engine, self.now);
            match result.as_ref().err().and_then(|error| error.need()) {
                Some(&Need::Key { table }) => self.engine.supply_key(table, key),
                Some(Need::Partition { table, key }) => self.supply(*table, key),
                None => {
                    self.engine.clear_supplies();
                    self.take_notices();
                    return result;
                }
            }
        }
    }

    pub fn delete(&mut self, table: LimiterId, key: &str) {
        if self.engine.delete_partition(table, key, self.now).unwrap() {
            self.note(Entry::Deleted(self.member_of(table), key.into()));
        }
        self.take_notices();
    }

    /// Waits for a limiter to be idle, asking again only when the engine says to.
    pub fn watch_idle(&mut self, limiter: LimiterId) {
        match self.engine.watch_idle(limiter, self.now) {
            Ok(until) if until != Some(self.now) => self.idlers.insert(limiter, until),
            _ => self.idlers.remove(&limiter),
        };
    }

    /// Lets time run to `end`, with every timer on time.
    pub fn run_until(&mut self, end: u64) {
        self.run(end);
        self.now = end;
        self.run(end);
    }

    /// Lets time run until every call has ended.
    pub fn drain(&mut self) {
        self.run(u64::MAX);
        let stuck: Vec<_> = self.open.iter().map(|&call| (call, &self.calls[call].job)).collect();
        assert!(stuck.is_empty(), "these wait for ever: {stuck:?}");
        assert_eq!(self.own_limiters.leases, 0, "an own lease was never handed back");
        assert!(self.idlers.is_empty(), "an idle watch never ended");
    }

    /// Closes every limiter, after which the engine must hold nothing.
    pub fn close_all(&mut self) {
        self.limiters.iter().for_each(|&limiter| self.engine.close(limiter, self.now));
        self.drain();
        assert!(self.partitions.is_empty(), "never dropped: {:?}", self.partitions);
        assert!(self.members.iter().all(|&member| self.engine.describe(member).is_none()), "a member leaked");
        assert_eq!(self.engine.next_deadline(), None);
    }

    fn run(&mut self, end: u64) {
        for _ in 0..100_000 + 200 * self.open.len() {
            if self.act() || self.end_due_work() {
                continue;
            }
            self.check_idlers();
            let timers = self.open.iter().map(|&call| self.calls[call].due());
            let deadlines = [self.engine.next_deadline(), self.own_limiters.engine.next_deadline()];
            match timers.chain(deadlines).chain(self.idlers.values().copied()).flatten().min() {
                Some(next) if next <= end => {
                    assert!(next > self.now, "the host would spin");
                    self.now = next;
                }
                _ => return,
            }
        }
        panic!("livelock at {} ns: {:?}", self.now, self.open);
    }

    fn check_idlers(&mut self) {
        for (limiter, until) in self.idlers.clone() {
            if until.is_some_and(|until| until <= self.now) {
                self.watch_idle(limiter);
            } else {
                assert_ne!(self.engine.idle_at(limiter, self.now).unwrap(), Some(self.now), "no idle notice");
            }
        }
    }

    fn take_notices(&mut self) {
        while let Some(notice) = self.engine.next_notice() {
            match notice {
                Notice::Dropped(id) => {
                    let (table, key) = self.partitions.remove(&id).expect("a partition is dropped once");
                    self.note(Entry::Dropped(table, key));
                }
                Notice::MayBeIdle(limiter) if self.idlers.contains_key(&limiter) => self.watch_idle(limiter),
                Notice::MayBeIdle(_) => {}
            }
        }
    }

    fn supply(&mut self, table: MemberId, key: &str) {
        let mut parts: Vec<_> =
            self.factories[&table](key).into_iter().map(|part| self.build(part)).collect();
        if parts.len() > 1 {
            parts.push(self.engine.chain(&parts, Options::new()).unwrap());
        }
        let partition = self.engine.supply_partition(table, key, parts[parts.len() - 1]).unwrap();
        self.partitions.insert(partition, (table, key.into()));
        parts.retain(|part| !self.limiters.contains(part));
        parts.into_iter().for_each(|part| self.engine.close(part, self.now));
    }

    fn build(&mut self, part: Part) -> LimiterId {
        let id = match part {
            Part::Shared(id) => return id,
            Part::BuiltIn(kind, options) => self.engine.create(kind, options).unwrap(),
            Part::Own(kind, options, manner) => {
                let id = self.engine.outside(Options::new()).unwrap();
                self.owns.insert(self.member_of(id), self.own_limiters.create(kind, options, manner));
                id
            }
        };
        self.members.push(self.member_of(id));
        id
    }

    fn note(&mut self, entry: Entry) {
        self.log.push((self.now, entry));
    }
}
