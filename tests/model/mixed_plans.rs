//! Random limiters with partitioned and own members, and random things to do to them.

use paceline::{Mode, Outcome};
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;

use crate::host::{Ending, Manner};
use crate::plans::{self, By, Order, Policy, Queue, Spec};

const MS: u64 = 1_000_000;
pub const KEYS: [&str; 4] = ["a", "b", "a key too long to be kept inline", "d"];

#[derive(Clone, Debug)]
pub enum Member {
    BuiltIn(Spec),
    Own(Spec, Manner),
    Breaker,
    Table(Table),
}

#[derive(Clone, Debug)]
pub struct Table {
    /// What each partition has for itself, and the earlier member that all of them share.
    pub parts: Vec<(Spec, Option<Manner>)>,
    pub shared: Option<usize>,
    /// `keys.max`, and whether it evicts.
    pub cap: Option<(u64, bool)>,
    pub by_function: bool,
    pub queue: Queue,
}

#[derive(Clone, Debug)]
pub struct Ask {
    pub mode: Mode,
    pub cost: u64,
    pub priority: i32,
    pub timeout: Option<u64>,
    pub work: u64,
    pub ending: Ending,
}

#[derive(Clone, Debug)]
pub enum Verb {
    Ask(Ask),
    /// The host takes this many steps, and may so be caught half way.
    Act(usize),
    Advance(u64),
    Cancel,
    Read,
    WatchIdle,
    Pause(u64, bool),
    Resume(bool),
    Delete,
    Close,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub members: Vec<Member>,
    pub chains: Vec<(Vec<usize>, Queue)>,
    pub shuffle: u64,
    /// Each with a limiter and a key. Indices wrap around.
    pub steps: Vec<(Verb, usize, usize)>,
}

/// Only a chain is ever newest-first, so that any members can be put together.
fn member_queue() -> impl Strategy<Value = Queue> {
    plans::queue().prop_map(|queue| Queue {
        order: if queue.order == Order::Fair { Order::Fair } else { Order::Oldest },
        ..queue
    })
}

/// Grants are at least 100 ms apart, where a bucket keeps its spacing to the letter.
fn spec() -> impl Strategy<Value = Spec> {
    (plans::spec(100 * MS), member_queue()).prop_map(|(spec, queue)| Spec {
        policy: match spec.policy {
            Policy::Bucket { burst, .. } => Policy::Bucket { burst: burst.div_ceil(2), initial: None },
            policy => policy,
        },
        limit: spec.limit.div_ceil(2).clamp(1, 4),
        by: spec.by.filter(|&by| by == By::User),
        unit: None,
        manual: false,
        max_keys: None,
        queue,
        ..spec
    })
}

/// An own limiter refuses when its queue is full, its timeout short or the cost too high.
fn manner() -> impl Strategy<Value = Manner> {
    (select(&[0, 0, 0, 5 * MS, 250 * MS, 600 * MS][..]), any::<bool>(), prop::bool::weighted(0.3))
        .prop_map(|(delay, is_silent, keeps_permits)| Manner { delay, is_silent, keeps_permits })
}

fn member() -> impl Strategy<Value = Member> {
    let parts = vec((spec(), weighted(0.25, manner())), 1..3);
    let cap = weighted(0.4, (1..4u64, any::<bool>()));
    let table = (parts, weighted(0.4, 0..9usize), cap, prop::bool::weighted(0.2), member_queue()).prop_map(
        |(parts, shared, cap, by_function, queue)| Table { parts, shared, cap, by_function, queue },
    );
    prop_oneof![
        4 => spec().prop_map(Member::BuiltIn),
        6 => (spec(), manner()).prop_map(|(spec, manner)| Member::Own(spec, manner)),
        1 => Just(Member::Breaker),
        4 => table.prop_map(Member::Table),
    ]
}

fn verb() -> impl Strategy<Value = Verb> {
    let span = || prop_oneof![select(&[0, 250 * MS, 1_000 * MS][..]), 0..2_000 * MS];
    let ending = prop_oneof![
        4 => select(&[Outcome::Success, Outcome::Success, Outcome::Failure][..]).prop_map(Ending::Report),
        1 => (0..6u64).prop_map(Ending::Settle),
        1 => Just(Ending::Refund),
    ];
    let mode = select(&[Mode::Acquire, Mode::Acquire, Mode::Acquire, Mode::Attempt][..]);
    let (cost, priority) = (prop_oneof![6 => Just(1), 1 => 0..4u64], prop_oneof![4 => Just(0), 1 => -1..=1]);
    let ask = (mode, cost, priority, weighted(0.2, span()), span(), ending).prop_map(
        |(mode, cost, priority, timeout, work, ending)| Ask { mode, cost, priority, timeout, work, ending },
    );
    prop_oneof![
        30 => ask.prop_map(Verb::Ask),
        10 => (1..8usize).prop_map(Verb::Act),
        10 => span().prop_map(Verb::Advance),
        3 => Just(Verb::Cancel),
        3 => Just(Verb::Read),
        4 => Just(Verb::WatchIdle),
        2 => (span(), any::<bool>()).prop_map(|(span, has_key)| Verb::Pause(span, has_key)),
        1 => any::<bool>().prop_map(Verb::Resume),
        2 => Just(Verb::Delete),
        1 => Just(Verb::Close),
    ]
}

pub fn plan() -> impl Strategy<Value = Plan> {
    let chains = vec((vec(0..60usize, 2..5), plans::queue()), 1..5);
    let steps = vec((verb(), 0..60usize, 0..KEYS.len()), 0..80);
    (vec(member(), 1..5), chains, prop_oneof![Just(0), any::<u64>()], steps)
        .prop_map(|(members, chains, shuffle, steps)| Plan { members, chains, shuffle, steps })
}
