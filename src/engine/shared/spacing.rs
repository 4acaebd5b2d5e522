//! Keeping reserved turns in order and apart. The store spaces them, but a stall or a slow network can deliver several at once.

use super::readiness::time_for;
use super::sending::State;
use crate::engine::Engine;
use crate::limit::Demand;
use crate::units::{MILLISECOND, Nanos, SECOND};

/// A timer may be this late without delaying the turns after it.
const SLACK: Nanos = 5 * MILLISECOND;
/// A turn that would have to be put off for longer is given back, as a stall costs permits in memory too.
const LONGEST_DELAY: Nanos = 100 * MILLISECOND;
/// A limit with a longer burst has room for all the turns that one process can have reserved.
const LONGEST_BURST: Nanos = SECOND;

impl Engine {
    /// Has a waiter sleep until the turn that the store has reserved for it. Replies take uneven times, so a turn that
    /// seems to come just before the last one waits for that.
    pub(super) fn await_turn(&mut self, index: u32, own: &[Demand]) {
        let given = self.sending(index).turn_at;
        let mut turn = given;
        for demand in own.iter().filter(|demand| demand.applies) {
            let last = &mut self.known(demand.limit, demand.row).last_turn;
            *last = if *last <= given + SLACK { given.max(*last) } else { given };
            turn = turn.max(*last);
        }
        let sending = self.sending(index);
        (sending.turn_at, sending.state) = (turn, State::AwaitingTurn);
        // Even a turn that is due goes by way of the woken, who are served in order.
        self.wake(index);
    }

    /// When a turn that came at `due` can be taken without crowding this process's earlier ones, unless that is too
    /// late. If it can be now, it counts as taken.
    pub(super) fn space_out(&mut self, demands: &[Demand], due: Nanos, now: Nanos) -> Option<Nanos> {
        let is_spaced = |demand: &&Demand| {
            let (limit, profile) =
                (&self.limits[demand.limit], self.limits[demand.limit].profile_of(demand.row));
            let is_even = matches!(profile.rule, "token-bucket" | "sliding-log") && !demand.is_dry;
            limit.is_stored() && is_even && time_for(&profile, profile.capacity) <= LONGEST_BURST
        };
        let spaced: alloc::vec::Vec<_> = demands.iter().filter(is_spaced).collect();
        let earliest = |demand: &&Demand| {
            let (limit, profile) =
                (&self.limits[demand.limit], self.limits[demand.limit].profile_of(demand.row));
            let room = time_for(&profile, profile.capacity.saturating_sub(demand.cost)) + SLACK;
            limit.known(demand.row).map_or(0, |known| known.spaced_until.saturating_sub(room))
        };
        let turn = spaced.iter().map(earliest).fold(now, Nanos::max);
        if turn > now {
            return (turn <= due + LONGEST_DELAY).then_some(turn);
        }
        for demand in spaced {
            let span = time_for(&self.limits[demand.limit].profile_of(demand.row), demand.cost);
            let until = &mut self.known(demand.limit, demand.row).spaced_until;
            *until = turn.max(*until).saturating_add(span);
        }
        Some(turn)
    }
}
