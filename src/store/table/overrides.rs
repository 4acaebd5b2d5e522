//! The overrides of one key. They lie beside its states, since they outlast any change to how a member counts.

use alloc::vec::Vec;

use super::matching::{Agreement, Owners};
use super::member::Member;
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

/// How a member finds its override: by name, then as it finds its state, and then by unit.
const PASSES: [Agreement; 4] = [
    |member, other| member.0.by == other.0.by && member.has_name_of(other),
    Member::is_same,
    Member::shares_state_with,
    |Member(member), Member(other)| {
        let is_labelled = !member.unit.is_empty() || member.name == other.name;
        is_labelled && member.unit == other.unit && member.by == other.by
    },
];

impl Override {
    /// For each member, the place of its own.
    pub fn owners(members: &[Member], overrides: &[Self]) -> Owners {
        let holders: Vec<&Member> = overrides.iter().map(|it| &it.member).collect();
        Owners::by_passes(members, &holders, &PASSES, |_, _| true)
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
