//! A token bucket's state for one key, as a single word so that threads can decide on it
//! without the engine.

use super::bucket::{Bucket, State};
use super::{HeldMeter, Meter, Stamp};
use crate::answer::Reading;
use crate::keys::Row;
use crate::units::{Nanos, div_up, wide};

/// No quantity in a word is larger, so no sum of three overflows.
const MAX_TICKS: u64 = 1 << 62;
/// A faster count of ticks would reach [`MAX_TICKS`] within seconds.
const MAX_REFILL: u64 = 1 << 30;

/// A bucket's numbers, in the coarsest ticks that keep them whole.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TickScale {
    /// When the count of ticks began.
    pub since: Nanos,
    pub limit: u64,
    /// The ticks that a nanosecond refills.
    pub refill: u64,
    /// The ticks in a permit.
    pub permit: u64,
    /// The ticks in a full bucket.
    pub capacity: u64,
}

pub(crate) struct BucketWord {
    pub scale: TickScale,
    /// The tick at which the bucket is full again, which is all of its state.
    pub full_at: u64,
    /// Stands for every grant made on this word.
    pub serial: u64,
}

/// A decision on a word. Its figures take divisions, so they are worked out only if asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WordDecision {
    pub is_granted: bool,
    /// What the bucket becomes if it is a grant.
    pub full_at: u64,
    scale: TickScale,
    price: u64,
    /// What the bucket owes after it.
    owed: u64,
    now: Nanos,
}

impl TickScale {
    #[inline]
    pub fn ticks_at(&self, now: Nanos) -> Option<u64> {
        now.checked_sub(self.since)?.checked_mul(self.refill).filter(|&ticks| ticks <= MAX_TICKS)
    }

    /// Decides as the bucket would, or returns `None` for what only the engine can answer.
    /// A reader that raced with a new checkout may pass any numbers at all; it then discards the result.
    #[inline]
    pub fn decide(self, full_at: u64, cost: u64, now: Nanos) -> Option<WordDecision> {
        let elapsed = self.ticks_at(now)?;
        let price = cost.checked_mul(self.permit).filter(|&price| price > 0)?;
        let owed = full_at.saturating_sub(elapsed);
        let is_granted = owed <= self.capacity.checked_sub(price)?;
        let owed = if is_granted { owed + price } else { owed };
        Some(WordDecision { is_granted, full_at: elapsed.wrapping_add(owed), scale: self, price, owed, now })
    }
}

impl WordDecision {
    pub fn cost(&self) -> u64 {
        self.price / self.scale.permit
    }

    pub fn retry_after(&self) -> Option<Nanos> {
        (!self.is_granted).then(|| (self.owed + self.price - self.scale.capacity).div_ceil(self.scale.refill))
    }

    pub fn reading(&self) -> Reading {
        let TickScale { limit, refill, permit, capacity, .. } = self.scale;
        let remaining = capacity.saturating_sub(self.owed) / permit;
        let used = self.owed.div_ceil(permit);
        Reading { used, ..Reading::new(limit, remaining, Some(self.owed.div_ceil(refill))) }
    }

    /// How much of `permits` time has yet to refill, where a permit is `per` ticks. A word keeps no
    /// low-water marks, so this is all that is known to be safe to refund.
    fn unrefilled(&self, permits: u64, per: Nanos, now: Nanos) -> u128 {
        let TickScale { refill, permit, .. } = self.scale;
        let refilled = now.saturating_sub(self.now).saturating_mul(refill);
        wide(self.owed.saturating_sub(refilled).min(permits * permit), per) / u128::from(permit)
    }
}

impl HeldMeter {
    /// Checks out a row whose numbers are steady, if this is a bucket and they fit in a word.
    pub fn check_out(&mut self, row: Row, since: Nanos, Stamp { now, serial }: Stamp) -> Option<BucketWord> {
        let (bucket, state) = self.steady_bucket(row)?;
        if bucket.is_catching_up(state, now) {
            return None;
        }
        let tick = greatest_common_divisor(bucket.limit, bucket.per);
        let (refill, permit, owed) = (bucket.limit / tick, bucket.per / tick, bucket.owed(state, now));
        let scale = TickScale {
            since,
            limit: bucket.limit,
            refill,
            permit,
            capacity: bucket.burst.saturating_mul(permit),
        };
        // All that this is compared with is a multiple of `tick`, so rounding up changes no answer
        // on this scale. Only a reconfiguration leaves anything to round.
        let owed_ticks = div_up(owed, tick);
        if !(1..=MAX_REFILL).contains(&refill) || scale.capacity.max(owed_ticks) > MAX_TICKS {
            return None;
        }
        let full_at = scale.ticks_at(now)? + owed_ticks;
        state.last_charge = bucket.low_water.record(state.last_charge, owed, serial);
        Some(BucketWord { scale, full_at, serial })
    }

    /// Writes back a row that nothing else has touched since it was checked out.
    pub fn write_back(&mut self, row: Row, (since, full_at): (Nanos, u64), now: Nanos) {
        let Some((bucket, state)) = self.steady_bucket(row) else { return };
        // It has never owed less than it would now without the word's grants.
        let (checkout, least) = (state.last_charge, bucket.owed(state, now));
        state.last_charge = bucket.low_water.record(checkout, least, checkout.serial());
        bucket.set_owed(state, wide(full_at, greatest_common_divisor(bucket.limit, bucket.per)), since);
    }

    /// Gives back up to `permits` of a grant that was made on the word with this serial.
    pub fn refund_cached(
        &mut self,
        row: Row,
        (decision, serial): (&WordDecision, u64),
        permits: u64,
        now: Nanos,
    ) {
        let refund = |meter: &mut dyn Meter| {
            if let Some((bucket, state)) = meter.as_policy::<Bucket>(row) {
                bucket.refund_ticks(state, decision.unrefilled(permits, bucket.per, now), serial, now);
            }
        };
        match self.planned_mut() {
            Some(planned) => planned.give_back(row, None, Stamp { now, serial }, &refund),
            None => refund(&mut **self),
        }
    }

    /// The bucket with the row's own numbers, and its state.
    fn steady_bucket(&mut self, row: Row) -> Option<(&mut Bucket, &mut State)> {
        let plain = if self.planned().is_some() { self.planned_mut()?.steady_meter(row) } else { self };
        plain.as_policy::<Bucket>(row)
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
