//! When nothing waits or runs. A limiter that the host asks about watches one busy limit, so that no other
//! call pays for the question.

use super::events::{IDLE_WATCHERS, Notice};
use super::partitions::MAX_DEPTH;
use super::{Engine, LimiterId};
use crate::collections::Place;
use crate::error::Result;
use crate::limit::Limit;
use crate::units::{NEVER, Nanos};

impl Engine {
    /// The soonest that nothing will wait or run, if no new request comes: `now` if that is so already, and
    /// `None` while that takes a grant or a release.
    pub fn idle_at(&mut self, limiter: LimiterId, now: Nanos) -> Result<Option<Nanos>> {
        let held = self.held_time(self.chain_of(limiter)?, now);
        Ok(as_answer(self.busiest(limiter.0.index, held, 0), now))
    }

    /// [`idle_at`](Self::idle_at), with the promise of one [`Notice::MayBeIdle`] if the limiter may become
    /// idle sooner than that, or is closed. Shared members give back the permits that they took in batches.
    pub fn watch_idle(&mut self, limiter: LimiterId, now: Nanos) -> Result<Option<Nanos>> {
        let (chain, held) = (limiter.0.index, self.held_time(self.chain_of(limiter)?, now));
        self.links_of(limiter)?.into_iter().for_each(|(link, _)| self.return_batches(link));
        let busy = self.busiest(chain, held, 0);
        self.set_idle_watch(chain, busy);
        Ok(as_answer(busy, now))
    }

    /// Tells those who watch a limit, if it has come nearer to being idle.
    #[inline]
    pub(super) fn note_progress(&mut self, limit: u32) {
        if self.limits[limit].watchers.head(IDLE_WATCHERS).is_some() {
            self.end_idle_watches(limit, busy_until(&self.limits[limit], self.limits[limit].latest));
        }
    }

    /// Tells those who expect a limit to be busy past `until`.
    pub(super) fn end_idle_watches(&mut self, limit: u32, until: Nanos) {
        while let Some(watcher) =
            self.limits[limit].watchers.head(IDLE_WATCHERS).filter(|place| !place.turn > until)
        {
            self.end_idle_watch(watcher.occupant);
        }
    }

    pub(super) fn end_idle_watch(&mut self, chain: u32) {
        if self.chains[chain].busy_limit.is_some() {
            self.set_idle_watch(chain, None);
            self.notices.push_back(Notice::MayBeIdle(self.limiter_id(chain)));
        }
    }

    fn set_idle_watch(&mut self, chain: u32, busy: Option<(u32, Nanos)>) {
        // Those who expect the longest wait go first.
        let place = |until: Nanos| Place { turn: !until, ..Place::at(IDLE_WATCHERS, chain) };
        if let Some((limit, until)) = core::mem::replace(&mut self.chains[chain].busy_limit, busy) {
            self.limits[limit].watchers.remove(place(until));
        }
        if let Some((limit, until)) = busy {
            self.limits[limit].watchers.insert(place(until));
        }
    }

    /// The limit that is busy the longest, and until when. Of a table's partitions, one busy one is enough.
    fn busiest(&mut self, chain: u32, now: Nanos, depth: u32) -> Option<(u32, Nanos)> {
        let mut busiest = None;
        for at in 0..self.chains[chain].limits.len() {
            let index = self.chains[chain].limits[at];
            let own = Some((index, busy_until(&self.limits[index], now))).filter(|&(_, until)| until > now);
            let busy = own.or_else(|| self.busy_partition(index, now, depth));
            if busy.map(|(_, until)| until) > busiest.map(|(_, until)| until) {
                busiest = busy;
            }
        }
        busiest
    }

    fn busy_partition(&mut self, table: u32, now: Nanos, depth: u32) -> Option<(u32, Nanos)> {
        loop {
            let active =
                self.limits[table].partitions.as_ref().filter(|_| depth < MAX_DEPTH)?.active.first()?;
            if let Some(busy) = self.busiest(active.occupant, now, depth + 1) {
                return Some(busy);
            }
            self.partitions_mut(table).active.remove(active);
            self.chains[active.occupant]
                .partition
                .iter_mut()
                .for_each(|partition| partition.is_active = false);
        }
    }
}

fn busy_until(limit: &Limit, now: Nanos) -> Nanos {
    let has_tickets = limit.partitions.as_ref().is_some_and(|table| table.unanswered > 0);
    if has_tickets || limit.counts.waiting > 0 || limit.counts.asking > 0 {
        return NEVER;
    }
    limit.clock_time(limit.meter.running(limit.policy_time(now)).until)
}

fn as_answer(busy: Option<(u32, Nanos)>, now: Nanos) -> Option<Nanos> {
    busy.map_or(Some(now), |(_, until)| (until != NEVER).then_some(until))
}
