//! The overrides of one key. They lie beside its states, since they outlast any change to how a member counts.

use alloc::vec::Vec;

use super::matching::{Agreement, Owners};
use super::member::Member;
use super::saved::Saved;
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::plan::MemberPlan;
use crate::units::Nanos;

#[derive(Clone)]
pub(super) struct Override {
    /// As the definition that set it has it.
    pub member: Member,
    pub plan: MemberPlan,
    pub until: Nanos,
}

/// How a member finds its override: by name, then as it finds its state, and then, with no name, by unit.
const PASSES: [Agreement; 4] = [
    |member, other| member.0.by == other.0.by && member.has_name_of(other),
    Member::is_same,
    Member::shares_state_with,
    |Member(member), Member(other)| {
        member.name == other.name && member.unit == other.unit && member.by == other.by
    },
];

impl Override {
    /// For each member, the place of its own.
    pub fn owners(members: &[Member], overrides: &[Self], states: &[Saved]) -> Owners {
        let holders: Vec<&Member> = overrides.iter().map(|it| &it.member).collect();
        let has_state = |member: &Member| states.iter().any(|state| state.member.is_same(member));
        // Two names that each have a state are two members, and not one that was renamed.
        let fits = |member: &Member, holder: &Member| {
            member.0.name == holder.0.name || !has_state(member) || !has_state(holder)
        };
        Owners::by_passes(members, &holders, &PASSES, fits)
    }

    pub fn write(&self, out: &mut Writer, now: Nanos) {
        self.member.write(out);
        out.instant(self.until, now);
        self.plan.save(out);
    }

    pub fn read(input: &mut Reader, then: Nanos) -> Result<Self> {
        Ok(Self { member: Member::read(input)?, until: input.instant(then)?, plan: MemberPlan::load(input)? })
    }
}
