//! One limit's section of a snapshot.

use alloc::{format, string::String, vec::Vec};

use super::Limit;
use crate::codec::{Reader, Writer, damaged};
use crate::definition::Definition;
use crate::error::{Quoted, Result, error};
use crate::keys::{ABSENT, MAX_STORED_BYTES, Row, Seed};
use crate::plan::{MemberPlan, Numbers};
use crate::policy::{HeldMeter, Stamp};
use crate::units::{MAX_COUNT, Nanos};

impl Limit {
    pub fn save(&self, now: Nanos, out: &mut Writer) {
        for (_, value) in self.identity() {
            out.text(&value);
        }
        out.instant(self.pauses.all_until, now);
        out.number(self.profile.limit);
        out.number(self.is_planned().into());
        let is_kept = |row| self.meter.planned().is_some_and(|planned| planned.kept_until(row).1 > now);
        let live = || self.rows().filter(|&row| !self.is_keyed() || !self.is_fresh(row, now) || is_kept(row));
        out.number(live().count() as u64);
        for row in live() {
            out.text(&self.key_at(row));
            out.instant(self.pauses.of_key(row), now);
            self.save_state(row, now, out);
        }
    }

    /// Saves a key's usage. If the limit [is planned](Self::is_planned), its override and its numbers come first.
    pub fn save_state(&self, row: Row, now: Nanos, out: &mut Writer) {
        if self.is_planned() {
            let overriding = self.override_of(row, now);
            out.instant(overriding.map_or(0, |(_, until)| until), now);
            overriding.into_iter().for_each(|(plan, _)| plan.save(out));
        }
        self.meter.save(row, self.policy_time(now), out);
    }

    /// Reads what `save_state` wrote at `then`, into a key that has no usage. With [`ABSENT`], only checks it.
    pub fn load_state(&mut self, row: Row, was_planned: bool, then: Stamp, input: &mut Reader) -> Result<()> {
        let time = Stamp { now: self.policy_time(then.now), ..then };
        if !was_planned {
            return match self.meter.planned_mut() {
                Some(planned) => planned.load_plain(row, time, input),
                None => self.meter.load(row, time, input),
            };
        } else if self.meter.numbers().is_none() {
            return Err(damaged());
        }
        let until = input.instant(then.now)?;
        if until > then.now {
            let plan =
                Some(MemberPlan::load(input)?).filter(|plan| self.profile.fits(plan)).ok_or_else(damaged)?;
            input.will_need(2 * size_of::<MemberPlan>());
            if row != ABSENT {
                self.set_override(row, Some((plan, until)));
            }
        }
        // A snapshot that is only being checked must leave the limit on its fast path.
        if row == ABSENT && !self.is_planned() {
            let mut scratch = HeldMeter::from(self.meter.blank().ok_or_else(damaged)?);
            scratch.make_planned();
            return scratch.load(row, time, input);
        }
        self.make_planned();
        self.meter.load(row, time, input)
    }

    /// Reads a section to its end, changing nothing.
    pub fn check_saved(&mut self, input: &mut Reader) -> Result<()> {
        self.read_saved(input, Stamp { now: 0, serial: 0 }, None)
    }

    /// Replaces usage, pauses and overrides with those of a checked section, saved at `then` on this clock.
    pub fn restore(&mut self, input: &mut Reader, then: Nanos, stamp: Stamp, seed: &Seed) -> Result<()> {
        self.touch(stamp.now, stamp.serial);
        self.overrides = None;
        self.forget_keys(|meter, row| meter.forget_spent(row));
        self.read_saved(input, Stamp { now: then, ..stamp }, Some(seed))
    }

    /// Re-dates every state, for a manual limit whose own time has run out. Earlier grants can then no
    /// longer be refunded, and what they hold returns only when it expires.
    pub(super) fn move_states(&mut self, from: Nanos, to: Stamp) {
        for row in self.rows().collect::<Vec<_>>() {
            let mut saved = Writer::new();
            self.meter.save(row, from, &mut saved);
            self.meter.forget(row);
            self.meter.load(row, to, &mut saved.read_back()).expect("a policy reads what it saved");
        }
    }

    /// What must match for saved state to mean the same here. `limit` and `burst` need not.
    fn identity(&self) -> [(&'static str, String); 5] {
        let definition = &self.definition;
        [
            ("rule", self.profile.rule.into()),
            ("period", self.profile.period.map(|period| format!("{period}ns")).unwrap_or_default()),
            ("by", definition.by.clone().unwrap_or_default()),
            ("unit", definition.unit.clone().unwrap_or_default()),
            ("replenish", if definition.manual { "manual" } else { "auto" }.into()),
        ]
    }

    /// Stores what it reads only if it is given the seed to add keys with.
    fn read_saved(&mut self, input: &mut Reader, then: Stamp, seed: Option<&Seed>) -> Result<()> {
        for (what, own) in self.identity() {
            let saved = input.text()?;
            if saved != own {
                return Err(error!(
                    InvalidSnapshot,
                    "the snapshot is of a different policy: its {what} is {}, and here it is {}",
                    Quoted(saved),
                    Quoted(&own)
                ));
            }
        }
        let paused_until = input.instant(then.now)?;
        if seed.is_some() {
            self.pauses.all_until = paused_until;
        }
        let (saved_limit, was_planned) =
            if input.is_version_1() { (0, false) } else { (input.number()?, input.number()? == 1) };
        // A bucket with a lower limit than it was saved under takes over its debts as `reconfigure` would.
        let is_slower = self.profile.rule == "token-bucket"
            && (self.profile.limit + 1..=MAX_COUNT).contains(&saved_limit);
        let own = self.meter.numbers().filter(|_| is_slower && seed.is_some());
        if let Some(own) = &own {
            self.meter.set_numbers(&Numbers { limit: saved_limit, ..own.clone() });
        }
        for _ in 0..input.number()? {
            let (key, paused_until) = (input.text()?, input.instant(then.now)?);
            if key.len() > MAX_STORED_BYTES {
                return Err(damaged());
            }
            // Its entry and bucket, a long key's own block, and a pause's place in its line.
            input.will_need(32 + if key.len() > 15 { key.len() + 32 } else { 0 });
            input.will_need(if paused_until > then.now { 64 } else { 0 });
            // A snapshot from before models shared a count has each one's usage apart, and those add up.
            let key = &*self.stored_key(key)?;
            let time = Stamp { now: self.policy_time(then.now), ..then };
            let is_added_to =
                seed.is_some() && self.definition.groups_models && self.profile.period.is_some();
            let earlier = if is_added_to { self.meter.usage(self.find(key), time.now).used } else { 0 };
            let row = match (seed, self.find(key)) {
                (None, _) => ABSENT,
                (Some(seed), ABSENT) => self.insert_key(key, seed),
                (Some(_), row) => row,
            };
            if row != ABSENT && paused_until > self.latest {
                self.pauses.pause_key(row, paused_until);
            }
            self.load_state(row, was_planned, then, input)?;
            if earlier > 0 {
                self.meter.debit(row, earlier, 0, time);
            }
        }
        if own.is_some() {
            let (_, bucket) = Definition::read(self.definition.role, self.definition.options.clone())?;
            self.retune(bucket, Stamp { now: self.policy_time(then.now), ..then });
        }
        Ok(())
    }
}
