//! The token bucket, which is also GCRA and the leaky bucket.
//!
//! It counts in ticks: a permit is `per` ticks and a nanosecond refills `limit` ticks, so every
//! quantity is whole and no rate drifts.

use super::held_meter::by_fields;
use super::low_water::{LowWater, MarkRef};
use super::{Policy, Profile, Stamp, Usage};
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::options::OptionReader;
use crate::plan::Numbers;
use crate::units::{MAX_COUNT, MICROSECOND, MILLISECOND, Nanos, div_up, wide};

/// A full bucket loses its refill while a waiter's timer is late. Up to this much is made good, which covers
/// a timer's tick. Anything longer is a stall, and none of that is.
const TIMER_SLACK: Nanos = 5 * MILLISECOND;
/// Less than this is no late timer, but a due time that was rounded up.
const LEAST_LATENESS: Nanos = 1_000;
/// Grants that are this far apart lose little to a tick, so they keep their spacing to the letter.
const STRICT_SPACING: Nanos = 100 * MILLISECOND;

pub(super) struct Bucket {
    pub limit: u64,
    pub per: Nanos,
    pub burst: u64,
    /// Whether the burst stays as it is under a plan's limit.
    is_burst_stated: bool,
    /// The burst, in ticks.
    depth: u128,
    /// What `initial` leaves out. It does not refill until first use, since building reads no clock.
    withheld: u128,
    pub low_water: LowWater,
}

#[derive(Clone, Copy, Default)]
pub(super) struct State {
    /// When the bucket is full again, in ticks: GCRA's theoretical arrival time.
    full_at: u128,
    pub last_charge: MarkRef,
}

impl Bucket {
    pub fn read(options: &mut OptionReader, default_burst: Option<u64>) -> Result<Self> {
        let limit = options.required_count("limit")?;
        let per = options.required_period("per")?;
        let stated_burst = options.whole("burst", limit.min(1)..=MAX_COUNT)?.or(default_burst);
        let burst = stated_burst.unwrap_or(limit);
        let initial = options.whole("initial", 0..=burst)?.unwrap_or(burst);
        let withheld = wide(burst - initial, per);
        Ok(Self { is_burst_stated: stated_burst.is_some(), withheld, ..Self::at_rate(limit, per, burst) })
    }

    pub fn at_rate(limit: u64, per: Nanos, burst: u64) -> Self {
        let (depth, low_water) = (wide(burst, per), LowWater::default());
        Self { limit, per, burst, is_burst_stated: true, depth, withheld: 0, low_water }
    }

    /// The same permits in the ticks of another period. It rounds as a store that counts in microseconds must, since a
    /// later change to a longer period would magnify the difference.
    pub fn rescale(&self, ticks: u128, per: Nanos, rounds_up: bool) -> u128 {
        let (old, new) = (u128::from(self.per), u128::from(per));
        let step = if per != self.per && per.is_multiple_of(MICROSECOND) { MICROSECOND.into() } else { 1 };
        let fraction = (ticks % old * (new / step) + if rounds_up { old - 1 } else { 0 }) / old * step;
        (ticks / old).saturating_mul(new).saturating_add(fraction)
    }

    /// The state after a charge, which leaves no mark.
    pub fn charged(&self, state: &State, cost: u64, now: Nanos) -> State {
        State { full_at: self.full_after(state, cost, now), ..*state }
    }

    fn capacity(&self) -> u64 {
        if self.limit == 0 { 0 } else { self.burst }
    }

    #[inline]
    pub fn owed(&self, state: &State, now: Nanos) -> u128 {
        state.full_at.saturating_sub(wide(now, self.limit)).saturating_add(self.withheld)
    }

    #[inline]
    pub fn set_owed(&self, state: &mut State, owed: u128, now: Nanos) {
        state.full_at = wide(now, self.limit).saturating_add(owed);
    }

    /// Whether `ready_at` is now, without the division that finds when else it is.
    #[inline(always)]
    pub fn has(&self, state: &State, cost: u64, now: Nanos) -> bool {
        let refilled = wide(now, self.limit);
        match self.narrow_ticks(state, cost, refilled) {
            Some((owed, ticks)) => u128::from(owed + ticks) + self.withheld <= self.depth,
            None => self.has_wide(state, cost, refilled),
        }
    }

    #[inline(never)]
    fn has_wide(&self, state: &State, cost: u64, refilled: u128) -> bool {
        state.full_at.saturating_sub(refilled).saturating_add(self.withheld) <= self.depth - self.ticks(cost)
    }

    /// When the bucket is full again after a charge.
    fn full_after(&self, state: &State, cost: u64, now: Nanos) -> u128 {
        let from = if self.is_catching_up(state, now) {
            state.full_at
        } else {
            wide(now, self.limit).saturating_add(self.owed(state, now))
        };
        from.saturating_add(wide(cost, self.per))
    }

    pub fn is_catching_up(&self, state: &State, now: Nanos) -> bool {
        state.last_charge.is_catching_up() && self.is_within_slack(state, now)
    }

    fn is_within_slack(&self, state: &State, now: Nanos) -> bool {
        (wide(now.saturating_sub(TIMER_SLACK), self.limit)..=wide(now, self.limit)).contains(&state.full_at)
    }

    #[inline(always)]
    fn ticks(&self, cost: u64) -> u128 {
        if cost == 1 { self.per.into() } else { wide(cost, self.per) }
    }

    /// The ticks that are owed and those of a cost, if each fits in 63 bits, as they do for most limits.
    #[inline(always)]
    fn narrow_ticks(&self, state: &State, cost: u64, refilled: u128) -> Option<(u64, u64)> {
        let ticks = self.ticks(cost);
        let owed = state.full_at.wrapping_sub(refilled);
        if (ticks | owed) >> 63 == 0 {
            Some((owed as u64, ticks as u64))
        } else if ticks >> 63 == 0 && state.full_at < refilled {
            Some((0, ticks as u64))
        } else {
            None
        }
    }

    /// `try_charge` of a bucket that is not catching up, given what is owed before and after a charge.
    #[inline(always)]
    fn charge_ticks(
        &mut self,
        state: &mut State,
        (refilled, owed, charged): (u128, u128, u128),
        Stamp { now, serial }: Stamp,
    ) -> (Nanos, Usage) {
        let (ready_at, owed) = if charged <= self.depth {
            state.last_charge = self.low_water.record(state.last_charge, owed, serial);
            state.full_at = refilled + charged;
            (now, charged)
        } else {
            (self.after_refilling(charged - self.depth, now), owed)
        };
        let (used, fresh_at) = (div_up(owed, self.per), self.after_refilling(owed, now));
        let remaining = self.burst.saturating_sub(used);
        (ready_at, Usage { limit: self.limit, remaining, used, fresh_at, lag: 0, level: 0 })
    }

    /// `try_charge` of a bucket that is catching up, or whose ticks take 128 bits.
    #[inline(never)]
    fn try_charge_wide(
        &mut self,
        state: &mut State,
        cost: u64,
        refilled: u128,
        stamp: Stamp,
    ) -> (Nanos, Usage) {
        if state.last_charge.is_catching_up() {
            return self.charge_while_catching_up(state, cost, stamp);
        }
        let owed = state.full_at.saturating_sub(refilled);
        self.charge_ticks(state, (refilled, owed, owed.saturating_add(self.ticks(cost))), stamp)
    }

    #[cold]
    #[inline(never)]
    fn charge_while_catching_up(&mut self, state: &mut State, cost: u64, stamp: Stamp) -> (Nanos, Usage) {
        let ready_at = self.ready_at(state, cost, stamp.now);
        if ready_at <= stamp.now {
            self.charge(state, cost, stamp);
        }
        (ready_at, self.usage(state, stamp.now, 0))
    }

    pub fn refund_ticks(&mut self, state: &mut State, ticks: u128, grant: u64, now: Nanos) {
        let wanted = ticks.min(self.owed(state, now));
        state.full_at -= self.low_water.withdraw(state.last_charge, grant, wanted);
    }

    #[inline(always)]
    fn after_refilling(&self, ticks: u128, now: Nanos) -> Nanos {
        now.saturating_add(div_up(ticks, self.limit))
    }
}

impl Policy for Bucket {
    type State = State;

    fn profile(&self) -> Profile {
        let linger = (100 * MILLISECOND).saturating_sub(div_up(self.per.into(), self.limit));
        Profile {
            capacity: self.capacity(),
            linger,
            ..Profile::new("token-bucket", self.limit, Some(self.per))
        }
    }

    #[inline]
    fn ready_at(&self, state: &State, cost: u64, now: Nanos) -> Nanos {
        let shortfall = self.owed(state, now).saturating_sub(wide(self.burst - cost, self.per));
        self.after_refilling(shortfall, now)
    }

    #[inline]
    fn charge(&mut self, state: &mut State, cost: u64, stamp: Stamp) {
        let (owed, full_at) = (self.owed(state, stamp.now), self.full_after(state, cost, stamp.now));
        state.last_charge = if full_at <= wide(stamp.now, self.limit) && state.last_charge.is_catching_up() {
            MarkRef::catching_up(stamp.serial)
        } else {
            self.low_water.record(state.last_charge, owed, stamp.serial)
        };
        state.full_at = full_at;
    }

    fn reserves_until(&self, _state: &State, _now: Nanos) -> Nanos {
        Nanos::MAX
    }

    /// Its mark is what is owed at the turn, so no refund of an earlier grant lets a newcomer crowd that turn.
    fn reserve(&mut self, state: &mut State, cost: u64, turn: Nanos, stamp: Stamp) {
        self.charge(state, cost, Stamp { now: turn, ..stamp });
    }

    fn make_up_for_timer(&mut self, state: &mut State, cost: u64, waited: Nanos, now: Nanos) {
        let is_fast = wide(cost, self.per) < wide(STRICT_SPACING, self.limit);
        let is_late = state.full_at.saturating_add(wide(LEAST_LATENESS, self.limit)) <= wide(now, self.limit);
        if is_fast && is_late && self.is_within_slack(state, now) && !state.last_charge.is_catching_up() {
            state.full_at = state.full_at.max(wide(now.saturating_sub(waited), self.limit));
            // It owes nothing, so no earlier grant has anything left to refund.
            state.last_charge = MarkRef::catching_up(state.last_charge.serial());
        }
    }

    #[inline]
    fn remaining(&self, state: &State, now: Nanos) -> u64 {
        self.capacity().saturating_sub(div_up(self.owed(state, now), self.per))
    }

    #[inline]
    fn fresh_at(&self, state: &State, now: Nanos) -> Nanos {
        match self.owed(state, now) {
            0 => div_up(state.full_at, self.limit),
            owed => self.after_refilling(owed, now),
        }
    }

    /// The same steps as the default's, working out what is owed only once.
    #[inline(always)]
    fn try_charge(&mut self, state: &mut State, cost: u64, stamp: Stamp) -> (Nanos, Usage) {
        let refilled = wide(stamp.now, self.limit);
        match self.narrow_ticks(state, cost, refilled) {
            Some((owed, ticks)) if !state.last_charge.is_catching_up() => {
                self.charge_ticks(state, (refilled, owed.into(), (owed + ticks).into()), stamp)
            }
            _ => by_fields(self.try_charge_wide(state, cost, refilled, stamp)),
        }
    }

    fn fresh_after(&self, state: &State, cost: u64, now: Nanos) -> Nanos {
        div_up(self.full_after(state, cost, now), self.limit)
    }

    fn remaining_after(&self, state: &State, cost: u64, now: Nanos) -> u64 {
        let owed = self.full_after(state, cost, now).saturating_sub(wide(now, self.limit));
        self.capacity().saturating_sub(div_up(owed, self.per))
    }

    fn refund(&mut self, state: &mut State, permits: u64, grant: u64, now: Nanos) {
        self.refund_ticks(state, wide(permits, self.per), grant, now);
    }

    fn give(&mut self, state: &mut State, permits: u64, stamp: Stamp) {
        let owed = self.owed(state, stamp.now).saturating_sub(wide(permits, self.per));
        self.set_owed(state, owed, stamp.now);
    }

    fn retune(
        &mut self,
        mut new: Self,
        states: &mut dyn Iterator<Item = &mut State>,
        Stamp { now, .. }: Stamp,
    ) {
        new.withheld = 0;
        for state in states {
            new.set_owed(state, self.rescale(self.owed(state, now), new.per, true), now);
            if new.per != self.per {
                let old = Self::at_rate(self.limit, self.per, 0);
                self.low_water.rescale(state.last_charge, &|ticks| old.rescale(ticks, new.per, false));
            }
        }
        new.low_water = core::mem::take(&mut self.low_water);
        *self = new;
    }

    fn used(&self, state: &State, _remaining: u64, now: Nanos) -> u64 {
        div_up(self.owed(state, now), self.per)
    }

    fn numbers(&self) -> Option<Numbers> {
        Some(Numbers {
            burst: self.is_burst_stated.then_some(self.burst),
            ..Numbers::new(self.limit, self.per)
        })
    }

    #[inline(always)]
    fn set_numbers(&mut self, &Numbers { limit, per, burst, .. }: &Numbers) {
        (self.limit, self.per, self.burst, self.is_burst_stated) =
            (limit, per, burst.unwrap_or(limit), burst.is_some());
        self.depth = wide(self.burst, per);
    }

    fn blank(&self) -> Option<Self> {
        Some(Self { withheld: 0, low_water: LowWater::default(), ..*self })
    }

    fn save(&self, state: &State, now: Nanos, out: &mut Writer) {
        out.wide(self.owed(state, now));
        self.low_water.save(state.last_charge, out);
    }

    fn load(&mut self, state: &mut State, then: Stamp, input: &mut Reader) -> Result<()> {
        self.set_owed(state, input.wide()?, then.now);
        state.last_charge = self.low_water.load(then, input)?;
        Ok(())
    }

    fn start(&mut self, state: &mut State, stamp: Stamp) {
        let withheld = core::mem::take(&mut self.withheld);
        state.last_charge = MarkRef::unrecorded(stamp.serial);
        self.set_owed(state, withheld, stamp.now);
    }
}
