//! Counts a bucket's decisions in a fixed number of stripes, however many threads there are.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::vec::Vec;

use crate::native::{CachePadded, thread_local};

const STRIPES: usize = 8;
/// Stands for a thread that has given its number back, and calls from a thread-local's destructor.
const ENDING: u64 = u64::MAX;

/// The numbers of threads that have ended. A new thread takes one over, and with it the stripes that it owns.
static FREE_NUMBERS: Mutex<Vec<u64>> = Mutex::new(Vec::new());

struct ThreadNumber(u64);

impl ThreadNumber {
    fn take() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let free = FREE_NUMBERS.lock().unwrap_or_else(PoisonError::into_inner).pop();
        Self(free.unwrap_or_else(|| LAST.fetch_add(1, Relaxed) + 1))
    }
}

impl Drop for ThreadNumber {
    fn drop(&mut self) {
        FREE_NUMBERS.lock().unwrap_or_else(PoisonError::into_inner).push(self.0);
    }
}

#[derive(Default)]
pub(super) struct Counters([CachePadded<Stripe>; STRIPES]);

#[derive(Default)]
pub(super) struct Stripe {
    /// The number of the first thread to count here, or 0.
    owner: AtomicU64,
    /// Denials and grants. Having one writer, they need no atomic addition, which would cost as much as
    /// the decision.
    of_owner: [AtomicU64; 2],
    of_others: [AtomicU64; 2],
    /// A value that the bucket's word has had.
    pub earlier_word: AtomicU64,
}

impl Counters {
    /// The stripe and the number of this thread.
    #[inline(always)]
    pub fn of_this_thread(&self) -> (&Stripe, u64) {
        thread_local!(static NUMBER: ThreadNumber = ThreadNumber::take());
        let thread = NUMBER.try_with(|number| number.0).unwrap_or(ENDING);
        (&self.0[thread as usize % STRIPES].0, thread)
    }

    pub fn denied_and_granted(&self) -> [u64; 2] {
        let counts = |kind: usize| {
            self.0.iter().flat_map(move |stripe| [&stripe.0.of_owner[kind], &stripe.0.of_others[kind]])
        };
        [0, 1].map(|kind| counts(kind).map(|count| count.load(Relaxed)).sum())
    }
}

impl Stripe {
    #[inline(always)]
    pub fn count(&self, thread: u64, is_granted: bool) {
        let (owner, kind) = (self.owner.load(Relaxed), usize::from(is_granted));
        let claim = || thread != ENDING && self.owner.compare_exchange(0, thread, Relaxed, Relaxed).is_ok();
        if owner == thread || owner == 0 && claim() {
            self.of_owner[kind].store(self.of_owner[kind].load(Relaxed) + 1, Relaxed);
        } else {
            self.of_others[kind].fetch_add(1, Relaxed);
        }
    }
}
