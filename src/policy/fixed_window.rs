//! A count per window.

use core::ops::Range;

use super::{Policy, Profile, Stamp, Usage};
use crate::calendar::{Calendar, Period};
use crate::codec::{Reader, Writer};
use crate::error::{Result, error};
use crate::options::OptionReader;
use crate::plan::{MemberPlan, Numbers};
use crate::units::{MAX_PERIOD, Nanos, SECOND, div_up, round_up, wide};

/// The rule of the counter, whose open window keeps its end whatever period a plan then gives.
pub(super) const COUNTER: &str = "fixed-window counter";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Align {
    Epoch,
    FirstHit,
    Counter,
}

#[derive(Clone)]
pub(super) struct FixedWindow {
    limit: u64,
    per: Nanos,
    align: Align,
    calendar: Option<Calendar>,
    /// Whether the state's window was opened under another calendar, so that the next one may overlap it.
    pub is_moved: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct State {
    ends: Nanos,
    count: u64,
    /// Earlier grants are not part of the count.
    first_serial: u64,
}

impl State {
    /// When the last window with a count ends or ended; 0 if there is none.
    pub fn last_end(&self) -> Nanos {
        if self.count == 0 { 0 } else { self.ends }
    }

    pub fn set_end(&mut self, ends: Nanos) {
        self.ends = ends;
    }
}

impl FixedWindow {
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        let (limit, given) = (options.required_count("limit")?, options.calendar_period("per")?);
        let per = options.required("per", given, Period { length: MAX_PERIOD, months: 0 });
        let align =
            match options.choice("align", &[("epoch", Align::Epoch), ("first-hit", Align::FirstHit)])? {
                Some(Align::FirstHit) if options.hidden_flag("isCounter")? => Align::Counter,
                align => align.unwrap_or(Align::Epoch),
            };
        let plan = MemberPlan {
            per: Some(per),
            zone: options.zone()?,
            start_day: options.start_day()?,
            ..MemberPlan::NONE
        };
        given.map_or(Ok(()), |per| plan.check_calendar(per))?;
        let calendar = Numbers::default().under(&plan).calendar;
        let conflict = [(align != Align::Epoch, "align"), (options.is_manual()?, "replenish")];
        if let Some((_, name)) = conflict.into_iter().find(|&(is_set, _)| is_set && calendar.is_some()) {
            return Err(error!(
                InvalidOption,
                "months and \"timeZone\" follow the calendar, so they cannot go with this \"{name}\""
            )
            .naming(&[name, "timeZone"]));
        }
        Ok(Self { limit, per: per.length, align, calendar, is_moved: false })
    }

    /// Whether the state's window ends where one of these numbers would.
    pub fn is_aligned(&self, state: &State) -> bool {
        self.align != Align::Epoch || state.last_end() == 0 || self.window(state.ends - 1).end == state.ends
    }

    /// Opens the window that takes over part of a moved one's count, if its time has come. Returns its end.
    pub fn take_over(&self, state: &mut State, Stamp { now, serial }: Stamp) -> Option<Nanos> {
        let next = self.overlapping(state, now).filter(|_| now >= state.ends)?;
        *state = State { first_serial: serial, ..next };
        Some(state.ends)
    }

    #[inline(always)]
    fn count(&self, state: &State, now: Nanos) -> u64 {
        if now < state.ends { state.count } else { self.overlapping(state, now).map_or(0, |next| next.count) }
    }

    /// The first window after a moved one, if it has not ended by `now` and starts with a count. The time that they have
    /// in common is paid for already, so that no change of calendar brings a whole limit sooner.
    #[inline]
    fn overlapping(&self, state: &State, now: Nanos) -> Option<State> {
        let window = (self.is_moved && state.count > 0).then(|| self.window(state.ends))?;
        let [overlap, length] = [state.ends, window.end].map(|end| end.saturating_sub(window.start) / SECOND);
        let count = div_up(wide(state.count, overlap), length.max(1));
        (count > 0 && now < window.end).then_some(State { ends: window.end, count, first_serial: 0 })
    }

    #[inline(never)]
    fn window(&self, now: Nanos) -> Range<Nanos> {
        match &self.calendar {
            Some(calendar) => calendar.window(self.per, now),
            None => now - now % self.per..round_up(now.saturating_add(1), self.per),
        }
    }

    fn end_of_new_window(&self, now: Nanos) -> Nanos {
        if self.align == Align::Epoch { self.window(now).end } else { now + self.per }
    }
}

impl Policy for FixedWindow {
    type State = State;

    fn profile(&self) -> Profile {
        let rule = match self.align {
            Align::Epoch => "fixed-window",
            Align::FirstHit => "fixed-window from first hit",
            Align::Counter => COUNTER,
        };
        Profile::new(rule, self.limit, Some(self.per))
    }

    #[inline(always)]
    fn ready_at(&self, state: &State, cost: u64, now: Nanos) -> Nanos {
        if cost <= self.limit.saturating_sub(self.count(state, now)) {
            return now;
        }
        self.overlapping(state, now).filter(|next| next.count > self.limit - cost).unwrap_or(*state).ends
    }

    #[inline(always)]
    fn charge(&mut self, state: &mut State, cost: u64, Stamp { now, serial }: Stamp) {
        if now >= state.last_end() {
            *state = State { ends: self.end_of_new_window(now), count: 0, first_serial: serial };
        }
        state.count = state.count.saturating_add(cost);
    }

    /// The default's figures, with no call for a window that is not moved.
    #[inline(always)]
    fn usage(&self, state: &State, now: Nanos, lag: Nanos) -> Usage {
        let (used, fresh_at) = match self.is_moved {
            true => (self.count(state, now), self.fresh_at(state, now)),
            false => (if now < state.ends { state.count } else { 0 }, state.last_end()),
        };
        Usage { limit: self.limit, remaining: self.limit.saturating_sub(used), used, fresh_at, lag, level: 0 }
    }

    fn reserves_until(&self, state: &State, now: Nanos) -> Nanos {
        // A window from the first hit would have to open at the turn.
        if self.align != Align::Epoch && now >= state.last_end() {
            0
        } else {
            self.fresh_after(state, 1, now)
        }
    }

    fn remaining(&self, state: &State, now: Nanos) -> u64 {
        self.limit.saturating_sub(self.count(state, now))
    }

    fn used(&self, state: &State, _remaining: u64, now: Nanos) -> u64 {
        self.count(state, now)
    }

    fn fresh_at(&self, state: &State, now: Nanos) -> Nanos {
        self.overlapping(state, now).filter(|_| now >= state.ends).unwrap_or(*state).last_end()
    }

    fn fresh_after(&self, state: &State, _cost: u64, now: Nanos) -> Nanos {
        if now >= state.last_end() { self.end_of_new_window(now) } else { state.ends }
    }

    fn refund(&mut self, state: &mut State, permits: u64, grant: u64, now: Nanos) {
        if grant >= state.first_serial && now < state.ends {
            state.count = state.count.saturating_sub(permits);
        }
    }

    fn give(&mut self, state: &mut State, permits: u64, stamp: Stamp) {
        state.count = state.count.saturating_sub(permits);
        state.first_serial = stamp.serial;
    }

    fn retune(&mut self, new: Self, states: &mut dyn Iterator<Item = &mut State>, Stamp { now, .. }: Stamp) {
        for state in states.filter(|state| now < state.ends && new.per != self.per) {
            // If the shorter window would be over already, recent hits still deserve one.
            let from_start = state.ends.saturating_add(new.per).saturating_sub(self.per);
            state.ends = match self.align {
                Align::Epoch => new.window(now).end,
                Align::FirstHit if from_start > now => from_start,
                Align::FirstHit => state.ends.min(now + new.per),
                Align::Counter => state.ends,
            };
        }
        *self = new;
    }

    fn numbers(&self) -> Option<Numbers> {
        Some(Numbers { calendar: self.calendar.clone(), ..Numbers::new(self.limit, self.per) })
    }

    fn set_numbers(&mut self, numbers: &Numbers) {
        (self.limit, self.per, self.is_moved) = (numbers.limit, numbers.per, false);
        if (self.calendar.is_some() || numbers.calendar.is_some()) && self.calendar != numbers.calendar {
            self.calendar.clone_from(&numbers.calendar);
        }
    }

    fn blank(&self) -> Option<Self> {
        Some(self.clone())
    }

    fn save(&self, state: &State, now: Nanos, out: &mut Writer) {
        out.instant(state.ends, now);
        out.number(if now < state.ends { state.count } else { 0 });
        out.serial(state.first_serial);
    }

    fn load(&mut self, state: &mut State, then: Stamp, input: &mut Reader) -> Result<()> {
        let ends = input.instant(then.now)?;
        // Two clocks can differ a little, and every calendar's windows end on a whole second.
        let step = if self.calendar.is_some() || self.is_moved { SECOND } else { self.per };
        let ends = if self.align == Align::Epoch { round_up(ends, step) } else { ends };
        *state = State { ends, count: input.number()?, first_serial: input.serial(then)? };
        Ok(())
    }
}
