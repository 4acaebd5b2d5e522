//! A bucket without keys, in one atomic word.
//!
//! The word only grows, from one loan to the next too. So finding it unchanged, by a compare-and-swap
//! or a second load, proves that the terms read in between belong to it. No time is ever stored, so a
//! stale clock reading can only make the bucket look emptier than it is.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::engine::LimiterId;
use crate::native::room::Entered;
use crate::native::sync::{Mutex, atomic::AtomicU64};
use crate::native::{OwnLine, ThreadLocal, lock};
use crate::policy::{Loan, Ruling, Terms};
use crate::units::Nanos;

const NOT_LENT: u64 = 0;

#[derive(Default)]
pub(super) struct WordLane {
    /// The loan's `full_at`, plus `origin`.
    word: OwnLine<AtomicU64>,
    origin: AtomicU64,
    since: AtomicU64,
    serial: AtomicU64,
    limit: AtomicU64,
    refill: AtomicU64,
    permit: AtomicU64,
    capacity: AtomicU64,
    tallies: ThreadLocal<OwnLine<Tally>>,
    ledger: Mutex<Ledger>,
}

/// What one thread keeps. Having one writer, its counts need no atomic addition.
#[derive(Default)]
struct Tally {
    denied_and_granted: [core::sync::atomic::AtomicU64; 2],
    /// A word that this thread saw before its latest reading of the clock.
    earlier_word: core::sync::atomic::AtomicU64,
}

/// Used only under the engine's lock.
#[derive(Default)]
struct Ledger {
    last_word: u64,
    /// What the engine has been told of the tallies.
    counted: [u64; 2],
}

impl WordLane {
    #[inline(always)]
    pub fn decide(&self, cost: u64, would_wait: bool, clock: impl Fn() -> Nanos) -> Option<(Ruling, u64)> {
        // The clock comes first, to leave other threads the least time in which to change the word.
        let mut now = clock();
        let tally = &self.tallies.get().unwrap_or_else(|| self.new_tally()).0;
        let mut word = self.word.0.load(Acquire);
        while word != NOT_LENT {
            let (origin, serial) = (self.origin.load(Acquire), self.serial.load(Acquire));
            let ruling = self.terms().rule(word.wrapping_sub(origin), cost, now)?;
            if ruling.is_granted {
                let next = Some(origin.wrapping_add(ruling.full_at)).filter(|&next| next != NOT_LENT)?;
                if let Err(changed) = self.word.0.compare_exchange(word, next, AcqRel, Acquire) {
                    word = changed;
                    continue;
                }
            } else if would_wait {
                return None;
            } else if word != tally.earlier_word.load(Relaxed) || word != self.word.0.load(Acquire) {
                // A denial stands only if nothing was granted since before the clock was read.
                word = self.word.0.load(Acquire);
                tally.earlier_word.store(word, Relaxed);
                now = clock();
                continue;
            }
            let count = &tally.denied_and_granted[usize::from(ruling.is_granted)];
            count.store(count.load(Relaxed) + 1, Relaxed);
            return Some((ruling, serial));
        }
        None
    }

    #[cold]
    fn new_tally(&self) -> &OwnLine<Tally> {
        self.tallies.get_or_default()
    }

    #[inline]
    fn terms(&self) -> Terms {
        Terms {
            since: self.since.load(Acquire),
            limit: self.limit.load(Acquire),
            refill: self.refill.load(Acquire),
            permit: self.permit.load(Acquire),
            capacity: self.capacity.load(Acquire),
        }
    }

    pub fn borrow(&self, room: &mut Entered, limiter: LimiterId) {
        let now = room.now();
        let Some(Loan { terms, full_at, serial }) = room.engine.lend(limiter, "", None, now) else { return };
        let word = lock(&self.ledger).last_word.checked_add(1).unwrap_or(1);
        self.origin.store(word.wrapping_sub(full_at), Release);
        self.since.store(terms.since, Release);
        self.serial.store(serial, Release);
        self.limit.store(terms.limit, Release);
        self.refill.store(terms.refill, Release);
        self.permit.store(terms.permit, Release);
        self.capacity.store(terms.capacity, Release);
        self.word.0.store(word, Release);
    }

    pub fn take_back(&self, room: &mut Entered, limiter: LimiterId) {
        let (word, mut ledger) = (self.word.0.swap(NOT_LENT, AcqRel), lock(&self.ledger));
        if word != NOT_LENT {
            ledger.last_word = word;
            let (full_at, now) = (word.wrapping_sub(self.origin.load(Relaxed)), room.catch_up());
            room.engine.take_back(limiter, "", (self.since.load(Relaxed), full_at), now);
        }
        let counts = |kind: usize| self.tallies.iter().map(move |tally| &tally.0.denied_and_granted[kind]);
        let totals = [0, 1].map(|kind| counts(kind).map(|count| count.load(Relaxed)).sum());
        let [denied, granted] = core::mem::replace(&mut ledger.counted, totals);
        room.engine.count_lent(limiter, totals[1] - granted, totals[0] - denied);
    }
}
