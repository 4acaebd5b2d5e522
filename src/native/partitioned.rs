//! A limiter for each partition of the requests. The engine keeps the table; this holds the factory.

use core::marker::PhantomData;
use std::string::String;
use std::sync::{Arc, OnceLock};
use std::vec::Vec;

use super::backend::Blueprint;
use super::limiter::{Callback, Factory, Limiter};
use super::own::IntoLimiter;
use super::runtime::Runtime;
use crate::error::{Result, error};
use crate::options::Options;
use crate::request::Key;

/// Gives each key a limiter of its own, built on first use and dropped once it is fresh again.
///
/// [`Runtime::own`] makes a [`Limiter`] of it. Pass it an `Arc` to keep [`get`](Self::get) and the like.
pub struct Partitioned<L = Limiter> {
    create: Factory,
    options: Options,
    table: OnceLock<Limiter>,
    built: PhantomData<fn() -> L>,
}

impl<L: From<Limiter> + Into<Limiter>> Partitioned<L> {
    /// `create` builds the limiter of a key, in the same runtime. It runs on the caller's thread with no
    /// lock held, so two threads may both build for one key; one limiter is kept.
    pub fn new(create: impl Fn(&str) -> Result<L> + Send + Sync + 'static) -> Self {
        let create: Factory = Arc::new(move |key| create(key).map(L::into));
        Self { create, options: Options::new(), table: OnceLock::new(), built: PhantomData }
    }

    /// Names it in events and metrics, which cover all its partitions.
    #[must_use]
    pub fn name(self, name: &str) -> Self {
        Self { options: self.options.with("name", name), ..self }
    }

    /// Says which of a request's named keys gives the partition.
    #[must_use]
    pub fn by(self, name: &str) -> Self {
        Self { options: self.options.with("by", name), ..self }
    }

    /// Sets the most partitions, past which an idle one that owes little is evicted.
    #[must_use]
    pub fn max(self, max: usize) -> Self {
        Self { options: self.options.with("keys.max", max as u64), ..self }
    }

    /// Refuses new keys as `keys-full` instead of evicting.
    #[must_use]
    pub fn denying_when_full(self) -> Self {
        Self { options: self.options.with("keys.whenFull", "deny"), ..self }
    }

    /// The keys of the partitions that exist.
    pub fn keys(&self) -> Vec<String> {
        self.table.get().and_then(|table| table.keys().ok()).unwrap_or_default()
    }

    /// A partition's limiter, if it exists.
    pub fn get(&self, partition: &str) -> Option<L> {
        self.find(partition, false)
    }

    /// Forgets a partition, and returns its limiter. Its waiters are refused as `closed`.
    pub fn delete(&self, partition: &str) -> Option<L> {
        self.find(partition, true)
    }

    fn find(&self, partition: &str, deletes: bool) -> Option<L> {
        let found = self.table.get()?.0.call(Key::None, |locked, table| {
            let id = locked.backend.partition(table, partition)?;
            if deletes {
                let (backend, now) = locked.at_now();
                backend.delete_partition(table, partition, now)?;
            }
            Ok(id.and_then(|id| locked.partitions.get(&id).cloned()))
        });
        found.ok()?.map(L::from)
    }
}

impl<L> IntoLimiter for Arc<Partitioned<L>> {
    fn into_limiter(self, runtime: &Runtime) -> Limiter {
        let table = self.table.get_or_init(|| {
            let factory = Some(Callback::Factory(self.create.clone()));
            let built = runtime.build(Blueprint::Partitioned, self.options.clone(), &[], factory);
            built.unwrap_or_else(|error| Limiter::failed(runtime, error))
        });
        if table.is_in(runtime) {
            return table.clone();
        }
        Limiter::failed(runtime, error!(InvalidOption, "these partitions are already in another runtime"))
    }
}

impl<L> IntoLimiter for Partitioned<L> {
    fn into_limiter(self, runtime: &Runtime) -> Limiter {
        Arc::new(self).into_limiter(runtime)
    }
}
