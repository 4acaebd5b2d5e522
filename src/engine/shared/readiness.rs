//! When it is worth asking the store. Only the store admits; these rules spare it calls that it would refuse.

use super::{Link, Shard};
use crate::answer::Reason;
use crate::definition::OnError;
use crate::engine::Engine;
use crate::keys::ABSENT;
use crate::limit::{Demand, Limit, Obstacle, Rank, Scope, Stage};
use crate::policy::{Cause, Known, Profile};
use crate::request::Key;
use crate::store::shard_of;
use crate::units::{MILLISECOND, NEVER, Nanos, SECOND, div_up, wide};

/// More waiters than this at once would only time out behind each other in the client.
const MOST_ASKING: u32 = 1024;
/// Timers are about this late, and a store's hints are rounded up.
const TIMER_SLACK: Nanos = 2 * MILLISECOND;
const LONGEST_LEAD: Nanos = 2 * SECOND;
/// How far ahead a waiter may reserve while processes compete. They then get their turns in the order of asking.
const CONTENDED_REACH: Nanos = SECOND;
/// While they compete, a process asks at once for only one in so many of the free slots.
const RIVALS: u64 = 4;

/// When a demand's permits are due as far as is known, and when to ask for them.
#[derive(Clone, Copy, Default)]
struct Forecast {
    until: Nanos,
    ask_at: Nanos,
    is_paused: bool,
}

impl Engine {
    /// What keeps a demand on a shared limiter from the store, and when to look at it again.
    #[inline(never)]
    pub(in crate::engine) fn shared_obstacle(
        &self,
        demand: &Demand,
        link: u32,
        rank: Rank,
        now: Nanos,
    ) -> Option<(Obstacle, Nanos)> {
        let (limit, link) = (&self.limits[demand.limit], &self.links[link]);
        let for_good = |reason| Some((Obstacle { reason, until: NEVER, behind: None }, NEVER));
        // Only a pause of a dry run holds a request up, as with a limit that it passes by.
        let demand = &Demand { applies: demand.applies && limit.definition.is_enforced, ..*demand };
        if demand.stage == Stage::Granted {
            return None;
        } else if demand.applies && demand.cost.max(1) > limit.profile_of(demand.row).capacity {
            return for_good(Reason::Impossible);
        } else if demand.row == ABSENT {
            return if limit.has_memory_for_key() { None } else { for_good(Reason::KeysFull) };
        }
        let known = limit.known(demand.row);
        let Forecast { until, ask_at, is_paused } = match known {
            Some(known) => link.outlook_of_key(known, limit, demand, now),
            None => link.outlook_of_shard(&link.shards[demand.row as usize], demand.stage, now),
        };
        // Waiters that stand in line only until others have their replies do not keep an attempt from the store.
        let heeds_claims = demand.applies
            && match demand.stage {
                Stage::Reading | Stage::Attempting | Stage::Refused => {
                    known.is_some_and(|known| known.hint.is_some())
                }
                _ => true,
            };
        let head = limit.claims.head(demand.row.into()).filter(|&head| heeds_claims && Rank::of(head) < rank);
        let ask_at = if self.is_behind_other_plan(demand, rank) { NEVER } else { ask_at };
        if ask_at <= now && head.is_none() {
            return None;
        }
        let reason = if is_paused && until > now { Reason::Paused } else { Reason::Limited };
        let wake_at = if demand.stage == Stage::Queued { ask_at } else { now };
        Some((
            Obstacle { reason, until: until.max(now + 1), behind: head.map(|head| head.occupant) },
            wake_at,
        ))
    }

    /// Whether a remembered denial would have the right reason, and figures for every key.
    pub(in crate::engine) fn can_answer_from_memory(&self, demands: &[Demand], now: Nanos) -> bool {
        demands.iter().all(|demand| {
            let is_known =
                self.limits[demand.limit].known(demand.row).is_none_or(|known| known.answer.is_some());
            is_known && !self.is_known_paused(demand, now)
        })
    }

    /// Whether a waiter that asks now expects a refusal, and only checks that nothing has changed.
    pub(super) fn is_recheck(&self, demand: &Demand, now: Nanos) -> bool {
        let limit = &self.limits[demand.limit];
        let Some(link) = limit.link.map(|link| &self.links[link]) else { return false };
        match limit.known(demand.row) {
            Some(known) => {
                known.hint_for(cost_to_pass(demand)).is_some_and(|hint| hint.until > now + link.lead())
            }
            None => {
                let shard = &link.shards[demand.row as usize];
                shard.paused_until > now || link.waits_for(shard)
            }
        }
    }

    /// The time before which a demand cannot be met, even if every lease is released now.
    pub(in crate::engine) fn soonest(&self, demand: &Demand, now: Nanos) -> Nanos {
        let limit = &self.limits[demand.limit];
        match limit.link.filter(|_| limit.is_gate()).map(|link| &self.links[link].shards[demand.row as usize])
        {
            Some(shard) if now < shard.recheck_pause_at => shard.paused_until,
            _ => limit.soonest(demand.row, demand.cost, now),
        }
    }

    /// Whether the store has refused someone a demand's permits until after a deadline.
    pub(in crate::engine) fn is_refused_past(&self, demand: &Demand, deadline: Nanos, now: Nanos) -> bool {
        let limit = &self.limits[demand.limit];
        let is_refusal = |known: &Known| known.hint.is_some_and(|hint| hint.is_refusal);
        (limit.is_gate() || (demand.applies && limit.known(demand.row).is_some_and(is_refusal)))
            && self.soonest(demand, now) > deadline
    }

    /// The row of a shared limiter's own limit that a key meets.
    pub(in crate::engine) fn shard_for(&self, link: u32, key: Key) -> (u32, Scope) {
        let Link { shards, members, .. } = &self.links[link];
        match shards.len() {
            1 => (0, Scope::Everyone),
            count => (
                self.limits[members[0]].key_of(key).map_or(0, |key| shard_of(&key, count as u32)),
                Scope::Key,
            ),
        }
    }
}

impl Link {
    /// How long before its permits are due a waiter asks, so that the store has the call in time to reserve them.
    pub(super) fn lead(&self) -> Nanos {
        match self.round_trip {
            Some(trip @ 1..) if self.can_reserve => (2 * trip + TIMER_SLACK).min(LONGEST_LEAD),
            _ => 0,
        }
    }

    /// How far ahead a waiter may reserve its turn.
    pub(super) fn reach(&self, now: Nanos) -> Nanos {
        let usual = 2 * self.lead();
        if self.can_reserve && now < self.contended_until { usual.max(CONTENDED_REACH) } else { usual }
    }

    fn waits_for(&self, shard: &Shard) -> bool {
        shard.failure.is_some() && self.options.on_error == OnError::Wait
    }

    fn outlook_of_shard(&self, shard: &Shard, stage: Stage, now: Nanos) -> Forecast {
        let paused = Forecast { until: shard.paused_until, ask_at: 0, is_paused: true };
        let ask_at = match stage {
            Stage::Reading | Stage::Attempting | Stage::Granted => 0,
            Stage::Refused => shard.paused_until,
            _ if shard.asking >= MOST_ASKING => NEVER,
            _ if shard.retry_at > now && (self.waits_for(shard) || shard.failure.is_none()) => {
                return Forecast { until: shard.retry_at, ask_at: shard.retry_at, is_paused: false };
            }
            Stage::Arriving => 0,
            Stage::Queued => shard.recheck_pause_at,
        };
        Forecast { ask_at, ..paused }
    }

    fn outlook_of_key(&self, known: &Known, limit: &Limit, demand: &Demand, now: Nanos) -> Forecast {
        let (cost, profile) = (cost_to_pass(demand), &limit.profile_of(demand.row));
        let hint = known.hint_for(cost).filter(|hint| match demand.stage {
            Stage::Reading => false,
            Stage::Attempting => hint.is_refusal && now < hint.trusted_until,
            Stage::Arriving => now < hint.trusted_until,
            _ => true,
        });
        let is_paused = hint.is_some_and(|hint| hint.cause == Cause::Pause);
        let is_bucket = profile.rule == "token-bucket";
        let until = hint.map_or(0, |hint| match hint.cause {
            Cause::Rate if is_bucket => hint.until.saturating_add(time_for(profile, cost - hint.cost)),
            _ => hint.until,
        });
        if !demand.stage.may_wait() || demand.stage == Stage::Refused {
            return Forecast { until, ask_at: until, is_paused };
        }
        // A fixed window's permits all come at once, and cannot be reserved before that.
        let is_even = !profile.rule.starts_with("fixed-window");
        let is_paced = is_even && self.can_reserve && hint.is_none_or(|hint| hint.can_reserve);
        let lead = if is_paced && demand.stage == Stage::Queued { self.lead() } else { 0 };
        let rivals = if profile.holds && now < self.contended_until { RIVALS } else { 1 };
        let needed = known.asked.saturating_add(cost);
        let ask_at = match hint {
            Some(hint) if known.asked == 0 => until.saturating_sub(lead).min(hint.recheck_at),
            Some(hint) if is_paced => {
                hint.until.saturating_add(time_for(profile, needed - hint.cost)).saturating_sub(lead)
            }
            // The reply to one that is with the store wakes the line.
            Some(_) => NEVER,
            None if known.asked == 0 || cost == 0 => 0,
            None if demand.stage == Stage::Arriving => {
                if needed <= profile.capacity {
                    0
                } else {
                    NEVER
                }
            }
            None => {
                match (needed.saturating_sub(limit.usage(demand.row, now).remaining / rivals), known.answer) {
                    (0, _) => 0,
                    (_, Some(last)) if lead > 0 && needed > last.remaining => {
                        let lacking = needed.saturating_sub(last.remaining);
                        last.at.saturating_add(time_for(profile, lacking)).saturating_sub(lead)
                    }
                    _ => NEVER,
                }
            }
        };
        Forecast { until, ask_at, is_paused }
    }
}

/// A probe needs one permit. A dry run, or a limit that the request passes by, holds it up only with a pause, whose
/// cost is 0.
pub(super) fn cost_to_pass(demand: &Demand) -> u64 {
    if demand.applies && !demand.is_dry { demand.cost.max(1) } else { 0 }
}

/// How long so many permits take at the limit's average rate.
pub(super) fn time_for(profile: &Profile, permits: u64) -> Nanos {
    div_up(wide(permits, profile.period.unwrap_or(0)), profile.limit)
}
