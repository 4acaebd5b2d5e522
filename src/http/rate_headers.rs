//! What a response's headers say of the server's limits, in any provider's spelling.

use alloc::{format, string::String, vec::Vec};

use super::dates::{http_date, rfc3339};
use super::fields::{Fields, count, number};
use super::{ietf, retry_after};
use crate::error::Result;
use crate::options::{OptionReader, Options};
use crate::parse::printed_duration;
use crate::units::{DAY, MAX_PERIOD, MILLISECOND, Nanos, SECOND};

const YEAR: Nanos = 365 * DAY;
/// As Unix seconds this is the year 5138, and as milliseconds 1973.
const LEAST_UNIX_MILLISECONDS: u64 = 100_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Auto,
    OpenAi,
    Anthropic,
    GitHub,
    Ietf,
    Stripe,
    Aws,
}

const PROFILES: [(&str, Dialect); 7] = [
    ("auto", Dialect::Auto),
    ("openai", Dialect::OpenAi),
    ("anthropic", Dialect::Anthropic),
    ("github", Dialect::GitHub),
    ("ietf", Dialect::Ietf),
    ("stripe", Dialect::Stripe),
    ("aws", Dialect::Aws),
];

/// One of the server's limits. A figure that was absent or malformed is `None`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quota {
    /// What it counts: `"requests"`, `"tokens"`, `"input-tokens"`, `"output-tokens"` or an IETF unit.
    pub unit: String,
    /// How many it allows.
    pub limit: Option<u64>,
    /// How many are left.
    pub remaining: Option<u64>,
    /// The time until it resets.
    pub reset: Option<Nanos>,
    /// The length of its window.
    pub window: Option<Nanos>,
}

impl Quota {
    pub(crate) fn is_spent(&self) -> bool {
        self.remaining == Some(0)
    }

    /// Reads three fields, named by putting `limit`, `remaining` and `reset` between `before` and `after`.
    fn read(
        fields: Fields,
        unit: &str,
        [before, after]: [&str; 2],
        reset: &dyn Fn(&str) -> Option<Nanos>,
    ) -> Self {
        let name = |figure: &str| [before, figure, after].concat();
        Self {
            unit: unit.into(),
            limit: fields.least(&name("limit"), &count),
            remaining: fields.least(&name("remaining"), &count),
            reset: fields.most(&name("reset"), reset),
            window: None,
        }
    }
}

/// A response's rate headers, for [`apply`](Self::apply).
///
/// ```
/// use paceline::{Options, RateHeaders};
///
/// let fields = [("x-ratelimit-remaining-tokens", "0"), ("x-ratelimit-reset-tokens", "1.5s")];
/// assert_eq!(RateHeaders::parse(&fields, &Options::new(), 0)?.wait(), Some(1_500_000_000));
/// # Ok::<(), paceline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RateHeaders {
    /// What `Retry-After`, or a provider's finer form of it, asks for.
    pub retry_after: Option<Nanos>,
    /// The limits that the response describes.
    pub quotas: Vec<Quota>,
    pub(crate) max_pause: Nanos,
}

impl RateHeaders {
    /// Reads a response's fields, as names and values. No field is ever an error.
    ///
    /// The options are `profile = "auto"` (or `"openai"`, `"anthropic"`, `"github"`, `"ietf"`,
    /// `"stripe"`, `"aws"`) and `maxPause = "5m"`. Absolute times are measured from the `Date` field, or
    /// else from the wall time `wall`. Where values are repeated, the tightest wins.
    pub fn parse(fields: &[(&str, &str)], options: &Options, wall: Nanos) -> Result<Self> {
        let mut reader = OptionReader::new(options);
        let profile = reader.choice("profile", &PROFILES)?.unwrap_or(Dialect::Auto);
        let max_pause = reader.period("maxPause")?.unwrap_or(300 * SECOND);
        reader.finish()?;

        let fields = Fields(fields);
        let reads = |wanted| profile == wanted || profile == Dialect::Auto;
        let sent = fields.least("date", &|date| http_date(date, wall)).unwrap_or(wall);
        let reset = |value: &str| reset(value, sent);
        let mut quotas = Vec::new();
        for unit in ["requests", "tokens", "input-tokens", "output-tokens"] {
            if reads(Dialect::OpenAi) {
                quotas.push(Quota::read(fields, unit, ["x-ratelimit-", &format!("-{unit}")], &reset));
            }
            if reads(Dialect::Anthropic) {
                quotas.push(Quota::read(fields, unit, [&format!("anthropic-ratelimit-{unit}-"), ""], &reset));
            }
        }
        if reads(Dialect::OpenAi) {
            // A project may have a token limit below its organization's.
            quotas.push(Quota::read(fields, "tokens", ["x-ratelimit-", "-project-tokens"], &reset));
        }
        if reads(Dialect::GitHub) {
            let reset = |value: &str| unix_reset(value, sent).or_else(|| reset(value));
            quotas.push(Quota::read(fields, "requests", ["x-ratelimit-", ""], &reset));
        }
        if reads(Dialect::Ietf) {
            ietf::read(fields, Quota::read(fields, "requests", ["ratelimit-", ""], &reset), &mut quotas);
        }
        quotas.retain_mut(|quota| {
            quota.reset = quota.reset.map(|reset| reset.min(MAX_PERIOD));
            quota.limit.or(quota.remaining).or(quota.reset).is_some()
        });

        let milliseconds = |provider, name| {
            fields
                .most(name, &|value| Some(number(value, MILLISECOND)?.min(MAX_PERIOD)))
                .filter(|_| reads(provider))
        };
        let retry_after = milliseconds(Dialect::OpenAi, "retry-after-ms")
            .or(milliseconds(Dialect::Aws, "x-amz-retry-after"))
            .or(fields.most("retry-after", &|value| retry_after::delay(value, sent)));
        Ok(Self { retry_after, quotas, max_pause })
    }

    /// How long the server wants no calls: its `Retry-After` if that is above zero, or else until every
    /// exhausted limit resets.
    pub fn wait(&self) -> Option<Nanos> {
        let reset = self.quotas.iter().filter(|quota| quota.is_spent()).filter_map(|quota| quota.reset).max();
        self.retry_after.filter(|&delay| delay > 0).or(reset).or(self.retry_after)
    }

    /// The wait, within `maxPause`.
    pub fn pause(&self) -> Nanos {
        self.wait().unwrap_or(0).min(self.max_pause)
    }
}

/// Seconds, a duration with units, or a date.
fn reset(value: &str, sent: Nanos) -> Option<Nanos> {
    let until_date = || Some(rfc3339(value).or_else(|| http_date(value, sent))?.saturating_sub(sent));
    let duration =
        || printed_duration(value).filter(|_| value.as_bytes().first().is_some_and(u8::is_ascii_digit));
    number(value, SECOND).or_else(until_date).or_else(duration)
}

/// Unix seconds. Other servers use the same field for Unix milliseconds or for seconds from now, and
/// the size of the number tells which.
fn unix_reset(value: &str, sent: Nanos) -> Option<Nanos> {
    let instant = number(value, if count(value)? < LEAST_UNIX_MILLISECONDS { SECOND } else { MILLISECOND })?;
    let is_span = instant < YEAR && instant + YEAR < sent;
    Some(if is_span { instant } else { instant.saturating_sub(sent) })
}
