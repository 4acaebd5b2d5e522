//! Every limiter is a chain of limits; a lone one is a chain of one.

use alloc::{boxed::Box, vec::Vec};

use crate::collections::{Lines, Slab};
use crate::definition::Order;
use crate::keys::Row;
use crate::limit::Limit;

pub(crate) type Limits = Slab<Limit>;

pub(crate) struct Chain {
    /// Its members, flattened and each once; then the gates of nested chains; then its own.
    pub limits: Vec<u32>,
    /// How many of the limits are members.
    pub member_count: usize,
    /// Where its own limits start. The first of them has its name and queue.
    pub own_from: usize,
    /// In a dual bucket or a preset, the option that sets each member's limit.
    pub bucket_units: Box<[&'static str]>,
    /// Those of its limits that serve one partition of the requests, where other chains serve the rest.
    pub partition_limits: Vec<u32>,
    pub order: Order,
    pub fair: bool,
    /// In a fair queue, a line of waiters for each key.
    pub turns: Lines,
    /// Its waiters, those whose answers are not yet collected included.
    pub tickets: u32,
    pub reads_keys: bool,
    /// Whether a bare cost could mean two different things.
    pub mixes_units: bool,
}

impl Chain {
    pub fn members(&self) -> &[u32] {
        &self.limits[..self.member_count]
    }

    /// The limits on which it is paused: a lone limit itself, or a chain's gates.
    pub fn own(&self) -> &[u32] {
        &self.limits[self.own_from..]
    }

    pub fn home(&self) -> u32 {
        self.limits[self.own_from]
    }

    #[inline]
    pub fn scope_of(&self, index: u32, limit: &Limit) -> Scope {
        if limit.is_keyed() {
            Scope::Key
        } else if self.partition_limits.contains(&index) {
            Scope::Partition
        } else {
            Scope::Everyone
        }
    }
}

/// Who shares a row, from the most requests to the fewest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Everyone,
    Partition,
    Key,
}

/// What one request needs of one limit.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub limit: u32,
    pub row: Row,
    pub cost: u64,
    pub scope: Scope,
    /// False where the request names other units only.
    pub applies: bool,
    /// Whether the request, as a waiter, has a place in this row's line.
    pub claimed: bool,
}
