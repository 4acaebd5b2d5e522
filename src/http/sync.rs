//! Following a server's rate headers. It only tightens, so a late response cannot undo a newer one.

use alloc::{borrow::Cow, vec::Vec};

use super::{Quota, RateHeaders};
use crate::definition::Counting;
use crate::engine::{Chain, Engine, LimiterId};
use crate::error::Result;
use crate::keys::ABSENT;
use crate::limit::Limit;
use crate::parse::same_name;
use crate::policy::Profile;
use crate::request::Key;
use crate::store::{Action, StoreCorrection};
use crate::units::{NEVER, Nanos, SECOND, div_up, wide};

/// What a server's headers mean for one member.
struct Correction<'a> {
    /// Its key in stored form, or `None` if the headers are not about it.
    key: Option<Cow<'a, str>>,
    /// The most permits that it may have left.
    remaining: Option<u64>,
    /// If set, nothing is drained: it is held to `remaining` by a ration that lapses after this long.
    hold: Option<Nanos>,
    /// The most permits that it may admit, and for how long from now.
    ration: Option<(u64, Nanos)>,
}

impl RateHeaders {
    /// Drains each unit down to what the server says remains, and pauses for as long as it asks.
    ///
    /// It drains the members that read the key or, with no key, those that read none. A member that
    /// would get the permits back too late is held to that figure only until the server resets, within
    /// `maxPause`, so no header stalls a caller for longer than that. Where the
    /// server's exhausted limit is below a member's own, the member lets only that many through in the
    /// window after the pause, so that the backlog does not all rush in and get refused again.
    pub fn apply(&self, engine: &mut Engine, limiter: LimiterId, key: Key, now: Nanos) -> Result<()> {
        let chain = engine.chain_of(limiter)?;
        let now = engine.held_time(chain, now);
        let parts = engine.parts(limiter, key_for(engine, chain, key), Some(now))?;
        for (limit, key) in engine.meant_members(&parts)? {
            engine.check_recall(limit, &key, now)?;
            engine.recall_plan(limit, engine.limits[limit].find(&key), now);
        }
        for (link, members) in engine.links_of(limiter)? {
            self.tell_store(engine, (limiter, link), &members, parts[0].1, now)?;
        }
        // A key that only a shared member reads holds no one else.
        let chain = engine.chain_of(limiter)?;
        let is_local_reader =
            |&member: &u32| engine.limits[member].is_keyed() && !engine.limits[member].is_stored();
        let is_only_shared =
            chain.has_links && !key.is_none() && !chain.members().iter().any(is_local_reader);
        if is_only_shared || engine.own_link(limiter)?.is_some() {
            return Ok(());
        }
        if self.pause() > 0 {
            engine.pause_parts(&parts, self.pause(), now)?;
        }
        for (part, key) in parts {
            let mut members = engine.chain_of(part)?.members().to_vec();
            members.retain(|&member| !engine.limits[member].is_stored());
            for (&member, correction) in members.iter().zip(self.corrections_of(engine, &members, key)?) {
                correct(engine, member, correction, now);
            }
        }
        Ok(())
    }

    /// Does the same for a shared limiter. If it reads none of the key, the headers are about all of it.
    fn tell_store(
        &self,
        engine: &mut Engine,
        (limiter, link): (LimiterId, u32),
        members: &[u32],
        key: Key,
        now: Nanos,
    ) -> Result<()> {
        engine.refresh_zones(link, now)?;
        // The limiter may stand for one member of the shared one.
        let meant = engine.chain_of(limiter)?.members().to_vec();
        let reads_key =
            meant.iter().any(|member| members.contains(member) && engine.limits[*member].reads(key));
        let found = self.corrections_of(engine, members, if reads_key { key } else { Key::None })?;
        let (mut targets, mut corrections) = (Vec::new(), Vec::new());
        for (member, Correction { key, remaining, hold, ration }) in members.iter().zip(found) {
            let correction =
                Some(StoreCorrection { remaining, hold, ration }).filter(|_| meant.contains(member));
            corrections.push(correction.filter(|it| *it != StoreCorrection::default()));
            targets.extend(key.filter(|_| meant.contains(member)).map(|key| (*member, key)));
        }
        let is_one_member = engine.chain_of(limiter)?.is_stored_member && !targets.is_empty();
        let pauses_keys = reads_key || is_one_member;
        let pause = self.pause();
        match (corrections.iter().any(Option::is_some), pause) {
            (true, _) => {
                engine.control_store(link, Action::Sync { pause, pauses_keys, corrections }, &targets, now)
            }
            (false, 0) => {}
            (false, duration) => engine.control_store(
                link,
                Action::Pause { duration },
                if pauses_keys { &targets } else { &[] },
                now,
            ),
        }
        Ok(())
    }

    fn corrections_of<'a>(
        &self,
        engine: &Engine,
        members: &[u32],
        key: Key<'a>,
    ) -> Result<Vec<Correction<'a>>> {
        let mut corrections = Vec::new();
        for limit in members.iter().map(|&member| &engine.limits[member]) {
            let is_shared = key.is_none() && !limit.is_keyed();
            let stored =
                limit.given_key(key)?.or(is_shared.then(Default::default)).filter(|_| limit.is_metered());
            let profile = limit.profile_of(limit.row_to_read(key)?);
            let mut correction = Correction { key: stored, remaining: None, hold: None, ration: None };
            for quota in &self.quotas {
                if correction.key.is_some() && limit.counts_unit(&quota.unit) {
                    correction.add(profile, quota, self);
                }
            }
            if !limit.definition.is_enforced {
                // A dry run holds nobody back.
                correction.remaining = correction.remaining.filter(|_| correction.hold.is_none());
                (correction.hold, correction.ration) = (None, None);
            }
            if correction.ration.is_some() && correction.hold.take().is_some() {
                // A member has one ration. The pause that comes with this one stands in for the hold.
                correction.remaining = None;
            }
            corrections.push(correction);
        }
        Ok(corrections)
    }
}

/// A fair queue's keys only take turns; they have no budget or pause of their own. An outside member's key is its
/// own business. In both cases the headers are about everyone.
fn key_for<'a>(engine: &Engine, chain: &Chain, key: Key<'a>) -> Key<'a> {
    let has_outside = chain.members().iter().any(|&member| engine.limits[member].is_outside());
    if (chain.fair || has_outside) && !chain.reads_keys { Key::None } else { key }
}

fn correct(engine: &mut Engine, index: u32, correction: Correction, now: Nanos) {
    let Correction { key, remaining, hold, ration } = correction;
    let Some(key) = key else { return };
    let limit = &engine.limits[index];
    let mut row = limit.find(&key);
    let remaining = remaining.unwrap_or(u64::MAX);
    let excess = limit.meter.usage(row, limit.policy_time(now)).remaining.saturating_sub(remaining);
    if excess == 0 && ration.is_none() {
        return;
    }
    if row == ABSENT {
        if !limit.has_room_for_key(now) {
            return;
        }
        let Ok(added) = engine.add_key(index, &key, now) else { return };
        row = added;
        engine.recall_plan(index, row, now);
    }
    let serial = engine.next_serial();
    let limit = &mut engine.limits[index];
    let stamp = limit.touch(now, serial);
    if let Some(span) = hold {
        limit.pauses.tighten_ration(row, remaining, now, span);
    } else if excess > 0 {
        limit.meter.debit(row, excess, 0, stamp);
    }
    if let Some((permits, span)) = ration {
        limit.pauses.ration(row, permits, now.saturating_add(span));
    }
    engine.wake_line(index, row);
}

impl Correction<'_> {
    fn add(&mut self, profile: Profile, quota: &Quota, headers: &RateHeaders) {
        let (pause, own_limit) = (headers.pause(), profile.limit.max(profile.capacity));
        if let Some((remaining, period)) = quota.remaining.zip(profile.period)
            && self.remaining.is_none_or(|tightest| remaining < tightest)
        {
            let reset = quota.reset.or(quota.window).map_or(NEVER, |reset| reset.max(SECOND));
            let lasts = if quota.is_spent() && pause > 0 { pause } else { reset.min(headers.max_pause) };
            let (first, last) = recovery(profile, remaining, period);
            self.remaining = Some(remaining);
            self.hold = (first > lasts || last > headers.max_pause).then_some(lasts);
        }
        if let Some(permits) =
            quota.limit.filter(|&limit| (1..own_limit).contains(&limit) && quota.is_spent() && pause > 0)
        {
            // Without a stated window, the wait for the reset is the best lower bound on its length.
            let span = pause.saturating_add(quota.window.unwrap_or(pause).max(SECOND)).min(headers.max_pause);
            self.ration = Some((permits, span.max(self.ration.map_or(0, |(_, earlier)| earlier))));
        }
    }
}

/// The longest that the first and the last permit can take to return, after a drain to `remaining`.
fn recovery(Profile { rule, limit, capacity, .. }: Profile, remaining: u64, period: Nanos) -> (Nanos, Nanos) {
    let refill = |permits| div_up(wide(permits, period), limit);
    match rule {
        "token-bucket" => (refill(1), refill(capacity.saturating_sub(remaining))),
        // It takes what was spent in one window into account throughout the next.
        "sliding-counter" => (2 * period, 2 * period),
        // What a pacer has left is its lag, which the server has no figure for.
        "pacer" => (0, 0),
        _ => (period, period),
    }
}

impl Limit {
    /// A member with no unit is taken to count requests.
    fn counts_unit(&self, unit: &str) -> bool {
        let own = self.definition.unit.as_deref().filter(|_| self.definition.counting == Counting::Other);
        !self.is_breaker() && same_name(own.unwrap_or("requests"), unit)
    }
}
