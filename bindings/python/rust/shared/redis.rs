//! The core's Redis driver. `paceline.redis` sends its commands.

use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use paceline::clock::{Clock, SystemClock};
use paceline::store::redis::{self, Driver, RedisOptions, SCRIPT, script_sha};
use paceline::{LimiterId, Nanos};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::{Call, generation};
use crate::errors::{finalize, raise, raise_in_definition};
use crate::runtime::Runtime;
use crate::values::seconds;
use crate::{lock, options, random};

struct DriverState {
    driver: Driver,
    calls: HashMap<u64, Py<Call>>,
    added: u64,
}

#[pyclass(frozen, module = "paceline._native")]
pub struct RedisDriver {
    state: Mutex<DriverState>,
    sha: String,
    generation: u64,
}

impl RedisDriver {
    fn deliver(&self, py: Python) -> PyResult<()> {
        let mut results = Vec::new();
        let mut state = lock(&self.state);
        while let Some((id, result)) = state.driver.next_result() {
            results.extend(state.calls.remove(&id).map(|call| (call, result)));
        }
        drop(state);
        Call::finish_all(py, results)
    }
}

#[pymethods]
impl RedisDriver {
    #[new]
    fn new(prefix: Option<String>, shards: Option<u32>, is_cluster: bool) -> PyResult<Self> {
        let mut options = RedisOptions::default();
        (options.prefix, options.shards, options.is_cluster) = (prefix, shards, is_cluster);
        let driver = Driver::new(&options, random()?).map_err(raise)?;
        let state = Mutex::new(DriverState { driver, calls: HashMap::default(), added: 0 });
        Ok(Self { state, sha: script_sha().to_string(), generation: generation() })
    }

    #[getter]
    fn shards(&self) -> u32 {
        lock(&self.state).driver.shards()
    }

    /// Raises unless Redis can serve a shared limiter, as it would be after these options or this JSON.
    #[staticmethod]
    fn check(runtime: &Runtime, limiter: u64, changes: &Bound<PyAny>) -> PyResult<()> {
        let (py, limiter) = (changes.py(), LimiterId::from_bits(limiter));
        let definition = if let Ok(json) = changes.cast::<PyString>() {
            let json = json.to_str()?;
            let found = runtime.with_zones(py, |state| state.engine.shared_definition_from(limiter, json))?;
            found.map_err(raise_in_definition)?
        } else {
            let changes = options::read(changes)?;
            runtime
                .with_zones(py, |state| state.engine.shared_definition(limiter, &changes))?
                .map_err(raise)?
        };
        redis::check(&definition).map_err(raise)
    }

    fn add(&self, py: Python, call: Py<Call>) -> PyResult<()> {
        let mut state = lock(&self.state);
        state.added += 1;
        let id = state.added;
        let started = call.get().start(|call| state.driver.run(id, &call.definition, call.operation.clone()));
        if started.is_some() {
            state.calls.insert(id, call.clone_ref(py));
        }
        drop(state);
        self.deliver(py)
    }

    fn has_command(&self) -> bool {
        lock(&self.state).driver.has_command()
    }

    fn next_command(slf: &Bound<Self>, test_time: Option<Nanos>) -> Option<Command> {
        let driver = &mut lock(&slf.get().state).driver;
        test_time.inspect(|&time| driver.set_test_time(time));
        let command = driver.next_command(SystemClock.now())?;
        Some(Command { driver: slf.clone().unbind(), command, is_answered: AtomicBool::new(false) })
    }
}

/// One run of the script. Dropping one that has no answer fails it.
#[pyclass(frozen, module = "paceline._native")]
pub struct Command {
    driver: Py<RedisDriver>,
    command: redis::Command,
    is_answered: AtomicBool,
}

impl Command {
    fn words(&self, with_script: bool, mut take: impl FnMut(&str)) {
        let redis::Command { keys, args, .. } = &self.command;
        take(if with_script { SCRIPT } else { &self.driver.get().sha });
        take(&keys.len().to_string());
        keys.iter().chain(args).for_each(|word| take(word));
    }

    fn answer(&self, py: Python, reply: Result<&str, &str>) -> PyResult<()> {
        let driver = self.driver.get();
        if self.is_answered.swap(true, Ordering::Relaxed) || driver.generation != generation() {
            return Ok(());
        }
        lock(&driver.state).driver.reply(self.command.id, reply, SystemClock.now());
        driver.deliver(py)
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        if !*self.is_answered.get_mut() {
            finalize(|py| self.answer(py, Err("the call was interrupted")));
        }
    }
}

#[pymethods]
impl Command {
    /// The seconds to wait before sending it.
    #[getter]
    fn delay(&self) -> f64 {
        seconds(self.command.delay)
    }

    /// Those of `EVAL` or else of `EVALSHA`, as bytes, which a client's encoding leaves alone.
    fn arguments<'py>(&self, py: Python<'py>, with_script: bool) -> Vec<Bound<'py, PyBytes>> {
        let mut arguments = Vec::new();
        self.words(with_script, |word| arguments.push(PyBytes::new(py, word.as_bytes())));
        arguments
    }

    /// The whole `EVALSHA`, as it goes over a connection.
    fn packed(&self) -> Vec<u8> {
        let mut packed = Vec::with_capacity(512);
        _ = write!(packed, "*{}\r\n$7\r\nEVALSHA\r\n", 3 + self.command.keys.len() + self.command.args.len());
        self.words(false, |word| _ = write!(packed, "${}\r\n{word}\r\n", word.len()));
        packed
    }

    fn reply(&self, reply: &Bound<PyAny>) -> PyResult<()> {
        let text = reply.cast::<PyBytes>().map(|bytes| String::from_utf8_lossy(bytes.as_bytes()));
        self.answer(reply.py(), Ok(&text.unwrap_or_default()))
    }

    fn fail(&self, py: Python, text: &str) -> PyResult<()> {
        self.answer(py, Err(text))
    }
}
