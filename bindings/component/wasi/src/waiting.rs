//! Turns the engine's tickets and deadline into futures.
//!
//! A component runs only while one of its calls does, so there is no task to keep the timer. One of the
//! sleeping calls keeps it for all, and hands it on when it ends.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::iter;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use paceline::{Nanos, TicketId};

use crate::host::monotonic_now;
use crate::shared::clock::host_instant;
use crate::shared::instance::{engine, engine_now};
use crate::wasi::clocks::monotonic_clock::wait_for;

/// The monotonic clock may stand still while the machine sleeps, so the wall clock is read this often.
const LONGEST_SLEEP: Nanos = 1_000_000_000;

/// A ticket, and a number that tells apart the calls that wait for it.
type SleeperId = (TicketId, u64);

#[derive(Default)]
struct Sleepers {
    wakers: BTreeMap<SleeperId, Waker>,
    last_number: u64,
    /// Tickets that the engine has named since their holder last looked.
    changed: BTreeSet<TicketId>,
    timekeeper: Option<SleeperId>,
    /// When the timekeeper's timer fires, on the monotonic clock.
    timer_due: Option<Nanos>,
}

thread_local! {
    static SLEEPERS: RefCell<Sleepers> = RefCell::default();
}

/// Makes a call that may concern waiters, and then serves them.
pub fn serving<T>(call: impl FnOnce() -> T) -> T {
    let result = call();
    // The notices are of partitions, for which nothing is kept here.
    engine(|engine| iter::from_fn(|| engine.next_notice()).for_each(drop));
    if deadline().is_some() {
        serve();
    }
    result
}

/// Notes that a ticket's holder is up to date, or gone.
pub fn mark_seen(ticket: TicketId) {
    SLEEPERS.with_borrow_mut(|sleepers| sleepers.changed.remove(&ticket));
}

/// Returns when the engine has named the ticket.
pub async fn changed(ticket: TicketId) {
    let id = SLEEPERS.with_borrow_mut(|sleepers| {
        sleepers.last_number += 1;
        let id = (ticket, sleepers.last_number);
        (!sleepers.changed.contains(&ticket)).then(|| {
            sleepers.wakers.insert(id, Waker::noop().clone());
            id
        })
    });
    if let Some(id) = id {
        let mut sleeper = Sleeper { id, timer: None };
        poll_fn(|context| sleeper.poll(context)).await;
    }
}

fn deadline() -> Option<Nanos> {
    engine(|engine| engine.next_deadline()).map(host_instant)
}

fn serve() {
    let tickets: Vec<_> = engine_now(|engine, now| iter::from_fn(|| engine.poll(now)).collect());
    SLEEPERS.with_borrow_mut(|sleepers| {
        for ticket in tickets {
            sleepers.changed.insert(ticket);
            let calls = sleepers.wakers.extract_if((ticket, 0)..=(ticket, u64::MAX), |_, _| true);
            calls.for_each(|(_, waker)| waker.wake());
        }
        if sleepers.needs_sooner_timer() {
            sleepers
                .timekeeper
                .and_then(|id| sleepers.wakers.get(&id))
                .into_iter()
                .for_each(Waker::wake_by_ref);
        }
    });
}

impl Sleepers {
    fn needs_sooner_timer(&self) -> bool {
        deadline().is_some_and(|deadline| self.timer_due.is_none_or(|due| deadline < due))
    }
}

struct Sleeper {
    id: SleeperId,
    timer: Option<Pin<Box<dyn Future<Output = ()>>>>,
}

impl Sleeper {
    fn poll(&mut self, context: &mut Context) -> Poll<()> {
        loop {
            let is_waiting = SLEEPERS.with_borrow_mut(|sleepers| {
                sleepers.wakers.get_mut(&self.id)?.clone_from(context.waker());
                if *sleepers.timekeeper.get_or_insert(self.id) == self.id && sleepers.needs_sooner_timer() {
                    let now = monotonic_now();
                    let delay = deadline().unwrap_or(0).saturating_sub(now).min(LONGEST_SLEEP);
                    sleepers.timer_due = Some(now + delay);
                    self.timer = Some(Box::pin(wait_for(delay)));
                }
                Some(())
            });
            if is_waiting.is_none() {
                return Poll::Ready(());
            }
            if self.timer.as_mut().is_none_or(|timer| timer.as_mut().poll(context).is_pending()) {
                return Poll::Pending;
            }
            self.timer = None;
            SLEEPERS.with_borrow_mut(|sleepers| sleepers.timer_due = None);
            serve();
        }
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        SLEEPERS.with_borrow_mut(|sleepers| {
            sleepers.wakers.remove(&self.id);
            if sleepers.timekeeper == Some(self.id) {
                // The latest to come is likely to stay the longest.
                let heir = sleepers.wakers.last_key_value();
                (sleepers.timekeeper, sleepers.timer_due) = (heir.map(|(&id, _)| id), None);
                heir.into_iter().for_each(|(_, waker)| waker.wake_by_ref());
            }
        });
    }
}
