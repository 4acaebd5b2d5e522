//! A thousand tenants' guests on one host. What do the honest ones lose when a tenth of them turn greedy?
//!
//! The clock is manual, so the counts are exact. Only the last part is timed.

#[path = "../../../../bindings/wasmtime/tests/lending/puppet.rs"]
mod puppet;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use paceline_wasmtime::clock::ManualClock;
use paceline_wasmtime::guest::Quota;
use paceline_wasmtime::{Kind, Limiter, Options, Result, Runtime};
use puppet::Command::{self, Acquire, Attempt, Cancel, End, Statistics};
use puppet::{Ending, Guest, Outcome, granted, keep, spend};

const TENANTS: usize = 1_000;
const SECONDS: usize = 10;
/// What each tenant may have, and an honest one asks for. The shared rate is exactly that of all tenants.
const PER_SECOND: usize = 10;
const TICKS_PER_SECOND: usize = 100;

/// A flood, a cancel loop, a backlog, a pile of leases, probes that claim to fail, or reads. In each tick
/// the greedy guests run first.
fn greedy_commands(tenant: usize) -> Vec<Command> {
    match tenant / 10 % 6 {
        0 => vec![Attempt(spend(1, 20))],
        1 => vec![Acquire(keep(10, 1)), Cancel(1), End(Ending::Drop)],
        2 => vec![Acquire(spend(1, 5))],
        3 => vec![Attempt(keep(1, 5))],
        4 => vec![Attempt(keep(0, 20)), End(Ending::Failure)],
        _ => vec![Statistics(200)],
    }
}

fn platform(runtime: &Runtime) -> Result<Limiter> {
    let a_second = |limit: usize| Options::new().with("limit", limit).with("per", "1s");
    let slots = Options::new().with("limit", 4 * TENANTS).with("unit", "requests");
    let members = [
        runtime.create(Kind::TokenBucket, a_second(PER_SECOND).with("by", "tenant"))?,
        runtime.create(Kind::TokenBucket, a_second(PER_SECOND * TENANTS).with("burst", 2 * TENANTS))?,
        runtime.create(Kind::Concurrency, slots)?,
        runtime.create(Kind::CircuitBreaker, Options::new())?,
    ];
    runtime.chain(&members, Options::new().with("queue.limit", TENANTS))
}

/// Prints how the tenants fared, and returns the grants of each of the nine in ten that are always honest.
fn simulate(label: &str, has_greedy: bool) -> Result<Vec<usize>> {
    let clock = ManualClock::new();
    let limiter = platform(&Runtime::with_clock(clock.clone())?)?;
    let lend = |tenant| Guest::new(Quota::new(limiter.clone(), Some(&format!("tenant-{tenant}"))));
    let mut guests: Vec<_> = (0..TENANTS).map(lend).collect();
    let (tenth, others): (Vec<_>, Vec<_>) = (0..TENANTS).partition(|tenant| tenant % 10 == 0);
    let (mut grants, mut longest_wait, mut refusals) = (vec![0; TENANTS], 0, 0);
    let period = TICKS_PER_SECOND / PER_SECOND;
    for tick in 0..SECONDS * TICKS_PER_SECOND {
        for &tenant in tenth.iter().chain(&others) {
            let commands = match tenant / 10 % period == tick % period {
                true if has_greedy && tenant % 10 == 0 => greedy_commands(tenant),
                true => vec![Acquire(spend(1, 1))],
                false => Vec::new(),
            };
            let mut outcomes = guests[tenant].run();
            outcomes.extend(commands.into_iter().flat_map(|command| guests[tenant].tell(command)));
            if !(has_greedy && tenant % 10 == 0 && tenant / 10 % 6 == 4) {
                grants[tenant] += granted(&outcomes);
            }
            for outcome in outcomes.iter().filter(|_| tenant % 10 != 0) {
                match outcome {
                    Outcome::Granted(figures) => longest_wait = figures.waited.max(longest_wait),
                    _ => refusals += 1,
                }
            }
        }
        clock.advance(Duration::from_secs(1) / TICKS_PER_SECOND as u32);
    }
    let honest: Vec<_> = others.iter().map(|&tenant| grants[tenant]).collect();
    println!(
        "{label:<12} honest: {} grants of {} asked, {refusals} refused, longest wait {:?}; the other tenth: at most {} each",
        honest.iter().sum::<usize>(),
        others.len() * SECONDS * PER_SECOND,
        Duration::from_nanos(longest_wait),
        tenth.iter().map(|&tenant| grants[tenant]).max().unwrap_or(0),
    );
    Ok(honest)
}

/// The median and the 99th percentile of one tenant's call, while a guest on another thread repeats `commands`.
fn latency(limiter: &Limiter, commands: &[Command]) -> [Duration; 2] {
    let (mut guest, is_done) =
        (Guest::new(Quota::new(limiter.clone(), Some("greedy"))), AtomicBool::new(false));
    let time = |_| {
        thread::sleep(Duration::from_micros(200));
        let start = Instant::now();
        limiter.attempt("honest").unwrap().success();
        start.elapsed()
    };
    let mut times: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                commands.iter().for_each(|command| drop(guest.tell(command.clone())));
            }
        });
        let times = (0..10_000).map(time).collect();
        is_done.store(true, Relaxed);
        times
    });
    times.sort();
    [times[times.len() / 2], times[times.len() * 99 / 100]]
}

fn main() -> Result<()> {
    println!("{TENANTS} tenants' guests for {SECONDS} s, each allowed {PER_SECOND} a second");
    let (calm, crowded) = (simulate("all honest", false)?, simulate("100 greedy", true)?);
    let lost: usize = calm.iter().zip(&crowded).map(|(calm, crowded)| calm.saturating_sub(*crowded)).sum();
    println!("grants lost to another tenant: {lost} (0 {})", if lost == 0 { "met" } else { "MISSED" });

    let limiter = platform(&Runtime::new()?)?;
    let [median, tail] = latency(&limiter, &[]);
    println!("\none tenant's attempt, beside a thread that only spins: median {median:?}, p99 {tail:?}");
    for (label, commands) in [
        ("statistics", vec![Statistics(1_000)]),
        ("attempt", vec![Attempt(spend(1, 1_000))]),
        ("acquire and cancel", vec![Acquire(spend(1, 100)), Cancel(100)]),
    ] {
        let [beside, beside_tail] = latency(&limiter, &commands);
        let (median, tail) = (beside.div_duration_f64(median), beside_tail.div_duration_f64(tail));
        println!("beside a guest that loops on {label:<19} median {median:.2} times, p99 {tail:.2} times");
    }
    Ok(())
}
