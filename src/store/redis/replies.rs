//! What the replies to a task's calls add up to.

use alloc::{collections::BTreeSet, format, string::String, vec, vec::Vec};

use super::Finished;
use super::call::{Args, Call, Purpose, UserKey};
use super::check::MICROSECOND;
use super::layout::Layout;
use super::task::Task;
use crate::answer::Reason;
use crate::store::{Json, PerLimit, StoreKey, StoreReading, StoreReply, ToJson};
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{MAX_COUNT, Nanos};

/// A call's reply. Most are lists of whole numbers, which are read without building JSON values.
#[derive(Clone, Copy)]
pub(super) enum Reply<'a> {
    /// The text of the first, and all of them.
    Numbers(&'a str, &'a [u64]),
    Json(Json<'a>),
}

impl<'a> Reply<'a> {
    /// Reads what is between a list's brackets, if that is only digits and commas.
    pub fn numbers(text: &'a str, room: &'a mut Vec<u64>) -> Option<Self> {
        let (mut number, mut first) = (0u64, text.len());
        room.clear();
        for (at, byte) in text.bytes().enumerate() {
            if byte == b',' {
                room.push(core::mem::take(&mut number));
                first = first.min(at);
            } else if byte.is_ascii_digit() && number <= MAX_COUNT {
                number = number * 10 + u64::from(byte - b'0');
            } else {
                return None;
            }
        }
        room.extend((!text.is_empty()).then_some(number));
        Some(Self::Numbers(&text[..first], room))
    }

    fn count(self, at: usize) -> Option<u64> {
        match self {
            Self::Numbers(_, numbers) => numbers.get(at).map(|&number| number.min(MAX_COUNT)),
            Self::Json(json) => json.at(at).count(),
        }
    }

    /// The script's largest number stands for never.
    fn time(self, at: usize) -> Option<Nanos> {
        self.count(at).map(|micros| if micros == MAX_COUNT { Nanos::MAX } else { micros * MICROSECOND })
    }

    fn first(self) -> Option<&'a str> {
        match self {
            Self::Numbers(first, _) => Some(first),
            Self::Json(json) => json.at(0).text().or(json.at(0).number()),
        }
    }

    fn texts(self) -> Option<Vec<String>> {
        match self {
            Self::Numbers(_, numbers) => numbers.is_empty().then(Vec::new),
            Self::Json(json) => json.list(|text| text.text().map(String::from)),
        }
    }
}

impl Task {
    /// Takes a call's reply. `None` means that it has another shape.
    pub fn take(&mut self, call: &Call, reply: Reply) -> Option<()> {
        match (call.purpose, &mut self.result) {
            (Purpose::Scan, Ok(_)) => self.take_scan(call.shard, &reply.texts()?)?,
            (Purpose::Known, Ok(_)) => {
                let (known, operation) = (reply.texts()?, self.held.take()?);
                if known.is_empty() {
                    self.start(operation, Args::default());
                } else {
                    let lead = "the store knows none of this limiter's members under its name; it knows: ";
                    let message = [lead, &known.join("; ")].concat();
                    self.result = Err(StoreError::new(StoreErrorKind::UnknownMember, message));
                }
            }
            (Purpose::Count, Ok(Finished::Count(count))) => {
                count.counted = self.is_change && reply.count(0)? == 1;
                (count.count, count.reset) = (reply.count(1)?, reply.time(2)?);
            }
            (Purpose::Renewal, Ok(Finished::Run(result))) if reply.count(0)? == 0 => result.grant = None,
            (Purpose::Readings, Ok(Finished::Run(result))) => {
                let serials = reply.first()?;
                result.grant = (serials != "0").then(|| [serials, &self.layout.grant_suffix].concat());
                result.delay = reply.time(2).filter(|_| call.is_decision());
                (result.paused, result.readings) = (reply.time(1)?, readings(&self.layout, call, reply)?);
            }
            (Purpose::Liveness, Ok(Finished::Run(result))) => {
                let is_live = |reading: &StoreReading| reading.reset > 0 || reading.wait > 0;
                if readings(&self.layout, call, reply)?.iter().flatten().any(is_live) {
                    let key = call.keys.last()?;
                    result.keys.push(key.stored.as_ref().or(key.old.as_ref())?.clone());
                }
            }
            _ => {}
        }
        Some(())
    }

    fn take_scan(&mut self, shard: Option<u32>, reply: &[String]) -> Option<()> {
        let (layout, (cursor, records)) = (self.layout.clone(), reply.split_first()?);
        for found in records {
            let (version, rest) = found.split_at_checked(1)?;
            let Some((infix, key)) = rest.split_once(':') else { continue };
            let (infix, key) = (format!(":{infix}:"), Some(String::from(key)));
            let (record, key) = if version == "1" {
                let old = layout.olds.iter().find(|old| old.0 == infix);
                (old.map(|old| old.1), UserKey { stored: None, old: key })
            } else {
                (layout.records.iter().position(|own| *own == infix), UserKey { stored: key, old: None })
            };
            let Some(record) = record.filter(|&record| layout.records[record] != "::") else { continue };
            let mask = layout.record_of.iter().map(|&own| if own == record { '1' } else { '0' }).collect();
            let mut keys = vec![UserKey::default(); record];
            keys.push(key);
            let call = if self.is_change {
                Call::new(Purpose::Done, "wipe", mask, "").once(true)
            } else {
                Call::new(Purpose::Liveness, "statistics", mask, "")
            };
            self.push(Call { shard, keys, ..call });
        }
        if cursor != "0" {
            let args = Args::default().json(&cursor.to_json());
            self.push(Call { shard, ..Call::new(Purpose::Scan, "scan", String::new(), &args.0) });
        }
        Some(())
    }

    /// A key is found once for each record and version that has it. Its text is of more use than its digest.
    pub fn finish(mut self) -> (u64, Result<Finished, StoreError>) {
        if let Ok(Finished::Run(StoreReply { keys, .. })) = &mut self.result
            && !keys.is_empty()
        {
            let identify = |key: String| (StoreKey::new(&key, false).stored, key);
            let mut seen = BTreeSet::new();
            let (texts, digests): (Vec<_>, Vec<_>) =
                keys.drain(..).map(identify).partition(|key| key.0 != key.1);
            keys.extend(
                texts
                    .into_iter()
                    .chain(digests)
                    .filter_map(|(digest, key)| seen.insert(digest).then_some(key)),
            );
        }
        (self.id, self.result)
    }
}

fn readings(layout: &Layout, call: &Call, reply: Reply) -> Option<PerLimit<StoreReading>> {
    let mut readings = Vec::with_capacity(layout.record_of.len());
    for limit in 0..layout.record_of.len() {
        let at = 3 + 4 * limit;
        let (remaining, reset, wait) = (reply.count(at)?, reply.time(at + 1)?, reply.time(at + 2)?);
        let reason = (reply.count(at + 3)? == 1).then_some(Reason::Paused);
        let is_meant = call.mask.as_bytes().get(limit) != Some(&b'0');
        readings.push(is_meant.then_some(StoreReading {
            remaining,
            reset,
            wait,
            reason,
            ..StoreReading::default()
        }));
    }
    Some(readings)
}
