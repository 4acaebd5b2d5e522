//! The sliding log, and the segmented window: a log that dates each charge from its segment's start.

use super::log::Log;
use super::{Policy, Profile, Stamp};
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::options::OptionReader;
use crate::plan::Numbers;
use crate::units::{Nanos, div_up, saturate, wide};

const MAX_SEGMENTS: u64 = 1_000_000;

pub(super) struct SlidingLog {
    limit: u64,
    per: Nanos,
    segments: Option<u64>,
    /// The period as it was given, which a manual window does not go by.
    stated_per: Nanos,
    is_manual: bool,
}

impl SlidingLog {
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        let (limit, per) = (options.required_count("limit")?, options.required_period("per")?);
        Ok(Self { limit, per, segments: None, stated_per: per, is_manual: false })
    }

    pub fn read_segmented(options: &mut OptionReader) -> Result<Self> {
        let log = Self::read(options)?;
        let segments = options.whole("segments", 1..=MAX_SEGMENTS)?.unwrap_or(10);
        // Manual segments are all one tick long, so that a snapshot fits whichever one is current.
        let is_manual = options.is_manual()?;
        let per = if is_manual { segments } else { log.per };
        Ok(Self { segments: Some(segments), per, is_manual, ..log })
    }

    /// The start of the segment that lies `ahead` after the one that holds `instant`.
    /// In a plain log, every nanosecond is a segment.
    fn segment_start(&self, instant: Nanos, ahead: u64) -> Nanos {
        let Some(segments) = self.segments else { return instant.saturating_add(ahead) };
        let index = wide(instant, segments) / u128::from(self.per) + u128::from(ahead);
        div_up(index * u128::from(self.per), segments)
    }

    fn expiry(&self, charged_at: Nanos) -> Nanos {
        saturate(u128::from(self.segment_start(charged_at, 0)) + u128::from(self.per))
    }
}

impl Policy for SlidingLog {
    type State = Log;

    fn profile(&self) -> Profile {
        let rule = if self.segments.is_some() { "segmented-window" } else { "sliding-log" };
        Profile::new(rule, self.limit, Some(self.stated_per))
    }

    fn ready_at(&self, log: &Log, cost: u64, _now: Nanos) -> Nanos {
        log.down_to(self.limit - cost)
    }

    fn charge(&mut self, log: &mut Log, cost: u64, stamp: Stamp) {
        log.drop_expired(stamp.now);
        log.push_merging(cost, self.expiry(stamp.now), stamp.serial);
    }

    fn reserves_until(&self, _log: &Log, _now: Nanos) -> Nanos {
        Nanos::MAX
    }

    fn reserve(&mut self, log: &mut Log, cost: u64, turn: Nanos, stamp: Stamp) {
        log.drop_expired(stamp.now);
        log.push_merging(cost, self.expiry(turn), stamp.serial);
    }

    fn remaining(&self, log: &Log, now: Nanos) -> u64 {
        self.limit.saturating_sub(log.live(now))
    }

    fn fresh_at(&self, log: &Log, _now: Nanos) -> Nanos {
        log.down_to(0)
    }

    fn fresh_after(&self, _log: &Log, _cost: u64, now: Nanos) -> Nanos {
        self.expiry(now)
    }

    fn refund(&mut self, log: &mut Log, permits: u64, grant: u64, _now: Nanos) {
        log.refund_merged(permits, grant);
    }

    fn give(&mut self, log: &mut Log, permits: u64, stamp: Stamp) {
        log.give(permits, stamp);
    }

    fn retune(&mut self, new: Self, logs: &mut dyn Iterator<Item = &mut Log>, Stamp { now, .. }: Stamp) {
        // Only the segment of a charge is known, so assume that it came as late as it could.
        let latest_charge =
            |expires: Nanos| (self.segment_start(expires.saturating_sub(self.per), 1) - 1).min(now);
        for log in logs.filter(|_| (new.per, new.segments) != (self.per, self.segments)) {
            log.reschedule(now, &|expires| new.expiry(latest_charge(expires)));
        }
        *self = new;
    }

    fn used(&self, log: &Log, remaining: u64, now: Nanos) -> u64 {
        if remaining > 0 { self.limit - remaining } else { log.live(now) }
    }

    fn numbers(&self) -> Option<Numbers> {
        Some(Numbers::new(self.limit, self.stated_per))
    }

    fn set_numbers(&mut self, numbers: &Numbers) {
        self.limit = numbers.limit;
        if numbers.per != self.stated_per && !self.is_manual {
            (self.per, self.stated_per) = (numbers.per, numbers.per);
        }
    }

    fn blank(&self) -> Option<Self> {
        Some(Self { ..*self })
    }

    fn save(&self, log: &Log, now: Nanos, out: &mut Writer) {
        log.save(now, out);
    }

    fn load(&mut self, log: &mut Log, then: Stamp, input: &mut Reader) -> Result<()> {
        *log = Log::load(then, input)?;
        Ok(())
    }

    fn step(&self, now: Nanos) -> Nanos {
        self.segment_start(now, if self.segments.is_some() { 1 } else { self.per })
    }
}
