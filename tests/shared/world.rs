//! Engines and one store, joined by a network that can delay, lose, repeat and reorder messages.

use std::collections::{BTreeMap, HashMap};

use paceline::store::table::{Call, MemoryTable, Reply};
use paceline::store::{Action, Operation, StoreReply};
use paceline::{
    Acquired, CallResult, Engine, Kind, Lease, LimiterId, Mode, Nanos, Options, Plan, Request, Step,
    StoreCall, StoreError, Ticket, TicketId,
};

pub const MS: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000 * MS;
pub const START: Nanos = 1_800_000_000 * SECOND;

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % bound.max(1)
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }
}

#[derive(Clone, Default)]
pub struct Network {
    /// Each way takes this long, and up to `jitter` more.
    pub delay: Nanos,
    pub jitter: Nanos,
    /// In percent of messages.
    pub losses: u64,
    pub repeats: u64,
    /// What the store answers to every call, or to those of one shard of `SHARDS`.
    pub failure: Option<(StoreError, Option<u32>)>,
    /// What a store of a user's own does otherwise: to a call, and to its reply.
    pub alters_call: Option<fn(&mut Operation)>,
    pub alters_reply: Option<fn(&mut StoreReply)>,
    /// Whether the caller that takes a call goes without a word.
    pub loses_callers: bool,
}

pub const SHARDS: u32 = 4;

pub struct Process {
    pub engine: Engine,
    pub shared: LimiterId,
    /// What requests are put to: the shared limiter, or a chain that has it.
    pub limiter: LimiterId,
    tickets: HashMap<TicketId, (Ticket, usize)>,
    calls: HashMap<u64, StoreCall>,
}

/// A request, and its lease once it has one.
pub struct Asked {
    pub process: usize,
    pub key: Option<String>,
    pub cost: u64,
    pub answer: Option<(Nanos, Lease)>,
}

enum Message {
    ToStore { process: usize, id: u64, call: Call },
    ToProcess { process: usize, id: u64, result: Result<StoreReply, StoreError> },
    Timeout { process: usize, id: u64 },
}

pub struct World {
    pub now: Nanos,
    pub random: Random,
    pub network: Network,
    /// `None` once it has crashed.
    pub processes: Vec<Option<Process>>,
    pub asked: Vec<Asked>,
    /// The requests that have been answered since the caller last took them.
    pub answered: Vec<usize>,
    /// The type of every call so far.
    pub calls: Vec<&'static str>,
    /// When each was sent, by which process, and all of it.
    pub sent: Vec<(Nanos, usize, Operation)>,
    /// How often a member of a user's own has been asked. It always grants.
    pub outside_asks: usize,
    /// What the latest reply meant to its process.
    pub heard: CallResult,
    table: MemoryTable,
    messages: BTreeMap<(Nanos, u64), Message>,
    serial: u64,
}

pub fn rate(limit: u64, per: &str) -> Options {
    Options::new().with("limit", limit).with("per", per)
}

pub fn plan(numbers: &[(&str, &str)]) -> Plan {
    Plan::new(&numbers.iter().fold(Options::new(), |all, &(name, value)| all.with(name, value))).unwrap()
}

/// Makes a call as a host does. Every zone's clocks change each 40 days, and its name sets how far east it is.
pub fn zoned<T>(engine: &mut Engine, call: impl FnMut(&mut Engine) -> paceline::Result<T>) -> T {
    let mut offset =
        |name: &str, second: i64| Some(name.len() as i32 * 1800 + (second / 3_456_000 % 2) as i32 * 3600);
    engine.with_zones(&mut offset, call).unwrap()
}

pub fn build(engine: &mut Engine, members: &[(Kind, Options)]) -> LimiterId {
    let members: Vec<_> =
        members.iter().map(|(kind, it)| zoned(engine, |engine| engine.create(*kind, it.clone()))).collect();
    if let [lone] = members[..] { lone } else { engine.chain(&members, Options::new()).unwrap() }
}

impl World {
    pub fn new(seed: u64, network: Network) -> Self {
        Self {
            now: START,
            random: Random(seed),
            network,
            processes: Vec::new(),
            asked: Vec::new(),
            answered: Vec::new(),
            calls: Vec::new(),
            sent: Vec::new(),
            outside_asks: 0,
            heard: CallResult::default(),
            table: MemoryTable::default(),
            messages: BTreeMap::new(),
            serial: 0,
        }
    }

    pub fn start(&mut self, members: &[(Kind, Options)], sharing: Options) -> usize {
        let mut engine = Engine::new();
        let source = build(&mut engine, members);
        let shared = engine.distributed(source, &sharing.with("name", "api"), SHARDS).unwrap();
        let (tickets, calls) = Default::default();
        self.processes.push(Some(Process { engine, shared, limiter: shared, tickets, calls }));
        self.processes.len() - 1
    }

    /// Chains a process's shared limiter with a limit of its own.
    pub fn add_local(&mut self, process: usize, kind: Kind, options: Options) {
        let Process { engine, limiter, .. } = self.process(process);
        let local = engine.create(kind, options).unwrap();
        *limiter = engine.chain(&[*limiter, local], Options::new()).unwrap();
    }

    pub fn process(&mut self, index: usize) -> &mut Process {
        self.processes[index].as_mut().expect("a live process")
    }

    pub fn ask(&mut self, process: usize, mode: Mode, request: Request) -> usize {
        let (now, index) = (self.now, self.asked.len());
        let key = if let paceline::Key::One(key) = request.key { Some(key.to_owned()) } else { None };
        let cost = if let paceline::Cost::Permits(cost) = request.cost { cost } else { 1 };
        self.asked.push(Asked { process, key, cost, answer: None });
        let Process { engine, limiter, tickets, .. } = self.process(process);
        match zoned(engine, |engine| engine.request(*limiter, &request, mode, now)) {
            Acquired::Ready(lease) => self.answer(index, lease),
            Acquired::Waiting(ticket) => _ = tickets.insert(ticket.id(), (ticket, index)),
        }
        self.serve(process);
        index
    }

    /// Makes an attempt, and lets time pass until it is answered.
    pub fn attempt(&mut self, process: usize, request: Request) -> &Lease {
        let index = self.ask(process, Mode::Attempt, request);
        self.pass(0);
        while self.asked[index].answer.is_none() {
            self.pass(MS);
        }
        self.lease(index)
    }

    pub fn lease(&self, index: usize) -> &Lease {
        &self.asked[index].answer.as_ref().expect("an answer").1
    }

    /// When a request was granted, in milliseconds from the start.
    pub fn granted_at(&self, index: usize) -> Option<u64> {
        self.asked[index]
            .answer
            .as_ref()
            .filter(|(_, lease)| lease.is_granted())
            .map(|(at, _)| (at - START) / MS)
    }

    pub fn cancel(&mut self, index: usize) {
        let (now, process) = (self.now, self.asked[index].process);
        let Some(Process { engine, tickets, .. }) = &mut self.processes[process] else { return };
        let Some(&id) = tickets.iter().find(|(_, (_, asked))| *asked == index).map(|(id, _)| id) else {
            return;
        };
        let lease = engine.cancel(&tickets.remove(&id).unwrap().0, now).unwrap();
        self.answer(index, lease);
        self.serve(process);
    }

    pub fn act(&mut self, index: usize, act: impl FnOnce(&mut Lease, &mut Engine, Nanos)) {
        let Asked { process, answer: Some((_, lease)), .. } = &mut self.asked[index] else { return };
        let Some(Process { engine, .. }) = &mut self.processes[*process] else { return };
        act(lease, engine, self.now);
        self.serve(self.asked[index].process);
    }

    pub fn control<T>(
        &mut self,
        process: usize,
        mut act: impl FnMut(&mut Engine, LimiterId, Nanos) -> paceline::Result<T>,
    ) {
        let now = self.now;
        let Process { engine, shared, .. } = self.process(process);
        zoned(engine, |engine| act(engine, *shared, now));
        self.serve(process);
    }

    pub fn pass(&mut self, time: Nanos) {
        let end = self.now + time;
        for turns in 0.. {
            assert!(turns < 2_000_000, "the processes never come to rest");
            let deadlines =
                self.processes.iter().flatten().filter_map(|process| process.engine.next_deadline());
            let next = deadlines.chain(self.messages.keys().next().map(|&(at, _)| at)).min();
            let Some(next) = next.filter(|&next| next <= end) else { break };
            self.now = self.now.max(next);
            match self.messages.first_entry().filter(|entry| entry.key().0 <= self.now) {
                Some(entry) => {
                    let message = entry.remove();
                    self.deliver(message);
                }
                None => (0..self.processes.len()).for_each(|process| self.serve(process)),
            }
        }
        self.now = end;
    }

    /// Lets time pass in which no process runs, so that their timers and replies pile up.
    pub fn stall(&mut self, time: Nanos) {
        let end = self.now + time;
        while let Some(&key) = self
            .messages
            .iter()
            .find(|(key, it)| key.0 <= end && matches!(it, Message::ToStore { .. }))
            .map(|it| it.0)
        {
            self.now = self.now.max(key.0);
            let message = self.messages.remove(&key).unwrap();
            self.deliver(message);
        }
        self.now = end;
    }

    fn answer(&mut self, index: usize, lease: Lease) {
        self.asked[index].answer = Some((self.now, lease));
        self.answered.push(index);
    }

    /// Does all that a host does after a call to its engine.
    fn serve(&mut self, index: usize) {
        let now = self.now;
        let Some(Process { engine, tickets, .. }) = &mut self.processes[index] else { return };
        let (mut calls, mut leases) = (Vec::new(), Vec::new());
        while let (is_due, Some(id)) = (engine.needs_poll(now), engine.poll(now)) {
            assert!(is_due, "a host would not have polled");
            calls.extend(std::iter::from_fn(|| engine.next_store_call()));
            let mut step = engine.next_step(id);
            while !matches!(step, Step::Wait | Step::Done) {
                if let Step::Ask(_) = step {
                    self.outside_asks += 1;
                    engine.reply(id, paceline::Reply::granted(), now);
                }
                step = engine.next_step(id);
            }
            if step == Step::Wait {
                calls.extend(engine.store_call_for(id, now));
            } else if let Some((mut ticket, asked)) = tickets.remove(&id) {
                leases.push((asked, engine.collect(&mut ticket).unwrap()));
            }
        }
        while engine.has_store_calls() {
            calls.push(engine.next_store_call().expect("a call"));
        }
        leases.into_iter().for_each(|(asked, lease)| self.answer(asked, lease));
        calls.into_iter().for_each(|call| self.send(index, call));
    }

    fn send(&mut self, process: usize, call: StoreCall) {
        let (id, action) = (self.calls.len() as u64, &call.operation.action);
        self.calls.push(action.as_str());
        self.sent.push((self.now, process, call.operation.clone()));
        if self.network.loses_callers {
            return;
        }
        // A store sees to it that a second delivery gives no permits back.
        let can_repeat =
            matches!(action, Action::Decide { .. } | Action::Release { .. } | Action::Renew { .. });
        let copies = 1 + usize::from(can_repeat && self.random.percent(self.network.repeats));
        let is_hit =
            |(_, shard): &(_, Option<u32>)| shard.is_none() || *shard == call.operation.shard(SHARDS);
        match self.network.failure.clone().filter(is_hit) {
            Some((error, _)) => self.post(Message::ToProcess { process, id, result: Err(error) }),
            None => (0..copies).for_each(|_| {
                let mut operation = call.operation.clone();
                self.network.alters_call.inspect(|alter| alter(&mut operation));
                let call = Call::limiter(&call.definition, operation);
                self.post(Message::ToStore { process, id, call });
            }),
        }
        self.schedule(call.timeout, Message::Timeout { process, id });
        self.process(process).calls.insert(id, call);
    }

    fn post(&mut self, message: Message) {
        let delay = self.network.delay + self.random.below(self.network.jitter);
        if !self.random.percent(self.network.losses) {
            self.schedule(delay, message);
        }
    }

    fn schedule(&mut self, delay: Nanos, message: Message) {
        self.serial += 1;
        self.messages.insert((self.now + delay, self.serial), message);
    }

    fn deliver(&mut self, message: Message) {
        let now = self.now;
        let (process, id, result) = match message {
            Message::ToStore { process, id, call } => {
                let result = self.table.run(call, now).map(|reply| match reply {
                    Reply::Limiter(mut reply) => {
                        self.network.alters_reply.inspect(|alter| alter(&mut reply));
                        reply
                    }
                    _ => unreachable!("no definition is asked for"),
                });
                return self.post(Message::ToProcess { process, id, result });
            }
            Message::ToProcess { process, id, result } => (process, id, Some(result)),
            Message::Timeout { process, id } => (process, id, None),
        };
        let Some(Process { engine, calls, .. }) = &mut self.processes[process] else { return };
        match result {
            Some(result) => {
                self.heard =
                    calls.remove(&id).map(|call| engine.store_reply(call, result, now)).unwrap_or_default();
            }
            None => _ = calls.get_mut(&id).map(|call| engine.store_timeout(call, now)),
        }
        self.serve(process);
    }
}
