//! Counts a bucket's decisions in a fixed number of stripes, however many threads there are.

use core::cell::Cell;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::native::{CachePadded, thread_local};

const STRIPES: usize = 8;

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
        static THREADS: AtomicU64 = AtomicU64::new(0);
        // It has no destructor, so it can be read in those of other thread-locals.
        thread_local!(static NUMBER: Cell<u64> = Cell::new(THREADS.fetch_add(1, Relaxed) + 1));
        let thread = NUMBER.with(Cell::get);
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
        if owner == thread || owner == 0 && self.owner.compare_exchange(0, thread, Relaxed, Relaxed).is_ok() {
            self.of_owner[kind].store(self.of_owner[kind].load(Relaxed) + 1, Relaxed);
        } else {
            self.of_others[kind].fetch_add(1, Relaxed);
        }
    }
}
