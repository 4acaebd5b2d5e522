//! The store in a SQLite file. The [`Session`] says which statements to run.

#[cfg(feature = "redis")]
pub(super) mod console;

use core::time::Duration;
use std::path::{Path, PathBuf};
use std::string::String;
use std::vec::Vec;
use std::{thread, vec};

use rusqlite::types::ValueRef;
use rusqlite::{OpenFlags, ffi, params_from_iter};

use super::store::Store;
use super::worker::{Connection, Round};
use crate::clock::{Clock, SystemClock};
use crate::error::{Result, error};
use crate::store::StoreReply;
use crate::store::table::sqlite::{Next, Session, Statement, Value, error_of};
use crate::store::table::{Call, Reply};
use crate::store_error::StoreError;

/// More than the session has.
const CACHED_STATEMENTS: usize = 32;

impl Store {
    /// A store for the processes of one machine, in a file of its own, which is created if need be.
    pub fn sqlite(path: impl AsRef<Path>) -> Result<Self> {
        // The file is opened later, when the process may be in another folder.
        let absolute = std::path::absolute(&path).ok().filter(|_| path.as_ref() != Path::new(":memory:"));
        let path = absolute.ok_or_else(|| {
            error!(InvalidOption, "a SQLite store needs the path of a file, through which processes share it")
        })?;
        Ok(Self::new([File { path, open: None }], 1, |_| Ok(())))
    }
}

struct File {
    path: PathBuf,
    open: Option<(rusqlite::Connection, Session)>,
}

impl Connection for File {
    fn run(&mut self, Round { calls, clock, .. }: Round) -> Vec<Result<StoreReply, StoreError>> {
        let (connection, mut session) =
            match self.open.take().map_or_else(|| open(&self.path, OpenFlags::SQLITE_OPEN_CREATE), Ok) {
                Ok(open) => open,
                Err(error) => return vec![Err(error); calls.len()],
            };
        let clock = clock.as_deref().unwrap_or(&SystemClock as &dyn Clock);
        let calls = calls.into_iter().map(|(definition, operation)| Call::limiter(&definition, operation));
        let mut next = session.start(calls.collect());
        let results = loop {
            next = match next {
                Next::Run(statement) => match query(&connection, &statement) {
                    Ok(rows) => session.resume(rows, clock.wall()),
                    Err(error) => session.fail(code_of(&error), &std::format!("{error}")),
                },
                Next::Sleep(time) => {
                    thread::sleep(Duration::from_nanos(time));
                    session.resume(Vec::new(), clock.wall())
                }
                Next::Done(results) => break results,
            };
        };
        // After a failure the file is opened anew, since it may have been repaired or replaced.
        self.open = results.iter().any(Result::is_ok).then_some((connection, session));
        let reply_of = |reply| match reply {
            Reply::Limiter(reply) => reply,
            _ => unreachable!("every call is a limiter's"),
        };
        results.into_iter().map(|result| result.map(reply_of)).collect()
    }
}

fn open(path: &Path, flags: OpenFlags) -> Result<(rusqlite::Connection, Session), StoreError> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // The library's own message quotes the path.
    let connection = rusqlite::Connection::open_with_flags(path, flags)
        .map_err(|error| error_of(code_of(&error), ffi::code_to_str(code_of(&error))))?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    Ok((connection, Session::new()))
}

fn query(connection: &rusqlite::Connection, statement: &Statement) -> rusqlite::Result<Vec<Vec<Value>>> {
    let mut prepared = connection.prepare_cached(statement.sql)?;
    let parameters = params_from_iter(statement.parameters.iter().map(parameter));
    let read = |row: &rusqlite::Row| {
        (0..row.as_ref().column_count()).map(|at| row.get_ref(at).map(column)).collect()
    };
    prepared.query_map(parameters, read)?.collect()
}

fn parameter(value: &Value) -> ValueRef<'_> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Integer(number) => ValueRef::Integer(*number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Blob(bytes) => ValueRef::Blob(bytes),
    }
}

fn column(value: ValueRef) -> Value {
    match value {
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into()),
        ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
        _ => Value::Null,
    }
}

fn code_of(error: &rusqlite::Error) -> i32 {
    error.sqlite_error().map_or(ffi::SQLITE_ERROR, |error| error.extended_code.get())
}
