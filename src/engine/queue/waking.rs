//! When a waiter is looked at again: when something wakes it, or when its timer is due.

use alloc::vec::Vec;

use super::claims::row_of_shared_claim;
use crate::collections::Place;
use crate::engine::Engine;
use crate::keys::Row;
use crate::units::NEVER;

impl Engine {
    pub(in crate::engine) fn wake(&mut self, waiter: u32) {
        self.woken.insert(self.waiters[waiter].rank.place(0, waiter));
        self.quiet_until = 0;
    }

    /// Wakes those whom a change to this row, for better or worse, may have moved.
    pub(crate) fn wake_line(&mut self, limit: u32, row: Row) {
        self.wake_head(limit, row);
        self.wake_shared_claims(limit, row);
        self.note_progress(limit);
    }

    pub(in crate::engine) fn wake_head(&mut self, limit: u32, row: Row) {
        if let Some(head) = self.limits[limit].claims.head(row.into()) {
            self.wake(head.occupant);
        }
    }

    /// Does [`wake_line`](Self::wake_line) for every row of these limits that anyone waits on.
    pub(crate) fn wake_limits(&mut self, limits: &[u32]) {
        for &index in limits {
            let limit = &self.limits[index];
            let claimed = limit.claims.heads().map(|head| head.line as Row);
            let rows: Vec<Row> =
                claimed.chain(limit.shared_claims.heads().map(row_of_shared_claim)).collect();
            rows.into_iter().for_each(|row| self.wake_line(index, row));
            self.note_progress(index);
        }
    }

    /// Wakes everyone who needs this row of a breaker, whichever line they wait in.
    pub(in crate::engine) fn wake_dependents(&mut self, limit: u32, row: Row) {
        for dependent in self.limits[limit].dependents.of(row.into()) {
            let waiter = &self.waiters[dependent.occupant];
            if waiter.answer.is_none() {
                self.woken.insert(waiter.rank.place(0, dependent.occupant));
                self.quiet_until = 0;
            }
        }
    }

    pub(in crate::engine) fn set_timer(&mut self, index: u32) {
        if let Some(timer) = self.timer_place(index) {
            self.timers.insert(timer);
            self.quiet_until = self.quiet_until.min(timer.line);
        }
    }

    pub(in crate::engine) fn clear_timer(&mut self, index: u32) {
        if let Some(timer) = self.timer_place(index) {
            self.timers.remove(timer);
        }
    }

    fn timer_place(&self, index: u32) -> Option<Place> {
        let line = self.waiters[index].timer();
        (line != NEVER).then_some(Place::at(line, index))
    }
}
