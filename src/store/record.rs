//! The state of one key of one limit, to and from its bytes. `docs/cloudflare.md` gives the format.

use super::SavedRecord;
use crate::codec::{Reader, Writer, damaged};
use crate::definition::{Definition, Role};
use crate::error::{Quoted, Result, error};
use crate::limit::Limit;
use crate::options::{Options, Value};
use crate::parse::same_name;
use crate::policy::{Kind, Stamp};
use crate::units::{MAX_TIME, NEVER, Nanos};

const HEADER: [u8; 2] = [b'P', 1];

pub(super) struct Record {
    /// It has no keys, so the state is that of slot 0.
    pub limit: Limit,
    /// What the request in hand costs it, unless that passes it by.
    pub cost: Option<u64>,
    pub is_changed: bool,
    kind: Kind,
    was_stored: bool,
}

impl Record {
    /// Moves `stamp` on to after the record's last change, and brings the usage under these options.
    pub fn open(kind: Kind, options: &Options, saved: Option<&[u8]>, stamp: &mut Stamp) -> Result<Self> {
        let mut limit = build(kind, options)?;
        // A bucket that starts low refills from its first use, even if that is refused.
        let mut is_changed = limit.definition.has_initial();
        if let Some(bytes) = saved {
            let (mut old, then) = read(bytes)?;
            if old.profile.rule != limit.profile.rule {
                let (stored, own) = (Quoted(old.profile.rule), Quoted(limit.profile.rule));
                return Err(error!(
                    StoreDamaged,
                    "the stored record's rule is {stored}, and here it is {own}"
                ));
            }
            *stamp = Stamp { now: stamp.now.max(then.now), serial: stamp.serial.max(then.serial + 1) };
            is_changed = old.definition.options != limit.definition.options;
            if is_changed {
                old.meter.retune(limit.meter.into_box(), &mut (0..), *stamp);
            }
            (old.profile, old.definition) = (limit.profile, limit.definition);
            limit = old;
        }
        limit.touch(stamp.now, stamp.serial);
        Ok(Self { limit, cost: None, is_changed, kind, was_stored: saved.is_some() })
    }

    pub fn save(&self, Stamp { now, serial }: Stamp) -> Option<SavedRecord> {
        let Limit { definition, meter, pauses, .. } = &self.limit;
        let (paused_until, (ration, ration_until)) = (pauses.of_key(0), pauses.ration_of(0));
        // A bucket that starts low must not start low again.
        let fresh_at = if definition.has_initial() { NEVER } else { meter.usage(0, now).fresh_at };
        let needed_until = fresh_at.max(paused_until).max(ration_until);
        if !self.is_changed || (needed_until <= now && !self.was_stored) {
            return None;
        }
        let mut out = Writer::naming_grants(&HEADER, serial);
        out.number(now);
        out.number(serial.saturating_sub(now));
        out.text(self.kind.as_str());
        out.number(definition.options.iter().count() as u64);
        for (name, value) in definition.options.iter() {
            out.text(name);
            out.number(matches!(value, Value::Text(_)).into());
            out.text(if let Value::Number(text) | Value::Unitless(text) | Value::Text(text) = value {
                text
            } else {
                ""
            });
        }
        out.instant(paused_until, now);
        out.instant(ration_until, now);
        out.number(ration);
        meter.save(0, now, &mut out);
        // It is kept until the clock has passed its serial, so that no serial is used twice.
        let expires = (needed_until != NEVER).then_some(needed_until.max(serial + 1));
        Some(SavedRecord { bytes: out.finish(), expires })
    }
}

/// A limit with only the options that give its state a meaning.
fn build(kind: Kind, options: &Options) -> Result<Limit> {
    let mut numbers = Options::new();
    for (name, value) in options.iter() {
        if Definition::is_policy_option(name) && !same_name(name, "by") && !same_name(name, "unit") {
            numbers.set(name, value.clone());
        }
    }
    let limit = Limit::new(Role::Member(kind), numbers)?;
    let is_storable = match kind {
        Kind::DualBucket | Kind::Pacer | Kind::CircuitBreaker | Kind::AdaptiveConcurrency => false,
        Kind::Concurrency => options.get("expireAfter").is_some(),
        _ => true,
    };
    if !is_storable || limit.definition.manual {
        return Err(error!(
            InvalidOption,
            "a stored limit must be one rate limit that time refills, or concurrency with \"expireAfter\""
        ));
    }
    Ok(limit)
}

/// The limit as it was saved, and when.
fn read(bytes: &[u8]) -> Result<(Limit, Stamp)> {
    match *bytes {
        [magic, version, ..] if magic == HEADER[0] && version > HEADER[1] => Err(error!(
            StoreNewer,
            "the stored record has format version {version}, newer than the version {} that this release reads",
            HEADER[1]
        )),
        _ => read_body(bytes).map_err(|_| error!(StoreDamaged, "the stored record is damaged or cut short")),
    }
}

fn read_body(bytes: &[u8]) -> Result<(Limit, Stamp)> {
    let mut input = Reader::checked(bytes, HEADER.len(), true)?;
    let now: Nanos = input.number()?;
    let then = Stamp { now, serial: input.instant(now)? };
    if !bytes.starts_with(&HEADER) || then.serial > MAX_TIME {
        return Err(damaged());
    }
    let (kind, mut options) = (input.text()?.parse()?, Options::new());
    for _ in 0..input.number()? {
        let (name, is_text, text) = (input.text()?, input.number()? == 1, input.text()?.into());
        options.set(name, if is_text { Value::stored(text) } else { Value::Number(text) });
    }
    let mut limit = build(kind, &options)?;
    limit.touch(now, then.serial);
    limit.pauses.pause_key(0, input.instant(now)?);
    let ration_until = input.instant(now)?;
    limit.pauses.ration(0, input.number()?, ration_until);
    limit.meter.load(0, then, &mut input)?;
    input.finish()?;
    Ok((limit, then))
}
