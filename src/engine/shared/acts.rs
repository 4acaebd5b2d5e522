//! Taking a lease's acts back to whoever granted it: the store, or the local copy.

use alloc::{string::String, vec::Vec};

use super::StoreCall;
use crate::answer::{StoreGrant, Token};
use crate::definition::OnError;
use crate::engine::{Engine, MemberId, Share};
use crate::plan::MemberPlan;
use crate::policy::Stamp;
use crate::request::{Cost, Request};
use crate::store::{Action, Operation};
use crate::units::{MAX_COUNT, Nanos};

const MOST_UNRELEASED: usize = 1024;

/// What a lease can do with a store's grant.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum StoreAct<'a> {
    Release,
    /// It releases too.
    Refund,
    Settle(Cost<'a>),
    /// With the [`serial`](crate::Answer::serial) of the lease.
    Renew(u64),
}

#[doc(hidden)]
impl Engine {
    /// The part that each member of a shared limiter has in a request.
    pub fn store_shares<'a>(&self, member: MemberId, request: &Request<'a>) -> Vec<Share<'a>> {
        let members = self.link_of(member).map_or(&[][..], |link| &self.links[link].members);
        members.iter().filter_map(|&member| self.share(self.member_id(member), request)).collect()
    }

    /// Leaves the [call](Self::next_store_call) that an act needs, if it needs one. `shares` are the lease's.
    /// [`Lease`](crate::Lease) does this for Rust programs, and sees to it that each act is done once.
    pub fn act_on_store(&mut self, grant: &StoreGrant, shares: &[Share], act: StoreAct, now: Nanos) {
        let Some(link) = self.link_of(grant.member) else { return };
        let find = |&member: &u32| shares.iter().find(|share| share.member() == self.member_id(member));
        let found: Vec<_> = self.links[link].members.iter().map(find).collect();
        if found.iter().all(Option::is_none) {
            return;
        }
        // A lease has no share in a member that an update has added since.
        let absent: Vec<_> =
            self.links[link].members.iter().map(|&it| Share::blank(self.member_id(it)).skipped()).collect();
        let shares: Vec<_> =
            found.iter().zip(&absent).map(|(share, absent)| share.unwrap_or(absent)).collect();
        let limit = |share: &Share| &self.limits[share.member().0.index];
        let charged: Vec<_> =
            shares.iter().map(|it| Some(if it.is_skipped() { 0 } else { it.charged() })).collect();
        let holds = shares
            .iter()
            .zip(&charged)
            .any(|(share, &charged)| charged > Some(0) && limit(share).profile.holds);
        let token = match &grant.token {
            Token::Store(token) => String::from(&**token),
            Token::Local(_) => String::new(),
        };
        let action = match act {
            StoreAct::Release if !holds => return,
            StoreAct::Release => Action::Release { grant: token, charged },
            StoreAct::Refund => Action::Refund { grant: token, charged },
            StoreAct::Renew(_) => Action::Renew { grant: token, charged },
            StoreAct::Settle(cost) => {
                let real = |share: &&Share| {
                    limit(share)
                        .real_cost_of(cost)
                        .filter(|_| !share.is_skipped())
                        .map(|real| real.min(MAX_COUNT))
                };
                let real: Vec<_> = shares.iter().map(real).collect();
                if real.iter().all(Option::is_none) {
                    return;
                }
                Action::Settle { grant: token, charged, real }
            }
        };
        let key =
            |share: &Option<&Share>| share.map(|it| self.store_key(link, it.member().0.index, it.key()));
        let mut operation = Operation::new(action, found.iter().map(key).collect());
        // The store needs a grant's limit only where that may be above its key's present one.
        let granted_plan = |share: &&Share| {
            let (member, granted) = (limit(share), share.granted_limit(limit(share)));
            let may_be_higher = granted > if member.has_known_plans { 0 } else { member.profile.limit };
            (may_be_higher && member.profile.rule == "token-bucket")
                .then_some(MemberPlan { limit: Some(granted), ..MemberPlan::NONE })
        };
        if matches!(act, StoreAct::Settle(_)) && shares.iter().any(|share| granted_plan(share).is_some()) {
            operation.plans = shares.iter().map(granted_plan).collect();
        }
        for (at, share) in shares.into_iter().enumerate() {
            if let StoreAct::Renew(serial) = act
                && let Some((limit, _, stamp)) = self.locate(share, now)
            {
                self.limits[limit].meter.renew(0, Stamp { serial, ..stamp });
            }
            if let (Token::Local(serial), false) = (&grant.token, share.is_skipped()) {
                self.act_on_copy(self.links[link].copies[at], share, (act, *serial), now);
            }
        }
        match grant.token {
            Token::Store(_) => self.tell_store(link, operation),
            Token::Local(_) => self.note_change(link, &operation, true),
        }
    }
}

impl Engine {
    /// Keeps a failed release until the store is back, or its slots would stay taken until they expire. Unlike a
    /// refund, it does no harm if the first one did arrive.
    pub(super) fn keep_release(&mut self, link: u32, call: &mut StoreCall) {
        let (Action::Release { grant, charged } | Action::Refund { grant, charged }) = &call.operation.action
        else {
            return;
        };
        let holds = call.definition.has_holds();
        if !holds || core::mem::replace(&mut call.is_repeat, true) {
            return;
        }
        let action = Action::Release { grant: grant.clone(), charged: charged.clone() };
        let release = Operation::new(action, call.operation.keys.clone());
        if self.links[link].options.on_error == OnError::Local {
            self.note_change(link, &release, true);
        }
        let shards = &mut self.links[link].shards;
        let Some(at) = release.shard(shards.len() as u32) else { return };
        let unreleased = &mut shards[at as usize].unreleased;
        if unreleased.len() < MOST_UNRELEASED {
            unreleased.push(release);
        }
    }

    fn act_on_copy(&mut self, copy: u32, share: &Share, (act, serial): (StoreAct, u64), now: Nanos) {
        let charged =
            share.charged().min(self.limits[copy].profile_of(self.limits[copy].find(share.key())).capacity);
        let share = Share::new(self.member_id(copy), share.key().into(), charged);
        match act {
            StoreAct::Release => self.release_share(&share, serial, now),
            StoreAct::Refund => self.refund_share(&share, serial, now),
            StoreAct::Settle(real) => _ = self.settle_share(&share, serial, real, now),
            StoreAct::Renew(_) => {
                if let Some((limit, row, stamp)) =
                    self.locate(&share, now).filter(|it| it.1 != crate::keys::ABSENT)
                {
                    self.limits[limit].meter.renew(row, Stamp { serial, ..stamp });
                }
            }
        }
    }
}
