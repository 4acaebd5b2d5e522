//! What to add to the monotonic clock to get a time since the Unix epoch that counts time asleep,
//! follows the wall clock forward, and never steps back.

use crate::units::Nanos;

/// A smaller step is taken for the noise of reading three clocks in turn.
const SMALLEST_STEP: i128 = 20_000_000;

/// The operating system's clocks, read in this order, so that a delay between two readings can only
/// make the offset look smaller.
#[derive(Clone, Copy)]
pub(super) struct Readings {
    pub wall: Nanos,
    /// Monotonic, and counts time asleep where the system has such a clock.
    pub since_boot: Nanos,
    pub monotonic: Nanos,
}

#[derive(Default)]
pub(super) struct Offset {
    /// The latest wall time at which the machine has seemed to boot.
    boot: Option<i128>,
    offset: Option<i128>,
}

impl Offset {
    /// The offset in the light of new readings, for a wrapping addition.
    pub fn update(&mut self, Readings { wall, since_boot, monotonic }: Readings) -> Nanos {
        let boot = i128::from(wall) - i128::from(since_boot);
        let boot = *self.boot.insert(self.boot.map_or(boot, |earlier| earlier.max(boot)));
        let measured = boot + i128::from(since_boot) - i128::from(monotonic);
        let kept = self.offset.filter(|&offset| measured - offset < SMALLEST_STEP);
        *self.offset.insert(kept.unwrap_or(measured)) as Nanos
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::SECOND;

    /// The clock's time after each reading of `[wall, since boot, monotonic]`, all in seconds.
    fn times<const N: usize>(readings: [[u64; 3]; N]) -> [u64; N] {
        let mut offset = Offset::default();
        readings.map(|reading| {
            let [wall, since_boot, monotonic] = reading.map(|seconds| seconds * SECOND);
            monotonic.wrapping_add(offset.update(Readings { wall, since_boot, monotonic })) / SECOND
        })
    }

    #[test]
    fn it_follows_the_wall_clock_forward() {
        assert_eq!(times([[1000, 10, 10], [5001, 11, 11], [5002, 12, 12]]), [1000, 5001, 5002]);
    }

    #[test]
    fn a_step_back_and_its_correction_change_nothing() {
        assert_eq!(times([[1000, 10, 10], [401, 11, 11], [1002, 12, 12]]), [1000, 1001, 1002]);
    }

    #[test]
    fn time_asleep_counts_once_even_after_a_step_back() {
        assert_eq!(times([[1000, 10, 10], [1301, 311, 11]]), [1000, 1301]);
        assert_eq!(times([[1000, 10, 10], [401, 11, 11], [702, 312, 12]]), [1000, 1001, 1302]);
    }

    #[test]
    fn a_wall_clock_behind_the_monotonic_one_is_followed_too() {
        assert_eq!(times([[5, 10, 10], [1000, 11, 11]]), [5, 1000]);
    }
}
