//! A listener takes a limiter off every fast path, so one with a listener shows what the general steps answer.

use paceline::{Acquired, Answer, Lease, LimiterId, Outcome, Plan, Statistics, Ticket};

use crate::rig::{MS, ONE, Rig, options};

const KEYS: [&str; 5] = ["a", "five!", "192.168.100.200", "a key that is too long to lie in its entry", ""];

/// What a caller can see.
#[derive(Debug, PartialEq)]
enum Seen {
    Answer(usize, Answer),
    Waits(usize),
    Standing(Option<u64>, Statistics),
}

fn seen(call: usize, lease: &Lease) -> Seen {
    // Serials only order the grants, and the general steps use more of them.
    let mut answer = Answer::clone(lease);
    answer.serial = answer.serial.min(1);
    Seen::Answer(call, answer)
}

/// Makes random calls of a limiter, or of a chain and its first member.
fn history(members: &[(&str, &str)], is_watched: bool, mut seed: u64) -> Vec<Seen> {
    let mut below = |bound: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % bound
    };
    let mut rig = Rig::default();
    let ids: Vec<LimiterId> = members.iter().map(|(kind, text)| rig.add(kind, text)).collect();
    let whole = if ids.len() == 1 { ids[0] } else { rig.chain(&ids, "") };
    for id in [ids[0], whole] {
        rig.engine.watch(id, is_watched).unwrap();
    }
    let (mut tickets, mut leases, mut log) = (Vec::<(usize, Ticket)>::new(), Vec::new(), Vec::new());
    let plans =
        ["rate=6", "rate=6 quota=20", "rate=12 quota=4"].map(|text| Plan::new(&options(text)).unwrap());
    for call in 0..400 {
        let id = if below(6) == 0 { ids[0] } else { whole };
        let mut request = ONE.cost([1, 1, 1, 2, 3, 0, 9][below(7) as usize]).priority(below(8) as i32 / 7);
        if members[0].1.contains("by=") {
            request = request.key(KEYS[below(5) as usize]);
        }
        if below(4) == 0 {
            request = request.timeout(below(60) * MS);
        }
        if members[0].1.contains("name=") && below(20) > 0 {
            request = request.plan(&plans[if id == ids[0] { 0 } else { 1 + call / 200 }]);
        }
        let mut answered = Vec::new();
        match below(16) {
            0..6 => match rig.acquire(id, request) {
                Acquired::Ready(lease) => answered.push((call, lease)),
                Acquired::Waiting(ticket) => {
                    log.push(Seen::Waits(call));
                    tickets.push((call, ticket));
                }
            },
            6..8 => answered.push((call, rig.attempt(id, request))),
            8..12 if !leases.is_empty() => {
                let mut lease: Lease = leases.swap_remove(below(leases.len() as u64) as usize);
                match below(3) {
                    0 => lease.refund(&mut rig.engine, rig.now),
                    1 => lease.report(&mut rig.engine, Outcome::Success, rig.now),
                    _ => lease.release(&mut rig.engine, rig.now),
                }
            }
            12 if !tickets.is_empty() => {
                let (call, ticket) = tickets.swap_remove(below(tickets.len() as u64) as usize);
                answered.extend(rig.engine.cancel(&ticket, rig.now).map(|lease| (call, lease)));
            }
            13 => rig.now = rig.now.max(rig.engine.next_deadline().unwrap_or(0)) + below(3) * MS,
            _ => rig.now += below(20 * MS),
        }
        while let Some(id) = rig.engine.poll(rig.now) {
            let at = tickets.iter().position(|(_, ticket)| ticket.id() == id).unwrap();
            let (call, mut ticket) = tickets.swap_remove(at);
            answered.push((call, rig.engine.collect(&mut ticket).unwrap()));
        }
        for (call, lease) in answered {
            log.push(seen(call, &lease));
            leases.extend(lease.is_granted().then_some(lease));
        }
        log.push(Seen::Standing(rig.engine.next_deadline(), rig.statistics(whole)));
    }
    log
}

#[test]
fn the_fast_paths_answer_as_the_general_steps_do() {
    let limiters: [&[(&str, &str)]; 16] = [
        &[("concurrency", "limit=3")],
        &[("concurrency", "limit=3 by=user expireAfter=70ms")],
        &[("concurrency", "limit=3 queue.limit=4")],
        &[("concurrency", "limit=3 queue.permits=6 queue.overflow=drop-oldest")],
        &[("concurrency", "limit=3 queue.order=newest-first")],
        &[("tokenBucket", "limit=3 per=20ms")],
        &[("tokenBucket", "limit=3 per=100ms by=user")],
        &[("tokenBucket", "limit=3 per=100ms by=user queue.fair=true")],
        // Its ticks take more than 64 bits.
        &[("tokenBucket", "limit=100000000000 burst=30 per=36500d by=user")],
        &[("tokenBucket", "name=rate limit=3 per=100ms by=user")],
        &[
            ("tokenBucket", "name=rate limit=9 per=20ms by=user"),
            ("fixedWindow", "name=quota limit=9 per=90ms by=user"),
        ],
        &[("fixedWindow", "limit=4 per=50ms")],
        &[("slidingLog", "limit=4 per=90ms by=user")],
        &[("tokenBucket", "limit=3 per=20ms"), ("concurrency", "limit=4")],
        &[("tokenBucket", "limit=9 per=20ms by=user"), ("tokenBucket", "limit=30 per=1s by=user")],
        &[
            ("fixedWindow", "limit=9 per=9ms by=user"),
            ("concurrency", "limit=9 by=user"),
            ("tokenBucket", "limit=50 per=1s"),
        ],
    ];
    for members in limiters {
        for seed in 0..20 {
            let (fast, general) = (history(members, false, seed), history(members, true, seed));
            for (fast, general) in fast.iter().zip(&general) {
                assert_eq!(fast, general, "{members:?}, seed {seed}");
            }
            assert_eq!(fast.len(), general.len());
        }
    }
}

#[test]
fn a_bucket_counts_alike_as_its_debt_passes_64_bits_of_ticks() {
    for cost in [1, 7_001, 150_000] {
        let (mut rig, fast) = Rig::with("tokenBucket", "limit=400000 per=1d");
        let general = rig.add("tokenBucket", "limit=400000 per=1d");
        rig.engine.watch(general, true).unwrap();
        // A debt of 106,752 permits has 64 bits, and one of 213,504 has 65.
        for first in [106_745, 106_740, 186_500] {
            for (call, cost) in [first].into_iter().chain([cost; 20]).enumerate() {
                rig.now += 12_345;
                let [fast, general] = [fast, general].map(|id| seen(call, &rig.attempt(id, ONE.cost(cost))));
                assert_eq!(fast, general);
            }
        }
    }
}
