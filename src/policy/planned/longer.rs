//! What a key has used of a longer period than its present one. A short window forgets sooner, so without this a key
//! that took turns with two plans would get the long one's whole limit in each short period, or both limits together.

use crate::plan::Numbers;
use crate::policy::Usage;
use crate::units::Nanos;

#[derive(Clone, Copy)]
pub(super) struct Longer {
    pub limit: u64,
    pub per: Nanos,
    /// It includes every charge since.
    pub used: u64,
    pub until: Nanos,
    /// Whether the state has charges of the longer period that may last beyond `until`.
    pub is_outlasted: bool,
}

impl Longer {
    /// What to remember as a key leaves these numbers for a shorter period.
    pub fn leave(known: Option<Self>, &Numbers { limit, per, .. }: &Numbers, usage: Usage) -> Option<Self> {
        let new = Self { limit, per, used: usage.used, until: usage.fresh_at, is_outlasted: false };
        match known {
            None => (usage.used > 0).then_some(new),
            Some(known) if per < known.per => Some(known),
            Some(known) if per == known.per && !known.is_outlasted => Some(Self { limit, ..known }),
            Some(known) => {
                Some(Self { used: known.used.max(new.used), until: known.until.max(new.until), ..new })
            }
        }
    }

    pub fn charge(&mut self, own: &Numbers, permits: u64) {
        self.used = self.used.saturating_add(permits);
        self.is_outlasted |= own.per >= self.per;
    }

    pub fn binds(&self, now: Nanos) -> bool {
        now < self.until && self.used > 0
    }

    pub fn ready_at(self, own: &Numbers, cost: u64, now: Nanos) -> Nanos {
        let needed = self.used.saturating_add(cost);
        if needed <= self.allowance(own, now) {
            return 0;
        }
        match needed.div_ceil(own.limit.max(1)) {
            periods if periods <= self.per / own.per => self.start() + (periods - 1) * own.per,
            _ => self.until,
        }
        .min(self.until)
    }

    /// The state's own usage, with this taken into account.
    pub fn bound(self, own: &Numbers, usage: Usage, now: Nanos) -> Usage {
        let remaining = usage.remaining.min(self.allowance(own, now).saturating_sub(self.used));
        if own.per < self.per {
            return Usage { remaining, ..usage };
        }
        Usage {
            used: usage.used.max(self.used),
            remaining,
            fresh_at: usage.fresh_at.max(self.until),
            ..usage
        }
    }

    /// The most that `used` may come to. Under a shorter period, that is what either plan alone would have given by now.
    fn allowance(self, own: &Numbers, now: Nanos) -> u64 {
        if own.per >= self.per {
            return own.limit;
        }
        let periods = (now.saturating_sub(self.start()) / own.per + 1).min(self.per / own.per);
        self.limit.max(own.limit.saturating_mul(periods))
    }

    fn start(self) -> Nanos {
        self.until.saturating_sub(self.per)
    }
}
