//! Pauses of a whole limit and of single keys, and the rations and bans that a server imposes.

use crate::collections::{Lines, Place};
use crate::keys::{ABSENT, Row};
use crate::units::{MILLISECOND, Nanos};

/// A ration of this much and `n` more stands for a ban that lets one call through every `n` milliseconds.
const BAN: u32 = 1 << 31;

/// A server's wait that is longer than callers are to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ban {
    /// The whole wait.
    pub lasts: Nanos,
    /// The time between the single calls that go out meanwhile. It is also the longest that a caller waits.
    pub probe_every: Nanos,
}

#[derive(Default)]
pub(crate) struct Pauses {
    pub all_until: Nanos,
    /// At most one place for each row, whose turn is the end of the pause.
    by_row: Lines,
    /// What a server allows for a time: the turn is when that lapses, the occupant the permits left.
    /// A ban of everyone has the row [`ABSENT`].
    rations: Lines,
    /// The rows whose ban has let a call through. The turn is the end of the ban.
    probes: Lines,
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

    #[inline(always)]
    pub fn has_rations(&self) -> bool {
        !self.rations.is_empty()
    }

    /// Admits only `permits` more until `until`, or until an earlier ration would have lapsed. A ban stays as it is.
    pub fn ration(&mut self, row: Row, permits: u64, now: Nanos, until: Nanos) {
        if permits < BAN.into() && self.ban_of(row, now).is_none() {
            self.load_ration(row, permits, until);
        }
    }

    /// Sets what [`ration_of`](Self::ration_of) gave, which may be a ban.
    pub fn load_ration(&mut self, row: Row, permits: u64, until: Nanos) {
        let Ok(occupant) = permits.try_into() else { return };
        let turn = until.max(self.end_ration(row).map_or(0, |ration| ration.turn));
        self.rations.insert(Place { line: row.into(), turn, occupant, ..Place::default() });
    }

    /// Holds the row for `lasts`, but for one call every so often.
    pub fn ban(&mut self, row: Row, Ban { lasts, probe_every }: Ban, now: Nanos) {
        let millis = probe_every.div_ceil(MILLISECOND).clamp(1, (BAN - 1).into());
        self.load_ration(row, u64::from(BAN) + millis, now + lasts);
        self.take_probe(row, now);
        self.pause_until_probe(row, now);
    }

    /// The end of the row's ban, and the time between its probes.
    pub fn ban_of(&self, row: Row, now: Nanos) -> Option<(Nanos, Nanos)> {
        let ration = self.rations.head(row.into()).filter(|ration| ration.turn > now)?;
        Some((ration.turn, u64::from(ration.occupant.checked_sub(BAN)?) * MILLISECOND))
    }

    /// The end of a ban that holds the row up now, and has longer to run than anyone is to wait.
    pub fn banned_until(&self, row: Row, now: Nanos) -> Option<Nanos> {
        let bans = [row, ABSENT].into_iter().filter_map(|row| self.ban_of(row, now));
        let long = bans.filter(|(until, probe_every)| until - now > *probe_every);
        long.map(|(until, _)| until).max().filter(|_| self.until(row) > now)
    }

    /// Holds a banned row again, now that a call has gone through.
    pub fn let_probe_through(&mut self, row: Row, now: Nanos) {
        for row in [row, ABSENT] {
            match self.pause_until_probe(row, now) {
                Some(until) => self.note_probe(row, until),
                None if self.ration_of(row).1 <= now => _ = self.end_ration(row),
                None => {}
            }
        }
    }

    fn pause_until_probe(&mut self, row: Row, now: Nanos) -> Option<Nanos> {
        let (until, probe_every) = self.ban_of(row, now)?;
        match (row, until.min(now + probe_every)) {
            (ABSENT, next) => self.all_until = self.all_until.max(next),
            (_, next) => self.pause_key(row, next),
        }
        Some(until)
    }

    pub fn note_probe(&mut self, row: Row, until: Nanos) {
        self.take_probe(row, 0);
        self.probes.insert(Place { line: row.into(), turn: until, ..Place::default() });
    }

    /// Whether a call has gone through the row's ban, and the server has yet to be heard from.
    pub fn has_probe(&self, row: Row, now: Nanos) -> bool {
        self.probes.head(row.into()).is_some_and(|probe| probe.turn > now)
    }

    pub fn take_probe(&mut self, row: Row, now: Nanos) -> bool {
        self.probes.head(row.into()).inspect(|&it| self.probes.remove(it)).is_some_and(|it| it.turn > now)
    }

    /// Ends the row's ration, or its ban and the pause that is part of that.
    pub fn lift(&mut self, row: Row, now: Nanos) {
        match self.ban_of(row, now) {
            Some(_) if row == ABSENT => self.all_until = 0,
            Some(_) => self.resume_key(row),
            None => {}
        }
        self.end_ration(row);
    }

    /// Admits only `permits` more for `span`, unless the row's ration is as tight already.
    pub fn tighten_ration(&mut self, row: Row, permits: u64, now: Nanos, span: Nanos) {
        if permits < self.allowance(row, now) && self.ban_of(row, now).is_none() {
            self.end_ration(row);
            self.ration(row, permits, now, now.saturating_add(span));
        }
    }

    /// The most permits that the row's ration admits now.
    pub fn allowance(&self, row: Row, now: Nanos) -> u64 {
        let (permits, until) = self.ration_of(row);
        if until > now && permits < BAN.into() { permits } else { u64::MAX }
    }

    /// When the row's ration lapses, if it cannot cover `cost`.
    #[inline]
    pub fn rationed_until(&self, row: Row, cost: u64) -> Nanos {
        let ration =
            self.rations.head(row.into()).filter(|it| it.occupant < BAN && cost > it.occupant.into());
        ration.map_or(0, |ration| ration.turn)
    }

    /// The permits left of the row's ration, and when it lapses.
    pub fn ration_of(&self, row: Row) -> (u64, Nanos) {
        self.rations.head(row.into()).map_or((0, 0), |ration| (ration.occupant.into(), ration.turn))
    }

    #[inline]
    pub fn spend_ration(&mut self, row: Row, cost: u64, now: Nanos) {
        if cost > 0 {
            self.let_probe_through(row, now);
        }
        if let Some(ration) = self.rations.head(row.into()).filter(|ration| ration.occupant < BAN) {
            self.rations.remove(ration);
            self.ration(row, u64::from(ration.occupant).saturating_sub(cost), now, ration.turn);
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
