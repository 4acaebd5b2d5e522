//! Charging a request to all the limits of a chain.

use core::ops::IndexMut;

use super::Limit;
use crate::answer::{Answer, Reading, Status};
use crate::keys::{ABSENT, Row};
use crate::plan::PlanPart;
use crate::units::{MAX_COUNT, Nanos, Stamp};

/// Who shares a row, from the most requests to the fewest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Everyone,
    SeveralPartitions,
    Partition,
    Key,
}

/// How far a request has got, which decides what may keep it from a store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It will not wait, and no remembered denial answers it.
    Reading,
    /// It will not wait.
    Attempting,
    /// It may wait, and has not yet.
    Arriving,
    Queued,
    /// The store has just answered it.
    Refused,
    Granted,
}

impl Stage {
    pub fn may_wait(self) -> bool {
        !matches!(self, Self::Reading | Self::Attempting)
    }
}

/// What one request needs of one limit. In a list, those on metered limits come first.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub limit: u32,
    pub row: Row,
    pub cost: u64,
    pub scope: Scope,
    /// False where the request names other units only.
    pub applies: bool,
    /// Whether the request, as a waiter, has a place in this row's line.
    pub claimed: bool,
    /// Whether the limit is a partition table that has no room for the request's partition.
    pub is_full: bool,
    pub stage: Stage,
    pub plan: PlanPart,
    /// Whether the limit is on a dry run, and so does not speak for the request.
    pub is_dry: bool,
    /// Whether a store has said that this dry run would have refused it.
    pub would_deny: bool,
}

impl Demand {
    #[inline(always)]
    pub fn new(limit: u32, row: Row, cost: Option<u64>, scope: Scope) -> Self {
        Self {
            limit,
            row,
            cost: cost.unwrap_or(0),
            scope,
            applies: cost.is_some(),
            claimed: false,
            is_full: false,
            stage: Stage::Attempting,
            plan: PlanPart::NONE,
            is_dry: false,
            would_deny: false,
        }
    }

    /// Whether it takes permits of a row that exists.
    #[inline(always)]
    pub fn takes_permits(&self) -> bool {
        self.cost > 0 && self.row != ABSENT
    }
}

impl Limit {
    /// Gives or takes permits by hand. Returns how many it has given, or the negative `delta`.
    pub fn adjust(&mut self, row: Row, delta: i64, stamp: Stamp) -> i64 {
        if delta < 0 {
            self.meter.debit(row, delta.unsigned_abs(), 0, stamp);
            return delta;
        } else if row == ABSENT {
            return 0;
        }
        let before = self.meter.usage(row, stamp.now).used;
        self.meter.give(row, delta.unsigned_abs(), stamp);
        before.saturating_sub(self.meter.usage(row, stamp.now).used).min(delta.unsigned_abs()) as i64
    }

    /// Charges a demand that takes nothing, or meets a dry run or a ration. Adds its reading, and returns its lag.
    #[inline(never)]
    fn charge_unusual(&mut self, demand: &Demand, stamp: Stamp, now: Nanos, answer: &mut Answer) -> Nanos {
        if demand.plan != PlanPart::NONE {
            self.keep_calendar(demand.row, now);
        }
        // A waiter can lack a row in a member that was on a dry run when it came.
        let would_deny = self.would_deny(demand, now) || (demand.row == ABSENT && demand.cost > 0);
        let usage = match if would_deny { 0 } else { demand.cost } {
            0 => self.meter.usage(demand.row, stamp.now),
            cost => (*self.meter).charge(demand.row, cost, stamp),
        };
        self.pauses.spend_ration(demand.row, demand.cost, now);
        let usage = self.within_ration(usage, demand.row, 0, now);
        answer.readings.push(Reading { would_deny, ..self.reading(usage, now) });
        usage.lag
    }

    /// Lets the policy make up for a late timer, before a request that has waited is charged.
    pub fn make_up_for_timer(&mut self, demand: &Demand, waited: Nanos, now: Nanos) {
        if self.is_metered() && !self.definition.manual && demand.takes_permits() {
            self.meter.make_up_for_timer(demand.row, demand.cost, waited, now);
        }
    }
}

/// Charges every metered limit of a request that all are ready for, and makes `answer` the grant.
/// Off the fast paths, every chain is charged here: in memory or in a store, at once or after a wait.
pub(crate) fn charge_chain(
    limits: &mut impl IndexMut<u32, Output = Limit>,
    demands: &[Demand],
    (serial, waited): (u64, Nanos),
    now: Nanos,
    answer: &mut Answer,
) {
    answer.begin(Status::Granted, None);
    (answer.serial, answer.waited) = (serial, waited);
    for demand in demands {
        let limit = &mut limits[demand.limit];
        if !limit.is_metered() {
            break;
        }
        let stamp = limit.touch(now, serial);
        let is_usual = demand.takes_permits() && limit.definition.is_enforced && !limit.pauses.has_rations();
        let lag = if is_usual {
            let usage = limit.meter.charge(demand.row, demand.cost, stamp);
            answer.readings.push(limit.reading(usage, now));
            usage.lag
        } else {
            limit.charge_unusual(demand, stamp, now, answer)
        };
        answer.lag = answer.lag.max(lag);
        limit.count_grant(waited, lag, now);
    }
    answer.decide_by_remaining(demands);
}

impl Answer {
    #[inline]
    pub(crate) fn begin(&mut self, status: Status, retry_after: Option<Nanos>) {
        self.readings.clear();
        self.begin_with_readings(status, retry_after);
    }

    /// `begin`, but it leaves the last answer's readings to be overwritten.
    #[inline(always)]
    pub(crate) fn begin_with_readings(&mut self, status: Status, retry_after: Option<Nanos>) {
        self.members.clear();
        self.partitions.clear();
        if self.store.is_some() {
            self.store = None;
        }
        (self.status, self.retry_after, self.refused_by) = (status, retry_after, None);
        (self.waited, self.lag, self.decisive, self.serial) = (0, 0, 0, 0);
    }

    /// Lets the member with the least remaining speak for the whole.
    #[inline]
    pub(crate) fn decide_by_remaining(&mut self, demands: &[Demand]) {
        let mut least = u64::MAX;
        for (index, (reading, demand)) in self.readings.iter().zip(demands).enumerate() {
            // After all others come those that the request passes by, and then dry runs.
            let rank = u64::from(demand.is_dry) << 62
                | u64::from(!demand.applies) << 61
                | reading.remaining.min(MAX_COUNT);
            if rank < least {
                (least, self.decisive) = (rank, index);
            }
        }
    }
}
