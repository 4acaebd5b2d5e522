//! The Python `Link` of each shared limiter, which takes its calls to its store.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use paceline::{Engine, LimiterId, MemberId, StoreCall};
use pyo3::prelude::*;

use super::Call;
use crate::errors::Errors;
use crate::runtime::Runtime;
use crate::state::{Held, State};

/// Shared with its calls. One that is answered late may lead to another, so the link outlasts them all.
pub type Link = Arc<Py<PyAny>>;
pub type Outgoing = (Link, StoreCall);

#[derive(Default)]
pub struct Links {
    by_member: HashMap<MemberId, Link>,
    /// A second id of each shared limiter, so that its leases can act after it is closed.
    pub aliases: HashSet<LimiterId>,
}

impl Links {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_member.is_empty()
    }

    pub fn insert(&mut self, member: MemberId, link: Py<PyAny>) {
        self.by_member.insert(member, Arc::new(link));
    }

    pub fn address(&self, call: StoreCall) -> Option<Outgoing> {
        Some((self.by_member.get(&call.member)?.clone(), call))
    }

    /// Takes out those that can have no more calls, which are to be freed unlocked.
    #[must_use]
    pub fn take_unused(&mut self, engine: &Engine) -> Vec<Link> {
        let is_unused = |member: &MemberId, link: &mut Link| {
            Arc::strong_count(link) == 1 && engine.describe(*member).is_none()
        };
        self.by_member.extract_if(is_unused).map(|(_, link)| link).collect()
    }
}

impl State {
    /// The calls that are no ticket's.
    pub fn take_store_calls(&mut self) -> Vec<Outgoing> {
        let calls = std::iter::from_fn(|| self.engine.next_store_call());
        calls.filter_map(|call| self.links.address(call)).collect()
    }

    pub fn forget_store_calls(&mut self) {
        while self.engine.next_store_call().is_some() {}
    }

    pub fn return_batches(&mut self) {
        for &alias in &self.links.aliases {
            _ = self.engine.watch_idle(alias, self.now);
        }
    }

    /// A call for each lease that has slots of this member, and whether any has, or soon may.
    pub fn renew_slots(&mut self, member: MemberId) -> (Vec<Outgoing>, bool) {
        let mut outgoing = self.take_store_calls();
        let has_grant = |held: &&Held| {
            held.lease.store.iter().flat_map(|outcome| &outcome.grants).any(|grant| grant.member == member)
        };
        let mut is_needed = !self.waiters.is_empty();
        for held in self.held.values().filter(|held| held.owner.is_some()).filter(has_grant) {
            held.lease.keep_alive(&mut self.engine, self.now);
            is_needed = true;
        }
        // Each other member of a chain has its own timer.
        outgoing.extend(self.take_store_calls().into_iter().filter(|(_, call)| call.member == member));
        (outgoing, is_needed)
    }

    /// For a process that exits.
    pub fn give_back_to_stores(&mut self) {
        for held in self.held.values_mut().filter(|held| held.lease.store.is_some()) {
            held.owner = None;
            held.lease.release(&mut self.engine, self.now);
        }
        self.return_batches();
    }
}

/// Sends the calls that the engine has left. Call it before any Python code runs, or another thread may take them.
pub fn send_calls(runtime: &Bound<Runtime>, errors: &mut Errors) -> Vec<Py<Call>> {
    let outgoing = runtime.get().lock().take_store_calls();
    send(runtime, outgoing, errors)
}

pub fn send(runtime: &Bound<Runtime>, outgoing: Vec<Outgoing>, errors: &mut Errors) -> Vec<Py<Call>> {
    let py = runtime.py();
    let send_one = |(link, call): Outgoing| {
        let call = errors.note(py, Py::new(py, Call::new(runtime, link, call)))?;
        errors.note(py, Call::send(call.bind(py), false));
        Some(call)
    };
    outgoing.into_iter().filter_map(send_one).collect()
}
