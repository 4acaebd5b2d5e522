//! One operation, from the rows that it reads to its writes and its reply.

use alloc::{boxed::Box, string::String, sync::Arc, vec, vec::Vec};

use super::keyed::Keyed;
use super::member::Member;
use super::name_row::NameRow;
use super::row::{Ids, Place, find};
use super::version_1::Carry;
use super::{OldRow, PAGE_ROWS, Read, Result, Row, Write, whole_name};
use crate::store::{
    Action, MemberPlan, Operation, PerLimit, Rule, SharedDefinition, StoreKey, StoreReply, ToJson, Zone,
};
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{MAX_TIME, Nanos, Stamp};

/// One operation on a table. [The module](super) says how to run it.
pub struct Call {
    ids: Ids,
    task: Task,
}

enum Task {
    Limiter(Box<LimiterCall>),
    Definition,
    Carry(Carry),
}

struct LimiterCall {
    members: Vec<Member>,
    /// The definition, if this call registers it.
    json: Option<String>,
    action: Action,
    places: PerLimit<Place>,
    plans: PerLimit<MemberPlan>,
    /// In a visit of every key: the last row so far, and what has been found.
    after: Option<String>,
    found: StoreReply,
    is_known: bool,
}

/// What a step comes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// To be made in order.
    pub writes: Vec<Write>,
    /// With none, the call has another step.
    pub reply: Option<Reply>,
}

/// The reply to the [`Call`] of the same name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reply {
    Limiter(StoreReply),
    /// JSON, unless the name has none.
    Definition(Option<String>),
}

impl Call {
    /// An operation on a limiter.
    pub fn limiter(definition: &SharedDefinition, Operation { action, keys, plans }: Operation) -> Self {
        let is_counter = definition.limits.iter().any(|limit| limit.rule == Rule::Counter);
        let ids = Ids::new(&definition.name);
        let ids = if is_counter { ids.for_counter() } else { ids };
        let place = |(at, key): (usize, &Option<StoreKey>)| {
            let is_keyed = definition.limits.get(at).is_some_and(|limit| limit.by.is_some());
            key.as_ref().map(|key| if is_keyed { ids.key(key) } else { ids.unkeyed() })
        };
        let call = LimiterCall {
            members: definition.limits.iter().map(Member::new).collect(),
            json: matches!(action, Action::Decide { .. }).then(|| registered(definition)),
            places: keys.iter().enumerate().map(place).collect(),
            action,
            after: None,
            plans,
            found: StoreReply::default(),
            is_known: false,
        };
        Self { ids, task: Task::Limiter(Box::new(call)) }
    }

    /// Asks for the definition that last decided under a name.
    pub fn definition(name: &str) -> Self {
        Self { ids: Ids::new(name), task: Task::Definition }
    }

    /// Takes in all the rows that version 1 has for one key, which the host then deletes. Its reply is empty.
    pub fn carry(name: &str, key: StoreKey, rows: Vec<OldRow>, drops_unreadable: bool) -> Self {
        Self { ids: Ids::new(name), task: Task::Carry(Carry { rows, key, drops_unreadable }) }
    }

    /// What the next step needs.
    pub fn reads(&self) -> Vec<Read> {
        let mut reads = vec![Read::Row(self.ids.name())];
        match &self.task {
            Task::Limiter(call) if call.visits_every_key() => {
                reads.push(self.ids.keys_after(call.after.as_ref()))
            }
            Task::Limiter(call) => {
                for read in call.places.iter().flatten().map(|place| Read::Row(place.id.clone())) {
                    if !reads.contains(&read) {
                        reads.push(read);
                    }
                }
            }
            Task::Definition => {}
            Task::Carry(carry) => reads.extend(carry.places(&self.ids).map(|place| Read::Row(place.id))),
        }
        reads
    }

    /// Acts on the rows that [`reads`](Self::reads) found, in its order. Read `now` once the table is locked.
    pub fn step(&mut self, rows: &[Row], now: Nanos) -> Result<Outcome> {
        let (ids, now, mut writes) = (&self.ids, now.min(MAX_TIME), Vec::new());
        let mut name = match NameRow::read(find(rows, &ids.name()), now) {
            Err(_) if self.resets_whole_name() => NameRow::replacing_unreadable(),
            name => name?,
        };
        let reply = match &mut self.task {
            Task::Limiter(call) => call.step(ids, rows, &mut name, now, &mut writes)?.map(Reply::Limiter),
            Task::Definition => Some(Reply::Definition(name.definition().map(String::from))),
            Task::Carry(carry) => {
                writes = carry.run(ids, rows, &mut name, now)?;
                Some(Reply::Limiter(StoreReply::default()))
            }
        };
        writes.extend(name.write(ids.name(), now));
        Ok(Outcome { writes, reply })
    }

    /// Whether it is a `reset` without a key.
    pub fn resets_whole_name(&self) -> bool {
        matches!(&self.task, Task::Limiter(call) if call.action == Action::Reset && call.places.is_empty())
    }

    /// Whether it was a control call, and the table knew one of its members. One shard's word is enough for all.
    pub fn was_known(&self) -> bool {
        matches!(&self.task, Task::Limiter(call) if call.is_known)
    }
}

impl LimiterCall {
    fn visits_every_key(&self) -> bool {
        matches!(self.action, Action::Keys | Action::Overrides | Action::ResetMember { .. })
            || (self.action == Action::Reset && self.places.is_empty())
    }

    fn step(
        &mut self,
        ids: &Ids,
        rows: &[Row],
        name: &mut NameRow,
        now: Nanos,
        writes: &mut Vec<Write>,
    ) -> Result<Option<StoreReply>> {
        if self.visits_every_key() {
            return self.visit_page(ids, rows, name, now, writes);
        }
        match self.action {
            Action::Pause { duration } if self.places.is_empty() => name.pause(duration, now),
            Action::Resume if self.places.is_empty() => name.resume(),
            _ => return self.act_on_keys(rows, name, now, writes).map(Some),
        }
        Ok(Some(StoreReply::default()))
    }

    fn act_on_keys(
        &mut self,
        rows: &[Row],
        name: &mut NameRow,
        now: Nanos,
        writes: &mut Vec<Write>,
    ) -> Result<StoreReply> {
        let Self { members, places, plans, action, .. } = self;
        if places.len() != members.len() && (!places.is_empty() || self.json.is_some()) {
            let message = "the operation must have a key, or null, for each of the definition's limits";
            return Err(StoreError::new(StoreErrorKind::Unusable, message));
        }
        if let Action::Reset
        | Action::Adjust { .. }
        | Action::Pause { .. }
        | Action::Resume
        | Action::Override { .. } = action
        {
            self.is_known = name.check(members)?;
        }
        let stamp = Stamp { now, serial: now.max(name.serial + 1) };
        let mut keyed = Keyed::open(members, places, action, rows, stamp)?;
        let reply = keyed.act(action, plans, name, now)?;
        if let Some(json) = &self.json {
            (0..members.len()).for_each(|at| name.remember(&members[at], keyed.needed_until(at), now));
            name.register(json, members);
        }
        keyed.finish(writes);
        Ok(reply)
    }

    fn visit_page(
        &mut self,
        ids: &Ids,
        rows: &[Row],
        name: &mut NameRow,
        now: Nanos,
        writes: &mut Vec<Write>,
    ) -> Result<Option<StoreReply>> {
        let only = if let Action::ResetMember { at } = self.action { Some(at) } else { None };
        if only.is_some_and(|at| at >= self.members.len()) {
            return Err(StoreError::new(
                StoreErrorKind::Unusable,
                "the operation names a limit that the definition lacks",
            ));
        } else if self.after.is_none() && (self.action == Action::Reset || only.is_some()) {
            self.is_known = name.check(&self.members)?;
            only.is_none().then(|| name.resume());
        }
        let page = &rows[usize::from(rows.first().is_some_and(|row| row.id == ids.name()))..];
        for row in page {
            let Self { members, found, action, .. } = self;
            match action {
                Action::Keys if row.digest().is_empty() => {}
                Action::Keys => found.keys.extend(whole_name::live_key(members, row, now)),
                Action::Overrides => whole_name::list_overrides(members, row, now, &mut found.overrides),
                _ => writes.extend(whole_name::reset((members, only), row, name, now)?),
            }
        }
        self.after = page.last().map(|row| row.id.clone());
        let is_last = page.len() < PAGE_ROWS;
        Ok(is_last.then(|| core::mem::take(&mut self.found)))
    }
}

/// The definition as JSON. Offsets are left out, since processes that have different ones would each rewrite it.
fn registered(definition: &SharedDefinition) -> String {
    if definition.limits.iter().all(|limit| limit.calendar.is_none()) {
        return definition.to_json();
    }
    let mut definition = definition.clone();
    for zone in definition.limits.iter_mut().filter_map(|limit| limit.calendar.as_mut()?.zone.as_mut()) {
        *zone = Arc::new(Zone::named(&zone.name));
    }
    definition.to_json()
}

impl ToJson for Reply {
    fn write_json(&self, out: &mut String) {
        match self {
            Self::Limiter(reply) => reply.write_json(out),
            Self::Definition(json) => out.push_str(json.as_deref().unwrap_or("null")),
        }
    }
}
