//! The calls to `run` that wait or work. The engine sees work end only where it holds a slot.

use foldhash::HashMap;
use paceline::LimiterId;

use crate::owner::Owner;

struct Run {
    limiter: LimiterId,
    owner: Owner,
    is_counted: bool,
}

#[derive(Default)]
struct Tally {
    calls: u64,
    running: u64,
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
        self.by_number.insert(self.begun, Run { limiter, owner, is_counted: false });
        self.by_limiter.entry(limiter).or_default().calls += 1;
        self.begun
    }

    /// Counts a run whose work has begun, and holds no slot.
    pub fn count(&mut self, number: u64) {
        if let Some(run) = self.by_number.get_mut(&number) {
            run.is_counted = true;
            self.by_limiter.entry(run.limiter).or_default().running += 1;
        }
    }

    /// Returns the run's limiter, if that has no other.
    pub fn end(&mut self, number: u64) -> Option<LimiterId> {
        let Run { limiter, is_counted, .. } = self.by_number.remove(&number)?;
        let tally = self.by_limiter.get_mut(&limiter)?;
        tally.calls -= 1;
        tally.running -= u64::from(is_counted);
        (tally.calls == 0).then(|| self.by_limiter.remove(&limiter)).map(|_| limiter)
    }

    pub fn has_any(&self, limiter: LimiterId) -> bool {
        self.by_limiter.contains_key(&limiter)
    }

    pub fn running(&self, limiter: LimiterId) -> u64 {
        self.by_limiter.get(&limiter).map_or(0, |tally| tally.running)
    }

    pub fn lost_in_fork_by(&self, forker: Owner) -> Vec<u64> {
        let lost = self.by_number.iter().filter(|(_, run)| !run.owner.survives_fork_by(forker));
        lost.map(|(&number, _)| number).collect()
    }
}
