//! Where two rates take turns on one bucket, the slower definition would spend what refilled at the faster. So a rate
//! that was raised is remembered for a period, and if it comes back, it holds for all until it has been away for one.

use super::member::Member;
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::store::Rule;
use crate::units::Nanos;

#[derive(Clone, Copy)]
pub(super) struct SlowerRate {
    limit: u64,
    has_returned: bool,
    pub until: Nanos,
}

impl SlowerRate {
    /// Slows `member` down if it must be, and returns what is to be remembered.
    pub fn apply(known: Option<Self>, saved: &Member, member: &mut Member, now: Nanos) -> Option<Self> {
        if !matches!(member.0.rule, Rule::TokenBucket { .. }) || !saved.shares_state_with(member) {
            return None;
        }
        let (limit, until) = (member.0.limit, now.saturating_add(member.0.per?));
        let slower = match known.filter(|known| known.until > now) {
            Some(known) if limit <= known.limit => Self { limit, has_returned: true, until },
            Some(known) => known,
            None if limit > saved.0.limit => Self { limit: saved.0.limit, has_returned: false, until },
            None => return None,
        };
        if slower.has_returned {
            member.0.limit = slower.limit;
        }
        Some(slower)
    }

    pub fn write(&self, out: &mut Writer, now: Nanos) {
        out.number(self.limit);
        out.number(self.has_returned.into());
        out.instant(self.until, now);
    }

    /// `bytes` are those after a state's usage. Most states have none.
    pub fn read(bytes: &[u8], then: Nanos) -> Result<Option<Self>> {
        if bytes.is_empty() {
            return Ok(None);
        }
        let mut input = Reader::naming_grants(bytes);
        let slower =
            Self { limit: input.number()?, has_returned: input.number()? == 1, until: input.instant(then)? };
        input.finish().map(|()| Some(slower))
    }
}
