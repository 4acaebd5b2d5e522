//! The core's SQLite session. `sqlite.py` runs its statements.

use std::mem;
use std::sync::Mutex;

use paceline::store::table::sqlite::{Next, Session, Value, error_of};
use paceline::store::table::{self, Reply};
use paceline::{Nanos, StoreError};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::Call;
use crate::lock;
use crate::values::seconds;

#[derive(Default)]
struct Progress {
    session: Session,
    queued: Vec<(Py<Call>, table::Call)>,
    running: Vec<Py<Call>>,
    done: Vec<(Py<Call>, Result<Reply, StoreError>)>,
}

/// Each step is a statement with its parameters, the seconds to sleep, or `None` at the end.
#[pyclass(frozen, module = "paceline._native")]
#[derive(Default)]
pub struct SqliteSession(Mutex<Progress>);

impl SqliteSession {
    fn step(&self, py: Python, act: impl FnOnce(&mut Progress) -> Next) -> PyResult<Py<PyAny>> {
        let next = act(&mut lock(&self.0));
        match next {
            Next::Run(statement) => {
                let parameters = statement.parameters.into_iter().map(|value| match value {
                    Value::Null => Ok(py.None()),
                    Value::Integer(number) => number.into_py_any(py),
                    Value::Text(text) => text.into_py_any(py),
                    Value::Blob(bytes) => bytes.into_py_any(py),
                });
                (statement.sql, parameters.collect::<PyResult<Vec<_>>>()?).into_py_any(py)
            }
            Next::Sleep(time) => seconds(time).into_py_any(py),
            Next::Done(results) => {
                let Progress { running, done, .. } = &mut *lock(&self.0);
                done.extend(running.drain(..).zip(results));
                Ok(py.None())
            }
        }
    }
}

fn value_of(column: &Bound<PyAny>) -> Value {
    if let Ok(bytes) = column.cast::<PyBytes>() {
        Value::Blob(bytes.as_bytes().into())
    } else if let Ok(text) = column.cast::<PyString>() {
        Value::Text(text.to_string_lossy().into())
    } else {
        column.extract().map_or(Value::Null, Value::Integer)
    }
}

#[pymethods]
impl SqliteSession {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(&self, call: Py<Call>) {
        let work = call.get().start(|call| table::Call::limiter(&call.definition, call.operation.clone()));
        if let Some(work) = work {
            lock(&self.0).queued.push((call, work));
        }
    }

    fn has_calls(&self) -> bool {
        !lock(&self.0).queued.is_empty()
    }

    /// For a new connection.
    fn restart(&self) {
        lock(&self.0).session = Session::new();
    }

    /// Starts on the calls that have been added.
    fn start(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.step(py, |progress| {
            let (calls, work): (Vec<_>, _) = mem::take(&mut progress.queued).into_iter().unzip();
            progress.running.extend(calls);
            progress.session.start(work)
        })
    }

    fn resume(&self, py: Python, rows: Vec<Vec<Bound<PyAny>>>, now: Nanos) -> PyResult<Py<PyAny>> {
        let rows = rows.iter().map(|row| row.iter().map(value_of).collect()).collect();
        self.step(py, |progress| progress.session.resume(rows, now))
    }

    fn fail(&self, py: Python, code: i32, message: &str) -> PyResult<Py<PyAny>> {
        self.step(py, |progress| progress.session.fail(code, message))
    }

    /// Fails every call that has no result, as when the file cannot be opened.
    fn give_up(&self, code: i32, message: &str) {
        let Progress { queued, running, done, .. } = &mut *lock(&self.0);
        let calls = running.drain(..).chain(queued.drain(..).map(|(call, _)| call));
        done.extend(calls.map(|call| (call, Err(error_of(code, message)))));
    }

    /// Gives the calls their results.
    fn deliver(&self, py: Python) -> PyResult<()> {
        let done = mem::take(&mut lock(&self.0).done);
        let read = |reply| if let Reply::Limiter(reply) = reply { reply } else { Default::default() };
        Call::finish_all(py, done.into_iter().map(|(call, result)| (call, result.map(read))).collect())
    }
}
