//! The circuit breaker: closed until failures trip it, open for a cooldown, then half-open for trials.

use alloc::collections::VecDeque;

use super::holds::Holds;
use super::{Observation, Policy, Profile, Stamp};
use crate::answer::{Circuit, Outcome, Reason};
use crate::codec::{Reader, Writer, damaged};
use crate::collections::memory;
use crate::error::{Result, error};
use crate::options::{OptionReader, WHOLE};
use crate::units::{MAX_COUNT, MAX_PERIOD, MINUTE, NEVER, Nanos, SECOND};

/// The most failures, calls or trials that a key has to remember.
const MAX_REMEMBERED: u64 = 10_000;
/// How long a call through a closed breaker keeps its key, so that its outcome has somewhere to go.
const CALL_LIFETIME: Nanos = 10 * MINUTE;

pub(super) struct Breaker {
    /// How many failures trip it: in a row, or `within` a period.
    failures: Option<u64>,
    within: Option<Nanos>,
    ratio: Option<RatioRule>,
    cooldown: Nanos,
    trials: u64,
    successes: u64,
}

#[derive(Clone, Copy)]
struct RatioRule {
    failure_ratio: u64,
    calls: u64,
    minimum_calls: u64,
}

#[derive(Default)]
pub(super) struct State {
    /// When the cooldown ends. `None` while closed.
    open_until: Option<Nanos>,
    /// The first grant since it opened or closed. The outcomes of earlier ones do not count.
    first_grant: Option<u64>,
    /// Calls in flight, which are the trials while it is half-open.
    calls: Holds,
    successes: u64,
    failures: Holds,
    /// Whether each of the last calls failed, oldest first.
    outcomes: VecDeque<u8>,
}

impl Breaker {
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        let failures = options.whole("failures", 1..=MAX_REMEMBERED)?;
        let within = options.period("within")?;
        let failure_ratio = options.ratio("failureRatio", 1..=WHOLE, "a number above 0 and up to 1")?;
        let calls = options.whole("calls", 1..=MAX_REMEMBERED)?;
        let window = calls.unwrap_or(100);
        let minimum_calls = options.whole("minimumCalls", 1..=window)?;
        if failure_ratio.is_none() && calls.or(minimum_calls).is_some() {
            return Err(error!(InvalidOption, "\"calls\" and \"minimumCalls\" need \"failureRatio\"")
                .naming(&["calls", "minimumCalls", "failureRatio"]));
        }
        let cooldown = options.period("cooldown")?.unwrap_or(30 * SECOND);
        let trials = options.whole("trials", 1..=MAX_REMEMBERED)?.unwrap_or(1);
        Ok(Self {
            failures: failures.or((failure_ratio.is_none() || within.is_some()).then_some(5)),
            within,
            ratio: failure_ratio.map(|failure_ratio| RatioRule {
                failure_ratio,
                calls: window,
                minimum_calls: minimum_calls.unwrap_or(window.min(10)),
            }),
            cooldown,
            trials,
            successes: options.whole("successes", 1..=MAX_REMEMBERED)?.unwrap_or(trials),
        })
    }

    /// A trial that never reports gives up its place after a cooldown, so it cannot wedge the breaker.
    fn call_lifetime(&self, state: &State) -> Nanos {
        if state.open_until.is_some() { self.cooldown } else { CALL_LIFETIME }
    }

    fn failure_lifetime(&self) -> Nanos {
        self.within.unwrap_or(MAX_PERIOD)
    }

    /// How many trials may be in flight.
    fn trial_places(&self, state: &State) -> u64 {
        self.trials.max(self.successes).saturating_sub(state.successes).min(self.trials).max(1)
    }

    /// Counts an outcome while closed, and says whether that trips it.
    fn trips(&self, state: &mut State, failed: bool, stamp: Stamp) -> bool {
        state.failures.drop_expired(self.failure_lifetime(), stamp.now);
        if failed && self.failures.is_some() {
            state.failures.note(stamp);
        } else if self.within.is_none() {
            state.failures = Holds::default();
        }
        self.failures.is_some_and(|failures| state.failures.total() >= failures)
            || self.ratio.is_some_and(|rule| rule.trips(&mut state.outcomes, failed))
    }
}

impl RatioRule {
    fn trips(self, outcomes: &mut VecDeque<u8>, failed: bool) -> bool {
        while outcomes.len() as u64 >= self.calls {
            outcomes.pop_front();
        }
        memory::push_if_room(outcomes, failed.into());
        let (calls, failures) = (outcomes.len() as u64, outcomes.iter().map(|&failed| u64::from(failed)));
        calls >= self.minimum_calls && failures.sum::<u64>() * WHOLE >= calls * self.failure_ratio
    }
}

/// It counts calls, whatever they cost, so settling and adjusting leave it be.
impl Policy for Breaker {
    type State = State;

    fn profile(&self) -> Profile {
        let profile = Profile::new("circuit-breaker", MAX_COUNT, None);
        Profile { holds: true, refusal: Reason::CircuitOpen, ..profile }
    }

    fn ready_at(&self, state: &State, _cost: u64, now: Nanos) -> Nanos {
        let place_free = || state.calls.down_to(self.trial_places(state) - 1, self.cooldown);
        state.open_until.map_or(0, |until| state.calls.room_at(until.max(place_free()), self.cooldown, now))
    }

    fn charge(&mut self, state: &mut State, _cost: u64, stamp: Stamp) {
        state.first_grant.get_or_insert(stamp.serial);
        state.calls.drop_expired(self.call_lifetime(state), stamp.now);
        if state.open_until.is_some() { state.calls.add(1, stamp) } else { state.calls.note(stamp) }
    }

    fn remaining(&self, state: &State, now: Nanos) -> u64 {
        let places = match state.open_until {
            None => MAX_COUNT,
            Some(until) if now < until => 0,
            Some(_) => self.trial_places(state),
        };
        places.saturating_sub(state.calls.live(self.call_lifetime(state), now))
    }

    fn used(&self, state: &State, _remaining: u64, now: Nanos) -> u64 {
        state.calls.live(self.call_lifetime(state), now)
    }

    fn counted(&self, _cost: u64) -> u64 {
        1
    }

    fn fresh_at(&self, state: &State, _now: Nanos) -> Nanos {
        let is_streak = self.within.is_none() && state.failures.total() > 0;
        if state.open_until.is_some() || is_streak || !state.outcomes.is_empty() {
            return NEVER;
        }
        state.failures.down_to(0, self.failure_lifetime())
    }

    fn fresh_after(&self, state: &State, _cost: u64, now: Nanos) -> Nanos {
        self.fresh_at(state, now)
    }

    fn refund(&mut self, _state: &mut State, _permits: u64, _grant: u64, _now: Nanos) {}

    fn debit(&mut self, _state: &mut State, _permits: u64, _grant: u64, _stamp: Stamp) {}

    fn give(&mut self, _state: &mut State, _permits: u64, _stamp: Stamp) {}

    fn retune(&mut self, new: Self, states: &mut dyn Iterator<Item = &mut State>, stamp: Stamp) {
        for state in states {
            state.calls.drop_expired(self.call_lifetime(state), stamp.now);
            state.failures.drop_expired(self.failure_lifetime(), stamp.now);
            // A cooldown under way ends as if it had always had the new length.
            if let Some(until) = state.open_until.as_mut().filter(|until| **until > stamp.now) {
                *until = until.saturating_add(new.cooldown).saturating_sub(self.cooldown);
            }
        }
        *self = new;
    }

    fn save(&self, state: &State, now: Nanos, out: &mut Writer) {
        out.number(state.open_until.is_some().into());
        out.instant(state.open_until.unwrap_or(0), now);
        out.number(state.successes);
        state.failures.save(self.failure_lifetime(), now, out);
        out.number(state.outcomes.len() as u64);
        state.outcomes.iter().for_each(|&failed| out.number(failed.into()));
    }

    fn load(&mut self, state: &mut State, then: Stamp, input: &mut Reader) -> Result<()> {
        let (is_tripped, until) = (input.number()? != 0, input.instant(then.now)?);
        state.open_until = is_tripped.then_some(until);
        state.successes = input.number()?.min(MAX_REMEMBERED);
        state.failures.load(self.failure_lifetime(), then, input)?;
        let calls = input.count_of::<u8>()?;
        if calls > MAX_REMEMBERED {
            return Err(damaged());
        }
        for _ in 0..calls {
            state.outcomes.push_back((input.number()? != 0).into());
        }
        Ok(())
    }

    fn soonest(&self, state: &State, _cost: u64, _now: Nanos) -> Nanos {
        state.open_until.unwrap_or(0)
    }

    fn release(&mut self, state: &mut State, grant: u64, _now: Nanos) {
        state.calls.release(grant);
    }

    fn report(
        &mut self,
        state: &mut State,
        grant: u64,
        outcome: Outcome,
        stamp: Stamp,
    ) -> Option<Observation> {
        state.first_grant.filter(|&first| first <= grant && outcome != Outcome::Throttled)?;
        let failed = outcome == Outcome::Failure;
        let opens = if state.open_until.is_some() { failed } else { self.trips(state, failed, stamp) };
        if opens {
            *state = State { open_until: Some(stamp.now.saturating_add(self.cooldown)), ..State::default() };
        } else if state.open_until.is_some() {
            state.successes += 1;
            if state.successes >= self.successes {
                *state = State::default();
            }
        }
        None
    }

    fn is_holding(&self, state: &State, now: Nanos) -> bool {
        state.calls.down_to(0, self.call_lifetime(state)) > now
    }

    fn step(&self, now: Nanos) -> Nanos {
        now.saturating_add(self.cooldown)
    }

    /// Time alone makes no event, so it is still `Open` here until its first trial.
    fn level(&self, state: &State) -> u64 {
        (match (state.open_until, state.first_grant) {
            (None, _) => Circuit::Closed,
            (Some(_), None) => Circuit::Open,
            (Some(_), Some(_)) => Circuit::HalfOpen,
        }) as u64
    }
}
