//! Which of a row's states each member of a definition goes by.

use alloc::{vec, vec::Vec};

use super::member::Member;
use super::saved::Saved;

pub(super) type Agreement = fn(&Member, &Member) -> bool;

/// For each member, the place of its own state or override.
pub(super) struct Owners(Vec<Option<usize>>);

impl Owners {
    /// Members that could share a state are told apart by name, then by their numbers, and then by position.
    pub fn new(members: &[Member], states: &[Saved]) -> Self {
        let passes: [Agreement; 4] = [
            |member, other| member.is_same(other) && member.has_numbers_of(other),
            Member::has_name_of,
            Member::has_numbers_of,
            |_, _| true,
        ];
        let holders: Vec<&Member> = states.iter().map(|state| &state.member).collect();
        Self::by_passes(members, &holders, &passes, Member::shares_state_with)
    }

    /// In each pass, a member that has no place yet takes the first free one whose holder fits it and agrees with it.
    pub fn by_passes(
        members: &[Member],
        holders: &[&Member],
        passes: &[Agreement],
        fits: impl Fn(&Member, &Member) -> bool,
    ) -> Self {
        let mut places = vec![None; members.len()];
        for agree in passes {
            for (at, member) in members.iter().enumerate() {
                let is_free = |place: usize| !places.contains(&Some(place));
                let is_own = |&place: &usize| fits(member, holders[place]) && agree(member, holders[place]);
                places[at] =
                    places[at].or_else(|| (0..holders.len()).filter(|&place| is_free(place)).find(is_own));
            }
        }
        Self(places)
    }

    pub fn own(&self, member: usize) -> Option<usize> {
        self.0[member]
    }

    pub fn is_owned(&self, place: usize) -> bool {
        self.0.contains(&Some(place))
    }

    /// The states of other definitions, with their places.
    pub fn unowned<'a>(&self, states: &'a [Saved]) -> impl Iterator<Item = (usize, &'a Saved)> {
        states.iter().enumerate().filter(|(place, _)| !self.is_owned(*place))
    }

    /// The usage from which a member with no state starts: that under its name, or else of the nearest period.
    pub fn source<'a>(&self, member: &Member, states: &'a [Saved]) -> Option<&'a Saved> {
        let distance = |state: &&Saved| {
            let [own, other] = [member, &state.member].map(|member| member.0.per.unwrap_or(1).max(1));
            (!member.has_name_of(&state.member), own.max(other) / own.min(other), !state.stamp.serial)
        };
        let unowned =
            || self.unowned(states).map(|(_, state)| state).filter(|it| it.member.counts_like(member));
        // After two changes of period, it is the copy that is up to date.
        let is_current = |state: &Saved| {
            !unowned().any(|copy| copy.has_copy_of(0, state) && copy.stamp.serial >= state.stamp.serial)
        };
        unowned().filter(|state| is_current(state)).min_by_key(distance)
    }
}
