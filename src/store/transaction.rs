//! Limits whose state the host keeps, in one record for each key of each limit.

use alloc::vec::Vec;
use core::ops::{Index, IndexMut};

use super::record::Record;
use crate::answer::{Answer, Reading, Reason};
use crate::error::{Result, error};
use crate::limit::{Demand, Limit, Rank, Scope, charge_chain};
use crate::options::Options;
use crate::policy::{Kind, Stamp};
use crate::units::{MAX_COUNT, MAX_PERIOD, MAX_TIME, Nanos, time_until};

/// One operation on records that the host keeps, in a database for instance.
///
/// The host adds the record of each limit that a call concerns, acts, and writes back those that
/// changed, all atomically. To peek, it decides and writes nothing. Nothing stays in memory, and
/// a grant can be settled or released by any later transaction. Each act does what the call of the same
/// name does in an [`Engine`](crate::Engine).
///
/// ```
/// use paceline::{Kind, Options, Transaction};
///
/// const SECOND: u64 = 1_000_000_000;
/// let options = Options::new().with("limit", 1).with("per", "10s");
///
/// let mut first = Transaction::new(0, 0);
/// first.add(Kind::TokenBucket, &options, None, Some(1))?;
/// assert!(first.decide().is_some());
/// let record = first.saved(0).unwrap();
///
/// let mut second = Transaction::new(7 * SECOND, first.serial());
/// second.add(Kind::TokenBucket, &options, Some(&record.bytes), Some(1))?;
/// assert!(second.decide().is_none());
/// assert_eq!(second.position(0).unwrap().wait, Some(3 * SECOND));
/// # Ok::<(), paceline::Error>(())
/// ```
pub struct Transaction {
    records: Vec<Record>,
    stamp: Stamp,
}

/// Where one limit of a [`Transaction`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// What it has left.
    pub reading: Reading,
    /// The time until it can admit its cost, unless it never can.
    pub wait: Option<Nanos>,
    /// Why it cannot now, if it cannot.
    pub reason: Option<Reason>,
}

/// A record to write back.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SavedRecord {
    /// Versioned and checksummed.
    pub bytes: Vec<u8>,
    /// When it can be deleted, if ever.
    pub expires: Option<Nanos>,
}

impl Transaction {
    /// `last_serial` is the [`serial`](Self::serial) of the transaction before, or 0. It matters only where
    /// records were deleted early and the clock has not moved since.
    pub fn new(now: Nanos, last_serial: u64) -> Self {
        let now = now.min(MAX_TIME);
        Self { records: Vec::new(), stamp: Stamp { now, serial: now.max(last_serial.min(MAX_TIME) + 1) } }
    }

    /// Adds a limit, with its record if it has one. Usage saved under other numbers is converted as by
    /// `reconfigure`. `cost` is what the request costs it, or was charged; `None` passes it by.
    pub fn add(
        &mut self,
        kind: Kind,
        options: &Options,
        saved: Option<&[u8]>,
        cost: Option<u64>,
    ) -> Result<()> {
        let mut record = Record::open(kind, options, saved, &mut self.stamp)?;
        record.cost = cost.map(|cost| cost.min(MAX_COUNT + 1));
        self.records.push(record);
        Ok(())
    }

    /// Orders it among transactions, and names its grant.
    pub fn serial(&self) -> u64 {
        self.stamp.serial
    }

    /// Charges every limit or none. Returns the grant's serial if it charged.
    pub fn decide(&mut self) -> Option<u64> {
        if (0..self.records.len()).any(|at| self.position(at).is_some_and(|it| it.reason.is_some())) {
            return None;
        }
        let demand = |(at, record): (u32, &Record)| Demand::new(at, 0, record.cost, Scope::Everyone);
        let demands: Vec<Demand> = (0..).zip(&self.records).map(demand).collect();
        let Stamp { now, serial } = self.stamp;
        charge_chain(&mut Limits(&mut self.records), &demands, (serial, 0), now, &mut Answer::default());
        self.change(&|_, cost, _| cost > 0);
        Some(self.stamp.serial)
    }

    /// Where the limit added at this place stands. One that is passed by is held up only by a pause.
    pub fn position(&self, at: usize) -> Option<Position> {
        let (Record { limit, cost, .. }, now) = (self.records.get(at)?, self.stamp.now);
        let obstacle = match *cost {
            Some(cost) => {
                limit.obstacle(0, cost, Rank::FIRST, now).map(|obstacle| (obstacle.until, obstacle.reason))
            }
            None => Some((limit.pauses.of_key(0), Reason::Paused)).filter(|&(until, _)| until > now),
        };
        Some(Position {
            reading: limit.reading(limit.usage(0, now), now),
            wait: time_until(obstacle.map_or(0, |(until, _)| until), now),
            reason: obstacle.map(|(_, reason)| reason),
        })
    }

    /// The record of the limit added at this place, if it has changed.
    pub fn saved(&self, at: usize) -> Option<SavedRecord> {
        self.records.get(at)?.save(self.stamp)
    }

    /// Replaces what a grant charged one limit with the real cost.
    pub fn settle(&mut self, at: usize, grant: u64, real: u64) {
        self.change_one(at, &|limit, charged, stamp| {
            let real = real.min(MAX_COUNT);
            if real > charged {
                limit.meter.debit(0, real - charged, grant, stamp);
            } else {
                limit.meter.refund(0, charged - real, grant, stamp.now);
            }
            real != charged && limit.profile.period.is_some()
        });
    }

    /// Undoes a grant, and releases it.
    pub fn refund(&mut self, grant: u64) {
        self.change(&|limit, charged, stamp| {
            limit.meter.refund(0, charged, grant, stamp.now);
            charged > 0
        });
        self.release(grant);
    }

    /// Hands back what a grant holds.
    pub fn release(&mut self, grant: u64) {
        self.change(&|limit, charged, stamp| {
            limit.meter.release(0, grant, stamp.now);
            charged > 0 && limit.profile.holds
        });
    }

    /// Restarts the expiry of all that a grant holds. If it returns false, some of that is gone, and the
    /// host writes nothing back.
    pub fn renew(&mut self, grant: u64) -> bool {
        let grant = Stamp { serial: grant, ..self.stamp };
        let mut holders = self.records.iter_mut().filter(|it| it.limit.profile.holds && it.cost > Some(0));
        holders.all(|record| {
            record.is_changed = true;
            record.limit.meter.renew(0, grant)
        })
    }

    /// Holds every record's key for `duration`.
    pub fn pause(&mut self, duration: Nanos) -> Result<()> {
        if duration > MAX_PERIOD {
            return Err(error!(InvalidRequest, "the duration of a pause must be at most 100 years"));
        }
        self.change(&|limit, _, stamp| {
            limit.pauses.pause_key(0, stamp.now + duration);
            duration > 0
        });
        Ok(())
    }

    /// Ends every record's pause.
    pub fn resume(&mut self) {
        self.change(&|limit, _, _| {
            limit.pauses.resume_key(0);
            true
        });
    }

    /// Forgets every record's usage. Pauses stay.
    pub fn reset(&mut self) {
        self.change(&|limit, _, _| {
            limit.meter.forget(0);
            true
        });
    }

    /// Gives permits to every rate limit, or takes them.
    pub fn adjust(&mut self, delta: i64) {
        let permits = delta.unsigned_abs().min(MAX_COUNT);
        self.change(&|limit, _, stamp| {
            match delta {
                ..0 => limit.meter.debit(0, permits, 0, stamp),
                0 => return false,
                _ => limit.meter.give(0, permits, stamp),
            }
            limit.profile.period.is_some()
        });
    }

    /// Takes permits from one rate limit until at most `remaining` are left, as `sync` does.
    pub fn drain(&mut self, at: usize, remaining: u64) {
        self.change_one(at, &|limit, _, stamp| {
            let excess = limit.meter.usage(0, stamp.now).remaining.saturating_sub(remaining);
            if excess > 0 {
                limit.meter.debit(0, excess, 0, stamp);
            }
            excess > 0
        });
    }

    /// Holds one rate limit to `remaining` for `duration` if it has more left, as `sync` does where a
    /// drain would last too long.
    pub fn hold(&mut self, at: usize, remaining: u64, duration: Nanos) {
        self.change_one(at, &|limit, _, stamp| {
            let has_more = limit.usage(0, stamp.now).remaining > remaining;
            if has_more {
                limit.pauses.tighten_ration(0, remaining, stamp.now, duration.min(MAX_PERIOD));
            }
            has_more
        });
    }

    /// Lets one limit admit at most `permits` more during the next `duration`, as `sync` does.
    pub fn ration(&mut self, at: usize, permits: u64, duration: Nanos) {
        self.change_one(at, &|limit, _, stamp| {
            limit.pauses.ration(0, permits, stamp.now + duration.min(MAX_PERIOD));
            true
        });
    }

    fn change(&mut self, change: &Change) {
        (0..self.records.len()).for_each(|at| self.change_one(at, change));
    }

    fn change_one(&mut self, at: usize, change: &Change) {
        if let Some(record) = self.records.get_mut(at) {
            record.is_changed |= change(&mut record.limit, record.cost.unwrap_or(0), self.stamp);
        }
    }
}

/// Acts on a limit, given its cost. Returns whether that may have changed it.
type Change<'a> = dyn Fn(&mut Limit, u64, Stamp) -> bool + 'a;

/// The records, as the limits of a chain.
struct Limits<'a>(&'a mut [Record]);

impl Index<u32> for Limits<'_> {
    type Output = Limit;

    fn index(&self, at: u32) -> &Limit {
        &self.0[at as usize].limit
    }
}

impl IndexMut<u32> for Limits<'_> {
    fn index_mut(&mut self, at: u32) -> &mut Limit {
        &mut self.0[at as usize].limit
    }
}
