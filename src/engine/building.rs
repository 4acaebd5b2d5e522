//! Making, describing and closing limiters. Making one needs no clock.

use alloc::{string::String, vec, vec::Vec};

use super::Chain;
use super::{Engine, LimiterId, MemberId};
use crate::collections::{Lines, memory};
use crate::definition::{BucketOptions, Counting, DUAL_UNITS, Order, Role};
use crate::error::{Result, error};
use crate::limit::Limit;
use crate::options::Options;
use crate::parse::same_name;
use crate::policy::Kind;
use crate::units::Nanos;

/// The most limits in a chain, counting those by which nested chains keep their own pauses.
const MAX_LIMITS: usize = 256;

/// What a member of a limiter is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Its id.
    pub id: MemberId,
    /// Its name, or else the limiter's.
    pub name: Option<String>,
    /// The key that it reads.
    pub by: Option<String>,
    /// The cost that it reads.
    pub unit: Option<String>,
    /// Its configured limit.
    pub limit: u64,
    /// The period of that limit, if it has one.
    pub period: Option<Nanos>,
    /// Whether a grant holds something of it until released.
    pub holds: bool,
}

impl Engine {
    /// Builds a limiter.
    pub fn create(&mut self, kind: Kind, options: Options) -> Result<LimiterId> {
        if kind == Kind::DualBucket {
            return self.create_buckets(&options, &DUAL_UNITS);
        }
        self.check_memory()?;
        let limit = Limit::new(Role::Member(kind), options)?;
        let limit = self.limits.insert(limit).index;
        Ok(self.register(vec![limit], 1, 0))
    }

    /// Builds a limiter that charges all of `members` or none. Its options are `name` and `queue`.
    ///
    /// The members stay usable, alone and in other chains, and closing them does not affect it.
    pub fn chain(&mut self, members: &[LimiterId], options: Options) -> Result<LimiterId> {
        self.check_memory()?;
        let mut limits: Vec<u32> = Vec::new();
        for gates in [false, true] {
            for &member in members {
                for &limit in &self.chain_of(member)?.limits {
                    if self.limits[limit].is_gate() == gates && !limits.contains(&limit) {
                        limits.push(limit);
                    }
                }
                if limits.len() > MAX_LIMITS {
                    return Err(error!(
                        InvalidOption,
                        "the chain is too large: the most is {MAX_LIMITS} members and nested chains"
                    ));
                }
            }
        }
        let member_count = limits.iter().filter(|&&limit| !self.limits[limit].is_gate()).count();
        if member_count == 0 {
            return Err(error!(InvalidOption, "a chain needs at least one member"));
        }
        let mut gates = vec![self.chain_gate(members, options)?];
        for by in limits.iter().filter_map(|&limit| self.limits[limit].definition.by.as_deref()) {
            if !gates
                .iter()
                .filter_map(|gate| gate.definition.by.as_deref())
                .any(|known| same_name(known, by))
            {
                gates.push(Limit::new(Role::KeyPauses, Options::new().with("by", by))?);
            }
        }
        let own_from = limits.len();
        limits.extend(gates.into_iter().map(|gate| self.limits.insert(gate).index));
        Ok(self.register(limits, member_count, own_from))
    }

    /// Says that these members of a new chain serve one partition of the requests. As with a key, a
    /// waiter that they hold up then delays no one on the other members.
    #[doc(hidden)]
    pub fn set_partitions(&mut self, limiter: LimiterId, partitions: &[LimiterId]) -> Result<()> {
        self.chain_of(limiter)?;
        for &partition in partitions {
            let limits = self.chain_of(partition)?.limits.clone();
            self.chains[limiter.0.index].partition_limits.extend_from_slice(&limits);
        }
        Ok(())
    }

    /// A new limiter for the member with this name, or else with this unit. It shares the member's state.
    pub fn member(&mut self, limiter: LimiterId, name: &str) -> Result<Option<LimiterId>> {
        self.check_memory()?;
        let members = self.chain_of(limiter)?.members();
        let find = |label: fn(&Limit) -> Option<&str>| {
            members
                .iter()
                .copied()
                .find(|&member| label(&self.limits[member]).is_some_and(|label| same_name(label, name)))
        };
        let found = find(|limit| limit.definition.name.as_deref())
            .or_else(|| find(|limit| limit.definition.unit.as_deref()));
        Ok(found.map(|member| self.register(vec![member], 1, 0)))
    }

    /// The limiter's own name.
    pub fn name(&self, limiter: LimiterId) -> Result<Option<&str>> {
        Ok(self.limits[self.chain_of(limiter)?.home()].definition.name.as_deref())
    }

    /// The limiter's members, flattened. A lone limiter is its own one member.
    pub fn members(&self, limiter: LimiterId) -> Result<Vec<Member>> {
        let own_name = self.name(limiter)?;
        let describe = |&member: &u32| {
            let Limit { definition, profile, .. } = &self.limits[member];
            Member {
                id: MemberId(self.limits.handle(member)),
                name: definition.name.as_deref().or(own_name).map(String::from),
                by: definition.by.clone(),
                unit: definition.unit.clone(),
                limit: profile.limit,
                period: profile.period,
                holds: profile.holds,
            }
        };
        Ok(self.chain_of(limiter)?.members().iter().map(describe).collect())
    }

    /// Abandons the limiter's waiters, and frees what no other limiter uses. Closing twice is harmless.
    pub fn close(&mut self, limiter: LimiterId, now: Nanos) {
        if self.chain_of(limiter).is_err() {
            return;
        }
        self.abandon_waiters(limiter.0.index, now);
        self.watched.retain(|&watched| watched != limiter);
        for limit in self.chains.remove(limiter.0.index).into_iter().flat_map(|chain| chain.limits) {
            self.limits[limit].users -= 1;
            if self.limits[limit].users == 0 {
                self.limits.remove(limit);
            }
        }
    }

    fn check_memory(&self) -> Result<()> {
        memory::require(memory::can_add_to(self.chains.len().into()))
    }

    /// Builds a chain with a token bucket for each unit.
    pub(crate) fn create_buckets(
        &mut self,
        options: &Options,
        units: &[(&'static str, Option<u64>)],
    ) -> Result<LimiterId> {
        let BucketOptions { buckets, chain } = BucketOptions::to_build(options, units)?;
        let mut members = Vec::new();
        let built = buckets
            .into_iter()
            .try_for_each(|bucket| self.create(Kind::TokenBucket, bucket).map(|member| members.push(member)))
            .and_then(|()| self.chain(&members, chain));
        members.into_iter().for_each(|member| self.close(member, 0));
        let units = units.iter().map(|&(unit, _)| unit).collect();
        built.inspect(|built| self.chains[built.0.index].bucket_units = units)
    }

    /// The gate with a new chain's own options, and with the queue order that its members agree on.
    fn chain_gate(&self, members: &[LimiterId], options: Options) -> Result<Limit> {
        let own = Limit::new(Role::Chain, options.clone())?.definition.queue;
        let rules =
            || members.iter().map(|member| self.limits[self.chains[member.0.index].home()].definition.queue);
        let deciding = rules()
            .filter(|rules| rules.order_is_stated || !own.order_is_stated)
            .chain(own.order_is_stated.then_some(own));
        let (oldest_first, newest_first) = deciding.fold((false, false), |(oldest, newest), rules| {
            (oldest || rules.order == Order::OldestFirst, newest || rules.order == Order::NewestFirst)
        });
        let fair = own.fair || rules().any(|rules| rules.fair);
        if newest_first && (oldest_first || fair) {
            return Err(error!(
                InvalidOption,
                "the members' queue orders conflict: one is newest-first, and another is oldest-first or fair"
            ));
        }
        let options = options.with("queue.fair", fair);
        Limit::new(
            Role::Chain,
            if newest_first { options.with("queue.order", "newest-first") } else { options },
        )
    }

    fn register(&mut self, limits: Vec<u32>, member_count: usize, own_from: usize) -> LimiterId {
        for &limit in &limits {
            self.limits[limit].users += 1;
        }
        let members = || limits[..member_count].iter().map(|&member| &self.limits[member]);
        let any_counts = |counting| members().any(|member| member.definition.counting == counting);
        let queue = self.limits[limits[own_from]].definition.queue;
        LimiterId(self.chains.insert(Chain {
            member_count,
            own_from,
            bucket_units: Default::default(),
            partition_limits: Vec::new(),
            order: queue.order,
            fair: queue.fair,
            turns: Lines::default(),
            tickets: 0,
            reads_keys: members().any(Limit::is_keyed),
            mixes_units: any_counts(Counting::Permits) && any_counts(Counting::Other),
            limits,
        }))
    }
}
