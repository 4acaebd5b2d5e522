//! What a shared limiter of one member answers without its store: a remembered denial, or a grant from a batch.
//! It gives the answer that the full path would, where there is no waiter, pause or listener.

use crate::answer::{Reason, Status};
use crate::engine::{Engine, LimiterId, Mode};
use crate::keys::ABSENT;
use crate::policy::{Cause, Policy, Stored};
use crate::request::{Cost, Key, Request};
use crate::units::Nanos;

impl Engine {
    #[inline(never)]
    pub(in crate::engine) fn decide_shared_quickly(
        &mut self,
        limiter: LimiterId,
        request: &Request,
        mode: Mode,
        now: Nanos,
    ) -> Option<()> {
        let chain = self.chains.get(limiter.0).filter(|chain| !chain.is_stored_member)?;
        let (&[member, gate], Cost::Permits(cost)) = (&chain.limits[..], request.cost) else { return None };
        let (gate, limit) = (self.limits.live(gate), self.limits.live(member));
        let link = self.links.live(gate.link?);
        let row = match (request.key, limit.is_keyed()) {
            (Key::None, false) => 0,
            (Key::One(key), true) => limit.keys.find_inline(key),
            _ => return None,
        };
        let has_plan = request.plan.is_some() || limit.known(row).is_some_and(|known| known.plan.is_some());
        let is_plain =
            row != ABSENT && !has_plan && (1..=limit.profile.capacity).contains(&cost) && limit.latest <= now;
        if !is_plain || link.any_paused_until > now || !gate.is_unopposed(now) || !limit.is_unopposed(now) {
            return None;
        }
        let (batching, limit) = (link.options.batching, self.limits.live_mut(member));
        let cost = limit.bare_cost(cost);
        let (stored, known) = limit.meter.as_policy::<Stored>(row)?;
        let Some(hint) = known.hint else {
            let outcome = self.batches.live_mut(known.batch?).take_alone(cost, now)?;
            known.note_batch_use(cost);
            known.count_request(batching?.keep, now);
            let usage = stored.usage(known, now, 0);
            self.serial += 1;
            self.answer.begin(Status::Granted, None);
            (self.answer.serial, self.answer.store) = (self.serial, Some(outcome));
            self.answer.readings.push(limit.reading(usage, now));
            limit.count_grant(0, 0, now);
            return Some(());
        };
        let is_remembered = hint.is_refusal && hint.cause == Cause::Rate && now < hint.trusted_until;
        if mode != Mode::Attempt || !is_remembered || cost != hint.cost || known.answer.is_none() {
            return None;
        }
        let usage = stored.usage(known, now, 0);
        self.answer.begin(Status::Denied(Reason::Limited), Some(hint.until - now));
        self.answer.readings.push(limit.reading(usage, now));
        limit.counts.failed += 1;
        Some(())
    }
}
