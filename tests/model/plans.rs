//! Random limiters, and random things to do to them.

use paceline::{Kind, Options};
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;

pub const KEYS: [&str; 3] = ["a", "a key too long to be kept inline", "c"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Bucket { burst: u64, initial: Option<u64> },
    Fixed,
    FirstHit,
    Log,
    ReleaseLog { expire_after: u64 },
    Counter,
    Segmented { segments: u64 },
    Concurrency { expire_after: Option<u64> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum By {
    User,
    Route,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Oldest,
    Newest,
    Fair,
}

#[derive(Clone, Debug)]
pub struct Queue {
    pub order: Order,
    pub waiters: Option<u64>,
    pub permits: Option<u64>,
    pub overflow: &'static str,
}

#[derive(Clone, Debug)]
pub struct Spec {
    pub policy: Policy,
    pub limit: u64,
    pub per: u64,
    pub by: Option<By>,
    pub unit: Option<&'static str>,
    pub manual: bool,
    /// Refuses keys beyond these.
    pub max_keys: Option<u64>,
    pub queue: Queue,
}

#[derive(Clone, Debug)]
pub struct Ask {
    pub limiter: usize,
    pub user: usize,
    pub route: usize,
    pub cost: u64,
    /// Whether the cost is given as `{ tokens }`, where a member has that unit.
    pub by_unit: bool,
    pub priority: i32,
    pub timeout: Option<u64>,
}

/// Indices wrap around whatever there is to choose from.
#[derive(Clone, Debug)]
pub enum Step {
    Attempt(Ask),
    Acquire(Ask),
    /// Time passes and no timer fires.
    Advance(u64),
    TurnClockBack(u64),
    /// The timer fires, this far from the deadline.
    Timer(i64),
    Release(usize),
    Settle(usize, u64),
    Refund(usize),
    Cancel(usize),
    /// The next ticket to get an answer is cancelled instead of collected.
    CancelNextAnswered,
    Pause {
        limiter: usize,
        key: Option<usize>,
        duration: u64,
    },
    Resume {
        limiter: usize,
        key: Option<usize>,
    },
    Replenish(usize),
    Take {
        member: usize,
        key: usize,
        permits: u64,
    },
    SetLimit {
        member: usize,
        limit: u64,
    },
    Reset {
        member: usize,
        key: usize,
    },
    Close(usize),
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub start: u64,
    pub members: Vec<Spec>,
    /// Each picks its parts from the members and the chains before it.
    pub chains: Vec<(Vec<usize>, Queue)>,
    pub steps: Vec<Step>,
}

impl By {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Route => "route",
        }
    }
}

impl Queue {
    pub fn options(&self) -> Options {
        let options = match self.order {
            Order::Oldest => Options::new(),
            Order::Newest => Options::new().with("queue.order", "newest-first"),
            Order::Fair => Options::new().with("queue.fair", true),
        };
        let options = with_any(options, "queue.limit", self.waiters);
        with_any(options, "queue.permits", self.permits).with("queue.overflow", self.overflow)
    }
}

impl Spec {
    pub fn definition(&self) -> (Kind, Options) {
        let nanos = |nanos| format!("{nanos}ns");
        let mut slots = self.queue.options().with("limit", self.limit);
        slots = with_any(slots, "by", self.by.map(By::name));
        slots = with_any(slots, "unit", self.unit);
        slots = with_any(slots, "replenish", self.manual.then_some("manual"));
        slots = with_any(slots, "keys.max", self.max_keys).with("keys.whenFull", "deny");
        let rate = slots.clone().with("per", nanos(self.per));
        match self.policy {
            Policy::Bucket { burst, initial } => {
                (Kind::TokenBucket, with_any(rate.with("burst", burst), "initial", initial))
            }
            Policy::Fixed => (Kind::FixedWindow, rate),
            Policy::FirstHit => (Kind::FixedWindow, rate.with("align", "first-hit")),
            Policy::Log => (Kind::SlidingLog, rate),
            Policy::ReleaseLog { expire_after } => {
                (Kind::SlidingLog, rate.with("countFrom", "release").with("expireAfter", nanos(expire_after)))
            }
            Policy::Counter => (Kind::SlidingCounter, rate),
            Policy::Segmented { segments } => (Kind::SegmentedWindow, rate.with("segments", segments)),
            Policy::Concurrency { expire_after } => {
                (Kind::Concurrency, with_any(slots, "expireAfter", expire_after.map(nanos)))
            }
        }
    }
}

fn with_any(options: Options, name: &str, value: Option<impl Into<paceline::Value>>) -> Options {
    value.into_iter().fold(options, |options, value| options.with(name, value))
}

fn limit() -> impl Strategy<Value = u64> {
    prop_oneof![30 => 1..8u64, 1 => Just(0), 2 => Just(7_000)]
}

pub fn queue() -> impl Strategy<Value = Queue> {
    let order = prop_oneof![5 => Just(Order::Oldest), 1 => Just(Order::Newest), 2 => Just(Order::Fair)];
    let overflow = proptest::sample::select(&["reject", "drop-oldest", "drop-lowest-priority"][..]);
    (order, weighted(0.2, 0..5u64), weighted(0.1, 0..9u64), overflow)
        .prop_map(|(order, waiters, permits, overflow)| Queue { order, waiters, permits, overflow })
}

/// Spans are a few dozen of `scale`, give or take.
pub fn spec(scale: u64) -> impl Strategy<Value = Spec> {
    let span = 7 * scale..40 * scale;
    let policy = prop_oneof![
        3 => (1..8u64, weighted(0.2, 0..8u64))
            .prop_map(|(burst, initial)| Policy::Bucket { burst, initial: initial.map(|initial| initial.min(burst)) }),
        1 => Just(Policy::Fixed),
        1 => Just(Policy::FirstHit),
        1 => Just(Policy::Log),
        1 => span.clone().prop_map(|expire_after| Policy::ReleaseLog { expire_after }),
        1 => Just(Policy::Counter),
        1 => (1..8u64).prop_map(|segments| Policy::Segmented { segments }),
        2 => weighted(0.5, span.clone()).prop_map(|expire_after| Policy::Concurrency { expire_after }),
    ];
    let by = prop_oneof![3 => Just(None), 2 => Just(Some(By::User)), 1 => Just(Some(By::Route))];
    let unit = prop_oneof![4 => Just(None), 1 => Just(Some("requests")), 1 => Just(Some("tokens"))];
    (policy, limit(), span, by, unit, prop::bool::weighted(0.12), weighted(0.1, Just(2)), queue()).prop_map(
        |(policy, limit, per, by, unit, manual, max_keys, queue)| {
            let by = by.filter(|_| !matches!(policy, Policy::Bucket { initial: Some(_), .. }));
            Spec { policy, limit, per, by, unit, manual, max_keys, queue }
        },
    )
}

fn ask(scale: u64) -> impl Strategy<Value = Ask> {
    let cost = prop_oneof![8 => Just(1), 6 => 0..5u64, 1 => 0..9u64, 1 => Just(3_333)];
    let priority = prop_oneof![4 => Just(0), 1 => -1..=1];
    (index(), key(), key(), cost, prop::bool::weighted(0.3), priority, weighted(0.25, 0..60 * scale))
        .prop_map(|(limiter, user, route, cost, by_unit, priority, timeout)| Ask {
            limiter,
            user,
            route,
            cost,
            by_unit,
            priority,
            timeout,
        })
}

fn index() -> impl Strategy<Value = usize> {
    0..60usize
}

fn key() -> impl Strategy<Value = usize> {
    prop_oneof![Just(0), 0..KEYS.len()]
}

fn step(scale: u64, waits: bool) -> impl Strategy<Value = Step> {
    let waiting = prop_oneof![
        24 => ask(scale).prop_map(Step::Acquire),
        6 => prop_oneof![Just(0), -2..3i64, -9 * scale as i64..30 * scale as i64].prop_map(Step::Timer),
        2 => index().prop_map(Step::Cancel),
        1 => Just(Step::CancelNextAnswered),
    ];
    let control = prop_oneof![
        3 => (index(), weighted(0.5, key()), 0..30 * scale)
            .prop_map(|(limiter, key, duration)| Step::Pause { limiter, key, duration }),
        2 => (index(), weighted(0.5, key())).prop_map(|(limiter, key)| Step::Resume { limiter, key }),
        4 => index().prop_map(Step::Replenish),
        2 => (index(), key(), 1..9u64).prop_map(|(member, key, permits)| Step::Take { member, key, permits }),
        3 => (index(), limit()).prop_map(|(member, limit)| Step::SetLimit { member, limit }),
        1 => (index(), key()).prop_map(|(member, key)| Step::Reset { member, key }),
        1 => index().prop_map(Step::Close),
        2 => (0..50 * scale).prop_map(Step::TurnClockBack),
    ];
    let answering = prop_oneof![
        20 => ask(scale).prop_map(Step::Attempt),
        10 => prop_oneof![0..3u64, 0..6 * scale, 0..30 * scale].prop_map(Step::Advance),
        4 => index().prop_map(Step::Release),
        4 => (index(), 0..7u64).prop_map(|(lease, real)| Step::Settle(lease, real)),
        2 => index().prop_map(Step::Refund),
        6 => control,
    ];
    if waits { prop_oneof![3 => answering, 4 => waiting].boxed() } else { answering.boxed() }
}

/// On a scale of nanoseconds every boundary is hit exactly; on one of seconds no rate divides evenly.
pub fn plan(waits: bool) -> impl Strategy<Value = Plan> {
    let on_scale = |scale| {
        let start = prop_oneof![Just(0), 0..100u64, 1_800_000_000_000_000_000..1_900_000_000_000_000_000u64];
        let chains = vec((vec(index(), 1..4), queue()), 0..4);
        (start, vec(spec(scale), 1..5), chains, vec(step(scale, waits), 0..120))
            .prop_map(|(start, members, chains, steps)| Plan { start, members, chains, steps })
    };
    prop_oneof![on_scale(1), on_scale(100_000_000)]
}
