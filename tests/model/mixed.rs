//! Chains with partitioned and own members. The simulated host checks steps, leases and notices as it goes.
//! The naive model then replays its log, to show that nothing was over-admitted and nobody asked too soon.

use std::collections::{BTreeMap, BTreeSet};

use paceline::{ErrorKind, Key, Kind, LimiterId, Options};
use proptest::prelude::*;

use crate::host::{Ending, Entry, Host, Job, Manner, Part};
use crate::mixed_plans::{Ask, KEYS, Member, Plan, Table, Verb, plan};
use crate::naive::NaiveLimit;
use crate::plans::Spec;
use crate::seeded;

/// A member, and for a table the partition's key and part.
type Place = (usize, Option<(usize, usize)>);

struct World<'a> {
    plan: &'a Plan,
    host: Host,
    /// The members and then the chains, each with the members that it reaches.
    limiters: Vec<(LimiterId, BTreeSet<usize>)>,
    closed: BTreeSet<usize>,
}

fn part(spec: &Spec, manner: Option<Manner>) -> Part {
    let (kind, options) = spec.definition();
    match manner {
        None => Part::BuiltIn(kind, options),
        Some(manner) => Part::Own(kind, options, manner),
    }
}

fn table_options(table: &Table) -> Options {
    let options = table.queue.options().with("byFunction", table.by_function);
    match table.cap {
        Some((max, evicts)) => {
            options.with("keys.max", max).with("keys.whenFull", if evicts { "evict" } else { "deny" })
        }
        None => options,
    }
}

impl<'a> World<'a> {
    fn new(plan: &'a Plan) -> Self {
        let (mut host, mut limiters) = (Host::default(), Vec::<(LimiterId, BTreeSet<usize>)>::new());
        host.shuffle = plan.shuffle;
        for (index, member) in plan.members.iter().enumerate() {
            let mut reached = BTreeSet::from([index]);
            let id = match member {
                Member::BuiltIn(spec) => host.add(part(spec, None)),
                Member::Own(spec, manner) => host.add(part(spec, Some(*manner))),
                Member::Breaker => host.add(Part::BuiltIn(
                    Kind::CircuitBreaker,
                    Options::new().with("failures", 1).with("cooldown", "1s"),
                )),
                Member::Table(table) => {
                    let mut parts: Vec<_> =
                        table.parts.iter().map(|(spec, manner)| part(spec, *manner)).collect();
                    if let Some((id, members)) =
                        table.shared.and_then(|pick| limiters.get(pick % index.max(1)))
                    {
                        parts.push(Part::Shared(*id));
                        reached.extend(members);
                    }
                    host.partitioned(table_options(table), move |_| parts.clone())
                }
            };
            limiters.push((id, reached));
        }
        for (picks, queue) in &plan.chains {
            let picked: Vec<_> = picks.iter().map(|pick| limiters[pick % limiters.len()].clone()).collect();
            match host.chain(&picked.iter().map(|&(id, _)| id).collect::<Vec<_>>(), queue.options()) {
                Ok(id) => limiters.push((id, picked.into_iter().flat_map(|(_, members)| members).collect())),
                Err(error) => assert!(error.message().contains("conflict"), "{error}"),
            }
        }
        Self { plan, host, limiters, closed: BTreeSet::new() }
    }

    fn step(&mut self, verb: &Verb, pick: usize, key: usize) {
        // Chains are where members meet, so they get most of the calls.
        let (members, all) = (self.plan.members.len(), self.limiters.len());
        let at = if pick < 40 && all > members { members + pick % (all - members) } else { pick % all };
        let at = if self.closed.contains(&at) { pick % members } else { at };
        let (id, text) = (self.limiters[at].0, KEYS[key]);
        let given = self.reads_key(at, key).then_some(text);
        let key = given.map_or(Key::None, Key::One);
        let key_if = |has_key| if has_key { key } else { Key::None };
        let host = &mut self.host;
        let controlled = match *verb {
            Verb::Ask(Ask { mode, cost, priority, timeout, work, ending }) => {
                host.start(Job { mode, cost, priority, timeout, work, ending, ..Job::new(id, given) });
                return;
            }
            Verb::Act(steps) => return (0..steps).for_each(|_| _ = host.act()),
            Verb::Advance(span) => {
                host.run_until(host.now + span);
                return self.check_nobody_oversleeps();
            }
            Verb::Cancel if host.calls.is_empty() => return,
            Verb::Cancel => return host.cancel(host.calls.len() - 1 - pick % host.calls.len().min(6)),
            Verb::Read => return self.read(&Job::new(id, given)),
            Verb::WatchIdle => return host.watch_idle(id),
            Verb::Pause(span, has_key) => {
                host.supplying(text, |engine, now| engine.pause(id, span, key_if(has_key), now))
            }
            Verb::Resume(has_key) => host.supplying(text, |engine, _| engine.resume(id, key_if(has_key))),
            Verb::Delete => {
                let mut tables =
                    (0..members).filter(|&it| matches!(self.plan.members[it], Member::Table(_))).cycle();
                return tables
                    .nth(pick)
                    .into_iter()
                    .for_each(|table| host.delete(self.limiters[table].0, text));
            }
            Verb::Close if at < members => return,
            Verb::Close => {
                self.closed.insert(at);
                return host.engine.close(id, host.now);
            }
        };
        // A table may be full, or only an own member may read the key.
        assert!(
            controlled.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::InvalidRequest),
            "{controlled:?}"
        );
    }

    /// An own member is sometimes given a key, and sometimes not.
    fn reads_key(&self, limiter: usize, key: usize) -> bool {
        self.limiters[limiter].1.iter().any(|&member| match &self.plan.members[member] {
            Member::BuiltIn(spec) => spec.by.is_some(),
            Member::Own(..) => key > 1,
            Member::Breaker => false,
            Member::Table(_) => true,
        })
    }

    fn read(&mut self, job: &Job) {
        let (host, id, request) = (&mut self.host, job.limiter, job.request());
        host.run_until(host.now);
        let before = host.partitions.clone();
        host.supplying(job.key_text(), |engine, now| engine.peek(id, &request, now)).unwrap();
        host.supplying(job.key_text(), |engine, now| engine.statistics(id, request.key, now)).unwrap();
        assert_eq!(host.partitions, before, "a read keeps no partition and drops none");
        if host.engine.idle_at(id, host.now) == Ok(Some(host.now)) {
            let statistics = host.engine.statistics(id, Key::None, host.now).unwrap();
            assert!(
                host.calls.iter().all(|call| call.job.limiter != id || call.answer.is_some()),
                "not idle"
            );
            // What partitions share can be busy with requests that never met the table.
            let shares = |member: &Member| matches!(member, Member::Table(Table { shared: Some(_), .. }));
            assert!(statistics.running == 0 || self.plan.members.iter().any(shares), "not idle");
        }
    }

    /// Unless an own member has yet to answer, some waiter must lack permits, or the first could go ahead.
    fn check_nobody_oversleeps(&mut self) {
        let waiting = || self.host.calls.iter().filter(|call| call.answer.is_none());
        if waiting().next().is_none() || waiting().any(|call| call.is_asking()) {
            return;
        }
        let jobs: Vec<_> = waiting().map(|call| Job { priority: i32::MAX, ..call.job.clone() }).collect();
        let lacks_permits = |job: &Job| {
            let peeked = self
                .host
                .supplying(job.key_text(), |engine, now| engine.peek(job.limiter, &job.request(), now));
            !peeked.unwrap().is_granted()
        };
        assert!(jobs.iter().any(lacks_permits), "these sleep on: {jobs:?}");
    }

    /// The built-in limits that a call meets.
    fn places(&self, job: &Job, key: usize) -> Vec<(Place, &'a Spec)> {
        let (_, members) = self.limiters.iter().find(|(id, _)| *id == job.limiter).unwrap();
        let mut places = Vec::new();
        for &member in members {
            match &self.plan.members[member] {
                Member::BuiltIn(spec) => places.push(((member, None), spec)),
                Member::Table(table) => {
                    let built_in = table.parts.iter().enumerate().filter(|(_, (_, manner))| manner.is_none());
                    places.extend(built_in.map(|(part, (spec, _))| ((member, Some((key, part))), spec)));
                }
                Member::Own(..) | Member::Breaker => {}
            }
        }
        places
    }

    /// The naive model forgets a partition only if it was deleted, or its table may evict.
    fn replay(&self) {
        let mut naive: BTreeMap<Place, NaiveLimit> = BTreeMap::new();
        let index_of = |text: &str| KEYS.iter().position(|&key| key == text).unwrap_or(0);
        for &(now, ref entry) in &self.host.log {
            let call = match *entry {
                Entry::Asked(call) | Entry::Granted(call) | Entry::Ended(call) => call,
                Entry::Dropped(table, ref key) | Entry::Deleted(table, ref key) => {
                    let member = self.host.members.iter().position(|&member| member == table).unwrap();
                    let evicts = matches!(
                        self.plan.members[member],
                        Member::Table(Table { cap: Some((_, true)), .. })
                    );
                    if evicts || matches!(entry, Entry::Deleted(..)) {
                        naive.retain(|&(of, part), _| {
                            of != member || part.is_none_or(|(of, _)| of != index_of(key))
                        });
                    }
                    continue;
                }
            };
            let job = &self.host.calls[call].job;
            for (place, spec) in self.places(job, index_of(job.key_text())) {
                let limit = naive.entry(place).or_insert_with(|| NaiveLimit::new(spec, now));
                let key = spec.by.map_or(0, |_| index_of(job.key_text()));
                if let Entry::Ended(_) = entry {
                    match job.ending {
                        Ending::Settle(real) => limit.settle(key, call, real, now),
                        Ending::Refund => limit.rewrite(call, 0),
                        Ending::Report(_) => {}
                    }
                    limit.release(call, now);
                    continue;
                }
                // A probe reserves nothing, so another may take the permit that it saw.
                assert!(
                    limit.remaining(key, now) >= job.cost,
                    "{entry:?} at {now}, without the permits of {place:?}"
                );
                if let Entry::Granted(_) = entry {
                    limit.charge(key, Some(call), job.cost, now);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn partitions_and_own_members_lose_nobody_and_exceed_no_limit(plan in plan(), closes_early in prop::bool::weighted(0.2)) {
        let mut world = World::new(&plan);
        plan.steps.iter().for_each(|(verb, pick, key)| world.step(verb, *pick, *key));
        if !closes_early {
            world.host.drain();
            for &(id, _) in &world.limiters[..plan.members.len()] {
                let left = world.host.engine.statistics(id, Key::None, world.host.now).unwrap();
                prop_assert_eq!((left.waiting, left.queued, left.running), (0, 0, 0));
            }
        }
        world.host.close_all();
        world.replay();
    }
}
