//! The handle, and asking it for permits.

use core::fmt;
use std::boxed::Box;
use std::string::String;
use std::sync::Arc;
use std::vec::Vec;

use super::lanes::Lane;
use super::lease::Lease;
use super::room::{Entered, Room};
use super::runtime::Runtime;
use super::waits::Turn;
use crate::answer::Answer;
use crate::clock::{Clock, SystemClock};
use crate::engine::{self, Acquired, Engine, LimiterId, MemberId, Sample};
use crate::error::Result;
use crate::options::Options;
use crate::policy::Kind;
use crate::request::{Key, Request};
use crate::units::Nanos;

pub(super) type Strategy = (MemberId, Arc<dyn Fn(&Sample) -> u64 + Send + Sync>);

/// A limiter that threads and tasks can share. Clones are the same limiter, and the last one closes it.
///
/// A request is a [`Request`], a cost, a key, or `()` for a cost of 1. An `Err` is bad input; a refusal
/// is a [`Lease`].
#[derive(Clone)]
pub struct Limiter(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub runtime: Runtime,
    pub id: LimiterId,
    pub member_names: Vec<Option<String>>,
    pub lane: Lane,
    has_system_clock: bool,
    /// Whether any member cares when or how a lease ends.
    pub follows_leases: bool,
    pub strategies: Vec<Strategy>,
}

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

    pub(super) fn of(
        runtime: &Runtime,
        room: &mut Entered,
        id: LimiterId,
        lane: Lane,
        strategies: Vec<Strategy>,
    ) -> Result<Self> {
        let members = room.engine.members(id)?;
        let has_system_clock = runtime.0.has_system_clock;
        let follows_leases = members.iter().any(|member| member.holds);
        let (runtime, member_names) =
            (runtime.clone(), members.into_iter().map(|member| member.name).collect());
        Ok(Self(Arc::new(Shared {
            runtime,
            id,
            member_names,
            lane,
            has_system_clock,
            follows_leases,
            strategies,
        })))
    }

    /// The member with this name, or else with this unit.
    pub fn member(&self, name: &str) -> Result<Option<Self>> {
        let mut room = self.0.room().enter();
        let Some(id) = room.engine.member(self.0.id, name)? else { return Ok(None) };
        self.0.lane.retire(&mut room, self.0.id);
        Self::of(self.runtime(), &mut room, id, Lane::none(), self.0.strategies.clone()).map(Some)
    }

    /// The runtime that it is in.
    pub fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    /// Answers now.
    // Inlined whole, a lease stays in registers, and what its holder never reads is never worked out.
    #[inline(always)]
    pub fn attempt<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>> {
        let request = request.into();
        Ok(match self.0.lane.decide(&request, false, || self.0.now()) {
            Some(decision) => Lease::from_lane(self, decision, request.key),
            None => Lease::from_engine(self, self.attempt_in_engine(Request { ..request })?),
        })
    }

    /// Waits its turn, then answers. It joins the queue when it is first polled; dropping it frees the
    /// place and charges nothing.
    pub async fn acquire<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>> {
        let request = request.into();
        if let Some(decision) = self.0.lane.decide(&request, true, || self.0.now()) {
            return Ok(Lease::from_lane(self, decision, request.key));
        }
        let lease = match self.ask_engine(&request, Engine::acquire)? {
            Acquired::Ready(lease) => lease,
            Acquired::Waiting(ticket) => Turn { room: self.0.room(), ticket: Some(ticket) }.await,
        };
        Ok(Lease::from_engine(self, Box::new(lease)))
    }

    /// [`acquire`](Self::acquire), blocking the thread.
    pub fn acquire_blocking<'r>(&self, request: impl Into<Request<'r>>) -> Result<Lease<'_>> {
        pollster::block_on(self.acquire(request))
    }

    /// What [`attempt`](Self::attempt) would answer. It charges and counts nothing.
    pub fn peek<'r>(&self, request: impl Into<Request<'r>>) -> Result<Answer> {
        let request = request.into();
        self.with_engine(request.key, |engine, id, now| engine.peek(id, &request, now))
    }

    #[inline(never)]
    fn attempt_in_engine(&self, request: Request) -> Result<Box<engine::Lease>> {
        self.ask_engine(&request, Engine::attempt).map(Box::new)
    }

    fn ask_engine<T>(
        &self,
        request: &Request,
        ask: fn(&mut Engine, LimiterId, &Request, Nanos) -> Result<T>,
    ) -> Result<T> {
        let (Shared { id, lane, .. }, mut room) = (&*self.0, self.enter(request.key));
        let (wants_loan, now) = (lane.wants(&mut room, *id, request.key), room.now());
        let answer = ask(&mut room.engine, *id, request, now)?;
        if wants_loan {
            lane.borrow(&mut room, *id, request.key);
        }
        Ok(answer)
    }

    /// Makes a call that concerns one key or, with none, the whole limiter.
    pub(super) fn with_engine<T>(
        &self,
        key: Key,
        call: impl FnOnce(&mut Engine, LimiterId, Nanos) -> T,
    ) -> T {
        let mut room = self.enter(key);
        let now = room.now();
        call(&mut room.engine, self.0.id, now)
    }

    pub(super) fn enter(&self, key: Key) -> Entered<'_> {
        let mut room = self.0.room().enter();
        self.0.lane.take_back(&mut room, self.0.id, key);
        room
    }
}

impl Shared {
    #[inline]
    pub fn room(&self) -> &Room {
        &self.runtime.0
    }

    /// Saves a lane the way to the room's clock, since reading the time waits for every earlier load.
    #[inline(always)]
    fn now(&self) -> Nanos {
        if self.has_system_clock { SystemClock.now() } else { self.room().clock().now() }
    }

    pub fn close(&self) {
        let mut room = self.room().enter();
        self.lane.retire(&mut room, self.id);
        let now = room.now();
        room.engine.close(self.id, now);
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.close();
        let _dropped_unlocked = self.room().enter().listeners.remove(self.id);
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Limiter").field(&self.0.id).finish()
    }
}
