//! Partitions, and a caller's own limiters.

use paceline::{LimiterId, MemberId, MemberKind, Notice, Reading, Reason, Reply, Step};
use wasm_bindgen::prelude::*;

use crate::Engine;
use crate::convert::{self, JsResult, nanos, tag};
use crate::frame::{CostCode, KeyCode, frame};
use crate::requests::ticket;

/// What `nextStep` gives beside a member's tag. `src/compose/own-request.ts` has the same.
const CANCEL_ASK: f64 = -1.0;
const HAND_BACK: f64 = -2.0;
const WAIT: f64 = -3.0;
const DONE: f64 = -4.0;

#[wasm_bindgen]
impl Engine {
    pub fn partitioned(&mut self, options: JsValue) -> JsResult<u64> {
        Ok(self.core.partitioned(convert::options(options))?.to_bits())
    }

    pub fn outside(&mut self) -> JsResult<u64> {
        Ok(self.core.outside(paceline::Options::new())?.to_bits())
    }

    /// The key is in the frame. Returns the partition, if a limiter is given for it.
    pub fn supply(&mut self, table: u64, key: KeyCode, limiter: Option<u64>) -> JsResult<Option<u64>> {
        let (table, key) = (MemberId::from_bits(table), frame().plain_key(key).flatten().unwrap_or_default());
        let Some(limiter) = limiter else {
            self.core.supply_key(table, key);
            return Ok(None);
        };
        Ok(Some(self.core.supply_partition(table, key, LimiterId::from_bits(limiter))?.to_bits()))
    }

    #[wasm_bindgen(js_name = restorePartition)]
    pub fn restore_partition(&mut self, table: u64, key: KeyCode, limiter: u64, now: f64) -> JsResult<u64> {
        let (table, key) = (MemberId::from_bits(table), frame().plain_key(key).flatten().unwrap_or_default());
        Ok(self.core.restore_partition(table, key, LimiterId::from_bits(limiter), nanos(now))?.to_bits())
    }

    #[wasm_bindgen(js_name = isTablePaused)]
    pub fn is_table_paused(&self, limiter: u64, now: f64) -> JsResult<bool> {
        Ok(self.core.is_table_paused(LimiterId::from_bits(limiter), nanos(now))?)
    }

    pub fn reclaim(&mut self, now: f64) {
        self.core.reclaim(nanos(now));
    }

    #[wasm_bindgen(js_name = clearSupplies)]
    pub fn clear_supplies(&mut self) {
        self.core.clear_supplies();
    }

    /// Its tag, or −1.
    pub fn partition(&self, limiter: u64, key: KeyCode) -> JsResult<f64> {
        let key = frame().plain_key(key).flatten().unwrap_or_default();
        Ok(self.core.partition(LimiterId::from_bits(limiter), key)?.map_or(-1.0, |id| tag(id.to_bits())))
    }

    #[wasm_bindgen(js_name = deletePartition)]
    pub fn delete_partition(&mut self, limiter: u64, key: KeyCode, now: f64) -> JsResult<bool> {
        let key = frame().plain_key(key).flatten().unwrap_or_default();
        Ok(self.core.delete_partition(LimiterId::from_bits(limiter), key, nanos(now))?)
    }

    #[wasm_bindgen(js_name = pinPartition)]
    pub fn pin_partition(&mut self, partition: u64, is_pinned: bool) {
        self.core.pin_partition(LimiterId::from_bits(partition), is_pinned);
    }

    /// Lists their tags in the frame, and returns how many there are. Given the time, it puts back dropped ones.
    #[wasm_bindgen(js_name = partitionsMet)]
    pub fn partitions_met(&mut self, limiter: u64, key: KeyCode, revive_at: Option<f64>) -> JsResult<usize> {
        let limiter = LimiterId::from_bits(limiter);
        let partitions = frame().with_key(key, |key| match revive_at {
            Some(now) => self.core.revive_partitions(limiter, key, nanos(now)),
            None => self.core.partitions_met(limiter, key),
        })?;
        Ok(frame().put_list(partitions.iter().map(|id| tag(id.to_bits()))))
    }

    #[wasm_bindgen(js_name = isFresh)]
    pub fn is_fresh(&self, limiter: u64, now: f64) -> JsResult<bool> {
        Ok(self.core.is_fresh(LimiterId::from_bits(limiter), nanos(now))?)
    }

    #[wasm_bindgen(js_name = checkCostThrough)]
    pub fn check_cost_through(&self, limiter: u64, partitions: &[u64], real: CostCode) -> JsResult<()> {
        let partitions: Vec<LimiterId> = partitions.iter().copied().map(LimiterId::from_bits).collect();
        let limiter = LimiterId::from_bits(limiter);
        Ok(frame().with_real_cost(real, |real| self.core.check_cost_through(limiter, &partitions, real))?)
    }

    /// Their tags.
    #[wasm_bindgen(js_name = outsideMembers)]
    pub fn outside_members(&self, limiter: u64, key: KeyCode) -> JsResult<js_sys::Array> {
        let members =
            frame().with_key(key, |key| self.core.outside_members(LimiterId::from_bits(limiter), key))?;
        Ok(members.into_iter().map(|id| JsValue::from(tag(id.to_bits()))).collect())
    }

    /// Lists the last answer's route in the frame: the tag of the outside member that speaks for it, or −1; how
    /// many partitions it has; their tags; and those of its built-in members. Returns the length of that.
    #[wasm_bindgen(js_name = putRoute)]
    pub fn put_route(&self) -> usize {
        let (answer, frame) = (self.core.answer(), frame());
        let is_outside = |id: &&MemberId| self.core.kind_of(**id) == Some(MemberKind::Outside);
        let decisive = answer.refused_by.as_ref().or(answer.members.get(answer.decisive).filter(is_outside));
        if decisive.is_some() {
            frame.make_first_reading_decisive();
        }
        let head = [decisive.map_or(-1.0, |id| tag(id.to_bits())), answer.partitions.len() as f64];
        let partitions = answer.partitions.iter().map(|id| id.to_bits());
        let members = answer.members.iter().filter(|id| !is_outside(id)).map(|id| id.to_bits());
        frame.put_list(head.into_iter().chain(partitions.chain(members).map(tag)))
    }

    #[wasm_bindgen(js_name = hasSteps)]
    pub fn has_steps(&self, index: u32, generation: u32) -> bool {
        self.core.has_steps(ticket(index, generation))
    }

    /// The tag of the member to ask, or another step.
    #[wasm_bindgen(js_name = nextStep)]
    pub fn next_step(&mut self, index: u32, generation: u32) -> f64 {
        match self.core.next_step(ticket(index, generation)) {
            Step::Ask(member) => tag(member.to_bits()),
            Step::CancelAsk => CANCEL_ASK,
            Step::HandBack => HAND_BACK,
            Step::Wait => WAIT,
            Step::Done => DONE,
        }
    }

    /// Ends a ticket that is done, and returns the code of its answer.
    #[wasm_bindgen(js_name = takeAnswer)]
    pub fn take_answer(&mut self, index: u32, generation: u32) -> Option<i32> {
        self.core.take_answer(ticket(index, generation)).map(|answer| frame().put_answer(answer))
    }

    /// `code` is as in an answer. Only what the core acts on is passed: JavaScript has the member's own lease.
    pub fn reply(&mut self, index: u32, generation: u32, code: usize, remaining: f64, now: f64) {
        let reason = code.checked_sub(1).and_then(|at| Reason::ALL.get(at));
        let mut reply = reason.map_or(Reply::granted(), |&reason| Reply::refused(reason, None));
        if remaining.is_finite() {
            reply = reply.with_reading(Reading::new(0, remaining as u64, None));
        }
        self.core.reply(ticket(index, generation), reply, nanos(now));
    }

    #[wasm_bindgen(js_name = noteBlocked)]
    pub fn note_blocked(&mut self, index: u32, generation: u32, now: f64) {
        self.core.note_blocked(ticket(index, generation), nanos(now));
    }

    /// The tag of a partition that was dropped; −1 − that of a limiter that may be idle; or NaN.
    #[wasm_bindgen(js_name = nextNotice)]
    pub fn next_notice(&mut self) -> f64 {
        self.core.next_notice().map_or(f64::NAN, |notice| match notice {
            Notice::Dropped(partition) => tag(partition.to_bits()),
            Notice::MayBeIdle(limiter) => -1.0 - tag(limiter.to_bits()),
        })
    }
}
