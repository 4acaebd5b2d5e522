//! The sliding log that starts a permit's window at its release.
//!
//! A call reaches the server somewhere between its grant and its release, so counting from the
//! release keeps network delay from bunching calls there.

use super::holds::{Holds, RunningLeases};
use super::log::Log;
use super::{Policy, Profile, Running, Stamp};
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::options::OptionReader;
use crate::plan::Numbers;
use crate::units::{MINUTE, Nanos};

pub(super) struct ReleaseLog {
    limit: u64,
    per: Nanos,
    expire_after: Nanos,
    running: RunningLeases,
}

/// Every permit in the log returns before any that is still held.
#[derive(Default)]
pub(super) struct State {
    held: Holds,
    released: Log,
}

impl ReleaseLog {
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        Ok(Self {
            limit: options.required_count("limit")?,
            per: options.required_period("per")?,
            expire_after: options.period("expireAfter")?.unwrap_or(5 * MINUTE),
            running: RunningLeases::default(),
        })
    }

    /// Counts the holds that have expired as released at that moment.
    fn catch_up(&self, state: &mut State, now: Nanos) {
        while let Some(hold) = state.held.pop_expired(self.expire_after, now) {
            state.released.push(hold.permits, hold.expires(self.expire_after + self.per), hold.serial);
        }
        state.released.drop_expired(now);
    }

    fn live(&self, state: &State, now: Nanos) -> u64 {
        state.released.live(now) + state.held.live(self.expire_after + self.per, now)
    }

    fn down_to(&self, state: &State, most: u64) -> Nanos {
        match most.checked_sub(state.held.total()) {
            Some(room) => state.released.down_to(room),
            None => state.held.down_to(most, self.expire_after + self.per),
        }
    }
}

impl Policy for ReleaseLog {
    type State = State;

    fn profile(&self) -> Profile {
        Profile { holds: true, ..Profile::new("sliding-log from release", self.limit, Some(self.per)) }
    }

    fn ready_at(&self, state: &State, cost: u64, now: Nanos) -> Nanos {
        state.held.room_at(self.down_to(state, self.limit - cost), self.expire_after, now)
    }

    fn charge(&mut self, state: &mut State, cost: u64, stamp: Stamp) {
        self.catch_up(state, stamp.now);
        state.held.add(cost, stamp);
        self.running.start(self.expire_after, stamp);
    }

    fn remaining(&self, state: &State, now: Nanos) -> u64 {
        self.limit.saturating_sub(self.live(state, now))
    }

    fn fresh_at(&self, state: &State, _now: Nanos) -> Nanos {
        self.down_to(state, 0)
    }

    fn fresh_after(&self, _state: &State, _cost: u64, now: Nanos) -> Nanos {
        now.saturating_add(self.expire_after + self.per)
    }

    fn refund(&mut self, state: &mut State, permits: u64, grant: u64, now: Nanos) {
        self.catch_up(state, now);
        match state.held.resize(grant, &|held| held.saturating_sub(permits)) {
            Some(hold) if hold.permits <= permits => self.running.end(grant),
            Some(_) => {}
            None => state.released.refund(permits, grant),
        }
    }

    fn debit(&mut self, state: &mut State, permits: u64, grant: u64, stamp: Stamp) {
        self.catch_up(state, stamp.now);
        if state.held.resize(grant, &|held| held + permits).is_none() {
            state.released.push(permits, stamp.now + self.per, stamp.serial);
        }
    }

    fn give(&mut self, state: &mut State, permits: u64, stamp: Stamp) {
        self.catch_up(state, stamp.now);
        state.released.give(permits, stamp);
    }

    fn retune(&mut self, new: Self, states: &mut dyn Iterator<Item = &mut State>, Stamp { now, .. }: Stamp) {
        for state in states {
            self.catch_up(state, now);
            state
                .released
                .reschedule(now, &|expires| expires.saturating_add(new.per).saturating_sub(self.per));
            // A shorter lifetime ends the older holds now, not in the past.
            while let Some(hold) = state.held.pop_expired(new.expire_after, now) {
                state.released.push(hold.permits, now + new.per, hold.serial);
            }
        }
        self.running.drop_expired(self.expire_after, now);
        (self.limit, self.per, self.expire_after) = (new.limit, new.per, new.expire_after);
    }

    fn used(&self, state: &State, remaining: u64, now: Nanos) -> u64 {
        if remaining > 0 { self.limit - remaining } else { self.live(state, now) }
    }

    fn numbers(&self) -> Option<Numbers> {
        Some(Numbers::new(self.limit, self.per))
    }

    fn set_numbers(&mut self, numbers: &Numbers) {
        (self.limit, self.per) = (numbers.limit, numbers.per);
    }

    fn blank(&self) -> Option<Self> {
        Some(Self { running: RunningLeases::default(), ..*self })
    }

    fn save(&self, state: &State, now: Nanos, out: &mut Writer) {
        state.released.save(now, out);
        state.held.save(self.expire_after, now, out);
    }

    fn load(&mut self, state: &mut State, then: Stamp, input: &mut Reader) -> Result<()> {
        state.released = Log::load(then, input)?;
        state.held.load(self.expire_after, then, input)
    }

    fn soonest(&self, state: &State, cost: u64, now: Nanos) -> Nanos {
        self.ready_at(state, cost, now).min(now + self.per)
    }

    fn release(&mut self, state: &mut State, grant: u64, now: Nanos) {
        self.catch_up(state, now);
        if let Some(hold) = state.held.release(grant) {
            state.released.push(hold.permits, now + self.per, grant);
        }
        self.running.end(grant);
    }

    fn renew(&mut self, state: &mut State, grant: Stamp) -> bool {
        self.catch_up(state, grant.now);
        state.held.renew(grant)
    }

    fn date_back(&mut self, state: &mut State, grant: u64, span: Nanos) {
        state.held.date_back(grant, span);
    }

    fn is_holding(&self, state: &State, now: Nanos) -> bool {
        state.held.down_to(0, self.expire_after) > now
    }

    fn running(&self, now: Nanos) -> Running {
        self.running.count(self.expire_after, now)
    }

    fn forget(&mut self, state: &mut State) {
        self.running.end_all(&core::mem::take(state).held);
    }

    fn forget_spent(&mut self, state: &mut State) {
        state.released = Log::default();
    }
}
