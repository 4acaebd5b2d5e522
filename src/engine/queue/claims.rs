//! Taking and dropping places in the lines of limits, and taking turns in a fair queue.

use core::mem;

use super::Waiter;
use crate::collections::{Lines, Place};
use crate::engine::Engine;
use crate::engine::bottleneck::Bottleneck;
use crate::keys::Row;
use crate::limit::{Demand, Scope};
use crate::units::Nanos;

impl Engine {
    /// Whether the waiter may compete. In a fair queue that waits until it is the first of its key,
    /// and it then goes behind the other keys.
    pub(in crate::engine) fn take_turn(&mut self, index: u32) -> bool {
        let waiter = &mut self.waiters[index];
        let Some(turn) = waiter.turn.as_mut().filter(|turn| !turn.has_come) else { return true };
        turn.has_come =
            self.chains[waiter.chain].turns.head(turn.line).is_some_and(|head| head.occupant == index);
        if turn.has_come {
            self.serial += 1;
            waiter.rank = waiter.rank.sent_to_the_back(self.serial);
        }
        turn.has_come
    }

    /// Lets the next waiter of its key compete.
    pub(in crate::engine) fn pass_turn(&mut self, index: u32) {
        let Waiter { chain, arrival, turn, is_queued, .. } = self.waiters[index];
        if let Some(turn) = turn.filter(|_| is_queued) {
            self.chains[chain].turns.remove(arrival.place(turn.line, index));
            if let Some(next) = self.chains[chain].turns.head(turn.line) {
                self.wake(next.occupant);
            }
        }
    }

    /// Claims what holds the waiter up.
    pub(in crate::engine) fn park(&mut self, index: u32, demands: &mut [Demand], bottleneck: &Bottleneck) {
        if self.waiters[index].held_by != bottleneck.claim {
            self.count(index, demands, false, false);
            self.waiters[index].held_by = bottleneck.claim;
            self.count(index, demands, true, false);
        }
        self.waiters[index].wake_at = bottleneck.wake_at;
        for at in 0..demands.len() {
            // One claim holds back a whole partition, and its other limits may turn out to be shared.
            let (own, claimed) = (demands[at].scope, demands[bottleneck.claim].scope);
            let is_passed =
                (own == Scope::Partition && claimed == own) || self.limits[demands[at].limit].is_gate();
            if own < claimed || (is_passed && at != bottleneck.claim) {
                self.drop_claim(index, demands, at);
            }
        }
        self.add_claim(index, demands, bottleneck.claim);
    }

    pub(in crate::engine) fn add_claim(&mut self, index: u32, demands: &mut [Demand], at: usize) {
        if mem::replace(&mut demands[at].claimed, true) {
            return;
        }
        let Demand { limit, row, scope, .. } = demands[at];
        if scope > Scope::Everyone {
            // The newcomer may now hold up others of its key.
            self.wake_shared_claims(limit, row);
        }
        self.limits[limit].claims.insert(self.waiters[index].rank.place(row.into(), index));
        self.note_shared_claim(index, demands, at, Lines::insert);
    }

    pub(in crate::engine) fn drop_claim(&mut self, index: u32, demands: &mut [Demand], at: usize) {
        if !mem::take(&mut demands[at].claimed) {
            return;
        }
        let Demand { limit, row, .. } = demands[at];
        let place = self.waiters[index].rank.place(row.into(), index);
        let claims = &mut self.limits[limit].claims;
        let was_head = claims.head(place.line) == Some(place);
        claims.remove(place);
        self.note_shared_claim(index, demands, at, Lines::remove);
        if was_head {
            self.wake_head(limit, row);
        }
    }

    /// Tells each of a waiter's keys and partitions of its claim on a limit that more requests share.
    fn note_shared_claim(&mut self, index: u32, demands: &[Demand], at: usize, note: fn(&mut Lines, Place)) {
        let claimed = demands[at];
        for demand in demands.iter().filter(|demand| demand.applies && demand.scope > claimed.scope) {
            let line = shared_line(demand.row, claimed.limit);
            note(&mut self.limits[demand.limit].shared_claims, Place::at(line, index));
        }
    }

    /// Wakes the heads of the shared limits that this key's waiters claim. If the key now holds one of
    /// them up, it must let go.
    pub(in crate::engine) fn wake_shared_claims(&mut self, limit: u32, row: Row) {
        let (mut from, last) = (shared_line(row, 0), shared_line(row, u32::MAX));
        while let Some(place) = self.limits[limit].shared_claims.head_from(from)
            && place.line < last
        {
            self.wake_head(place.line as u32, 0);
            from = place.line + 1;
        }
    }

    /// The soonest that time alone could take a waiter out of the way.
    pub(in crate::engine) fn gone_by(&self, index: u32, now: Nanos) -> Nanos {
        let waiter = &self.waiters[index];
        if waiter.asking.as_ref().is_some_and(|asking| asking.member.is_some()) {
            return waiter.deadline;
        }
        let ready_at = |demand: &Demand| {
            let limit = &self.limits[demand.limit];
            limit
                .obstacle(demand.row, demand.cost, waiter.rank, now.max(limit.latest))
                .map(|obstacle| obstacle.until)
        };
        let latest = waiter.demands.iter().filter(|demand| demand.applies).filter_map(ready_at).max();
        latest.unwrap_or(now).min(waiter.deadline)
    }
}

/// The line for the waiters of one key that claim one shared limit.
fn shared_line(row: Row, shared: u32) -> u64 {
    u64::from(row) << 32 | u64::from(shared)
}

pub(in crate::engine) fn row_of_shared_claim(place: Place) -> Row {
    (place.line >> 32) as Row
}
