//! Pauses of a whole limit and of single keys.

use crate::collections::{Lines, Place};
use crate::keys::Row;
use crate::units::Nanos;

#[derive(Default)]
pub(crate) struct Pauses {
    pub all_until: Nanos,
    /// At most one place for each row, whose turn is the end of the pause.
    by_row: Lines,
    /// What a server allows for a time: the turn is when that lapses, the occupant the permits left.
    rations: Lines,
}

impl Pauses {
    /// When the row is free of every pause.
    #[inline]
    pub fn until(&self, row: Row) -> Nanos {
        self.all_until.max(self.of_key(row))
    }

    #[inline]
    pub fn of_key(&self, row: Row) -> Nanos {
        self.by_row.head(row.into()).map_or(0, |pause| pause.turn)
    }

    #[cfg(feature = "json")]
    pub fn paused_rows(&self, now: Nanos) -> impl Iterator<Item = Row> {
        self.by_row.iter().filter(move |pause| pause.turn > now).map(|pause| pause.line as Row)
    }

    #[inline(always)]
    pub fn none_at(&self, now: Nanos) -> bool {
        self.all_until <= now && self.by_row.is_empty() && self.rations.is_empty()
    }

    #[inline]
    pub fn has_rations(&self) -> bool {
        !self.rations.is_empty()
    }

    /// Admits only `permits` more until `until`, or until an earlier ration would have lapsed.
    pub fn ration(&mut self, row: Row, permits: u64, until: Nanos) {
        let Ok(occupant) = permits.try_into() else { return };
        let turn = until.max(self.end_ration(row).map_or(0, |ration| ration.turn));
        self.rations.insert(Place { line: row.into(), turn, occupant, ..Place::default() });
    }

    /// Admits only `permits` more for `span`, unless the row's ration is as tight already.
    pub fn tighten_ration(&mut self, row: Row, permits: u64, now: Nanos, span: Nanos) {
        if permits < self.allowance(row, now) {
            self.end_ration(row);
            self.ration(row, permits, now.saturating_add(span));
        }
    }

    /// The most permits that the row's ration admits now.
    pub fn allowance(&self, row: Row, now: Nanos) -> u64 {
        let (permits, until) = self.ration_of(row);
        if until > now { permits } else { u64::MAX }
    }

    /// When the row's ration lapses, if it cannot cover `cost`.
    #[inline]
    pub fn rationed_until(&self, row: Row, cost: u64) -> Nanos {
        let ration = self.rations.head(row.into()).filter(|ration| cost > ration.occupant.into());
        ration.map_or(0, |ration| ration.turn)
    }

    /// The permits left of the row's ration, and when it lapses.
    pub fn ration_of(&self, row: Row) -> (u64, Nanos) {
        self.rations.head(row.into()).map_or((0, 0), |ration| (ration.occupant.into(), ration.turn))
    }

    #[inline]
    pub fn spend_ration(&mut self, row: Row, cost: u64, now: Nanos) {
        if let Some(ration) = self.end_ration(row).filter(|ration| ration.turn > now) {
            self.ration(row, u64::from(ration.occupant).saturating_sub(cost), ration.turn);
        }
    }

    #[inline]
    pub fn end_ration(&mut self, row: Row) -> Option<Place> {
        self.rations.head(row.into()).inspect(|&ration| self.rations.remove(ration))
    }

    /// A pause never shortens another.
    pub fn pause_key(&mut self, row: Row, until: Nanos) {
        if until > self.of_key(row) {
            self.resume_key(row);
            self.by_row.insert(Place { line: row.into(), turn: until, ..Place::default() });
        }
    }

    #[inline]
    pub fn resume_key(&mut self, row: Row) {
        if let Some(pause) = self.by_row.head(row.into()) {
            self.by_row.remove(pause);
        }
    }
}
