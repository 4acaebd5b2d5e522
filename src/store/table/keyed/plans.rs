//! The plans and overrides of an operation's keys.

use super::{Keyed, OpenRow, Origin};
use crate::store::table::key_row::KeyRow;
use crate::store::table::overrides::Override;
use crate::store::table::transaction::Transaction;
use crate::store::table::{Result, unusable};
use crate::store::{Action, MemberPlan, PerLimit};
use crate::units::{MAX_PERIOD, NEVER, Nanos};

impl Keyed<'_> {
    /// Gives each record the numbers that the action goes by.
    pub(super) fn follow_plans(&mut self, action: &Action, plans: &PerLimit<MemberPlan>) -> Result<()> {
        let plan_of = |origin: &Origin| plans.get(origin.member).and_then(Option::as_ref);
        for (record, origin) in self.transaction.records.iter().zip(&self.origins) {
            plan_of(origin)
                .map_or(Ok(()), |plan| record.limit.profile.check_plan(plan, None))
                .map_err(unusable)?;
        }
        match action {
            // All that a read saves is usage that was converted, so that its hint holds for the retry.
            Action::Peek { .. } | Action::Statistics => self.save(true),
            Action::Override { duration } => self.set_overrides(plans, *duration),
            Action::Adjust { delta } if *delta != 0 => {}
            Action::Decide { .. } | Action::Settle { .. } | Action::Sync { .. } => {}
            _ => return Ok(()),
        }
        let Transaction { records, stamp } = &mut self.transaction;
        for (record, origin) in records.iter_mut().zip(&self.origins) {
            let KeyRow { overrides, states, .. } = &self.rows[origin.row].row;
            let own = (!overrides.is_empty())
                .then(|| Override::owners(self.members, overrides, states).own(origin.member));
            let overriding = own.flatten().map(|own| (&overrides[own].plan, overrides[own].until));
            let plan = match action {
                Action::Decide { .. } | Action::Peek { .. } => {
                    plan_of(origin).or(Some(const { &MemberPlan::NONE }))
                }
                Action::Statistics => plan_of(origin),
                // Permits go back under the numbers that they are counted in.
                Action::Settle { real, .. }
                    if real.get(origin.member).copied().flatten() <= record.cost.or(Some(0)) =>
                {
                    continue;
                }
                _ => None,
            };
            record.follow(plan, overriding, *stamp);
        }
        Ok(())
    }

    fn set_overrides(&mut self, plans: &PerLimit<MemberPlan>, duration: Option<Nanos>) {
        let until = duration.map_or(NEVER, |duration| self.transaction.stamp.now + duration.min(MAX_PERIOD));
        for &Origin { member, row, .. } in &self.origins {
            let OpenRow { row: KeyRow { overrides, states, .. }, is_changed, is_shortened, .. } =
                &mut self.rows[row];
            // Those of members that are gone must not come back with them.
            let (owners, by, before) = (
                Override::owners(self.members, overrides, states),
                &self.members[member].0.by,
                overrides.len(),
            );
            let mut is_owned = (0..before).map(|place| owners.is_owned(place));
            overrides.retain(|other| is_owned.next() == Some(true) || other.member.0.by != *by);
            let new = plans.get(member).and_then(Option::as_ref);
            let new =
                new.map(|plan| Override { member: self.members[member].clone(), plan: plan.clone(), until });
            let old = Override::owners(self.members, overrides, states).own(member);
            let is_removed = old.is_some() || overrides.len() < before;
            *is_changed |= new.is_some() || is_removed;
            *is_shortened |= is_removed;
            overrides.splice(old.map_or(overrides.len()..overrides.len(), |old| old..old + 1), new);
        }
    }
}
