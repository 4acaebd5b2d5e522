//! Where two rates take turns on one bucket, the slower definition would spend what refilled at the faster. So a rate
//! that was raised is remembered for a period, and if it comes back, it holds for all until it has been away for one.
//!
//! Meanwhile the faster definition keeps its burst, which could take the slower rate weeks to clear. So debt above the
//! slower burst ends once the faster rate would have cleared it.

use super::member::Member;
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::limit::Limit;
use crate::store::Rule;
use crate::units::{Nanos, Stamp, div_up, wide};

#[derive(Clone, Copy)]
pub(super) struct SlowerRate {
    limit: u64,
    burst: u64,
    has_returned: bool,
    pub until: Nanos,
    excess: Option<Excess>,
}

/// That the debt falls to `floor` permits at an instant.
#[derive(Clone, Copy)]
struct Excess {
    floor: u64,
    ends: Nanos,
}

impl SlowerRate {
    /// Slows `member` down if it must be, and returns what is to be remembered.
    pub fn apply(known: Option<Self>, saved: &Member, member: &mut Member, now: Nanos) -> Option<Self> {
        let Rule::TokenBucket { burst, .. } = member.0.rule else { return None };
        let (limit, until) = (member.0.limit, now.saturating_add(member.0.per?));
        let slower = match known {
            _ if !saved.shares_state_with(member) => return None,
            Some(known) if limit <= known.limit && (known.until > now || known.excess.is_some()) => {
                Self { limit, burst, has_returned: true, until, ..known }
            }
            Some(known) if known.until > now => known,
            _ if limit > saved.0.limit => Self {
                limit: saved.0.limit,
                burst: saved.0.capacity(),
                has_returned: false,
                until,
                excess: None,
            },
            _ => return None,
        };
        if slower.has_returned && slower.limit < limit {
            (member.0.limit, member.0.stated_burst) = (slower.limit, Some(burst));
        }
        Some(slower)
    }

    /// Ends the excess if its time has come. It comes before any other change to the state.
    pub fn catch_up(&mut self, limit: &mut Limit, Stamp { now, serial }: Stamp) {
        if let Some(Excess { floor, ends }) = self.excess.take_if(|excess| excess.ends <= now) {
            let permits = limit.meter.usage(0, ends).used.saturating_sub(floor);
            limit.meter.give(0, permits, Stamp { now: ends, serial });
        }
    }

    /// Notes the permits that a call has added to the debt. `faster` is its member's own limit, if that was slowed.
    pub fn note_charge(&mut self, limit: &Limit, added: u64, faster: Option<u64>, now: Nanos) {
        let (profile, used) = (limit.profile_of(0), limit.meter.usage(0, now).used);
        // A key with a plan has its own rate.
        if (profile.limit, profile.period) != (self.limit, limit.profile.period) {
            self.excess = None;
        } else if let Some(faster) = faster.filter(|_| added > 0 && used > self.burst) {
            let ends = now.saturating_add(div_up(wide(used, profile.period.unwrap_or(0)), faster));
            self.excess = Some(Excess { floor: self.excess.map_or(self.burst, |it| it.floor), ends });
        } else if let Some(excess) = &mut self.excess {
            excess.floor = excess.floor.saturating_add(added);
        }
    }

    /// By when the debt is down to `permits` at the latest, if an excess is yet to end.
    pub fn owes_at_most(&self, permits: u64, per: Nanos) -> Option<Nanos> {
        let Excess { floor, ends } = self.excess?;
        Some(match floor.saturating_sub(permits) {
            0 => ends,
            left => ends.saturating_add(div_up(wide(left, per), self.limit)),
        })
    }

    pub fn write(&self, out: &mut Writer, now: Nanos) {
        out.number(self.limit);
        out.number(self.has_returned.into());
        out.instant(self.until, now);
        out.number(self.burst);
        if let Some(Excess { floor, ends }) = self.excess {
            out.number(floor);
            out.instant(ends, now);
        }
    }

    /// `input` has what follows a state's usage. Most states have nothing.
    pub fn read(mut input: Reader, then: Nanos) -> Result<Option<Self>> {
        if input.is_at_end() {
            return Ok(None);
        }
        let (limit, has_returned, until) = (input.number()?, input.number()? == 1, input.instant(then)?);
        let burst = if input.is_at_end() { limit } else { input.number()? };
        let excess = match input.is_at_end() {
            true => None,
            false => Some(Excess { floor: input.number()?, ends: input.instant(then)? }),
        };
        input.finish().map(|()| Some(Self { limit, burst, has_returned, until, excess }))
    }
}
