//! An operation on the rows of given keys.

mod plans;

use alloc::{string::ToString, vec::Vec};

use super::key_row::KeyRow;
use super::matching::Owners;
use super::member::Member;
use super::name_row::NameRow;
use super::record::Record;
use super::row::{Place, find};
use super::saved::Saved;
use super::transaction::Transaction;
use super::{Result, Row, Write};
use crate::store::{Action, MemberPlan, PerLimit, StoreReading, StoreReply};
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{MAX_COUNT, Nanos, Stamp};

pub(super) struct Keyed<'a> {
    members: &'a [Member],
    rows: Vec<OpenRow<'a>>,
    transaction: Transaction,
    /// One for each record. Those of the definition's own members come first, and number `own`.
    origins: Vec<Origin>,
    own: usize,
}

struct OpenRow<'a> {
    place: &'a Place,
    row: KeyRow,
    owners: Owners,
    is_stored: bool,
    is_changed: bool,
    /// Whether it may now expire sooner than the sweep would look at it.
    is_shortened: bool,
}

#[derive(Clone, Copy)]
struct Origin {
    member: usize,
    row: usize,
    /// Its place among the row's states, if it has one yet.
    state: Option<usize>,
    has_usage: bool,
}

impl<'a> Keyed<'a> {
    pub fn open(
        members: &'a [Member],
        places: &'a PerLimit<Place>,
        action: &Action,
        fetched: &[Row],
        mut stamp: Stamp,
    ) -> Result<Self> {
        let (mut rows, mut origins) = (Vec::<OpenRow>::new(), Vec::new());
        for (member, place) in places.iter().enumerate() {
            let Some(place) = place else { continue };
            let at = rows.iter().position(|row| row.place.id == place.id).unwrap_or(rows.len());
            if at == rows.len() {
                let bytes = find(fetched, &place.id);
                let row = match KeyRow::read(bytes) {
                    Err(_) if *action == Action::Reset => KeyRow::EMPTY,
                    row => row?,
                };
                // A clock that has stepped back is held.
                stamp.now = stamp.now.max(row.stamp.now);
                stamp.serial = stamp.serial.max(row.stamp.serial + 1);
                let owners = Owners::new(members, &row.states);
                let is_stored = bytes.is_some();
                rows.push(OpenRow { place, row, owners, is_stored, is_changed: false, is_shortened: false });
            }
            origins.push(Origin { member, row: at, state: rows[at].owners.own(member), has_usage: false });
        }
        rows.iter_mut().for_each(|open| open.row.drop_expired_overrides(stamp.now));
        let transaction = Transaction { records: Vec::new(), stamp };
        let mut keyed = Self { members, rows, transaction, own: origins.len(), origins };
        keyed.open_records(action)?;
        Ok(keyed)
    }

    fn open_records(&mut self, action: &Action) -> Result<()> {
        let (costs, grant) = match action {
            Action::Decide { costs, .. } | Action::Peek { costs } => (&costs[..], None),
            Action::Settle { grant, charged, .. }
            | Action::Refund { grant, charged }
            | Action::Release { grant, charged }
            | Action::Renew { grant, charged } => (&charged[..], Some(serial_of(grant)?)),
            _ => (&[][..], None),
        };
        let Transaction { records, stamp } = &mut self.transaction;
        for origin in &mut self.origins {
            let (member, OpenRow { row, owners, .. }) =
                (&self.members[origin.member], &self.rows[origin.row]);
            let own = origin.state.map(|state| &row.states[state]);
            let saved = own.or_else(|| owners.source(member, &row.states));
            let mut record = match Record::open(member, saved, *stamp) {
                Err(_) if *action == Action::Reset => Record::open(member, None, *stamp)?,
                record => record?,
            };
            if let (None, Some(source)) = (own, saved) {
                record.mark_as_copy(source, stamp.serial);
            }
            record.cost = costs.get(origin.member).and_then(|cost| Some((*cost)?.min(MAX_COUNT + 1)));
            origin.has_usage = saved.is_some();
            records.push(record);
        }
        match (grant, action) {
            // What becomes of a grant reaches its copies. A serial finds only its own hold, wherever that is.
            (Some(grant), _) => self.open_others(&|member, own, other| {
                let is_hold = member.lifetime() > 0 && !matches!(action, Action::Settle { .. });
                own.is_some_and(|own| other.has_copy_of(grant, own))
                    || (is_hold && other.member.counts_like(member))
            }),
            // A member with a name is the same member under any `per`.
            (_, Action::Reset | Action::Adjust { .. } | Action::Pause { .. } | Action::Resume) => self
                .open_others(&|member, _, other| {
                    other.member.counts_like(member) && member.has_name_of(&other.member)
                }),
            _ => Ok(()),
        }
    }

    /// Adds the states of other definitions that pass a test, which is also given a member and its own state.
    fn open_others(&mut self, is_meant: &dyn Fn(&Member, Option<&Saved>, &Saved) -> bool) -> Result<()> {
        let Transaction { records, stamp } = &mut self.transaction;
        for at in 0..self.own {
            let origin = self.origins[at];
            let (member, OpenRow { row, owners, .. }) =
                (&self.members[origin.member], &self.rows[origin.row]);
            for (state, saved) in owners.unowned(&row.states) {
                let is_open = self.origins.iter().any(|it| (it.row, it.state) == (origin.row, Some(state)));
                if !is_open && is_meant(member, origin.state.map(|own| &row.states[own]), saved) {
                    let mut record = Record::open(&saved.member, Some(saved), *stamp)?;
                    record.cost = records[at].cost;
                    records.push(record);
                    self.origins.push(Origin { state: Some(state), has_usage: true, ..origin });
                }
            }
        }
        Ok(())
    }

    /// `now` is the clock's own time, which the whole name's row goes by.
    pub fn act(
        &mut self,
        action: &Action,
        plans: &PerLimit<MemberPlan>,
        name: &mut NameRow,
        now: Nanos,
    ) -> Result<StoreReply> {
        let mut reply = StoreReply::default();
        self.follow_plans(action, plans)?;
        let transaction = &mut self.transaction;
        match action {
            Action::Decide { within, blocks, .. } => {
                reply = self.decide((*within, *blocks), name, now);
                reply.delay.get_or_insert(0);
            }
            Action::Peek { .. } => {
                return Ok(StoreReply { delay: None, ..self.decide((0, false), name, now) });
            }
            Action::Statistics | Action::Keys | Action::Overrides | Action::ResetMember { .. } => {
                return Ok(StoreReply { readings: self.readings(), ..reply });
            }
            Action::Override { .. } => reply.readings = self.readings(),
            Action::Settle { grant, real, .. } => {
                let grant = serial_of(grant)?;
                let granted_limit = |at: usize| plans.get(self.origins[at].member)?.as_ref()?.limit;
                each(&self.origins, real, &mut |at, real| {
                    transaction.settle(at, grant, real, granted_limit(at).unwrap_or(0))
                });
            }
            Action::Refund { grant, .. } => transaction.refund(serial_of(grant)?),
            Action::Release { grant, .. } => transaction.release(serial_of(grant)?),
            Action::Renew { grant, .. } => {
                if !transaction.renew(serial_of(grant)?, self.own) {
                    return Ok(reply);
                }
                reply.grant = Some(grant.clone());
            }
            Action::Pause { duration } => transaction.pause(*duration),
            Action::Resume => transaction.resume(),
            Action::Reset => transaction.reset(),
            Action::Adjust { delta } => reply.given = Some(transaction.adjust(*delta, self.own)),
            Action::Sync { pause, pauses_keys, corrections } => {
                if *pauses_keys {
                    transaction.pause(*pause)
                } else {
                    name.pause(*pause, now)
                }
                each(&self.origins, corrections, &mut |at, correction| transaction.correct(at, correction));
            }
        }
        self.save(false);
        Ok(reply)
    }

    /// When the member's usage in these rows is over.
    pub fn needed_until(&self, member: usize) -> Nanos {
        let origin = self.origins.iter().find(|origin| origin.member == member);
        origin.and_then(|it| Some(self.rows[it.row].row.states[it.state?].needed_until)).unwrap_or(0)
    }

    pub fn finish(self, writes: &mut Vec<Write>) {
        let stamp = self.transaction.stamp;
        for OpenRow { place, mut row, is_stored, is_changed, is_shortened, .. } in self.rows {
            row.drop_unneeded(stamp.now);
            row.text.clone_from(&place.text);
            if is_changed && (is_stored || !row.is_empty()) {
                // A row that is replaced keeps its place in the order of sweeping.
                writes.extend(is_shortened.then(|| Write::Delete { id: place.id.clone() }));
                writes.push(row.write(place.id.clone(), stamp));
            }
        }
    }

    fn decide(&mut self, (within, blocks): (Nanos, bool), name: &NameRow, now: Nanos) -> StoreReply {
        let paused = name.paused_until.saturating_sub(now);
        let delay = if paused == 0 { self.transaction.decide(within) } else { None };
        if blocks && paused == 0 && delay.is_none() {
            self.transaction.block();
        }
        let grant = delay.map(|_| self.transaction.stamp.serial.to_string());
        StoreReply { grant, delay, paused, readings: self.readings(), ..StoreReply::default() }
    }

    fn readings(&self) -> PerLimit<StoreReading> {
        let record_of = |member| self.origins.iter().position(|origin| origin.member == member);
        (0..self.members.len()).map(|member| Some(self.transaction.reading(record_of(member)?))).collect()
    }

    /// Puts the records that have changed in their rows.
    fn save(&mut self, is_read: bool) {
        for (record, origin) in self.transaction.records.iter_mut().zip(&mut self.origins) {
            if record.is_changed && (origin.has_usage || !is_read) {
                let OpenRow { row, is_changed, .. } = &mut self.rows[origin.row];
                let mut saved = record.save(self.transaction.stamp);
                let state = *origin.state.get_or_insert(row.states.len());
                match row.states.get_mut(state) {
                    Some(old) => {
                        // It keeps its first name, so that definitions that take turns each find the same state.
                        if !old.member.0.name.is_empty() {
                            saved.member.0.name = core::mem::take(&mut old.member.0.name);
                        }
                        *old = saved;
                    }
                    None => row.states.push(saved),
                }
                *is_changed = true;
            }
        }
    }
}

/// Visits the records whose members have a value.
fn each<T: Copy>(origins: &[Origin], values: &PerLimit<T>, visit: &mut dyn FnMut(usize, T)) {
    for (at, origin) in origins.iter().enumerate() {
        values.get(origin.member).into_iter().flatten().for_each(|&value| visit(at, value));
    }
}

fn serial_of(grant: &str) -> Result<u64> {
    grant
        .parse()
        .map_err(|_| StoreError::new(StoreErrorKind::Unusable, "the grant is not one of this store's"))
}
