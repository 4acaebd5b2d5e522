//! Seeded histories of many processes: never over a limit, no slot lost, and every waiter answered.

use paceline::{Cost, Key, Kind, Mode, Nanos, Options, Request};

use crate::world::{MS, Network, SECOND, World, plan, rate};

const SLOTS: u64 = 5;
const MOST_PER_KEY: u64 = 12;
const KEEP: Nanos = 100 * MS;
const KEYS: [&str; 3] = ["a", "b", "c"];

/// What a history draws from, by its seed.
#[derive(Clone, Copy, Debug)]
struct Setting {
    kind: Kind,
    has_slots: bool,
    has_batches: bool,
    /// Whether there are plans, overrides, lock-outs and dry runs.
    has_plans: bool,
    /// Whether messages are lost and repeated, and processes crash.
    has_faults: bool,
    on_error: &'static str,
    queue: (&'static str, &'static str),
}

impl Setting {
    /// Each deployment has other numbers, names and members. None allows a key more than the most.
    fn deploy(self, world: &mut World) -> usize {
        let random = &mut world.random;
        let mut per_key = rate(MOST_PER_KEY - random.below(4), "1s").with("by", "user");
        if random.percent(30) || self.has_plans {
            per_key = per_key.with("name", "rate");
        }
        if self.has_plans && random.percent(30) {
            per_key = per_key.with("blockFor", "200ms");
        }
        let mut members = vec![(self.kind, per_key)];
        if self.has_plans && random.percent(30) {
            members.push((Kind::FixedWindow, rate(2, "2s").with("by", "user").with("enforce", false)));
        }
        if self.has_slots {
            members.push((Kind::Concurrency, Options::new().with("limit", SLOTS - random.below(2))));
        }
        if random.percent(30) {
            members.insert(0, (Kind::FixedWindow, rate(5_000, "1h").with("by", "user")));
        }
        members.iter_mut().for_each(|(_, options)| options.set(self.queue.0, self.queue.1.into()));
        let mut sharing = Options::new().with("timeout", "300ms").with("onError", self.on_error);
        if self.has_batches {
            sharing = sharing.with("batch.keep", format!("{KEEP}ns"));
        }
        let has_local = random.percent(30);
        let process = world.start(&members, sharing);
        if has_local {
            world.add_local(
                process,
                Kind::Concurrency,
                Options::new().with("limit", 3).with(self.queue.0, self.queue.1),
            );
        }
        process
    }
}

#[test]
fn processes_never_exceed_a_limit_lose_a_slot_or_strand_a_waiter() {
    let seeds = std::env::var("PACELINE_SEEDS").map_or(150, |seeds| seeds.parse().unwrap());
    let granted: usize = (0..seeds).map(|seed| run(seed, &["wait", "wait", "deny"])).sum();
    assert!(granted as u64 > 50 * seeds, "only {granted} grants");
}

#[test]
fn processes_that_answer_in_the_stores_stead_lose_no_slot_and_strand_no_waiter() {
    let granted: usize = (1_000_000..1_000_050).map(|seed| run(seed, &["local", "allow"])).sum();
    assert!(granted > 2_500, "only {granted} grants");
}

fn run(seed: u64, on_errors: &[&'static str]) -> usize {
    let mut world = World::new(seed, Network::default());
    let random = &mut world.random;
    let kinds =
        [Kind::TokenBucket, Kind::FixedWindow, Kind::SlidingLog, Kind::SegmentedWindow, Kind::SlidingCounter];
    let (kind, has_slots) = (random.pick(&kinds), random.percent(50));
    let setting = Setting {
        kind,
        has_slots,
        has_batches: !has_slots && kinds[..2].contains(&kind) && random.percent(70),
        has_plans: seed % 3 == 2,
        has_faults: random.percent(60),
        on_error: random.pick(on_errors),
        queue: random.pick(&[
            ("queue.order", "oldest-first"),
            ("queue.order", "newest-first"),
            ("queue.fair", "true"),
            ("queue.limit", "4"),
        ]),
    };
    let faults = if setting.has_faults { 4 } else { 0 };
    // With the longest jitter, some replies come after their timeout.
    let (delay, jitter) = (random.pick(&[0, MS, 40 * MS]), random.pick(&[0, 5 * MS, 60 * MS, 200 * MS]));
    world.network = Network { delay, jitter, losses: faults, repeats: faults, ..Network::default() };
    let mut history = History { setting, seed, running: Vec::new(), admitted: Vec::new() };
    let mut live: Vec<usize> = (0..2 + world.random.below(4)).map(|_| setting.deploy(&mut world)).collect();

    // None allows a key more than the most.
    let plans = ["3", "7", "12"].map(|limit| plan(&[("rate", limit)]));
    for _ in 0..500 {
        let at = world.random.below(live.len() as u64) as usize;
        match world.random.below(100) {
            0 if setting.has_faults => {
                world.processes[live[at]] = None;
                live[at] = setting.deploy(&mut world);
            }
            0 => live[at] = setting.deploy(&mut world),
            1 => world.control(live[at], |engine, id, now| engine.pause(id, 150 * MS, Key::None, now)),
            2 if setting.has_plans => {
                let random = &mut world.random;
                let (key, plan) = (Key::One(random.pick(&KEYS)), plans.get(random.below(4) as usize));
                let lasts = random.pick(&[None, Some(300 * MS)]);
                world.control(live[at], |engine, id, now| match plan {
                    Some(plan) => engine.set_override(id, plan, key, lasts, now),
                    None => engine.clear_override(id, key, now),
                });
            }
            2..=6 => {
                let recent = world.asked.len().saturating_sub(1 + world.random.below(20) as usize);
                (!world.asked.is_empty()).then(|| world.cancel(recent));
            }
            7..=45 => {
                let time = world.random.below(40 * MS);
                history.pass(&mut world, time);
            }
            _ => {
                let random = &mut world.random;
                let mut request =
                    Request::new().key(random.pick(&KEYS)).cost(random.pick(&[1, 1, 1, 2, 0, 20]));
                (request.priority, request.timeout) =
                    (random.below(2) as i32, random.pick(&[None, None, Some(0), Some(400 * MS)]));
                if setting.has_plans {
                    request.plan = plans.get(random.pick(&[0, 1, 2, 2, 2, 2, 2, 3]));
                }
                let mode = random.pick(&[Mode::Acquire, Mode::Acquire, Mode::Attempt, Mode::Peek]);
                world.ask(live[at], mode, request);
            }
        }
        history.note_answers(&mut world);
    }

    (world.network.losses, world.network.repeats) = (0, 0);
    world.network.jitter = jitter.min(60 * MS);
    let is_waiting = |world: &World| {
        world.asked.iter().any(|asked| asked.answer.is_none() && world.processes[asked.process].is_some())
    };
    for waited in 0.. {
        assert!(waited < 30_000, "a waiter is stranded: {history:?}");
        history.pass(&mut world, 20 * MS);
        if !is_waiting(&world) && history.running.is_empty() {
            break;
        }
    }
    // Only a lost message or a crash may leave a slot to expire.
    world.pass(if setting.has_faults { 61 * SECOND } else { 3 * SECOND });
    history.check_rest(&mut world);
    if !matches!(setting.on_error, "local" | "allow") {
        history.check_rate(delay + jitter);
    }
    history.admitted.len()
}

struct History {
    setting: Setting,
    seed: u64,
    /// The grants whose work is under way, and when each ends.
    running: Vec<(usize, Nanos)>,
    /// When work began, for which key, and at what cost.
    admitted: Vec<(Nanos, String, u64)>,
}

impl std::fmt::Debug for History {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "seed {}, {:?}", self.seed, self.setting)
    }
}

impl History {
    fn pass(&mut self, world: &mut World, time: Nanos) {
        world.pass(time);
        self.note_answers(world);
        for (index, _) in self.running.extract_if(.., |&mut (_, end)| end <= world.now).collect::<Vec<_>>() {
            world.act(index, |lease, engine, now| lease.release(engine, now));
        }
    }

    fn note_answers(&mut self, world: &mut World) {
        while let Some(index) = world.answered.pop() {
            let asked = &world.asked[index];
            let Some((at, _)) = asked.answer.as_ref().filter(|(_, lease)| lease.serial > 0 && asked.cost > 0)
            else {
                continue;
            };
            let (at, key, mut cost) = (*at, asked.key.clone().unwrap(), asked.cost);
            if world.random.percent(10) {
                world.act(index, |lease, engine, now| lease.refund(engine, now));
                continue;
            }
            if world.random.percent(10) {
                cost = 1;
                world.act(index, |lease, engine, now| lease.settle(engine, Cost::Permits(1), now).unwrap());
            }
            self.admitted.push((at, key, cost));
            self.running.push((index, world.now + world.random.below(60 * MS)));
        }
        self.running.retain(|&(index, _)| world.processes[world.asked[index].process].is_some());
        let held: u64 = self.running.iter().map(|&(index, _)| world.asked[index].cost).sum();
        let is_exact = self.setting.has_slots && !matches!(self.setting.on_error, "local" | "allow");
        assert!(!is_exact || held <= SLOTS, "{held} slots are in use: {self:?}");
    }

    /// A grant is acted on up to `lateness` after the instant for which the store made it.
    fn check_rate(&self, lateness: Nanos) {
        let slack = lateness + if self.setting.has_batches { KEEP } else { 0 };
        for (start, key, _) in &self.admitted {
            let within = |span: Nanos| -> u64 {
                let is_in = |at: &Nanos| (*start..start + span.saturating_sub(slack)).contains(at);
                self.admitted.iter().filter(|it| it.1 == *key && is_in(&it.0)).map(|it| it.2).sum()
            };
            for seconds in 1..=4 {
                let (span, most) = match self.setting.kind {
                    Kind::SlidingLog => (seconds * SECOND, seconds * MOST_PER_KEY),
                    Kind::SegmentedWindow => (seconds * 900 * MS, seconds * MOST_PER_KEY),
                    _ => (seconds * SECOND, (seconds + 1) * MOST_PER_KEY),
                };
                assert!(within(span) <= most, "{} in {span} ns: {self:?}", within(span));
            }
        }
    }

    fn check_rest(&self, world: &mut World) {
        let now = world.now;
        for process in world.processes.iter_mut().flatten() {
            let counts = process.engine.statistics(process.limiter, Key::None, now).unwrap();
            assert_eq!((counts.waiting, counts.queued, counts.running), (0, 0, 0), "{self:?}");
            assert_eq!(process.engine.idle_at(process.limiter, now).unwrap(), Some(now), "{self:?}");
            assert_eq!(process.engine.next_deadline(), None, "{self:?}");
        }
        let last = world.start(&[(Kind::Concurrency, Options::new().with("limit", SLOTS))], Options::new());
        assert!(world.attempt(last, Request::new().cost(SLOTS)).is_granted(), "a slot is lost: {self:?}");
    }
}
