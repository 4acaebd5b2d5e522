//! What a key has used of a longer period than its present one. A short window forgets sooner, so without this a key
//! that took turns with two plans would get the long one's whole limit in each short period.

use crate::plan::Numbers;
use crate::policy::Usage;
use crate::units::Nanos;

#[derive(Clone, Copy)]
pub(super) struct Longer {
    pub per: Nanos,
    /// It includes every charge since.
    pub used: u64,
    pub until: Nanos,
    /// Whether the state has charges of the longer period that may last beyond `until`.
    pub is_outlasted: bool,
}

impl Longer {
    /// What to remember as a key leaves the period `per` for a shorter one.
    pub fn leave(known: Option<Self>, per: Nanos, usage: Usage) -> Option<Self> {
        let new = Self { per, used: usage.used, until: usage.fresh_at, is_outlasted: false };
        match known {
            None => (usage.used > 0).then_some(new),
            Some(known) if per < known.per || (per == known.per && !known.is_outlasted) => Some(known),
            Some(known) => {
                Some(Self { used: known.used.max(new.used), until: known.until.max(new.until), ..new })
            }
        }
    }

    pub fn charge(&mut self, own: &Numbers, permits: u64) {
        self.used = self.used.saturating_add(permits);
        self.is_outlasted |= own.per >= self.per;
    }

    pub fn binds(&self, own: &Numbers, now: Nanos) -> bool {
        own.per >= self.per && now < self.until && self.used > 0
    }

    pub fn ready_at(self, own: &Numbers, cost: u64) -> Nanos {
        if self.used.saturating_add(cost) > own.limit { self.until } else { 0 }
    }

    /// The state's own usage, with this taken into account.
    pub fn bound(self, usage: Usage) -> Usage {
        let used = usage.used.max(self.used);
        let remaining = usage.remaining.min(usage.limit.saturating_sub(used));
        Usage { used, remaining, fresh_at: usage.fresh_at.max(self.until), ..usage }
    }
}
