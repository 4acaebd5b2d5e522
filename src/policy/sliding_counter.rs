//! An estimate of a sliding window, from two fixed ones.
//!
//! The previous window is weighted by how much of it is still within the period.

use super::{Kind, Policy, Profile, Stamp};
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::plan::Numbers;
use crate::units::{Nanos, div_up, round_up, saturate, wide};

pub(super) struct SlidingCounter {
    limit: u64,
    per: Nanos,
}

#[derive(Clone, Copy, Default)]
struct Window {
    count: u64,
    /// Earlier grants are not part of the count.
    first_serial: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct State {
    /// When the current window ends.
    ends: Nanos,
    current: Window,
    previous: Window,
}

impl SlidingCounter {
    pub fn new(limit: u64, per: Nanos) -> Self {
        Self { limit, per }
    }

    fn rolled(&self, state: &State, now: Nanos) -> State {
        if now < state.ends {
            return *state;
        }
        let previous = if now - state.ends < self.per { state.current } else { Window::default() };
        State { ends: round_up(now + 1, self.per), current: Window::default(), previous }
    }

    /// What the previous window of a rolled state still weighs.
    fn weight(&self, state: &State, now: Nanos) -> u64 {
        saturate(wide(state.previous.count, (state.ends - now).min(self.per)) / u128::from(self.per))
    }

    fn count(&self, state: &State, now: Nanos) -> u64 {
        let state = self.rolled(state, now);
        state.current.count.saturating_add(self.weight(&state, now))
    }

    /// When the weighted count is down to `most`.
    fn down_to(&self, state: &State, most: u64, now: Nanos) -> Nanos {
        let state = self.rolled(state, now);
        let (fading, room, ends) = match most.checked_sub(state.current.count) {
            Some(room) => (state.previous.count, room, state.ends),
            None => (state.current.count, most, state.ends.saturating_add(self.per)),
        };
        if fading <= room {
            return 0;
        }
        // The most time left in the window for which fading × left < (room + 1) × per.
        ends.saturating_sub(div_up(wide(room + 1, self.per), fading) - 1)
    }
}

impl Policy for SlidingCounter {
    type State = State;

    fn profile(&self) -> Profile {
        Profile::new(Kind::SlidingCounter.as_str(), self.limit, Some(self.per))
    }

    fn ready_at(&self, state: &State, cost: u64, now: Nanos) -> Nanos {
        self.down_to(state, self.limit - cost, now)
    }

    fn charge(&mut self, state: &mut State, cost: u64, stamp: Stamp) {
        *state = self.rolled(state, stamp.now);
        if state.current.count == 0 {
            state.current.first_serial = stamp.serial;
        }
        state.current.count = state.current.count.saturating_add(cost);
    }

    fn reserves_until(&self, state: &State, now: Nanos) -> Nanos {
        self.rolled(state, now).ends
    }

    fn remaining(&self, state: &State, now: Nanos) -> u64 {
        self.limit.saturating_sub(self.count(state, now))
    }

    fn fresh_at(&self, state: &State, now: Nanos) -> Nanos {
        self.down_to(state, 0, now)
    }

    fn fresh_after(&self, state: &State, cost: u64, now: Nanos) -> Nanos {
        let mut state = self.rolled(state, now);
        state.current.count += cost;
        self.fresh_at(&state, now)
    }

    fn refund(&mut self, state: &mut State, permits: u64, grant: u64, _now: Nanos) {
        let mut windows = [&mut state.current, &mut state.previous].into_iter();
        if let Some(window) = windows.find(|window| window.count > 0 && grant >= window.first_serial) {
            window.count = window.count.saturating_sub(permits);
        }
    }

    fn give(&mut self, state: &mut State, permits: u64, Stamp { now, serial }: Stamp) {
        *state = self.rolled(state, now);
        let from_previous =
            div_up(wide(permits.saturating_sub(state.current.count), self.per), state.ends - now);
        state.current = Window { count: state.current.count.saturating_sub(permits), first_serial: serial };
        state.previous =
            Window { count: state.previous.count.saturating_sub(from_previous), first_serial: serial };
    }

    fn retune(
        &mut self,
        new: Self,
        states: &mut dyn Iterator<Item = &mut State>,
        Stamp { now, serial }: Stamp,
    ) {
        for state in states.filter(|_| new.per != self.per) {
            let old = self.rolled(state, now);
            // The new windows lie elsewhere, so all that still counts goes into the current one.
            let count = old.current.count.saturating_add(self.weight(&old, now));
            let first_serial = if old.current.count > 0 { old.current.first_serial } else { serial };
            *state = State {
                ends: round_up(now + 1, new.per),
                current: Window { count, first_serial },
                previous: Window::default(),
            };
        }
        *self = new;
    }

    fn used(&self, state: &State, remaining: u64, now: Nanos) -> u64 {
        if remaining > 0 { self.limit - remaining } else { self.count(state, now) }
    }

    fn numbers(&self) -> Option<Numbers> {
        Some(Numbers::new(self.limit, self.per))
    }

    fn set_numbers(&mut self, numbers: &Numbers) {
        (self.limit, self.per) = (numbers.limit, numbers.per);
    }

    fn blank(&self) -> Option<Self> {
        Some(Self { ..*self })
    }

    fn save(&self, state: &State, now: Nanos, out: &mut Writer) {
        let state = self.rolled(state, now);
        out.instant(state.ends, now);
        for window in [state.current, state.previous] {
            out.number(window.count);
            out.serial(window.first_serial);
        }
    }

    fn load(&mut self, state: &mut State, then: Stamp, input: &mut Reader) -> Result<()> {
        state.ends = round_up(input.instant(then.now)?, self.per);
        state.current = Window { count: input.number()?, first_serial: input.serial(then)? };
        state.previous = Window { count: input.number()?, first_serial: input.serial(then)? };
        Ok(())
    }
}
