//! Grants under a plan, beside those of a twin limiter that has never seen one.

use paceline::native::Limiter;
use paceline::{Kind, Options, Plan, Request};

use crate::{ROUNDS, median, time};

/// More than any run can spend.
const LIMIT: u64 = 1_000_000_000;

fn limit(kind: Kind, name: &str, per: &str) -> Limiter {
    let options = Options::new().with("name", name).with("limit", LIMIT).with("per", per);
    Limiter::new(kind, options.with("by", "customer")).unwrap()
}

fn bucket() -> Limiter {
    limit(Kind::TokenBucket, "rate", "1s")
}

fn chain() -> Limiter {
    Limiter::chain([&bucket(), &limit(Kind::FixedWindow, "daily", "1d")], Options::new()).unwrap()
}

pub fn report(keys: &[String]) {
    compare("keyed bucket", bucket, &["rate"], keys);
    compare("chain of two", chain, &["rate", "daily"], keys);
}

fn compare(shape: &str, build: fn() -> Limiter, members: &[&str], keys: &[String]) {
    let tiers = [2, 4].map(|times| {
        Plan::new(&members.iter().fold(Options::new(), |plan, name| plan.with(name, times * LIMIT))).unwrap()
    });
    let (planned, plain) = (build(), build());
    // Each key keeps to one tier.
    let with = |key: &String| {
        planned.attempt(Request::new().key(key).plan(&tiers[key.len() % 2])).unwrap().is_granted()
    };
    let without = |key: &String| plain.attempt(key).unwrap().is_granted();
    let round = |_| [time(1, true, keys, with), time(1, true, keys, without)];
    let rounds: Vec<[f64; 2]> = (0..ROUNDS + 2).map(round).skip(2).collect();
    let [with, without] = [0, 1].map(|at| median(rounds.iter().map(|round| round[at]).collect()));
    let ratio = median(rounds.iter().map(|round| round[0] / round[1]).collect());
    println!(
        "{}  native {shape} with a plan: {with:.0} ns, without {without:.0}; {ratio:.2} times as long (target: at most 1.5)",
        if ratio <= 1.5 { "met   " } else { "MISSED" }
    );
}
