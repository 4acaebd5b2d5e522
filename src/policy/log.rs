//! Charges in order of expiry, with running totals so that every question is a binary search.

use super::Stamp;
use super::log_entries::{Entries, Entry};
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::units::Nanos;

/// Debt stops here, so that differences of the wrapping totals stay true.
const MAX_TOTAL: u64 = 1 << 62;

#[derive(Default)]
pub(super) struct Log {
    entries: Entries,
    /// The running total before the first entry.
    before: u64,
    /// Earlier grants can no longer be refunded.
    first_refundable: u64,
}

impl Log {
    /// The permits that have not expired.
    pub fn live(&self, now: Nanos) -> u64 {
        self.end().wrapping_sub(self.total_before(self.first_live(now)))
    }

    /// When at most `most` permits are left.
    pub fn down_to(&self, most: u64) -> Nanos {
        let end = self.end();
        let leaves_more = |through: u64| end.wrapping_sub(through) > most;
        if !leaves_more(self.before) {
            return 0;
        }
        // A denial mostly waits for the first entry, and a fresh log for the last.
        let last = self.entries.len() - 1;
        let last_to_go = if most == 0 && leaves_more(self.total_before(last)) {
            last
        } else if !leaves_more(self.entries[0].through) {
            0
        } else {
            self.entries.partition_point(|entry| leaves_more(entry.through))
        };
        self.entries[last_to_go].expires
    }

    pub fn drop_expired(&mut self, now: Nanos) {
        while let Some(entry) = self.entries.first().filter(|entry| entry.expires <= now) {
            self.before = entry.through;
            self.entries.remove_first();
        }
    }

    /// Adds a charge in an entry of its own. With no memory for that it joins the last entry, which
    /// keeps the permits of that one longer and so never admits more.
    pub fn push(&mut self, cost: u64, expires: Nanos, serial: u64) {
        let expires = self.entries.last().map_or(expires, |last| last.expires.max(expires));
        let through = self.total_with(cost);
        if !self.entries.push(Entry { expires, through, serial })
            && let Some(last) = self.entries.last_mut()
        {
            (last.expires, last.through) = (expires, through);
        }
    }

    /// Adds a charge, sharing the last entry if both expire together. Serials must rise.
    pub fn push_merging(&mut self, cost: u64, expires: Nanos, serial: u64) {
        let through = self.total_with(cost);
        match self.entries.last_mut() {
            Some(last) if last.expires == expires => last.through = through,
            _ => self.push(cost, expires, serial),
        }
    }

    /// Refunds a charge that was added with `push`.
    pub fn refund(&mut self, permits: u64, grant: u64) {
        let index = (0..self.entries.len()).rfind(|&index| self.entries[index].serial == grant);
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
        let (before, given) = (self.before, permits.min(self.end().wrapping_sub(self.before)));
        while self.entries.first().is_some_and(|entry| entry.through.wrapping_sub(before) <= given) {
            self.entries.remove_first();
        }
        self.before = before.wrapping_add(given);
        self.first_refundable = stamp.serial;
    }

    /// Moves every expiry that is still to come. `convert` must keep their order.
    pub fn reschedule(&mut self, now: Nanos, convert: &dyn Fn(Nanos) -> Nanos) {
        self.drop_expired(now);
        for index in 0..self.entries.len() {
            let entry = &mut self.entries[index];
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
        for later in index..self.entries.len() {
            let entry = &mut self.entries[later];
            entry.through = entry.through.wrapping_sub(returned);
        }
        // Otherwise a run of refunded grants would lengthen the log without spending the limit.
        if self.cost_at(index) == 0 && index + 1 == self.entries.len() {
            self.entries.remove_last();
        }
    }

    fn first_live(&self, now: Nanos) -> usize {
        match self.entries.first() {
            Some(first) if first.expires <= now => self.entries.partition_point(|entry| entry.expires <= now),
            _ => 0,
        }
    }

    #[inline(always)]
    fn total_before(&self, index: usize) -> u64 {
        if index == 0 { self.before } else { self.entries[index - 1].through }
    }

    /// The running total after the last entry.
    #[inline(always)]
    fn end(&self) -> u64 {
        self.entries.last().map_or(self.before, |last| last.through)
    }

    fn total_with(&self, cost: u64) -> u64 {
        let end = self.end();
        end.wrapping_add(cost.min(MAX_TOTAL - end.wrapping_sub(self.before)))
    }

    fn cost_at(&self, index: usize) -> u64 {
        self.entries[index].through.wrapping_sub(self.total_before(index))
    }
}
