//! Taking a store's reply to whoever waits for it.

use alloc::{string::String, vec::Vec};

use super::learning::RECHECK_SLOTS;
use super::sending::State;
use super::{Purpose, StoreCall};
use crate::answer::{Reason, Status, Token};
use crate::engine::statistics::{Standing, standing};
use crate::engine::{Engine, Override};
use crate::limit::{Demand, Rank, Stage};
use crate::store::{Action, Operation, SharedLimit, StoreReading, StoreReply, timeout_error};
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{MAX_PERIOD, Nanos};

/// What a call's result means to whoever made it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallResult {
    /// Why the store did not do as it was asked, if it did not.
    pub error: Option<StoreError>,
    /// After a renewal, the grant's name from now on, unless it is gone.
    pub grant: Option<String>,
    /// After a call for statistics, the least that any limit has left. If the store failed, `onError` gives it.
    pub available: u64,
    /// After a call for statistics, the same as [`Engine::standings`] gives.
    #[doc(hidden)]
    pub standings: Vec<Standing>,
    /// After a call for them, the live keys.
    pub keys: Vec<String>,
    /// After `adjust`, the permits that it has really given or the negative delta, if the store has said.
    pub given: Option<i64>,
    /// After a call for them, the live overrides.
    pub overrides: Vec<Override>,
}

#[doc(hidden)]
impl Engine {
    /// Takes the result of a call. A host tells its `store-error` listeners of an error that comes back, unless the
    /// call had timed out already or the error's kind is `UnknownMember`, which it raises as bad input.
    pub fn store_reply(
        &mut self,
        mut call: StoreCall,
        result: Result<StoreReply, StoreError>,
        now: Nanos,
    ) -> CallResult {
        let reply = match result.and_then(|reply| check_readings(&call, reply)) {
            Ok(reply) => reply,
            Err(error) => return self.take_failure(&mut call, error, now),
        };
        let link = self.link_of(call.member);
        if let Some(link) = link {
            self.note_reply(link, &call, &reply, now);
        }
        match (call.purpose, self.waiter_of(&call)) {
            #[cfg(feature = "json")]
            (_, Some((index, _))) if self.is_outdated(&call) => {
                self.take_outdated_reply(index, call, reply, now)
            }
            (_, Some((index, link))) => self.with_demands(index, |engine, demands| {
                let now = engine.resume_plan(index, demands, now);
                engine.stop_sending(index, demands);
                let sending = engine.sending(index);
                if sending.passed.is_empty() {
                    // The failure that it has waited out does not degrade this answer.
                    sending.error = None;
                }
                let within =
                    if let Action::Decide { within, .. } = call.operation.action { within } else { 0 };
                let token = reply.grant.as_deref().map(|grant| Token::Store(grant.into()));
                engine.take_decision(index, demands, (link, Some(within)), &reply, token, now);
            }),
            (Purpose::Batch(batch), _) if self.batches.get(batch).is_some() => {
                self.fill_batch(batch.index, call, reply, now);
            }
            (Purpose::Other, _) => return self.take_other_reply(link, &call, reply),
            _ => self.undo_unwanted(call, reply),
        }
        CallResult::default()
    }

    /// Says that a call's time has run out. A host counts only time in which it could have read the reply.
    pub fn store_timeout(&mut self, call: &mut StoreCall, now: Nanos) -> CallResult {
        self.take_failure(call, timeout_error(call.timeout), now)
    }
}

impl Engine {
    fn take_failure(&mut self, call: &mut StoreCall, error: StoreError, now: Nanos) -> CallResult {
        let mut heard = CallResult { error: Some(error.clone()), ..CallResult::default() };
        let Some(link) = self.link_of(call.member).filter(|_| !matches!(call.purpose, Purpose::Late { .. }))
        else {
            return heard;
        };
        self.note_failure(link, &call.operation, &error, now);
        let mut went_ahead = false;
        match (call.purpose, self.waiter_of(call)) {
            (_, Some((index, _))) => self.with_demands(index, |engine, demands| {
                engine.stop_sending(index, demands);
                let now = engine.resume_plan(index, demands, now);
                went_ahead = engine.fall_back(index, demands, link, error, now);
            }),
            (Purpose::Batch(batch), _) if self.batches.get(batch).is_some() => {
                self.end_batch(batch.index, true)
            }
            (Purpose::Other, _) => {
                // Slots that an outdated call would have released expire.
                if error.kind.can_pass() && !self.is_outdated(call) {
                    self.keep_release(link, call);
                }
                let mut keys = call.operation.keys.clone();
                if self.is_outdated(call) {
                    keys = alloc::vec![None; self.links[link].members.len()];
                }
                heard.available = self.available_without_store(link, &keys, now);
                return heard;
            }
            _ => {}
        }
        call.purpose = Purpose::Late { went_ahead };
        heard
    }

    /// The waiter that still awaits a call, and the link that it asked.
    fn waiter_of(&self, call: &StoreCall) -> Option<(u32, u32)> {
        let Purpose::Request(ticket, sent) = call.purpose else { return None };
        let sending = self.waiters.get(ticket.0)?.sending()?;
        match sending.state {
            State::Asking(link) if sending.asked_as == sent => Some((ticket.0.index, link)),
            _ => None,
        }
    }

    /// Acts on a decision of the store's, which was asked to reserve `within` some time, or else of the local copy's.
    /// `token` is set if that is a grant.
    pub(super) fn take_decision(
        &mut self,
        index: u32,
        demands: &mut [Demand],
        (link, within): (u32, Option<Nanos>),
        reply: &StoreReply,
        token: Option<Token>,
        now: Nanos,
    ) {
        let (own, rank) = (self.demands_on(link, demands), self.waiters[index].rank);
        let sending = self.sending(index);
        let (is_peek, is_impossible, is_local) = (sending.is_peek, sending.is_impossible, within.is_none());
        let within = within.unwrap_or(0);
        let readings = || own.iter().zip(reply.readings.iter().flatten());
        // A granted peek reads as if it had been charged, so its waits hold for nobody.
        let has_hints = !is_impossible && (!is_peek || token.is_none());
        for (demand, reading) in readings() {
            if has_hints && reading.reason != Some(Reason::Impossible) {
                self.note_hint(link, demand, reading, (token.is_none(), within, is_local), now);
            }
            // Turns that are reserved are no debt, and waiters would be held back for them twice.
            let used = reading.used.filter(|_| within == 0);
            self.note_reading(demand, &StoreReading { used, ..*reading }, is_local, now);
            demands
                .iter_mut()
                .filter(|it| it.limit == demand.limit)
                .for_each(|it| it.would_deny = reading.would_deny);
        }
        if is_impossible {
            return self.ask_again_if_possible(index, demands, now);
        }
        let at = self.shard_at(link, demands);
        self.links[link].note_pause(at, reply.paused, now);
        if let Some(token) = token {
            let sending = self.sending(index);
            sending.passed.push((link, Some(token).filter(|_| !is_peek)));
            let delay = reply.delay.unwrap_or(0).min(within);
            (sending.turn_at, sending.needs_spacing) = (now + delay, within > 0);
            return match !is_local && self.has_overtaken(index, &own) {
                true => self.give_way(index, demands, link, now),
                false if within > 0 => self.await_turn(index, &own),
                false => self.ask_store(index, demands, now),
            };
        }
        self.sending(index).refused_as = self.next_serial();
        self.keep_hints(index, &own);
        self.discount_grants(index, demands, now);
        self.set_reserving(index, demands, false);
        let full = readings().find(|(_, reading)| reading.reason == Some(Reason::KeysFull));
        let bottleneck = match (full, self.bottleneck_at(Stage::Refused, demands, rank, now)) {
            (Some(_), _) => self.at_gate(link, demands, Reason::KeysFull, Nanos::MAX),
            (None, Some(bottleneck)) => bottleneck,
            (None, None) => {
                // A refusal with no hint must not be answered by the same call at once.
                self.links[link].shards[at].retry_at = now + RECHECK_SLOTS[0];
                self.at_gate(link, demands, Reason::Limited, now + RECHECK_SLOTS[0])
            }
        };
        self.step_back(index, demands, bottleneck, now);
    }

    /// Lets a request whose cost seemed too large go on, if the store has told of an override that has room for it.
    pub(super) fn ask_again_if_possible(&mut self, index: u32, demands: &mut [Demand], now: Nanos) {
        match self.bottleneck(demands, self.waiters[index].rank, now) {
            Some(found) if found.reason == Reason::Impossible => self.deny_as_impossible(index, demands, now),
            bottleneck => {
                self.sending(index).is_impossible = false;
                if !self.sending(index).is_peek {
                    // A bucket with `initial` starts to fill with its first request.
                    self.touch(demands, now);
                }
                match bottleneck {
                    Some(bottleneck) => self.step_back(index, demands, bottleneck, now),
                    None if self.sending(index).is_peek => self.ask_store(index, demands, now),
                    None => self.ask_next(index, demands, now),
                }
            }
        }
    }

    pub(super) fn deny_as_impossible(&mut self, index: u32, demands: &mut [Demand], now: Nanos) {
        let bottleneck = self.bottleneck(demands, Rank::FIRST, now);
        self.finish(index, demands, Status::Denied(Reason::Impossible), bottleneck, now);
    }

    /// Hands back a grant that came when nobody wanted it. A request that went ahead keeps its rate permits.
    pub(super) fn undo_unwanted(&mut self, call: StoreCall, reply: StoreReply) {
        let (Some(grant), Action::Decide { costs: mut charged, .. }) = (reply.grant, call.operation.action)
        else {
            return;
        };
        for (cost, reading) in charged.iter_mut().zip(reply.readings.iter().flatten()) {
            *cost = if reading.would_deny { Some(0) } else { *cost };
        }
        let holds = call.definition.has_holds();
        let action = match call.purpose {
            Purpose::Late { went_ahead: true } if !holds => return,
            Purpose::Late { went_ahead: true } => Action::Release { grant, charged },
            _ => Action::Refund { grant, charged },
        };
        let operation = Operation::new(action, call.operation.keys);
        self.store_calls.push_back(StoreCall { operation, purpose: Purpose::Other, ..call });
    }

    fn take_other_reply(&mut self, link: Option<u32>, call: &StoreCall, reply: StoreReply) -> CallResult {
        if let Some(link) = link.filter(|_| !self.is_outdated(call)) {
            self.note_change(link, &call.operation, true);
        }
        let left = |(at, limit): (usize, &SharedLimit)| {
            reply.readings.get(at).copied().flatten().map_or(limit.capacity(), |reading| reading.remaining)
        };
        // A dry run speaks only where no other member does.
        let limits = call.definition.limits.iter().enumerate();
        let available = limits.map(|it| (!it.1.is_enforced, left(it))).min().map_or(0, |(_, left)| left);
        let stands = |(at, limit): (usize, &SharedLimit)| {
            let Some(reading) = reply.readings.get(at).copied().flatten() else {
                return standing(0, limit.capacity(), limit.per.map(|_| 0));
            };
            let capacity = reading.numbers.map_or(limit.capacity(), |numbers| numbers.capacity);
            let used = reading.used.unwrap_or(capacity.saturating_sub(reading.remaining));
            standing(used, reading.remaining, limit.per.map(|_| reading.reset))
        };
        let standings = match call.operation.action {
            Action::Statistics => call.definition.limits.iter().enumerate().map(stands).collect(),
            _ => Vec::new(),
        };
        let given = match call.operation.action {
            Action::Adjust { delta: delta @ ..=0 } => Some(delta),
            _ => reply.given.map(|given| given as i64),
        };
        let overrides =
            link.map(|link| self.overrides_heard(link, call, reply.overrides)).unwrap_or_default();
        CallResult {
            error: None,
            grant: reply.grant,
            available,
            standings,
            keys: reply.keys,
            given,
            overrides,
        }
    }
}

/// A store of the user's own may have got its reply wrong.
fn check_readings(call: &StoreCall, reply: StoreReply) -> Result<StoreReply, StoreError> {
    let Operation { action, keys, .. } = &call.operation;
    let is_whole = reply.readings.len() == call.definition.limits.len() && !reply.readings.contains(&None);
    let has_readings = matches!(
        action,
        Action::Decide { .. } | Action::Peek { .. } | Action::Statistics | Action::Override { .. }
    );
    let is_misread = |(at, limit): (usize, &SharedLimit)| {
        let is_new = limit.needs_numbers() || call.operation.plan(at).is_some_and(|plan| !plan.is_empty());
        let numbers = reply.readings.get(at).and_then(|reading| reading.as_ref()?.numbers);
        is_new && numbers.is_none() && keys.get(at).is_some_and(Option::is_some)
    };
    let has_wrong_period = |(reading, limit): (&Option<StoreReading>, &SharedLimit)| {
        reading.and_then(|it| it.numbers?.per).is_some_and(|per| limit.per.is_none() || per > MAX_PERIOD)
    };
    let problem = if !is_whole && !matches!(call.purpose, Purpose::Other) {
        "the store's reply lacks a reading for some limit"
    } else if has_readings && call.definition.limits.iter().enumerate().any(is_misread) {
        "the store does not support plans, overrides, calendar windows, \"blockFor\" or dry runs: its readings lack the key's numbers"
    } else if reply.readings.iter().zip(&call.definition.limits).any(has_wrong_period) {
        "the store's reply has a period that its limit cannot have"
    } else {
        return Ok(reply);
    };
    Err(StoreError::new(StoreErrorKind::Unusable, problem))
}
