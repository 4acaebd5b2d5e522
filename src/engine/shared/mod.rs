//! The store client: limits whose usage is in a store, as members of the engine.
//!
//! A shared limiter is a chain like any other. Its members keep what the store last said of each key, and its
//! waiters stand in the engine's one queue. A request goes to the store last, once every other member is ready.
//!
//! The host only carries calls:
//!
//! 1. A request that needs the store gets a ticket with [steps](Engine::next_step). Whenever its step is `Wait`,
//!    its own caller takes [`store_call_for`](Engine::store_call_for) it.
//! 2. After any other call to the engine, that caller takes each [`next_store_call`](Engine::next_store_call).
//! 3. It sends each to the store of the call's `member`, and gives the result to
//!    [`store_reply`](Engine::store_reply). If the call's `timeout` passes first, it says so with
//!    [`store_timeout`](Engine::store_timeout), and still gives a result that comes later.
//! 4. It polls, as after any call.

mod acts;
mod arriving;
mod batches;
mod building;
mod control;
mod fallback;
mod fast_path;
mod learning;
mod local_copy;
mod overtaking;
mod plans;
mod readiness;
mod replies;
mod sending;
mod spacing;
#[cfg(feature = "json")]
mod updating;

use alloc::{sync::Arc, vec::Vec};

pub use acts::StoreAct;
pub(super) use batches::Batch;
pub use replies::CallResult;
pub(super) use sending::Sending;

use super::{Engine, MemberId, TicketId};
use crate::collections::Lines;
use crate::definition::Sharing;
use crate::ids::Handle;
use crate::keys::Row;
use crate::limit::Demand;
use crate::policy::{Known, Stored};
use crate::store::{Operation, SharedDefinition, StoreKey};
use crate::store_error::StoreError;
use crate::units::Nanos;

/// One call to a store. Hand it back to the engine with its result.
#[derive(Debug)]
#[must_use]
pub struct StoreCall {
    /// Which shared limiter it is for, as [`Engine::store_member`] names it.
    pub member: MemberId,
    /// The same one for each call, until the limiter is reconfigured.
    pub definition: Arc<SharedDefinition>,
    /// What the store is to do.
    pub operation: Operation,
    /// How long the store has to answer.
    pub timeout: Nanos,
    /// That of its link when it was made.
    layout: u32,
    sent_at: Nanos,
    purpose: Purpose,
    /// Whether it is a release that has failed once.
    is_repeat: bool,
}

#[derive(Clone, Copy, Debug)]
enum Purpose {
    /// It decides a ticket's request. The serial tells it from the ticket's earlier calls.
    Request(TicketId, u64),
    Batch(Handle),
    /// Its time ran out, and `onError` has answered in its stead.
    Late {
        went_ahead: bool,
    },
    Other,
}

/// The tie between a shared limiter and its store.
pub(crate) struct Link {
    definition: Arc<SharedDefinition>,
    pub options: Sharing,
    /// The limiter's own limit, which holds up its waiters for the whole name. Its rows are the store's shards.
    gate: u32,
    members: Vec<u32>,
    /// With `onError: "local"`, a limit in memory for each member.
    copies: Vec<u32>,
    /// Whether it was made from a lone limiter, whose options are then its one member's.
    is_lone: bool,
    /// How often an update has changed which members it has, or their order.
    layout: u32,
    /// How many shards the store has. It uses one unless the definition is split by key.
    #[cfg(feature = "json")]
    store_shards: u32,
    shards: Vec<Shard>,
    /// No shard is known to be paused after this.
    any_paused_until: Nanos,
    round_trip: Option<Nanos>,
    /// Whether the store reserves turns for this definition.
    can_reserve: bool,
    /// Until when other processes are taken to compete for the same permits.
    contended_until: Nanos,
    batches: Lines,
}

/// A part of the store that can fail, or be paused, by itself.
#[derive(Clone, Default)]
struct Shard {
    paused_until: Nanos,
    recheck_pause_at: Nanos,
    /// From a failure that may pass until the next reply.
    failure: Option<StoreError>,
    /// While calls are being spared it, the time between those that are not.
    back_off: Option<Nanos>,
    retry_at: Nanos,
    /// The waiters that are with the store.
    asking: u32,
    /// Releases that have failed, to be sent once more after the next reply.
    unreleased: Vec<Operation>,
}

impl Engine {
    /// Takes the oldest call that is no ticket's: a lease's act, a control call, or the return of unused permits.
    #[doc(hidden)]
    pub fn next_store_call(&mut self) -> Option<StoreCall> {
        self.store_calls.pop_front()
    }

    /// Whether there is such a call.
    #[doc(hidden)]
    #[inline]
    pub fn has_store_calls(&self) -> bool {
        !self.store_calls.is_empty()
    }

    fn new_call(&self, link: u32, operation: Operation, purpose: Purpose) -> StoreCall {
        let Link { definition, options, gate, .. } = &self.links[link];
        let (member, definition) = (self.member_id(*gate), definition.clone());
        StoreCall {
            member,
            definition,
            operation,
            timeout: options.timeout,
            layout: self.links[link].layout,
            sent_at: 0,
            purpose,
            is_repeat: false,
        }
    }

    /// The link of a call or a grant, unless its limiter has been freed.
    fn link_of(&self, member: MemberId) -> Option<u32> {
        self.limits.get(member.0)?.link
    }

    /// Whether a call was made for other members than its link now has, so that its lists do not line up with those.
    fn is_outdated(&self, call: &StoreCall) -> bool {
        self.link_of(call.member).is_some_and(|link| self.links[link].layout != call.layout)
    }

    /// A member's place in its link's definition.
    pub(super) fn place_in(&self, link: u32, member: u32) -> usize {
        self.links[link].members.iter().position(|&known| known == member).unwrap_or(0)
    }

    fn known(&mut self, limit: u32, row: Row) -> &mut Known {
        self.limits[limit].meter.as_policy::<Stored>(row).expect("a stored limit").1
    }

    /// A request's demand on each of a link's members, in the definition's order.
    fn demands_on(&self, link: u32, demands: &[Demand]) -> Vec<Demand> {
        let find = |&member: &u32| demands.iter().find(|demand| demand.limit == member).copied();
        self.links[link].members.iter().filter_map(find).collect()
    }

    fn store_key(&self, link: u32, limit: u32, key: &str) -> StoreKey {
        match self.limits[limit].is_keyed() {
            true => StoreKey::new(key, self.links[link].options.has_readable_keys),
            false => StoreKey::default(),
        }
    }

    /// The keys of demands that have rows.
    fn store_keys(&self, link: u32, demands: &[Demand]) -> Vec<Option<StoreKey>> {
        let mut keys: Vec<Option<StoreKey>> = Vec::with_capacity(demands.len());
        for demand in demands {
            let text = self.limits[demand.limit].key_at(demand.row);
            // Most members of a chain read one key, and a digest takes longer than all the rest.
            let same = keys.iter().flatten().find(|key| !text.is_empty() && key.text.as_ref() == Some(&text));
            keys.push(Some(same.cloned().unwrap_or_else(|| self.store_key(link, demand.limit, &text))));
        }
        keys
    }
}

/// The key as the engine's own tables have it.
fn local_key(key: &StoreKey) -> &str {
    key.text.as_ref().unwrap_or(&key.stored)
}

fn costs_of(demands: &[Demand]) -> Vec<Option<u64>> {
    demands.iter().map(|demand| demand.applies.then_some(demand.cost)).collect()
}
