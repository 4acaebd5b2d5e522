//! A member as rows name it.

use alloc::string::String;
use core::fmt;

use crate::codec::{Reader, Writer, damaged};
use crate::definition::Role;
use crate::error::{Quoted, Result};
use crate::limit::Limit;
use crate::store::definition::Millis;
use crate::store::{Rule, SharedLimit, plain_name};
use crate::units::Nanos;

/// A limit without what only its own definition gives a meaning.
#[derive(Clone, PartialEq, Eq)]
pub(in crate::store) struct Member(pub SharedLimit);

impl Member {
    pub fn new(limit: &SharedLimit) -> Self {
        let by = limit.by.as_deref().map(plain_name);
        Self(SharedLimit { id: String::new(), keys: (0, false), by, ..limit.clone() })
    }

    /// Whether the usage of one can be converted for the other.
    pub fn counts_like(&self, Self(other): &Self) -> bool {
        self.0.rule.as_str() == other.rule.as_str() && self.0.by == other.by && self.0.unit == other.unit
    }

    /// Whether both can go by one state.
    pub fn shares_state_with(&self, other: &Self) -> bool {
        let segments = |member: &Self| match member.0.rule {
            Rule::SegmentedWindow { segments } => segments,
            _ => 0,
        };
        self.counts_like(other) && self.0.per == other.0.per && segments(self) == segments(other)
    }

    /// Whether they differ at most in numbers that do not give a state its meaning.
    pub fn is_same(&self, other: &Self) -> bool {
        self.shares_state_with(other) && self.0.name == other.0.name
    }

    pub fn has_name_of(&self, other: &Self) -> bool {
        !self.0.name.is_empty() && self.0.name == other.0.name
    }

    pub fn has_numbers_of(&self, Self(other): &Self) -> bool {
        (self.0.rule, self.0.limit, self.0.per) == (other.rule, other.limit, other.per)
    }

    /// How long its grants hold their permits; 0 if they hold none.
    pub fn lifetime(&self) -> Nanos {
        self.0.rule.expire_after().unwrap_or(0)
    }

    pub fn lengthen_lifetime(&mut self, lifetime: Nanos) {
        if let Rule::ReleaseLog { expire_after } | Rule::Concurrency { expire_after } = &mut self.0.rule {
            *expire_after = lifetime.max(*expire_after);
        }
    }

    /// A limit with no keys, so that the state is that of row 0.
    pub fn build(&self) -> Result<Limit> {
        let (kind, options) = self.0.policy();
        Limit::new(Role::Member(kind), options)
    }

    pub fn write(&self, out: &mut Writer) {
        let SharedLimit { name, unit, by, rule, limit, per, .. } = &self.0;
        let (tag, first, second) = match *rule {
            Rule::TokenBucket { burst, initial } => (0, burst, initial.map_or(0, |it| it.saturating_add(1))),
            Rule::FixedWindow { from_first_hit } => (1, from_first_hit.into(), 0),
            Rule::Counter => (7, 0, 0),
            Rule::SlidingLog => (2, 0, 0),
            Rule::ReleaseLog { expire_after } => (3, expire_after, 0),
            Rule::SlidingCounter => (4, 0, 0),
            Rule::SegmentedWindow { segments } => (5, segments, 0),
            Rule::Concurrency { expire_after } => (6, expire_after, 0),
        };
        for number in [tag, first, second, *limit, per.unwrap_or(0)] {
            out.number(number);
        }
        out.optional_text(by.as_deref());
        out.text(unit);
        out.text(name);
    }

    pub fn read(input: &mut Reader) -> Result<Self> {
        let rule = match (input.number()?, input.number()?, input.number()?) {
            (0, burst, initial) => Rule::TokenBucket { burst, initial: initial.checked_sub(1) },
            (1, from_first_hit, _) => Rule::FixedWindow { from_first_hit: from_first_hit == 1 },
            (2, ..) => Rule::SlidingLog,
            (3, expire_after, _) => Rule::ReleaseLog { expire_after },
            (4, ..) => Rule::SlidingCounter,
            (5, segments, _) => Rule::SegmentedWindow { segments },
            (6, expire_after, _) => Rule::Concurrency { expire_after },
            _ => return Err(damaged()),
        };
        let limit = SharedLimit::new(rule, input.number()?, Some(input.number()?).filter(|&per| per > 0));
        Ok(Self(SharedLimit {
            by: input.optional_text()?.map(String::from),
            unit: input.text()?.into(),
            name: input.text()?.into(),
            ..limit
        }))
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SharedLimit { name, unit, by, rule, per, .. } = &self.0;
        f.write_str(rule.as_str())?;
        per.iter().try_for_each(|&per| write!(f, " per {} ms", Millis(per)))?;
        let parts = [("named", &name[..]), ("by", by.as_deref().unwrap_or_default()), ("of", unit)];
        let mut given = parts.into_iter().filter(|(_, text)| !text.is_empty());
        given.try_for_each(|(word, text)| write!(f, " {word} {}", Quoted(text)))
    }
}
