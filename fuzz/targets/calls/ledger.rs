//! The grants of one limit, and the bound that its rule puts on them.

use paceline_fuzz::{Numbers, Rule};

pub struct Grant {
    pub serial: u64,
    pub key: &'static str,
    pub at: u64,
    /// Less whatever was given back.
    pub cost: u64,
    pub held: u64,
    pub released_at: Option<u64>,
}

pub struct Ledger {
    pub rule: Rule,
    pub numbers: Numbers,
    pub grants: Vec<Grant>,
}

impl Ledger {
    /// Adds a grant, given those that were made before it.
    pub fn record(&mut self, grant: Grant) {
        let (key, now) = (grant.key, grant.at);
        self.grants.push(grant);
        let [limit, per, lifetime] =
            [self.numbers.limit.get(), self.numbers.per.get(), self.numbers.lifetime.get()];
        let own = || self.grants.iter().filter(|grant| grant.key == key);
        let spent = |counts: &dyn Fn(&Grant) -> bool| -> u128 {
            own().filter(|grant| counts(grant)).map(|grant| u128::from(grant.cost)).sum()
        };
        let held = |lifetime: u64| -> u128 {
            let holds = own().filter(|grant| grant.released_at.is_none() && now - grant.at < lifetime);
            holds.map(|grant| u128::from(grant.held)).sum()
        };
        let used = match self.rule {
            Rule::Bucket => {
                let (per, mut total) = (u128::from(per), 0);
                for first in own().rev() {
                    total += u128::from(first.cost);
                    // It makes up for a timer that is from 1 µs to 5 ms late.
                    let made_up = if first.at < 1_000 { 0 } else { 5_000_000 };
                    let refilled = u128::from(now - first.at + made_up) * u128::from(limit);
                    assert!(
                        total * per <= u128::from(self.numbers.burst()) * per + refilled,
                        "over-admitted"
                    );
                }
                return;
            }
            Rule::EpochWindow | Rule::Counter => spent(&|grant| grant.at / per == now / per),
            // Any period overlaps at most two windows.
            Rule::FirstHitWindow => spent(&|grant| now - grant.at < per).div_ceil(2),
            Rule::Log => spent(&|grant| now - grant.at < per),
            Rule::ReleaseLog => {
                spent(&|grant| grant.released_at.unwrap_or(now).min(grant.at + lifetime) + per > now)
            }
            Rule::Segments => spent(&|grant| now - grant.at < per - per.div_ceil(self.numbers.segments())),
            Rule::Slots => held(u64::MAX),
            Rule::ExpiringSlots => held(lifetime),
            Rule::Aimd | Rule::Vegas => return assert!(held(lifetime) <= self.numbers.burst().into()),
            // Their grants follow a schedule or outcomes, and have no fixed bound.
            Rule::Pacer | Rule::Breaker => return,
        };
        assert!(used <= limit.into(), "over-admitted: {used} of {limit}");
    }
}
