//! A grant, from when it is made until it is redeemed, let go of, or expires.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use paceline::clock::Clock;
use paceline::{Kind, Nanos, Options, Result, native};

use super::caps::PENALTY;
use super::lock;
use super::timers::{RuntimeClock, Timer};
use crate::convert::nanos;

/// The time for which a tenant may leave shared slots and trials unused.
pub(super) struct IdleBudget {
    /// A permit is a nanosecond. A request takes one, so none passes while it is in debt.
    pub bucket: native::Limiter,
    lifetime: Duration,
    clock: RuntimeClock,
}

impl IdleBudget {
    pub fn new(runtime: &native::Runtime, clock: RuntimeClock, lifetime: Duration) -> Result<Self> {
        let options = Options::new()
            .with("limit", nanos(lifetime))
            .with("per", lifetime * (PENALTY as u32 + 1))
            .with("unit", "requests");
        Ok(Self { bucket: runtime.create(Kind::TokenBucket, options)?, lifetime, clock })
    }

    /// Many leases can expire together, so the debt stops growing once it is that of a whole lifetime.
    fn charge(&self, since: Nanos) {
        let idle = self.clock.now().saturating_sub(since).min(nanos(self.lifetime));
        let debt = || self.bucket.peek(()).ok().and_then(|answer| answer.retry_after).unwrap_or(0);
        if idle > 0 && debt() < nanos(self.lifetime) * PENALTY {
            _ = self.bucket.adjust(-idle.cast_signed(), ());
        }
    }
}

/// Dropping it releases the grant.
pub(super) struct Hold {
    grant: Arc<Mutex<Option<Grant>>>,
    _expiry: Option<Timer>,
}

pub(super) struct Grant {
    /// Until it is redeemed.
    pub lease: Option<crate::Lease>,
    pub since: Nanos,
    /// Set if it holds something shared.
    pub budget: Option<Arc<IdleBudget>>,
    /// Its part of the tenant's share.
    pub _share: Option<Arc<native::Lease<'static>>>,
}

impl Hold {
    pub fn new(grant: Grant) -> Self {
        let (budget, since) = (grant.budget.clone(), grant.since);
        let grant = Arc::new(Mutex::new(Some(grant)));
        let expiry = budget.map(|budget| {
            let age = Duration::from_nanos(budget.clock.now().saturating_sub(since));
            let grant = Arc::downgrade(&grant);
            let expire = move || drop(grant.upgrade().and_then(|grant| lock(&grant).take()));
            Timer::set(&budget.clock, budget.lifetime.saturating_sub(age), expire)
        });
        Self { grant, _expiry: expiry }
    }

    /// The lease, unless it has expired.
    pub fn redeem(self) -> Option<crate::Lease> {
        let mut grant = lock(&self.grant).take()?;
        // Redeeming promptly costs nothing, however often a guest does it.
        grant.since += grant.budget.as_ref().map_or(0, |budget| nanos(budget.lifetime) / (PENALTY + 1));
        grant.lease.take()
    }
}

/// Whatever the guest says of its work, the release reports no outcome.
impl Drop for Grant {
    fn drop(&mut self) {
        self.budget.as_ref().inspect(|budget| budget.charge(self.since));
        self.lease.take().inspect(|lease| lease.release());
    }
}
