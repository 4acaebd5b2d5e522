//! The handle on a store.

use core::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::vec::Vec;

use super::worker::{Connection, TestClock, Worker};
use crate::clock::Clock;
use crate::error::Result;
use crate::store::{Operation, SharedDefinition, shard_of};

/// Where [shared limiters](super::SharedLimiter) keep their usage. The features `redis` and `sqlite` each add a
/// kind. Clones are the same store, and any number of limiters can use it.
///
/// It connects at its first call, from threads of its own. Dropping the last of its handles, limiters and leases
/// waits until it has heard what they sent, for at most their `timeout`.
#[derive(Clone)]
pub struct Store(Arc<Owner>);

struct Owner(Arc<Workers>);

/// What a runtime keeps of a store. Dropping it waits for nothing, so that can be done under the lock.
pub(super) struct Workers {
    workers: Vec<Arc<Worker>>,
    clock: TestClock,
    pub shards: u32,
    pub check: fn(&SharedDefinition) -> Result<()>,
}

impl Store {
    /// Starts a thread for each connection. `check` refuses a definition that the store cannot serve.
    #[doc(hidden)]
    pub fn new(
        connections: impl IntoIterator<Item = impl Connection>,
        shards: u32,
        check: fn(&SharedDefinition) -> Result<()>,
    ) -> Self {
        let clock = Arc::new(Mutex::new(None));
        let workers =
            connections.into_iter().map(|connection| Worker::start(connection, clock.clone())).collect();
        Self(Arc::new(Owner(Arc::new(Workers { workers, clock, shards, check }))))
    }

    /// For tests: has the store, through any clone, decide by this clock and not by the server's or the machine's.
    #[must_use]
    pub fn with_clock(self, clock: impl Clock) -> Self {
        let _dropped_unlocked =
            self.workers().clock.lock().unwrap_or_else(PoisonError::into_inner).replace(Arc::new(clock));
        self
    }

    pub(super) fn workers(&self) -> &Arc<Workers> {
        &self.0.0
    }
}

impl Workers {
    /// The same one for all the calls on a shard, which keeps them in order.
    pub fn worker_for(&self, definition: &SharedDefinition, operation: &Operation) -> &Arc<Worker> {
        if let [worker] = &self.workers[..] {
            return worker;
        }
        let shard = operation.shard(self.shards).filter(|_| definition.is_split_by_key()).unwrap_or(0);
        let count = self.workers.len() as u32;
        &self.workers[((shard_of(&definition.name, count) + shard) % count) as usize]
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        Worker::finish_all(&self.0.workers);
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.workers.iter().for_each(|worker| worker.stop());
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
