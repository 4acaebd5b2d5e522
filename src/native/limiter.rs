//! The handle: what it keeps alive, and how its calls reach the backend.

use core::fmt;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::string::String;
use std::sync::Arc;
use std::vec::Vec;

use super::cache::BucketCache;
use super::catch_panic;
use super::driver::{Driver, Locked};
use super::own::OwnLimiter;
use super::runtime::Runtime;
use super::sharing::Store;
use crate::clock::{Clock, SystemClock};
use crate::engine::{LimiterId, Member, MemberId, MemberKind, Sample};
use crate::error::{Error, Need, Result, error};
use crate::options::Options;
use crate::policy::Kind;
use crate::request::Key;
use crate::units::Nanos;

/// A limiter that threads and tasks can share. Clones are the same limiter, and the last one closes it.
///
/// A request is a [`Request`](crate::Request), a cost, a key, or `()` for a cost of 1. An `Err` is bad
/// input; a refusal is a [`Lease`](super::Lease).
#[derive(Clone)]
pub struct Limiter(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub runtime: Runtime,
    pub id: LimiterId,
    /// As it was built.
    pub member_names: Vec<Option<String>>,
    pub cache: BucketCache,
    has_system_clock: bool,
    /// Whether any member that it has had cares when or how a lease ends. It is set under the lock, and so before
    /// any such lease.
    pub follows_leases: AtomicBool,
    /// Whether a call can reach the user's code: its own callback, or a member's.
    pub has_callbacks: bool,
    /// The member whose callback goes with this handle.
    callback_of: Option<MemberId>,
    /// Kept for their callbacks and their stores.
    members: Vec<Limiter>,
    /// If it is a shared limiter, what names it in the store's calls.
    link: Option<(MemberId, Store)>,
    /// Why it could not be built.
    failure: Option<Error>,
    #[cfg(any(feature = "metrics", feature = "tracing"))]
    pub telemetry: super::telemetry::Telemetry,
}

/// The user's code behind a member.
#[derive(Clone)]
pub(super) enum Callback {
    Own(Arc<dyn OwnLimiter>),
    Factory(Factory),
    Strategy(Arc<dyn Fn(&Sample) -> u64 + Send + Sync>),
}

pub(super) type Factory = Arc<dyn Fn(&str) -> Result<Limiter> + Send + Sync>;

impl Limiter {
    /// Builds a limiter in the [global](Runtime::global) runtime.
    pub fn new(kind: Kind, options: Options) -> Result<Self> {
        Runtime::global().create(kind, options)
    }

    /// [`Runtime::chain`], in the runtime of the members.
    pub fn chain<'a>(members: impl IntoIterator<Item = &'a Self>, options: Options) -> Result<Self> {
        let mut members = members.into_iter().peekable();
        members.peek().map_or_else(|| Runtime::global(), |&first| first.runtime()).chain(members, options)
    }

    /// The member with this name, or else with this unit.
    pub fn member(&self, name: &str) -> Result<Option<Self>> {
        self.0.call(Key::None, |locked, id| {
            let member = locked.backend.member(id, name)?;
            member.map(|member| Self::adopt(self.runtime(), locked, member, &[self], None)).transpose()
        })
    }

    /// The runtime that it is in.
    pub fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    /// Whether an answer may have to wait for a store. A partition never has one.
    #[cfg(feature = "axum")]
    pub(crate) fn has_store(&self) -> bool {
        self.0.link.is_some() || self.0.members.iter().any(Self::has_store)
    }

    /// The handle for a new limiter of the backend, which shares state with `sources`.
    pub(super) fn adopt(
        runtime: &Runtime,
        locked: &mut Locked,
        id: LimiterId,
        sources: &[&Self],
        callback: Option<&Callback>,
    ) -> Result<Self> {
        let members = locked.backend.members(id)?;
        sources.iter().for_each(|source| source.0.cache.disable(locked, source.0.id));
        let is_kept = |Self(source): &&Self| {
            source.has_callbacks || source.link.is_some() || !source.members.is_empty()
        };
        let kept: Vec<_> = sources.iter().copied().filter(is_kept).cloned().collect();
        if let Some(callback) = callback {
            locked.callbacks.insert(members[0].id, callback.clone());
        }
        Ok(Self(Arc::new(Shared {
            runtime: runtime.clone(),
            id,
            cache: match locked.backend.engine() {
                Some(engine) if sources.is_empty() => BucketCache::new(engine, id),
                _ => BucketCache::disabled(),
            },
            has_system_clock: runtime.0.has_system_clock,
            follows_leases: members.iter().any(follows_leases).into(),
            has_callbacks: callback.is_some() || kept.iter().any(|member| member.0.has_callbacks),
            callback_of: callback.map(|_| members[0].id),
            member_names: members.into_iter().map(|member| member.name).collect(),
            members: kept,
            link: None,
            failure: None,
            #[cfg(any(feature = "metrics", feature = "tracing"))]
            telemetry: Default::default(),
        })))
    }

    /// Makes a new handle that of a shared limiter.
    pub(super) fn with_link(mut self, member: MemberId, store: Store) -> Self {
        Arc::get_mut(&mut self.0).expect("a handle that has no clone yet").link = Some((member, store));
        self
    }

    /// A limiter whose every call gives `error`.
    pub(super) fn failed(runtime: &Runtime, error: Error) -> Self {
        Self(Arc::new(Shared {
            runtime: runtime.clone(),
            id: LimiterId::from_bits(u64::MAX),
            member_names: Vec::new(),
            cache: BucketCache::disabled(),
            has_system_clock: false,
            follows_leases: false.into(),
            has_callbacks: false,
            callback_of: None,
            members: Vec::new(),
            link: None,
            failure: Some(error),
            #[cfg(any(feature = "metrics", feature = "tracing"))]
            telemetry: Default::default(),
        }))
    }

    pub(super) fn is_in(&self, runtime: &Runtime) -> bool {
        Arc::ptr_eq(&self.0.runtime.0, &runtime.0)
    }

    /// Its id, for use as `role` in `runtime`.
    pub(super) fn id_in(&self, runtime: &Runtime, role: &str) -> Result<LimiterId> {
        if !self.is_in(runtime) {
            return Err(error!(InvalidOption, "{role} is of another runtime: members must share one clock"));
        }
        self.0.failure.clone().map_or(Ok(self.0.id), Err)
    }
}

impl Shared {
    #[inline]
    pub fn driver(&self) -> &Driver {
        &self.runtime.0
    }

    #[inline]
    pub fn follows_leases(&self) -> bool {
        self.follows_leases.load(Relaxed)
    }

    /// Without definitions, no member is ever renamed.
    #[cfg(not(feature = "json"))]
    #[inline]
    pub fn named<T>(&self, _: &mut Locked, decision: T) -> T {
        decision
    }

    /// Saves the cache the way to the driver's clock, since reading the time waits for every earlier load.
    #[inline(always)]
    pub fn now(&self) -> Nanos {
        if self.has_system_clock { SystemClock.now() } else { self.driver().clock.now() }
    }

    /// Makes a call that concerns one key or, with none, the whole limiter. While the call lacks a
    /// partition or a zone, this supplies it and calls again.
    #[inline]
    pub fn call<T>(&self, key: Key, mut call: impl FnMut(&mut Locked, LimiterId) -> Result<T>) -> Result<T> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        let mut built: Vec<Partition> = Vec::new();
        loop {
            let mut locked = self.driver().lock();
            self.cache.write_back(&mut locked, self.id, key);
            // Only what it still needs is supplied: a table may have ended while its factory ran.
            let result = loop {
                let result = locked.with_zones(|locked| call(locked, self.id));
                let Some(needed) = built.iter().find(|built| built.is_needed(&result)) else { break result };
                if let Err(error) = needed.supply(&mut locked) {
                    break Err(error);
                }
            };
            if !built.is_empty() {
                locked.backend.clear_supplies();
            }
            match result.as_ref().err().and_then(Error::need) {
                Some(need) => built.push(self.build_partition(locked, need.clone())?),
                None => return result,
            }
        }
    }

    #[cold]
    fn build_partition(&self, locked: Locked, need: Need) -> Result<Partition> {
        let Need::Partition { table, key } = need else { unreachable!("no table here has a key function") };
        let Some(Callback::Factory(factory)) = locked.callbacks.get(&table).cloned() else {
            unreachable!("a limiter keeps its tables' factories")
        };
        drop(locked);
        #[cfg(any(feature = "metrics", feature = "tracing"))]
        let _in_factory = super::telemetry::InFactory::enter();
        let limiter = factory(&key)?;
        limiter.id_in(&self.runtime, "the factory's limiter")?;
        Ok(Partition { table, key, limiter })
    }

    pub fn close(&self, locked: &mut Locked) {
        self.cache.disable(locked, self.id);
        let (backend, now) = locked.at_now();
        backend.close(self.id, now);
        locked.idlers.recheck(self.id);
    }
}

pub(super) fn follows_leases(member: &Member) -> bool {
    member.holds || member.kind != MemberKind::BuiltIn
}

/// What a factory has built for the call in hand.
struct Partition {
    table: MemberId,
    key: String,
    limiter: Limiter,
}

impl Partition {
    fn is_needed<T>(&self, result: &Result<T>) -> bool {
        let need = result.as_ref().err().and_then(Error::need);
        matches!(need, Some(Need::Partition { table, key }) if *table == self.table && *key == self.key)
    }

    #[cold]
    fn supply(&self, locked: &mut Locked) -> Result<()> {
        let Self { table, key, limiter } = self;
        limiter.0.cache.disable(locked, limiter.0.id);
        let partition = locked.backend.supply_partition(*table, key, limiter.0.id)?;
        locked.partitions.insert(partition, limiter.clone());
        Ok(())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let mut locked = self.driver().lock();
        self.close(&mut locked);
        let (backend, now) = locked.at_now();
        if let (Some((member, _)), Some((engine, links))) = (&self.link, backend.sharing()) {
            links.let_go(engine, *member, now);
        }
        let callback = self.callback_of.and_then(|member| locked.callbacks.remove(&member));
        #[cfg(feature = "json")]
        locked.updates.forget(self.id);
        let listeners = locked.listeners.remove_all(self.id);
        drop((locked, listeners));
        // A partition ends in another key's call, whose grant a panic would lose.
        catch_panic(|| drop(callback));
    }
}

impl AsRef<Self> for Limiter {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Limiter").field(&self.0.id).finish()
    }
}
