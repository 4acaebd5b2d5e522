//! The plans that are kept with keys, and win over those of requests.

use crate::collections::{Lines, Place, Slab};
use crate::keys::Row;
use crate::plan::MemberPlan;
use crate::units::Nanos;

#[derive(Default)]
pub(crate) struct Overrides {
    /// At most one place for each row. Its turn is the expiry, and its occupant the index of the plan.
    by_row: Lines,
    plans: Slab<MemberPlan>,
}

impl Overrides {
    /// The row's plan and its expiry, unless that has come.
    #[inline]
    pub fn of(&self, row: Row, now: Nanos) -> Option<(&MemberPlan, Nanos)> {
        let place = self.by_row.head(row.into()).filter(|place| place.turn > now)?;
        Some((&self.plans[place.occupant], place.turn))
    }

    pub fn set(&mut self, row: Row, new: Option<(MemberPlan, Nanos)>) {
        if let Some(old) = self.by_row.head(row.into()) {
            self.by_row.remove(old);
            self.plans.remove(old.occupant);
        }
        if let Some((plan, turn)) = new {
            self.by_row.insert(Place { turn, ..Place::at(row.into(), self.plans.insert(plan).index) });
        }
    }

    /// The rows that have a live one.
    pub fn rows(&self, now: Nanos) -> impl Iterator<Item = Row> {
        self.by_row.iter().filter(move |place| place.turn > now).map(|place| place.line as Row)
    }
}
