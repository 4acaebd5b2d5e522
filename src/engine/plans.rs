//! Giving each member of a request its part of the plan.

use alloc::vec::Vec;

use super::Engine;
use crate::error::{Error, Quoted, Result, error, unless_secret};
use crate::keys::{ABSENT, Row};
use crate::limit::{Demand, Limit};
use crate::parse::same_name;
use crate::plan::{NUMBERS, Plan, PlanPart};
use crate::request::Request;
use crate::units::Nanos;

impl Engine {
    /// Finds the member for each name of a plan, and checks its numbers.
    pub(super) fn assign_plan(&self, demands: &mut [Demand], plan: &Plan) -> Result<()> {
        let metered = demands
            .iter()
            .map(|demand| &self.limits[demand.limit])
            .enumerate()
            .filter(|(_, it)| it.is_metered());
        let members: Vec<(usize, [u64; 2])> =
            metered.map(|(at, limit)| (at, limit.definition.labels)).collect();
        let mut parts = Vec::new();
        for (index, entry) in plan.entries().iter().enumerate() {
            // A unit serves where no member has the name.
            let label = usize::from(members.iter().all(|(_, labels)| labels[0] != entry.hash));
            let mut found =
                members.iter().filter(|(_, labels)| labels[label] == entry.hash).map(|&(at, _)| at);
            match (found.next(), found.next()) {
                (Some(at), None) if parts.iter().all(|&(other, _)| other != at) => {
                    parts.push((at, PlanPart::entry(index)))
                }
                (None, _) if plan.bare().is_some() && members.len() == 1 => break,
                (None, _) => return Err(self.unknown_member(demands, &entry.name, "the plan")),
                _ => {
                    let name = Quoted(&entry.name);
                    return Err(error!(
                        InvalidRequest,
                        "{name} in the plan is ambiguous: give each member one name of its own"
                    ));
                }
            }
        }
        if plan.bare().is_some() && (parts.is_empty() || parts.len() < plan.entries().len()) {
            let &[(only, _)] = &members[..] else {
                return Err(error!(
                    InvalidRequest,
                    "the plan must name its members, as the limiter has several"
                ));
            };
            parts = alloc::vec![(only, PlanPart::BARE)];
        }
        for (at, part) in parts {
            self.limits[demands[at].limit].check_plan(part.of(Some(plan)))?;
            demands[at].plan = part;
        }
        Ok(())
    }

    /// The error for a name that none of these members has.
    pub(super) fn unknown_member(&self, demands: &[Demand], name: &str, place: &str) -> Error {
        let members =
            || demands.iter().map(|demand| &self.limits[demand.limit]).filter(|limit| limit.is_member());
        let known: Vec<&str> = members().filter_map(Limit::label).map(unless_secret).collect();
        match name.rsplit_once('.').filter(|(member, _)| known.iter().any(|known| same_name(known, member))) {
            Some((member, number)) => {
                let (member, number, numbers) = (Quoted(member), Quoted(number), NUMBERS.join(", "));
                error!(
                    InvalidRequest,
                    "in {place} for {member}: unknown option {number}; the options here are: {numbers}"
                )
            }
            None if known.is_empty() => {
                error!(
                    InvalidRequest,
                    "{place} names the unknown member {}; no member has a \"name\"",
                    Quoted(name)
                )
            }
            None => {
                let known = known.join(", ");
                error!(
                    InvalidRequest,
                    "{place} names the unknown member {}; the members are: {known}",
                    Quoted(name)
                )
            }
        }
    }

    /// Checks a request's plan, and has its keys go by that. Returns whether [`end_previews`](Self::end_previews) must
    /// follow the decision.
    #[inline]
    pub(super) fn apply_plan(
        &mut self,
        demands: &mut [Demand],
        request: &Request,
        is_peek: bool,
        now: Nanos,
    ) -> Result<bool> {
        if request.plan.is_none() && !self.has_plans(demands) {
            return Ok(false);
        }
        self.prepare_plan(demands, request, now)?;
        self.follow_plan(demands, request.plan, is_peek, now);
        Ok(true)
    }

    /// Has the keys of a waiter go by its plan again, since another request may have given them its own. Returns the
    /// time as they see it.
    #[inline]
    pub(super) fn resume_plan(&mut self, waiter: u32, demands: &[Demand], now: Nanos) -> Nanos {
        let now = self.time_for(demands, now);
        if self.waiters[waiter].plan.is_some() || self.has_plans(demands) {
            let is_peek = self.waiters[waiter].sending().is_some_and(|sending| sending.is_peek);
            let plan = self.waiters[waiter].plan.clone();
            self.restore_hints(waiter, demands, plan.as_ref());
            self.follow_plan(demands, plan.as_ref(), is_peek, now);
        }
        now
    }

    /// Lets these limits read their keys by their own numbers again.
    pub(super) fn end_previews(&mut self, demands: &[Demand]) {
        demands.iter().for_each(|demand| self.limits[demand.limit].end_preview());
    }

    /// Has a key go by the plan that it remembers, and the override that it has now, before a change by hand.
    pub(crate) fn recall_plan(&mut self, limit: u32, row: Row, now: Nanos) {
        let serial = self.next_serial();
        self.limits[limit].recall_plan(row, &self.zones, now, serial);
    }

    /// Makes sure of what [`recall_plan`](Self::recall_plan) needs.
    pub(crate) fn check_recall(&mut self, limit: u32, key: &str, now: Nanos) -> Result<()> {
        self.limits[limit].check_ready_for(self.limits[limit].find(key), None, &self.zones, now)?;
        self.limits[limit].link.map_or(Ok(()), |link| self.refresh_zones(link, now))
    }

    fn has_plans(&self, demands: &[Demand]) -> bool {
        demands.iter().any(|demand| self.limits.live(demand.limit).may_have_plans())
    }

    /// All that can fail, so that a plan is followed whole or not at all.
    #[inline(never)]
    pub(super) fn prepare_plan(
        &mut self,
        demands: &mut [Demand],
        request: &Request,
        now: Nanos,
    ) -> Result<()> {
        // A partition for which there is no room may have what the plan names.
        if let Some(plan) = request.plan.filter(|_| !demands.iter().any(|demand| demand.is_full)) {
            self.assign_plan(demands, plan)?;
        }
        for demand in demands.iter() {
            let (limit, plan) = (&self.limits[demand.limit], demand.plan.of(request.plan));
            if let Some(link) = limit.link.filter(|_| limit.is_gate()) {
                self.refresh_zones(link, now)?;
            } else if limit.steady_capacity(demand.row, plan, now).is_none() {
                limit.check_ready_for(demand.row, Some(plan), &self.zones, now)?;
            }
        }
        for demand in
            demands.iter_mut().filter(|demand| demand.row == ABSENT && demand.plan != PlanPart::NONE)
        {
            // What is known of a stored key is kept in its row.
            let limit = &self.limits[demand.limit];
            if limit.is_stored() && limit.has_memory_for_key() && limit.reads(request.key) {
                demand.row = self.add_key(demand.limit, &limit.key_of(request.key)?, now)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn follow_plan(&mut self, demands: &[Demand], plan: Option<&Plan>, is_peek: bool, now: Nanos) {
        for demand in demands {
            let (plan, serial) = (demand.plan.of(plan), self.next_serial());
            match &mut self.limits[demand.limit] {
                limit if limit.is_stored() => self.note_plan(demand, plan),
                limit if is_peek => limit.preview_plan(demand.row, plan, &self.zones, now),
                limit => limit.follow_plan(demand.row, plan, &self.zones, now, serial),
            }
        }
    }
}
