//! Operations in, commands out; replies in, results out.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::{format, string::String, sync::Arc, vec, vec::Vec};

use super::batch::{Batch, MAX_CALLS, ONCE_MS};
use super::errors::classify;
use super::layout::{Layout, MICROSECOND, check};
use super::task::{Call, Task};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{CountOperation, CountReply, Json, Operation, SharedDefinition, StoreReply};
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::{MILLISECOND, Nanos};

const CLUSTER_SHARDS: u32 = 16;
const MAX_SHARDS: u32 = 1024;
/// Names can come from requests, so what is kept for them is bounded.
const MAX_LAYOUTS: usize = 1000;

/// The settings of a Redis store.
#[derive(Clone, Debug, Default)]
pub struct RedisOptions {
    /// What every key starts with; `"paceline"` by default.
    pub prefix: Option<String>,
    /// Over how many cluster slots to spread a definition that is split by key: by default 16 in a cluster, else 1.
    pub shards: Option<u32>,
    /// Whether the client is a cluster's.
    pub is_cluster: bool,
}

/// One run of the script.
#[derive(Clone, PartialEq, Eq)]
pub struct Command {
    /// What to give [`Driver::reply`].
    pub id: u64,
    /// How long to wait before sending it. It is nearly always 0.
    pub delay: Nanos,
    /// The script's `KEYS`. They may hold users' keys, so never log them.
    pub keys: Vec<String>,
    /// The script's `ARGV`, which may too.
    pub args: Vec<String>,
}

/// What an operation came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finished {
    /// The reply to [`Driver::run`].
    Run(StoreReply),
    /// The reply to [`Driver::count`].
    Count(CountReply),
}

/// The client's side of a Redis store. The [module](super) says how to drive it.
pub struct Driver {
    prefix: String,
    shards: u32,
    seed: u64,
    test_time: Option<Nanos>,
    /// The server's clock less the host's, in milliseconds, as of the latest reply.
    offset: Option<i64>,
    layouts: Vec<Arc<Layout>>,
    tasks: BTreeMap<u64, Task>,
    unsent: VecDeque<Batch>,
    sent: BTreeMap<u64, Sent>,
    last_command: u64,
    results: VecDeque<(u64, Result<Finished, StoreError>)>,
}

struct Sent {
    batch: Batch,
    /// The command only asks the time, which the batch needs.
    is_held: bool,
}

impl Driver {
    /// `seed` must be random: it tells this driver's commands from those of every other.
    pub fn new(options: &RedisOptions, seed: u64) -> Result<Self> {
        let refuse = |message| Err(Error::new(ErrorKind::InvalidOption, message));
        let prefix = options.prefix.as_deref().unwrap_or("paceline");
        if !(1..=256).contains(&prefix.chars().count()) || prefix.contains(['{', '}']) {
            return refuse("\"prefix\" must be text of 1 to 256 characters, without braces".into());
        }
        let shards = options.shards.unwrap_or(if options.is_cluster { CLUSTER_SHARDS } else { 1 });
        if !(1..=MAX_SHARDS).contains(&shards) {
            return refuse(format!("\"shards\" must be a whole number from 1 to {MAX_SHARDS}; got {shards}"));
        }
        Ok(Self {
            prefix: prefix.into(),
            shards,
            seed,
            test_time: None,
            offset: None,
            layouts: Vec::new(),
            tasks: BTreeMap::new(),
            unsent: VecDeque::new(),
            sent: BTreeMap::new(),
            last_command: 0,
            results: VecDeque::new(),
        })
    }

    /// Replaces the seed, for a host that has no random numbers until its first command.
    pub fn reseed(&mut self, seed: u64) {
        self.seed = seed;
    }

    /// Over how many parts it spreads a definition that is split by key.
    pub fn shards(&self) -> u32 {
        self.shards
    }

    /// For tests: later commands are decided as of this time since the Unix epoch, and not by the server's clock.
    pub fn set_test_time(&mut self, time: Nanos) {
        self.test_time = Some(time);
    }

    /// Starts an operation on a limiter. No other that is unfinished may have this `id`.
    pub fn run(&mut self, id: u64, definition: &SharedDefinition, operation: Operation) {
        match self.layout(definition) {
            Ok(layout) => self.advance(Task::run(id, layout, &operation)),
            Err(error) => self.results.push_back((id, Err(error))),
        }
    }

    /// Starts an operation on a counter.
    pub fn count(&mut self, id: u64, name: &str, operation: CountOperation) {
        match self.layout(&SharedDefinition { name: name.into(), limits: Vec::new() }) {
            Ok(layout) => self.advance(Task::count(id, layout, &operation)),
            Err(error) => self.results.push_back((id, Err(error))),
        }
    }

    /// Whether there is a command to take.
    pub fn has_command(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Whether a command can take no more calls, so that a host that gathers them should stop waiting.
    pub fn has_full_command(&self) -> bool {
        self.unsent.iter().any(|batch| batch.calls.len() == MAX_CALLS)
    }

    /// The next command to send.
    pub fn next_command(&mut self, now: Nanos) -> Option<Command> {
        let batch = self.unsent.pop_front()?;
        self.last_command += 1;
        let (id, is_held) = (self.last_command, batch.is_once() && self.offset.is_none());
        let (mut mark, mut deadline) = (String::new(), String::new());
        if let Some(offset) = self.offset.filter(|_| batch.is_once()) {
            mark = format!("!{:x}.{id:x}", self.seed);
            deadline = format!("{}", (now / MILLISECOND + ONCE_MS).saturating_add_signed(offset));
        }
        let (mut keys, mut calls) = batch.encode(&mark);
        if is_held {
            keys.truncate(2);
            calls = "[]".into();
        }
        let time = self.test_time.map(|time| format!("{}", (time / 500).div_ceil(MICROSECOND / 500)));
        let args = vec![batch.layout.limits.clone(), calls, deadline, time.unwrap_or_default()];
        self.sent.insert(id, Sent { batch, is_held });
        Some(Command { id, delay: 0, keys, args })
    }

    /// Takes the text that a command was answered with, or that of its error.
    pub fn reply(&mut self, command: u64, reply: Result<&str, &str>, now: Nanos) {
        self.take_reply(command, reply.map_err(classify), now);
    }

    /// Fails a command with an error that the host has classified and scrubbed itself.
    pub fn fail(&mut self, command: u64, error: StoreError) {
        self.take_reply(command, Err(error), 0);
    }

    /// The next operation that has ended, by its id.
    pub fn next_result(&mut self) -> Option<(u64, Result<Finished, StoreError>)> {
        self.results.pop_front()
    }

    fn take_reply(&mut self, command: u64, reply: Result<&str, StoreError>, now: Nanos) {
        let Some(Sent { batch, is_held }) = self.sent.remove(&command) else { return };
        let read = |replies: Json| {
            self.offset = Some(replies.at(0).count()? as i64 - (now / MILLISECOND) as i64);
            for (at, call) in batch.calls.iter().enumerate().filter(|_| !is_held) {
                let reply = replies.at(at + 1);
                self.answer(call, reply.text().map_or(Ok(reply), |problem| Err(batch.problem(problem))));
            }
            Some(())
        };
        match reply.and_then(|text| Json::read(text, read).ok_or_else(unreadable)) {
            Ok(()) if is_held => self.unsent.push_front(batch),
            Ok(()) => {}
            Err(error) => batch.calls.iter().for_each(|call| self.answer(call, Err(error.clone()))),
        }
    }

    fn answer(&mut self, call: &Call, reply: Result<Json, StoreError>) {
        let Some(mut task) = self.tasks.remove(&call.task) else { return };
        task.unanswered -= 1;
        if let Err(error) = reply.and_then(|reply| task.take(call, reply).ok_or_else(unreadable)) {
            task.result = Err(error);
        }
        self.advance(task);
    }

    /// Queues a task's calls, or its result if it has no more.
    fn advance(&mut self, mut task: Task) {
        for call in task.calls.drain(..) {
            let is_its =
                |batch: &&mut Batch| batch.shard == call.shard && Arc::ptr_eq(&batch.layout, &task.layout);
            match self.unsent.iter_mut().rev().find(is_its).filter(|batch| batch.calls.len() < MAX_CALLS) {
                Some(batch) => batch.calls.push(call),
                None => {
                    self.unsent.push_back(Batch {
                        layout: task.layout.clone(),
                        shard: call.shard,
                        calls: vec![call],
                    });
                }
            }
        }
        if task.unanswered == 0 {
            self.results.push_back((task.id, task.result));
        } else {
            self.tasks.insert(task.id, task);
        }
    }

    fn layout(&mut self, definition: &SharedDefinition) -> Result<Arc<Layout>, StoreError> {
        if let Some(layout) = self.layouts.iter().rev().find(|layout| layout.definition == *definition) {
            return Ok(layout.clone());
        }
        check(definition).map_err(|error| StoreError::new(StoreErrorKind::Unusable, error.message()))?;
        if self.layouts.len() == MAX_LAYOUTS {
            self.layouts.clear();
        }
        let layout = Arc::new(Layout::new(definition, &self.prefix, self.shards));
        self.layouts.push(layout.clone());
        Ok(layout)
    }
}

fn unreadable() -> StoreError {
    StoreError::new(StoreErrorKind::Failed, "the store failed: its reply is not that of Paceline's script")
}
