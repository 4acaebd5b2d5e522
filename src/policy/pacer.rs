//! A load generator's schedule: operation n is due at n / rate, however late the earlier ones were.
//!
//! Times here are nanoseconds with a binary fraction, so one unit serves every rate.

use super::pacer_spec::{BURST_SCALE, RATE_SCALE, Spec, Verb};
use super::{Policy, Profile, Stamp};
use crate::answer::Reason;
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::options::OptionReader;
use crate::units::{MAX_COUNT, MILLISECOND, NEVER, Nanos, SECOND, saturate, wide};

const FRACTION_BITS: u32 = 44;

/// Lateness up to this is made good at once, not at the burst ratio. It covers a coarse timer's
/// tick, which is how rates far above the timer's resolution are met.
const TIMER_SLACK: Nanos = 16 * MILLISECOND;

fn fine(time: Nanos) -> u128 {
    u128::from(time) << FRACTION_BITS
}

fn coarse(time: u128) -> Nanos {
    saturate(time.div_ceil(1 << FRACTION_BITS))
}

pub(super) struct Pacer {
    limit: u64,
    interval: u128,
    catch_up_interval: u128,
    verb: Verb,
    stopped: bool,
    /// When it was stopped. The schedule stands still from then on.
    stopped_at: Nanos,
}

#[derive(Clone, Copy)]
pub(super) struct Schedule {
    /// When the next operation is due.
    due: u128,
    /// When the burst ratio allows it.
    allowed: u128,
    first_serial: u64,
    last_serial: u64,
}

impl Pacer {
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        let text = options.value("spec").map(|spec| spec.text().unwrap_or_default());
        let spec @ Spec { rate, burst, verb } = Spec::parse(options.required("spec", text, "1"))?;
        options.note("spec", &|| spec.print().into());
        let interval = (wide(SECOND, RATE_SCALE) << FRACTION_BITS) / rate;
        Ok(Self {
            limit: saturate(rate.div_ceil(RATE_SCALE.into())),
            interval,
            catch_up_interval: (interval * u128::from(BURST_SCALE) / u128::from(burst)).max(1),
            verb,
            stopped: verb == Verb::Stop,
            stopped_at: 0,
        })
    }

    fn schedule_time(&self, now: Nanos) -> u128 {
        fine(if self.stopped { self.stopped_at } else { now })
    }

    /// The schedule as of `now`. One that has not begun begins then.
    fn schedule(&self, state: &Option<Schedule>, Stamp { now, serial }: Stamp) -> Schedule {
        let Some(schedule) = *state else {
            return Schedule { due: fine(now), allowed: fine(now), first_serial: serial, last_serial: 0 };
        };
        let stopped_for = fine(now).saturating_sub(self.schedule_time(now));
        let allowed = schedule.allowed.max(fine(now.saturating_sub(TIMER_SLACK)));
        Schedule { due: schedule.due.saturating_add(stopped_for), allowed, ..schedule }
    }

    fn advanced(&self, state: &Option<Schedule>, cost: u64, stamp: Stamp) -> Schedule {
        let schedule = self.schedule(state, stamp);
        let after = |time: u128, interval: u128| time.saturating_add(interval.saturating_mul(cost.into()));
        Schedule {
            due: after(schedule.due, self.interval),
            allowed: after(schedule.allowed, self.catch_up_interval),
            last_serial: stamp.serial,
            ..schedule
        }
    }

    fn read_schedule(&self, state: &Option<Schedule>, now: Nanos) -> Schedule {
        self.schedule(state, Stamp { now, serial: 0 })
    }
}

impl Policy for Pacer {
    type State = Option<Schedule>;

    fn profile(&self) -> Profile {
        let refusal = if self.stopped { Reason::Paused } else { Reason::Limited };
        Profile { capacity: MAX_COUNT, refusal, ..Profile::new("pacer", self.limit, Some(SECOND)) }
    }

    fn ready_at(&self, state: &Self::State, _cost: u64, now: Nanos) -> Nanos {
        if self.stopped { NEVER } else { self.fresh_at(state, now) }
    }

    fn soonest(&self, state: &Self::State, _cost: u64, now: Nanos) -> Nanos {
        self.fresh_at(state, now)
    }

    fn charge(&mut self, state: &mut Self::State, cost: u64, stamp: Stamp) {
        *state = Some(self.advanced(state, cost, stamp));
        self.stopped_at = stamp.now;
    }

    fn remaining(&self, state: &Self::State, now: Nanos) -> u64 {
        let schedule = self.read_schedule(state, now);
        let passed = |time: u128, interval: u128| {
            fine(now).checked_sub(time).map_or(0, |late| saturate(late / interval + 1))
        };
        let due = passed(schedule.due, self.interval).min(passed(schedule.allowed, self.catch_up_interval));
        if self.stopped { 0 } else { due.min(MAX_COUNT) }
    }

    fn counted(&self, _cost: u64) -> u64 {
        0
    }

    fn fresh_at(&self, state: &Self::State, now: Nanos) -> Nanos {
        let schedule = self.read_schedule(state, now);
        coarse(schedule.due.max(schedule.allowed))
    }

    fn fresh_after(&self, state: &Self::State, cost: u64, now: Nanos) -> Nanos {
        self.fresh_at(&Some(self.advanced(state, cost, Stamp { now, serial: 0 })), now)
    }

    fn refund(&mut self, state: &mut Self::State, permits: u64, grant: u64, _now: Nanos) {
        if let Some(schedule) = state
            && grant >= schedule.first_serial
        {
            schedule.due = schedule.due.saturating_sub(self.interval.saturating_mul(permits.into()));
            if grant == schedule.last_serial {
                schedule.allowed =
                    schedule.allowed.saturating_sub(self.catch_up_interval.saturating_mul(permits.into()));
            }
        }
    }

    fn give(&mut self, state: &mut Self::State, permits: u64, stamp: Stamp) {
        let now = self.schedule_time(stamp.now);
        // A gift brings the next operation forward as far as now; it makes no backlog.
        let forward =
            |time: u128| time.saturating_sub(self.interval.saturating_mul(permits.into())).max(time.min(now));
        if let Some(schedule) = state {
            *schedule = Schedule {
                due: forward(schedule.due),
                allowed: forward(schedule.allowed),
                first_serial: stamp.serial,
                last_serial: 0,
            };
        }
    }

    fn retune(&mut self, new: Self, states: &mut dyn Iterator<Item = &mut Self::State>, stamp: Stamp) {
        let now = fine(stamp.now);
        // A wait that is under way becomes one of the new length; a backlog stays as it is.
        let respace = |time: u128, old: u128, new: u128| {
            if time > now { time.saturating_add(new).saturating_sub(old).max(now) } else { time }
        };
        for state in states.filter(|state| state.is_some()) {
            let old = self.schedule(state, stamp);
            let floor = if new.verb == Verb::Restart { now } else { 0 };
            *state = Some(Schedule {
                due: respace(old.due, self.interval, new.interval).max(floor),
                allowed: respace(old.allowed, self.catch_up_interval, new.catch_up_interval).max(floor),
                first_serial: stamp.serial,
                last_serial: 0,
            });
        }
        let stopped = if new.verb == Verb::Configure { self.stopped } else { new.stopped };
        *self = Self { stopped, stopped_at: stamp.now, ..new };
    }

    fn save(&self, state: &Self::State, now: Nanos, out: &mut Writer) {
        let schedule = self.read_schedule(state, now);
        out.number(state.is_some().into());
        out.wide(fine(now).saturating_sub(schedule.due));
        out.wide(schedule.due.saturating_sub(fine(now)));
        out.wide(schedule.allowed.saturating_sub(fine(now)));
    }

    fn load(&mut self, state: &mut Self::State, then: Stamp, input: &mut Reader) -> Result<()> {
        let (begun, behind, ahead, held) = (input.number()? > 0, input.wide()?, input.wide()?, input.wide()?);
        let now = self.schedule_time(then.now);
        *state = begun.then_some(Schedule {
            due: now.saturating_sub(behind).saturating_add(ahead),
            allowed: now.saturating_add(held),
            first_serial: then.serial,
            last_serial: 0,
        });
        Ok(())
    }

    fn lag(&self, state: &Self::State, now: Nanos) -> Nanos {
        now.saturating_sub(coarse(self.read_schedule(state, now).due))
    }
}
