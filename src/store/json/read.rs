//! Reading the contract. Each reader gives `None` for JSON of another shape.

use alloc::{borrow::Cow, string::String, vec::Vec};

use hifijson::{SliceLexer, token::Lex, value};

use crate::answer::Reason;
use crate::parse::Decimal;
use crate::policy::{Kind, OwnOptions};
use crate::store::definition::unescape;
use crate::store::{
    Action, Ban, Operation, PerLimit, Rule, SharedDefinition, SharedLimit, StoreCorrection, StoreKey,
    StoreReading, StoreReply,
};
use crate::units::{MAX_COUNT, MILLISECOND, Nanos, saturate};

const MAX_DEPTH: usize = 12;

type Value<'a> = value::Value<&'a str, Cow<'a, str>>;

/// A JSON value. What is missing reads as `null`.
#[derive(Clone, Copy)]
pub struct Json<'a>(Option<&'a Value<'a>>);

impl<'a> Json<'a> {
    /// Parses text, and lends the value to `read`.
    pub fn read<T>(text: &str, read: impl FnOnce(Json) -> Option<T>) -> Option<T> {
        read(Json(Some(&parse(text)?)))
    }

    /// A field of an object.
    pub fn get(self, name: &str) -> Self {
        let Some(Value::Object(fields)) = self.0 else { return Self(None) };
        Self(fields.iter().find(|(field, _)| field == name).map(|(_, value)| value))
    }

    /// An item of a list.
    pub fn at(self, index: usize) -> Self {
        Self(self.items().and_then(|items| items.get(index)))
    }

    /// Every item of a list.
    pub fn list<T>(self, read: impl Fn(Self) -> Option<T>) -> Option<Vec<T>> {
        self.items()?.iter().map(|item| read(Self(Some(item)))).collect()
    }

    /// What `read` makes of it, or `Some(None)` for `null`.
    pub fn optional<T>(self, read: impl Fn(Self) -> Option<T>) -> Option<Option<T>> {
        if matches!(self.0, None | Some(Value::Null)) { Some(None) } else { read(self).map(Some) }
    }

    /// A string.
    pub fn text(self) -> Option<&'a str> {
        if let Value::String(text) = self.0? { Some(text) } else { None }
    }

    /// A whole number from 0 up, which stops at [`MAX_COUNT`].
    pub fn count(self) -> Option<u64> {
        Some(Decimal::parse(self.number()?)?.whole()?.min(MAX_COUNT))
    }

    /// Milliseconds from 0 up.
    pub fn time(self) -> Option<Nanos> {
        Some(saturate(Decimal::parse(self.number()?)?.times(MILLISECOND)))
    }

    /// A [`SharedDefinition`].
    pub fn definition(self) -> Option<SharedDefinition> {
        Some(SharedDefinition {
            name: self.get("name").string()?,
            limits: self.get("limits").list(Self::limit)?,
        })
    }

    /// A [`SharedLimit`].
    pub fn limit(self) -> Option<SharedLimit> {
        let (id, options) = (self.get("id").string()?, self.get("options"));
        let expire_after = || options.get("expireAfter").time();
        let rule = match Kind::named(self.get("policy").text()?)? {
            Kind::TokenBucket => Rule::TokenBucket {
                burst: options.get("burst").count()?,
                initial: options.get("initial").optional(Self::count)?,
            },
            Kind::FixedWindow if self.get("isCounter").is(true) => Rule::Counter,
            Kind::FixedWindow => {
                Rule::FixedWindow { from_first_hit: options.get("align").text() == Some("first-hit") }
            }
            Kind::SlidingLog if options.get("countFrom").text() == Some("release") => {
                Rule::ReleaseLog { expire_after: expire_after()? }
            }
            Kind::SlidingLog => Rule::SlidingLog,
            Kind::SegmentedWindow => Rule::SegmentedWindow { segments: options.get("segments").count()? },
            Kind::Concurrency => Rule::Concurrency { expire_after: expire_after()? },
            kind if kind.is_simple() => {
                let mut own = OwnOptions::default();
                for (value, (name, _)) in own.iter_mut().zip(kind.own_options()) {
                    *value = options.get(name).count()?;
                }
                Rule::Simple { kind, own }
            }
            _ => return None,
        };
        // A release that wrote version 1 of the formats gives these two only within the id.
        let part = |field, at| self.get(field).string().or_else(|| unescape(id.split('.').nth(at)?));
        let keys = options.get("keys");
        let per = if let Rule::Concurrency { .. } = rule { None } else { Some(options.get("per").time()?) };
        let plain = SharedLimit::new(rule, options.get("limit").count()?, per);
        Some(SharedLimit {
            unit: part("unit", 2)?,
            name: part("name", 3)?,
            by: options.get("by").optional(Self::string)?,
            keys: (keys.get("max").count().unwrap_or(0) as u32, keys.get("whenFull").text() == Some("evict")),
            id,
            stated_burst: plain.stated_burst.or(self.get("isBurstStated").is(true).then_some(plain.limit)),
            calendar: self.get("calendar").optional(Self::calendar)?,
            block_for: options.get("blockFor").optional(Self::time)?,
            is_enforced: !options.get("enforce").is(false),
            ..plain
        })
    }

    /// An [`Operation`], given the list of its keys' texts if there is one.
    pub fn operation(self, texts: Self) -> Option<Operation> {
        let counts = |name| self.get(name).per_limit(Self::count);
        let (grant, charged) = (|| self.get("grant").string(), || counts("charged"));
        let action = match self.get("type").text()? {
            "decide" => Action::Decide {
                costs: counts("costs")?,
                within: self.get("withinMs").time().unwrap_or(0),
                blocks: self.get("blocks").is(true),
            },
            "peek" => Action::Peek { costs: counts("costs")? },
            "statistics" => Action::Statistics,
            "settle" => Action::Settle { grant: grant()?, charged: charged()?, real: counts("real")? },
            "refund" => Action::Refund { grant: grant()?, charged: charged()? },
            "release" => Action::Release { grant: grant()?, charged: charged()? },
            "renew" => Action::Renew { grant: grant()?, charged: charged()? },
            "pause" => Action::Pause { duration: self.get("ms").time()? },
            "resume" => Action::Resume,
            "reset" => Action::Reset,
            "resetMember" => Action::ResetMember { at: self.get("at").place()? },
            "adjust" => Action::Adjust { delta: self.get("delta").signed()? },
            "sync" => Action::Sync {
                pause: self.get("pauseMs").time()?,
                pauses_keys: self.get("pausesKeys").is(true),
                corrections: self.get("corrections").per_limit(Self::correction)?,
            },
            "keys" => Action::Keys,
            "override" => Action::Override { duration: self.get("ms").optional(Self::time)? },
            "overrides" => Action::Overrides,
            _ => return None,
        };
        let mut keys = self.get("keys").optional(|keys| keys.per_limit(Self::key))?.unwrap_or_default();
        for (at, key) in keys.iter_mut().enumerate() {
            key.iter_mut().for_each(|key| key.text = texts.at(at).string());
        }
        let plans = self.get("plans").optional(|plans| plans.per_limit(Self::plan))?.unwrap_or_default();
        Some(Operation { action, keys, plans })
    }

    /// A [`StoreReply`].
    pub fn reply(self) -> Option<StoreReply> {
        Some(StoreReply {
            grant: self.get("grant").optional(Self::string)?,
            delay: self.get("delayMs").optional(Self::time)?,
            paused: self.get("pausedMs").optional(Self::time)?.unwrap_or(0),
            readings: self
                .get("readings")
                .optional(|list| list.per_limit(Self::reading))?
                .unwrap_or_default(),
            keys: self.get("keys").optional(|keys| keys.list(Self::string))?.unwrap_or_default(),
            given: self.get("given").optional(Self::count)?,
            overrides: self
                .get("overrides")
                .optional(|list| list.list(Self::stored_override))?
                .unwrap_or_default(),
        })
    }

    fn reading(self) -> Option<StoreReading> {
        let reason = self.get("reason").text();
        Some(StoreReading {
            remaining: self.get("remaining").count()?,
            reset: self.get("resetMs").optional(Self::time)?.unwrap_or(0),
            wait: self.get("waitMs").optional(Self::time)?.unwrap_or(0),
            reason: [Reason::Paused, Reason::KeysFull, Reason::Impossible]
                .into_iter()
                .find(|known| reason == Some(known.as_str())),
            used: self.get("used").optional(Self::count)?,
            numbers: self.get("numbers").optional(Self::numbers)?,
            would_deny: self.get("wouldDeny").is(true),
            is_banned: self.get("banned").is(true),
        })
    }

    fn ban(self) -> Option<Ban> {
        Some(Ban { lasts: self.get("ms").time()?, probe_every: self.get("probeMs").time()? })
    }

    fn correction(self) -> Option<StoreCorrection> {
        let ration = |ration: Self| ration.get("permits").count().zip(ration.get("ms").time());
        Some(StoreCorrection {
            remaining: self.get("remaining").optional(Self::count)?,
            hold: self.get("holdMs").optional(Self::time)?,
            ration: self.get("ration").optional(ration)?,
            ban: self.get("ban").optional(Self::ban)?,
            lifts: self.get("lifts").is(true),
        })
    }

    fn key(self) -> Option<StoreKey> {
        Some(StoreKey { stored: self.string()?, text: None })
    }

    fn per_limit<T>(self, read: fn(Self) -> Option<T>) -> Option<PerLimit<T>> {
        self.list(|item| item.optional(read))
    }

    fn string(self) -> Option<String> {
        self.text().map(String::from)
    }

    pub(crate) fn is(self, expected: bool) -> bool {
        matches!(self.0, Some(&Value::Bool(value)) if value == expected)
    }

    pub(super) fn is_object(self) -> bool {
        matches!(self.0, Some(Value::Object(_)))
    }

    pub(super) fn signed(self) -> Option<i64> {
        self.number()?.parse().ok()
    }

    /// A place in a list.
    pub(super) fn place(self) -> Option<usize> {
        self.count()?.try_into().ok()
    }

    pub(crate) fn number(self) -> Option<&'a str> {
        if let Value::Number((number, _)) = self.0? { Some(number) } else { None }
    }

    fn items(self) -> Option<&'a [Value<'a>]> {
        if let Value::Array(items) = self.0? { Some(items) } else { None }
    }
}

fn parse(text: &str) -> Option<Value<'_>> {
    let read = |next, lexer: &mut _| value::parse_bounded(MAX_DEPTH, next, lexer);
    SliceLexer::new(text.as_bytes()).exactly_one(Lex::ws_peek, read).ok()
}
