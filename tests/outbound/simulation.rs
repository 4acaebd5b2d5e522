//! Whole clients against simulated servers, in virtual time.

use std::collections::{BTreeMap, VecDeque};

use paceline::Outcome::{self, Failure, Success};
use paceline::{Attempts, Key, Kind, Lease, LimiterId, Request, RetryPolicy};

use crate::host::{Host, Job, Manner, Part};
use crate::rig::{MS, Rig, options};

const PHASE_MS: u64 = 120_000;
const CAPACITIES: [usize; 3] = [40, 10, 40];

/// Calls take 80 to 120 ms.
fn service_time(call: u64) -> u64 {
    80 + call * 7919 % 41
}

/// Runs a client that always has work against a server that sheds or queues what it has no worker for.
/// For each capacity, gives the mean limit and the share of workers that were busy, after 15 s to settle.
fn follow(strategy: &str, server_queues: bool) -> [(f64, f64); 3] {
    let (mut rig, limiter) = Rig::with("adaptive-concurrency", &format!("strategy={strategy}"));
    let (mut queue, mut calls) = (VecDeque::new(), 0);
    let mut in_flight: Vec<(u64, Outcome, Lease)> = Vec::new();
    let mut millis = 0;
    CAPACITIES.map(|capacity| {
        let (mut limits, mut busy, mut ticks) = (0, 0, 0);
        for tick in 0..PHASE_MS {
            millis += 1;
            for (_, outcome, lease) in in_flight.extract_if(.., |(due, ..)| *due <= millis) {
                rig.at(millis).end(lease, outcome);
                queue.extend(rig.fill(limiter));
            }
            queue.extend(rig.at(millis).fill(limiter));
            let mut working = in_flight.iter().filter(|(_, outcome, _)| *outcome == Success).count();
            while let Some(lease) = queue.pop_front_if(|_| working < capacity || !server_queues) {
                calls += 1;
                if working < capacity {
                    working += 1;
                    in_flight.push((millis + service_time(calls), Success, lease));
                } else {
                    in_flight.push((millis + 10, Failure, lease));
                }
            }
            if tick >= 15_000 {
                limits += rig.engine.adaptive_limit(limiter, Key::None).unwrap().unwrap();
                (busy, ticks) = (busy + working, ticks + 1);
            }
        }
        let (limit, used) =
            (limits as f64 / f64::from(ticks), busy as f64 / f64::from(ticks) / capacity as f64);
        println!("{strategy}: capacity {capacity}, mean limit {limit:.1}, workers busy {:.0}%", used * 100.0);
        (limit, used)
    })
}

#[test]
fn aimd_follows_a_server_that_sheds_load() {
    for ((limit, used), capacity) in follow("aimd", false).into_iter().zip(CAPACITIES) {
        assert!((0.6..1.1).contains(&(limit / capacity as f64)) && used > 0.7, "{capacity}: {limit}, {used}");
    }
}

#[test]
fn vegas_follows_a_server_that_queues() {
    for ((limit, used), capacity) in follow("vegas", true).into_iter().zip(CAPACITIES) {
        assert!(
            (-6.0..=6.0).contains(&(limit - capacity as f64)) && used > 0.85,
            "{capacity}: {limit}, {used}"
        );
    }
}

/// Offers 100 calls a second, to a server that is down from 30 s to 90 s. Gives its load in the outage
/// over the offered load, and how many of the 1,000 calls offered from 100 s succeeded.
fn outage(breaker: Option<&str>, retry: &str) -> (f64, u32) {
    let (mut rig, limiter) = match breaker {
        Some(breaker) => Rig::with("circuit-breaker", breaker),
        None => Rig::with("concurrency", "limit=1000000"),
    };
    let mut policy = RetryPolicy::new(&options(retry)).unwrap();
    let mut due: BTreeMap<u64, Vec<(u64, Attempts, Option<Lease>)>> = BTreeMap::new();
    let (mut load, mut recovered) = (0, 0);
    for millis in 0..111_000 {
        let (now, is_down) = (rig.at(millis).now, (30_000..90_000).contains(&millis));
        let offered =
            (millis % 10 == 0 && millis < 110_000).then(|| (millis, policy.begin(millis, now), None));
        for (began, mut call, sent) in due.remove(&millis).into_iter().flatten().chain(offered) {
            let Some(lease) = sent else {
                let lease = rig.ask(limiter, Request::new());
                if lease.is_granted() {
                    load += u32::from(is_down);
                    due.entry(millis + 50).or_default().push((began, call, Some(lease)));
                }
                continue;
            };
            rig.end(lease, if is_down { Failure } else { Success });
            if !is_down {
                recovered += u32::from(began >= 100_000);
            } else if let Ok(delay) = policy.after_failure(&mut call, None, now) {
                due.entry(millis + delay.div_ceil(MS)).or_default().push((began, call, None));
            }
        }
    }
    let ratio = f64::from(load) / 6000.0;
    println!("outage: breaker {breaker:?}, retry {retry:?}: {ratio:.3} times the offered load");
    (ratio, recovered)
}

#[test]
fn the_budget_and_the_breaker_keep_an_outage_from_multiplying_the_load() {
    assert!(outage(None, "").0 > 4.5);
    for (breaker, most) in [(None, 1.2), (Some("cooldown=5s"), 0.01)] {
        let (load, recovered) = outage(breaker, "budget=true");
        assert!(load < most && recovered == 1000, "{breaker:?}: {load}, {recovered}");
    }
}

const SECOND: u64 = 1_000 * MS;
const PLAIN: Manner = Manner { delay: 0, is_silent: false, keeps_permits: false };
const MANNERS: [Manner; 5] = [
    PLAIN,
    Manner { is_silent: true, ..PLAIN },
    Manner { delay: 20 * MS, ..PLAIN },
    Manner { keeps_permits: true, ..PLAIN },
    Manner { delay: 400 * MS, is_silent: true, keeps_permits: true },
];

fn own(kind: Kind, text: &str, manner: Manner) -> Part {
    Part::Own(kind, options(text), manner)
}

fn chain(host: &mut Host, members: &[LimiterId]) -> LimiterId {
    host.chain(members, options("")).unwrap()
}

/// When the server saw each of the chosen calls. All must have been granted.
fn arrivals(host: &Host, is_chosen: impl Fn(&Job) -> bool) -> Vec<u64> {
    let chosen = host.calls.iter().filter(|call| is_chosen(&call.job));
    let mut times: Vec<_> = chosen.map(|call| call.granted_at().expect("a grant")).collect();
    times.sort();
    times
}

fn least_gap(times: &[u64]) -> u64 {
    times.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap()
}

/// The most calls that the server had at once.
fn peak(host: &Host) -> usize {
    let spans = || host.calls.iter().filter_map(|call| call.granted_at().map(|at| at..at + call.job.work));
    spans().map(|span| spans().filter(|other| other.contains(&span.start)).count()).max().unwrap()
}

/// The server hangs, and then answers all its calls at once.
#[test]
fn paced_calls_do_not_bunch_after_a_hang_whichever_member_is_own() {
    for (manner, layout) in MANNERS.into_iter().flat_map(|manner| (0..6).map(move |layout| (manner, layout)))
    {
        let mut host = Host::default();
        let mut add = |is_own, kind, text| {
            host.add(if is_own { own(kind, text, manner) } else { Part::BuiltIn(kind, options(text)) })
        };
        let pace = add(layout % 3 != 0, Kind::LeakyBucket, "limit=1 per=1s");
        let slots = add(layout % 3 != 1, Kind::Concurrency, "limit=5");
        let both = chain(&mut host, &if layout < 3 { [pace, slots] } else { [slots, pace] });
        host.start(Job { cost: 5, work: 10 * SECOND, ..Job::new(slots, None) });
        host.run_until(0);
        (0..30).for_each(|_| _ = host.start(Job { work: 2 * SECOND, ..Job::new(both, None) }));
        host.drain();

        // With two own members, the second one's round trip comes after the permit.
        let (times, jitter) =
            (arrivals(&host, |job| job.limiter == both), if layout % 3 == 2 { manner.delay } else { 0 });
        println!("{manner:?}, layout {layout}: the last left at {} ms", times[29] / MS);
        assert!(
            times[0] >= 10 * SECOND && least_gap(&times) >= SECOND - jitter,
            "{manner:?} {layout}: {times:?}"
        );
        assert!(manner.keeps_permits || times[29] <= 41 * SECOND, "{manner:?} {layout}: {times:?}");
    }
}

#[test]
fn clients_that_order_their_own_members_differently_all_get_through() {
    for (manner, has_keys, shuffle) in
        MANNERS.into_iter().flat_map(|it| [(it, false, 0), (it, true, 0), (it, true, 7)])
    {
        let mut host = Host::default();
        host.shuffle = shuffle;
        let [a, b, c] = [(); 3].map(|()| host.add(own(Kind::Concurrency, "limit=1", manner)));
        let chains = [&[a, b][..], &[b, a], &[c, b, a], &[a, c, b]].map(|members| chain(&mut host, members));
        for call in 0..12 {
            let key = has_keys.then(|| call.to_string());
            host.start(Job { work: SECOND, ..Job::new(chains[call % 4], key.as_deref()) });
        }
        host.drain();
        let times = arrivals(&host, |_| true);
        println!("{manner:?}, keys {has_keys}: the last left at {} ms", times[11] / MS);
        assert_eq!(peak(&host), 1);
        host.close_all();
    }
}

#[test]
fn each_tenant_keeps_its_pace_and_a_backlog_delays_no_other() {
    for manner in [None].into_iter().chain(MANNERS.map(Some)) {
        let mut host = Host::default();
        let tenants = host.partitioned(options(""), move |_| {
            let (kind, text) = (Kind::LeakyBucket, "limit=1 per=1s");
            vec![manner.map_or(Part::BuiltIn(kind, options(text)), |manner| own(kind, text, manner))]
        });
        let slots = host.add(Part::BuiltIn(Kind::Concurrency, options("limit=3")));
        let chains = [chain(&mut host, &[tenants, slots]), chain(&mut host, &[slots, tenants])];
        let job = |turn: usize, tenant| Job { work: 300 * MS, ..Job::new(chains[turn % 2], Some(tenant)) };
        host.start(Job { cost: 3, work: 5 * SECOND, ..Job::new(slots, None) });
        (0..40).for_each(|turn| _ = host.start(job(turn, "heavy")));
        for turn in 0..10 {
            host.run_until((10 + 2 * turn as u64) * SECOND);
            host.start(job(turn, "light"));
        }
        host.drain();

        let heavy = arrivals(&host, |job| job.key_text() == "heavy");
        assert!(least_gap(&heavy) >= SECOND && heavy[39] <= 45 * SECOND, "{manner:?}: {heavy:?}");
        for call in host.calls.iter().filter(|call| call.job.key_text() == "light") {
            // Until a silent member's usual round trip is well over, its waiters keep the slots reserved.
            let Manner { delay, is_silent, .. } = manner.unwrap_or(PLAIN);
            let reserved = if is_silent && delay > 0 { (2 * 600 + 25) * MS } else { 0 };
            assert!(
                (delay..=delay + reserved).contains(&(call.granted_at().unwrap() - call.since)),
                "{manner:?}"
            );
        }
        host.close_all();
    }
}
