//! Takes a ticket to its answer: it waits, and asks own members when the engine says so.

use core::mem;
use core::pin::Pin;
use core::task::{Context, Poll};
use std::boxed::Box;
use std::sync::Arc;
use std::vec::Vec;

use super::decision::{Act, Decision, act_on_all};
use super::lease::Lease;
use super::limiter::Shared;
use super::own::{OwnLimiter, has_permits};
use crate::answer::Answer;
use crate::engine::{Mode, Step, TicketId};
use crate::error::Result;
use crate::request::Request;
use crate::units::Nanos;

/// A call to an own member.
type Ask<'a> = Pin<Box<dyn Future<Output = Result<Lease<'static>>> + Send + 'a>>;

/// Dropping it gives up its place, and hands back all that it had taken.
pub(super) struct Waiter<'a> {
    limiter: &'a Shared,
    /// Until it is collected.
    ticket: Option<TicketId>,
    request: Request<'a>,
    mode: Mode,
    since: Nanos,
    ask: Option<Ask<'a>>,
    own_leases: Vec<Lease<'static>>,
}

impl<'a> Waiter<'a> {
    pub fn new(
        limiter: &'a Shared,
        ticket: TicketId,
        request: Request<'a>,
        mode: Mode,
        since: Nanos,
    ) -> Self {
        Self { limiter, ticket: Some(ticket), request, mode, since, ask: None, own_leases: Vec::new() }
    }

    pub async fn finish(mut self) -> Result<Box<Decision>> {
        let mut decision = core::future::poll_fn(|context| self.poll(context)).await?;
        if decision.answer.is_granted() {
            decision.own_leases = mem::take(&mut self.own_leases);
        }
        Ok(decision)
    }

    fn poll(&mut self, context: &mut Context) -> Poll<Result<Box<Decision>>> {
        let ticket = self.ticket.expect("not polled once ready");
        let mut reply = None;
        loop {
            let mut locked = self.limiter.driver().lock_as_waiter();
            let (backend, now) = locked.at_now();
            if let Some(reply) = reply.take() {
                backend.reply(ticket, &reply, now);
            }
            match backend.next_step(ticket) {
                Step::Done => {
                    self.ticket = None;
                    let decision = backend.collect(ticket, now).map(|it| self.limiter.named(&mut locked, it));
                    let waker = locked.wakers.remove(&ticket);
                    drop((locked, waker));
                    return Poll::Ready(decision);
                }
                Step::Wait => {
                    backend.send_for(ticket, now);
                    let earlier = locked.wakers.insert(ticket, context.waker().clone());
                    drop((locked, earlier));
                    reply = Some(core::task::ready!(self.poll_ask(context))?);
                }
                Step::Ask(member) => {
                    let member = locked.own_limiter(member);
                    drop(locked);
                    self.start_ask(member.clone(), now);
                    match self.poll_ask(context)? {
                        Poll::Ready(answer) => reply = Some(answer),
                        Poll::Pending if has_permits(&*member, &self.request)? => {}
                        Poll::Pending => {
                            let mut locked = self.limiter.driver().lock();
                            let (backend, now) = locked.at_now();
                            backend.note_blocked(ticket, now);
                        }
                    }
                }
                Step::CancelAsk => {
                    drop(locked);
                    self.ask = None;
                }
                Step::HandBack => {
                    drop(locked);
                    self.hand_back();
                }
            }
        }
    }

    fn start_ask(&mut self, member: Arc<dyn OwnLimiter>, now: Nanos) {
        let timeout =
            self.request.timeout.map(|timeout| timeout.saturating_sub(now.saturating_sub(self.since)));
        let (request, mode) = (Request { timeout, plan: None, ..self.request }, self.mode);
        self.ask = Some(Box::pin(async move {
            match mode {
                Mode::Acquire => member.acquire(&request).await.map(Lease::into_owned),
                _ => member.attempt(&request).map(Lease::into_owned),
            }
        }));
    }

    fn poll_ask(&mut self, context: &mut Context) -> Poll<Result<Answer>> {
        let Some(ask) = &mut self.ask else { return Poll::Pending };
        let lease = core::task::ready!(ask.as_mut().poll(context));
        self.ask = None;
        let lease = lease?;
        let answer = lease.answer().into_owned();
        if lease.is_granted() {
            self.own_leases.push(lease);
        }
        Poll::Ready(Ok(answer))
    }

    fn hand_back(&mut self) {
        _ = act_on_all(&mem::take(&mut self.own_leases), Act::Refund, || Ok(()));
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let (ask, own_leases) = (self.ask.take(), mem::take(&mut self.own_leases));
        // Own leases first, so that whoever is next in the queue finds them back.
        _ = act_on_all(&own_leases, Act::Refund, || {
            if let Some(ticket) = self.ticket {
                let mut locked = self.limiter.driver().lock_as_waiter();
                let (backend, now) = locked.at_now();
                backend.cancel(ticket, now);
                let waker = locked.wakers.remove(&ticket);
                drop((locked, waker));
            }
            drop(ask);
            Ok(())
        });
    }
}
