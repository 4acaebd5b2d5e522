//! Running out of memory without a trap.
//!
//! A failed allocation ends a wasm instance, and every limiter in it. So whatever grows with use asks
//! here first, and stops while there is still headroom. The small allocations elsewhere then cannot fail.
//! On other targets the answer is always yes: the heap there is the program's, and so is the policy.

use alloc::{collections::VecDeque, vec::Vec};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::error::{Result, out_of_memory};

const KIB: usize = 1024;

/// More than any call allocates unasked: a page of each of a key's tables, or a copy of the longest key.
const HEADROOM: usize = 384 * KIB;

/// The sum of all live [`Reservation`]s.
static RESERVED: AtomicUsize = AtomicUsize::new(0);

/// How much of the headroom leases may take between two looks at the memory.
const UNCHECKED_MOST: usize = 16 * KIB;

/// What leases have taken since the last look.
static UNCHECKED: AtomicUsize = AtomicUsize::new(0);

/// How many waiters may follow one that has looked at the memory. Together they take a small part of the headroom.
const UNCHECKED_WAITERS: usize = 31;

/// How many of those are left.
static WAITERS_LEFT: AtomicUsize = AtomicUsize::new(0);

/// With less than this to spare, the engine reclaims. It is half a mebibyte more than any refusal goes by.
const AMPLE: usize = 2048 * KIB;

/// How many requests may follow one that found the memory ample. Together they take less than that half.
const UNCHECKED_REQUESTS: usize = 63;

/// How many of those are left. A small program never has its memory grown by the look.
static REQUESTS_LEFT: AtomicUsize = AtomicUsize::new(1024);

static IS_TRIAL: AtomicBool = AtomicBool::new(false);

/// What is left of the host's own memory for its part of waiters and partitions.
static HOST_ROOM: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Whether the allocation under way only asks if there is room. An allocator with a budget can safely refuse it.
pub fn is_memory_trial() -> bool {
    IS_TRIAL.load(Relaxed)
}

/// Says how many more bytes the host can spend on waiters and partitions. Near zero, new ones are refused.
pub fn set_host_room(bytes: usize) {
    HOST_ROOM.store(bytes, Relaxed);
}

/// The error `out-of-memory`, unless so many bytes can be had.
pub fn require_memory(bytes: usize) -> Result<()> {
    require(has_room(bytes))
}

/// Whether so many bytes can be had, beside the headroom and what is reserved.
#[inline(never)]
pub(crate) fn has_room(bytes: usize) -> bool {
    if !cfg!(target_family = "wasm") {
        return true;
    }
    let mut trial = Vec::<u8>::new();
    IS_TRIAL.store(true, Relaxed);
    let fits = trial.try_reserve_exact(bytes.saturating_add(HEADROOM + RESERVED.load(Relaxed))).is_ok();
    // The compiler would remove an allocation that nothing uses, and take it to have worked.
    core::hint::black_box(&trial);
    IS_TRIAL.store(false, Relaxed);
    if !fits {
        WAITERS_LEFT.store(0, Relaxed);
        REQUESTS_LEFT.store(0, Relaxed);
    }
    fits
}

/// Whether the memory or the host's room has run out, or is about to.
#[inline]
pub(crate) fn is_short() -> bool {
    if !cfg!(target_family = "wasm") {
        return false;
    }
    match REQUESTS_LEFT.load(Relaxed) {
        _ if HOST_ROOM.load(Relaxed) < AMPLE => return true,
        0 if !has_room(AMPLE) => return true,
        0 => REQUESTS_LEFT.store(UNCHECKED_REQUESTS, Relaxed),
        left => REQUESTS_LEFT.store(left - 1, Relaxed),
    }
    false
}

/// Whether one more lease may be made. Looking costs as much as a decision, so it is not done for each.
#[inline]
pub(crate) fn can_lease() -> bool {
    if UNCHECKED.load(Relaxed) > UNCHECKED_MOST {
        if !has_room(0) {
            return false;
        }
        UNCHECKED.store(0, Relaxed);
    }
    true
}

/// Counts a lease's bytes towards the next look of [`can_lease`].
#[inline]
pub(crate) fn note_lease(bytes: usize) {
    if cfg!(target_family = "wasm") {
        UNCHECKED.fetch_add(bytes, Relaxed);
    }
}

/// Whether a table of so many keys or limiters may get one more.
pub(crate) fn can_add_to(items: u64) -> bool {
    has_room(margin(items))
}

/// Whether a limit with so many waiters may get one more. Looking costs as much as queueing it, so it is not done for each.
#[inline]
pub(crate) fn can_add_waiter(waiters: u64) -> bool {
    if cfg!(target_family = "wasm") {
        match WAITERS_LEFT.load(Relaxed) {
            _ if HOST_ROOM.load(Relaxed) <= margin(waiters) => return false,
            0 if !has_room_to_wait(waiters) => return false,
            0 => WAITERS_LEFT.store(UNCHECKED_WAITERS, Relaxed),
            left => WAITERS_LEFT.store(left - 1, Relaxed),
        }
    }
    true
}

/// Whether a table may give a vacant row to a new key. The margin is for the later members of its chain.
pub(crate) fn can_reuse_row() -> bool {
    has_room(margin(0) / 2)
}

/// Whether one more request, beside so many, may await a store or an outside member.
pub(crate) fn can_add_ticket(tickets: u64) -> bool {
    HOST_ROOM.load(Relaxed) > margin(tickets) && has_room_to_wait(tickets)
}

/// A waiter's memory comes back, so it may have what keys may not. Else a flood of keys would stop all waiting.
fn has_room_to_wait(waiters: u64) -> bool {
    has_room(margin(waiters) - 192 * KIB)
}

/// Whether a host's factory can be expected to get the limiters that it builds.
pub(crate) fn can_build_partition() -> bool {
    let bytes = margin(u64::MAX) + 256 * KIB;
    HOST_ROOM.load(Relaxed) > bytes && has_room(bytes)
}

/// A large table stops a mebibyte sooner than a small one, so the limiter that fills the memory leaves
/// the others room to work.
fn margin(items: u64) -> usize {
    256 * KIB + 256 * items.min(4096) as usize
}

/// The error, unless there is room.
pub(crate) fn require(has_room: bool) -> Result<()> {
    if has_room { Ok(()) } else { Err(out_of_memory()) }
}

/// Makes sure of a place for one more item, if that takes none of the headroom.
#[inline]
pub(crate) fn make_place<T>(items: &mut VecDeque<T>) -> bool {
    items.len() < items.capacity()
        || (can_double(items.len() * size_of::<T>()) && items.try_reserve(1).is_ok())
}

/// For what is better lost than refused, such as an event.
pub(crate) fn push_if_room<T>(items: &mut VecDeque<T>, item: T) {
    if make_place(items) {
        items.push_back(item);
    }
}

/// Whether a full buffer of this size may grow. Many small ones together must leave room for small tables too.
pub(crate) fn can_double(bytes: usize) -> bool {
    has_room(bytes.saturating_mul(2).saturating_add(margin(if bytes < 4 * KIB { 1024 } else { u64::MAX })))
}

/// Memory that will be needed at a moment when refusing is no longer possible.
pub(crate) struct Reservation(#[cfg_attr(not(target_family = "wasm"), expect(dead_code))] usize);

impl Reservation {
    pub fn new(bytes: usize) -> Self {
        #[cfg(target_family = "wasm")]
        RESERVED.fetch_add(bytes, Relaxed);
        Self(bytes)
    }
}

#[cfg(target_family = "wasm")]
impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED.fetch_sub(self.0, Relaxed);
    }
}
