//! The table in a SQLite file. A [`Session`] says which statement to run next, so that setting the file up,
//! checking it, transactions, waiting for the lock, sweeping and errors are the same in every host.
//!
//! The host opens the file for reading and writing, creating it if need be, in autocommit mode. It keeps one
//! session for each connection, and runs one list of calls at a time:
//!
//! ```text
//! next = session.start(calls)
//! loop:
//!   Run(statement) => next = match run(statement.sql, statement.parameters):
//!                       rows  => session.resume(rows, wall_clock())
//!                       error => session.fail(error.code, error.message)
//!   Sleep(time)    => sleep(time); next = session.resume([], wall_clock())
//!   Done(results)  => return results
//! ```
//!
//! There are few different texts of statements, so cache them prepared. Preparing can fail as running can. Give
//! the error of a file that cannot be opened to [`error_of`]. `docs/reference/rows.md` gives the file's format.

pub(crate) mod failures;
mod session;
pub(crate) mod statements;

pub use failures::error_of;
pub use session::{Next, Session};
pub use statements::{Statement, Value};
