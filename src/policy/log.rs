//! Charges in order of expiry, with running totals so that every question is a binary search.

use alloc::collections::VecDeque;

use super::{Stamp, first_place_at};
use crate::codec::{Reader, Writer};
use crate::collections::memory;
use crate::error::Result;
use crate::units::Nanos;

/// Debt stops here, so that differences of the wrapping totals stay true.
const MAX_TOTAL: u64 = 1 << 62;

struct Entry {
    expires: Nanos,
    /// The sum of this charge and all before it, wrapping.
    through: u64,
    serial: u64,
}

#[derive(Default)]
pub(super) struct Log {
    entries: VecDeque<Entry>,
    /// The running total before the first entry.
    before: u64,
    /// Earlier grants can no longer be refunded.
    first_refundable: u64,
}

impl Log {
    /// The permits that have not expired.
    pub fn live(&self, now: Nanos) -> u64 {
        self.total_from(self.first_live(now))
    }

    /// When at most `most` permits are left.
    pub fn down_to(&self, most: u64) -> Nanos {
        if self.total_from(0) <= most {
            return 0;
        }
        let end = self.total_before(self.entries.len());
        let last_to_go = self.entries.partition_point(|entry| end.wrapping_sub(entry.through) > most);
        self.entries[last_to_go].expires
    }

    /// When there is memory for a charge.
    pub fn room_at(&self, now: Nanos) -> Nanos {
        first_place_at(&self.entries, now)
    }

    /// Makes sure of an entry for later charges to join.
    pub fn prepare(&mut self) {
        if self.entries.capacity() == 0 {
            self.entries.reserve(1);
        }
    }

    pub fn drop_expired(&mut self, now: Nanos) {
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.expires <= now) {
            self.before = entry.through;
        }
    }

    /// Adds a charge in an entry of its own. With no memory for that it joins the last entry, which
    /// keeps the permits of that one longer and so never admits more.
    pub fn push(&mut self, cost: u64, expires: Nanos, serial: u64) {
        let expires = self.entries.back().map_or(expires, |last| last.expires.max(expires));
        let (through, has_place) = (self.total_with(cost), memory::make_place(&mut self.entries));
        match self.entries.back_mut() {
            Some(last) if !has_place => (last.expires, last.through) = (expires, through),
            _ => self.entries.push_back(Entry { expires, through, serial }),
        }
    }

    /// Adds a charge, sharing the last entry if both expire together. Serials must rise.
    pub fn push_merging(&mut self, cost: u64, expires: Nanos, serial: u64) {
        let through = self.total_with(cost);
        match self.entries.back_mut() {
            Some(last) if last.expires == expires => last.through = through,
            _ => self.push(cost, expires, serial),
        }
    }

    /// Refunds a charge that was added with `push`.
    pub fn refund(&mut self, permits: u64, grant: u64) {
        let index = self.entries.iter().rposition(|entry| entry.serial == grant);
        self.refund_at(index, permits, grant);
    }

    /// Refunds a charge that was added with `push_merging`.
    pub fn refund_merged(&mut self, permits: u64, grant: u64) {
        let index = self.entries.partition_point(|entry| entry.serial <= grant).checked_sub(1);
        self.refund_at(index, permits, grant);
    }

    /// Removes the oldest permits.
    pub fn give(&mut self, permits: u64, stamp: Stamp) {
        self.drop_expired(stamp.now);
        let (before, given) = (self.before, permits.min(self.total_from(0)));
        while self.entries.pop_front_if(|entry| entry.through.wrapping_sub(before) <= given).is_some() {}
        self.before = before.wrapping_add(given);
        self.first_refundable = stamp.serial;
    }

    /// Moves every expiry that is still to come. `convert` must keep their order.
    pub fn reschedule(&mut self, now: Nanos, convert: &dyn Fn(Nanos) -> Nanos) {
        self.drop_expired(now);
        for entry in &mut self.entries {
            entry.expires = convert(entry.expires);
        }
    }

    pub fn save(&self, now: Nanos, out: &mut Writer) {
        let live = self.first_live(now)..self.entries.len();
        out.number(live.len() as u64);
        for index in live {
            out.instant(self.entries[index].expires, now);
            out.number(self.cost_at(index));
            out.serial(self.entries[index].serial);
        }
        out.serial(self.first_refundable);
    }

    pub fn load(then: Stamp, input: &mut Reader) -> Result<Self> {
        let mut log = Self::default();
        for _ in 0..input.count_of::<Entry>()? {
            let expires = input.instant(then.now)?;
            log.push(input.number()?, expires, input.serial(then)?);
        }
        log.first_refundable = input.serial(then)?;
        Ok(log)
    }

    fn refund_at(&mut self, index: Option<usize>, permits: u64, grant: u64) {
        let Some(index) = index.filter(|_| grant >= self.first_refundable) else { return };
        let returned = permits.min(self.cost_at(index));
        for entry in self.entries.range_mut(index..) {
            entry.through = entry.through.wrapping_sub(returned);
        }
        // Otherwise a run of refunded grants would lengthen the log without spending the limit.
        if self.cost_at(index) == 0 && index + 1 == self.entries.len() {
            self.entries.pop_back();
        }
    }

    fn first_live(&self, now: Nanos) -> usize {
        match self.entries.front() {
            Some(first) if first.expires <= now => self.entries.partition_point(|entry| entry.expires <= now),
            _ => 0,
        }
    }

    fn total_before(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.before, |previous| self.entries[previous].through)
    }

    fn total_from(&self, index: usize) -> u64 {
        self.total_before(self.entries.len()).wrapping_sub(self.total_before(index))
    }

    fn total_with(&self, cost: u64) -> u64 {
        self.total_before(self.entries.len()).wrapping_add(cost.min(MAX_TOTAL - self.total_from(0)))
    }

    fn cost_at(&self, index: usize) -> u64 {
        self.entries[index].through.wrapping_sub(self.total_before(index))
    }
}
