//! What each call costs when the engine holds ten times as much. It is the least CPU time of several runs, so
//! other work on the machine matters little. `make bench-growth` runs it.

use std::hint::black_box;

use paceline::{Acquired, Engine, Key, LimiterId, Need, Options, Outcome, Request, Result};
use rustix::time::{ClockId, clock_gettime};

const SIZES: [u32; 2] = [5_000, 50_000];
const DAY: u64 = 86_400_000_000_000;
const ONE: Request = Request::new();
const SLOW: &str = "limit=1000000000 per=1000d";

#[derive(Default)]
struct Rig {
    engine: Engine,
    now: u64,
    /// Makes keys that have not been used.
    fresh: u32,
}

fn options(text: &str) -> Options {
    let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
    pairs.fold(Options::new(), |options, (name, value)| options.with(name, value))
}

impl Rig {
    fn add(&mut self, kind: &str, text: &str) -> LimiterId {
        self.engine.create(kind.parse().unwrap(), options(text)).unwrap()
    }

    /// Makes a call, building a bucket for each partition that it needs.
    fn call<T>(&mut self, call: impl Fn(&mut Engine, u64) -> Result<T>) -> T {
        let mut result = call(&mut self.engine, self.now);
        if let Some(Need::Partition { table, key }) = result.as_ref().err().and_then(|error| error.need()) {
            let built = self.add("tokenBucket", SLOW);
            self.engine.supply_partition(*table, key, built).unwrap();
            self.engine.close(built, self.now);
            result = call(&mut self.engine, self.now);
            self.engine.clear_supplies();
        }
        while self.engine.next_notice().is_some() {}
        black_box(result.unwrap())
    }

    fn attempt(&mut self, id: LimiterId, key: &str) {
        self.call(|engine, now| engine.attempt(id, &ONE.key(key), now)).abandon(&mut self.engine, self.now);
    }

    fn new_key(&mut self) -> String {
        self.fresh += 1;
        self.fresh.to_string()
    }

    fn fill(&mut self, id: LimiterId, keys: u32) -> LimiterId {
        for _ in 0..keys {
            let key = self.new_key();
            self.attempt(id, &key);
        }
        id
    }

    fn keyed(&mut self, text: &str, keys: u32) -> LimiterId {
        let id = self.add("tokenBucket", &format!("{SLOW} by=user {text}"));
        self.fill(id, keys)
    }

    fn partitioned(&mut self, text: &str, keys: u32) -> LimiterId {
        let id = self.engine.partitioned(options(text)).unwrap();
        self.fill(id, keys)
    }

    /// Leaves a request of each of so many keys waiting on the chain of `id` and an empty bucket.
    fn with_waiters(&mut self, id: LimiterId, keys: u32) -> LimiterId {
        let empty = self.add("tokenBucket", "limit=1 per=1000d initial=0");
        let both = self.engine.chain(&[id, empty], Options::new()).unwrap();
        for key in (2..keys).map(|key| key.to_string()) {
            _ = self.call(|engine, now| engine.acquire(both, &ONE.key(&key), now));
        }
        id
    }
}

type Scene = (&'static str, fn(&mut Rig, u32) -> LimiterId);
type Call = (&'static str, fn(&mut Rig, LimiterId));

const SCENES: &[Scene] = &[
    ("unrelated limiters, each with a listener, a waiter and an idle watch", |rig, size| {
        for _ in 0..size {
            let other = rig.add("tokenBucket", "limit=1 per=1000d initial=0");
            rig.engine.watch(other, true).unwrap();
            _ = rig.engine.acquire(other, &ONE, 0).unwrap();
            rig.engine.watch_idle(other, 0).unwrap();
        }
        rig.partitioned("", 10)
    }),
    ("keys", |rig, size| rig.keyed("", size)),
    ("keys, each with a waiter", |rig, size| {
        let id = rig.keyed("", size);
        rig.with_waiters(id, size)
    }),
    ("keys at a cap that evicts", |rig, size| rig.keyed(&format!("keys.max={size}"), size)),
    ("keys at a cap that refuses, up to the default", |rig, size| {
        rig.keyed(&format!("keys.max={} keys.whenFull=deny", 40 * size), 40 * size)
    }),
    ("keys that have all gone", |rig, size| {
        let id = rig.keyed("", size);
        rig.engine.reset(id, Key::None).unwrap();
        id
    }),
    ("keys whose holds have expired", |rig, size| {
        let slots = rig.add("concurrency", "limit=9 expireAfter=1s by=user");
        let id = rig.keyed("", 0);
        let both = rig.engine.chain(&[slots, id], Options::new()).unwrap();
        (0..size).for_each(|key| _ = rig.engine.attempt(slots, &ONE.key(&key.to_string()), 0));
        rig.now = DAY;
        both
    }),
    ("keyed breakers, each with a waiter", |rig, size| {
        let breakers = rig.add("circuitBreaker", "failures=1 by=user");
        let (breakers, id) = (rig.with_waiters(breakers, size), rig.keyed("", 0));
        rig.engine.chain(&[breakers, id], Options::new()).unwrap()
    }),
    ("partitions", |rig, size| rig.partitioned("", size)),
    ("partitions, each with a waiter", |rig, size| {
        let id = rig.partitioned("", size);
        rig.with_waiters(id, size)
    }),
    ("partitions at a cap that evicts", |rig, size| rig.partitioned(&format!("keys.max={size}"), size)),
    ("partitions that have all gone", |rig, size| {
        let id = rig.partitioned("", size);
        (2..=size)
            .for_each(|key| _ = rig.call(|engine, now| engine.delete_partition(id, &key.to_string(), now)));
        id
    }),
];

/// Reads come first, and calls that change the scene last. Those named "all" may visit every key.
const CALLS: &[Call] = &[
    ("peek", |rig, id| _ = rig.call(|engine, now| engine.peek(id, &ONE.key("1"), now))),
    ("statistics", |rig, id| _ = rig.call(|engine, now| engine.statistics(id, Key::One("1"), now))),
    ("watch_idle", |rig, id| _ = rig.call(|engine, now| engine.watch_idle(id, now))),
    ("all: statistics", |rig, id| _ = rig.call(|engine, now| engine.statistics(id, Key::None, now))),
    ("all: keys", |rig, id| _ = rig.call(|engine, now| engine.keys(id, now))),
    ("attempt", |rig, id| rig.attempt(id, "1")),
    ("pause, wait, cancel, resume", |rig, id| {
        rig.call(|engine, now| engine.pause(id, DAY, Key::One("1"), now));
        if let Acquired::Waiting(ticket) = rig.call(|engine, now| engine.acquire(id, &ONE.key("1"), now)) {
            rig.engine.cancel(&ticket, rig.now);
        }
        rig.call(|engine, _| engine.resume(id, Key::One("1")));
        while rig.engine.poll(rig.now).is_some() {}
    }),
    ("reset, adjust", |rig, id| {
        rig.call(|engine, _| engine.reset(id, Key::One("1")));
        rig.call(|engine, now| engine.adjust(id, -1, Key::One("1"), now));
    }),
    ("all: replenish", |rig, id| _ = rig.call(|engine, now| engine.replenish(id, now))),
    ("all: reconfigure", |rig, id| {
        _ = rig.engine.reconfigure(id, &options("limit=1000000000"), rig.now);
        while rig.engine.poll(rig.now).is_some() {}
    }),
    ("another key fails", |rig, id| {
        let key = rig.new_key();
        let mut lease = rig.call(|engine, now| engine.attempt(id, &ONE.key(&key), now));
        lease.report(&mut rig.engine, Outcome::Failure, rig.now);
        lease.discard(&mut rig.engine, rig.now);
        while rig.engine.poll(rig.now).is_some() {}
    }),
];

fn nanos(rig: &mut Rig, id: LimiterId, (name, call): Call) -> f64 {
    let (runs, calls) = if name.starts_with("all") { (3, 1) } else { (15, 64) };
    let run = |_| {
        let start = clock_gettime(ClockId::ThreadCPUTime);
        (0..calls).for_each(|_| call(rig, id));
        let spent = clock_gettime(ClockId::ThreadCPUTime) - start;
        spent.tv_sec * 1_000_000_000 + spent.tv_nsec
    };
    (0..runs).map(run).min().unwrap() as f64 / f64::from(calls)
}

fn main() {
    for (scene, build) in SCENES {
        println!("{scene}");
        let [small, large] = SIZES.map(|size| {
            let mut rig = Rig::default();
            let id = build(&mut rig, size);
            CALLS.iter().map(|&call| nanos(&mut rig, id, call)).collect::<Vec<_>>()
        });
        for ((name, _), (small, large)) in CALLS.iter().zip(small.iter().zip(large)) {
            println!("  {name:<28} {small:>10.0} ns {large:>10.0} ns {:>6.1}×", large / small);
        }
    }
}
