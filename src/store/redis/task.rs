//! One operation on its way: the script calls that it takes, and what their replies add up to.

use alloc::{format, string::String, sync::Arc, vec, vec::Vec};
use core::fmt::Write;

use super::Finished;
use super::layout::{Layout, MICROSECOND};
use crate::answer::Reason;
use crate::store::{
    Action, CountAction, CountOperation, CountReply, Json, Operation, PerLimit, StoreKey, StoreReading,
    StoreReply, shard_of,
};
use crate::store_error::StoreError;
use crate::units::{MAX_COUNT, MILLISECOND, Nanos};

/// One call of the script.
pub(super) struct Call {
    pub task: u64,
    pub shard: u32,
    pub verb: &'static str,
    /// What follows the shard's key in the key of each record.
    pub records: PerLimit<String>,
    /// JSON, with a comma before each.
    pub args: String,
    /// Whether a second delivery could give permits back.
    pub is_once: bool,
}

pub(super) struct Task {
    pub id: u64,
    pub layout: Arc<Layout>,
    /// The calls that are ready to be sent.
    pub calls: Vec<Call>,
    pub unanswered: usize,
    pub result: Result<Finished, StoreError>,
    is_reset: bool,
    is_hit: bool,
}

impl Task {
    fn new(id: u64, layout: Arc<Layout>, result: Finished) -> Self {
        Self {
            id,
            layout,
            calls: Vec::new(),
            unanswered: 0,
            result: Ok(result),
            is_reset: false,
            is_hit: false,
        }
    }

    pub fn count(id: u64, layout: Arc<Layout>, operation: &CountOperation) -> Self {
        let mut task = Self::new(id, layout, Finished::Count(CountReply::default()));
        let shard = shard_of(&operation.key.stored, task.layout.shards);
        let records = vec![Some(format!("#{}", operation.key.stored))];
        match operation.action {
            CountAction::Hit { amount, window, max } => {
                task.is_hit = true;
                let args = format!(",{amount},{},{}", micros(window), number(max));
                task.push(shard, "count", records, args, false);
            }
            CountAction::Read => task.push(shard, "count", records, ",0,0,-1".into(), false),
            CountAction::Clear => task.push(shard, "delete", records, String::new(), true),
        }
        task
    }

    pub fn run(id: u64, layout: Arc<Layout>, Operation { action, keys }: &Operation) -> Self {
        let mut task = Self::new(id, layout.clone(), Finished::Run(StoreReply::default()));
        let (verb, all) = (action.as_str(), &|_| true);
        let serial = |grant: &str| grant.parse::<u64>().unwrap_or(0);
        match action {
            Action::Decide { costs, .. } | Action::Peek { costs } => {
                task.send(verb, keys, all, numbers(costs.iter().copied()), false);
            }
            Action::Statistics => task.send(verb, keys, all, String::new(), false),
            Action::Settle { grant, charged, real } => {
                let is_changed =
                    |at| item(real, at).is_some_and(|real| real != item(charged, at).unwrap_or(0));
                let (charged, real) = (numbers(charged.iter().copied()), numbers(real.iter().copied()));
                task.send(verb, keys, &is_changed, format!(",{}{charged}{real}", serial(grant)), true);
            }
            Action::Refund { grant, charged } => {
                let args = format!(",{}{}", serial(grant), numbers(charged.iter().copied()));
                task.send(verb, keys, all, args, true);
            }
            Action::Release { grant, charged } | Action::Renew { grant, charged } => {
                let limits = &layout.definition.limits;
                let holds = |at| item(charged, at) > Some(0) && limits[at].rule.expire_after().is_some();
                task.send(verb, keys, &holds, format!(",{}", serial(grant)), false);
            }
            Action::Adjust { delta } => task.send(verb, keys, all, format!(",{delta}"), *delta > 0),
            Action::Pause { duration } => task.pause(keys, *duration),
            Action::Resume if keys.is_empty() => task.send_all("resume-all", "", true),
            Action::Reset if keys.is_empty() => task.reset_all(),
            Action::Resume | Action::Reset => task.send(verb, keys, all, String::new(), true),
            Action::Sync { pause, pauses_keys, corrections } => {
                if *pause > 0 {
                    task.pause(if *pauses_keys { keys } else { &[] }, *pause);
                }
                let each = || corrections.iter().map(|correction| correction.unwrap_or_default());
                let args = [
                    numbers(each().map(|it| it.remaining)),
                    numbers(each().map(|it| Some(it.ration?.0))),
                    numbers(each().map(|it| Some(micros(it.ration.unzip().1.or(it.hold).unwrap_or(0))))),
                ];
                if corrections.iter().any(Option::is_some) {
                    let is_rationed = each().any(|it| it.ration.is_some());
                    task.send(
                        "correct",
                        keys,
                        &|at| item(corrections, at).is_some(),
                        args.concat(),
                        is_rationed,
                    );
                }
            }
            Action::Keys => task.send_all("scan", ",\"0\"", false),
        }
        task
    }

    /// Takes a call's reply. `None` means that it has another shape.
    pub fn take(&mut self, call: &Call, reply: Json) -> Option<()> {
        match (call.verb, &mut self.result) {
            ("scan", Ok(_)) => self.take_scan(call.shard, reply)?,
            ("count", Ok(Finished::Count(count))) => {
                count.counted = self.is_hit && reply.at(0).count()? == 1;
                (count.count, count.reset) = (reply.at(1).count()?, time(reply.at(2).count()?));
            }
            ("renew", Ok(Finished::Run(result))) => result.grant = grant(reply.at(0).count()?),
            ("decide" | "peek" | "statistics", Ok(Finished::Run(result))) => {
                let row = reply.list(Json::count)?;
                let (&[serial, paused], figures) = row.split_first_chunk()?;
                let reading = |(figures, record): (&[u64], &Option<String>)| {
                    let reason = (figures[3] == 1).then_some(Reason::Paused);
                    let (reset, wait) = (time(figures[1]), time(figures[2]));
                    record.as_ref().map(|_| StoreReading { remaining: figures[0], reset, wait, reason })
                };
                let readings: PerLimit<_> = figures.chunks_exact(4).zip(&call.records).map(reading).collect();
                if call.args != ",0" {
                    (result.grant, result.paused, result.readings) = (grant(serial), time(paused), readings);
                } else if readings.iter().flatten().any(|reading| reading.reset > 0 || reading.wait > 0) {
                    let key = call.records.iter().flatten().next()?[1..].split_once(':')?.1;
                    if !result.keys.iter().any(|known| known == key) {
                        result.keys.push(key.into());
                    }
                }
            }
            _ => {}
        }
        Some(())
    }

    fn take_scan(&mut self, shard: u32, reply: Json) -> Option<()> {
        let found = reply.list(|item| item.text().map(String::from))?;
        let (cursor, found) = found.split_first()?;
        let layout = self.layout.clone();
        for record in found.iter().map(|record| format!(":{record}")) {
            let infix = &record[..record[1..].find(':').map_or(0, |at| at + 2)];
            let limits = layout.definition.limits.iter().zip(&layout.infixes);
            let records =
                limits.map(|(limit, own)| (limit.by.is_some() && own == infix).then(|| record.clone()));
            if self.is_reset {
                self.push(shard, "delete", vec![Some(record)], String::new(), true);
            } else {
                self.push(shard, "statistics", records.collect(), ",0".into(), false);
            }
        }
        if cursor != "0" {
            self.push(shard, "scan", Vec::new(), format!(",\"{cursor}\""), false);
        }
        Some(())
    }

    fn reset_all(&mut self) {
        self.is_reset = true;
        self.send_all("resume-all", "", true);
        if self.layout.definition.limits.iter().any(|limit| limit.by.is_some()) {
            self.send_all("scan", ",\"0\"", false);
        } else {
            let records = self.layout.infixes.iter().cloned().map(Some).collect();
            self.push(0, "delete", records, String::new(), true);
        }
    }

    fn pause(&mut self, keys: &[Option<StoreKey>], duration: Nanos) {
        let args = format!(",{}", micros(duration));
        if keys.is_empty() {
            self.send_all("pause-all", &args, false);
        } else {
            self.send("pause", keys, &|_| true, args, false);
        }
    }

    fn send(
        &mut self,
        verb: &'static str,
        keys: &[Option<StoreKey>],
        is_meant: &dyn Fn(usize) -> bool,
        args: String,
        is_once: bool,
    ) {
        let shard = keys.iter().flatten().next().map_or(0, |key| shard_of(&key.stored, self.layout.shards));
        let record = |(at, infix): (usize, &String)| {
            keys.get(at)?.as_ref().filter(|_| is_meant(at)).map(|key| [&**infix, &key.stored].concat())
        };
        let records = self.layout.infixes.iter().enumerate().map(record).collect();
        self.push(shard, verb, records, args, is_once);
    }

    fn send_all(&mut self, verb: &'static str, args: &str, is_once: bool) {
        for shard in 0..self.layout.shards {
            self.push(shard, verb, Vec::new(), args.into(), is_once);
        }
    }

    fn push(
        &mut self,
        shard: u32,
        verb: &'static str,
        records: PerLimit<String>,
        args: String,
        is_once: bool,
    ) {
        self.unanswered += 1;
        self.calls.push(Call { task: self.id, shard, verb, records, args, is_once });
    }
}

fn item<T: Copy>(list: &[Option<T>], at: usize) -> Option<T> {
    *list.get(at)?
}

fn number(value: Option<u64>) -> i64 {
    value.map_or(-1, |value| value.min(MAX_COUNT) as i64)
}

fn numbers(values: impl Iterator<Item = Option<u64>>) -> String {
    let mut text = String::from(",[");
    for (at, value) in values.enumerate() {
        _ = write!(text, "{}{}", if at > 0 { "," } else { "" }, number(value));
    }
    text + "]"
}

fn grant(serial: u64) -> Option<String> {
    (serial > 0).then(|| format!("{serial}"))
}

fn micros(time: Nanos) -> u64 {
    time.div_ceil(MICROSECOND)
}

fn time(millis: u64) -> Nanos {
    millis.saturating_mul(MILLISECOND)
}
