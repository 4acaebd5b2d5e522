//! One tenant's way to the lent limiter. Each cap is an ordinary limiter in a runtime of the tenant's own,
//! so a call that is past a cap takes no lock that another tenant needs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_lite::future::or;
use paceline::clock::Clock;
use paceline::{
    Answer, Key, Kind, Member, MemberKind, Nanos, Options, Plan, Reason, Request, Result, Statistics, native,
};

use super::caps::{Caps, PENALTY};
use super::hold::{Grant, Hold, IdleBudget};
use super::lock;
use super::timers::RuntimeClock;
use super::wait::without_refund;
use crate::convert::nanos;

pub(super) struct Tenant {
    limiter: crate::Limiter,
    key: Option<String>,
    pub plan: Mutex<Option<Plan>>,
    pub clock: RuntimeClock,
    /// A slot for each open lease or wait.
    pub open: native::Limiter,
    calls: native::Limiter,
    idle: Option<Arc<IdleBudget>>,
    /// The chain of `calls`, `idle`, and its share of each shared member that has slots.
    caps: native::Limiter,
    /// One slot, so that the tenant has one place in the limiter's queue. Its other waits queue here.
    line: native::Limiter,
    /// Paused while its waits for several permits let everyone else pass.
    claims: native::Limiter,
    /// How many permits each shared member gathers, and in about what time.
    shared_rates: Vec<(u64, Nanos)>,
    last_statistics: Mutex<Option<Statistics>>,
}

pub(super) struct Decision {
    pub answer: Answer,
    pub hold: Option<Hold>,
}

impl Decision {
    pub fn refused(reason: Reason, retry_after: Option<Duration>) -> Self {
        Self { answer: crate::Lease::refused(reason, retry_after).answer().into_owned(), hold: None }
    }

    /// The refusal of a cap, if it is one. Its figures would mean nothing to the guest.
    fn by_cap(lease: &native::Lease) -> Option<Self> {
        lease.reason().map(|reason| Self::refused(reason, lease.retry_after()))
    }
}

impl Tenant {
    pub fn new(limiter: crate::Limiter, key: Option<&str>, caps: Caps) -> Result<Self> {
        caps.check()?;
        let clock = RuntimeClock(limiter.runtime());
        let runtime = native::Runtime::with_clock(clock.clone());
        let slots = |limit: u64| runtime.create(Kind::Concurrency, Options::new().with("limit", limit));
        let a_second = Options::new().with("limit", caps.calls_per_second).with("per", "1s");
        let calls = runtime.create(Kind::TokenBucket, a_second.with("unit", "requests"))?;

        // A limiter that is closed has no members, and gives its error to each call.
        let mut shared = limiter.members().unwrap_or_default();
        shared.retain(|member| {
            member.is_enforced && member.by.is_none() && member.kind != MemberKind::Partitioned
        });
        let is_held = shared.iter().any(|member| member.holds || member.kind == MemberKind::Outside);
        let idle = caps.hold.filter(|_| is_held).map(|hold| IdleBudget::new(&runtime, clock.clone(), hold));
        let idle = idle.transpose()?.map(Arc::new);
        let shares: Vec<_> =
            (shared.iter().filter(|member| member.holds && member.kind == MemberKind::BuiltIn))
                .map(|member| runtime.create(Kind::Concurrency, share_of(member, caps.share)))
                .collect::<Result<_>>()?;
        let members = shares.iter().chain([&calls]).chain(idle.as_ref().map(|idle| &idle.bucket));

        Ok(Self {
            caps: runtime.chain(members, Options::new())?,
            shared_rates: shared.iter().map(|member| rate_of(member, caps.hold)).collect(),
            open: slots(caps.open)?,
            line: slots(1)?,
            claims: slots(1)?,
            key: key.map(String::from),
            plan: Mutex::default(),
            last_statistics: Mutex::default(),
            limiter,
            clock,
            calls,
            idle,
        })
    }

    pub fn statistics(&self) -> Result<Statistics> {
        if !self.calls.attempt(())?.is_granted()
            && let Some(last) = *lock(&self.last_statistics)
        {
            return Ok(last);
        }
        let statistics = self.statistics_under(self.plan().as_ref())?;
        *lock(&self.last_statistics) = Some(statistics);
        Ok(statistics)
    }

    pub fn statistics_under(&self, plan: Option<&Plan>) -> Result<Statistics> {
        match plan {
            Some(plan) => self.limiter.statistics_under(self.key(), plan),
            None => self.limiter.statistics(self.key()),
        }
    }

    pub fn attempt(&self, permits: u64) -> Result<Decision> {
        let share = Arc::new(self.caps.attempt(permits.max(1))?.into_owned());
        if let Some(refusal) = Decision::by_cap(&share) {
            return Ok(refusal);
        }
        let (plan, mut request) = (self.plan(), Request::new().cost(permits));
        (request.key, request.plan) = (self.key(), plan.as_ref());
        Ok(self.decision(self.limiter.attempt(request)?, permits, self.clock.now(), &share))
    }

    pub async fn acquire(&self, permits: u64, timeout: Option<Nanos>) -> Result<Decision> {
        let start = self.clock.now();
        let request = |cost: u64| {
            let mut request = Request::new().cost(cost);
            let spent = || self.clock.now().saturating_sub(start);
            request.timeout = timeout.map(|timeout| timeout.saturating_sub(spent()));
            request
        };
        let refusal = |lease: &native::Lease| {
            let mut refusal = Decision::by_cap(lease)?;
            refusal.answer.waited = self.clock.now().saturating_sub(start);
            Some(refusal)
        };
        let place = self.line.acquire(request(1)).await?;
        if let Some(refusal) = refusal(&place) {
            return Ok(refusal);
        }
        let share = Arc::new(self.caps.acquire(request(permits.max(1))).await?.into_owned());
        if let Some(refusal) = refusal(&share) {
            return Ok(refusal);
        }
        let ask =
            |priority| without_refund(self.ask(request(permits).priority(priority), permits, start, &share));
        if permits > 1 && self.claims.is_paused()? {
            let pause_ends = async { self.claims.acquire(0).await.map(|_| None) };
            if let Some(decision) = or(async { ask(-1).await.map(Some) }, pause_ends).await? {
                return Ok(decision);
            }
        }
        ask(0).await
    }

    async fn ask(
        &self,
        request: Request<'_>,
        permits: u64,
        start: Nanos,
        share: &Arc<native::Lease<'static>>,
    ) -> Result<Decision> {
        let (plan, mut request) = (self.plan(), request);
        (request.key, request.plan) = (self.key(), plan.as_ref());
        let since = self.clock.now();
        // A wait for one permit is granted as soon as there is one, so it keeps none from anybody.
        let mut claim =
            Claim { tenant: self, permits, since, is_unpaid: permits > 1 && request.priority == 0 };
        let lease = self.limiter.acquire(request).await?;
        claim.is_unpaid &= !lease.is_granted();
        let answered_at = since + nanos(lease.waited());
        let mut decision = self.decision(lease, permits, answered_at, share);
        decision.answer.waited = answered_at.saturating_sub(start);
        Ok(decision)
    }

    fn decision(
        &self,
        lease: crate::Lease,
        permits: u64,
        since: Nanos,
        share: &Arc<native::Lease<'static>>,
    ) -> Decision {
        let answer = lease.answer().into_owned();
        // A probe holds nothing.
        let (budget, _share) =
            if permits > 0 { (self.idle.clone(), Some(share.clone())) } else { (None, None) };
        let hold =
            answer.is_granted().then(|| Hold::new(Grant { lease: Some(lease), since, budget, _share }));
        Decision { answer, hold }
    }

    fn plan(&self) -> Option<Plan> {
        lock(&self.plan).clone()
    }

    fn key(&self) -> Key<'_> {
        self.key.as_deref().map_or(Key::None, Key::One)
    }
}

/// A member that counts requests has one permit to gather, whatever the cost.
fn rate_of(member: &Member, hold: Option<Duration>) -> (u64, Nanos) {
    let permits = if member.counts_requests() { u64::MAX } else { member.limit.max(1) };
    (permits, member.period.or(hold.map(nanos)).unwrap_or(Nanos::MAX))
}

fn share_of(member: &Member, share: f64) -> Options {
    let options = Options::new().with("limit", ((member.limit as f64 * share) as u64).max(1));
    member.unit.iter().fold(options, |options, unit| options.with("unit", unit.as_str()))
}

/// A wait for several permits holds others up while they gather. Giving it up costs no permits, so it costs
/// the right to do that again for a while.
struct Claim<'a> {
    tenant: &'a Tenant,
    permits: u64,
    since: Nanos,
    is_unpaid: bool,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Tenant { clock, claims, shared_rates, .. } = self.tenant;
        if self.is_unpaid {
            // Any more of the wait than it takes the permits to gather was for something else.
            let to_gather =
                |&(limit, period): &(u64, Nanos)| period.saturating_mul(self.permits.div_ceil(limit));
            let longest = shared_rates.iter().map(to_gather).max().unwrap_or(0);
            let claimed = clock.now().saturating_sub(self.since).min(longest);
            _ = claims.pause(Duration::from_nanos(claimed.saturating_mul(PENALTY)), ());
        }
    }
}
