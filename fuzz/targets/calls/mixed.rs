//! Any calls on a limit, a partitioned limiter, two own ones and chains of them. The simulated host checks
//! every step, lease and notice, and the ledgers that neither the limit nor a partition over-admits.

use arbitrary::Arbitrary;
use paceline::{Key, Mode, Options, Outcome};
use paceline_fuzz::{Count, Numbers, Rule, Span, User};

use crate::host::{Ending, Entry, Host, Job, Manner, Part};
use crate::ledger::{Grant, Ledger};
use crate::pick;

/// The members of each limiter: the limit, the table, and the own ones.
const LIMITERS: [&[usize]; 6] = [&[1], &[0, 1], &[2, 0], &[2, 3], &[3, 1, 2], &[0, 1, 2, 3]];
const LONGEST: u64 = 60_000_000_000;

#[derive(Arbitrary, Debug)]
pub struct Input {
    limits: [(Rule, Numbers); 4],
    /// For each own member: its delay, whether it is silent, and whether it keeps what is handed back.
    manners: [(Option<Span>, bool, bool); 2],
    max_partitions: u8,
    is_fair: bool,
    shuffle: u64,
    calls: Vec<(u8, User, Call)>,
}

#[derive(Arbitrary, Debug)]
enum Call {
    Ask { waits: bool, cost: Count, priority: i8, timeout: Option<Span>, work: Span, fails: bool },
    Act(u8),
    Advance(Span),
    Cancel(u8),
    Peek,
    WatchIdle,
    Pause(Span),
    Delete,
}

pub fn run(input: &Input) {
    let mut host = Host::default();
    host.shuffle = input.shuffle;
    let span = |span: Span| span.get().min(LONGEST);
    let [limit, each, first, second] = input.limits.map(|(rule, numbers)| rule.with(numbers));
    let own = |(kind, options), (delay, is_silent, keeps_permits): (Option<Span>, _, _)| {
        Part::Own(kind, options, Manner { delay: delay.map_or(0, span), is_silent, keeps_permits })
    };
    // Eviction forgives what a partition owes, so it has no bound to check.
    let cap = Options::new()
        .with("keys.max", u32::from(input.max_partitions % 6 + 1))
        .with("keys.whenFull", "deny");
    let members = [
        host.add(Part::BuiltIn(limit.0, limit.1)),
        host.partitioned(cap, move |_| vec![Part::BuiltIn(each.0, each.1.clone())]),
        host.add(own(first, input.manners[0])),
        host.add(own(second, input.manners[1])),
    ];
    let limiters = LIMITERS.map(|picks| {
        let picked: Vec<_> = picks.iter().map(|&pick| members[pick]).collect();
        host.chain(&picked, Options::new().with("queue.fair", input.is_fair)).unwrap()
    });
    let mut asked = Vec::new();
    for &(which, user, ref call) in input.calls.iter().take(200) {
        let (at, key) = (pick(which, LIMITERS.len()), user.key());
        let job = Job::new(limiters[at], Some(key));
        match *call {
            Call::Ask { waits, cost, priority, timeout, work, fails } => {
                asked.push((at, key));
                host.start(Job {
                    mode: if waits { Mode::Acquire } else { Mode::Attempt },
                    cost: cost.get(),
                    priority: (priority / 64).into(),
                    timeout: timeout.map(span),
                    work: span(work),
                    ending: Ending::Report(if fails { Outcome::Failure } else { Outcome::Success }),
                    ..job
                });
            }
            Call::Act(steps) => (0..steps % 8).for_each(|_| _ = host.act()),
            Call::Advance(time) => host.run_until(host.now + span(time)),
            Call::Cancel(call) if !asked.is_empty() => host.cancel(pick(call, asked.len())),
            Call::Cancel(_) => {}
            Call::Peek => {
                _ = host.supplying(key, |engine, now| engine.peek(job.limiter, &job.request(), now)).unwrap()
            }
            Call::WatchIdle => host.watch_idle(job.limiter),
            Call::Pause(time) => {
                _ = host
                    .supplying(key, |engine, now| engine.pause(job.limiter, span(time), Key::One(key), now))
            }
            Call::Delete => host.delete(members[1], key),
        }
    }
    host.close_all();
    check_ledgers(input, &host, &asked);
}

fn check_ledgers(input: &Input, host: &Host, asked: &[(usize, &'static str)]) {
    let mut ledgers =
        [0, 1].map(|at| input.limits[at]).map(|(rule, numbers)| Ledger { rule, numbers, grants: Vec::new() });
    for &(at, ref entry) in &host.log {
        match *entry {
            Entry::Granted(call) if host.calls[call].job.cost > 0 => {
                let ((limiter, key), cost) = (asked[call], host.calls[call].job.cost);
                for &member in LIMITERS[limiter].iter().filter(|&&member| member < 2) {
                    let (serial, key) = (call as u64, ["", key][member]);
                    ledgers[member].record(Grant { serial, key, at, cost, held: cost, released_at: None });
                }
            }
            Entry::Ended(call) => {
                let grants = ledgers.iter_mut().flat_map(|ledger| &mut ledger.grants);
                grants
                    .filter(|grant| grant.serial == call as u64)
                    .for_each(|grant| grant.released_at = Some(at));
            }
            Entry::Deleted(_, ref key) => ledgers[1].grants.retain(|grant| grant.key != key),
            _ => {}
        }
    }
}
