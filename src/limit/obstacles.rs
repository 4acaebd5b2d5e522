//! What keeps a limit from admitting a request, and until when.

use super::{Limit, Rank};
use crate::answer::Reason;
use crate::collections::Place;
use crate::keys::{ABSENT, Row};
use crate::units::{NEVER, Nanos};

/// Why a limit cannot admit a request now.
#[derive(Clone, Copy)]
pub(crate) struct Obstacle {
    pub reason: Reason,
    /// When the limit itself would admit it.
    pub until: Nanos,
    /// The waiter whose claim comes first, if that is not the request's own.
    pub behind: Option<u32>,
}

impl Limit {
    /// What stands in the way of `cost` for a request of this rank. A cost of 0 asks about 1.
    #[inline]
    pub fn obstacle(&self, row: Row, cost: u64, rank: Rank, now: Nanos) -> Option<Obstacle> {
        let cost = cost.max(1);
        let for_good = |reason| Some(Obstacle { reason, until: NEVER, behind: None });
        if !self.definition.is_enforced {
            let until = self.pauses.until(row);
            return (until > now).then_some(Obstacle { reason: Reason::Paused, until, behind: None });
        }
        if cost > self.profile_of(row).capacity {
            return for_good(Reason::Impossible);
        }
        if row == ABSENT && self.is_metered() && !self.has_room_for_key(now) {
            return for_good(Reason::KeysFull);
        }
        let paused_until = self.pauses.until(row).max(self.pauses.rationed_until(row, cost));
        let ready_at = self.clock_time(self.meter.ready_at(row, cost, self.policy_time(now)));
        let until = ready_at.min(self.numbers_last_until(row, now)).max(paused_until);
        let behind =
            self.claims.head(row.into()).filter(|&head| Rank::of(head) < rank).map(|head| head.occupant);
        let own = if ready_at > now { self.profile.refusal } else { Reason::Limited };
        let reason = if paused_until > now { own.min(Reason::Paused) } else { own };
        let until = until.max(self.free_of_reservations_at(row, cost, now));
        (until > now || behind.is_some()).then_some(Obstacle { reason, until, behind })
    }

    /// When `cost` fits beside the row's reserved permits, if those are all charged.
    #[inline]
    fn free_of_reservations_at(&self, row: Row, cost: u64, now: Nanos) -> Nanos {
        let Some(reserved) = self.reserved.head(row.into()) else { return 0 };
        let total = cost.saturating_add(reserved.turn);
        if total <= self.usage(row, now).remaining {
            return 0;
        }
        let ready_at = (total <= self.profile_of(row).capacity)
            .then(|| self.clock_time(self.meter.ready_at(row, total, self.policy_time(now))));
        // Else it takes the end of a reservation, which wakes the row's waiters.
        ready_at.filter(|&ready_at| ready_at > now).unwrap_or(NEVER)
    }

    /// Keeps permits from other requests without charging them, or stops doing so.
    pub fn reserve(&mut self, row: Row, permits: u64, is_kept: bool) {
        let before = self.reserved.head(row.into()).inspect(|&place| self.reserved.remove(place));
        let before = before.map_or(0, |place| place.turn);
        let turn = if is_kept { before.saturating_add(permits) } else { before.saturating_sub(permits) };
        if turn > 0 {
            self.reserved.insert(Place { turn, ..Place::at(row.into(), 0) });
        }
    }

    /// Whether only its policy could stand in a request's way, and nobody is to be told.
    #[inline(always)]
    pub fn is_unopposed(&self, now: Nanos) -> bool {
        self.claims.is_empty() && self.has_only_claims(now)
    }

    /// Whether a waiter for `cost` has nothing to wait for but the policy and those ahead in its line.
    #[inline(always)]
    pub fn has_plain_queue(&self, cost: u64, now: Nanos) -> bool {
        self.is_plain
            && self.profile.refusal == Reason::Limited
            && self.can_hold(cost)
            && self.latest <= now
            && self.has_only_claims(now)
    }

    /// Whether `cost` takes something, and is within the definition's capacity.
    #[inline(always)]
    pub fn can_hold(&self, cost: u64) -> bool {
        cost.wrapping_sub(1) < self.profile.capacity
    }

    #[inline(always)]
    fn has_only_claims(&self, now: Nanos) -> bool {
        self.shared_claims.is_empty()
            && self.reserved.is_empty()
            && self.watchers.is_empty()
            && self.pauses.none_at(now)
    }

    /// The time before which `cost` cannot be admitted, even if every lease is released now.
    pub fn soonest(&self, row: Row, cost: u64, now: Nanos) -> Nanos {
        if !self.definition.is_enforced {
            return self.pauses.until(row);
        }
        let is_unknown = self.manual_time.is_some() || cost.max(1) > self.profile_of(row).capacity;
        let policy = if is_unknown { now } else { self.meter.soonest(row, cost.max(1), now) };
        let paused_until = self.pauses.until(row).max(self.pauses.rationed_until(row, cost.max(1)));
        policy.min(self.numbers_last_until(row, now)).max(paused_until)
    }

    /// When the key's override ends. A wait that its numbers give says nothing of the time after that.
    #[inline]
    fn numbers_last_until(&self, row: Row, now: Nanos) -> Nanos {
        self.override_of(row, now).map_or(NEVER, |(_, until)| until)
    }
}
