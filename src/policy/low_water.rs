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

const RING: usize = 8192;
/// So that a busy bucket's stored record stays small.
const MAX_SAVED: usize = 128;

/// The charge with this serial, and where its mark was put.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub(super) struct MarkRef {
    serial: u64,
    index: u32,
}

impl MarkRef {
    /// A charge before which nothing was owed.
    pub fn unrecorded(serial: u64) -> Self {
        Self { serial, index: u32::MAX }
    }

    /// The same, for a bucket that is making up for a late timer.
    pub fn catching_up(serial: u64) -> Self {
        Self { serial, index: u32::MAX - 1 }
    }

    #[inline]
    pub fn is_catching_up(self) -> bool {
        self.index == u32::MAX - 1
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
    next: usize,
}

impl LowWater {
    /// Notes what a key owed just before the charge with this serial.
    #[inline(always)]
    pub fn record(&mut self, last: MarkRef, owed: u128, serial: u64) -> MarkRef {
        let mut earlier = last;
        while let Some(mark) = self.mark(earlier)
            && mark.owed >= owed
        {
            let replaced = core::mem::replace(&mut earlier, mark.earlier).index as usize;
            // Reusing the newest cell keeps a lone busy key from overwriting its own history.
            if (replaced + 1) % RING == self.next {
                self.next = replaced;
            }
        }
        if owed == 0 {
            return MarkRef::unrecorded(serial);
        }
        let (index, mark) = (self.next, Mark { owed, serial, earlier });
        match self.marks.get_mut(index) {
            Some(cell) => *cell = mark,
            None => {
                if index == self.marks.capacity() && !memory::can_double(index * size_of::<Mark>()) {
                    return MarkRef::unrecorded(serial);
                }
                self.marks.push(mark);
            }
        }
        self.next = (index + 1) % RING;
        MarkRef { serial, index: index as u32 }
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
        while let Some(mark) = self.marks.get(at.index as usize).filter(|mark| mark.serial == at.serial) {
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

    #[inline]
    fn mark(&mut self, at: MarkRef) -> Option<&mut Mark> {
        self.marks.get_mut(at.index as usize).filter(|mark| mark.serial == at.serial)
    }
}
