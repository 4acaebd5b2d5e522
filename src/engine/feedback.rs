//! What outcomes do to breakers and adaptive limits, as a host sees it.

use super::events::EventKind;
use super::route::Lookup;
use super::{Engine, LimiterId, MemberId, Share};
use crate::answer::{Circuit, Outcome};
use crate::collections::memory;
use crate::error::Result;
use crate::keys::{ABSENT, Row};
use crate::limit::{Demand, Limit};
use crate::policy::Observation;
use crate::request::Key;
use crate::units::Nanos;

/// One outcome, for the strategy of an adaptive limit built with `strategy = "custom"`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// The adaptive limit.
    pub member: MemberId,
    /// How the call went.
    pub outcome: Outcome,
    /// The key's limit when the outcome came.
    pub limit: u64,
    /// The key's slots in use, with this call's.
    pub in_flight: u64,
    /// The time from grant to outcome, unless the lease was released first.
    pub rtt: Option<Nanos>,
    /// Whether the call began before the limit was last lowered.
    pub is_stale: bool,
    share: Share<'static>,
}

impl Sample {
    /// For a binding to fill in with another engine's sample.
    #[doc(hidden)]
    pub fn blank(member: MemberId, outcome: Outcome) -> Self {
        Self {
            member,
            outcome,
            limit: 0,
            in_flight: 0,
            rtt: None,
            is_stale: false,
            share: Share::blank(member),
        }
    }
}

impl Engine {
    /// The state of the limiter's breaker for `key`: the most open, if it has several.
    pub fn circuit(&self, limiter: LimiterId, key: Key, now: Nanos) -> Result<Option<Circuit>> {
        let now = self.held_time(self.chain_of(limiter)?, now);
        let mut worst = None;
        self.each_row(limiter, key, &mut |limit, row| {
            if limit.is_breaker() {
                let state = match limit.usage(row, now).level {
                    0 => Circuit::Closed,
                    _ if limit.is_cooling(row, now) => Circuit::Open,
                    _ => Circuit::HalfOpen,
                };
                worst = worst.max(Some(state));
            }
        })?;
        Ok(worst)
    }

    /// The present size of the limiter's adaptive limit for `key`: the smallest, if it has several.
    pub fn adaptive_limit(&self, limiter: LimiterId, key: Key) -> Result<Option<u64>> {
        let mut least: Option<u64> = None;
        self.each_row(limiter, key, &mut |limit, row| {
            if limit.profile.adapts {
                least = Some(limit.level(row).min(least.unwrap_or(u64::MAX)));
            }
        })?;
        Ok(least)
    }

    /// Takes the oldest outcome that awaits a custom strategy. After each report, a host takes them all
    /// and answers with [`adapt`](Self::adapt), before it polls.
    pub fn next_sample(&mut self) -> Option<Sample> {
        self.samples.pop_front()
    }

    /// Sets the limit of a sample's key, within `min` and `max`. Shrinking revokes nothing.
    pub fn adapt(&mut self, sample: &Sample, limit: u64, now: Nanos) {
        let Some((index, mut row, stamp)) = self.locate(&sample.share, now) else { return };
        if row == ABSENT {
            let Ok(added) = self.add_key(index, sample.share.key(), self.limits[index].latest) else {
                return;
            };
            row = added;
        }
        let before = self.limits[index].level(row);
        self.limits[index].meter.set_level(row, limit, stamp);
        self.announce_level(index, row, before);
        self.wake_line(index, row);
    }

    /// Records, for the limiter's listeners, that a call through it will be retried after `delay`.
    #[doc(hidden)]
    pub fn note_retry(&mut self, limiter: LimiterId, delay: Nanos) {
        if self.chain_of(limiter).is_ok_and(|chain| chain.is_watched) {
            memory::push_if_room(&mut self.events, super::Event::new(limiter, EventKind::Retry, delay));
        }
    }

    /// Tells one member how the work went.
    #[doc(hidden)]
    pub fn report_share(&mut self, share: &Share, grant: u64, outcome: Outcome, now: Nanos) {
        let listens = |limit: &Limit| limit.profile.adapts || limit.is_breaker();
        // A probe, or a request in other units, was no call of this member's.
        if !share.is_charged() || !self.limits.get(share.member().0).is_some_and(listens) {
            return;
        }
        let Some((index, row, stamp)) = self.locate(share, now).filter(|&(_, row, _)| row != ABSENT) else {
            return;
        };
        let limit = &mut self.limits[index];
        let before = limit.level(row);
        if let Some(Observation { limit, in_flight, rtt, is_stale }) =
            limit.meter.report(row, grant, outcome, stamp)
        {
            let (member, share) = (MemberId(self.limits.handle(index)), share.clone().into_owned());
            memory::push_if_room(
                &mut self.samples,
                Sample { member, outcome, limit, in_flight, rtt, is_stale, share },
            );
        }
        let (limit, open) = (&self.limits[index], Circuit::Open as u64);
        if limit.is_breaker() && before != open && limit.level(row) == open {
            self.wake_dependents(index, row);
        }
        self.announce_level(index, row, before);
        self.wake_line(index, row);
    }

    /// Announces the breakers for which the grant about to be made is the first trial.
    pub(super) fn announce_trials(&mut self, demands: &[Demand]) {
        for demand in demands.iter().filter(|demand| demand.cost > 0) {
            let limit = &self.limits[demand.limit];
            if limit.is_breaker()
                && !limit.watchers.is_empty()
                && limit.level(demand.row) == Circuit::Open as u64
            {
                self.announce_value(demand.limit, EventKind::Circuit, Circuit::HalfOpen as u64);
            }
        }
    }

    fn announce_level(&mut self, index: u32, row: Row, before: u64) {
        let limit = &self.limits[index];
        let kind = if limit.is_breaker() { EventKind::Circuit } else { EventKind::Change };
        let level = limit.level(row);
        if level != before {
            self.announce_value(index, kind, level);
        }
    }

    /// Visits each member with the key's row, or with a fresh one if the key is not given.
    fn each_row(&self, limiter: LimiterId, key: Key, visit: &mut dyn FnMut(&Limit, Row)) -> Result<()> {
        self.chain_of(limiter)?.check_request_key(&self.limits, key)?;
        let route = self.route(limiter, key, Lookup::Chosen)?;
        for limit in
            route.demands.iter().map(|demand| &self.limits[demand.limit]).filter(|it| it.is_metered())
        {
            visit(limit, limit.row_to_read(key)?);
        }
        Ok(())
    }
}

impl Limit {
    fn is_cooling(&self, row: Row, now: Nanos) -> bool {
        let now = self.policy_time(now);
        self.meter.soonest(row, 1, now) > now
    }

    fn level(&self, row: Row) -> u64 {
        self.usage(row, self.latest).level
    }
}
