//! Token-bucket decisions beside governor and throttle-net. All three read the operating system's
//! monotonic clock for each one. Contenders take turns, round after round, so that a noisy machine hits
//! them all alike.

mod plans;

use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::Barrier;
use std::time::Instant;

use governor::{Quota, RateLimiter, clock::MonotonicClock};
use paceline::native::Limiter;
use paceline::{Kind, Options};
use throttle_net::{PerKey, Throttle};

const ROUNDS: usize = 41;
const DECISIONS: usize = 100_000;
const KEYS: usize = 10_000;

/// Makes decisions on the given number of threads, and returns the nanoseconds that each thread's take.
fn time(threads: usize, grants: bool, keys: &[String], decide: impl Fn(&String) -> bool + Sync) -> f64 {
    let barrier = Barrier::new(threads);
    let work = |thread: usize| {
        let own = keys.iter().cycle().skip(thread * KEYS / threads).take(DECISIONS);
        barrier.wait();
        let start = Instant::now();
        let granted = own.filter(|key| black_box(decide(black_box(key)))).count();
        let end = Instant::now();
        assert!(if grants { granted == DECISIONS } else { granted <= KEYS }, "{granted} were granted");
        (start, end)
    };
    let spans: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|thread| scope.spawn(move || work(thread))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let (start, end) = spans.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap();
    (end - start).as_nanos() as f64 / DECISIONS as f64
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The time of Paceline, governor and throttle-net in each round.
fn race(is_keyed: bool, grants: bool, threads: usize, keys: &[String]) -> Vec<[f64; 3]> {
    // More than any run can spend, or one an hour.
    let (limit, per) = if grants { (1_000_000_000, "1s") } else { (1, "1h") };
    let (options, period) =
        (Options::new().with("limit", limit).with("per", per), paceline::parse_duration(per));
    let period = std::time::Duration::from_nanos(period.unwrap());
    let quota = Quota::with_period(period / limit).unwrap().allow_burst(NonZeroU32::new(limit).unwrap());
    let rounds = |round: &dyn Fn() -> [f64; 3]| (0..ROUNDS + 2).map(|_| round()).skip(2).collect();
    if is_keyed {
        let paceline = Limiter::new(Kind::TokenBucket, options.with("by", "address")).unwrap();
        let governor = RateLimiter::dashmap_with_clock(quota, MonotonicClock);
        let throttle = PerKey::per_duration(limit, period);
        rounds(&|| {
            [
                time(threads, grants, keys, |key| paceline.attempt(key).unwrap().is_granted()),
                time(threads, grants, keys, |key| governor.check_key(key).is_ok()),
                time(threads, grants, keys, |key| throttle.try_acquire(key)),
            ]
        })
    } else {
        let paceline = Limiter::new(Kind::TokenBucket, options).unwrap();
        let governor = RateLimiter::direct_with_clock(quota, MonotonicClock);
        let throttle = Throttle::per_duration(limit, period);
        rounds(&|| {
            [
                time(threads, grants, keys, |_| paceline.attempt(()).unwrap().is_granted()),
                time(threads, grants, keys, |_| governor.check().is_ok()),
                time(threads, grants, keys, |_| throttle.try_acquire()),
            ]
        })
    }
}

fn main() {
    let address = |index: u32| std::net::Ipv4Addr::from((index + 1).wrapping_mul(2_654_435_761)).to_string();
    let keys: Vec<String> = (0..KEYS as u32).map(address).collect();
    for (shape, is_keyed) in [("direct", false), ("keyed", true)] {
        for (answer, grants) in [("grant", true), ("denial", false)] {
            for (label, threads) in [("1 thread", 1), ("2 threads", 2)] {
                let rounds = race(is_keyed, grants, threads, &keys);
                let [paceline, governor, throttle] =
                    [0, 1, 2].map(|at| median(rounds.iter().map(|round| round[at]).collect()));
                let ratio = median(rounds.iter().map(|round| round[0] / round[1]).collect());
                println!(
                    "{}  native {shape} {answer}, {label}: {paceline:.0} ns, governor {governor:.0}, throttle-net {throttle:.0}; {ratio:.2} of governor's time (target: at most 1)",
                    if ratio <= 1.0 { "met   " } else { "MISSED" }
                );
            }
        }
    }
    plans::report(&keys);
}
