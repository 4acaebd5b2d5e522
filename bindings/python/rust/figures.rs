//! What a lease says, apart from what it holds.

use std::borrow::Cow;
use std::sync::Arc;

use paceline::{Answer, MAX_COUNT, Member, Nanos, Reading, Status, StoreError};

/// What a lease needs to know of a member.
#[derive(Clone, Default)]
pub struct Label {
    pub name: Option<String>,
    pub period: Option<Nanos>,
    pub holds: bool,
}

impl From<Member> for Label {
    fn from(Member { name, period, holds, .. }: Member) -> Self {
        Self { name, period, holds }
    }
}

#[derive(Clone, Default)]
pub struct Figures {
    /// `None` on a grant. A limiter of one's own may give any text.
    pub reason: Option<Cow<'static, str>>,
    pub is_abandoned: bool,
    pub retry_after: Option<Nanos>,
    pub waited: Nanos,
    pub lag: Nanos,
    pub readings: Vec<Reading>,
    /// One for each reading, and one more if the member that speaks gave no reading.
    pub labels: Arc<[Label]>,
    pub decisive: usize,
    /// Why a store failed, if `on_error` gave this answer.
    pub error: Option<Box<StoreError>>,
}

impl Figures {
    #[inline]
    pub fn new(answer: &Answer, readings: Vec<Reading>, labels: Arc<[Label]>) -> Self {
        Self {
            reason: answer.status.reason().map(|reason| reason.as_str().into()),
            is_abandoned: matches!(answer.status, Status::Abandoned(_)),
            retry_after: answer.retry_after,
            waited: answer.waited,
            lag: answer.lag,
            readings,
            labels,
            decisive: answer.decisive,
            error: answer.store_error().cloned().map(Box::new),
        }
    }

    pub fn refusal(reason: Cow<'static, str>, retry_after: Option<Nanos>) -> Self {
        let is_abandoned = matches!(&*reason, "aborted" | "closed");
        Self { reason: Some(reason), is_abandoned, retry_after, ..Self::default() }
    }

    pub fn holds(&self) -> bool {
        self.labels.iter().any(|label| label.holds)
    }

    pub fn name(&self) -> Option<&str> {
        self.labels.get(self.decisive)?.name.as_deref()
    }

    /// The reading that speaks for the whole.
    #[inline]
    pub fn reading(&self) -> Reading {
        let unbounded = || Reading::new(MAX_COUNT, if self.reason.is_none() { MAX_COUNT } else { 0 }, None);
        self.readings.get(self.decisive).copied().unwrap_or_else(unbounded)
    }
}
