//! What a lease says, apart from what it holds.

use std::borrow::Cow;
use std::sync::Arc;

use paceline::{Answer, MAX_COUNT, Member, Nanos, Reading, Status, StoreError, StoreErrorKind};

/// What a lease needs to know of a member.
#[derive(Clone, Default)]
pub struct Label {
    pub name: Option<String>,
    pub period: Option<Nanos>,
    pub holds: bool,
    pub is_dry_run: bool,
}

impl From<Member> for Label {
    fn from(Member { name, period, holds, is_enforced, .. }: Member) -> Self {
        Self { name, period, holds, is_dry_run: !is_enforced }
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

/// A label's name, its period and whether it is a dry run; then a reading's limit, what remains, the time to the
/// reset, what is used, and whether it would deny.
type Row = ((Option<String>, Option<Nanos>, bool), (u64, u64, Option<Nanos>, u64, bool));
/// What a pickle has: the rows, the index of the one that speaks, its name, the time waited, and a store's failure.
pub type Detail = (Vec<Row>, usize, Option<String>, Nanos, Option<(String, String)>);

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

    pub fn detail(&self) -> Detail {
        let rows = (self.labels.iter().zip(&self.readings)).map(|(label, it)| {
            (
                (label.name.clone(), label.period, label.is_dry_run),
                (it.limit, it.remaining, it.reset, it.used, it.would_deny),
            )
        });
        let error = self.error.as_ref().map(|error| (error.kind.as_str().into(), error.message.clone()));
        (rows.collect(), self.decisive, self.name().map(String::from), self.waited, error)
    }

    pub fn load(&mut self, (rows, decisive, name, waited, error): Detail) {
        let reading = |&(_, (limit, remaining, reset, used, would_deny)): &Row| {
            let mut reading = Reading::new(limit, remaining, reset);
            (reading.used, reading.would_deny) = (used, would_deny);
            reading
        };
        self.readings = rows.iter().map(reading).collect();
        let names = rows.into_iter().map(|(label, _)| label).chain([(name, None, false)]);
        self.labels = names
            .map(|(name, period, is_dry_run)| Label { name, period, holds: false, is_dry_run })
            .collect();
        (self.decisive, self.waited) = (decisive, waited);
        self.error =
            error.map(|(code, text)| Box::new(StoreError::new(StoreErrorKind::from_code(&code), text)));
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
