//! A count per window.

use super::{Policy, Profile, Stamp};
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::options::OptionReader;
use crate::units::{Nanos, round_up};

pub(super) struct FixedWindow {
    limit: u64,
    per: Nanos,
    from_first_hit: bool,
}

#[derive(Default)]
pub(super) struct State {
    ends: Nanos,
    count: u64,
    /// Earlier grants are not part of the count.
    first_serial: u64,
}

impl State {
    fn count(&self, now: Nanos) -> u64 {
        if now < self.ends { self.count } else { 0 }
    }
}

impl FixedWindow {
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        Ok(Self {
            limit: options.required_count("limit")?,
            per: options.required_period("per")?,
            from_first_hit: options
                .choice("align", &[("epoch", false), ("first-hit", true)])?
                .unwrap_or(false),
        })
    }

    fn end_of_new_window(&self, now: Nanos) -> Nanos {
        if self.from_first_hit { now + self.per } else { round_up(now + 1, self.per) }
    }
}

impl Policy for FixedWindow {
    type State = State;

    fn profile(&self) -> Profile {
        let rule = if self.from_first_hit { "fixed-window from first hit" } else { "fixed-window" };
        Profile::new(rule, self.limit, Some(self.per))
    }

    fn ready_at(&self, state: &State, cost: u64, now: Nanos) -> Nanos {
        if cost <= self.remaining(state, now) { now } else { state.ends }
    }

    fn charge(&mut self, state: &mut State, cost: u64, Stamp { now, serial }: Stamp) {
        if state.count(now) == 0 {
            *state = State { ends: self.end_of_new_window(now), count: 0, first_serial: serial };
        }
        state.count = state.count.saturating_add(cost);
    }

    fn reserves_until(&self, state: &State, now: Nanos) -> Nanos {
        // A window from the first hit would have to open at the turn.
        if self.from_first_hit && state.count(now) == 0 { 0 } else { self.fresh_after(state, 1, now) }
    }

    fn remaining(&self, state: &State, now: Nanos) -> u64 {
        self.limit.saturating_sub(state.count(now))
    }

    fn fresh_at(&self, state: &State, _now: Nanos) -> Nanos {
        if state.count == 0 { 0 } else { state.ends }
    }

    fn fresh_after(&self, state: &State, _cost: u64, now: Nanos) -> Nanos {
        if state.count(now) == 0 { self.end_of_new_window(now) } else { state.ends }
    }

    fn refund(&mut self, state: &mut State, permits: u64, grant: u64, _now: Nanos) {
        if grant >= state.first_serial {
            state.count = state.count.saturating_sub(permits);
        }
    }

    fn give(&mut self, state: &mut State, permits: u64, stamp: Stamp) {
        state.count = state.count.saturating_sub(permits);
        state.first_serial = stamp.serial;
    }

    fn retune(&mut self, new: Self, states: &mut dyn Iterator<Item = &mut State>, Stamp { now, .. }: Stamp) {
        for state in states.filter(|state| now < state.ends) {
            state.ends = if self.from_first_hit {
                // If the shorter window would be over already, recent hits still deserve one.
                let from_start = state.ends.saturating_add(new.per).saturating_sub(self.per);
                if from_start > now { from_start } else { state.ends.min(now + new.per) }
            } else {
                round_up(now + 1, new.per)
            };
        }
        *self = new;
    }

    fn save(&self, state: &State, now: Nanos, out: &mut Writer) {
        out.instant(state.ends, now);
        out.number(state.count(now));
        out.serial(state.first_serial);
    }

    fn load(&mut self, state: &mut State, then: Stamp, input: &mut Reader) -> Result<()> {
        let ends = input.instant(then.now)?;
        let ends = if self.from_first_hit { ends } else { round_up(ends, self.per) };
        *state = State { ends, count: input.number()?, first_serial: input.serial(then)? };
        Ok(())
    }
}
