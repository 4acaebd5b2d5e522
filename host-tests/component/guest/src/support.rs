//! A panic here would lose its message, so a check returns what it found.

pub use crate::paceline::limiter::contract::{Answer, Lease, Limiter};
pub use crate::paceline::limiter::options::*;
pub use crate::paceline::limiter::policies::{chain, create, from_definition};
pub use crate::paceline::limiter::types::{Cost, Error, ErrorKind, Key, Period, Reason, Request};
pub use crate::wasi::clocks::monotonic_clock::{now, wait_for};

pub const MS: u64 = 1_000_000;
pub const SECOND: u64 = 1_000 * MS;
pub const HOUR: u64 = 3_600 * SECOND;
pub const ONE: Request =
    Request { cost: Cost::Permits(1), key: Key::None, priority: 0, timeout: None, plan: None };
pub const EVERYONE: Target = Target { key: Key::None, member: None };

#[derive(Debug)]
pub struct Fault(pub String);
pub type Checked<T = ()> = Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error.message)
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self(message)
    }
}

macro_rules! expect {
    ($found:expr, $wanted:expr) => {
        match (&$found, &$wanted) {
            (found, wanted) if found != wanted => {
                return Err(Fault(format!("line {}: {found:?}, not {wanted:?}", line!())));
            }
            _ => {}
        }
    };
}

/// That the call fails, with this kind and a message that has these words.
macro_rules! expect_error {
    ($result:expr, $kind:ident, $words:literal) => {
        match $result.err() {
            Some(error) if error.kind == ErrorKind::$kind && error.message.contains($words) => {}
            found => return Err(Fault(format!("line {}: {found:?}", line!()))),
        }
    };
}

pub fn defined(fields: &str) -> Checked<Limiter> {
    Ok(from_definition(&format!("{{{fields}}}"))?)
}

pub fn bucket(limit: u64, per: u64) -> Policy {
    Policy::TokenBucket(Bucket { limit, per, burst: None, initial: None })
}

pub fn costing(permits: u64) -> Request {
    Request { cost: Cost::Permits(permits), ..ONE }
}

pub fn keyed(key: &str) -> Request {
    Request { key: Key::One(key.into()), ..ONE }
}

pub fn reason(answer: Answer) -> Option<Reason> {
    if let Answer::Refused(refusal) = answer { Some(refusal.reason) } else { None }
}

pub fn granted(answer: Answer) -> Checked<Lease> {
    match answer {
        Answer::Granted(lease) => Ok(lease),
        Answer::Refused(refusal) => Err(Fault(format!("{refusal:?}"))),
    }
}

/// The hint of an attempt's refusal.
pub fn hint(limiter: &Limiter, request: &Request) -> Checked<Option<u64>> {
    match limiter.attempt(request)? {
        Answer::Granted(_) => Err(Fault("it was granted".into())),
        Answer::Refused(refusal) => Ok(refusal.retry_after),
    }
}

pub fn available(limiter: &Limiter) -> Checked<u64> {
    Ok(limiter.statistics(&Key::None)?.available)
}
