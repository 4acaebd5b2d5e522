//! Slots that return on release, or on expiry.

use super::holds::{Holds, RunningLeases};
use super::{Policy, Profile, Running, Stamp};
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::options::OptionReader;
use crate::plan::Numbers;
use crate::units::{NEVER, Nanos};

pub(super) struct Concurrency {
    limit: u64,
    expire_after: Nanos,
    running: RunningLeases,
}

impl Concurrency {
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        Ok(Self {
            limit: options.required_count("limit")?,
            expire_after: options.period("expireAfter")?.unwrap_or(NEVER),
            running: RunningLeases::default(),
        })
    }
}

/// A slot stands for a call in flight whatever the call turns out to cost, so settling leaves it be.
impl Policy for Concurrency {
    type State = Holds;

    fn profile(&self) -> Profile {
        Profile { holds: true, ..Profile::new("concurrency", self.limit, None) }
    }

    fn ready_at(&self, holds: &Holds, cost: u64, now: Nanos) -> Nanos {
        holds.room_at(holds.down_to(self.limit - cost, self.expire_after), self.expire_after, now)
    }

    fn charge(&mut self, holds: &mut Holds, cost: u64, stamp: Stamp) {
        holds.drop_expired(self.expire_after, stamp.now);
        holds.add(cost, stamp);
        self.running.start(self.expire_after, stamp);
    }

    fn remaining(&self, holds: &Holds, now: Nanos) -> u64 {
        self.limit.saturating_sub(holds.live(self.expire_after, now))
    }

    fn fresh_at(&self, holds: &Holds, _now: Nanos) -> Nanos {
        holds.down_to(0, self.expire_after)
    }

    fn fresh_after(&self, _holds: &Holds, _cost: u64, now: Nanos) -> Nanos {
        now.saturating_add(self.expire_after)
    }

    fn refund(&mut self, _holds: &mut Holds, _permits: u64, _grant: u64, _now: Nanos) {}

    fn debit(&mut self, _holds: &mut Holds, _permits: u64, _grant: u64, _stamp: Stamp) {}

    fn give(&mut self, _holds: &mut Holds, _permits: u64, _stamp: Stamp) {}

    fn retune(&mut self, new: Self, states: &mut dyn Iterator<Item = &mut Holds>, stamp: Stamp) {
        // A longer lifetime must not revive what has expired.
        states.for_each(|holds| holds.drop_expired(self.expire_after, stamp.now));
        self.running.drop_expired(self.expire_after, stamp.now);
        (self.limit, self.expire_after) = (new.limit, new.expire_after);
    }

    fn used(&self, holds: &Holds, remaining: u64, now: Nanos) -> u64 {
        if remaining > 0 { self.limit - remaining } else { holds.live(self.expire_after, now) }
    }

    fn numbers(&self) -> Option<Numbers> {
        Some(Numbers::new(self.limit, 0))
    }

    fn set_numbers(&mut self, numbers: &Numbers) {
        self.limit = numbers.limit;
    }

    fn blank(&self) -> Option<Self> {
        Some(Self { running: RunningLeases::default(), ..*self })
    }

    fn save(&self, holds: &Holds, now: Nanos, out: &mut Writer) {
        holds.save(self.expire_after, now, out);
    }

    fn load(&mut self, holds: &mut Holds, then: Stamp, input: &mut Reader) -> Result<()> {
        holds.load(self.expire_after, then, input)
    }

    fn soonest(&self, _holds: &Holds, _cost: u64, now: Nanos) -> Nanos {
        now
    }

    fn release(&mut self, holds: &mut Holds, grant: u64, _now: Nanos) {
        holds.release(grant);
        self.running.end(grant);
    }

    fn renew(&mut self, holds: &mut Holds, grant: Stamp) -> bool {
        holds.drop_expired(self.expire_after, grant.now);
        holds.renew(grant)
    }

    fn date_back(&mut self, holds: &mut Holds, grant: u64, span: Nanos) {
        holds.date_back(grant, span);
    }

    fn is_holding(&self, holds: &Holds, now: Nanos) -> bool {
        self.fresh_at(holds, now) > now
    }

    fn running(&self, now: Nanos) -> Running {
        self.running.count(self.expire_after, now)
    }

    fn forget(&mut self, holds: &mut Holds) {
        self.running.end_all(&core::mem::take(holds));
    }

    fn forget_spent(&mut self, _holds: &mut Holds) {}

    fn step(&self, now: Nanos) -> Nanos {
        if self.expire_after == NEVER { now } else { now.saturating_add(self.expire_after) }
    }
}
