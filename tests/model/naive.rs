//! The rules as the manual states them. It keeps every charge for ever and recounts them for each
//! question, so it shares no shortcut with the engine.

use crate::plans::{Policy, Spec};

#[derive(Clone, Debug)]
struct Charge {
    key: usize,
    lease: Option<usize>,
    at: u64,
    amount: u64,
    released_at: Option<u64>,
    /// Where a first-hit window that counts it began.
    window_start: u64,
    is_forgotten: bool,
}

#[derive(Clone, Debug)]
pub struct NaiveLimit {
    pub spec: Spec,
    charges: Vec<Charge>,
    /// Each change of `limit`, with its time.
    rates: Vec<(u64, u64)>,
    replenishments: u64,
}

impl NaiveLimit {
    pub fn new(spec: &Spec, now: u64) -> Self {
        let mut limit =
            Self { spec: spec.clone(), charges: Vec::new(), rates: vec![(0, spec.limit)], replenishments: 0 };
        if let Policy::Bucket { burst, initial: Some(initial) } = spec.policy {
            limit.charge(0, None, burst - initial, now);
        }
        limit
    }

    pub fn capacity(&self) -> u64 {
        match self.spec.policy {
            Policy::Bucket { burst, .. } if self.spec.limit > 0 => burst,
            _ => self.spec.limit,
        }
    }

    pub fn remaining(&self, key: usize, now: u64) -> u64 {
        self.capacity().saturating_sub(self.used(key, self.time(now)))
    }

    pub fn is_fresh(&self, key: usize, now: u64) -> bool {
        self.used(key, self.time(now)) == 0
    }

    pub fn charge(&mut self, key: usize, lease: Option<usize>, amount: u64, now: u64) {
        let at = self.time(now);
        let open = self.of(key).find(|charge| at < charge.window_start + self.spec.per);
        let window_start = open.map_or(at, |charge| charge.window_start);
        // What belongs to no lease holds nothing, and nor does a grant of nothing.
        let released_at = (lease.is_none() || amount == 0).then_some(at);
        self.charges.push(Charge { key, lease, at, amount, released_at, window_start, is_forgotten: false });
    }

    pub fn release(&mut self, lease: usize, now: u64) {
        let now = self.time(now);
        if let Some(charge) = self.of_lease(lease) {
            charge.released_at.get_or_insert(now);
        }
    }

    /// Rewrites history, as if the grant had been for `real`.
    pub fn rewrite(&mut self, lease: usize, real: u64) {
        if let Some(charge) = self.of_lease(lease) {
            charge.amount = real;
        }
    }

    /// A lower cost counts from the grant, and an excess from now.
    pub fn settle(&mut self, key: usize, lease: usize, real: u64, now: u64) {
        let (policy, time) = (self.spec.policy, self.time(now));
        let Some(charge) = self.of_lease(lease) else { return };
        let is_held = |lifetime| {
            charge.amount > 0
                && !charge.is_forgotten
                && charge.released_at.is_none()
                && time < charge.at + lifetime
        };
        match policy {
            Policy::Concurrency { .. } => {}
            Policy::ReleaseLog { expire_after } if is_held(expire_after) => charge.amount = real,
            _ if real <= charge.amount => charge.amount = real,
            _ => {
                let excess = real - charge.amount;
                self.charge(key, None, excess, now);
            }
        }
    }

    pub fn set_limit(&mut self, limit: u64, now: u64) {
        self.rates.push((self.time(now), limit));
        self.spec.limit = limit;
    }

    pub fn is_slowed_bucket(&self) -> bool {
        matches!(self.spec.policy, Policy::Bucket { .. })
            && self.rates.iter().any(|&(_, rate)| rate > self.spec.limit)
    }

    pub fn replenish(&mut self) {
        self.replenishments += 1;
    }

    /// Forgets what a key has used.
    pub fn reset(&mut self, key: usize) {
        self.charges
            .iter_mut()
            .filter(|charge| charge.key == key)
            .for_each(|charge| charge.is_forgotten = true);
    }

    fn time(&self, now: u64) -> u64 {
        let (steps, per) = (self.replenishments, self.spec.per);
        match self.spec.policy {
            _ if !self.spec.manual => now,
            Policy::Segmented { segments } => (steps * per).div_ceil(segments),
            Policy::Concurrency { expire_after } => steps * expire_after.unwrap_or(0),
            _ => steps * per,
        }
    }

    fn of(&self, key: usize) -> impl Iterator<Item = &Charge> {
        self.charges
            .iter()
            .filter(move |charge| charge.key == key && charge.amount > 0 && !charge.is_forgotten)
    }

    fn of_lease(&mut self, lease: usize) -> Option<&mut Charge> {
        self.charges.iter_mut().find(|charge| charge.lease == Some(lease))
    }

    fn used(&self, key: usize, now: u64) -> u64 {
        let per = self.spec.per;
        let sum = |counts: &dyn Fn(&Charge) -> bool| -> u64 {
            self.of(key).filter(|charge| counts(charge)).map(|charge| charge.amount).sum()
        };
        match self.spec.policy {
            Policy::Bucket { .. } => self.missing_from_bucket(key, now),
            Policy::Fixed => sum(&|charge| charge.at / per == now / per),
            Policy::FirstHit => sum(&|charge| now < charge.window_start + per),
            Policy::Log => sum(&|charge| now < charge.at + per),
            Policy::ReleaseLog { expire_after } => sum(&|charge| {
                now < charge.released_at.unwrap_or(u64::MAX).min(charge.at + expire_after) + per
            }),
            Policy::Counter => {
                let previous = sum(&|charge| charge.at / per + 1 == now / per);
                sum(&|charge| charge.at / per == now / per) + previous * (per - now % per) / per
            }
            Policy::Segmented { segments } => {
                let segment = |time| u128::from(time) * u128::from(segments) / u128::from(per);
                sum(&|charge| segment(now) < segment(charge.at) + u128::from(segments))
            }
            Policy::Concurrency { expire_after } => sum(&|charge| {
                charge.released_at.is_none() && expire_after.is_none_or(|lifetime| now < charge.at + lifetime)
            }),
        }
    }

    /// Replays the bucket in fractions of 1 / `per`, and rounds up to whole permits.
    fn missing_from_bucket(&self, key: usize, now: u64) -> u64 {
        let per = u128::from(self.spec.per);
        let (mut missing, mut last) = (0u128, 0);
        for (at, amount) in self.of(key).map(|charge| (charge.at, charge.amount)).chain([(now, 0)]) {
            missing = missing.saturating_sub(self.refilled(last, at)) + u128::from(amount) * per;
            last = at;
        }
        missing.div_ceil(per) as u64
    }

    fn refilled(&self, from: u64, to: u64) -> u128 {
        let ends = self.rates.iter().skip(1).map(|&(since, _)| since).chain([u64::MAX]);
        let refill = |(&(since, rate), until): (&(u64, u64), u64)| {
            u128::from(until.min(to).saturating_sub(since.max(from))) * u128::from(rate)
        };
        self.rates.iter().zip(ends).map(refill).sum()
    }
}
