//! A bucket's debt from a faster plan, which goes on draining at that plan's rate.

use crate::plan::Numbers;
use crate::policy::bucket::{Bucket, State};
use crate::policy::{Policy, Usage};
use crate::units::{MICROSECOND, NEVER, Nanos, div_up, round_up, wide};

/// Until `until`, the key's state is in the ticks of this rate, and refills at it. That is a whole
/// microsecond: stores count in those, and a slow rate would magnify any difference from them.
#[derive(Clone, Copy)]
pub(super) struct Carry {
    pub limit: u64,
    pub per: Nanos,
    pub until: Nanos,
}

impl Carry {
    /// What is to be carried when a key goes from the numbers `from`, and the carry `old`, to `to`. Where there is
    /// something, the state is now in its ticks.
    pub fn start(
        state: &mut State,
        (from, old): (&Numbers, Option<Self>),
        to: &Numbers,
        now: Nanos,
    ) -> Option<Self> {
        let Self { mut limit, per, until } =
            old.unwrap_or(Self { limit: from.limit, per: from.per, until: NEVER });
        let owed = Bucket::at_rate(limit, per, 0).owed(state, now);
        let clears_at = old.map_or(until, |old| old.usage(state, from, now).fresh_at);
        if owed > 0 && clears_at > until && clears_at != NEVER {
            // Two debts at two rates become one, which ends when the later would have.
            limit = div_up(owed, round_up(clears_at, MICROSECOND) - now);
        }
        let is_faster = wide(limit, to.per) > wide(to.limit, per);
        let clears_at = now.saturating_add(div_up(owed, limit));
        (owed > 0 && is_faster && clears_at != NEVER).then(|| {
            Bucket::at_rate(limit, per, 0).set_owed(state, owed, now);
            Self { limit, per, until: round_up(clears_at, MICROSECOND) }
        })
    }

    /// The numbers that the state goes by meanwhile.
    pub fn numbers(self, own: &Numbers) -> Numbers {
        Numbers { burst: Some(own.capacity()), ..Numbers::new(self.limit, self.per) }
    }

    /// Ends it with the debt, which a refund or a gift has lessened.
    pub fn shorten(&mut self, state: &State, now: Nanos) {
        let clears_at = Bucket::at_rate(self.limit, self.per, 0).fresh_at(state, now).max(now);
        self.until = self.until.min(round_up(clears_at, MICROSECOND));
    }

    pub fn ready_at(self, state: &State, own: &Numbers, cost: u64, now: Nanos) -> Nanos {
        match self.fast(own).ready_at(state, cost, now) {
            ready_at if now < self.until && ready_at <= self.until => ready_at,
            _ => {
                let (slow, state) = self.afterwards(state, own);
                slow.ready_at(&state, cost, now.max(self.until))
            }
        }
    }

    pub fn usage(self, state: &State, own: &Numbers, now: Nanos) -> Usage {
        let (slow, left) = self.afterwards(state, own);
        if now >= self.until {
            return slow.usage(&left, now, 0);
        }
        let usage = Usage { limit: own.limit, ..self.fast(own).usage(state, now, 0) };
        if usage.fresh_at <= self.until {
            usage
        } else {
            Usage { fresh_at: slow.fresh_at(&left, self.until), ..usage }
        }
    }

    pub fn usage_after(self, state: &State, own: &Numbers, cost: u64, now: Nanos) -> Usage {
        if now < self.until {
            return self.usage(&self.fast(own).charged(state, cost, now), own, now);
        }
        let (slow, left) = self.afterwards(state, own);
        slow.usage(&slow.charged(&left, cost, now), now, 0)
    }

    fn fast(self, own: &Numbers) -> Bucket {
        Bucket::at_rate(self.limit, self.per, own.capacity())
    }

    /// The key's own bucket, and the state that it takes over.
    fn afterwards(self, state: &State, own: &Numbers) -> (Bucket, State) {
        let (fast, slow) = (self.fast(own), Bucket::at_rate(own.limit, own.per, own.capacity()));
        let mut left = State::default();
        slow.set_owed(&mut left, fast.rescale(fast.owed(state, self.until), own.per, true), self.until);
        (slow, left)
    }
}
