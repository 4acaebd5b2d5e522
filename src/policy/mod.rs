//! The policies: each says when a cost can be admitted and, separately, charges it.

mod adaptive;
mod breaker;
mod bucket;
#[cfg(feature = "std")]
mod bucket_word;
mod concurrency;
mod fixed_window;
mod held_meter;
mod hold_list;
mod holds;
mod kind;
mod log;
mod log_entries;
mod low_water;
mod meter;
mod pacer;
mod pacer_spec;
mod planned;
mod profile;
mod release_log;
mod sliding_log;
mod stored;
mod unlimited;

// One line for each: CONTRIBUTING.md walks through adding one. scripts/simple-policies.ts reads this list too.
kind::simple_policies! {
    sliding_counter::SlidingCounter = "sliding-counter";
}

#[cfg(feature = "std")]
pub(crate) use bucket_word::{BucketWord, TickScale, WordDecision};
pub(crate) use held_meter::HeldMeter;
pub use kind::OwnOptions;
pub(crate) use meter::{Meter, Usage, meter};
pub(crate) use planned::{Planned, Preview};
pub(crate) use profile::Profile;
pub(crate) use stored::{Cause, Hint, Known, KnownPlan, LastAnswer, Stored};
pub(crate) use unlimited::Unlimited;

use crate::answer::Outcome;
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::plan::Numbers;
use crate::units::Nanos;
pub(crate) use crate::units::Stamp;

/// The granted requests that still hold something.
#[derive(Clone, Copy, Default)]
pub(crate) struct Running {
    pub requests: u64,
    /// When the last of them expires.
    pub until: Nanos,
}

/// What an adaptive limit saw of one call, for a strategy that the host runs.
pub(crate) struct Observation {
    pub limit: u64,
    pub in_flight: u64,
    pub rtt: Option<Nanos>,
    pub is_stale: bool,
}

/// A rule, applied to the state of one key at a time. The default state is fresh.
///
/// Time never goes back between calls, and an instant in the past means "already".
pub(crate) trait Policy: Send + Sized + 'static {
    type State: Default + Send;

    fn profile(&self) -> Profile;

    /// When `cost`, from 1 to the capacity, can be admitted if only time passes.
    fn ready_at(&self, state: &Self::State, cost: u64, now: Nanos) -> Nanos;

    /// Takes `cost`, whether or not it is there.
    fn charge(&mut self, state: &mut Self::State, cost: u64, stamp: Stamp);

    fn remaining(&self, state: &Self::State, now: Nanos) -> u64;

    /// When the state is as good as new if only time passes.
    fn fresh_at(&self, state: &Self::State, now: Nanos) -> Nanos;

    /// What `fresh_at` would be after charging a cost that is ready.
    fn fresh_after(&self, state: &Self::State, cost: u64, now: Nanos) -> Nanos;

    /// Returns up to `permits` of the grant with this serial: as many as would still be there had
    /// they never been charged.
    fn refund(&mut self, state: &mut Self::State, permits: u64, grant: u64, now: Nanos);

    /// Returns permits that belong to no grant, up to the capacity.
    fn give(&mut self, state: &mut Self::State, permits: u64, stamp: Stamp);

    /// Takes on the numbers of `new`. What is spent stays spent.
    fn retune(&mut self, new: Self, states: &mut dyn Iterator<Item = &mut Self::State>, stamp: Stamp);

    fn save(&self, state: &Self::State, now: Nanos, out: &mut Writer);

    /// Reads what `save` wrote at `then.now` into a state that has no usage.
    fn load(&mut self, state: &mut Self::State, then: Stamp, input: &mut Reader) -> Result<()>;

    fn usage(&self, state: &Self::State, now: Nanos, lag: Nanos) -> Usage {
        let (remaining, Profile { limit, adapts, .. }) = (self.remaining(state, now), self.profile_of(state));
        let (used, level) = (self.used(state, remaining, now), self.level(state));
        let limit = if adapts { level } else { limit };
        Usage { limit, remaining, used, fresh_at: self.fresh_at(state, now), lag, level }
    }

    /// The permits that count now, given what `remaining` says.
    fn used(&self, _state: &Self::State, _remaining: u64, _now: Nanos) -> u64 {
        0
    }

    /// What a charge adds to `used`.
    fn counted(&self, cost: u64) -> u64 {
        cost
    }

    fn profile_of(&self, _state: &Self::State) -> Profile {
        self.profile()
    }

    /// The numbers that a plan can replace, if it takes plans. It then has the next two as well.
    fn numbers(&self) -> Option<Numbers> {
        None
    }

    /// Takes on the numbers that a state is in, and converts nothing.
    fn set_numbers(&mut self, _numbers: &Numbers) {}

    /// The same policy, with no record of any grant.
    fn blank(&self) -> Option<Self> {
        None
    }

    /// `ready_at`, then `charge` if that is now, then `usage`.
    fn try_charge(&mut self, state: &mut Self::State, cost: u64, stamp: Stamp) -> (Nanos, Usage) {
        let (ready_at, lag) = (self.ready_at(state, cost, stamp.now), self.lag(state, stamp.now));
        if ready_at <= stamp.now {
            self.charge(state, cost, stamp);
        }
        (ready_at, self.usage(state, stamp.now, lag))
    }

    /// What `remaining` would be after charging a cost that is ready.
    fn remaining_after(&self, state: &Self::State, cost: u64, now: Nanos) -> u64 {
        self.remaining(state, now).saturating_sub(cost)
    }

    /// Hears that a request, which could have used its refill for `waited`, is about to be charged.
    fn make_up_for_timer(&mut self, _state: &mut Self::State, _cost: u64, _waited: Nanos, _now: Nanos) {}

    /// Called once, before the first change, on a limit without keys.
    fn start(&mut self, _state: &mut Self::State, _stamp: Stamp) {}

    /// Like `ready_at`, if every lease were released now.
    fn soonest(&self, state: &Self::State, cost: u64, now: Nanos) -> Nanos {
        self.ready_at(state, cost, now)
    }

    /// Takes permits beyond those of the grant with this serial, or by hand if it is 0.
    fn debit(&mut self, state: &mut Self::State, permits: u64, _grant: u64, stamp: Stamp) {
        self.charge(state, permits, stamp);
    }

    /// Ends what the grant with this serial holds, if it still does.
    fn release(&mut self, _state: &mut Self::State, _grant: u64, _now: Nanos) {}

    /// Restarts, from `grant.now`, the expiry of what a stored grant holds. Returns whether it still does.
    fn renew(&mut self, _state: &mut Self::State, _grant: Stamp) -> bool {
        false
    }

    /// Makes what a stored grant holds expire so much sooner.
    fn date_back(&mut self, _state: &mut Self::State, _grant: u64, _span: Nanos) {}

    /// The instant before which a turn must lie for `reserve` to charge it.
    fn reserves_until(&self, _state: &Self::State, _now: Nanos) -> Nanos {
        0
    }

    /// Takes `cost` for a later `turn`, at which it is ready. The default suits a turn in the current window.
    fn reserve(&mut self, state: &mut Self::State, cost: u64, _turn: Nanos, stamp: Stamp) {
        self.charge(state, cost, stamp);
    }

    /// Hears how the work under the grant with this serial went.
    fn report(
        &mut self,
        _state: &mut Self::State,
        _grant: u64,
        _outcome: Outcome,
        _stamp: Stamp,
    ) -> Option<Observation> {
        None
    }

    /// What outcomes have moved: the size of an adaptive limit, or the state of a breaker.
    fn level(&self, _state: &Self::State) -> u64 {
        0
    }

    fn set_level(&mut self, _state: &mut Self::State, _level: u64, _stamp: Stamp) {}

    fn is_holding(&self, _state: &Self::State, _now: Nanos) -> bool {
        false
    }

    fn running(&self, _now: Nanos) -> Running {
        Running::default()
    }

    /// Makes the state fresh.
    fn forget(&mut self, state: &mut Self::State) {
        *state = Self::State::default();
    }

    /// Makes the state fresh, but for what live leases hold.
    fn forget_spent(&mut self, state: &mut Self::State) {
        self.forget(state);
    }

    /// Where a manual `replenish` moves time to.
    fn step(&self, now: Nanos) -> Nanos {
        now.saturating_add(self.profile().period.unwrap_or(0))
    }

    /// How far behind schedule a grant made now would be.
    fn lag(&self, _state: &Self::State, _now: Nanos) -> Nanos {
        0
    }
}
