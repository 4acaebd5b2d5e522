//! Time and counts, and the bounds that keep their arithmetic from overflowing.

/// Nanoseconds: a span, or an instant counted from the Unix epoch.
pub type Nanos = u64;

/// The largest limit, burst or cost: the largest whole number that every host can hold exactly.
pub const MAX_COUNT: u64 = (1 << 53) - 1;

/// The longest period: 100 years.
pub const MAX_PERIOD: Nanos = 36_525 * DAY;

/// The latest clock reading, in the year 2262.
pub const MAX_TIME: Nanos = i64::MAX as Nanos;

/// An instant that time alone never reaches.
pub(crate) const NEVER: Nanos = Nanos::MAX;

pub(crate) const MICROSECOND: Nanos = 1_000;
pub(crate) const MILLISECOND: Nanos = 1_000_000;
pub(crate) const SECOND: Nanos = 1_000 * MILLISECOND;
pub(crate) const MINUTE: Nanos = 60 * SECOND;
pub(crate) const HOUR: Nanos = 60 * MINUTE;
pub(crate) const DAY: Nanos = 24 * HOUR;

/// When a change is made. Serials order the changes of one instant, and each is used once.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub now: Nanos,
    pub serial: u64,
}

/// The time left until `instant`, unless it never comes.
#[inline(always)]
pub(crate) fn time_until(instant: Nanos, now: Nanos) -> Option<Nanos> {
    if instant == NEVER { None } else { Some(instant.saturating_sub(now)) }
}

/// The product of two counts, which cannot overflow.
#[inline(always)]
pub(crate) fn wide(a: u64, b: u64) -> u128 {
    if cfg!(target_arch = "wasm32") { wide_by_halves(a, b) } else { u128::from(a) * u128::from(b) }
}

/// Wasm has no wide multiplication, and the library's is a call that returns through memory.
#[inline(always)]
fn wide_by_halves(a: u64, b: u64) -> u128 {
    const LOW: u64 = u32::MAX as u64;
    let lows = (a & LOW) * (b & LOW);
    let middle = (a >> 32) * (b & LOW) + (lows >> 32);
    let other_middle = (a & LOW) * (b >> 32) + (middle & LOW);
    let high = (a >> 32) * (b >> 32) + (middle >> 32) + (other_middle >> 32);
    u128::from(high) << 64 | u128::from(other_middle << 32 | lows & LOW)
}

pub(crate) fn saturate(value: u128) -> u64 {
    u64::try_from(value).unwrap_or(u64::MAX)
}

pub(crate) fn nanos(duration: core::time::Duration) -> Nanos {
    saturate(duration.as_nanos())
}

/// Divides, rounding up and saturating. Anything above zero takes for ever at a rate of zero.
#[inline(always)]
pub(crate) fn div_up(dividend: u128, divisor: u64) -> u64 {
    const TWO_TO_50: f64 = (1u64 << 50) as f64;
    if dividend == 0 {
        return 0;
    }
    if dividend >> 64 == 0 && divisor > 0 {
        return (dividend as u64 - 1) / divisor + 1;
    }
    // A wider division is slow. Doubles give a quotient below 2^50 to within less than one, and the
    // remainder then makes it exact.
    if dividend >> 50 < u128::from(divisor) && divisor < 1 << 61 {
        let (high, low) = ((dividend >> 50) as i64, dividend as i64 & ((1 << 50) - 1));
        let rough = (high as f64 * TWO_TO_50 + low as f64) / divisor as i64 as f64;
        // Adding 2^52 leaves the nearest whole number in the low bits, without a checked conversion.
        let quotient = ((rough + 4.0 * TWO_TO_50).to_bits() & ((1 << 52) - 1)) as i64;
        let remainder = (dividend as i64).wrapping_sub(quotient.wrapping_mul(divisor as i64));
        return (quotient + i64::from(remainder > 0)) as u64;
    }
    long_div_up(dividend, divisor)
}

#[inline(never)]
fn long_div_up(dividend: u128, divisor: u64) -> u64 {
    if divisor == 0 { u64::MAX } else { saturate(dividend.div_ceil(divisor.into())) }
}

/// The first multiple of `step` that is not before `instant`.
pub(crate) fn round_up(instant: Nanos, step: Nanos) -> Nanos {
    instant.div_ceil(step).saturating_mul(step)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Numbers of every width, with runs of ones and zeros, which is where carries go wrong.
    fn samples() -> impl Iterator<Item = u64> + Clone {
        (0..64).flat_map(|shift| {
            [u64::MAX >> shift, 1 << shift, 0x9e37_79b9_7f4a_7c15 >> shift, 0xbf58_476d_1ce4_e5b9 >> shift]
        })
    }

    #[test]
    fn the_quick_arithmetic_is_exact() {
        for (a, b) in samples().flat_map(|a| samples().map(move |b| (a, b))) {
            let product = u128::from(a) * u128::from(b);
            assert_eq!(wide_by_halves(a, b), product);
            for dividend in
                [product - 1, product, product + 1, product + u128::from(b / 2), product + u128::from(b - 1)]
            {
                assert_eq!(div_up(dividend, b), saturate(dividend.div_ceil(b.into())), "{dividend} / {b}");
            }
        }
    }
}
