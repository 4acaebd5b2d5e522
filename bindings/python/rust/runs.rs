//! The calls to `run` that wait or work. The engine sees work end only where it holds a slot.

use foldhash::HashMap;
use paceline::LimiterId;

use crate::owner::Owner;

struct Run {
    limiter: LimiterId,
    owner: Owner,
    work: Working,
}

/// Runs whose work has begun.
#[derive(Clone, Copy, Default)]
pub struct Working {
    pub all: u64,
    /// Those whose leases hold nothing, so that the engine cannot count them.
    pub unseen: u64,
}

#[derive(Default)]
struct Tally {
    calls: u64,
    working: Working,
}

#[derive(Default)]
pub struct Runs {
    by_number: HashMap<u64, Run>,
    by_limiter: HashMap<LimiterId, Tally>,
    begun: u64,
}

impl Runs {
    pub fn begin(&mut self, limiter: LimiterId, owner: Owner) -> u64 {
        self.begun += 1;
        self.by_number.insert(self.begun, Run { limiter, owner, work: Working::default() });
        self.by_limiter.entry(limiter).or_default().calls += 1;
        self.begun
    }

    pub fn start_work(&mut self, number: u64, holds: bool) {
        if let Some(run) = self.by_number.get_mut(&number) {
            run.work = Working { all: 1, unseen: u64::from(!holds) };
            let working = &mut self.by_limiter.entry(run.limiter).or_default().working;
            working.all += run.work.all;
            working.unseen += run.work.unseen;
        }
    }

    /// Returns the run's limiter, if that has no other.
    pub fn end(&mut self, number: u64) -> Option<LimiterId> {
        let Run { limiter, work, .. } = self.by_number.remove(&number)?;
        let tally = self.by_limiter.get_mut(&limiter)?;
        tally.calls -= 1;
        tally.working.all -= work.all;
        tally.working.unseen -= work.unseen;
        (tally.calls == 0).then(|| self.by_limiter.remove(&limiter)).map(|_| limiter)
    }

    pub fn has_any(&self, limiter: LimiterId) -> bool {
        self.by_limiter.contains_key(&limiter)
    }

    pub fn working(&self, limiter: LimiterId) -> Working {
        self.by_limiter.get(&limiter).map(|tally| tally.working).unwrap_or_default()
    }

    pub fn lost_in_fork_by(&self, forker: Owner) -> Vec<u64> {
        let lost = self.by_number.iter().filter(|(_, run)| !run.owner.survives_fork_by(forker));
        lost.map(|(&number, _)| number).collect()
    }
}
