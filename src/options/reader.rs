//! Checks options while reading them. What was never asked for is unknown.

use alloc::{format, string::String, vec::Vec};
use core::ops::RangeInclusive;

use super::{Options, Value};
use crate::error::{Error, Quoted, Result, error};
use crate::parse::{Decimal, print_duration, same_name, typed_duration, typed_months, typed_number};
use crate::units::{MAX_COUNT, MAX_PERIOD, MILLISECOND, Nanos, SECOND, saturate};

const MAX_NAME_BYTES: usize = 256;

pub(crate) struct OptionReader<'a> {
    options: &'a Options,
    known: Vec<&'static str>,
    /// Reported last, since a missing option is most often a misspelt one.
    missing: Option<&'static str>,
    /// If set, it gets each option that is read, in its one canonical spelling.
    pub canonical: Option<Options>,
}

impl<'a> OptionReader<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, known: Vec::new(), missing: None, canonical: None }
    }

    /// Gives an option's canonical value.
    pub fn note(&mut self, name: &str, value: &dyn Fn() -> Value) {
        if let Some(canonical) = &mut self.canonical {
            canonical.set(name, value());
        }
    }

    /// The value as it was given, unchecked.
    pub fn value(&mut self, name: &'static str) -> Option<&'a Value> {
        if !self.known.contains(&name) {
            self.known.push(name);
        }
        self.options.get(name)
    }

    /// Notes that an option has no default. The stand-in is returned only if `finish` will fail.
    pub fn required<T>(&mut self, name: &'static str, value: Option<T>, stand_in: T) -> T {
        value.unwrap_or_else(|| {
            self.missing.get_or_insert(name);
            stand_in
        })
    }

    pub fn whole(&mut self, name: &'static str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        let Some(value) = self.value(name) else { return Ok(None) };
        let number = value.number(name)?.and_then(Decimal::whole);
        match number.filter(|number| range.contains(number)) {
            None => {
                Err(value.refuse(name, &format!("a whole number from {} to {}", range.start(), range.end())))
            }
            number => Ok(number.inspect(|&number| self.note(name, &|| number.into()))),
        }
    }

    pub fn required_count(&mut self, name: &'static str) -> Result<u64> {
        let count = self.whole(name, 0..=MAX_COUNT)?;
        Ok(self.required(name, count, MAX_COUNT))
    }

    /// A duration above zero.
    pub fn period(&mut self, name: &'static str) -> Result<Option<Nanos>> {
        let Some(value) = self.value(name) else { return Ok(None) };
        let length = match value {
            Value::Number(number) => Decimal::parse(number).map(|millis| saturate(millis.times(MILLISECOND))),
            Value::NumberOrSeconds(number) => {
                Decimal::parse(number).map(|seconds| saturate(seconds.times(SECOND)))
            }
            Value::Text(text) if typed_months(text).is_some() => {
                let accepted = "a duration of one length, such as \"30d\", since only a fixed window's \"per\" can be in months";
                return Err(value.refuse(name, accepted));
            }
            Value::Text(text) => {
                typed_duration(&format!("\"{name}\""), text).map_err(|error| error.naming(&[name]))?
            }
            Value::Unitless(_) | Value::Flag(_) => None,
        };
        match length.filter(|length| (1..=MAX_PERIOD).contains(length)) {
            None => Err(value.refuse(name, "a duration above zero and up to 100 years: give it with a unit, such as \"250ms\", \"1s\" or \"2h\"")),
            length => Ok(length.inspect(|&length| self.note(name, &|| print_duration(length).into()))),
        }
    }

    pub fn required_period(&mut self, name: &'static str) -> Result<Nanos> {
        let period = self.period(name)?;
        Ok(self.required(name, period, MAX_PERIOD))
    }

    /// A name of the user's choosing.
    pub fn name(&mut self, name: &'static str) -> Result<Option<String>> {
        match self.value(name) {
            None => Ok(None),
            Some(Value::Text(text)) if (1..=MAX_NAME_BYTES).contains(&text.trim_ascii().len()) => {
                self.note(name, &|| text.trim_ascii().into());
                Ok(Some(text.trim_ascii().into()))
            }
            Some(value) => Err(value.refuse(name, &format!("text of 1 to {MAX_NAME_BYTES} bytes"))),
        }
    }

    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let words: Vec<&str> = choices.iter().map(|&(word, _)| word).collect();
        Ok(self.position_among(name, &words)?.map(|at| choices[at].1))
    }

    pub fn flag(&mut self, name: &'static str) -> Result<Option<bool>> {
        self.choice(name, &[("true", true), ("false", false)])
    }

    /// A flag that is for hosts to give, so that no error offers it.
    pub fn hidden_flag(&mut self, name: &'static str) -> Result<bool> {
        Ok(self.options.get(name).is_some() && self.flag(name)? == Some(true))
    }

    pub fn is_manual(&mut self) -> Result<bool> {
        Ok(self.choice("replenish", &[("auto", false), ("manual", true)])?.unwrap_or(false))
    }

    fn position_among(&mut self, name: &'static str, words: &[&str]) -> Result<Option<usize>> {
        let Some(value) = self.value(name) else { return Ok(None) };
        let given = match value {
            Value::Flag(true) => "true",
            Value::Flag(false) => "false",
            Value::Number(text)
            | Value::NumberOrSeconds(text)
            | Value::Unitless(text)
            | Value::Text(text) => text,
        };
        match words.iter().position(|word| same_name(word, given)) {
            None => Err(value.refuse(name, &format!("one of: {}", words.join(", ")))),
            Some(at) => {
                self.note(name, &|| words[at].parse().map_or_else(|_| words[at].into(), Value::Flag));
                Ok(Some(at))
            }
        }
    }

    pub fn finish(self) -> Result<()> {
        let is_known = |name| self.known.iter().any(|known| same_name(known, name));
        if let Some((unknown, _)) = self.options.iter().find(|(name, _)| !is_known(name)) {
            return Err(error!(
                InvalidOption,
                "unknown option {}; the options here are: {}",
                Quoted(unknown),
                self.known.join(", ")
            )
            .naming(&[unknown])
            .naming(&self.known));
        }
        for (at, (name, _)) in self.options.iter().enumerate() {
            if let Some((first, _)) = self.options.iter().take(at).find(|(first, _)| same_name(first, name)) {
                let (one, other) = (Quoted(first), Quoted(name));
                let error = error!(InvalidOption, "one option is given twice: keep either {one} or {other}");
                return Err(error.naming(&[first]));
            }
        }
        self.missing.map_or(Ok(()), |name| {
            Err(error!(InvalidOption, "the option \"{name}\" is required").naming(&[name]))
        })
    }
}

impl Value {
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Number(text) | Self::NumberOrSeconds(text) | Self::Unitless(text) | Self::Text(text) => {
                Some(text)
            }
            Self::Flag(_) => None,
        }
    }

    /// The value of the option `name` as a number, if it is one. Text with two meanings is an error.
    pub(crate) fn number(&self, name: &str) -> Result<Option<Decimal>> {
        match self {
            Self::Number(number) | Self::NumberOrSeconds(number) | Self::Unitless(number) => {
                Ok(Decimal::parse(number))
            }
            Self::Text(text) => {
                typed_number(&format!("\"{name}\""), text).map_err(|error| error.naming(&[name]))
            }
            Self::Flag(_) => Ok(None),
        }
    }

    pub(crate) fn refuse(&self, name: &str, accepted: &str) -> Error {
        let given = match self {
            Self::Number(number) | Self::NumberOrSeconds(number) | Self::Unitless(number) => {
                number[..number.floor_char_boundary(60)].into()
            }
            Self::Text(text) => format!("{}", Quoted(text)),
            Self::Flag(flag) => format!("{flag}"),
        };
        error!(InvalidOption, "\"{name}\" must be {accepted}; got {given}").naming(&[name])
    }
}
