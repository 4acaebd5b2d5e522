//! Those who wait for a limiter to be idle. They sleep on while it is still busy, so a release costs the same
//! however many they are.

use foldhash::HashMap;
use paceline::{LimiterId, Nanos};

use crate::waiters::Wake;

/// By the address of the function.
type Wakes = HashMap<usize, Wake>;

#[derive(Default)]
struct Watch {
    own: Wakes,
    /// The latest that one of `own` will look again unwoken.
    looks_by: Nanos,
    /// Those who wait only for its runs, as the idlers of a chain that has it do.
    for_runs: Wakes,
}

#[derive(Default)]
pub struct Idlers(HashMap<LimiterId, Watch>);

impl Idlers {
    pub fn has_any(&self, limiter: LimiterId) -> bool {
        self.0.contains_key(&limiter)
    }

    pub fn watch(&mut self, limiter: LimiterId, looks_at: Option<Nanos>, wake: Wake) {
        let watch = self.0.entry(limiter).or_default();
        watch.looks_by = watch.looks_by.max(looks_at.unwrap_or(Nanos::MAX));
        watch.own.insert(wake.as_ptr().addr(), wake);
    }

    pub fn watch_runs(&mut self, part: LimiterId, wake: Wake) {
        self.0.entry(part).or_default().for_runs.insert(wake.as_ptr().addr(), wake);
    }

    /// The function is to be freed unlocked.
    #[must_use]
    pub fn unwatch(&mut self, limiter: LimiterId, address: usize) -> Option<Wake> {
        let watch = self.0.get_mut(&limiter)?;
        let wake = watch.own.remove(&address).or_else(|| watch.for_runs.remove(&address));
        if watch.own.is_empty() && watch.for_runs.is_empty() {
            self.0.remove(&limiter);
        }
        wake
    }

    /// Takes those who should look again at a limiter that has no runs, and is idle from `idle_at`.
    pub fn take_due(&mut self, limiter: LimiterId, idle_at: Option<Nanos>, now: Nanos) -> Vec<Wake> {
        let Some(Watch { own, looks_by, for_runs }) = self.0.remove(&limiter) else { return Vec::new() };
        let mut due: Vec<_> = for_runs.into_values().collect();
        if idle_at.is_some_and(|idle_at| idle_at <= now || idle_at < looks_by) {
            due.extend(own.into_values());
        } else if !own.is_empty() {
            self.0.insert(limiter, Watch { own, looks_by, ..Watch::default() });
        }
        due
    }
}
