//! Options as names and values, so that every host passes them through and one place checks them.

mod calendars;
mod ratios;
mod reader;

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};
use core::time::Duration;

pub(crate) use ratios::{WHOLE, scale};
pub(crate) use reader::OptionReader;

use crate::parse::{Decimal, printed_duration, same_name, typed_duration, typed_number};

/// The value of one option.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// A number in decimal notation. Where a duration is wanted, it is milliseconds.
    Number(String),
    /// The same, but where a duration is wanted it is seconds, as is the custom in Python.
    NumberOrSeconds(String),
    /// The same, but it is no duration, as in a definition that every language must read alike.
    Unitless(String),
    /// A name, a choice, a duration such as `"1.5m"`, or a number that was read as text.
    Text(String),
    /// On or off.
    Flag(bool),
}

macro_rules! value_from_number {
    ($($number:ty)*) => {$(
        impl From<$number> for Value {
            fn from(number: $number) -> Self {
                Self::Number(number.to_string())
            }
        }
    )*};
}
value_from_number!(i32 i64 u32 u64 usize f64);

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<Duration> for Value {
    fn from(duration: Duration) -> Self {
        Self::Text(format!("{}ns", crate::units::saturate(duration.as_nanos())))
    }
}

impl Value {
    /// Text from a stored record, with the meaning that it had when it was accepted.
    pub(crate) fn stored(text: String) -> Self {
        match printed_duration(&text) {
            Some(length) if typed_duration("", &text).is_err() => Duration::from_nanos(length).into(),
            None if Decimal::parse(&text).is_some() && typed_number("", &text).is_err() => Self::Number(text),
            _ => Self::Text(text),
        }
    }
}

/// The options of a limiter, checked when it is built.
///
/// Names ignore letter case and separators, but one option in two spellings is an error. A nested option
/// has a dotted name.
///
/// ```
/// let options = paceline::Options::new().with("limit", 500).with("per", "1m").with("queue.limit", 100);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options(Vec<(String, Value)>);

impl Options {
    /// No options.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// These options, with one more set.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.set(name, value.into());
        self
    }

    /// Sets an option, replacing an earlier value whose name was spelt the same.
    pub fn set(&mut self, name: &str, value: Value) {
        match self.0.iter().position(|(known, _)| known == name) {
            Some(at) => self.0[at].1 = value,
            None => self.0.push((name.into(), value)),
        }
    }

    /// The value of an option, if it is set.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(known, _)| same_name(known, name)).map(|(_, value)| value)
    }

    /// The names and values, in the order in which they were first set.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// A change replaces an option in any spelling.
    pub(crate) fn merged_with(&self, changes: &Self) -> Self {
        let kept = self.0.iter().filter(|(name, _)| changes.get(name).is_none());
        Self(kept.chain(&changes.0).cloned().collect())
    }

    /// Those that a chain has too: the name and the queue.
    pub(crate) fn of_the_limiter(&self) -> Self {
        let is_kept = |name: &str| {
            same_name(name.split('.').next().unwrap_or(name), "queue") || same_name(name, "name")
        };
        Self(self.0.iter().filter(|(name, _)| is_kept(name)).cloned().collect())
    }

    pub(crate) fn without(&self, name: &str) -> Self {
        Self(self.0.iter().filter(|(known, _)| !same_name(known, name)).cloned().collect())
    }
}
