//! What the other component imports as `host`, from WASI.

pub use crate::wasi::clocks::monotonic_clock::now as monotonic_now;
use crate::wasi::clocks::system_clock;
pub use crate::wasi::random::random::get_random_u64 as seed;

pub fn wall_now() -> u64 {
    let now = system_clock::now();
    u64::try_from(now.seconds)
        .unwrap_or(0)
        .saturating_mul(1_000_000_000)
        .saturating_add(now.nanoseconds.into())
}
