//! What a flattened chain remembers of the chains that it was built from.

use alloc::{boxed::Box, vec::Vec};
use core::ops::Range;

use crate::definition::Role;
use crate::engine::{Chain, Engine, LimiterId};

/// A chain inside another. In a list, each comes after those inside it.
#[derive(Clone)]
pub(crate) struct Nested {
    /// The limit that has its name and queue.
    pub home: u32,
    /// Its places among the outer chain's members.
    pub members: Range<usize>,
    pub bucket_units: Box<[&'static str]>,
}

impl Engine {
    /// The chains that a limiter consists of, with its own last.
    pub(super) fn chains_in(&self, chain: &Chain) -> Vec<Nested> {
        let is_lone = chain.own_from == 0 || self.is_shared_alone(chain);
        let bucket_units = chain.bucket_units.clone();
        let own = Nested { home: chain.home(), members: 0..chain.member_count, bucket_units };
        chain.nested.iter().cloned().chain((!is_lone).then_some(own)).collect()
    }

    /// Notes the parts of a new chain. A member that is given twice belongs to the part that had it first.
    pub(in crate::engine) fn note_nesting(&mut self, outer: LimiterId, parts: &[LimiterId]) {
        let (members, mut nested, mut start) = (self.chains[outer.0.index].members(), Vec::new(), 0);
        for part in parts.iter().map(|part| &self.chains[part.0.index]) {
            let is_new = |member: &&u32| !members[..start].contains(member);
            let place = |at: usize| start + part.members()[..at].iter().filter(is_new).count();
            for inner in self.chains_in(part) {
                let members = place(inner.members.start)..place(inner.members.end);
                nested.extend((!members.is_empty()).then_some(Nested { members, ..inner }));
            }
            start = place(part.member_count);
        }
        self.chains[outer.0.index].nested = nested.into();
    }

    /// Gives a limiter the nesting of the one whose limits it has copies of.
    pub(in crate::engine) fn copy_nesting(&mut self, source: LimiterId, copy: LimiterId) {
        let homes = |limiter: LimiterId| {
            let limits = self.chains[limiter.0.index].limits.iter().copied();
            limits.filter(|&limit| self.limits[limit].definition.role == Role::Chain)
        };
        let copy_of = |nested: &Nested| {
            let (_, home) = homes(source).zip(homes(copy)).find(|&(home, _)| home == nested.home)?;
            Some(Nested { home, ..nested.clone() })
        };
        self.chains[copy.0.index].nested =
            self.chains[source.0.index].nested.iter().filter_map(copy_of).collect();
    }
}
