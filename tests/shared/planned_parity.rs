//! With plans, overrides, calendars, lock-outs and dry runs, a chain on a store answers as it does in memory.

use paceline::{Acquired, Cost, Engine, Key, Kind, Lease, LimiterId, Mode, Nanos, Options, Plan, Request};

use crate::world::{MS, Network, Random, SECOND, World, build, rate, zoned};

const NAMES: [&str; 3] = ["first", "second", "third"];
const DAY: Nanos = 86_400 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Policy {
    Bucket,
    Window,
    Other(Kind, Option<(&'static str, &'static str)>),
    Slots,
}

const POLICIES: [Policy; 9] = [
    Policy::Bucket,
    Policy::Bucket,
    Policy::Window,
    Policy::Window,
    Policy::Other(Kind::FixedWindow, Some(("align", "first-hit"))),
    Policy::Other(Kind::SlidingLog, None),
    Policy::Other(Kind::SlidingLog, Some(("countFrom", "release"))),
    Policy::Other(Kind::SegmentedWindow, None),
    Policy::Slots,
];

impl Policy {
    fn member(self, name: &str, random: &mut Random) -> (Kind, Options) {
        let mut options = rate(random.pick(&[3, 10]), "1d");
        let kind = match self {
            Self::Bucket => Kind::TokenBucket,
            Self::Window => Kind::FixedWindow,
            Self::Other(kind, own) => {
                own.into_iter().for_each(|(name, value)| options.set(name, value.into()));
                kind
            }
            Self::Slots => {
                options = Options::new().with("limit", 5).with("expireAfter", "1d");
                Kind::Concurrency
            }
        };
        self.draw_numbers(random, &mut |number, value| options.set(number, value.into()));
        match random.below(5) {
            0 => options.set("blockFor", "5h".into()),
            1 => options.set("enforce", false.into()),
            _ => {}
        }
        (kind, options.with("name", name).with("by", "user"))
    }

    fn draw_numbers(self, random: &mut Random, set: &mut dyn FnMut(&str, &str)) {
        set("limit", random.pick(&["2", "5", "9", "40"]));
        match (self, random.below(6)) {
            (Self::Bucket, 0) => set("burst", random.pick(&["1", "5", "20"])),
            (Self::Window, 0 | 1) => {
                set("per", "1mo");
                set("startDay", random.pick(&["1", "15", "31"]));
            }
            (Self::Window, 2) => {
                set("per", random.pick(&["1d", "7d", "1mo"]));
                set("timeZone", random.pick(&["Near", "Far/Away"]));
            }
            (Self::Slots, _) | (_, 4..) => {}
            _ => set("per", random.pick(&["1h", "1d", "3d"])),
        }
    }
}

/// The same limiter on a store and in memory.
struct Pair {
    world: World,
    memory: Engine,
    limiter: LimiterId,
    /// The lease in memory, and the number of the request to the store.
    leases: Vec<(Lease, usize)>,
    history: String,
}

#[test]
fn a_chain_with_plans_has_the_same_answers_on_a_store() {
    let seeds = std::env::var("PACELINE_SEEDS").map_or(400, |seeds| seeds.parse().unwrap());
    let granted: usize = (0..seeds).map(run).sum();
    assert!(granted as u64 > 10 * seeds, "only {granted} grants");
}

fn run(seed: u64) -> usize {
    let (mut world, mut memory, random) =
        (World::new(0, Network::default()), Engine::new(), &mut Random(seed));
    let simple = Kind::SIMPLE.iter().map(|&kind| Policy::Other(kind, None));
    let every: Vec<_> = POLICIES.into_iter().chain(simple).collect();
    let policies: Vec<_> = (0..random.pick(&[1, 1, 2, 3])).map(|_| random.pick(&every)).collect();
    let members: Vec<_> = policies.iter().zip(NAMES).map(|(it, name)| it.member(name, random)).collect();
    let plans = [0; 3].map(|_| {
        let mut options = Options::new();
        let named = 1 + random.below(policies.len() as u64) as usize;
        for (policy, name) in policies.iter().zip(NAMES).take(named) {
            policy.draw_numbers(random, &mut |number, value| {
                options.set(&format!("{name}.{number}"), value.into())
            });
        }
        Plan::new(&options).unwrap()
    });
    let sharing = Options::new().with("rememberDenials", false).with("readableKeys", true);
    world.start(&members, sharing.with("onError", "deny"));
    let history = format!("seed {seed}: {members:?}\n{:?}", plans.each_ref().map(Plan::options));
    let mut pair = Pair { limiter: build(&mut memory, &members), world, memory, leases: Vec::new(), history };

    for _ in 0..120 {
        let (key, at) = (random.pick(&["a", "a", "b"]), random.below(policies.len() as u64) as usize);
        let (choice, drawn, cost) =
            (random.below(24), random.below(4) as usize, random.pick(&[0, 1, 1, 2, 4, 9]));
        pair.history += &format!(
            "\n{} ms: step {choice}, key {key}, member {at}, plan {drawn}, cost {cost}",
            pair.world.now / MS
        );
        let (plan, name, mut request) =
            (plans.get(drawn), Some(NAMES[at]), Request::new().key(key).cost(cost));
        let key = Key::One(key);
        request.plan = plan;
        match choice {
            0..=8 => pair.ask(Mode::Attempt, request),
            9 | 10 => pair.ask(Mode::Peek, request),
            11..=14 => pair
                .world
                .pass(random.pick(&[SECOND, DAY / 24, DAY / 3, DAY, 9 * DAY]) + random.below(999) * MS),
            15 | 16 => {
                let lasts = random.pick(&[None, Some(DAY / 2), Some(20 * DAY)]);
                pair.control(|engine, id, now| match plan {
                    Some(plan) => engine.set_override(id, plan, key, lasts, now),
                    None => engine.clear_override(id, key, now),
                });
            }
            17 if policies[at] != Policy::Slots => {
                let delta = cost as i64 * random.pick(&[1, -1]);
                let given = pair.control(|engine, id, now| {
                    engine.with_member(id, name, |engine, id| engine.adjust(id, delta, key, now))
                });
                assert_eq!(pair.world.heard.given, Some(given), "{}", pair.history);
            }
            18 if cost < 2 => pair.control(|engine, id, _| engine.resume(id, key)),
            18 => {
                let (name, key) = (random.pick(&[name, None]), random.pick(&[key, Key::None]));
                pair.control(|engine, id, _| {
                    engine.with_member(id, name, |engine, id| engine.reset(id, key))
                });
            }
            19 => pair.end_lease(|lease, engine, now| lease.refund(engine, now)),
            20 => pair.end_lease(|lease, engine, now| {
                lease.settle(engine, Cost::Permits(cost), now).unwrap();
                lease.release(engine, now);
            }),
            21 => pair.compare_overrides(),
            _ => pair.compare_available(key, plan),
        }
    }
    pair.world.asked.iter().filter(|asked| asked.answer.as_ref().is_some_and(|it| it.1.is_granted())).count()
}

impl Pair {
    fn ask(&mut self, mode: Mode, request: Request) {
        let (index, now) = (self.world.ask(0, mode, request), self.world.now);
        self.world.pass(0);
        let Acquired::Ready(lease) =
            zoned(&mut self.memory, |it| it.request(self.limiter, &request, mode, now))
        else {
            panic!("it waits");
        };
        let figures = |lease: &Lease| (lease.status, lease.retry_after, lease.readings.clone());
        assert_eq!(figures(self.world.lease(index)), figures(&lease), "{}", self.history);
        let used: Vec<_> = lease.readings.iter().map(|reading| reading.used).collect();
        self.history += &format!(": {:?}, used {used:?}", lease.status);
        if mode == Mode::Attempt && lease.is_granted() {
            self.leases.push((lease, index));
        }
    }

    /// Returns what the call gives in memory.
    fn control<T>(&mut self, call: impl Fn(&mut Engine, LimiterId, Nanos) -> paceline::Result<T>) -> T {
        self.world.control(0, &call);
        self.world.pass(0);
        let result = zoned(&mut self.memory, |engine| call(engine, self.limiter, self.world.now));
        // The store orders changes by its clock, which never stands still outside a test.
        self.world.pass(MS);
        result
    }

    fn end_lease(&mut self, end: impl Fn(&mut Lease, &mut Engine, Nanos)) {
        let Some((mut lease, index)) = self.leases.pop() else { return };
        end(&mut lease, &mut self.memory, self.world.now);
        self.world.act(index, end);
        self.world.pass(0);
    }

    fn compare_overrides(&mut self) {
        self.world.control(0, |engine, id, _| engine.ask_store_for_overrides(id));
        self.world.pass(0);
        let figures = |list: &[paceline::Override]| -> Vec<_> {
            list.iter().map(|it| (it.key.clone(), it.plan.options(), it.expires_in)).collect()
        };
        let expected = self.memory.overrides(self.limiter, self.world.now).unwrap();
        assert_eq!(figures(&self.world.heard.overrides), figures(&expected), "{}", self.history);
    }

    fn compare_available(&mut self, key: Key, plan: Option<&Plan>) {
        self.world.control(0, |engine, id, now| engine.ask_store_for_available(id, key, plan, now));
        self.world.pass(0);
        let expected =
            zoned(&mut self.memory, |it| it.statistics_under(self.limiter, key, plan, self.world.now));
        assert_eq!(self.world.heard.available, expected.available, "{}", self.history);
    }
}
