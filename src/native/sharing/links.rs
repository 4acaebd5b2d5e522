//! A runtime's ties to stores: the calls that are on their way, and the leases that hold something there.

use core::mem;
use core::task::Waker;
use core::time::Duration;
use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::vec::Vec;

use super::failures::{Failures, Reports};
use super::reply_wait::ReplyWaits;
use super::store::Workers;
use super::worker::Job;
use crate::engine::{CallResult, Engine, Lease, LimiterId, MemberId, StoreCall};
use crate::error::Result;
use crate::native::Map;
use crate::native::driver::Driver;
use crate::store::{SharedDefinition, StoreReply};
use crate::store_error::StoreError;
use crate::units::Nanos;

/// A timeout passes in steps, each counted from the end of the last, so a process that is stopped loses only one.
const TIMEOUT_STEPS: u64 = 4;

#[derive(Default)]
pub struct Links {
    links: Map<MemberId, Link>,
    sent: Map<u64, Sent>,
    last_call: u64,
    /// By serial.
    leases: Map<u64, Held>,
    timers: BTreeSet<(Nanos, Timer)>,
    /// No later than the first timer. It stays when that is cancelled, since moving the clock's timer costs more.
    check_at: Option<Nanos>,
    pub(super) reply_waits: ReplyWaits,
    reports: Reports,
    has_output: bool,
}

pub(super) struct Link {
    /// Keeps the engine's side for the leases that act after the limiter is closed.
    pub alias: LimiterId,
    pub workers: Arc<Workers>,
    pub driver: Weak<Driver>,
    pub failures: Failures,
    /// Its limiter's handle, its held leases and its calls.
    pub users: usize,
}

struct Sent {
    call: StoreCall,
    place: u64,
    /// The end of the step in hand and the time left after that, until it has timed out.
    timer: Option<(Nanos, Nanos)>,
    reply_waits: Vec<u64>,
}

struct Held {
    lease: Lease,
    renew_at: Option<Nanos>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Call(u64),
    Renewal(u64),
}

impl Links {
    #[inline]
    pub(in crate::native) fn has_output(&self) -> bool {
        self.has_output
    }

    /// Gives what is to be done after the lock, and returns when to call [`fire_timers`](Self::fire_timers).
    pub(in crate::native) fn take_output(
        &mut self,
        woken: &mut Vec<Waker>,
        reports: &mut Reports,
    ) -> Option<Nanos> {
        woken.append(&mut self.reply_waits.woken);
        (*reports, self.has_output) = (mem::take(&mut self.reports), false);
        self.check_at
    }

    pub(super) fn add(&mut self, member: MemberId, link: Link) {
        self.links.insert(member, link);
    }

    pub(super) fn failures(&mut self, member: MemberId) -> &mut Failures {
        &mut self.link(member).failures
    }

    /// Has the store of a limiter, if that is a shared one, check the definition that a change would give it.
    pub(in crate::native) fn check(
        &self,
        engine: &mut Engine,
        limiter: LimiterId,
        changed: impl FnOnce(&mut Engine) -> Result<SharedDefinition>,
    ) -> Result<()> {
        match engine.store_member(limiter).ok().and_then(|member| self.links.get(&member)) {
            Some(link) => (link.workers.check)(&changed(engine)?),
            None => Ok(()),
        }
    }

    /// Ends one use of a link, and the link with the last.
    pub(in crate::native) fn let_go(&mut self, engine: &mut Engine, member: MemberId, now: Nanos) {
        if self.link(member).users == 1 {
            // That may give batches back, which is a use again.
            engine.close(self.link(member).alias, now);
            self.send_all(engine, &[], now);
        }
        self.link(member).users -= 1;
        if self.link(member).users == 0 {
            self.links.remove(&member);
        }
    }

    /// Sends the calls that are no ticket's. Each of `reply_waits` then waits for them too.
    pub(in crate::native) fn send_all(&mut self, engine: &mut Engine, reply_waits: &[u64], now: Nanos) {
        while let Some(call) = engine.next_store_call() {
            self.send(call, reply_waits, now);
        }
    }

    pub(in crate::native) fn send(&mut self, call: StoreCall, reply_waits: &[u64], now: Nanos) {
        let Some(link) = self.links.get_mut(&call.member) else { return };
        let Some(driver) = link.driver.upgrade() else { return };
        link.users += 1;
        self.last_call += 1;
        let (number, timeout) = (self.last_call, call.timeout);
        let place = link.workers.worker_for(&call.definition, &call.operation).submit(Job {
            sender: (driver, number),
            definition: call.definition.clone(),
            operation: call.operation.clone(),
            timeout: Duration::from_nanos(timeout),
        });
        reply_waits.iter().for_each(|&reply_wait| self.reply_waits.expect(reply_wait));
        self.sent.insert(number, Sent { call, place, timer: None, reply_waits: reply_waits.into() });
        self.start_step(number, timeout, now);
    }

    /// Has a caller wait for all of a link's calls that are on their way.
    pub(super) fn follow_all(&mut self, member: MemberId, reply_wait: u64) {
        for sent in self.sent.values_mut().filter(|sent| sent.call.member == member && sent.timer.is_some()) {
            sent.reply_waits.push(reply_wait);
            self.reply_waits.expect(reply_wait);
        }
    }

    pub(in crate::native) fn reply(
        &mut self,
        engine: &mut Engine,
        number: u64,
        result: Result<StoreReply, StoreError>,
        now: Nanos,
    ) {
        let Some(Sent { call, timer, reply_waits, .. }) = self.sent.remove(&number) else { return };
        let member = call.member;
        let heard = engine.store_reply(call, result, now);
        self.send_all(engine, &reply_waits, now);
        if let Some((at, _)) = timer {
            self.timers.remove(&(at, Timer::Call(number)));
            self.hear(member, &reply_waits, &heard);
        }
        self.let_go(engine, member, now);
    }

    /// Keeps a lease that holds something, and renews it until it is released. Returns its serial.
    pub(in crate::native) fn hold(&mut self, engine: &Engine, lease: Lease, now: Nanos) -> u64 {
        members_of(&lease).for_each(|member| self.link(member).users += 1);
        let serial = lease.serial;
        self.leases.insert(serial, Held { lease, renew_at: None });
        self.schedule_renewal(engine, serial, now);
        serial
    }

    pub(in crate::native) fn held(&mut self, serial: u64) -> Option<&mut Lease> {
        self.leases.get_mut(&serial).map(|held| &mut held.lease)
    }

    /// Forgets a lease that has been discarded.
    pub(in crate::native) fn forget(&mut self, engine: &mut Engine, serial: u64, now: Nanos) {
        let Some(Held { lease, renew_at }) = self.leases.remove(&serial) else { return };
        renew_at.map(|at| self.timers.remove(&(at, Timer::Renewal(serial))));
        members_of(&lease).for_each(|member| self.let_go(engine, member, now));
    }

    pub(in crate::native) fn fire_timers(&mut self, engine: &mut Engine, now: Nanos) {
        if self.check_at.is_none_or(|at| at > now) {
            return;
        }
        while let Some(&(at, timer)) = self.timers.first().filter(|&&(at, _)| at <= now) {
            self.timers.remove(&(at, timer));
            match timer {
                Timer::Call(number) => self.end_step(engine, number, now),
                Timer::Renewal(serial) => {
                    self.leases[&serial].lease.keep_alive(engine, now);
                    self.schedule_renewal(engine, serial, now);
                }
            }
        }
        self.check_at = self.timers.first().map(|&(at, _)| at);
    }

    fn start_step(&mut self, number: u64, left: Nanos, now: Nanos) {
        let Some(sent) = self.sent.get_mut(&number) else { return };
        let step = sent.call.timeout.div_ceil(TIMEOUT_STEPS).min(left);
        sent.timer = Some((now + step, left - step));
        self.set_timer(now + step, Timer::Call(number));
    }

    fn end_step(&mut self, engine: &mut Engine, number: u64, now: Nanos) {
        let Some(Sent { call, place, timer, reply_waits }) = self.sent.get_mut(&number) else { return };
        if let Some((_, left @ 1..)) = timer.take() {
            return self.start_step(number, left, now);
        }
        let (member, reply_waits, heard) =
            (call.member, mem::take(reply_waits), engine.store_timeout(call, now));
        let is_withdrawn =
            self.links[&member].workers.worker_for(&call.definition, &call.operation).withdraw(*place);
        self.hear(member, &reply_waits, &heard);
        if is_withdrawn {
            self.sent.remove(&number);
            self.let_go(engine, member, now);
        }
    }

    fn schedule_renewal(&mut self, engine: &Engine, serial: u64, now: Nanos) {
        let Some(Held { lease, renew_at }) = self.leases.get_mut(&serial) else { return };
        let interval = members_of(lease).filter_map(|member| engine.renewal_interval(member)).min();
        *renew_at = interval.filter(|_| !lease.is_released()).map(|interval| now + interval);
        if let Some(at) = *renew_at {
            self.set_timer(at, Timer::Renewal(serial));
        }
    }

    fn set_timer(&mut self, at: Nanos, timer: Timer) {
        self.timers.insert((at, timer));
        if self.check_at.is_none_or(|check_at| at < check_at) {
            (self.check_at, self.has_output) = (Some(at), true);
        }
    }

    fn hear(&mut self, member: MemberId, reply_waits: &[u64], heard: &CallResult) {
        if let (Some(error), Some(link)) = (&heard.error, self.links.get_mut(&member)) {
            link.failures.report(error, &mut self.reports);
        }
        reply_waits.iter().for_each(|&reply_wait| self.reply_waits.hear(reply_wait, heard));
        self.has_output |= heard.error.is_some() || !reply_waits.is_empty();
    }

    fn link(&mut self, member: MemberId) -> &mut Link {
        self.links.get_mut(&member).expect("a link lasts while it is used")
    }
}

fn members_of(lease: &Lease) -> impl Iterator<Item = MemberId> {
    lease.store.iter().flat_map(|outcome| &outcome.grants).map(|grant| grant.member)
}
