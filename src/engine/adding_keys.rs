//! Giving rows to the keys that a request is the first to use.

use super::Engine;
use super::events::EventKind;
use crate::collections::memory;
use crate::error::Result;
use crate::keys::ABSENT;
use crate::limit::{Demand, Limit};
use crate::plan::PlanPart;
use crate::request::Key;
use crate::units::Nanos;

impl Engine {
    /// Gives rows to the absent keys that are about to be charged or waited on.
    pub(super) fn add_keys(
        &mut self,
        demands: &mut [Demand],
        key: Key,
        to_wait: bool,
        now: Nanos,
    ) -> Result<()> {
        self.add_keys_where(demands, key, now, |limit, demand| {
            // A later settlement needs the key's calendar, even where the request costs it nothing.
            let keeps_calendar =
                demand.plan != PlanPart::NONE && limit.has_calendar(ABSENT) && limit.has_room_for_key(now);
            limit.is_stored()
                || keeps_calendar
                || (demand.applies && (to_wait || (demand.cost > 0 && limit.is_metered())))
        })
    }

    pub(super) fn add_keys_where(
        &mut self,
        demands: &mut [Demand],
        key: Key,
        now: Nanos,
        needs_row: impl Fn(&Limit, &Demand) -> bool,
    ) -> Result<()> {
        for demand in demands.iter_mut().filter(|demand| demand.row == ABSENT) {
            let limit = &self.limits[demand.limit];
            // No want of room refuses a dry run, so it may have none.
            if needs_row(limit, demand)
                && (!demand.is_dry || limit.is_stored() || limit.has_room_for_key(now))
            {
                demand.row = self.add_key(demand.limit, &limit.key_of(key)?, now)?;
            }
        }
        Ok(())
    }

    pub(crate) fn add_key(&mut self, index: u32, key: &str, now: Nanos) -> Result<u32> {
        // Each member of a long chain may have counted on the same free memory.
        memory::require(memory::has_room(0))?;
        let limit = &mut self.limits[index];
        let evicted = limit.counts.evicted;
        let row = limit.add_key(key, &self.seed, now);
        if limit.is_stored() {
            // Only what the store last said is lost.
            limit.counts.evicted = 0;
        }
        for _ in evicted..limit.counts.evicted {
            self.announce(index, EventKind::Eviction);
        }
        Ok(row)
    }
}
