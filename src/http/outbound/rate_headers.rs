//! What a response says of the server's limits, in any provider's spelling.

use alloc::vec::Vec;

use super::caching::{age_in_cache, apparent_age};
use super::dates::http_date;
use super::spellings::{Dialect, PROFILES, Spellings};
use super::verdict::Refusal;
use super::{Quota, ResponseVerdict, retry_after};
use crate::answer::Outcome;
use crate::error::Result;
use crate::http::fields::{Fields, MAX_VALUE_BYTES};
use crate::limit::Ban;
use crate::options::{OptionReader, Options, Value};
use crate::units::{MAX_COUNT, MAX_PERIOD, Nanos, SECOND};

/// GitHub asks for at least this long after a secondary limit, and for longer each time that a call meets it again.
const SECONDARY_WAIT: Nanos = 60 * SECOND;

/// A response's rate headers, for [`apply`](Self::apply).
///
/// ```
/// use paceline::{Options, RateHeaders};
///
/// let fields = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset-after", "1.5")];
/// assert_eq!(RateHeaders::parse(&fields, &Options::new(), 0)?.wait(), Some(1_500_000_000));
/// # Ok::<(), paceline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RateHeaders {
    /// What `Retry-After` asks for, or a provider's own form of it, or its rule for an error that names no time.
    pub retry_after: Option<Nanos>,
    /// The limits that the response describes.
    pub quotas: Vec<Quota>,
    /// What its status and error mean, if the status was given.
    pub verdict: Option<ResponseVerdict>,
    /// Whether a cache has replayed it. It then has no quotas.
    pub is_cached: bool,
    pub(super) max_pause: Nanos,
    pub(super) is_revocable: bool,
    /// Whether the wait is the one for a secondary limit that names no time.
    pub(super) is_secondary: bool,
}

impl RateHeaders {
    /// Reads a response's fields, as names and values. No field is ever an error. Absolute times are measured from the
    /// `Date` field, or else from the wall time `wall`. Where values are repeated, the tightest wins.
    ///
    /// | Option | Meaning |
    /// |---|---|
    /// | `profile = "auto"` | Or `"openai"`, `"anthropic"`, `"github"`, `"ietf"`, `"stripe"`, `"aws"` |
    /// | `maxPause = "5m"` | The longest that a caller waits at a server's request |
    /// | `status`, `body` | The response's status, and the start of an error's body. They give the [`ResponseVerdict`]. |
    /// | `error` | In place of the body, the names that a client library has given the error |
    /// | `attempt = 1` | How many refusals in a row this makes. A wait that names no time grows with it. |
    /// | `revocable = false` | Has `apply` hold members, where it can, in place of draining them: `resume` undoes that |
    pub fn parse(fields: &[(&str, &str)], options: &Options, wall: Nanos) -> Result<Self> {
        let mut reader = OptionReader::new(options);
        let dialect = reader.choice("profile", &PROFILES)?.unwrap_or(Dialect::Auto);
        let max_pause = reader.period("maxPause")?.unwrap_or(300 * SECOND);
        let status = reader.whole("status", 0..=999)?.map(|status| status as u16);
        let (body, error) = (text(&mut reader, "body"), text(&mut reader, "error"));
        let attempt = reader.whole("attempt", 1..=MAX_COUNT)?.unwrap_or(1);
        let is_revocable = reader.flag("revocable")?.unwrap_or(false);
        reader.finish()?;

        let fields = Fields(fields);
        let sent = fields.least("date", &|date| http_date(date, wall)).unwrap_or(wall);
        let (age, quotas) = (age_in_cache(fields), Spellings { fields, sent }.quotas(dialect));
        let is_cached = age.is_some();
        let mut headers = Self {
            retry_after: None,
            quotas,
            verdict: None,
            is_cached,
            max_pause,
            is_revocable,
            is_secondary: false,
        };
        headers.date_back(apparent_age(fields, sent, wall));
        headers.retry_after =
            retry_after::asked_for(fields, dialect, sent).and_then(|asked| match (status, age) {
                // On a 202 or a redirect it is about that one resource.
                (Some(..400), _) => None,
                (_, None) => Some(asked),
                // A refusal still stands, for what is left of its time.
                (Some(_), Some(age)) => asked.checked_sub(age),
                (None, Some(_)) => None,
            });
        let Some(status) = status else { return Ok(headers) };

        let refusal = Refusal { fields, status, body, error };
        let is_github = dialect == Dialect::GitHub
            || !fields.repeated("x-github-request-id").is_empty()
            || headers.quotas.iter().any(Quota::is_githubs);
        if !headers.names_a_wait() && !is_cached && refusal.is_secondary_limit(is_github) {
            let doubled = SECONDARY_WAIT << (attempt - 1).min(16);
            headers.retry_after = Some(doubled.min(max_pause).max(SECONDARY_WAIT));
            headers.is_secondary = true;
        }
        Ok(Self { verdict: Some(refusal.verdict(headers.names_a_wait())), ..headers })
    }

    /// Drops the quotas that were out of date on arrival, and shortens the others.
    fn date_back(&mut self, age: Nanos) {
        self.quotas.retain_mut(|quota| {
            let has_reset = age > 0 && quota.reset.is_some_and(|reset| reset <= age);
            quota.reset = quota.reset.map(|reset| reset.saturating_sub(age).min(MAX_PERIOD));
            quota.window = quota.window.map(|window| window.min(MAX_PERIOD));
            !has_reset && !self.is_cached
        });
    }

    /// How long the server wants no calls: its `Retry-After` if that is above zero, or else until every
    /// exhausted limit has a permit again.
    pub fn wait(&self) -> Option<Nanos> {
        let spent = || self.quotas.iter().filter(|quota| quota.is_spent());
        // Where no reset is stated, it is at most a window away.
        let reset =
            spent().filter_map(Quota::wait).max().or_else(|| spent().filter_map(|it| it.window).max());
        self.retry_after.filter(|&delay| delay > 0).or(reset).or(self.retry_after)
    }

    /// The wait, within `maxPause`.
    pub fn pause(&self) -> Nanos {
        self.wait().unwrap_or(0).min(self.max_pause)
    }

    fn names_a_wait(&self) -> bool {
        self.pause() > 0
    }

    pub(super) fn ban(&self) -> Option<Ban> {
        self.wait()
            .filter(|&wait| wait > self.max_pause)
            .map(|lasts| Ban { lasts, probe_every: self.max_pause })
    }

    /// Whether, as the answer to a ban's probe, it shows the ban to be over or shorter than was said.
    pub(super) fn ends_a_ban(&self) -> bool {
        let has_worked = self.verdict.is_none_or(|verdict| verdict.outcome == Outcome::Success);
        self.ban().is_none() && (has_worked || self.names_a_wait())
    }
}

/// An option that holds the server's text, which is never an error. Only its start is read.
fn text<'a>(reader: &mut OptionReader<'a>, name: &'static str) -> &'a str {
    match reader.value(name) {
        Some(Value::Text(text)) => &text[..text.floor_char_boundary(MAX_VALUE_BYTES)],
        _ => "",
    }
}
