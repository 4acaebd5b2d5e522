//! A member as rows name it.

use alloc::{string::String, sync::Arc};
use core::fmt;

use crate::calendar::Zone;
use crate::codec::{Reader, Writer, damaged};
use crate::definition::Role;
use crate::error::{Quoted, Result};
use crate::limit::Limit;
use crate::plan::{MemberPlan, Numbers};
use crate::policy::Kind;
use crate::store::definition::Millis;
use crate::store::{Rule, SharedLimit, plain_name};
use crate::units::Nanos;

/// Added to the number of a rule: a bucket states a burst that equals its limit; a calendar follows the member.
const STATES_BURST: u64 = 8;
const HAS_CALENDAR: u64 = 16;
/// Stands for the number of a rule that has none: the name of its policy follows its two numbers.
const BY_NAME: u64 = 32;

/// A limit without what only its own definition gives a meaning.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Member(pub SharedLimit);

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
        let has_period = self.0.per == other.0.per || self.0.rule == Rule::Counter;
        self.counts_like(other) && has_period && segments(self) == segments(other)
    }

    /// Whether they differ at most in numbers that do not give a state its meaning.
    pub fn is_same(&self, other: &Self) -> bool {
        self.shares_state_with(other) && self.0.name == other.0.name
    }

    pub fn has_name_of(&self, other: &Self) -> bool {
        !self.0.name.is_empty() && self.0.name == other.0.name
    }

    pub fn has_numbers_of(&self, Self(other): &Self) -> bool {
        let own = &self.0;
        let has_calendar = match (&own.calendar, &other.calendar) {
            (Some(own), Some(other)) => own.is(other),
            (own, other) => own == other,
        };
        has_calendar
            && (own.rule, own.limit, own.per, own.stated_burst)
                == (other.rule, other.limit, other.per, other.stated_burst)
    }

    pub fn zone(&self) -> Option<&Arc<Zone>> {
        self.0.calendar.as_ref()?.zone.as_ref()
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
        // That option needs a key.
        let options = if self.0.block_for.is_some() { options.without("blockFor") } else { options };
        let mut limit = Limit::new(Role::Member(kind), options)?;
        self.zone().into_iter().for_each(|zone| limit.set_zone(zone));
        Ok(limit)
    }

    pub fn write(&self, out: &mut Writer) {
        let SharedLimit { name, unit, by, rule, limit, per, stated_burst, calendar, .. } = &self.0;
        let (tag, first, second) = match *rule {
            Rule::TokenBucket { burst, initial } => (0, burst, initial.map_or(0, |it| it.saturating_add(1))),
            Rule::FixedWindow { from_first_hit } => (1, from_first_hit.into(), 0),
            Rule::Counter => (7, 0, 0),
            Rule::SlidingLog => (2, 0, 0),
            Rule::ReleaseLog { expire_after } => (3, expire_after, 0),
            Rule::Simple { kind: Kind::SlidingCounter, .. } => (4, 0, 0),
            Rule::SegmentedWindow { segments } => (5, segments, 0),
            Rule::Concurrency { expire_after } => (6, expire_after, 0),
            Rule::Simple { own: [first, second], .. } => (BY_NAME, first, second),
        };
        let flags = [(*stated_burst == Some(*limit), STATES_BURST), (calendar.is_some(), HAS_CALENDAR)];
        let tag = flags.into_iter().fold(tag, |tag, (is_set, flag)| if is_set { tag + flag } else { tag });
        for number in [tag, first, second] {
            out.number(number);
        }
        if tag & BY_NAME > 0 {
            out.text(rule.as_str());
        }
        out.number(*limit);
        out.number(per.unwrap_or(0));
        out.optional_text(by.as_deref());
        out.text(unit);
        out.text(name);
        if calendar.is_some() {
            Numbers { calendar: calendar.clone(), ..Numbers::new(*limit, per.unwrap_or(0)) }
                .as_plan()
                .save(out);
        }
    }

    pub fn read(input: &mut Reader) -> Result<Self> {
        let tag = input.number()?;
        let rule = match (tag & !(STATES_BURST | HAS_CALENDAR), input.number()?, input.number()?) {
            (0, burst, initial) => Rule::TokenBucket { burst, initial: initial.checked_sub(1) },
            (1, from_first_hit, _) => Rule::FixedWindow { from_first_hit: from_first_hit == 1 },
            (2, ..) => Rule::SlidingLog,
            (3, expire_after, _) => Rule::ReleaseLog { expire_after },
            (4, ..) => Rule::simple(Kind::SlidingCounter),
            (5, segments, _) => Rule::SegmentedWindow { segments },
            (6, expire_after, _) => Rule::Concurrency { expire_after },
            (7, ..) => Rule::Counter,
            (BY_NAME, first, second) => {
                let kind = Kind::named(input.text()?).filter(|kind| kind.is_simple()).ok_or_else(damaged)?;
                Rule::Simple { kind, own: [first, second] }
            }
            _ => return Err(damaged()),
        };
        let limit = SharedLimit::new(rule, input.number()?, Some(input.number()?).filter(|&per| per > 0));
        Ok(Self(SharedLimit {
            by: input.optional_text()?.map(String::from),
            unit: input.text()?.into(),
            name: input.text()?.into(),
            stated_burst: limit.stated_burst.or((tag & STATES_BURST > 0).then_some(limit.limit)),
            calendar: match tag & HAS_CALENDAR {
                0 => None,
                _ => Numbers::default().under(&MemberPlan::load(input)?).calendar,
            },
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
