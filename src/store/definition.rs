//! A limiter as a store sees it.

use alloc::{format, string::String, vec::Vec};
use core::fmt::Write;
use core::time::Duration;

use crate::calendar::Calendar;
use crate::error::Result;
use crate::options::{OptionReader, Options};
use crate::plan::Numbers;
use crate::policy::{Kind, OwnOptions, Profile};
use crate::units::{MAX_COUNT, MINUTE, Nanos};

/// A slot that a crashed process holds must come back, so a shared one always expires.
pub(crate) const SLOT_LIFETIME: Nanos = MINUTE;

/// A limiter, flattened. Processes that give the same name may have different definitions for a while.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedDefinition {
    /// What the processes that share it call it.
    pub name: String,
    /// Its members, in order.
    pub limits: Vec<SharedLimit>,
}

/// One member of a shared limiter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedLimit {
    /// Its rule, `by`, unit and name, each [escaped](escape_name) and followed by a dot but for the last; then
    /// whatever tells it from a member that has the same four. Version 1 of the stored formats goes by it.
    pub id: String,
    /// Its own name, in [plain](plain_name) form; empty if it has none.
    pub name: String,
    /// The cost that it reads, in the same form.
    pub unit: String,
    /// The key that it reads, as it was given.
    pub by: Option<String>,
    /// How it counts.
    pub rule: Rule,
    /// Its permits for each period, or its slots.
    pub limit: u64,
    /// Its period. Slots have none.
    pub per: Option<Nanos>,
    /// For a store that keeps keys in memory: the most keys, and whether it then evicts one.
    pub keys: (u32, bool),
    /// A bucket's burst, unless that follows the limit of a plan.
    pub stated_burst: Option<u64>,
    /// Where a fixed window's months or days start. Its zone has offsets from the limiter's first call on.
    pub calendar: Option<Calendar>,
    /// How long a key is paused when this limit refuses an attempt.
    pub block_for: Option<Nanos>,
    /// False on a dry run.
    pub is_enforced: bool,
}

/// A policy that can be shared, with the options that only it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Rule {
    TokenBucket {
        burst: u64,
        initial: Option<u64>,
    },
    FixedWindow {
        from_first_hit: bool,
    },
    /// The counter: a window from the first hit, which keeps its end whatever `per` a plan then gives.
    Counter,
    SlidingLog,
    ReleaseLog {
        expire_after: Nanos,
    },
    /// One of [`Kind::SIMPLE`].
    Simple {
        kind: Kind,
        own: OwnOptions,
    },
    SegmentedWindow {
        segments: u64,
    },
    Concurrency {
        expire_after: Nanos,
    },
}

impl SharedDefinition {
    /// Whether every limit reads the same key, so that each key's state can live apart.
    pub fn is_split_by_key(&self) -> bool {
        let first = self.limits.first().and_then(|limit| limit.by.as_deref());
        let is_same = |limit: &SharedLimit| {
            limit.by.as_deref().zip(first).is_some_and(|(by, first)| crate::parse::same_name(by, first))
        };
        self.limits.iter().all(is_same)
    }

    /// Whether a grant can hold permits until it is released.
    pub fn has_holds(&self) -> bool {
        self.limits.iter().any(|limit| limit.rule.expire_after().is_some())
    }

    /// Gives each limit its id. Those that would share one are told apart by period, and then by position. A name
    /// that is the limiter's own is no part of an id.
    pub fn assign_ids(&mut self, limiter_name: &str) {
        let bare: Vec<String> = self.limits.iter().map(|limit| limit.bare_id(limiter_name)).collect();
        let count = |ids: &[String], id: &String| ids.iter().filter(|other| *other == id).count();
        let mut timed = Vec::new();
        for (limit, id) in self.limits.iter_mut().zip(&bare) {
            limit.id = id.clone();
            if count(&bare, id) > 1 {
                limit.id.push('.');
                limit.per.into_iter().for_each(|per| _ = write!(limit.id, "{}", Millis(per)));
            }
            let earlier = count(&timed, &limit.id);
            timed.push(limit.id.clone());
            if earlier > 0 {
                _ = write!(limit.id, "~{earlier}");
            }
        }
    }
}

impl SharedLimit {
    /// A limit with these numbers, no names and no other option.
    pub fn new(rule: Rule, limit: u64, per: Option<Nanos>) -> Self {
        let stated_burst = match rule {
            Rule::TokenBucket { burst, .. } => Some(burst).filter(|&burst| burst != limit),
            _ => None,
        };
        let [id, name, unit] = Default::default();
        Self {
            id,
            name,
            unit,
            by: None,
            rule,
            limit,
            per,
            keys: (0, false),
            stated_burst,
            calendar: None,
            block_for: None,
            is_enforced: true,
        }
    }

    /// Whether it has an option that a store must show it has understood, by giving [`StoreNumbers`](super::StoreNumbers).
    pub fn needs_numbers(&self) -> bool {
        self.calendar.is_some() || self.block_for.is_some() || !self.is_enforced
    }

    /// The largest cost that it can ever admit.
    pub fn capacity(&self) -> u64 {
        if let Rule::TokenBucket { burst, .. } = self.rule { burst } else { self.limit }
    }

    /// The policy and the options that build it in memory, without a key or a unit. The offsets of its zone are left out.
    pub fn policy(&self) -> (Kind, Options) {
        let numbers = Numbers {
            limit: self.limit,
            burst: self.stated_burst,
            per: self.per.unwrap_or(0),
            calendar: self.calendar.clone(),
        };
        let mut options = numbers.as_plan().options();
        for (name, span) in [("expireAfter", self.rule.expire_after()), ("blockFor", self.block_for)] {
            span.into_iter().for_each(|span| options.set(name, Duration::from_nanos(span).into()));
        }
        if !self.is_enforced {
            options.set("enforce", false.into());
        }
        match self.rule {
            Rule::TokenBucket { initial: Some(initial), .. } => options.set("initial", initial.into()),
            Rule::FixedWindow { from_first_hit } => {
                options.set("align", if from_first_hit { "first-hit" } else { "epoch" }.into());
            }
            Rule::Counter => options = options.with("align", "first-hit").with("isCounter", true),
            Rule::ReleaseLog { .. } => options.set("countFrom", "release".into()),
            Rule::SegmentedWindow { segments } => options.set("segments", segments.into()),
            rule => rule.own_options().for_each(|(name, value)| options.set(name, value.into())),
        }
        (self.rule.kind(), options)
    }

    fn bare_id(&self, limiter_name: &str) -> String {
        let name = if self.name == limiter_name { "" } else { &self.name };
        let by = plain_name(self.by.as_deref().unwrap_or_default());
        let [by, unit, name] = [&by, &self.unit, name].map(escape_name);
        format!("{}.{by}.{unit}.{name}", self.rule.as_str())
    }
}

impl Rule {
    /// The rule of a policy that was built from these options, if it can be shared.
    pub(crate) fn of(profile: Profile, options: &Options) -> Result<Option<Self>> {
        let mut options = OptionReader::new(options);
        let (burst, expire_after) = (profile.capacity, options.period("expireAfter")?);
        Ok(Some(match (profile.rule, Kind::named(profile.rule)) {
            (_, Some(Kind::TokenBucket)) => {
                let initial = options.whole("initial", 0..=MAX_COUNT)?.filter(|&initial| initial < burst);
                Self::TokenBucket { burst, initial }
            }
            (_, Some(Kind::FixedWindow)) => Self::FixedWindow { from_first_hit: false },
            ("fixed-window from first hit", _) => Self::FixedWindow { from_first_hit: true },
            ("fixed-window counter", _) => Self::Counter,
            (_, Some(Kind::SlidingLog)) => Self::SlidingLog,
            ("sliding-log from release", _) => {
                Self::ReleaseLog { expire_after: expire_after.unwrap_or(5 * MINUTE) }
            }
            (_, Some(Kind::SegmentedWindow)) => {
                Self::SegmentedWindow { segments: options.whole("segments", 0..=MAX_COUNT)?.unwrap_or(10) }
            }
            (_, Some(Kind::Concurrency)) => {
                Self::Concurrency { expire_after: expire_after.unwrap_or(SLOT_LIFETIME) }
            }
            (_, Some(kind)) if kind.is_simple() => {
                Self::Simple { kind, own: kind.read_own_options(&mut options)? }
            }
            _ => return Ok(None),
        }))
    }

    /// The rule of a simple policy, with the defaults of its own options.
    pub fn simple(kind: Kind) -> Self {
        let default = |at: usize| kind.own_options().get(at).map_or(0, |&(_, default)| default);
        Self::Simple { kind, own: core::array::from_fn(default) }
    }

    /// The policy that a definition names for it.
    pub const fn kind(self) -> Kind {
        match self {
            Self::TokenBucket { .. } => Kind::TokenBucket,
            Self::FixedWindow { .. } | Self::Counter => Kind::FixedWindow,
            Self::SlidingLog | Self::ReleaseLog { .. } => Kind::SlidingLog,
            Self::SegmentedWindow { .. } => Kind::SegmentedWindow,
            Self::Concurrency { .. } => Kind::Concurrency,
            Self::Simple { kind, .. } => kind,
        }
    }

    /// A simple policy's own options, by name.
    #[inline]
    pub(crate) fn own_options(self) -> impl Iterator<Item = (&'static str, u64)> {
        let own = if let Self::Simple { own, .. } = self { own } else { OwnOptions::default() };
        self.kind().own_options().iter().map(|&(name, _)| name).zip(own)
    }

    /// Its name in the stored formats.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::FixedWindow { from_first_hit: true } => "fixed-window-from-first-hit",
            Self::Counter => "counter",
            Self::ReleaseLog { .. } => "sliding-log-from-release",
            _ => self.kind().as_str(),
        }
    }

    /// How long a grant holds its permits unless it is released or renewed, if it holds them at all.
    pub const fn expire_after(self) -> Option<Nanos> {
        match self {
            Self::ReleaseLog { expire_after } | Self::Concurrency { expire_after } => Some(expire_after),
            _ => None,
        }
    }
}

/// A name without spaces, `-` and `_`, and with its ASCII letters in lower case.
pub fn plain_name(name: &str) -> String {
    let is_kept = |letter: &char| !matches!(letter, '-' | '_' | '\u{feff}') && !letter.is_whitespace();
    name.chars().filter(is_kept).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// Text with nothing in it but letters, digits, `-`, `_` and percent escapes.
pub fn escape_name(text: &str) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_') {
            escaped.push(byte.into());
        } else {
            _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}

/// The reverse of [`escape_name`].
pub(crate) fn unescape(text: &str) -> Option<String> {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next()?);
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}

/// Prints a time as milliseconds, with as many decimals as it needs.
pub(crate) struct Millis(pub Nanos);

impl core::fmt::Display for Millis {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let (whole, mut rest, mut digits) = (self.0 / 1_000_000, self.0 % 1_000_000, 6);
        if rest == 0 {
            return write!(f, "{whole}");
        }
        while rest % 10 == 0 {
            (rest, digits) = (rest / 10, digits - 1);
        }
        write!(f, "{whole}.{rest:0digits$}")
    }
}
