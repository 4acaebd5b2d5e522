//! A key's numbers and past, in front of its state. `docs/reference/snapshots.md` gives the format.

use alloc::sync::Arc;

use super::{Carry, KeyPlan, Longer, Past, Planned, Tier};
use crate::calendar::Zone;
use crate::codec::{Reader, Writer, damaged};
use crate::error::Result;
use crate::keys::{ABSENT, Row};
use crate::plan::{MemberPlan, Numbers};
use crate::policy::Stamp;
use crate::policy::fixed_window::FixedWindow;
use crate::units::{MAX_COUNT, MAX_PERIOD, MAX_TIME, Nanos};

const HAS_TIER: u64 = 1;
const HAS_CARRY: u64 = 2;
const HAS_LONGER: u64 = 4;
const IS_OUTLASTED: u64 = 8;
const IS_MOVED: u64 = 16;
const IS_UNALIGNED: u64 = 32;

impl Planned {
    pub(super) fn save_key(&self, row: Row, now: Nanos, out: &mut Writer) {
        let (tier, Past { carry, longer, is_moved }) = (self.tier(row), self.past(row));
        let (has_tier, kept_until) = (!Arc::ptr_eq(tier, &self.default), self.kept_until(row).1);
        let is_outlasted = longer.is_some_and(|longer| longer.is_outlasted);
        let is_unaligned = !is_moved
            && self
                .view(row)
                .meter()
                .as_policy::<FixedWindow>(row)
                .is_some_and(|(it, state)| !it.is_aligned(state));
        let flags = [has_tier, carry.is_some(), longer.is_some(), is_outlasted, is_moved, is_unaligned];
        out.number(flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | u64::from(flag)));

        // A carry or a window that has ended is saved as it last stood, since what follows depends on that.
        let ends = self.inner.borrow().state_of::<FixedWindow>(row).map_or(0, |state| state.last_end());
        let last_moment = ends.checked_sub(1).filter(|_| now < kept_until);
        let as_of = carry.map(|carry| carry.until).or(last_moment).map_or(now, |instant| instant.min(now));
        out.number(now - as_of);
        out.instant(kept_until, now);
        if has_tier {
            let zone = tier.plan.zone.as_ref().map(|zone| Arc::new(Zone::named(&zone.name)));
            MemberPlan { zone, ..tier.plan.clone() }.save(out);
            tier.numbers.as_plan().save(out);
        }
        if let Some(Carry { limit, per, until }) = carry {
            [limit, per, until - as_of].into_iter().for_each(|number| out.number(number));
        }
        if let Some(Longer { limit, per, used, until, .. }) = longer {
            [used, per, until.saturating_sub(as_of), limit].into_iter().for_each(|number| out.number(number));
        }
        self.view(row).meter().save(row, as_of, out);
        if is_unaligned {
            // Loading a window rounds its end to a boundary.
            out.instant(ends, as_of);
        }
    }

    pub(super) fn load_key(&mut self, row: Row, then: Stamp, input: &mut Reader) -> Result<()> {
        let flags = input.number()?;
        let as_of = then.now.saturating_sub(input.number()?);
        let kept_until = Some(input.instant(then.now)?).filter(|&until| until > then.now).unwrap_or(0);
        input.will_need(size_of::<KeyPlan>() + if flags > 0 { 2 * size_of::<Tier>() } else { 0 });
        let tier = match flags & HAS_TIER {
            0 => self.default.clone(),
            _ => self.loaded_tier(MemberPlan::load(input)?, &MemberPlan::load(input)?)?,
        };
        let mut three = |flag: u64| -> Result<_> {
            let Some(_) = Some(flags & flag).filter(|&bit| bit > 0) else { return Ok(None) };
            let (count, per, until) = (input.number()?, input.number()?, input.instant(as_of)?);
            let is_sound = (1..=MAX_PERIOD).contains(&per) && (flag == HAS_CARRY) == self.is_bucket();
            is_sound.then_some(Some((count, per, until))).ok_or_else(damaged)
        };
        let carry = three(HAS_CARRY)?.map(|(limit, per, until)| Carry {
            limit: limit.clamp(1, MAX_COUNT),
            per,
            until: until.min(MAX_TIME),
        });
        let is_outlasted = flags & IS_OUTLASTED > 0;
        let longer = match three(HAS_LONGER)? {
            Some((used, per, until)) => {
                Some(Longer { limit: input.number()?, per, used, until, is_outlasted })
            }
            None => None,
        };
        if row != ABSENT {
            self.remember(&tier);
            self.set_tier(row, tier);
            self.key_mut(row).kept_until = kept_until;
            self.set_past(row, Past { carry, longer, is_moved: flags & IS_MOVED > 0 });
            let is_for_good = kept_until > 0 || longer.is_some() || flags & IS_MOVED > 0;
            let plain_from = if is_for_good { Nanos::MAX } else { carry.map_or(0, |carry| carry.until) };
            self.plain_from = self.plain_from.max(plain_from);
        }
        self.load_plain(row, Stamp { now: as_of, ..then }, input)?;
        if flags & IS_UNALIGNED > 0 {
            let ends = input.instant(as_of)?;
            if row != ABSENT
                && let Some((_, state)) = self.inner.get_mut().as_policy::<FixedWindow>(row)
            {
                state.set_end(ends);
            }
        }
        Ok(())
    }

    /// Reads what a plain meter has saved.
    pub fn load_plain(&mut self, row: Row, then: Stamp, input: &mut Reader) -> Result<()> {
        self.view(row).meter().load(row, then, input)
    }

    pub(super) fn set_tier(&mut self, row: Row, tier: Arc<Tier>) {
        self.key_mut(row).tier = Some(tier).filter(|tier| !Arc::ptr_eq(tier, &self.default));
    }

    /// The definition may have changed since, so the key works out its numbers anew at its next use.
    fn loaded_tier(&self, plan: MemberPlan, numbers: &MemberPlan) -> Result<Arc<Tier>> {
        if !self.profile.fits(&plan)
            || !self.profile.fits(numbers)
            || numbers.per.is_some() != self.profile.period.is_some()
        {
            return Err(damaged());
        }
        let numbers = Numbers::default().under(numbers);
        let known = self.recent.iter().find(|tier| tier.plan.is(&plan) && tier.numbers == numbers);
        Ok(known.cloned().unwrap_or_else(|| Arc::new(Tier { plan, numbers, generation: 0 })))
    }
}
