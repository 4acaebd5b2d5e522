//! The tasks that wait for a limiter to be idle.

use core::task::Waker;
use std::collections::{BTreeMap, BTreeSet};
use std::vec::Vec;

use super::Map;
use super::backend::Backend;
use crate::engine::LimiterId;
use crate::units::Nanos;

#[derive(Default)]
pub(super) struct Idlers {
    limiters: Map<LimiterId, Watch>,
    /// When to ask the backend about a limiter again, unless it gives notice first.
    checks: BTreeSet<(Nanos, LimiterId)>,
    serial: u64,
    /// Whether a check has been added or removed since the last [`serve`](Self::serve).
    pub has_changed: bool,
}

#[derive(Default)]
struct Watch {
    wakers: BTreeMap<u64, Waker>,
    check_at: Option<Nanos>,
}

impl Idlers {
    /// Returns the new task's number.
    pub fn add(&mut self, limiter: LimiterId, waker: Waker) -> u64 {
        self.serial += 1;
        self.limiters.entry(limiter).or_default().wakers.insert(self.serial, waker);
        self.recheck(limiter);
        self.serial
    }

    /// None once the limiter has been idle, even if that is over by now.
    pub fn waker(&mut self, limiter: LimiterId, number: u64) -> Option<&mut Waker> {
        self.limiters.get_mut(&limiter)?.wakers.get_mut(&number)
    }

    pub fn remove(&mut self, limiter: LimiterId, number: u64) -> Option<Waker> {
        let wakers = &mut self.limiters.get_mut(&limiter)?.wakers;
        let waker = wakers.remove(&number);
        if wakers.is_empty() {
            self.schedule(limiter, None);
            self.limiters.remove(&limiter);
        }
        waker
    }

    pub fn limiters(&self) -> impl Iterator<Item = LimiterId> {
        self.limiters.keys().copied()
    }

    /// Has the next [`serve`](Self::serve) look at this limiter.
    pub fn recheck(&mut self, limiter: LimiterId) {
        self.schedule(limiter, Some(0));
    }

    #[inline]
    pub fn next_check(&self) -> Option<Nanos> {
        self.checks.first().map(|&(at, _)| at)
    }

    pub fn serve(&mut self, backend: &mut dyn Backend, now: Nanos, woken: &mut Vec<Waker>) {
        while let Some(&(_, limiter)) = self.checks.first().filter(|&&(at, _)| at <= now) {
            // A limiter that is closed is idle.
            let idle_at = backend.watch_idle(limiter, now).unwrap_or(Some(now));
            self.schedule(limiter, idle_at.filter(|&at| at > now));
            if idle_at.is_some_and(|at| at <= now) {
                woken.extend(
                    self.limiters.remove(&limiter).into_iter().flat_map(|watch| watch.wakers.into_values()),
                );
            }
        }
        self.has_changed = false;
    }

    fn schedule(&mut self, limiter: LimiterId, at: Option<Nanos>) {
        let Some(watch) = self.limiters.get_mut(&limiter) else { return };
        if let Some(earlier) = core::mem::replace(&mut watch.check_at, at) {
            self.checks.remove(&(earlier, limiter));
        }
        self.has_changed = true;
        self.checks.extend(at.map(|at| (at, limiter)));
    }
}
