//! One call of the script.

use alloc::{string::String, vec::Vec};

use super::plans::write_plan;
use crate::store::{MemberPlan, StoreKey, ToJson};
use crate::units::{MAX_COUNT, MICROSECOND, Nanos};

/// What a call's reply is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// It has nothing in it.
    Done,
    /// Readings, and perhaps a grant.
    Readings,
    Renewal,
    /// The permits that it gave.
    Gift,
    /// A step through the name's records.
    Scan(Search),
    /// The overrides of a key.
    Overrides,
    /// Whether a key that a scan found is live.
    Liveness,
    /// It stores the definition.
    Define,
    /// Whether a control call's members are known.
    Known,
}

/// What is done with each record that a scan finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Search {
    Keys,
    Overrides,
    /// Of the limit in this place, or of all.
    Reset(Option<usize>),
}

impl Search {
    /// The call on one record, for the limits that the mask has.
    pub fn call(self, mask: String) -> Call {
        match self {
            Self::Keys => Call::new(Purpose::Liveness, "statistics", mask, ""),
            Self::Overrides => Call::new(Purpose::Overrides, "overrides", mask, ""),
            Self::Reset(_) => Call::new(Purpose::Done, "wipe", mask, "").once(true),
        }
    }

    pub fn is_for(self, limit: usize) -> bool {
        !matches!(self, Self::Reset(Some(only)) if only != limit)
    }
}

pub(super) struct Call {
    /// The place of its task, if it has one.
    pub task: Option<usize>,
    pub purpose: Purpose,
    pub shard: Option<u32>,
    /// For each of the layout's records; the list may end early.
    pub keys: Vec<UserKey>,
    /// Empty, or a 0 for each limit that is left out and a 1 for the others.
    pub mask: String,
    /// As the script takes it.
    pub json: String,
    /// Whether a second delivery could give permits back.
    pub is_once: bool,
    /// In a slot that is moving: the index of the key to go to, from 1, and what the script needs there.
    pub step: Option<(usize, String)>,
    /// How often it has had to wait for a slot to stop moving.
    pub waits: u8,
}

/// A user's key as each version of the format has it, as far as that is known.
#[derive(Clone, Default)]
pub(super) struct UserKey {
    pub stored: Option<String>,
    pub old: Option<String>,
}

impl From<StoreKey> for UserKey {
    fn from(mut key: StoreKey) -> Self {
        let old = key.text.take().or_else(|| key.version_1().map(String::from));
        Self { stored: Some(key.stored), old }
    }
}

impl Call {
    /// `args` is JSON, with a comma before each.
    pub fn new(purpose: Purpose, verb: &str, mask: String, args: &str) -> Self {
        let json = ["[\"", verb, "\",\"", &mask, "\"", args, "]"].concat();
        let (task, shard, step, keys) = (None, None, None, Vec::new());
        Self { task, purpose, shard, keys, mask, json, is_once: false, step, waits: 0 }
    }

    pub fn once(self, is_once: bool) -> Self {
        Self { is_once, ..self }
    }

    pub fn is_decision(&self) -> bool {
        self.json.starts_with("[\"decide\"")
    }
}

/// A call's arguments so far.
pub(super) struct Args(pub String);

impl Default for Args {
    fn default() -> Self {
        Self(String::with_capacity(48))
    }
}

impl Args {
    /// −1 stands for none.
    pub fn number(mut self, value: Option<u64>) -> Self {
        self.0.push(',');
        self.write(value);
        self
    }

    pub fn numbers(mut self, values: &[Option<u64>]) -> Self {
        self.0.push_str(",[");
        for (at, &value) in values.iter().enumerate() {
            self.0.push_str(if at > 0 { "," } else { "" });
            self.write(value);
        }
        self.0.push(']');
        self
    }

    /// `false` stands for none.
    pub fn plans(mut self, plans: &[Option<MemberPlan>]) -> Self {
        self.0.push_str(",[");
        for (at, plan) in plans.iter().enumerate() {
            self.0.push_str(if at > 0 { "," } else { "" });
            match plan {
                Some(plan) => {
                    self.0.push('"');
                    write_plan(plan, &mut self.0);
                    self.0.push('"');
                }
                None => self.0.push_str("false"),
            }
        }
        self.0.push(']');
        self
    }

    pub fn time(self, time: Nanos) -> Self {
        self.number(Some(micros_up(time)))
    }

    /// A grant's text is one serial, or one for each limit with commas between, and then a suffix.
    pub fn grant(self, grant: &str) -> Self {
        let serials = grant.split('@').next().unwrap_or_default().split(',');
        self.numbers(&serials.map(|serial| Some(serial.parse().unwrap_or(0))).collect::<Vec<_>>())
    }

    pub fn json(mut self, json: &str) -> Self {
        self.0.extend([",", json]);
        self
    }

    fn write(&mut self, value: Option<u64>) {
        match value {
            Some(digit @ 0..10) => self.0.push((b'0' + digit as u8).into()),
            _ => value.map_or(-1, |value| value.min(MAX_COUNT) as i64).write_json(&mut self.0),
        }
    }
}

pub(super) fn micros_up(time: Nanos) -> u64 {
    time.div_ceil(MICROSECOND)
}
