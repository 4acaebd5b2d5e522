//! What a granted lease can do, one member at a time. Going by member, not by limiter, lets a lease
//! outlive the chain that granted it.

use alloc::{borrow::Cow, vec::Vec};

use super::checks::{Readers, check_size};
use super::{Engine, LimiterId, MemberId};
use crate::answer::Reading;
use crate::error::Result;
use crate::keys::{ABSENT, Row};
use crate::limit::{Demand, Limit};
use crate::policy::Stamp;
use crate::request::{Cost, Request};
use crate::units::{MAX_COUNT, MAX_TIME, Nanos};

/// One member's part in a request: its key and its cost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share<'a> {
    member: MemberId,
    key: Cow<'a, str>,
    charged: u64,
    is_skipped: bool,
    /// The limit that the key had at the grant, or 0 if that is not known.
    granted_limit: u64,
}

impl<'a> Share<'a> {
    pub(super) fn new(member: MemberId, key: Cow<'a, str>, charged: u64) -> Self {
        Self { member, key, charged, is_skipped: false, granted_limit: 0 }
    }

    pub(super) fn charged(&self) -> u64 {
        self.charged
    }

    /// The same share, for an act that must leave its member out: one that was not charged, or is settled already.
    #[must_use]
    pub fn skipped(self) -> Self {
        Self { is_skipped: true, ..self }
    }

    /// The same share, with the `limit` of the grant's reading, at whose rate a settlement's debt then drains.
    #[must_use]
    pub fn granted_under(self, limit: u64) -> Self {
        Self { granted_limit: limit, ..self }
    }

    /// Takes from the grant's reading what later acts must know.
    pub(super) fn note(&mut self, reading: &Reading) {
        (self.is_skipped, self.granted_limit) = (reading.would_deny, reading.limit);
    }

    /// That limit, unless it may have been for another period than the key has now.
    pub(super) fn granted_limit(&self, limit: &Limit) -> u64 {
        if limit.has_other_periods { 0 } else { self.granted_limit }
    }

    pub(super) fn is_skipped(&self) -> bool {
        self.is_skipped
    }

    /// The same share, no longer borrowing its key.
    pub fn into_owned(self) -> Share<'static> {
        Share { key: Cow::Owned(self.key.into_owned()), ..self }
    }

    /// Whose share it is.
    pub fn member(&self) -> MemberId {
        self.member
    }

    pub(super) fn blank(member: MemberId) -> Self {
        Self::new(member, Cow::Borrowed(""), 0)
    }

    pub(super) fn key(&self) -> &str {
        &self.key
    }

    pub(super) fn is_charged(&self) -> bool {
        self.charged > 0
    }
}

/// These are for bindings that keep leases on their own side, and see to it that each act is done
/// once. `grant` is the [`serial`](crate::Answer::serial) of the answer. [`Lease`](crate::Lease)
/// does all this for Rust programs.
#[doc(hidden)]
impl Engine {
    /// A member's part in a request that it has seen, unless the member is gone or is not built in.
    pub fn share<'a>(&self, member: MemberId, request: &Request<'a>) -> Option<Share<'a>> {
        let limit = self.limits.get(member.0).filter(|limit| limit.is_metered())?;
        Some(Share::new(member, limit.key_of(request.key).ok()?, limit.cost_of(request.cost).unwrap_or(0)))
    }

    pub(super) fn share_of(&self, demand: &Demand) -> Share<'static> {
        let key = self.limits[demand.limit].key_at(demand.row);
        Share {
            is_skipped: demand.would_deny,
            ..Share::new(self.member_id(demand.limit), key.into(), demand.cost)
        }
    }

    /// Checks a real cost before it is settled. A closed limiter no longer knows its units, and takes any.
    pub fn check_cost(&self, limiter: LimiterId, cost: Cost) -> Result<()> {
        self.check_cost_through(limiter, &[], cost)
    }

    /// The same, for a grant that went through these partitions.
    pub fn check_cost_through(&self, limiter: LimiterId, partitions: &[LimiterId], cost: Cost) -> Result<()> {
        let (mut indices, mut former) = (Vec::new(), None);
        for &id in partitions.iter().chain([&limiter]) {
            let Ok(chain) = self.chain_of(id) else {
                return if let Cost::Permits(permits) = cost { check_size(permits) } else { Ok(()) };
            };
            former = former.or(chain.former_costs.as_deref());
            if partitions.is_empty() && former.is_none() {
                return chain.check_cost(&self.limits, cost);
            }
            indices.extend_from_slice(chain.members());
        }
        let readers = Readers { limits: &self.limits, indices: &indices };
        former.map_or_else(|| readers.check_cost(cost), |former| former.check(&readers, cost))
    }

    /// Hands back what the grant holds of one member.
    pub fn release_share(&mut self, share: &Share, grant: u64, now: Nanos) {
        if let Some((limit, row, stamp)) = self.locate(share, now)
            && row != ABSENT
        {
            self.limits[limit].meter.release(row, grant, stamp.now);
            self.wake_line(limit, row);
        }
    }

    /// Replaces what one member was charged with its part of the real cost. Returns whether the cost has such a part.
    pub fn settle_share(&mut self, share: &Share, grant: u64, real: Cost, now: Nanos) -> bool {
        let real = self.limits.get(share.member.0).and_then(|limit| limit.real_cost_of(real));
        real.inspect(|&real| self.charge_real_cost(share, grant, real, now)).is_some()
    }

    fn charge_real_cost(&mut self, share: &Share, grant: u64, real: u64, now: Nanos) {
        let Some((limit, mut row, stamp)) = self.locate(share, now) else { return };
        if real > share.charged {
            if self.limits[limit].profile.period.is_none() {
                // Only a rate can owe.
                return;
            }
            if row == ABSENT {
                // A debt is kept while there is memory, even if that takes the table over its cap.
                let Ok(added) = self.add_key(limit, &share.key, self.limits[limit].latest) else { return };
                row = added;
            }
            self.recall_plan(limit, row, self.limits[limit].latest);
            let (limit, excess) = (&mut self.limits[limit], real.min(MAX_COUNT) - share.charged);
            limit.charge_excess(row, (excess, grant), share.granted_limit(limit), stamp);
        } else if row != ABSENT {
            self.limits[limit].meter.refund(row, share.charged - real, grant, stamp.now);
        }
        self.wake_line(limit, row);
    }

    /// Undoes what one member was charged, and releases it.
    pub fn refund_share(&mut self, share: &Share, grant: u64, now: Nanos) {
        if let Some((limit, row, _)) = self.locate(share, now)
            && row != ABSENT
        {
            self.undo_grant(limit, row, share.charged, grant, now);
        }
    }

    pub(super) fn undo_grant(&mut self, index: u32, row: Row, charged: u64, grant: u64, now: Nanos) {
        let serial = self.next_serial();
        let limit = &mut self.limits[index];
        if limit.is_metered() {
            let now = limit.touch(now.min(MAX_TIME), serial).now;
            limit.meter.refund(row, charged, grant, now);
            limit.meter.release(row, grant, now);
            self.wake_line(index, row);
        }
    }

    pub(super) fn locate(&mut self, share: &Share, now: Nanos) -> Option<(u32, Row, Stamp)> {
        let member = self.limits.get(share.member.0).filter(|_| !share.is_skipped)?;
        // A stored limit counts its slots for no key in particular, and may have forgotten this one.
        let row = if member.is_stored() { 0 } else { member.find(&share.key) };
        let (limit, serial) = (share.member.0.index, self.next_serial());
        Some((limit, row, self.limits[limit].touch(now.min(MAX_TIME), serial)))
    }
}
