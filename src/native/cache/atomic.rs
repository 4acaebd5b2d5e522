//! A bucket without keys, in one atomic word.
//!
//! The word only grows, from one checkout to the next too. So finding it unchanged, by a compare-and-swap
//! or a second load, proves that the scale and plan read in between belong to it. No time is ever stored, so a
//! stale clock reading can only make the bucket look emptier than it is.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::counters::Counters;
use crate::engine::LimiterId;
use crate::native::driver::Locked;
use crate::native::sync::{Mutex, atomic::AtomicU64};
use crate::native::{CachePadded, lock};
use crate::plan::Plan;
use crate::policy::{BucketWord, TickScale, WordDecision};
use crate::units::Nanos;

const EMPTY: u64 = 0;

#[derive(Default)]
pub(super) struct AtomicBucket {
    /// The bucket's `full_at`, plus `origin`.
    word: CachePadded<AtomicU64>,
    origin: AtomicU64,
    /// The address of the plan that it was checked out under, or 0.
    plan: AtomicU64,
    since: AtomicU64,
    serial: AtomicU64,
    limit: AtomicU64,
    refill: AtomicU64,
    permit: AtomicU64,
    capacity: AtomicU64,
    counters: Counters,
    written_back: Mutex<WrittenBack>,
}

/// Used only under the engine's lock.
#[derive(Default)]
struct WrittenBack {
    word: u64,
    denied_and_granted: [u64; 2],
    /// Keeps any other plan from getting the address of the one that the word is under.
    plan: Option<Plan>,
}

impl AtomicBucket {
    #[inline(always)]
    pub fn decide(
        &self,
        cost: u64,
        plan: Option<&Plan>,
        would_wait: bool,
        clock: impl Fn() -> Nanos,
    ) -> Option<(WordDecision, u64)> {
        let (stripe, thread) = self.counters.of_this_thread();
        let mut earlier_word = stripe.earlier_word.load(Acquire);
        // The clock comes before the word, to leave other threads the least time in which to change it.
        let mut now = clock();
        let mut word = self.word.0.load(Acquire);
        while word != EMPTY && self.plan.load(Acquire) == address_of(plan) {
            let (origin, serial) = (self.origin.load(Acquire), self.serial.load(Acquire));
            let decision = self.scale().decide(word.wrapping_sub(origin), cost, now)?;
            if decision.is_granted {
                let next = Some(origin.wrapping_add(decision.full_at)).filter(|&next| next != EMPTY)?;
                if let Err(changed) = self.word.0.compare_exchange(word, next, AcqRel, Acquire) {
                    word = changed;
                    continue;
                }
            } else if would_wait {
                return None;
            } else if word != earlier_word || word != self.word.0.load(Acquire) {
                // A denial stands only if nothing was granted since before the clock was read.
                word = self.word.0.load(Acquire);
                earlier_word = word;
                stripe.earlier_word.store(word, Release);
                now = clock();
                continue;
            }
            stripe.count(thread, decision.is_granted);
            return Some((decision, serial));
        }
        None
    }

    #[inline]
    fn scale(&self) -> TickScale {
        TickScale {
            since: self.since.load(Acquire),
            limit: self.limit.load(Acquire),
            refill: self.refill.load(Acquire),
            permit: self.permit.load(Acquire),
            capacity: self.capacity.load(Acquire),
        }
    }

    pub fn fill(&self, locked: &mut Locked, limiter: LimiterId, plan: Option<&Plan>) {
        let now = locked.now();
        let Some(BucketWord { scale, full_at, serial }) =
            locked.engine().check_out(limiter, "", plan, None, now)
        else {
            return;
        };
        let mut written = lock(&self.written_back);
        let word = written.word.checked_add(1).unwrap_or(1);
        written.plan = plan.cloned();
        self.plan.store(address_of(plan), Release);
        self.origin.store(word.wrapping_sub(full_at), Release);
        self.since.store(scale.since, Release);
        self.serial.store(serial, Release);
        self.limit.store(scale.limit, Release);
        self.refill.store(scale.refill, Release);
        self.permit.store(scale.permit, Release);
        self.capacity.store(scale.capacity, Release);
        self.word.0.store(word, Release);
    }

    pub fn write_back(&self, locked: &mut Locked, limiter: LimiterId) {
        let (word, mut written) = (self.word.0.swap(EMPTY, AcqRel), lock(&self.written_back));
        if word != EMPTY {
            written.word = word;
            let (full_at, now) = (word.wrapping_sub(self.origin.load(Relaxed)), locked.refresh_now());
            locked.engine().write_back(limiter, "", (self.since.load(Relaxed), full_at), now);
        }
        let totals = self.counters.denied_and_granted();
        let [denied, granted] = core::mem::replace(&mut written.denied_and_granted, totals);
        locked.engine().count_cached(limiter, totals[1] - granted, totals[0] - denied);
    }
}

#[inline(always)]
fn address_of(plan: Option<&Plan>) -> u64 {
    plan.map_or(0, |plan| plan.address() as u64)
}
