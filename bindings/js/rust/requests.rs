//! What runs per request: deciding, waiting, and the acts of a lease. Nothing here allocates.

use paceline::{Cost, Error, ErrorKind, Key, LimiterId, MemberId, Mode, Outcome, Request, Result, TicketId};
use wasm_bindgen::prelude::*;

use crate::Engine;
use crate::convert::{JsResult, Thrown, millis, nanos, plain_nanos};
use crate::frame::{self, CostCode, KeyCode, frame};
use crate::plans::{self, PlanCode};

/// Results beside the codes of `Frame::put_answer`.
const QUIET: i32 = 60;
const HAS_STEPS: i32 = 61;
const WAITING: i32 = 62;
const NOTHING: i32 = 63;
/// Added to a result when waiters or events need attention.
const NEEDS_POLL: i32 = 64;

#[wasm_bindgen]
#[derive(Clone, Copy)]
pub enum Act {
    None,
    Refund,
    Success,
    Failure,
    Throttled,
}

/// `decide` for a bare cost and at most one key. `NOTHING` means that `decide` must be called. It takes the engine's
/// `address`, since a method's borrow checks would be a tenth of its time.
///
/// # Safety
///
/// The engine must be alive, and none of its methods running.
#[wasm_bindgen(js_name = decidePlain)]
pub unsafe fn decide_plain(
    engine: *mut Engine,
    limiter: u64,
    mode: u32,
    cost: u32,
    key: KeyCode,
    now: f64,
) -> i32 {
    // SAFETY: the caller's promise.
    let (core, frame) = (unsafe { &mut (*engine).core }, frame());
    let Some(key) = frame.plain_key(key) else { return NOTHING };
    let Some(now) = plain_nanos(now) else { return NOTHING };
    match core.decide_plain(LimiterId::from_bits(limiter), cost.into(), key, self::mode(mode), now) {
        Some(answer) => frame.put_plain_answer(answer),
        None => NOTHING,
    }
}

/// The same, for a request with a plan.
///
/// # Safety
///
/// As for `decide_plain`.
#[wasm_bindgen(js_name = decidePlanned)]
pub unsafe fn decide_planned(
    engine: *mut Engine,
    limiter: u64,
    mode: u32,
    cost: u32,
    key: KeyCode,
    plan: PlanCode,
    now: f64,
) -> i32 {
    // SAFETY: the caller's promise.
    let (core, frame, limiter) = (unsafe { &mut (*engine).core }, frame(), LimiterId::from_bits(limiter));
    let Some(key) = frame.plain_key(key) else { return NOTHING };
    let Some(now) = plain_nanos(now) else { return NOTHING };
    match core.decide_planned(limiter, cost.into(), key, plans::plan(plan), self::mode(mode), now) {
        Some(answer) => frame.put_plain_answer(answer),
        None => NOTHING,
    }
}

/// The same, for a chain's grant.
///
/// # Safety
///
/// As for `decide_plain`.
#[wasm_bindgen(js_name = decideChain)]
pub unsafe fn decide_chain(
    engine: *mut Engine,
    limiter: u64,
    mode: u32,
    cost: u32,
    key: KeyCode,
    plan: PlanCode,
    now: f64,
) -> i32 {
    // SAFETY: the caller's promise.
    let (core, frame) = (unsafe { &mut (*engine).core }, frame());
    let Some(key) = frame.plain_key(key) else { return NOTHING };
    let Some(now) = plain_nanos(now) else { return NOTHING };
    let mut request = Request::new();
    (request.cost, request.plan) = (Cost::Permits(cost.into()), plans::plan(plan));
    request.key = if let Some(key) = key { Key::One(key) } else { Key::None };
    match core.decide_chain(LimiterId::from_bits(limiter), &request, self::mode(mode), now) {
        Some(answer) => frame.put_answer(answer),
        None => NOTHING,
    }
}

#[wasm_bindgen]
impl Engine {
    /// It does not change while the engine lives.
    pub fn address(&mut self) -> *mut Engine {
        self
    }

    /// `NOTHING` means that there is an error to take.
    #[expect(clippy::too_many_arguments, reason = "numbers cross the boundary fastest as arguments")]
    pub fn decide(
        &mut self,
        limiter: u64,
        mode: u32,
        cost: CostCode,
        key: KeyCode,
        plan: PlanCode,
        priority: i32,
        timeout: f64,
        now: f64,
    ) -> i32 {
        if now.is_nan() {
            self.error = Some(Error::new(
                ErrorKind::InvalidRequest,
                "the clock's now() must give a number of milliseconds",
            ));
            return NOTHING;
        }
        let (limiter, now) = (LimiterId::from_bits(limiter), nanos(now));
        let mode = self::mode(mode);
        let decided = frame().with_request(cost, key, |mut request| {
            (request.priority, request.timeout) = (priority, frame::timeout(timeout));
            request.plan = plans::plan(plan);
            match self.core.decide(limiter, &request, mode, now) {
                Err(error) if error.zone_need().is_some() => self.decide_zoned(limiter, &request, mode, now),
                decided => decided,
            }
        });
        let code = match decided {
            Ok(None) => frame().put_answer(self.core.answer()),
            Ok(Some(ticket)) => {
                frame().put_ticket(ticket);
                WAITING
            }
            Err(error) => {
                self.error = Some(error);
                NOTHING
            }
        };
        code | self.poll_flag(now)
    }

    #[wasm_bindgen(js_name = takeError)]
    pub fn take_error(&mut self) -> JsValue {
        self.error.take().map(Thrown::from).map_or(JsValue::UNDEFINED, JsValue::from)
    }

    /// Serves waiters, and puts the next ticket that needs attention in the frame, with its answer unless it `HAS_STEPS`.
    /// If there is none, `QUIET` means that nothing else needs attention either, and the frame has the next deadline.
    pub fn collect(&mut self, now: f64) -> i32 {
        let (ticket, frame) = (self.core.poll(nanos(now)), frame());
        let Some(ticket) = ticket else {
            frame.put_deadline(self.next_deadline());
            return if self.has_news() { NOTHING } else { QUIET };
        };
        frame.put_ticket(ticket);
        if self.core.has_steps(ticket) {
            return HAS_STEPS;
        }
        self.core.take_answer(ticket).map_or(NOTHING, |answer| frame.put_answer(answer))
    }

    pub fn withdraw(&mut self, index: u32, generation: u32, now: f64) -> i32 {
        self.core
            .withdraw(ticket(index, generation), nanos(now))
            .map_or(NOTHING, |answer| frame().put_answer(answer))
    }

    /// Infinity if no timer is needed.
    #[wasm_bindgen(js_name = nextDeadline)]
    pub fn next_deadline(&self) -> f64 {
        self.core.next_deadline().map_or(f64::INFINITY, millis)
    }

    /// Acts on one member's share of a grant, and then releases it if asked to.
    #[expect(clippy::too_many_arguments, reason = "numbers cross the boundary fastest as arguments")]
    pub fn act(
        &mut self,
        act: Act,
        releases: bool,
        member: u64,
        grant: f64,
        cost: CostCode,
        key: KeyCode,
        now: f64,
    ) -> i32 {
        let (core, grant, now) = (&mut self.core, grant as u64, nanos(now));
        frame().with_request(cost, key, |request| {
            let Some(share) = core.share(MemberId::from_bits(member), &request) else { return };
            match act {
                Act::None => {}
                Act::Refund => core.refund_share(&share, grant, now),
                Act::Success => core.report_share(&share, grant, Outcome::Success, now),
                Act::Failure => core.report_share(&share, grant, Outcome::Failure, now),
                Act::Throttled => core.report_share(&share, grant, Outcome::Throttled, now),
            }
            if releases {
                core.release_share(&share, grant, now);
            }
        });
        self.poll_flag(now)
    }

    #[wasm_bindgen(js_name = checkCost)]
    pub fn check_cost(&self, limiter: u64, real: CostCode) -> JsResult<()> {
        Ok(frame().with_real_cost(real, |real| self.core.check_cost(LimiterId::from_bits(limiter), real))?)
    }

    /// Returns whether the cost has a part for this member. `limit` is that of its reading at the grant.
    #[expect(clippy::too_many_arguments, reason = "numbers cross the boundary fastest as arguments")]
    pub fn settle(
        &mut self,
        member: u64,
        grant: f64,
        cost: CostCode,
        key: KeyCode,
        real: CostCode,
        limit: f64,
        now: f64,
    ) -> bool {
        let frame = frame();
        frame.with_request(cost, key, |request| {
            let Some(share) = self.core.share(MemberId::from_bits(member), &request) else { return false };
            let share = share.granted_under(limit as u64);
            frame.with_real_cost(real, |real| self.core.settle_share(&share, grant as u64, real, nanos(now)))
        })
    }
}

pub fn ticket(index: u32, generation: u32) -> TicketId {
    TicketId::from_bits(u64::from(generation) << 32 | u64::from(index))
}

#[inline(always)]
fn mode(code: u32) -> Mode {
    match code {
        0 => Mode::Peek,
        1 => Mode::Attempt,
        _ => Mode::Acquire,
    }
}

impl Engine {
    #[cold]
    fn decide_zoned(
        &mut self,
        limiter: LimiterId,
        request: &Request,
        mode: Mode,
        now: u64,
    ) -> Result<Option<TicketId>> {
        self.zoned(&mut |core| core.decide(limiter, request, mode, now))
    }

    #[inline(always)]
    fn poll_flag(&self, now: u64) -> i32 {
        if self.core.needs_poll(now) || self.has_news() { NEEDS_POLL } else { 0 }
    }

    #[inline(always)]
    fn has_news(&self) -> bool {
        self.core.has_events() || self.core.has_notices() || self.core.has_store_calls()
    }
}
