//! Concurrency slots whose number follows the outcomes of the calls that use them.

use super::holds::{Holds, RunningLeases};
use super::{Observation, Policy, Profile, Running, Stamp};
use crate::answer::Outcome;
use crate::codec::{Reader, Writer};
use crate::error::{Result, error};
use crate::options::{OptionReader, WHOLE, scale};
use crate::units::{MAX_COUNT, NEVER, Nanos, SECOND, wide};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Strategy {
    Aimd,
    Vegas,
    /// The host decides, from the observations that `report` returns.
    Custom,
}

pub(super) struct Adaptive {
    strategy: Strategy,
    start: u64,
    stated_start: Option<u64>,
    min: u64,
    max: u64,
    decrease: u64,
    alpha: u64,
    beta: u64,
    relearn_after: Nanos,
    expire_after: Nanos,
    running: RunningLeases,
}

#[derive(Default)]
pub(super) struct State {
    holds: Holds,
    /// `None` until it first moves from the starting limit.
    limit: Option<u64>,
    /// Grants before this serial met congestion that has been answered already.
    counts_from: Option<u64>,
    /// Vegas steps once a round trip: grants before this serial say nothing of the present limit.
    steps_from: u64,
    /// The shortest round trip, and when to measure it anew.
    baseline: Option<(Nanos, Nanos)>,
    /// Whether it is using half its slots, to measure a round trip without a queue of its own making.
    is_probing: bool,
}

impl Adaptive {
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        let strategies = [("aimd", Strategy::Aimd), ("vegas", Strategy::Vegas), ("custom", Strategy::Custom)];
        let strategy = options.choice("strategy", &strategies)?.unwrap_or(Strategy::Aimd);
        let min = options.whole("min", 1..=MAX_COUNT)?.unwrap_or(1);
        let max = options.whole("max", min..=MAX_COUNT)?.unwrap_or(min.max(100));
        let stated_start = options.whole("limit", 1..=MAX_COUNT)?;
        let start = stated_start.unwrap_or(min.max(10).min(max));
        if !(min..=max).contains(&start) {
            return Err(error!(
                InvalidOption,
                "\"limit\" must be from \"min\" to \"max\", which are {min} and {max}; got {start}"
            )
            .naming(&["limit", "min", "max"]));
        }
        let decrease = options.ratio("decrease", 1..=WHOLE - 1, "a number between 0 and 1")?;
        let alpha = options.whole("alpha", 1..=MAX_COUNT)?.unwrap_or(3);
        Ok(Self {
            strategy,
            start,
            stated_start,
            min,
            max,
            decrease: decrease.unwrap_or(WHOLE / 2),
            alpha,
            beta: options.whole("beta", alpha..=MAX_COUNT)?.unwrap_or(2 * alpha),
            relearn_after: options.period("relearnAfter")?.unwrap_or(30 * SECOND),
            expire_after: options.period("expireAfter")?.unwrap_or(NEVER),
            running: RunningLeases::default(),
        })
    }

    fn usable_slots(&self, state: &State) -> u64 {
        let limit = self.level(state);
        if state.is_probing { (limit / 2).max(self.min) } else { limit }
    }

    /// The limit that Vegas wants after a success.
    fn vegas(&self, state: &mut State, grant: u64, rtt: Nanos, in_flight: u64, stamp: Stamp) -> u64 {
        let limit = self.level(state);
        let is_current = grant >= state.steps_from;
        if state.is_probing && is_current {
            (state.is_probing, state.steps_from) = (false, stamp.serial);
            state.baseline = Some((rtt, stamp.now.saturating_add(self.relearn_after)));
            return limit;
        }
        let (min_rtt, relearn_at) =
            state.baseline.get_or_insert((rtt, stamp.now.saturating_add(self.relearn_after)));
        *min_rtt = rtt.min(*min_rtt);
        if !is_current {
            return limit;
        }
        if stamp.now >= *relearn_at {
            (state.is_probing, state.steps_from) = (true, stamp.serial);
            return limit;
        }
        // The queue is limit × (rtt − minRtt) / rtt; both sides are multiplied by rtt.
        let queue = wide(limit, rtt - *min_rtt);
        let wanted = if queue > wide(self.beta, rtt) {
            limit - 1
        } else if queue < wide(self.alpha, rtt.max(1)) && in_flight >= limit.div_ceil(2) {
            limit + 1
        } else {
            return limit;
        };
        state.steps_from = stamp.serial;
        wanted
    }
}

impl Policy for Adaptive {
    type State = State;

    fn profile(&self) -> Profile {
        let profile = Profile::new("adaptive-concurrency", self.start, None);
        Profile { capacity: self.max, holds: true, adapts: true, ..profile }
    }

    /// A cost above the present limit goes alone, since only calls can make the limit grow.
    fn ready_at(&self, state: &State, cost: u64, now: Nanos) -> Nanos {
        let free_at = state.holds.down_to(self.usable_slots(state).saturating_sub(cost), self.expire_after);
        state.holds.room_at(free_at, self.expire_after, now)
    }

    fn charge(&mut self, state: &mut State, cost: u64, stamp: Stamp) {
        state.counts_from.get_or_insert(stamp.serial);
        state.holds.drop_expired(self.expire_after, stamp.now);
        state.holds.add(cost, stamp);
        self.running.start(self.expire_after, stamp);
    }

    fn remaining(&self, state: &State, now: Nanos) -> u64 {
        self.usable_slots(state).saturating_sub(state.holds.live(self.expire_after, now))
    }

    fn used(&self, state: &State, _remaining: u64, now: Nanos) -> u64 {
        state.holds.live(self.expire_after, now)
    }

    fn fresh_at(&self, state: &State, _now: Nanos) -> Nanos {
        if self.level(state) == self.start { state.holds.down_to(0, self.expire_after) } else { NEVER }
    }

    fn fresh_after(&self, state: &State, _cost: u64, now: Nanos) -> Nanos {
        self.fresh_at(state, now).max(now.saturating_add(self.expire_after))
    }

    fn refund(&mut self, _state: &mut State, _permits: u64, _grant: u64, _now: Nanos) {}

    fn debit(&mut self, _state: &mut State, _permits: u64, _grant: u64, _stamp: Stamp) {}

    fn give(&mut self, _state: &mut State, _permits: u64, _stamp: Stamp) {}

    /// What was learned stays, within the new bounds, unless `limit` itself changes.
    fn retune(&mut self, new: Self, states: &mut dyn Iterator<Item = &mut State>, stamp: Stamp) {
        for state in states {
            state.holds.drop_expired(self.expire_after, stamp.now);
            state.limit = state.limit.filter(|_| new.stated_start == self.stated_start);
            state.is_probing = false;
        }
        self.running.drop_expired(self.expire_after, stamp.now);
        *self = Self { running: core::mem::take(&mut self.running), ..new };
    }

    fn save(&self, state: &State, now: Nanos, out: &mut Writer) {
        out.number(state.limit.unwrap_or(0));
        state.holds.save(self.expire_after, now, out);
    }

    fn load(&mut self, state: &mut State, then: Stamp, input: &mut Reader) -> Result<()> {
        state.limit = Some(input.number()?).filter(|&limit| limit > 0);
        state.holds.load(self.expire_after, then, input)
    }

    fn soonest(&self, _state: &State, _cost: u64, now: Nanos) -> Nanos {
        now
    }

    fn release(&mut self, state: &mut State, grant: u64, _now: Nanos) {
        state.holds.release(grant);
        self.running.end(grant);
    }

    fn report(
        &mut self,
        state: &mut State,
        grant: u64,
        outcome: Outcome,
        stamp: Stamp,
    ) -> Option<Observation> {
        let (limit, is_stale) = (self.level(state), grant < state.counts_from?);
        let in_flight = state.holds.live(self.expire_after, stamp.now);
        let hold = state.holds.resize(grant, &|permits| permits);
        let rtt = hold.map(|hold| hold.age(stamp.now));
        let wanted = match (self.strategy, outcome) {
            (Strategy::Custom, _) => return Some(Observation { limit, in_flight, rtt, is_stale }),
            _ if is_stale => return None,
            (_, Outcome::Failure | Outcome::Throttled) => scale(limit, self.decrease),
            // Saturated means that there is no room for another call like this one.
            (Strategy::Aimd, _) => limit + u64::from(in_flight + hold?.permits > limit),
            (Strategy::Vegas, _) => self.vegas(state, grant, rtt?, in_flight, stamp),
        };
        if outcome != Outcome::Success {
            state.counts_from = Some(stamp.serial);
        }
        state.limit = Some(wanted.max(self.min).min(self.max));
        None
    }

    fn is_holding(&self, state: &State, now: Nanos) -> bool {
        state.holds.down_to(0, self.expire_after) > now
    }

    fn running(&self, now: Nanos) -> Running {
        self.running.count(self.expire_after, now)
    }

    fn forget(&mut self, state: &mut State) {
        self.running.end_all(&core::mem::take(state).holds);
    }

    fn forget_spent(&mut self, state: &mut State) {
        let holds = core::mem::take(&mut state.holds);
        *state = State { holds, counts_from: state.counts_from, ..State::default() };
    }

    fn step(&self, now: Nanos) -> Nanos {
        if self.expire_after == NEVER { now } else { now.saturating_add(self.expire_after) }
    }

    fn level(&self, state: &State) -> u64 {
        state.limit.unwrap_or(self.start).max(self.min).min(self.max)
    }

    fn set_level(&mut self, state: &mut State, limit: u64, stamp: Stamp) {
        if limit < self.level(state) {
            state.counts_from = Some(stamp.serial);
        }
        state.limit = Some(limit.max(self.min).min(self.max));
    }
}
