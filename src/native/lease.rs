//! A lease that ends itself.

use core::fmt;
use core::mem::{self, ManuallyDrop};
use core::time::Duration;
use std::borrow::Cow;
use std::boxed::Box;

use compact_str::CompactString;

use super::limiter::{Limiter, Shared};
use super::room::Entered;
use crate::answer::{Answer, Outcome, Reading, Reason, Status};
use crate::engine::{self, Engine};
use crate::error::Result;
use crate::policy::Ruling;
use crate::request::{Cost, Key};
use crate::units::Nanos;

/// An answer and, if it is a grant, what the grant holds. Each act works once, and only on a grant.
///
/// Dropping it releases it. Breakers and adaptive limits count that as a failure, as after an early
/// return or a panic, unless it was released or reported first.
///
/// It borrows its limiter, which saves counting a reference; see [`into_owned`](Self::into_owned).
#[must_use = "a lease may be a refusal, and dropping it releases it"]
pub struct Lease<'a>(
    /// Dropped by hand, so that dropping a lease that owns nothing compiles to nothing.
    ManuallyDrop<Option<(Cow<'a, Limiter>, Record)>>,
);

enum Record {
    /// Decided on a loan, so the engine has not heard of it.
    Lane {
        ruling: Ruling,
        serial: u64,
        key: Option<CompactString>,
        is_settled: bool,
    },
    Engine(Box<engine::Lease>),
}

const WHOLE: &str = "a lease is whole until it is consumed";

impl<'a> Lease<'a> {
    #[inline(always)]
    pub(super) fn from_lane(limiter: &'a Limiter, (ruling, serial): (Ruling, u64), key: Key) -> Self {
        let key = match key {
            Key::One(key) if ruling.is_granted => Some(CompactString::new(key)),
            _ => None,
        };
        Self::new(Cow::Borrowed(limiter), Record::Lane { ruling, serial, key, is_settled: false })
    }

    #[inline]
    pub(super) fn from_engine(limiter: &'a Limiter, lease: Box<engine::Lease>) -> Self {
        Self::new(Cow::Borrowed(limiter), Record::Engine(lease))
    }

    #[inline]
    fn new(limiter: Cow<'a, Limiter>, record: Record) -> Self {
        Self(ManuallyDrop::new(Some((limiter, record))))
    }

    /// The same lease, keeping its limiter alive, so that it can move to another task or thread.
    pub fn into_owned(mut self) -> Lease<'static> {
        let (limiter, record) = self.0.take().expect(WHOLE);
        Lease::new(Cow::Owned(limiter.into_owned()), record)
    }

    /// Whether the request may go ahead.
    #[inline]
    pub fn is_granted(&self) -> bool {
        matches!(self.status(), Status::Granted)
    }

    /// How the request ended.
    #[inline]
    pub fn status(&self) -> Status {
        match self.parts().1 {
            Record::Lane { ruling, .. } if ruling.is_granted => Status::Granted,
            Record::Lane { .. } => Status::Denied(Reason::Limited),
            Record::Engine(lease) => lease.status,
        }
    }

    /// Why it was not granted.
    pub fn reason(&self) -> Option<Reason> {
        self.status().reason()
    }

    /// When to retry a denial, if time alone can cure it: exact with no waiter ahead, else a lower bound.
    pub fn retry_after(&self) -> Option<Duration> {
        let hint = match self.parts().1 {
            Record::Lane { ruling, .. } => ruling.retry_after(),
            Record::Engine(lease) => lease.retry_after,
        };
        hint.map(Duration::from_nanos)
    }

    /// Where the decisive member stood: the one with the longest wait on a denial, else the least remaining.
    pub fn reading(&self) -> Reading {
        match self.parts().1 {
            Record::Lane { ruling, .. } => ruling.reading(),
            Record::Engine(lease) => lease.reading(),
        }
    }

    /// The name of the decisive member.
    pub fn name(&self) -> Option<&str> {
        self.parts().0.member_names.get(self.answer().decisive)?.as_deref()
    }

    /// The name and reading of every member.
    pub fn readings(&self) -> impl Iterator<Item = (Option<&str>, Reading)> {
        self.parts().0.member_names.iter().map(Option::as_deref).zip(self.answer().into_owned().readings)
    }

    /// The time spent in the queue.
    pub fn waited(&self) -> Duration {
        Duration::from_nanos(self.answer().waited)
    }

    /// How far behind a pacer's schedule the grant came.
    pub fn lag(&self) -> Duration {
        Duration::from_nanos(self.answer().lag)
    }

    /// All the figures, as the engine spells them.
    pub fn answer(&self) -> Cow<'_, Answer> {
        match self.parts().1 {
            Record::Engine(lease) => Cow::Borrowed(lease),
            Record::Lane { ruling, serial, .. } => Cow::Owned(Answer {
                status: self.status(),
                retry_after: ruling.retry_after(),
                readings: std::vec![ruling.reading()],
                serial: if ruling.is_granted { *serial } else { 0 },
                ..Answer::default()
            }),
        }
    }

    /// Replaces the estimate with the real cost: a number, or a [`Cost`]. It works also after release.
    pub fn settle<'c>(&mut self, real: impl Into<Cost<'c>>) -> Result<()> {
        let (real, (shared, record)) = (real.into(), self.parts_mut());
        let mut room = shared.enter_to_settle();
        let now = room.now();
        match record {
            Record::Engine(lease) => lease.settle(&mut room.engine, real, now),
            Record::Lane { ruling, serial, key, is_settled } => {
                room.engine.check_cost(shared.id, real)?;
                if let Some(bucket) = shared.lane.bucket
                    && ruling.is_granted
                    && !mem::replace(is_settled, true)
                {
                    let key = key.as_deref().map_or(Key::None, Key::One);
                    room.engine.settle_lent((bucket, key), (ruling, *serial), real, now);
                }
                Ok(())
            }
        }
    }

    /// Undoes the whole grant, unless it was settled, and releases.
    pub fn refund(&mut self) {
        if let (shared, Record::Engine(lease)) = self.parts_mut() {
            let mut room = shared.enter_to_settle();
            let now = room.now();
            lease.refund(&mut room.engine, now);
        } else {
            // No limiter refuses a cost of 0.
            _ = self.settle(0);
        }
    }

    /// Hands back concurrency slots, and reports no outcome. Spent rate permits stay spent.
    pub fn release(&mut self) {
        self.end(engine::Lease::release);
    }

    /// Tells breakers and adaptive limits that the work succeeded, and releases.
    pub fn success(&mut self) {
        self.report(Outcome::Success);
    }

    /// Tells breakers and adaptive limits that the work failed, and releases.
    pub fn failure(&mut self) {
        self.report(Outcome::Failure);
    }

    /// Tells breakers and adaptive limits how the work went, and releases.
    pub fn report(&mut self, outcome: Outcome) {
        self.end(|lease, engine, now| lease.report(engine, outcome, now));
    }

    fn end(&mut self, act: impl FnOnce(&mut engine::Lease, &mut Engine, Nanos)) {
        if let (shared, Record::Engine(lease)) = self.parts_mut() {
            shared.end(lease, act);
        }
    }

    #[inline]
    fn parts(&self) -> (&Shared, &Record) {
        self.0.as_ref().map(|(limiter, record)| (&*limiter.0, record)).expect(WHOLE)
    }

    fn parts_mut(&mut self) -> (&Shared, &mut Record) {
        self.0.as_mut().map(|(limiter, record)| (&*limiter.0, record)).expect(WHOLE)
    }
}

impl Drop for Lease<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        match &*self.0 {
            Some((Cow::Borrowed(_), Record::Lane { key, .. }))
                if !key.as_ref().is_some_and(CompactString::is_heap_allocated) => {}
            _ => discard(self.0.take()),
        }
    }
}

#[inline(never)]
fn discard(parts: Option<(Cow<Limiter>, Record)>) {
    if let Some((limiter, Record::Engine(mut lease))) = parts
        && lease.is_granted()
    {
        limiter.0.lane.open();
        if !lease.is_released() {
            limiter.0.end(&mut lease, engine::Lease::discard);
        }
    }
}

impl Shared {
    fn enter_to_settle(&self) -> Entered<'_> {
        let mut room = self.room().enter();
        self.lane.retire(&mut room, self.id);
        room
    }

    fn end(&self, lease: &mut engine::Lease, act: impl FnOnce(&mut engine::Lease, &mut Engine, Nanos)) {
        if !self.follows_leases || !lease.is_granted() {
            return;
        }
        let mut room = self.room().enter();
        let now = room.now();
        act(lease, &mut room.engine, now);
        while let Some(sample) = room.engine.next_sample() {
            if let Some((_, strategy)) = self.strategies.iter().find(|(member, _)| *member == sample.member) {
                room.engine.adapt(&sample, strategy(&sample), now);
            }
        }
    }
}

impl fmt::Debug for Lease<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lease").field(&self.answer()).finish()
    }
}
