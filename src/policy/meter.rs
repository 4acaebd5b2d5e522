//! A policy together with the state of each key, behind one object-safe face.

use alloc::boxed::Box;
use core::any::Any;

use super::{Observation, Policy, Profile, Running, Stamp};
use crate::answer::Outcome;
use crate::codec::{Reader, Writer};
use crate::collections::Paged;
use crate::error::Result;
use crate::keys::{ABSENT, Row};
use crate::plan::Numbers;
use crate::units::Nanos;

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub limit: u64,
    pub remaining: u64,
    pub used: u64,
    pub fresh_at: Nanos,
    /// How far behind schedule the key is, or was at the charge that led here.
    pub lag: Nanos,
    pub level: u64,
}

/// The methods of [`Policy`], by row. Reads accept [`ABSENT`].
pub(crate) trait Meter: Any + Send {
    fn profile(&self) -> Profile;
    fn profile_of(&self, row: Row) -> Profile;
    fn numbers(&self) -> Option<Numbers>;
    fn set_numbers(&mut self, numbers: &Numbers);
    fn ready_at(&self, row: Row, cost: u64, now: Nanos) -> Nanos;
    fn soonest(&self, row: Row, cost: u64, now: Nanos) -> Nanos;
    fn usage(&self, row: Row, now: Nanos) -> Usage;
    /// The usage that charging a cost that is ready would lead to.
    fn usage_after(&self, row: Row, cost: u64, now: Nanos) -> Usage;
    fn is_holding(&self, row: Row, now: Nanos) -> bool;
    fn running(&self, now: Nanos) -> Running;
    fn step(&self, now: Nanos) -> Nanos;
    fn save(&self, row: Row, now: Nanos, out: &mut Writer);

    /// Makes sure that a row new to the key table has a state.
    fn open(&mut self, row: Row);
    /// Follows the key table in losing its last row, whose state moves to `to` unless that is [`ABSENT`].
    fn remove_last_row(&mut self, last: Row, to: Row);
    fn start(&mut self, stamp: Stamp);
    fn make_up_for_timer(&mut self, row: Row, cost: u64, waited: Nanos, now: Nanos);
    fn charge(&mut self, row: Row, cost: u64, stamp: Stamp) -> Usage;
    /// `ready_at`, and `charge` if that is now, in one call.
    fn try_charge(&mut self, row: Row, cost: u64, stamp: Stamp) -> (Nanos, Usage);
    fn report(&mut self, row: Row, grant: u64, outcome: Outcome, stamp: Stamp) -> Option<Observation>;
    fn set_level(&mut self, row: Row, level: u64, stamp: Stamp);
    fn debit(&mut self, row: Row, permits: u64, grant: u64, stamp: Stamp);
    fn refund(&mut self, row: Row, permits: u64, grant: u64, now: Nanos);
    fn give(&mut self, row: Row, permits: u64, stamp: Stamp);
    fn release(&mut self, row: Row, grant: u64, now: Nanos);
    fn renew(&mut self, row: Row, grant: Stamp) -> bool;
    fn date_back(&mut self, row: Row, grant: u64, span: Nanos);
    fn reserves_until(&self, row: Row, now: Nanos) -> Nanos;
    fn reserve(&mut self, row: Row, cost: u64, turn: Nanos, stamp: Stamp);
    fn forget(&mut self, row: Row);
    fn forget_spent(&mut self, row: Row);
    /// `new` must follow the same rule. `rows` are those in use, in order.
    fn retune(&mut self, new: Box<dyn Meter>, rows: &mut dyn Iterator<Item = Row>, stamp: Stamp);
    /// With [`ABSENT`], only checks the input.
    fn load(&mut self, row: Row, then: Stamp, input: &mut Reader) -> Result<()>;

    /// A meter of the same policy, with no usage.
    fn blank(&self) -> Option<Box<dyn Meter>> {
        None
    }

    /// `retune` of one row, to these numbers and the other options of `like`. The meter keeps its own.
    fn convert(&mut self, _row: Row, _to: &Numbers, _like: Option<&dyn Meter>, _stamp: Stamp) {}
}

pub(crate) fn meter<P: Policy>(policy: P) -> Box<dyn Meter> {
    let mut states = Paged::default();
    states.push(P::State::default());
    Box::new(PerKey { policy, states, fresh: P::State::default() })
}

impl dyn Meter {
    /// One of its states, if it is a `P`.
    pub(crate) fn state_of<P: Policy>(&self, row: Row) -> Option<&P::State> {
        (self as &dyn Any).downcast_ref::<PerKey<P>>().map(|meter| meter.state(row))
    }

    /// The policy and one of its states, if it is a `P`.
    pub(crate) fn as_policy<P: Policy>(&mut self, row: Row) -> Option<(&mut P, &mut P::State)> {
        let PerKey { policy, states, .. } = (self as &mut dyn Any).downcast_mut::<PerKey<P>>()?;
        Some((policy, &mut states[row]))
    }
}

pub(super) struct PerKey<P: Policy> {
    pub policy: P,
    pub states: Paged<P::State>,
    fresh: P::State,
}

impl<P: Policy> PerKey<P> {
    #[inline]
    fn state(&self, row: Row) -> &P::State {
        self.states.get(row).unwrap_or(&self.fresh)
    }
}

impl<P: Policy> Meter for PerKey<P> {
    fn profile(&self) -> Profile {
        self.policy.profile()
    }

    fn profile_of(&self, row: Row) -> Profile {
        self.policy.profile_of(self.state(row))
    }

    fn numbers(&self) -> Option<Numbers> {
        self.policy.numbers()
    }

    fn set_numbers(&mut self, numbers: &Numbers) {
        self.policy.set_numbers(numbers);
    }

    fn blank(&self) -> Option<Box<dyn Meter>> {
        self.policy.blank().map(meter)
    }

    fn convert(&mut self, row: Row, to: &Numbers, like: Option<&dyn Meter>, stamp: Stamp) {
        let like = like.and_then(|like| (like as &dyn Any).downcast_ref::<Self>()).unwrap_or(self);
        let Some((mut new, own)) = like.policy.blank().zip(self.policy.blank()) else { return };
        new.set_numbers(to);
        self.policy.retune(new, &mut core::iter::once(&mut self.states[row]), stamp);
        self.policy.retune(own, &mut core::iter::empty(), stamp);
    }

    fn ready_at(&self, row: Row, cost: u64, now: Nanos) -> Nanos {
        self.policy.ready_at(self.state(row), cost, now)
    }

    fn soonest(&self, row: Row, cost: u64, now: Nanos) -> Nanos {
        self.policy.soonest(self.state(row), cost, now)
    }

    fn usage(&self, row: Row, now: Nanos) -> Usage {
        let state = self.state(row);
        self.policy.usage(state, now, self.policy.lag(state, now))
    }

    fn usage_after(&self, row: Row, cost: u64, now: Nanos) -> Usage {
        let usage = self.usage(row, now);
        let fresh_at = self.policy.fresh_after(self.state(row), cost, now);
        let remaining = self.policy.remaining_after(self.state(row), cost, now);
        Usage { remaining, used: usage.used + self.policy.counted(cost), fresh_at, ..usage }
    }

    fn is_holding(&self, row: Row, now: Nanos) -> bool {
        self.policy.is_holding(self.state(row), now)
    }

    fn running(&self, now: Nanos) -> Running {
        self.policy.running(now)
    }

    fn step(&self, now: Nanos) -> Nanos {
        self.policy.step(now)
    }

    fn save(&self, row: Row, now: Nanos, out: &mut Writer) {
        self.policy.save(self.state(row), now, out);
    }

    fn remove_last_row(&mut self, last: Row, to: Row) {
        self.states.give_up(last, to);
    }

    fn open(&mut self, row: Row) {
        if row == self.states.len() {
            self.states.push(P::State::default());
        } else {
            // Retuning passes over vacant rows, so what they hold may be of older numbers.
            self.states[row] = P::State::default();
        }
    }

    fn start(&mut self, stamp: Stamp) {
        self.policy.start(&mut self.states[0], stamp);
    }

    fn make_up_for_timer(&mut self, row: Row, cost: u64, waited: Nanos, now: Nanos) {
        self.policy.make_up_for_timer(&mut self.states[row], cost, waited, now);
    }

    fn charge(&mut self, row: Row, cost: u64, stamp: Stamp) -> Usage {
        let state = &mut self.states[row];
        let lag = self.policy.lag(state, stamp.now);
        self.policy.charge(state, cost, stamp);
        self.policy.usage(state, stamp.now, lag)
    }

    fn try_charge(&mut self, row: Row, cost: u64, stamp: Stamp) -> (Nanos, Usage) {
        self.policy.try_charge(&mut self.states[row], cost, stamp)
    }

    fn report(&mut self, row: Row, grant: u64, outcome: Outcome, stamp: Stamp) -> Option<Observation> {
        self.policy.report(&mut self.states[row], grant, outcome, stamp)
    }

    fn set_level(&mut self, row: Row, level: u64, stamp: Stamp) {
        self.policy.set_level(&mut self.states[row], level, stamp);
    }

    fn debit(&mut self, row: Row, permits: u64, grant: u64, stamp: Stamp) {
        self.policy.debit(&mut self.states[row], permits, grant, stamp);
    }

    fn refund(&mut self, row: Row, permits: u64, grant: u64, now: Nanos) {
        self.policy.refund(&mut self.states[row], permits, grant, now);
    }

    fn give(&mut self, row: Row, permits: u64, stamp: Stamp) {
        self.policy.give(&mut self.states[row], permits, stamp);
    }

    fn release(&mut self, row: Row, grant: u64, now: Nanos) {
        self.policy.release(&mut self.states[row], grant, now);
    }

    fn renew(&mut self, row: Row, grant: Stamp) -> bool {
        self.policy.renew(&mut self.states[row], grant)
    }

    fn date_back(&mut self, row: Row, grant: u64, span: Nanos) {
        self.policy.date_back(&mut self.states[row], grant, span);
    }

    fn reserves_until(&self, row: Row, now: Nanos) -> Nanos {
        self.policy.reserves_until(self.state(row), now)
    }

    fn reserve(&mut self, row: Row, cost: u64, turn: Nanos, stamp: Stamp) {
        self.policy.reserve(&mut self.states[row], cost, turn, stamp);
    }

    fn forget(&mut self, row: Row) {
        self.policy.forget(&mut self.states[row]);
    }

    fn forget_spent(&mut self, row: Row) {
        self.policy.forget_spent(&mut self.states[row]);
    }

    fn retune(&mut self, new: Box<dyn Meter>, rows: &mut dyn Iterator<Item = Row>, stamp: Stamp) {
        if let Ok(new) = (new as Box<dyn Any>).downcast::<Self>() {
            let (mut states, mut next) = (self.states.iter_mut(), 0);
            let mut in_use =
                rows.map_while(|row| states.nth((row - core::mem::replace(&mut next, row + 1)) as usize));
            self.policy.retune(new.policy, &mut in_use, stamp);
        }
    }

    fn load(&mut self, row: Row, then: Stamp, input: &mut Reader) -> Result<()> {
        input.will_need(size_of::<P::State>());
        let mut scratch = P::State::default();
        let state = if row == ABSENT { &mut scratch } else { &mut self.states[row] };
        self.policy.load(state, then, input)
    }
}
