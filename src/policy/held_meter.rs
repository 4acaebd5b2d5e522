//! How a limit holds its meter.

use alloc::boxed::Box;
use core::any::Any;
use core::ops::{Deref, DerefMut};

use super::bucket::Bucket;
use super::meter::PerKey;
use super::{Meter, Planned, Policy, Stamp, Unlimited, Usage, meter};
use crate::keys::Row;
use crate::plan::Numbers;
use crate::units::Nanos;

/// A limit's meter. It knows a bucket for one, so that the commonest decision is no virtual call.
pub(crate) struct HeldMeter(Held);

enum Held {
    Bucket(Box<PerKey<Bucket>>),
    Other(Box<dyn Meter>),
    Planned(Box<Planned>),
}

impl From<Box<dyn Meter>> for HeldMeter {
    fn from(meter: Box<dyn Meter>) -> Self {
        if (&*meter as &dyn Any).is::<PerKey<Bucket>>() {
            Self(Held::Bucket((meter as Box<dyn Any>).downcast().expect("a bucket")))
        } else {
            Self(Held::Other(meter))
        }
    }
}

impl HeldMeter {
    pub fn into_box(self) -> Box<dyn Meter> {
        match self.0 {
            Held::Bucket(bucket) => bucket,
            Held::Other(meter) => meter,
            Held::Planned(planned) => planned,
        }
    }

    #[inline(always)]
    pub fn is_ready(&self, row: Row, cost: u64, now: Nanos) -> bool {
        match &self.0 {
            Held::Bucket(bucket) => bucket.policy.has(&bucket.states[row], cost, now),
            _ => self.ready_at(row, cost, now) <= now,
        }
    }

    /// `try_charge`, for a key whose numbers, if it has its own, are [steady](Planned::steady_numbers).
    #[inline(always)]
    pub fn try_charge_steady(&mut self, row: Row, cost: u64, stamp: Stamp) -> (Nanos, Usage) {
        match &mut self.0 {
            Held::Planned(planned) => by_fields(planned.try_charge_steady(row, cost, stamp)),
            _ => self.try_charge(row, cost, stamp),
        }
    }

    #[inline(always)]
    pub fn try_charge(&mut self, row: Row, cost: u64, stamp: Stamp) -> (Nanos, Usage) {
        match &mut self.0 {
            Held::Bucket(bucket) => bucket.policy.try_charge(&mut bucket.states[row], cost, stamp),
            _ => by_fields((**self).try_charge(row, cost, stamp)),
        }
    }

    #[inline(always)]
    pub fn set_numbers(&mut self, numbers: &Numbers) {
        match &mut self.0 {
            Held::Bucket(bucket) => bucket.policy.set_numbers(numbers),
            _ => (**self).set_numbers(numbers),
        }
    }

    pub fn is_bucket(&self) -> bool {
        matches!(self.0, Held::Bucket(_))
    }

    #[inline(always)]
    pub fn planned(&self) -> Option<&Planned> {
        if let Held::Planned(planned) = &self.0 { Some(planned) } else { None }
    }

    #[inline(always)]
    pub fn planned_mut(&mut self) -> Option<&mut Planned> {
        if let Held::Planned(planned) = &mut self.0 { Some(planned) } else { None }
    }

    pub fn make_planned(&mut self) {
        if self.planned().is_none() {
            self.0 = Held::Planned(Box::new(Planned::new(self.take())));
        }
    }

    pub fn make_plain(&mut self, stamp: Stamp) {
        *self = match self.take() {
            Self(Held::Planned(planned)) => planned.into_plain(stamp),
            plain => plain,
        };
    }

    fn take(&mut self) -> Self {
        core::mem::replace(self, meter(Unlimited).into())
    }
}

/// Moves a call's result field by field. A copy of the whole is a call out of wasm, and would keep the result of an
/// inlined branch beside it in memory too.
#[inline(always)]
pub(super) fn by_fields((ready_at, usage): (Nanos, Usage)) -> (Nanos, Usage) {
    let Usage { limit, remaining, used, fresh_at, lag, level } = usage;
    (ready_at, Usage { limit, remaining, used, fresh_at, lag, level })
}

impl Deref for HeldMeter {
    type Target = dyn Meter;

    #[inline(always)]
    fn deref(&self) -> &dyn Meter {
        match &self.0 {
            Held::Bucket(bucket) => &**bucket,
            Held::Other(meter) => &**meter,
            Held::Planned(planned) => &**planned,
        }
    }
}

impl DerefMut for HeldMeter {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut dyn Meter {
        match &mut self.0 {
            Held::Bucket(bucket) => &mut **bucket,
            Held::Other(meter) => &mut **meter,
            Held::Planned(planned) => &mut **planned,
        }
    }
}
