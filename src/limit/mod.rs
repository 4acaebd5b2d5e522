//! One limit: a policy, with the keys, pauses and claims that belong to it.

mod charging;
mod key_lifetime;
mod obstacles;
mod overrides;
mod pauses;
mod plans;
mod rank;
mod reading;
mod reconfiguring;
mod refusing;
mod saving;
mod wait_queue;

use alloc::{boxed::Box, string::String};

pub(crate) use charging::{Demand, Scope, Stage, charge_chain};
pub(crate) use obstacles::Obstacle;
use overrides::Overrides;
pub use pauses::Ban;
use pauses::Pauses;
pub(crate) use plans::find_zone;
pub(crate) use rank::Rank;
pub(crate) use reconfiguring::Reconfiguration;
use wait_queue::WaitQueue;

use crate::answer::{Reading, Reason};
use crate::collections::{Lines, Paged};
use crate::definition::{Definition, Role};
use crate::error::Result;
use crate::keys::{KeyTable, Row, Sweeper};
use crate::options::Options;
use crate::policy::{HeldMeter, Known, Profile, Stamp, Stored, Usage};
use crate::units::{MAX_PERIOD, MAX_TIME, NEVER, Nanos, time_until};

/// A busy key's grants sweep the table too, at this interval, so it shrinks even if no key is new.
pub(crate) const GRANTS_PER_SWEEP: u64 = 64;

/// What this limit has decided, and who waits on it.
#[derive(Default)]
pub(crate) struct Counts {
    pub succeeded: u64,
    pub failed: u64,
    pub waiting: u64,
    pub queued: u128,
    pub evicted: u64,
    /// Of an outside member: the requests that are being put to it, and those that it has granted.
    pub asking: u32,
    pub granted_outside: u64,
    pub waited: u128,
    pub lag: u128,
}

/// What the rows of a partition table stand for.
#[derive(Default)]
pub(crate) struct Partitions {
    /// The engine's index of each row's limiter.
    pub chains: Paged<u32>,
    /// The rows that have had a request since they were last found idle.
    pub active: Lines,
    /// The tickets through it that have no answer yet, wherever they wait.
    pub unanswered: u32,
    /// The calls that have chosen one of its partitions.
    pub uses: u64,
}

pub(crate) struct Limit {
    pub definition: Definition,
    pub meter: HeldMeter,
    pub profile: Profile,
    pub keys: KeyTable,
    /// A line of waiters for each row.
    pub claims: Lines,
    /// For each key, its waiters' claims on limits that have no keys.
    pub shared_claims: Lines,
    /// For each row of a breaker or a partition table, the waiters that need it, wherever they wait. For each row
    /// of a stored limit, those that are with the store, by rank.
    pub dependents: Lines,
    /// For each row, as a place's turn, the permits kept for requests that an outside member is deciding on.
    reserved: Lines,
    /// The limiters that want its events, or to know when it may be idle.
    pub watchers: Lines,
    pub partitions: Option<Box<Partitions>>,
    pub queue: WaitQueue,
    pub pauses: Pauses,
    overrides: Option<Box<Overrides>>,
    /// Whether all keys go by the definition's numbers, and a refusal is just that.
    pub is_plain: bool,
    /// Of a stored limit: whether it has a calendar, or any key has had numbers of its own.
    pub has_known_plans: bool,
    /// Whether a key has had another period than the definition's.
    pub has_other_periods: bool,
    pub counts: Counts,
    /// The latest time seen, at which a clock that steps back is held.
    pub latest: Nanos,
    /// How many limiters have it as a member.
    pub users: u32,
    /// How many of those are partitions in a table.
    pub partition_users: u32,
    /// A hash of the first partition that had it, and whether it has since been in another.
    pub first_partition: Option<u64>,
    pub is_shared: bool,
    /// Of an outside member, how long an answer takes when it does not wait.
    pub round_trip: Option<Nanos>,
    /// Set in a shared limiter's members and in its own limit: the engine's index of their tie to the store.
    pub link: Option<u32>,
    /// The policy's time, where only `replenish` moves it.
    manual_time: Option<Nanos>,
    started: bool,
    pub sweeper: Sweeper,
}

impl Limit {
    pub fn new(role: Role, options: Options) -> Result<Self> {
        let (definition, meter) = Definition::read(role, options)?;
        let mut meter = HeldMeter::from(meter);
        if meter.numbers().is_some_and(|numbers| numbers.calendar.is_some()) {
            meter.make_planned();
        }
        Ok(Self {
            profile: meter.profile(),
            is_plain: definition.is_plain() && meter.planned().is_none(),
            meter,
            overrides: None,
            has_known_plans: false,
            has_other_periods: false,
            keys: KeyTable::default(),
            claims: Lines::default(),
            shared_claims: Lines::default(),
            dependents: Lines::default(),
            reserved: Lines::default(),
            watchers: Lines::default(),
            partitions: (role == Role::Partitions).then(Box::default),
            queue: WaitQueue::new(definition.queue),
            pauses: Pauses::default(),
            counts: Counts::default(),
            latest: 0,
            users: 0,
            partition_users: 0,
            first_partition: None,
            is_shared: false,
            round_trip: None,
            link: None,
            manual_time: definition.manual.then_some(0),
            started: false,
            sweeper: Sweeper::default(),
            definition,
        })
    }

    #[inline(always)]
    pub fn is_keyed(&self) -> bool {
        self.definition.by.is_some()
    }

    /// Whether it has a policy that is charged.
    #[inline(always)]
    pub fn is_metered(&self) -> bool {
        matches!(self.definition.role, Role::Member(_))
    }

    /// Whether it is not one of a chain's own limits, which hold the chain's pauses and queue.
    pub fn is_member(&self) -> bool {
        !matches!(self.definition.role, Role::Chain | Role::KeyPauses)
    }

    /// Whether every waiter that goes through it counts against its queue, and not only those that it holds up.
    pub fn has_all_waiters(&self) -> bool {
        matches!(self.definition.role, Role::Chain | Role::Partitions)
    }

    pub fn is_table(&self) -> bool {
        self.definition.role == Role::Partitions
    }

    pub fn is_outside(&self) -> bool {
        self.definition.role == Role::Outside
    }

    /// Whether it is a member whose usage is in a store.
    pub fn is_stored(&self) -> bool {
        self.link.is_some() && self.is_metered()
    }

    /// Whether it is a shared limiter's own limit.
    pub fn is_gate(&self) -> bool {
        self.link.is_some() && !self.is_metered()
    }

    /// What is known of a key whose usage is in a store.
    pub fn known(&self, row: Row) -> Option<&Known> {
        self.meter.state_of::<Stored>(row)
    }

    /// A row's key in its stored form; empty if the limit has no keys.
    pub fn key_at(&self, row: Row) -> String {
        if self.is_keyed() { self.keys.key(row) } else { String::new() }
    }

    pub fn is_breaker(&self) -> bool {
        self.profile.refusal == Reason::CircuitOpen
    }

    /// The row of a key in its stored form.
    #[inline]
    pub fn find(&self, key: &str) -> Row {
        if self.is_keyed() { self.keys.find(key) } else { 0 }
    }

    /// Every row that has a state.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.keys.rows().chain((!self.is_keyed()).then_some(0))
    }

    /// The time that the policy goes by.
    #[inline(always)]
    pub fn policy_time(&self, now: Nanos) -> Nanos {
        self.manual_time.unwrap_or(now)
    }

    /// Turns an instant of the policy's into one of the clock's.
    #[inline(always)]
    pub fn clock_time(&self, instant: Nanos) -> Nanos {
        match self.manual_time {
            None => instant,
            Some(time) if instant <= time => 0,
            Some(_) => NEVER,
        }
    }

    /// Notes the time of a change, and returns the stamp for the policy.
    #[inline(always)]
    pub fn touch(&mut self, now: Nanos, serial: u64) -> Stamp {
        self.latest = self.latest.max(now);
        let stamp = Stamp { now: self.policy_time(self.latest), serial };
        if !self.started {
            self.started = true;
            self.meter.start(stamp);
        }
        stamp
    }

    #[inline]
    pub fn usage(&self, row: Row, now: Nanos) -> Usage {
        self.within_ration(self.meter.usage(row, self.policy_time(now)), row, 0, now)
    }

    /// The policy's usage, with no more left than the row's ration has after `cost`.
    #[inline]
    pub fn within_ration(&self, usage: Usage, row: Row, cost: u64, now: Nanos) -> Usage {
        Usage {
            remaining: usage.remaining.min(self.pauses.allowance(row, now).saturating_sub(cost)),
            ..usage
        }
    }

    #[inline(always)]
    pub fn reading(&self, usage: Usage, now: Nanos) -> Reading {
        Reading {
            limit: usage.limit,
            remaining: usage.remaining,
            reset: time_until(self.clock_time(usage.fresh_at), now),
            used: usage.used,
            would_deny: false,
            has_other_periods: self.has_other_periods,
        }
    }

    #[inline(always)]
    pub fn count_grant(&mut self, waited: Nanos, lag: Nanos, now: Nanos) {
        self.counts.succeeded += 1;
        if waited > 0 || lag > 0 {
            self.counts.waited += u128::from(waited);
            self.counts.lag += u128::from(lag);
        }
        if self.counts.succeeded.is_multiple_of(GRANTS_PER_SWEEP) {
            self.sweep(now);
        }
    }

    /// Moves a manual limit on by one step. Returns whether it is one.
    pub fn replenish(&mut self, now: Nanos, serial: u64) -> bool {
        let Some(mut time) = self.manual_time else { return false };
        let stamp = self.touch(now, serial);
        if self.meter.step(time) > MAX_TIME {
            let earlier = self.profile.period.map_or(MAX_PERIOD, |period| time % period);
            self.move_states(time, Stamp { now: earlier, ..stamp });
            time = earlier;
        }
        self.manual_time = Some(self.meter.step(time));
        true
    }

    /// Forgets all usage and pauses, and the held time.
    pub fn reset(&mut self) {
        self.forget_keys(|meter, row| meter.forget(row));
        self.latest = 0;
        // A bucket with `initial` starts low again. It has no keys, so a new meter loses nothing.
        if self.definition.has_initial()
            && let Ok((_, meter)) = Definition::read(self.definition.role, self.definition.options.clone())
        {
            self.restart(meter);
        }
    }
}
