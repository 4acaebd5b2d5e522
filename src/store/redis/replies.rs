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

impl Task {
    /// Takes a call's reply. `None` means that it has another shape.
    pub fn take(&mut self, call: &Call, reply: Json) -> Option<()> {
        match (call.purpose, &mut self.result) {
            (Purpose::Scan, Ok(_)) => self.take_scan(call.shard, reply)?,
            (Purpose::Known, Ok(_)) => {
                let (known, operation) =
                    (reply.list(|text| text.text().map(String::from))?, self.held.take()?);
                if known.is_empty() {
                    self.start(operation, Args::default());
                } else {
                    let lead = "the store knows none of this limiter's members under its name; it knows: ";
                    let message = [lead, &known.join("; ")].concat();
                    self.result = Err(StoreError::new(StoreErrorKind::UnknownMember, message));
                }
            }
            (Purpose::Count, Ok(Finished::Count(count))) => {
                count.counted = self.is_change && reply.at(0).count()? == 1;
                (count.count, count.reset) = (reply.at(1).count()?, time(reply.at(2))?);
            }
            (Purpose::Renewal, Ok(Finished::Run(result))) if reply.at(0).count()? == 0 => result.grant = None,
            (Purpose::Readings, Ok(Finished::Run(result))) => {
                let serials = reply.at(0).text().or(reply.at(0).number())?;
                result.grant = (serials != "0").then(|| [serials, &self.layout.grant_suffix].concat());
                result.delay = time(reply.at(2)).filter(|_| call.is_decision());
                (result.paused, result.readings) = (time(reply.at(1))?, readings(&self.layout, call, reply)?);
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

    fn take_scan(&mut self, shard: Option<u32>, reply: Json) -> Option<()> {
        let layout = self.layout.clone();
        for found in (1..).map_while(|at| reply.at(at).text()) {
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
        let cursor = reply.at(0).text()?;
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

fn readings(layout: &Layout, call: &Call, reply: Json) -> Option<PerLimit<StoreReading>> {
    let reading = |at: usize| {
        let figure = |column: usize| reply.at(3 + 4 * at + column);
        let reason = (whole(figure(3))? == 1).then_some(Reason::Paused);
        let reading = StoreReading {
            remaining: whole(figure(0))?,
            reset: time(figure(1))?,
            wait: time(figure(2))?,
            reason,
        };
        Some((call.mask.as_bytes().get(at) != Some(&b'0')).then_some(reading))
    };
    (0..layout.record_of.len()).map(reading).collect()
}

/// The script's largest number stands for never.
fn time(micros: Json) -> Option<Nanos> {
    whole(micros).map(|micros| if micros == MAX_COUNT { Nanos::MAX } else { micros * MICROSECOND })
}

fn whole(number: Json) -> Option<u64> {
    number.number()?.parse().ok().filter(|&number| number <= MAX_COUNT)
}
