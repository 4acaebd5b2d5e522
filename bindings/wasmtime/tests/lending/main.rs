//! What a real guest can and cannot do with a lent limiter. `make test-lending` builds the guest.

mod caps;
mod contract;
mod holding;
mod plans;
mod puppet;
mod queueing;
mod stress;

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use paceline_wasmtime::clock::ManualClock;
use paceline_wasmtime::guest::{Caps, Quota};
use paceline_wasmtime::{Lease, Limiter, Options, Runtime};
use puppet::types::Reason;
use puppet::{Guest, Outcome};

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

/// Builds a chain on a manual clock, from members written as `tokenBucket limit=3 per=1s`.
fn chain(members: &[&str], queue: &str) -> (Limiter, ManualClock) {
    let clock = ManualClock::new();
    (chain_in(&Runtime::with_clock(clock.clone()).unwrap(), members, queue), clock)
}

fn chain_in(runtime: &Runtime, members: &[&str], queue: &str) -> Limiter {
    let options = |text: &str| {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.fold(Options::new(), |options, (name, value)| options.with(name, value))
    };
    let members: Vec<_> = (members.iter().map(|member| member.split_once(' ').unwrap()))
        .map(|(kind, text)| runtime.create(kind.parse().unwrap(), options(text)).unwrap())
        .collect();
    runtime.chain(&members, options(queue)).unwrap()
}

/// A bucket for each tenant, which is empty for those that the tests use.
fn spent(limit: u64, per: &str, queue: &str) -> (Limiter, ManualClock) {
    let (limiter, clock) = chain(&[&format!("tokenBucket limit={limit} per={per} by=tenant")], queue);
    ["guest", "earlier", "later"]
        .into_iter()
        .for_each(|key| _ = limiter.adjust(-limit.cast_signed(), key).unwrap());
    (limiter, clock)
}

fn lend(limiter: &Limiter) -> Guest {
    Guest::new(Quota::new(limiter.clone(), Some("guest")))
}

fn capped(limiter: &Limiter, caps: Caps) -> Quota {
    Quota::with_caps(limiter.clone(), Some("guest"), caps).unwrap()
}

fn refused(outcomes: &[Outcome], reason: Reason) -> usize {
    outcomes.iter().filter(|it| matches!(it, Outcome::Refused(refusal) if refusal.reason == reason)).count()
}

/// Whether another tenant's call goes through now.
fn passes(limiter: &Limiter, key: &str) -> bool {
    let lease = limiter.attempt(key).unwrap();
    lease.success();
    lease.is_granted()
}

fn poll(wait: &mut Pin<Box<impl Future<Output = paceline_wasmtime::Result<Lease>>>>) -> Option<Lease> {
    match wait.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(lease) => Some(lease.unwrap()),
        Poll::Pending => None,
    }
}
