//! The calls to `run` that wait or work. The engine sees work end only where it holds a slot.
//!
//! Nor does it see a member of one's own get its slot back, so a lease that has such a slot is a run too.

use std::collections::hash_map::Entry;
use std::iter::{Sum, once};

use foldhash::HashMap;
use paceline::LimiterId;

use crate::owner::Owner;

struct Run {
    limiter: LimiterId,
    owner: Owner,
    is_call: bool,
    has_own_slots: bool,
    work: RunCount,
    /// Those that its grant went through.
    partitions: Vec<LimiterId>,
}

/// Runs whose work has begun.
#[derive(Clone, Copy, Default)]
pub struct RunCount {
    pub all: u64,
    /// Those whose leases hold nothing, so that the engine cannot count them.
    pub unseen: u64,
}

impl Sum for RunCount {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            all: sum.all + part.all,
            unseen: sum.unseen + part.unseen,
        })
    }
}

#[derive(Default)]
struct Tally {
    runs: u64,
    calls: u64,
    working: RunCount,
}

#[derive(Default)]
pub struct Runs {
    by_number: HashMap<u64, Run>,
    /// A partition has the runs that work through it.
    by_limiter: HashMap<LimiterId, Tally>,
    begun: u64,
}

impl Runs {
    pub fn begin(&mut self, limiter: LimiterId, owner: Owner, is_call: bool) -> u64 {
        self.begun += 1;
        let run = Run {
            limiter,
            owner,
            is_call,
            has_own_slots: false,
            work: RunCount::default(),
            partitions: Vec::new(),
        };
        self.by_number.insert(self.begun, run);
        let tally = self.by_limiter.entry(limiter).or_default();
        tally.runs += 1;
        tally.calls += u64::from(is_call);
        self.begun
    }

    pub fn start_work(&mut self, number: u64, holds: bool, has_own_slots: bool, partitions: &[LimiterId]) {
        let Some(run) = self.by_number.get_mut(&number).filter(|run| run.work.all == 0) else { return };
        run.has_own_slots = has_own_slots;
        (run.work, run.partitions) = (RunCount { all: 1, unseen: u64::from(!holds) }, partitions.into());
        partitions.iter().for_each(|&partition| self.by_limiter.entry(partition).or_default().runs += 1);
        for &limiter in once(&run.limiter).chain(partitions) {
            let working = &mut self.by_limiter.entry(limiter).or_default().working;
            *working = [*working, run.work].into_iter().sum();
        }
    }

    pub fn give(&mut self, number: u64, owner: Owner) {
        self.by_number.entry(number).and_modify(|run| run.owner = owner);
    }

    /// Returns the run's limiter, if that has no other.
    pub fn end(&mut self, number: u64) -> Option<LimiterId> {
        let Run { limiter, is_call, work, partitions, .. } = self.by_number.remove(&number)?;
        self.by_limiter.get_mut(&limiter)?.calls -= u64::from(is_call);
        for id in once(limiter).chain(partitions) {
            let Entry::Occupied(mut entry) = self.by_limiter.entry(id) else { continue };
            let tally = entry.get_mut();
            tally.runs -= 1;
            tally.working.all -= work.all;
            tally.working.unseen -= work.unseen;
            if tally.runs == 0 {
                entry.remove();
            }
        }
        (!self.has_any(limiter)).then_some(limiter)
    }

    pub fn has_any(&self, limiter: LimiterId) -> bool {
        self.by_limiter.contains_key(&limiter)
    }

    pub fn has_calls(&self, limiter: LimiterId) -> bool {
        self.by_limiter.get(&limiter).is_some_and(|tally| tally.calls > 0)
    }

    pub fn working(&self, limiter: LimiterId) -> RunCount {
        self.by_limiter.get(&limiter).map(|tally| tally.working).unwrap_or_default()
    }

    pub fn with_own_slots(&self) -> impl Iterator<Item = (LimiterId, Owner)> {
        self.by_number.values().filter(|run| run.has_own_slots).map(|run| (run.limiter, run.owner))
    }

    pub fn lost_in_fork_by(&self, forker: Owner) -> Vec<u64> {
        let lost = self.by_number.iter().filter(|(_, run)| !run.owner.survives_fork_by(forker));
        lost.map(|(&number, _)| number).collect()
    }
}
