//! Leases kept by number, for a host on the other side of a language boundary.
//!
//! Most grants are plain: of one rate limit, and dropped without being settled. Such a grant is kept as the
//! few numbers that name it, and becomes a [`Lease`] only if something is done with it.

use alloc::{boxed::Box, string::String};
use core::mem;

use super::{Engine, FastAnswer, Lease, LimiterId, MemberId, Mode};
use crate::collections::{Slab, memory};
use crate::ids::Handle;
use crate::plan::Plan;
use crate::request::{Key, Request};
use crate::units::Nanos;

/// Leases by number. A number is never mistaken for a later one.
#[derive(Default)]
pub struct LeaseTable(Slab<Kept>);

enum Kept {
    Plain { limiter: LimiterId, member: MemberId, serial: u64, cost: u64, limit: u64, key: Option<String> },
    Full(Box<Lease>),
}

impl LeaseTable {
    /// [`Engine::decide_plain`], with the number of the lease if it grants. A grant takes the key.
    #[inline(always)]
    pub fn decide_plain(
        &mut self,
        engine: &mut Engine,
        limiter: LimiterId,
        cost: u64,
        key: Option<&mut String>,
        mode: Mode,
        now: Nanos,
    ) -> Option<(FastAnswer, Option<u64>)> {
        self.decide(engine, limiter, cost, key, |engine, key| {
            engine.decide_plain(limiter, cost, key, mode, now)
        })
    }

    /// The same for [`Engine::decide_planned`].
    #[allow(clippy::too_many_arguments)]
    #[inline]
    pub fn decide_planned(
        &mut self,
        engine: &mut Engine,
        limiter: LimiterId,
        cost: u64,
        key: Option<&mut String>,
        plan: Option<&Plan>,
        mode: Mode,
        now: Nanos,
    ) -> Option<(FastAnswer, Option<u64>)> {
        if plan.is_none() && engine.limits[engine.chains.get(limiter.0)?.lone?].is_plain {
            return None;
        }
        self.decide(engine, limiter, cost, key, |engine, key| {
            engine.decide_planned(limiter, cost, key, plan, mode, now)
        })
    }

    #[inline(always)]
    fn decide(
        &mut self,
        engine: &mut Engine,
        limiter: LimiterId,
        cost: u64,
        key: Option<&mut String>,
        decide: impl FnOnce(&mut Engine, Option<&str>) -> Option<FastAnswer>,
    ) -> Option<(FastAnswer, Option<u64>)> {
        let &[limit] = &*engine.chains.get(limiter.0)?.limits else { return None };
        if engine.limits[limit].profile.holds || !memory::can_lease() {
            return None;
        }
        let answer = decide(engine, key.as_deref().map(String::as_str))?;
        if answer.denial.is_some() {
            return Some((answer, None));
        }
        let key = key.map(mem::take);
        memory::note_lease(key.as_ref().map_or(0, String::len) + size_of::<Kept>());
        let plain = Kept::Plain {
            limiter,
            member: engine.member_id(limit),
            serial: answer.serial,
            cost,
            limit: answer.reading.limit,
            key,
        };
        Some((answer, Some(number(self.0.insert(plain)))))
    }

    /// Keeps a lease, and returns its number.
    pub fn insert(&mut self, lease: Lease) -> u64 {
        number(self.0.insert(Kept::Full(Box::new(lease))))
    }

    /// The lease with this number, unless it was removed.
    pub fn get_mut(&mut self, engine: &Engine, number: u64) -> Option<&mut Lease> {
        let kept = self.0.get(handle(number)).is_some().then(|| &mut self.0[handle(number).index])?;
        if let Kept::Plain { limiter, member, serial, cost, limit, key } = kept {
            let mut request = Request::new().cost(*cost);
            request.key = key.as_deref().map_or(Key::None, Key::One);
            let share = engine.share(*member, &request).map(|share| share.granted_under(*limit).into_owned());
            *kept = Kept::Full(Box::new(Lease::of_share(*limiter, *serial, share)));
        }
        if let Kept::Full(lease) = kept { Some(lease) } else { None }
    }

    /// Forgets a lease, and returns it unless it is a plain one that nothing was done with.
    #[inline]
    pub fn remove(&mut self, number: u64) -> Option<Box<Lease>> {
        self.0.get(handle(number))?;
        if let Kept::Full(lease) = self.0.remove(handle(number).index)? { Some(lease) } else { None }
    }
}

fn number(handle: Handle) -> u64 {
    u64::from(handle.generation) << 32 | u64::from(handle.index)
}

fn handle(number: u64) -> Handle {
    Handle { index: number as u32, generation: (number >> 32) as u32 }
}
