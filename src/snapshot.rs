//! Saving a limiter's usage and pauses, and restoring them in any host.

use alloc::{string::String, vec::Vec};

use crate::codec::{Reader, Writer};
use crate::collections::memory;
use crate::engine::{Chain, Engine, LimiterId};
use crate::error::{Quoted, Result, error};
use crate::parse::same_name;
use crate::policy::Stamp;
use crate::units::{Nanos, SECOND};

impl Engine {
    /// The limiter's usage and pauses, anchored to the wall time `wall`. Waiters and counts are left out.
    pub fn snapshot(&self, limiter: LimiterId, now: Nanos, wall: Nanos) -> Result<Vec<u8>> {
        let chain = self.chain_of(limiter)?;
        let (held, (member_count, limits)) = (self.held_time(chain, now), self.saved_limits(chain)?);
        let mut out = Writer::new();
        out.number(anchor(held, wall));
        out.number(member_count as u64);
        out.number(limits.len() as u64);
        if let Some(names) = self.names_in(chain) {
            out.text(&names);
        }
        for limit in limits {
            self.limits[limit].save(held, &mut out);
        }
        memory::require(out.is_whole())?;
        Ok(out.finish())
    }

    /// Replaces the limiter's usage and pauses with a snapshot's, less the wall time that has passed.
    /// Live leases keep their slots. If the snapshot is refused, nothing changes.
    pub fn restore(&mut self, limiter: LimiterId, snapshot: &[u8], now: Nanos, wall: Nanos) -> Result<()> {
        let chain = self.chain_of(limiter)?;
        let (now, (member_count, limits)) = (self.held_time(chain, now), self.saved_limits(chain)?);
        let mut input = Reader::open(snapshot)?;
        let then = now.saturating_sub(anchor(now, wall).saturating_sub(input.number()?));
        let (members, sections) = (input.number()?, input.number()?);
        if members != member_count as u64 {
            return Err(error!(
                InvalidSnapshot,
                "the snapshot is of a different policy: it has {members} limits, and here there are {member_count}"
            ));
        }
        if (sections == members) != (limits.len() == member_count) {
            return Err(error!(
                InvalidSnapshot,
                "the snapshot is of a different policy: one is a chain and the other is not"
            ));
        }
        if let Some(names) = self.names_in(chain) {
            let saved = input.text()?;
            if !same_name(saved, &names) {
                return Err(error!(
                    InvalidSnapshot,
                    "the snapshot is of a different policy: its members' names, in order, are {}, and here they are {}",
                    Quoted(saved),
                    Quoted(&names)
                ));
            }
        }
        let mut trial = input.trial();
        limits.iter().try_for_each(|&limit| self.limits[limit].check_saved(&mut trial))?;
        trial.finish()?;
        let stamp = Stamp { now, serial: self.next_serial() };
        limits
            .iter()
            .try_for_each(|&limit| self.limits[limit].restore(&mut input, then, stamp, &self.seed))?;
        self.wake_limits(&limits);
        Ok(())
    }

    /// How many built-in members it has; and those and, for a chain, its own limits.
    fn saved_limits(&self, chain: &Chain) -> Result<(usize, Vec<u32>)> {
        if chain.members().iter().any(|&member| self.limits[member].is_table()) {
            return Err(error!(
                InvalidRequest,
                "a snapshot cannot hold a partitioned member: use \"by\", or save the other members and each partition apart"
            ));
        }
        let mut limits = chain.members().to_vec();
        limits.retain(|&member| self.limits[member].is_metered() && !self.limits[member].is_stored());
        let member_count = limits.len();
        if member_count == 0 {
            return Err(error!(
                InvalidRequest,
                "a snapshot holds built-in members, and this limiter has none"
            ));
        }
        limits.extend_from_slice(if chain.own_from == 0 { &[] } else { chain.own() });
        Ok((member_count, limits))
    }

    /// The names of a chain's members and nested chains. Nothing else tells like members apart.
    fn names_in(&self, chain: &Chain) -> Option<String> {
        let (mut names, mut end) = (String::new(), 0);
        for &limit in chain.limits[..chain.own_from]
            .iter()
            .filter(|&&limit| !self.limits[limit].is_outside() && self.limits[limit].link.is_none())
        {
            if let Some(name) = &self.limits[limit].definition.name {
                names.push_str(name);
                end = names.len();
            }
            names.push(',');
        }
        (chain.own_from > 0).then(|| names[..end].into())
    }
}

/// The wall time of `now`. While the two clocks agree, `now` is the finer reading and keeps windows
/// aligned; they part when the machine sleeps or its time is set.
fn anchor(now: Nanos, wall: Nanos) -> Nanos {
    if now.abs_diff(wall) < SECOND { now } else { wall }
}
