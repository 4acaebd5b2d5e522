//! A partition is another id for the limiter that it was made from, so it is updated with that.

use alloc::{vec, vec::Vec};

use crate::engine::Engine;
use crate::error::{Result, error};

impl Engine {
    /// A limiter, and the partitions that have just its limits.
    pub(super) fn with_its_partitions(&self, index: u32) -> Result<Vec<u32>> {
        let (chain, mut chains) = (&self.chains[index], vec![index]);
        if self.limits[chain.home()].partition_users > 0 {
            let is_same = |&other: &u32| {
                self.chains[other].partition.is_some() && self.chains[other].limits == chain.limits
            };
            chains.extend(self.chains.indices().filter(|&other| other != index).filter(is_same));
        }
        // Such a waiter's steps go by the places of its demands.
        let has_steps =
            |waiter: u32| self.waiters[waiter].asking.is_some() && self.waiters[waiter].answer.is_none();
        if chains.iter().flat_map(|&chain| self.waiters_through(chain)).any(has_steps) {
            return Err(error!(
                InvalidRequest,
                "the partition's members cannot change while a request through it waits in a chain with an own or a shared member"
            ));
        }
        Ok(chains)
    }

    /// The waiters that have come to a partition by way of its table.
    pub(in crate::engine) fn waiters_through(&self, chain: u32) -> impl Iterator<Item = u32> {
        let place = self.chains[chain].partition.and_then(|partition| partition.place);
        place
            .into_iter()
            .flat_map(|(table, row)| self.limits[table].dependents.of(row.into()))
            .map(|it| it.occupant)
    }

    /// Counts a partition among the users of its new limits, which are as shared as its old home was.
    pub(super) fn join_partition(&mut self, old_home: u32, limits: &[u32]) {
        let (first, is_shared) = (self.limits[old_home].first_partition, self.limits[old_home].is_shared);
        for &index in limits {
            let limit = &mut self.limits[index];
            limit.partition_users += 1;
            if limit.first_partition.is_none() {
                (limit.first_partition, limit.is_shared) = (first, is_shared);
            }
        }
    }
}
