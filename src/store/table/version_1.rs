//! Carrying over the rows of format version 1, which only Durable Objects have. It had a row for each member.

use alloc::{string::String, vec, vec::Vec};

use super::key_row::KeyRow;
use super::member::Member;
use super::name_row::NameRow;
use super::row::{Ids, Place, find};
use super::saved::Saved;
use super::{Result, Row, Write, count_row, envelope};
use crate::codec::{Reader, damaged};
use crate::definition::Role;
use crate::error;
use crate::limit::Limit;
use crate::options::{OptionReader, Options, Value};
use crate::store::definition::unescape;
use crate::store::{Rule, SharedLimit, StoreKey};
use crate::units::{MAX_COUNT, MAX_TIME, MILLISECOND, NEVER, Nanos, Stamp};

/// A row of version 1.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct OldRow {
    pub id: String,
    pub state: OldState,
    pub expires_ms: u64,
}

/// What a row of version 1 holds.
#[derive(Clone, Debug)]
pub enum OldState {
    /// A member's record.
    Record(Vec<u8>),
    /// A counter's count.
    Count(u64),
    /// Nothing, as the row of the whole name's pause does.
    Null,
}

/// All the old rows of one key.
pub(super) struct Carry {
    pub rows: Vec<OldRow>,
    pub key: StoreKey,
    pub drops_unreadable: bool,
}

impl Carry {
    pub fn places(&self, ids: &Ids) -> [Place; 2] {
        [ids.key(&self.key), ids.unkeyed()]
    }

    pub fn run(&self, ids: &Ids, fetched: &[Row], name: &mut NameRow, now: Nanos) -> Result<Vec<Write>> {
        let (mut writes, mut states) = (Vec::new(), Vec::<Saved>::new());
        for OldRow { id, state, expires_ms } in &self.rows {
            let expires =
                if *expires_ms >= MAX_COUNT { NEVER } else { expires_ms.saturating_mul(MILLISECOND) };
            let carried = match (&id[..], state) {
                ("", OldState::Null) => {
                    name.pause(expires.saturating_sub(now), now);
                    Ok(())
                }
                ("count", &OldState::Count(count)) => {
                    let Place { id, text } = ids.for_counter().key(&self.key);
                    let row =
                        KeyRow { text, states: vec![count_row::state(count, expires)], ..KeyRow::EMPTY };
                    writes.push(row.write(id, Stamp { now, serial: now }));
                    Ok(())
                }
                (_, OldState::Record(bytes)) => envelope::open(bytes, 1).and_then(|input| {
                    let state = read(id, input, expires).map_err(|_| envelope::damaged())?;
                    // The latest come first, since those of a member that was given a new id are left behind.
                    let at = states.partition_point(|other| other.stamp.serial >= state.stamp.serial);
                    states.insert(at, state);
                    Ok(())
                }),
                _ => Err(envelope::damaged()),
            };
            if !self.drops_unreadable {
                carried?;
            }
        }
        for (place, is_keyed) in self.places(ids).into_iter().zip([true, false]) {
            let mut row = KeyRow::read(find(fetched, &place.id))?;
            let before = row.states.len();
            for state in states.iter().filter(|state| state.member.0.by.is_some() == is_keyed) {
                name.remember(&state.member, state.needed_until, now);
                row.stamp.now = row.stamp.now.max(state.stamp.now);
                row.stamp.serial = row.stamp.serial.max(state.stamp.serial);
                row.states.push(state.clone());
            }
            if row.states.len() > before {
                row.text = place.text;
                writes.push(row.write(place.id, row.stamp));
            }
        }
        Ok(writes)
    }
}

/// What follows a record's options is the same in version 2.
fn read(id: &str, mut input: Reader, needed_until: Nanos) -> error::Result<Saved> {
    let now = input.number()?;
    let stamp = Stamp { now, serial: input.instant(now)? };
    let (kind, mut options) = (input.text()?.parse()?, Options::new());
    for _ in 0..input.number()? {
        let (name, is_text, text) = (input.text()?, input.number()? == 1, input.text()?.into());
        options.set(name, if is_text { Value::stored(text) } else { Value::Number(text) });
    }
    let profile = Limit::new(Role::Member(kind), options.clone())?.profile;
    let mut rule = Rule::of(profile, &options)?.ok_or_else(damaged)?;
    // The record keeps both as they were given, even under a limit of 0.
    if let Rule::TokenBucket { burst, initial } = &mut rule {
        let mut options = OptionReader::new(&options);
        *burst = options.whole("burst", 0..=MAX_COUNT)?.unwrap_or(*burst);
        *initial = options.whole("initial", 0..=MAX_COUNT)?;
    }
    let part = |at| id.split('.').nth(at).and_then(unescape).ok_or_else(damaged);
    if part(0)? != rule.as_str() || stamp.serial > MAX_TIME {
        return Err(damaged());
    }
    let member = Member(SharedLimit {
        by: Some(part(1)?).filter(|by| !by.is_empty()),
        unit: part(2)?,
        name: part(3)?,
        ..SharedLimit::new(rule, profile.limit, profile.period)
    });
    Ok(Saved {
        member,
        stamp,
        needed_until,
        kept_until: None,
        bytes: input.rest().into(),
        sources: Vec::new(),
    })
}
