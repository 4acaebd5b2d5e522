//! How a lone token bucket decides without the engine's lock.
//!
//! While nobody waits, the engine lends the bucket's state to a lane. Any call that goes to the engine
//! first takes the loan back, so each permit is in one place at a time.
//!
//! A loan keeps none of the history that a refund in full needs. So a lane opens only when a grant has
//! been dropped unsettled, and is retired for good at the first settlement.

mod keyed;
mod word;

use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::boxed::Box;

use keyed::KeyedLane;
use word::WordLane;

use super::room::Entered;
use crate::engine::{LimiterId, Member, MemberId};
use crate::keys::MAX_STORED_BYTES;
use crate::parse::same_name;
use crate::policy::{Kind, Ruling};
use crate::request::{Cost, Key, Request};
use crate::units::Nanos;

const UNOPENED: u8 = 0;
const OPEN: u8 = 1;
const RETIRED: u8 = 2;

pub(super) struct Lane {
    kind: LaneKind,
    /// It is retired, and acted on, only under the engine's lock.
    stage: AtomicU8,
    pub bucket: Option<MemberId>,
}

enum LaneKind {
    None,
    Word(Box<WordLane>),
    Keyed(Box<KeyedLane>),
}

impl Lane {
    pub fn none() -> Self {
        Self { kind: LaneKind::None, stage: AtomicU8::new(RETIRED), bucket: None }
    }

    pub fn new(kind: Kind, member: &Member) -> Self {
        // A lane charges the cost as it is given.
        let counts_requests = member.unit.as_ref().is_some_and(|unit| same_name(unit, "requests"));
        if counts_requests || !matches!(kind, Kind::TokenBucket | Kind::Gcra | Kind::LeakyBucket) {
            return Self::none();
        }
        let kind = match member.by {
            Some(_) => LaneKind::Keyed(Box::default()),
            None => LaneKind::Word(Box::default()),
        };
        Self { kind, stage: AtomicU8::new(UNOPENED), bucket: Some(member.id) }
    }

    pub fn open(&self) {
        if self.stage.load(Relaxed) == UNOPENED {
            _ = self.stage.compare_exchange(UNOPENED, OPEN, Relaxed, Relaxed);
        }
    }

    /// Decides a request, with the serial of its loan. A denial is left to the engine if it `would_wait`.
    #[inline(always)]
    pub fn decide(
        &self,
        request: &Request,
        would_wait: bool,
        clock: impl Fn() -> Nanos,
    ) -> Option<(Ruling, u64)> {
        let Cost::Permits(cost) = request.cost else { return None };
        match (&self.kind, request.key) {
            _ if self.stage.load(Relaxed) != OPEN => None,
            (LaneKind::Word(lane), Key::None) => lane.decide(cost, would_wait, clock),
            (LaneKind::Keyed(lane), key) => lane.decide(lendable(key)?, cost, would_wait, clock),
            _ => None,
        }
    }

    /// Takes back at least the loan of `key`, and with no key everything, counts included.
    pub fn take_back(&self, room: &mut Entered, limiter: LimiterId, key: Key) {
        match (&self.kind, lendable(key)) {
            (LaneKind::None, _) => {}
            (LaneKind::Word(lane), _) => lane.take_back(room, limiter),
            (LaneKind::Keyed(lane), Some(key)) if !room.engine.is_crowded(limiter) => {
                lane.take_back_key(room, limiter, key);
            }
            (LaneKind::Keyed(lane), _) => lane.take_back_all(room, limiter),
        }
    }

    /// Whether to lend after the request in hand. A key that is seen only once is not worth a loan.
    pub fn wants(&self, room: &mut Entered, limiter: LimiterId, key: Key) -> bool {
        match self.kind {
            _ if self.stage.load(Relaxed) != OPEN => false,
            LaneKind::Keyed(_) => lendable(key).is_some_and(|key| room.engine.has_key(limiter, key)),
            _ => key.is_none(),
        }
    }

    /// Borrows what was just taken back, if the engine will lend it.
    pub fn borrow(&self, room: &mut Entered, limiter: LimiterId, key: Key) {
        match (&self.kind, lendable(key)) {
            (LaneKind::Word(lane), _) => lane.borrow(room, limiter),
            (LaneKind::Keyed(lane), Some(key)) => lane.borrow(room, limiter, key),
            _ => {}
        }
    }

    /// Takes everything back for good.
    pub fn retire(&self, room: &mut Entered, limiter: LimiterId) {
        self.stage.store(RETIRED, Relaxed);
        self.take_back(room, limiter, Key::None);
    }
}

/// The key, if it is given in its stored form.
#[inline]
fn lendable(key: Key<'_>) -> Option<&str> {
    match key {
        Key::One(key) if key.len() <= MAX_STORED_BYTES => Some(key),
        _ => None,
    }
}
