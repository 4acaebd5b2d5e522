//! What a response's status and error mean: whether the server wants fewer calls, and whether to try again.

use alloc::vec::Vec;

use crate::answer::Outcome;
use crate::http::fields::{Fields, after_text, has_text};

/// The errors by which AWS, and then Google, ask for fewer calls, whatever the status.
const THROTTLES: &str = "Throttling ThrottlingException ThrottledException RequestThrottled RequestThrottledException \
    TooManyRequestsException ProvisionedThroughputExceededException TransactionInProgressException \
    RequestLimitExceeded BandwidthLimitExceeded LimitExceededException SlowDown PriorRequestNotComplete \
    EC2ThrottledException rateLimitExceeded userRateLimitExceeded";
/// S3 gives these with a 400.
const TIMEOUTS: &str = "RequestTimeout RequestTimeoutException";
/// The errors by which OpenAI, and then Anthropic, say that the money has run out. They come with a 429.
const OUT_OF_CREDIT: &str = "insufficient_quota credit_balance_exhausted billing_hard_limit_reached \
    project_spend_limit_exceeded organization_spend_limit_exceeded organization_usage_limit_exceeded \
    enforced_spend_limit_reached";
/// What comes before the name of an error in JSON or XML.
const NAME_MARKS: [&str; 6] =
    ["\"__type\"", "\"code\"", "\"type\"", "\"reason\"", "\"error_code\"", "<Code>"];

/// Whether a call is worth making again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// It would end in the same way.
    No,
    /// It may fare better, but the server may have carried it out.
    IfIdempotent,
    /// The server has not carried it out.
    Yes,
}

impl Repeat {
    /// As every host spells it.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::No => "no",
            Self::IfIdempotent => "if-idempotent",
            Self::Yes => "yes",
        }
    }
}

/// What a response means for its lease, and for a retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResponseVerdict {
    /// What to report to the lease.
    pub outcome: Outcome,
    /// Whether to make the call again.
    pub repeat: Repeat,
}

impl ResponseVerdict {
    /// Whether the start of the body can change what a response with this status means.
    pub fn needs_body(status: u16) -> bool {
        matches!(status, 400 | 403 | 429 | 503)
    }
}

/// Whether a call is safe to repeat, by its method and its `Idempotency-Key`, which is empty if it has none.
pub fn is_idempotent(method: &str, idempotency_key: &str) -> bool {
    let methods = ["GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE", "QUERY"];
    // What is sent for a key that was never set tells the server nothing about which calls are the same.
    let is_missing = matches!(idempotency_key.trim_ascii(), "" | "\"\"" | "undefined" | "null" | "None");
    methods.iter().any(|known| known.eq_ignore_ascii_case(method)) || !is_missing
}

/// What is known of a response beside its quotas.
pub(super) struct Refusal<'a> {
    pub fields: Fields<'a>,
    pub status: u16,
    pub body: &'a str,
    /// The names that a client library has given the error, with spaces between them.
    pub error: &'a str,
}

impl Refusal<'_> {
    /// A 403 for want of permission has the same headers, so only the message tells. A 429 has no other cause.
    pub fn is_secondary_limit(&self, is_github: bool) -> bool {
        let says_so = has_text(self.body, "secondary rate") || has_text(self.body, "abuse detection");
        (self.status == 429 && is_github) || (matches!(self.status, 403 | 429) && says_so)
    }

    pub fn verdict(&self, names_a_wait: bool) -> ResponseVerdict {
        let (status, names) = (self.status, self.error_names());
        let is_named = |list: &str| list.split_ascii_whitespace().any(|known| names.contains(&known));
        let advice = self.fields.repeated("x-should-retry");
        let is_advised = |word: &str| advice.iter().any(|given| given.eq_ignore_ascii_case(word));
        let by_status = if status >= 500 || status == 408 { Outcome::Failure } else { Outcome::Success };
        // OpenAI's answer to a call that is larger than the whole limit.
        let is_too_large = status == 429 && has_text(self.body, "Request too large for");
        let (outcome, repeat) = if status < 400 || is_named(OUT_OF_CREDIT) || is_too_large {
            (by_status, Repeat::No)
        } else if status == 429 || (status == 403 && names_a_wait) || is_named(THROTTLES) {
            (Outcome::Throttled, Repeat::Yes)
        } else if is_advised("true") {
            (by_status, Repeat::Yes)
        } else if is_named(TIMEOUTS)
            || (by_status == Outcome::Failure && !matches!(status, 501 | 505 | 600..))
        {
            (Outcome::Failure, Repeat::IfIdempotent)
        } else {
            (by_status, Repeat::No)
        };
        ResponseVerdict { outcome, repeat: if is_advised("false") { Repeat::No } else { repeat } }
    }

    fn error_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.error.split_ascii_whitespace().collect();
        for field in ["x-amzn-errortype", "x-amzn-query-error"] {
            names.extend(self.fields.repeated(field).into_iter().map(name_in));
        }
        for mark in NAME_MARKS {
            let rests = core::iter::successors(after_text(self.body, mark), |rest| after_text(rest, mark));
            names.extend(rests.map(name_in));
        }
        names
    }
}

/// The name at the start of `: "com.amazon.service#Name"`, `Name:http://…` or `Name</Code>`.
fn name_in(text: &str) -> &str {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.#".contains(byte);
    let start = text.bytes().take_while(|byte| b": \t\r\n\"".contains(byte)).count();
    let name = &text[start..start + text.bytes().skip(start).take_while(is_in_name).count()];
    after_text(name, "#").unwrap_or(name)
}
