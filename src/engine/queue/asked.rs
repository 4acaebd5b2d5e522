//! What a waiter asked for, so that members which an update adds can read it.

use alloc::{boxed::Box, string::String, vec::Vec};

use crate::engine::{Engine, Share, TicketId};
use crate::keys::{ABSENT, stored_form};
use crate::limit::{Demand, Limit};
use crate::request::{Cost, Key, Request};

pub(crate) enum Asked {
    /// A bare cost, with no key or with one that its rows have. Most requests are, and so allocate nothing.
    Bare {
        permits: u64,
        has_key: bool,
    },
    Kept(Box<KeptRequest>),
}

/// A request's cost and keys, the keys in stored form.
pub(crate) struct KeptRequest {
    permits: Option<u64>,
    units: Vec<(String, u64)>,
    key: Option<String>,
    keys: Vec<(String, String)>,
    /// Whether the waiter's members are no longer those that it came to.
    pub has_moved: bool,
}

impl KeptRequest {
    fn new(cost: Cost, key: Key) -> Box<Self> {
        let stored = |key: &str| stored_form(key).unwrap_or_default().into_owned();
        let mut kept =
            Self { permits: None, units: Vec::new(), key: None, keys: Vec::new(), has_moved: false };
        match cost {
            Cost::Permits(permits) => kept.permits = Some(permits),
            Cost::Units(units) => {
                kept.units = units.iter().map(|&(unit, cost)| (unit.into(), cost)).collect()
            }
        }
        match key {
            Key::None => {}
            Key::One(key) => kept.key = Some(stored(key)),
            Key::Named(keys) => kept.keys = keys.iter().map(|&(by, key)| (by.into(), stored(key))).collect(),
        }
        Box::new(kept)
    }

    pub fn lend<T>(&self, read: impl FnOnce(&Request) -> T) -> T {
        let units: Vec<_> = self.units.iter().map(|(unit, cost)| (&**unit, *cost)).collect();
        let keys: Vec<_> = self.keys.iter().map(|(by, key)| (&**by, &**key)).collect();
        let cost = self.permits.map_or(Cost::Units(&units), Cost::Permits);
        read(&Request {
            cost,
            key: self.key.as_deref().map_or(Key::Named(&keys), Key::One),
            ..Request::new()
        })
    }
}

impl Engine {
    pub(super) fn note_asked(&self, request: &Request, demands: &[Demand]) -> Asked {
        match (request.cost, request.key) {
            (Cost::Permits(permits), Key::None) => Asked::Bare { permits, has_key: false },
            (Cost::Permits(permits), Key::One(_)) if self.demand_with_key(demands).is_some() => {
                Asked::Bare { permits, has_key: true }
            }
            (cost, key) => Asked::Kept(KeptRequest::new(cost, key)),
        }
    }

    /// Takes a waiter's request, before its demands change.
    pub(super) fn take_request(&mut self, index: u32, demands: &[Demand]) -> Box<KeptRequest> {
        match core::mem::replace(&mut self.waiters[index].asked, Asked::Bare { permits: 0, has_key: false }) {
            Asked::Kept(request) => request,
            Asked::Bare { permits, has_key } => {
                let demand = self.demand_with_key(demands).filter(|_| has_key);
                let key = demand.map(|demand| self.limits[demand.limit].key_at(demand.row));
                KeptRequest::new(Cost::Permits(permits), key.as_deref().map_or(Key::None, Key::One))
            }
        }
    }

    /// Each member's part in a ticket's request, if an update has changed its members.
    pub(in crate::engine) fn moved_shares(&self, ticket: TicketId) -> Option<Vec<Share<'static>>> {
        let waiter = self.waiters.get(ticket.0).filter(|waiter| waiter.answer.is_some())?;
        let Asked::Kept(kept) = &waiter.asked else { return None };
        let shares = |request: &Request| {
            let share =
                |demand: &Demand| Some(self.share(self.member_id(demand.limit), request)?.into_owned());
            waiter.demands.iter().filter_map(share).collect()
        };
        kept.has_moved.then(|| kept.lend(shares))
    }

    fn demand_with_key<'a>(&self, demands: &'a [Demand]) -> Option<&'a Demand> {
        let has_key = |limit: &Limit| limit.is_keyed() && !limit.definition.by_function;
        demands.iter().find(|demand| demand.row != ABSENT && has_key(&self.limits[demand.limit]))
    }
}
