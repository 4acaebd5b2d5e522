//! A pool of connections. Several requests can wait for it at once, so it keeps them in order.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use futures_channel::oneshot::{Sender, channel};

use crate::mixed::{OwnLimiter, OwnRefusal};
use crate::paceline::limiter::types::{Counts, Key, Reason, Request};

pub struct Pool(Rc<State>);
pub struct Connection(Rc<State>);

struct State {
    free: Cell<u64>,
    waiters: RefCell<VecDeque<Sender<Connection>>>,
}

impl Pool {
    pub fn new(size: u64) -> Self {
        Self(Rc::new(State { free: Cell::new(size), waiters: RefCell::default() }))
    }
}

impl OwnLimiter for Pool {
    type Lease = Connection;

    async fn acquire(&self, request: &Request) -> Result<Connection, OwnRefusal> {
        if let Ok(connection) = self.attempt(request) {
            return Ok(connection);
        }
        let (sender, turn) = channel();
        self.0.waiters.borrow_mut().push_back(sender);
        turn.await.map_err(|_| OwnRefusal { reason: Reason::Closed, retry_after: None })
    }

    fn attempt(&self, _: &Request) -> Result<Connection, OwnRefusal> {
        // Time alone frees no connection, so there is no hint.
        let refusal = OwnRefusal { reason: Reason::Limited, retry_after: None };
        self.0.free.set(self.0.free.get().checked_sub(1).ok_or(refusal)?);
        Ok(Connection(self.0.clone()))
    }

    fn statistics(&self, _: &Key) -> Counts {
        let available = self.0.free.get();
        Counts { available, queued: 0, succeeded: 0, failed: 0, waiting: 0, running: 0, keys: 0, evicted: 0 }
    }

    fn replenish(&self) -> bool {
        false
    }
}

/// It goes straight to the oldest waiter, so that no newcomer can take it.
impl Drop for Connection {
    fn drop(&mut self) {
        let next =
            std::iter::from_fn(|| self.0.waiters.borrow_mut().pop_front()).find(|it| !it.is_canceled());
        match next {
            Some(waiter) => _ = waiter.send(Connection(self.0.clone())),
            None => self.0.free.set(self.0.free.get() + 1),
        }
    }
}
