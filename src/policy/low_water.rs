//! How little a bucket has owed since each recent grant.
//!
//! A refund must not exceed that: whatever lay beyond it would have overflowed the bucket had it
//! never been charged. A bucket owes least just before a charge, so each charge leaves a mark, and
//! a mark replaces the earlier ones of its key that are no lower.
//!
//! All keys share one ring of marks, so a key costs no more memory for being busy. A mark that has
//! been overwritten counts as zero, which can shrink a refund but never mints a permit.

use alloc::vec::Vec;

use super::Stamp;
use crate::codec::{Reader, Writer};
use crate::collections::memory;
use crate::error::Result;

const RING: u32 = 8192;
/// Positions count round the ring many times, and start again here.
const POSITIONS: u32 = 1 << 31;
/// So that a busy bucket's stored record stays small.
const MAX_SAVED: usize = 128;

/// The charge with this serial, and where its mark was put.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub(super) struct MarkRef {
    serial: u64,
    position: u32,
}

impl MarkRef {
    /// A charge before which nothing was owed.
    #[inline(always)]
    pub fn unrecorded(serial: u64) -> Self {
        Self { serial, position: u32::MAX }
    }

    /// The same, for a bucket that is making up for a late timer.
    pub fn catching_up(serial: u64) -> Self {
        Self { serial, position: u32::MAX - 1 }
    }

    #[inline(always)]
    pub fn is_catching_up(self) -> bool {
        self.position == u32::MAX - 1
    }

    /// Its cell in the ring, or one past the ring if it has none.
    #[inline(always)]
    fn cell(self) -> usize {
        (self.position & (POSITIONS | (RING - 1))) as usize
    }

    pub fn serial(self) -> u64 {
        self.serial
    }
}

/// Packed, since the ring competes with the keys for the processor's cache.
#[repr(C, packed(4))]
struct Mark {
    owed: u128,
    serial: u64,
    earlier: MarkRef,
}

#[derive(Default)]
pub(super) struct LowWater {
    marks: Vec<Mark>,
    /// The position of the next mark.
    next: u32,
}

impl LowWater {
    /// Notes what a key owed just before the charge with this serial.
    #[inline(always)]
    pub fn record(&mut self, last: MarkRef, owed: u128, serial: u64) -> MarkRef {
        // With many keys most marks are overwritten by now, and knowing that saves a miss of the cache.
        let is_recent = self.next.wrapping_sub(last.position) % POSITIONS <= RING;
        let is_lower = is_recent && matches!(self.mark(last), Some(mark) if mark.owed >= owed);
        let earlier = if is_lower { self.drop_higher(last, owed) } else { last };
        let new = MarkRef { serial, position: self.next };
        if owed == 0 || (new.cell() >= self.marks.len() && !self.grow()) {
            return MarkRef::unrecorded(serial);
        }
        self.marks.as_mut_slice()[new.cell()] = Mark { owed, serial, earlier };
        self.next = (new.position + 1) % POSITIONS;
        new
    }

    /// Passes over a key's marks that are no lower than `owed`, and returns the first that is.
    #[inline(never)]
    fn drop_higher(&mut self, mut earlier: MarkRef, owed: u128) -> MarkRef {
        while let Some(mark) = self.mark(earlier)
            && mark.owed >= owed
        {
            let replaced = core::mem::replace(&mut earlier, mark.earlier).position;
            // Reusing the newest cell keeps a lone busy key from overwriting its own history.
            if (replaced + 1) % POSITIONS == self.next {
                self.next = replaced;
            }
        }
        earlier
    }

    /// Adds a cell to the ring, if there is memory for it.
    #[cold]
    #[inline(never)]
    fn grow(&mut self) -> bool {
        let len = self.marks.len();
        let has_room = len < self.marks.capacity() || memory::can_double(len * size_of::<Mark>());
        if has_room {
            self.marks.push(Mark { owed: 0, serial: 0, earlier: MarkRef::default() });
        }
        has_room
    }

    /// Returns as much of `wanted` as the key has owed ever since `grant`, and lowers its marks by that.
    pub fn withdraw(&mut self, last: MarkRef, grant: u64, wanted: u128) -> u128 {
        let (mut allowed, mut at) = (wanted, last);
        while at.serial > grant {
            let Some(mark) = self.mark(at) else { return 0 };
            allowed = allowed.min(mark.owed);
            at = mark.earlier;
        }
        at = last;
        while at.serial > grant
            && let Some(mark) = self.mark(at)
        {
            mark.owed -= allowed;
            at = mark.earlier;
        }
        allowed
    }

    /// Converts a key's marks.
    pub fn rescale(&mut self, mut at: MarkRef, convert: &dyn Fn(u128) -> u128) {
        while let Some(mark) = self.mark(at) {
            (mark.owed, at) = (convert(mark.owed), mark.earlier);
        }
    }

    /// Saves a key's marks, where grants are named. Of too many, the two closest in ratio become one with
    /// the lower figure and the later serial, which again can only shrink a refund.
    pub fn save(&self, last: MarkRef, out: &mut Writer) {
        if !out.names_grants() {
            return;
        }
        let (mut marks, mut at) = (Vec::new(), last);
        while let Some(mark) = self.marks.get(at.cell()).filter(|mark| mark.serial == at.serial) {
            marks.push((mark.owed, mark.serial));
            at = mark.earlier;
        }
        while marks.len() > MAX_SAVED {
            let closeness = |&at: &usize| marks[at].0 / marks[at].0.saturating_sub(marks[at + 1].0).max(1);
            let later = (0..marks.len() - 1).max_by_key(closeness).unwrap_or(0);
            marks[later].0 = marks.remove(later + 1).0.min(marks[later].0);
        }
        out.serial(at.serial);
        out.number(marks.len() as u64);
        for &(owed, serial) in marks.iter().rev() {
            out.wide(owed);
            out.serial(serial);
        }
    }

    pub fn load(&mut self, then: Stamp, input: &mut Reader) -> Result<MarkRef> {
        let mut last = MarkRef::unrecorded(input.serial(then)?);
        for _ in 0..if input.names_grants() { input.number()? } else { 0 } {
            last = self.record(last, input.wide()?, input.serial(then)?);
        }
        Ok(last)
    }

    #[inline(always)]
    fn mark(&mut self, at: MarkRef) -> Option<&mut Mark> {
        let mark = self.marks.get_mut(at.cell())?;
        if mark.serial == at.serial { Some(mark) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_counts_until_the_ring_comes_round_to_it() {
        for start in [0, POSITIONS - RING, POSITIONS - 2 * RING] {
            for others in [0, RING - 2, RING - 1, RING] {
                let mut ring = LowWater { next: start, ..LowWater::default() };
                let first = ring.record(MarkRef::unrecorded(1), 50, 2);
                (0..others).for_each(|at| _ = ring.record(MarkRef::unrecorded(1), 7, 10 + u64::from(at)));
                // A lower mark replaces the first, which lets a refund reach past it, unless that is overwritten.
                let second = ring.record(first, 30, 100_000);
                assert_eq!(
                    ring.withdraw(second, 1, 99),
                    if others < RING { 30 } else { 0 },
                    "{start} {others}"
                );
            }
        }
    }
}
