//! Calls that change a shared limiter for every process, or read it; and what this process then forgets.

use alloc::{borrow::Cow, vec::Vec};

use super::learning::RECHECK_PAUSE;
use super::{Purpose, local_key};
use crate::engine::{Engine, LimiterId};
use crate::error::Result;
use crate::keys::{ABSENT, Row};
use crate::limit::Limit;
use crate::plan::Plan;
use crate::policy::{Cause, Hint, Known};
use crate::request::{Key, Request};
use crate::store::{Action, Operation, StoreKey};
use crate::units::Nanos;

#[doc(hidden)]
impl Engine {
    /// Leaves a [call](Self::next_store_call) for what a shared limiter's key has [available](super::CallResult).
    pub fn ask_store_for_available(
        &mut self,
        limiter: LimiterId,
        key: Key,
        plan: Option<&Plan>,
        now: Nanos,
    ) -> Result<()> {
        let link = self.own_link_or_error(limiter)?;
        self.chain_of(limiter)?.check_can_be_asked()?;
        let mut demands = self.demands_to_read(limiter, key)?;
        self.prepare_plan(&mut demands, &Request { key, plan, ..Request::new() }, now)?;
        let own = self.demands_on(link, &demands);
        // A member that the plan leaves out goes by the definition, and not by what its key remembers.
        let plans = self
            .store_plans(&own, plan, now)
            .into_iter()
            .map(|plan| Some(plan.unwrap_or_default()))
            .collect();
        let mut targets = Vec::new();
        for &member in &self.links[link].members {
            let limit = &self.limits[member];
            let given = if limit.is_keyed() { limit.given_key(key)? } else { Some(Cow::Borrowed("")) };
            targets.extend(given.map(|key| (member, key)));
        }
        let keys = self.keys_of_targets(link, &targets);
        self.note_periods(link, &plans);
        self.tell_store(link, Operation { action: Action::Statistics, keys, plans });
        Ok(())
    }

    /// Leaves a call for a shared limiter's live [keys](super::CallResult), unless it can have none.
    pub fn ask_store_for_keys(&mut self, limiter: LimiterId) -> Result<()> {
        let link = self.own_link_or_error(limiter)?;
        if self.chain_of(limiter)?.reads_keys {
            self.tell_store(link, Operation::new(Action::Keys, Vec::new()));
        }
        Ok(())
    }
}

impl Engine {
    /// Sends a control call for these members and keys or, with none, for the whole name.
    pub(crate) fn control_store(
        &mut self,
        link: u32,
        action: Action,
        targets: &[(u32, Cow<str>)],
        now: Nanos,
    ) {
        let keys = if targets.is_empty() { Vec::new() } else { self.keys_of_targets(link, targets) };
        // Most responses say what remains, and ending batches for each would leave none.
        if !matches!(action, Action::Sync { pause: 0, .. }) {
            self.return_batches(link);
        }
        // Waiters with a reserved turn, and the local copy, must heed this process's own pauses at once.
        match action {
            Action::Pause { duration: pause } | Action::Sync { pause, pauses_keys: true, .. }
                if !keys.is_empty() =>
            {
                targets.iter().for_each(|(member, key)| self.note_key_pause(*member, key, pause, now));
            }
            Action::Pause { duration: pause } | Action::Sync { pause, .. } => {
                let link = &mut self.links[link];
                for at in 0..link.shards.len() {
                    link.note_pause(at, pause.max(link.shards[at].paused_until.saturating_sub(now)), now);
                }
            }
            _ => {}
        }
        self.tell_store(link, Operation::new(action, keys));
    }

    pub(in crate::engine) fn members_of_link(&self, link: u32) -> &[u32] {
        &self.links[link].members
    }

    /// The shared limiters that a chain has, each with its members.
    pub(crate) fn links_of(&self, limiter: LimiterId) -> Result<Vec<(u32, Vec<u32>)>> {
        let gates =
            self.chain_of(limiter)?.limits.iter().map(|&it| &self.limits[it]).filter(|it| it.is_gate());
        Ok(gates.filter_map(|gate| gate.link).map(|link| (link, self.links[link].members.clone())).collect())
    }

    pub(super) fn tell_store(&mut self, link: u32, operation: Operation) {
        self.note_change(link, &operation, false);
        let call = self.new_call(link, operation, Purpose::Other);
        self.store_calls.push_back(call);
    }

    pub(super) fn keys_of_targets(&self, link: u32, targets: &[(u32, Cow<str>)]) -> Vec<Option<StoreKey>> {
        let key_of = |member: &u32| {
            targets
                .iter()
                .find(|(limit, _)| limit == member)
                .map(|(_, key)| self.store_key(link, *member, key))
        };
        self.links[link].members.iter().map(key_of).collect()
    }

    fn note_key_pause(&mut self, member: u32, key: &str, pause: Nanos, now: Nanos) {
        let Some(row) = self.find_or_add(member, key, now).ok().filter(|_| pause > 0) else { return };
        let known = self.known(member, row);
        let until = known.paused_until().max(now + pause);
        known.hint = Some(Hint {
            cause: Cause::Pause,
            cost: 0,
            until,
            recheck_at: until.min(now + RECHECK_PAUSE),
            trusted_until: 0,
            is_refusal: true,
            can_reserve: false,
            is_outdated: false,
            is_ban: false,
        });
    }

    /// Forgets what an operation may make untrue. That is done as it is sent, so that the next request asks the
    /// store, and again once it `is_done`, when waiters ask too.
    pub(super) fn note_change(&mut self, link: u32, operation: &Operation, is_done: bool) {
        let (action, gate) = (&operation.action, self.links[link].gate);
        if operation.keys.is_empty() && matches!(action, Action::Reset | Action::Resume) {
            let link = &mut self.links[link];
            (0..link.shards.len()).for_each(|at| link.note_pause(at, 0, 0));
            link.any_paused_until = 0;
            self.wake_limits(&[gate]);
        }
        let is_reset = matches!(action, Action::Reset | Action::ResetMember { .. });
        for (at, member) in self.links[link].members.clone().into_iter().enumerate() {
            // To this process, the end of a ration or a ban is the end of a pause.
            let action = match action {
                Action::Sync { pause: 0, corrections, .. } if corrections[at].is_some_and(|it| it.lifts) => {
                    &Action::Resume
                }
                _ => action,
            };
            let returned = match action {
                Action::Release { charged, .. } if self.limits[member].profile.holds => charged[at],
                Action::Refund { charged, .. } => charged[at],
                Action::Settle { charged, real, .. } => {
                    charged[at].zip(real[at]).map(|(a, b)| a.saturating_sub(b))
                }
                Action::Adjust { delta } => u64::try_from(*delta).ok(),
                Action::Reset => Some(u64::MAX),
                Action::ResetMember { at: meant } => (at == *meant).then_some(u64::MAX),
                Action::Override { .. } => Some(1),
                Action::Resume if !operation.keys.is_empty() => Some(1),
                _ => None,
            };
            if let (Action::Adjust { .. } | Action::Sync { .. }, Some(Some(key))) =
                (action, operation.keys.get(at))
                && let Some(row) = row_of(&self.limits[member], key)
            {
                self.note_return(member, row, action, 0, false);
            }
            if let (Action::Settle { charged, real, .. }, Some(Some(key)), false) =
                (action, operation.keys.get(at), is_done)
                && let Some(row) = row_of(&self.limits[member], key)
                && let Some(last) = &mut self.known(member, row).answer
            {
                let excess =
                    real[at].zip(charged[at]).map_or(0, |(real, charged)| real.saturating_sub(charged));
                last.take(excess);
            }
            let Some(returned) = returned.filter(|&permits| permits > 0) else { continue };
            let copy = self.links[link].copies.get(at).copied().filter(|_| is_reset && !is_done);
            let Some(key) = operation.keys.get(at) else {
                copy.into_iter().for_each(|copy| self.limits[copy].reset());
                self.forget_answers(member, true);
                continue;
            };
            let Some(key) = key else { continue };
            if let Some(copy) = copy.map(|copy| &mut self.limits[copy])
                && let Some(row) = row_of(copy, key)
            {
                copy.meter.forget(row);
                copy.pauses.end_ration(row);
            }
            if key.version_1().is_none() {
                // A digest does not tell which of the known keys it stands for.
                self.forget_answers(member, *action == Action::Resume);
            } else if let Some(row) = row_of(&self.limits[member], key) {
                self.note_return(member, row, action, returned, is_done);
            }
        }
    }

    fn note_return(&mut self, member: u32, row: Row, action: &Action, permits: u64, is_done: bool) {
        if let Action::Override { .. } = action {
            let plan = self.known(member, row).plan().clone();
            self.forget_numbers(member, row, plan);
            return self.wake_line(member, row);
        }
        let capacity = self.limits[member].profile_of(row).capacity;
        let Known { answer, hint, spaced_until, copied_slots, .. } = self.known(member, row);
        let is_control = matches!(action, Action::Reset | Action::Resume);
        if !is_done && !is_control {
            return hint.iter_mut().for_each(|hint| hint.trusted_until = 0);
        }
        // The local copy's own grants have no name in the store.
        if matches!(action, Action::Release { grant, .. } if !grant.is_empty()) {
            copied_slots.2 = copied_slots.2.saturating_add(permits);
        }
        *hint = hint.filter(|hint| (hint.cause == Cause::Pause) != (*action == Action::Resume));
        match action {
            Action::Resume => {}
            Action::Reset => (*answer, *spaced_until) = (None, 0),
            _ => answer.iter_mut().for_each(|last| last.give_back(permits, capacity)),
        }
        self.wake_line(member, row);
    }

    /// Forgets what the store has said of all of a member's keys, and has their waiters ask again.
    pub(super) fn forget_answers(&mut self, member: u32, ends_pauses: bool) {
        for row in self.limits[member].rows().collect::<Vec<_>>() {
            if let Some(known) = self.known(member, row).plan.take() {
                self.forget_numbers(member, row, known.plan);
            }
            let known = self.known(member, row);
            (known.answer, known.spaced_until) = (None, 0);
            known.hint = known.hint.filter(|hint| hint.cause == Cause::Pause && !ends_pauses);
        }
        self.wake_limits(&[member]);
    }
}

fn row_of(limit: &Limit, key: &StoreKey) -> Option<Row> {
    Some(limit.find(local_key(key))).filter(|&row| row != ABSENT)
}
