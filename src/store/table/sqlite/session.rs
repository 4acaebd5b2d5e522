//! The order of a connection's statements.

use alloc::{collections::VecDeque, vec::Vec};
use core::mem::take;

use super::failures::{check_version, error_of, is_busy, is_empty};
use super::statements::{self as sql, Statement, Value};
use crate::store::table::{Call, Reply, Result, Row};
use crate::store_error::StoreError;
use crate::units::{MILLISECOND, Nanos, SECOND};

/// How long calls wait for a lock before they fail.
const MAX_WAIT: Nanos = 5 * SECOND;
/// So that no process keeps the lock, or its own event loop, for long.
const CALLS_PER_TRANSACTION: usize = 128;
const ROWS_PER_CHECKPOINT: u64 = 1000;
/// A sweep looks at this many rows, and at two more for each that was written, so that it keeps up.
const SWEEP_ROWS: u64 = 100;
/// Rows are left this long, so that a busy key with a short period causes few sweeps.
const SWEEP_DELAY_MS: u64 = 1000;

/// What the host is to do.
#[derive(Debug)]
pub enum Next {
    /// Run this, and give its rows to [`Session::resume`] or its error to [`Session::fail`].
    Run(Statement),
    /// Wait this long, and then call [`Session::resume`] with no rows.
    Sleep(Nanos),
    /// Answer the calls, in their order. Whatever a reply says is committed.
    Done(Vec<Result<Reply>>),
}

/// The state of one connection. [The module](super) says how to drive it.
#[derive(Default)]
pub struct Session {
    is_set_up: bool,
    written_since_checkpoint: u64,
    /// What the statements in `queue` are for. They add their rows to `rows`.
    phase: Phase,
    queue: VecDeque<Statement>,
    rows: Vec<Vec<Value>>,
    is_asleep: bool,
    waited: Nanos,
    calls: VecDeque<Call>,
    results: Vec<Result<Reply>>,
    /// How many of the results are safe.
    committed: usize,
    /// Of the transaction in hand: its time, whether it is to sweep, and how many rows it has written.
    now: Nanos,
    sweeps: bool,
    written: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Idle,
    /// A rollback or a checkpoint, whose failure changes no result.
    Tidying,
    Identifying,
    Creating,
    Beginning,
    Timing,
    Reading,
    Committing,
}

impl Session {
    /// For a new connection.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts on calls, which share transactions. If the host gave up on earlier ones, it first rolls those back.
    pub fn start(&mut self, calls: Vec<Call>) -> Next {
        let was_idle = self.phase == Phase::Idle;
        let is_set_up = self.is_set_up && was_idle;
        *self = Self {
            calls: calls.into(),
            is_set_up,
            written_since_checkpoint: self.written_since_checkpoint,
            ..Self::default()
        };
        if was_idle { self.begin() } else { self.run(Phase::Tidying, &[sql::ROLLBACK]) }
    }

    /// Takes the rows of the statement that has run, and the wall clock's time after it.
    pub fn resume(&mut self, rows: Vec<Vec<Value>>, now: Nanos) -> Next {
        if !take(&mut self.is_asleep) {
            self.queue.pop_front();
            self.rows.extend(rows);
        }
        match self.queue.front() {
            Some(statement) => Next::Run(statement.clone()),
            None => self.advance(now).unwrap_or_else(|error| self.give_up(&error)),
        }
    }

    /// Takes the result code, primary or extended, and the message of a statement that has failed.
    pub fn fail(&mut self, code: i32, message: &str) -> Next {
        if self.phase == Phase::Tidying {
            self.queue.clear();
            return self.begin();
        }
        if !is_busy(code) || self.waited >= MAX_WAIT {
            return self.give_up(&error_of(code, message));
        }
        let time = if self.waited < SECOND / 4 { MILLISECOND } else { 10 * MILLISECOND };
        (self.waited, self.is_asleep) = (self.waited + time, true);
        Next::Sleep(time)
    }

    /// Goes on from a phase whose statements have all run.
    fn advance(&mut self, now: Nanos) -> Result<Next> {
        let rows = take(&mut self.rows);
        // The settings give rows too, so it is the last that counts.
        let number = |column| match rows.last().and_then(|row: &Vec<Value>| row.get(column)) {
            Some(&Value::Integer(number)) => Some(number),
            _ => None,
        };
        let [first, second, third] = [0, 1, 2].map(|column| number(column).unwrap_or(-1));
        Ok(match self.phase {
            Phase::Idle | Phase::Tidying => self.begin(),
            Phase::Identifying => {
                // Nothing is changed in a file that is not ours. Another process may be first to fill an empty one.
                let is_empty = is_empty(first, second, third)?;
                self.queue.extend(sql::SETTINGS.map(Statement::from));
                self.is_set_up = true;
                if is_empty { self.run(Phase::Creating, &[sql::BEGIN, sql::IDENTIFY]) } else { self.begin() }
            }
            Phase::Creating => {
                let schema = if is_empty(first, second, third)? { &sql::SCHEMA[..] } else { &[] };
                self.queue.extend(schema.iter().copied().map(Statement::from));
                self.run(Phase::Timing, &[sql::SWEEP_TIMES])
            }
            Phase::Beginning => {
                check_version(first)?;
                self.run(Phase::Timing, &[sql::SWEEP_TIMES])
            }
            Phase::Timing => {
                // If the clock steps back behind a sweep, what that deleted would count again.
                let swept =
                    u64::try_from(first).map_err(|_| error_of(1, "it has no time of the last sweep"))?;
                let forgets = self.calls.front().is_some_and(Call::resets_whole_name);
                self.queue.extend(forgets.then(|| sql::FORGET_SWEEP_TIME.into()));
                self.now = if forgets { now } else { now.max(swept.saturating_mul(MILLISECOND)) };
                let is_due =
                    |due: i64| (due.max(0) as u64).saturating_add(SWEEP_DELAY_MS) <= self.now / MILLISECOND;
                (self.sweeps, self.written, self.waited) = (number(1).is_some_and(is_due), 0, 0);
                self.read_or_commit(true)
            }
            Phase::Reading => self.step(rows),
            Phase::Committing => {
                self.committed = self.results.len();
                self.written_since_checkpoint += self.written;
                if self.written_since_checkpoint >= ROWS_PER_CHECKPOINT {
                    self.written_since_checkpoint = 0;
                    return Ok(self.run(Phase::Tidying, &[sql::CHECKPOINT]));
                }
                match self.begin() {
                    // Other processes get their turn.
                    Next::Run(_) => {
                        self.is_asleep = true;
                        Next::Sleep(MILLISECOND)
                    }
                    done => done,
                }
            }
        })
    }

    fn begin(&mut self) -> Next {
        if self.calls.is_empty() {
            self.phase = Phase::Idle;
            Next::Done(take(&mut self.results))
        } else if self.is_set_up {
            self.run(Phase::Beginning, &[sql::BEGIN, sql::VERSION])
        } else {
            self.run(Phase::Identifying, &[sql::NO_WAITING, sql::IDENTIFY])
        }
    }

    fn step(&mut self, rows: Vec<Vec<Value>>) -> Next {
        let rows: Vec<Row> = rows.into_iter().filter_map(Value::row).collect();
        let result = self.calls[0].step(&rows, self.now).map(|outcome| {
            self.written += outcome.writes.len() as u64;
            self.queue.extend(outcome.writes.into_iter().map(Statement::from));
            outcome.reply
        });
        // A call that has more pages ends the transaction.
        let Some(result) = result.transpose() else { return self.read_or_commit(false) };
        self.calls.pop_front();
        self.results.push(result);
        let is_reset_next = self.calls.front().is_some_and(Call::resets_whole_name);
        self.read_or_commit(!is_reset_next && self.results.len() - self.committed < CALLS_PER_TRANSACTION)
    }

    fn read_or_commit(&mut self, may_read: bool) -> Next {
        if let Some(call) = self.calls.front().filter(|_| may_read) {
            self.queue.extend(call.reads().into_iter().map(Statement::from));
            return self.run(Phase::Reading, &[]);
        }
        if self.sweeps {
            self.queue.extend(sql::sweep(self.now / MILLISECOND, SWEEP_ROWS + 2 * self.written));
        }
        self.run(Phase::Committing, &[sql::COMMIT])
    }

    /// Fails every call that is not committed.
    fn give_up(&mut self, error: &StoreError) -> Next {
        let total = self.results.len() + take(&mut self.calls).len();
        self.results.truncate(self.committed);
        self.results.resize(total, Err(error.clone()));
        self.queue.clear();
        self.is_set_up = false;
        self.run(Phase::Tidying, &[sql::ROLLBACK])
    }

    fn run(&mut self, phase: Phase, statements: &[&'static str]) -> Next {
        self.phase = phase;
        self.queue.extend(statements.iter().copied().map(Statement::from));
        Next::Run(self.queue[0].clone())
    }
}
