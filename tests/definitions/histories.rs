//! Seeded histories in which the definition keeps changing under waiters and leases.

use paceline::{Acquired, Cost, Key, Lease, MemberId, Options, Ticket};
use serde_json::{Value, json};

use crate::random::Random;
use crate::rig::{MS, ONE, Rig, SECOND, log, with};

const CAP: usize = 4;

/// Every definition has the same cap, in another place and among other members.
fn definition(random: &mut Random) -> Value {
    let cap = with(with(log(CAP as u64, "1s"), "name", "cap"), "unit", "requests");
    let cap = with(cap, "by", "user");
    if random.below(5) == 0 {
        return with(cap, "queue", json!({ "order": random.pick(&["oldest-first", "newest-first"]) }));
    }
    let mut members = random.members(1);
    members.insert(random.below(members.len() as u64) as usize, cap);
    json!({ "chain": members })
}

struct History {
    rig: Rig,
    tickets: Vec<(Ticket, &'static str)>,
    leases: Vec<Lease>,
    grants: Vec<(&'static str, u64)>,
}

impl History {
    fn note(&mut self, lease: Lease, key: &'static str, since: u64) {
        if lease.is_granted() {
            self.grants.push((key, since + lease.waited));
            self.leases.push(lease);
        }
    }
}

#[test]
fn no_update_lets_a_key_past_its_limit_loses_a_slot_or_strands_a_waiter() {
    let seeds = std::env::var("PACELINE_SEEDS").map_or(300, |seeds| seeds.parse().unwrap());
    let granted: usize = (0..seeds).map(run).sum();
    assert!(granted as u64 > 20 * seeds, "only {granted} grants");
}

fn run(seed: u64) -> usize {
    let mut random = Random(seed);
    let rig = Rig::new(&definition(&mut random));
    let mut history = History { rig, tickets: Vec::new(), leases: Vec::new(), grants: Vec::new() };
    let (mut members, mut since) = (Vec::<MemberId>::new(), std::collections::HashMap::new());
    // It goes on with the first definition's members, and competes for those that stay.
    let other = history.rig.engine.chain(&[history.rig.id], Options::new()).unwrap();
    for step in 0.. {
        let History { rig, tickets, leases, .. } = &mut history;
        let (now, key) = (rig.now, random.pick(&["a", "b"]));
        match if step < 300 { random.below(20) } else { random.pick(&[2, 3, 6]) } {
            0 | 1 => {
                members.extend(rig.engine.members(rig.id).unwrap().iter().map(|member| member.id));
                rig.update(&definition(&mut random));
            }
            2 | 9 => {
                if let Some(mut lease) = leases.pop() {
                    _ = lease.settle(&mut rig.engine, Cost::Units(&[("tokens", 1)]), now);
                    lease.release(&mut rig.engine, now);
                }
            }
            3..=5 => {
                rig.now += random.below(200 * MS);
                while rig.engine.poll(rig.now).is_some() {}
            }
            6 | 7 => {
                for (mut ticket, key) in std::mem::take(tickets) {
                    match history.rig.engine.collect(&mut ticket) {
                        Some(lease) => history.note(lease, key, since[&ticket.id()]),
                        None => history.tickets.push((ticket, key)),
                    }
                }
            }
            8 if !tickets.is_empty() => {
                let (ticket, _) = tickets.swap_remove(random.below(tickets.len() as u64) as usize);
                assert!(!rig.engine.cancel(&ticket, now).unwrap().is_granted());
            }
            10 => rig.engine.pause(rig.id, 100 * MS, random.pick(&[Key::None, Key::One(key)]), now).unwrap(),
            _ => {
                let mut request = ONE.key(key).priority(random.below(2) as i32);
                request.timeout = random.pick(&[None, None, Some(SECOND)]);
                match rig.engine.acquire(random.pick(&[rig.id, rig.id, other]), &request, now).unwrap() {
                    Acquired::Ready(lease) => history.note(lease, key, now),
                    Acquired::Waiting(ticket) => {
                        since.insert(ticket.id(), now);
                        tickets.push((ticket, key));
                    }
                }
            }
        }
        if step > 300 && history.tickets.is_empty() && history.leases.is_empty() {
            break;
        }
        assert!(step < 20_000, "seed {seed}: a waiter is stranded");
    }
    let History { rig: Rig { mut engine, id, now }, mut grants, .. } = history;
    grants.sort();
    for run in grants.windows(CAP + 1).filter(|run| run[0].0 == run[CAP].0) {
        assert!(run[CAP].1 - run[0].1 >= SECOND, "seed {seed}: {run:?}");
    }
    for limiter in [id, other] {
        let statistics = engine.statistics(limiter, Key::One("a"), now).unwrap();
        assert_eq!((statistics.waiting, statistics.running), (0, 0), "seed {seed}");
        engine.close(limiter, now);
    }
    assert!(members.iter().all(|&member| engine.describe(member).is_none()), "seed {seed}: a member leaked");
    grants.len()
}
