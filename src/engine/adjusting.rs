//! Giving and taking permits by hand.

use alloc::vec::Vec;

use super::control::Target;
use super::route::Part;
use super::{Engine, LimiterId};
use crate::definition::Counting;
use crate::error::{Result, error};
use crate::limit::Limit;
use crate::request::Key;
use crate::store::Action;
use crate::units::{MAX_COUNT, Nanos};

impl Engine {
    /// Gives permits, up to the capacity, or takes them, into debt if need be. It acts on the rate
    /// members that read the key or, with no key, on those that read none; or on the key's partition.
    ///
    /// Returns how many it has really given, which is the least of any enforced member, or else the negative `delta`.
    pub fn adjust(&mut self, limiter: LimiterId, delta: i64, key: Key, now: Nanos) -> Result<i64> {
        let permits = delta.unsigned_abs();
        if permits > MAX_COUNT {
            return Err(error!(
                InvalidRequest,
                "the delta must be a whole number within ±{MAX_COUNT}; got {delta}"
            ));
        }
        let now = self.held_time(self.chain_of(limiter)?, now);
        let parts = self.parts(limiter, key, Some(now))?;
        let targets = self.adjustable(&parts)?;
        targets.iter().try_for_each(|(limit, key)| self.check_recall(*limit, key, now))?;
        if let Some(link) = self.own_link(limiter)? {
            self.control_store(link, Action::Adjust { delta }, &targets, now);
            return Ok(0);
        }
        if delta < 0 {
            self.check_room(&targets, now)?;
        }
        // A dry run speaks only where no other member does.
        let mut least = (true, delta);
        for (index, key) in targets.into_iter().filter(|_| delta != 0) {
            let row =
                if delta < 0 { self.find_or_add(index, &key, now)? } else { self.limits[index].find(&key) };
            self.recall_plan(index, row, now);
            let serial = self.next_serial();
            let limit = &mut self.limits[index];
            let stamp = limit.touch(now, serial);
            least = least.min((!limit.definition.is_enforced, limit.adjust(row, delta, stamp)));
            self.wake_line(index, row);
        }
        Ok(least.1)
    }

    fn adjustable<'a>(&self, parts: &[Part<'a>]) -> Result<Vec<Target<'a>>> {
        let mut targets = Vec::new();
        for part in parts.chunks(1) {
            let mut found = self.meant_members(part)?;
            found.retain(|&(member, _)| self.limits[member].profile.period.is_some());
            if !found.is_empty() && !targets.is_empty() {
                return Err(error!(
                    InvalidRequest,
                    "adjust is ambiguous here, as several members read the key; name one as \"member\""
                ));
            }
            targets.append(&mut found);
        }
        let Some(&(first, _)) = targets.first() else {
            let (limiter, key) = parts[0];
            let mut members = self.chain_of(limiter)?.members().iter().map(|&member| &self.limits[member]);
            let lacks_key = |it: &&Limit| {
                it.is_keyed() && !it.reads(key) && (it.is_table() || it.profile.period.is_some())
            };
            return Err(members.find(lacks_key).map_or_else(
                || {
                    error!(
                        InvalidRequest,
                        "adjust needs a rate limit; to change a number of slots, use reconfigure"
                    )
                },
                Limit::missing_key,
            ));
        };
        let unit = |limit: &'_ Limit| {
            limit.definition.unit.clone().filter(|_| limit.definition.counting == Counting::Other)
        };
        if targets.iter().any(|&(limit, _)| unit(&self.limits[limit]) != unit(&self.limits[first])) {
            return Err(error!(
                InvalidRequest,
                "adjust is ambiguous here, as the members count different units; name one as \"member\""
            ));
        }
        Ok(targets)
    }
}
