//! Writing the contract.

use alloc::{string::String, vec::Vec};
use core::fmt::Write;

use crate::store::definition::Millis;
use crate::store::{
    Action, Ban, Operation, Rule, SharedDefinition, SharedLimit, StoreCorrection, StoreKey, StoreReading,
    StoreReply,
};
use crate::store_error::StoreError;
use crate::units::{MILLISECOND, Nanos};

/// What can be written as JSON.
pub trait ToJson {
    /// Appends it.
    fn write_json(&self, out: &mut String);

    /// It alone.
    fn to_json(&self) -> String {
        let mut out = String::with_capacity(128);
        self.write_json(&mut out);
        out
    }
}

/// An object that is being written.
pub(super) struct Object<'a>(&'a mut String);

impl Object<'_> {
    pub fn write(out: &mut String, fields: &dyn Fn(&mut Object)) {
        out.push('{');
        fields(&mut Object(out));
        out.push('}');
    }

    pub fn field(&mut self, name: &str, value: &dyn ToJson) -> &mut Self {
        self.0.extend([if self.0.ends_with('{') { "\"" } else { ",\"" }, name, "\":"]);
        value.write_json(self.0);
        self
    }

    pub fn optional<T: ToJson>(&mut self, name: &str, value: Option<T>) -> &mut Self {
        match value {
            Some(value) => self.field(name, &value),
            None => self,
        }
    }

    /// A field that is left out unless it is true.
    fn flag(&mut self, name: &str, is_set: bool) -> &mut Self {
        self.optional(name, is_set.then_some(true))
    }
}

/// An object with whatever fields a function writes.
struct Fields<'a>(&'a dyn Fn(&mut Object));

impl ToJson for Fields<'_> {
    fn write_json(&self, out: &mut String) {
        Object::write(out, self.0);
    }
}

pub(super) fn whole_millis(time: Nanos) -> u64 {
    time.div_ceil(MILLISECOND)
}

impl ToJson for u64 {
    fn write_json(&self, out: &mut String) {
        _ = write!(out, "{self}");
    }
}

impl ToJson for i64 {
    fn write_json(&self, out: &mut String) {
        out.push_str(if *self < 0 { "-" } else { "" });
        self.unsigned_abs().write_json(out);
    }
}

impl ToJson for bool {
    fn write_json(&self, out: &mut String) {
        out.push_str(if *self { "true" } else { "false" });
    }
}

impl ToJson for Millis {
    fn write_json(&self, out: &mut String) {
        _ = write!(out, "{self}");
    }
}

impl ToJson for &str {
    fn write_json(&self, out: &mut String) {
        let is_plain = |letter: char| letter >= ' ' && letter != '"' && letter != '\\';
        out.push('"');
        if self.bytes().all(|byte| is_plain(byte.into())) {
            out.push_str(self);
        } else {
            for letter in self.chars() {
                _ = if is_plain(letter) {
                    out.write_char(letter)
                } else {
                    write!(out, "\\u{:04x}", letter as u32)
                };
            }
        }
        out.push('"');
    }
}

impl ToJson for String {
    fn write_json(&self, out: &mut String) {
        self.as_str().write_json(out);
    }
}

impl<T: ToJson> ToJson for Option<T> {
    fn write_json(&self, out: &mut String) {
        match self {
            Some(value) => value.write_json(out),
            None => out.push_str("null"),
        }
    }
}

impl<T: ToJson> ToJson for Vec<T> {
    fn write_json(&self, out: &mut String) {
        write_list(out, &mut self.iter().map(|item| item as &dyn ToJson));
    }
}

pub(super) fn write_list(out: &mut String, items: &mut dyn Iterator<Item = &dyn ToJson>) {
    out.push('[');
    for (at, item) in items.enumerate() {
        out.push_str(if at == 0 { "" } else { "," });
        item.write_json(out);
    }
    out.push(']');
}

/// Only what the store may keep.
impl ToJson for StoreKey {
    fn write_json(&self, out: &mut String) {
        self.stored.write_json(out);
    }
}

impl ToJson for SharedDefinition {
    fn write_json(&self, out: &mut String) {
        Object::write(out, &|object| {
            object.field("name", &self.name).field("limits", &self.limits);
            object.field("isSplitByKey", &self.is_split_by_key());
        });
    }
}

impl ToJson for SharedLimit {
    fn write_json(&self, out: &mut String) {
        // As JavaScript spells it.
        let (mut policy, mut starts_word) = (String::new(), false);
        for letter in self.rule.kind().as_str().bytes() {
            if letter != b'-' {
                policy.push(if starts_word { letter.to_ascii_uppercase() } else { letter }.into());
            }
            starts_word = letter == b'-';
        }
        Object::write(out, &|object| {
            object.field("id", &self.id).field("name", &self.name).field("unit", &self.unit);
            object.field("policy", &policy).field("options", &Fields(&|options| self.write_options(options)));
            object.optional("calendar", self.calendar.as_ref()).flag("isCounter", self.rule == Rule::Counter);
            // Any other burst is stated in any case.
            object.flag("isBurstStated", self.stated_burst == Some(self.limit));
        });
    }
}

impl SharedLimit {
    fn write_options(&self, options: &mut Object) {
        options.field("limit", &self.limit).optional("per", self.per.map(Millis));
        options.optional("expireAfter", self.rule.expire_after().map(Millis));
        match self.rule {
            Rule::TokenBucket { burst, initial } => {
                options.field("burst", &burst).optional("initial", initial)
            }
            Rule::FixedWindow { from_first_hit } => {
                options.field("align", &if from_first_hit { "first-hit" } else { "epoch" })
            }
            Rule::Counter => options.field("align", &"first-hit"),
            Rule::SlidingLog => options.field("countFrom", &"grant"),
            Rule::ReleaseLog { .. } => options.field("countFrom", &"release"),
            Rule::SegmentedWindow { segments } => options.field("segments", &segments),
            rule => {
                rule.own_options().fold(&mut *options, |options, (name, value)| options.field(name, &value))
            }
        };
        options.optional("blockFor", self.block_for.map(Millis));
        options.optional("enforce", (!self.is_enforced).then_some(false));
        if let Some(by) = &self.by {
            let (max, when_full) = (u64::from(self.keys.0), if self.keys.1 { "evict" } else { "deny" });
            options.field("by", by);
            options.field("keys", &Fields(&|keys| _ = keys.field("max", &max).field("whenFull", &when_full)));
        }
    }
}

impl ToJson for Operation {
    fn write_json(&self, out: &mut String) {
        Object::write(out, &|object| {
            object.field("type", &self.action.as_str());
            if !self.keys.is_empty() {
                object.field("keys", &self.keys);
            }
            if !self.plans.is_empty() {
                object.field("plans", &self.plans);
            }
            match &self.action {
                Action::Decide { costs, within, blocks } => object
                    .field("costs", costs)
                    .optional("withinMs", (*within > 0).then_some(Millis(*within)))
                    .flag("blocks", *blocks),
                Action::Peek { costs } => object.field("costs", costs),
                Action::Settle { grant, charged, real } => {
                    object.field("grant", grant).field("charged", charged).field("real", real)
                }
                Action::Refund { grant, charged }
                | Action::Release { grant, charged }
                | Action::Renew { grant, charged } => object.field("grant", grant).field("charged", charged),
                Action::Pause { duration } => object.field("ms", &Millis(*duration)),
                Action::Adjust { delta } => object.field("delta", delta),
                Action::Sync { pause, pauses_keys, corrections } => object
                    .field("pauseMs", &Millis(*pause))
                    .field("pausesKeys", pauses_keys)
                    .field("corrections", corrections),
                Action::ResetMember { at } => object.field("at", &(*at as u64)),
                Action::Override { duration } => object.optional("ms", duration.map(Millis)),
                Action::Statistics | Action::Resume | Action::Reset | Action::Keys | Action::Overrides => {
                    object
                }
            };
        });
    }
}

impl Operation {
    /// The [text](StoreKey::text) of each key as a JSON list, which travels apart from the operation.
    pub fn texts_to_json(&self) -> String {
        self.keys.iter().map(|key| key.as_ref()?.text.as_deref()).collect::<Vec<_>>().to_json()
    }
}

impl ToJson for StoreCorrection {
    fn write_json(&self, out: &mut String) {
        Object::write(out, &|object| {
            object.optional("remaining", self.remaining).optional("holdMs", self.hold.map(Millis));
            if let Some((permits, span)) = self.ration {
                let ration =
                    |ration: &mut Object| _ = ration.field("permits", &permits).field("ms", &Millis(span));
                object.field("ration", &Fields(&ration));
            }
            if let Some(Ban { lasts, probe_every }) = self.ban {
                let ban = |ban: &mut Object| {
                    _ = ban.field("ms", &Millis(lasts)).field("probeMs", &Millis(probe_every))
                };
                object.field("ban", &Fields(&ban));
            }
            object.flag("lifts", self.lifts);
        });
    }
}

impl ToJson for StoreReply {
    fn write_json(&self, out: &mut String) {
        Object::write(out, &|object| {
            object.optional("grant", self.grant.as_deref()).optional("delayMs", self.delay.map(Millis));
            if !self.readings.is_empty() {
                object.field("pausedMs", &whole_millis(self.paused)).field("readings", &self.readings);
            }
            if !self.keys.is_empty() {
                object.field("keys", &self.keys);
            }
            if !self.overrides.is_empty() {
                object.field("overrides", &self.overrides);
            }
            object.optional("given", self.given);
        });
    }
}

impl ToJson for StoreReading {
    fn write_json(&self, out: &mut String) {
        Object::write(out, &|object| {
            object.field("remaining", &self.remaining).field("resetMs", &whole_millis(self.reset));
            object.field("waitMs", &whole_millis(self.wait));
            object.optional("reason", self.reason.map(|reason| reason.as_str()));
            object.optional("used", self.used).optional("numbers", self.numbers);
            object.flag("wouldDeny", self.would_deny);
            object.flag("banned", self.is_banned);
        });
    }
}

impl ToJson for StoreError {
    fn write_json(&self, out: &mut String) {
        Object::write(out, &|object| {
            _ = object.field("code", &self.kind.as_str()).field("message", &self.message)
        });
    }
}
