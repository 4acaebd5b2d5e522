//! The state of one member for one key, open in a limit of the core's.

use alloc::vec::Vec;

use super::member::Member;
use super::saved::{Extras, Saved, Source};
use super::slower_rate::SlowerRate;
use super::{Result, envelope, unusable};
use crate::calendar::Zones;
use crate::limit::Limit;
use crate::plan::MemberPlan;
use crate::store::{Rule, StoreNumbers};
use crate::units::{NEVER, Nanos, Stamp};

const MAX_SOURCES: usize = 4;

pub(super) struct Record {
    pub limit: Limit,
    /// What the request in hand costs it, or was charged, unless that passes it by.
    pub cost: Option<u64>,
    pub is_changed: bool,
    /// Whether the request in hand has locked its key out.
    pub is_blocked: bool,
    /// Whether it is on a dry run, and has let the request in hand pass without a charge.
    pub would_deny: bool,
    /// How much sooner than `limit` would have it this member's holds expire.
    pub earlier: Nanos,
    member: Member,
    sources: Vec<Source>,
    extras: Extras,
    /// The member's own limit and burst, while the key goes by a slower definition's rate.
    unslowed: Option<(u64, Option<u64>)>,
    used_before: u64,
    gives_numbers: bool,
}

impl Record {
    /// Brings the usage under the member's numbers, as `reconfigure` does. `stamp` is after the state's own.
    pub fn open(own: &Member, saved: Option<&Saved>, stamp: Stamp) -> Result<Self> {
        let mut member = own.clone();
        // The holds of a state have one lifetime. It stays the longest, and shorter holds are dated back.
        if let Some(saved) = saved.filter(|saved| saved.is_live(stamp.now)) {
            member.lengthen_lifetime(saved.member.lifetime());
        }
        let (mut limit, extras, is_changed) = match saved {
            Some(saved) => convert(saved, &mut member, stamp)?,
            // A bucket that starts low refills from its first use, even if that is refused.
            None => {
                let starts_low = matches!(member.0.rule, Rule::TokenBucket { initial: Some(_), .. });
                (member.build().map_err(unusable)?, Extras::default(), starts_low)
            }
        };
        (limit.definition.block_for, limit.definition.is_enforced) = (own.0.block_for, own.0.is_enforced);
        limit.is_plain = limit.definition.is_plain() && !limit.is_planned();
        limit.touch(stamp.now, stamp.serial);
        Ok(Self {
            used_before: extras.slower.map_or(0, |_| limit.meter.usage(0, stamp.now).used),
            limit,
            cost: None,
            is_changed,
            is_blocked: false,
            would_deny: false,
            earlier: member.lifetime() - own.lifetime(),
            unslowed: (member.0.limit != own.0.limit).then_some((own.0.limit, own.0.stated_burst)),
            member,
            sources: saved.map(|saved| saved.sources.clone()).unwrap_or_default(),
            extras,
            gives_numbers: own.0.needs_numbers(),
        })
    }

    /// Notes that it was opened from another member's state. It is saved at once, so that the copy is taken only once.
    pub fn mark_as_copy(&mut self, source: &Saved, serial: u64) {
        self.sources.insert(0, Source { member: source.member.clone(), serial });
        self.sources.truncate(MAX_SOURCES);
        self.is_changed = true;
    }

    /// Has the key go by a plan, or else by the one that it remembers, with its override on top.
    pub fn follow(
        &mut self,
        given: Option<&MemberPlan>,
        overriding: Option<(&MemberPlan, Nanos)>,
        stamp: Stamp,
    ) {
        let limit = &mut self.limit;
        if !limit.is_planned() && overriding.is_none() && given.is_none_or(MemberPlan::is_empty) {
            return;
        }
        let remembered = limit.meter.planned().map(|planned| planned.remembered_plan(0, stamp.now));
        let mut plan = given.or(remembered).cloned().unwrap_or_default();
        if given.is_none() && plan.zone.is_some() {
            plan.zone = self.extras.zone.clone().or(plan.zone);
        }
        let until = overriding.map_or(NEVER, |(_, until)| until);
        // It may have been set for a member of another policy.
        let mut overriding = overriding.map(|(overriding, _)| match limit.profile.fits(overriding) {
            true => overriding.clone(),
            false => MemberPlan { limit: overriding.limit, ..MemberPlan::NONE },
        });
        self.gives_numbers |= overriding.is_some() || !plan.is_empty();
        // Slowing states the burst, which must still follow a plan's limit.
        let whole = overriding.as_ref().map_or_else(|| plan.clone(), |overriding| overriding.over(&plan));
        if let Some((_, None)) = self.unslowed.take_if(|_| whole.limit.is_some()) {
            overriding.get_or_insert_default().burst = whole.burst.or(whole.limit);
        }
        // A key with no usage remembers no plan, so a refusal by another member need not write it.
        let (owed_until, kept_until) = limit.meter.planned().map_or((0, 0), |planned| planned.kept_until(0));
        let has_usage = limit.meter.usage(0, stamp.now).fresh_at.max(owed_until).max(kept_until) > stamp.now;
        let before = has_usage.then(|| Saved::bytes_of(limit, &self.extras, stamp));
        limit.set_override(0, overriding.map(|overriding| (overriding, until)));
        limit.follow_plan(0, &plan, &Zones::default(), stamp.now, stamp.serial);
        self.extras.zone = plan.zone;
        self.is_changed |= before.is_some_and(|before| self.bytes(stamp) != before);
    }

    /// The key's numbers, unless they are plainly the definition's.
    pub fn numbers(&self) -> Option<StoreNumbers> {
        let profile = self.limit.profile_of(0);
        let limit = self.unslowed.map_or(profile.limit, |(limit, _)| limit);
        self.gives_numbers.then_some(StoreNumbers { limit, capacity: profile.capacity, per: profile.period })
    }

    /// By when the key owes at most this much, where a debt is to end sooner than `limit` knows.
    pub fn owes_at_most(&self, permits: u64) -> Option<Nanos> {
        self.extras.slower?.owes_at_most(permits, self.limit.profile.period?)
    }

    /// Notes what the call has charged, for a bucket on which two rates take turns.
    pub fn note_charge(&mut self, now: Nanos) {
        if let Some(slower) = &mut self.extras.slower {
            let used = self.limit.meter.usage(0, now).used;
            let added = used.saturating_sub(core::mem::replace(&mut self.used_before, used));
            slower.note_charge(&self.limit, added, self.unslowed.map(|(limit, _)| limit), now);
        }
    }

    pub fn fresh_at(&self, now: Nanos) -> Nanos {
        self.limit.meter.usage(0, now).fresh_at.min(self.owes_at_most(0).unwrap_or(NEVER))
    }

    pub fn save(&mut self, stamp: Stamp) -> Saved {
        self.note_charge(stamp.now);
        let Limit { definition, meter, pauses, .. } = &self.limit;
        // A bucket that starts low must not start low again.
        let fresh_at = if definition.has_initial() { NEVER } else { self.fresh_at(stamp.now) };
        let (owed_until, kept_until) = meter.planned().map(|planned| planned.kept_until(0)).unzip();
        let others = [owed_until.unwrap_or(0), pauses.of_key(0), pauses.ration_of(0).1];
        let slower_until = self.extras.slower.map_or(0, |slower| slower.until);
        Saved {
            member: self.member.clone(),
            stamp,
            needed_until: others.into_iter().fold(fresh_at.max(slower_until), Nanos::max),
            kept_until,
            bytes: self.bytes(stamp),
            sources: self.sources.clone(),
        }
    }

    fn bytes(&mut self, stamp: Stamp) -> Vec<u8> {
        let overriding = self.limit.override_of(0, stamp.now).map(|(plan, until)| (plan.clone(), until));
        self.limit.set_override(0, None);
        let bytes = Saved::bytes_of(&self.limit, &self.extras, stamp);
        self.limit.set_override(0, overriding);
        bytes
    }
}

/// Loads a state, and says whether it had other numbers than the member, which it may slow down.
fn convert(saved: &Saved, member: &mut Member, stamp: Stamp) -> Result<(Limit, Extras, bool)> {
    let mut limit = saved.member.build().map_err(|_| envelope::damaged())?;
    let mut extras = saved.load(&mut limit).map_err(|_| envelope::damaged())?;
    extras.slower.iter_mut().for_each(|slower| slower.catch_up(&mut limit, stamp));
    extras.slower = SlowerRate::apply(extras.slower, &saved.member, member, stamp.now);
    member.zone().into_iter().for_each(|zone| limit.set_zone(zone));
    let is_converted = !saved.member.has_numbers_of(member);
    if is_converted {
        let new = member.build().map_err(unusable)?;
        limit.retune(new.meter.into_box(), stamp);
        limit.definition = new.definition;
    }
    Ok((limit, extras, is_converted))
}
