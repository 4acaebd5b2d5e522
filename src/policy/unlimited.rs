//! The policy that admits everything. A chain keeps its own pauses and queue on limits with this
//! policy, so that they work as a member's do. So do partition tables and outside members.

use super::{Policy, Profile, Stamp};
use crate::codec::{Reader, Writer};
use crate::error::Result;
use crate::units::Nanos;

pub(crate) struct Unlimited;

impl Policy for Unlimited {
    type State = ();

    fn profile(&self) -> Profile {
        Profile::new("chain", u64::MAX, None)
    }

    fn ready_at(&self, _: &(), _cost: u64, _now: Nanos) -> Nanos {
        0
    }

    fn charge(&mut self, _: &mut (), _cost: u64, _stamp: Stamp) {}

    fn remaining(&self, _: &(), _now: Nanos) -> u64 {
        u64::MAX
    }

    fn fresh_at(&self, _: &(), _now: Nanos) -> Nanos {
        0
    }

    fn fresh_after(&self, _: &(), _cost: u64, _now: Nanos) -> Nanos {
        0
    }

    fn refund(&mut self, _: &mut (), _permits: u64, _grant: u64, _now: Nanos) {}

    fn give(&mut self, _: &mut (), _permits: u64, _stamp: Stamp) {}

    fn retune(&mut self, _new: Self, _states: &mut dyn Iterator<Item = &mut ()>, _stamp: Stamp) {}

    fn save(&self, _: &(), _now: Nanos, _out: &mut Writer) {}

    fn load(&mut self, _: &mut (), _then: Stamp, _input: &mut Reader) -> Result<()> {
        Ok(())
    }
}
