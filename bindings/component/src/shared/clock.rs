//! The engine's time: since the Unix epoch, counting time asleep, and never stepping back.
//!
//! It is the monotonic clock plus the largest lead that the wall clock has had over it.

use std::cell::Cell;

use paceline::Nanos;

use crate::host;

/// A smaller gain is taken for the noise of reading two clocks in turn.
const SMALLEST_STEP: i128 = 20_000_000;

thread_local! {
    static LEAD: Cell<Option<i128>> = const { Cell::new(None) };
    /// Following the wall clock here as well would count each step twice.
    static HOST_FOLLOWS_WALL: Cell<bool> = const { Cell::new(false) };
}

/// Whether the clock has been read. Until then nobody can be waiting.
#[inline]
pub fn has_started() -> bool {
    LEAD.get().is_some()
}

/// The present time, from the host's own reading if it gave one.
#[inline]
pub fn now(reading: Option<u64>) -> Nanos {
    if reading.is_some() {
        HOST_FOLLOWS_WALL.set(true);
    }
    match LEAD.get() {
        Some(lead) if HOST_FOLLOWS_WALL.get() => shift(reading.unwrap_or_else(host::monotonic_now), lead),
        _ => follow_wall(),
    }
}

/// An instant of the engine's, on the host's monotonic clock. 0 stays 0, which means "already".
pub fn host_instant(instant: Nanos) -> u64 {
    if instant == 0 { 0 } else { shift(instant, -LEAD.get().unwrap_or(0)) }
}

fn follow_wall() -> Nanos {
    // In this order, a delay between the two readings can only make the lead look smaller.
    let (wall, monotonic) = (host::wall_now(), host::monotonic_now());
    let measured = i128::from(wall) - i128::from(monotonic);
    let lead = LEAD.get().filter(|&lead| measured - lead < SMALLEST_STEP).unwrap_or(measured);
    LEAD.set(Some(lead));
    shift(monotonic, lead)
}

#[inline]
fn shift(instant: u64, by: i128) -> u64 {
    (i128::from(instant) + by).clamp(0, u64::MAX.into()) as u64
}
