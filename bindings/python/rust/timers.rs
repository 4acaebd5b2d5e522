//! The system clock's timers, for asyncio tasks. They have a thread of the operating system's, since
//! libraries replace `threading` with greenlets, and freeze the time by which a loop's own timers go.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use paceline::Nanos;
use paceline::clock::{Clock, SystemClock};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::cached::Cached;
use crate::lock;

/// How long the thread outlasts the last timer.
const LINGER: Duration = Duration::from_secs(1);

struct Timers {
    due: BTreeMap<(Instant, u64), Py<PyAny>>,
    set_so_far: u64,
    has_thread: bool,
    /// Once that has begun to run.
    thread: Option<Thread>,
}

/// Used only with the GIL.
static TIMERS: Mutex<Timers> =
    Mutex::new(Timers { due: BTreeMap::new(), set_so_far: 0, has_thread: false, thread: None });

/// Calling it cancels the timer.
#[pyclass(frozen, module = "paceline._native")]
pub struct Timer((Instant, u64));

#[pymethods]
impl Timer {
    #[getter]
    fn is_pending(&self) -> bool {
        lock(&TIMERS).due.contains_key(&self.0)
    }

    fn __call__(&self) {
        let _freed_unlocked = lock(&TIMERS).due.remove(&self.0);
    }
}

#[pyfunction]
pub fn now_ns() -> Nanos {
    SystemClock.now()
}

#[pyfunction]
#[pyo3(signature = (delay_ns, fire, /))]
pub fn set_timer(py: Python, delay_ns: Nanos, fire: Py<PyAny>) -> PyResult<Timer> {
    if !lock(&TIMERS).has_thread {
        start_timers(py)?;
    }
    let mut timers = lock(&TIMERS);
    timers.set_so_far += 1;
    let key = (Instant::now() + Duration::from_nanos(delay_ns), timers.set_so_far);
    if timers.due.first_key_value().is_none_or(|(first, _)| key < *first) {
        timers.thread.iter().for_each(Thread::unpark);
    }
    timers.due.insert(key, fire);
    Ok(Timer(key))
}

/// For a forked child, which has neither the thread nor the tasks.
#[pyfunction]
pub fn forget_timers() {
    let mut timers = lock(&TIMERS);
    (timers.has_thread, timers.thread) = (false, None);
    let due = std::mem::take(&mut timers.due);
    drop(timers);
    drop(due);
}

/// Calls `work` on a new thread of the operating system's.
///
/// Python must start it: at exit it ends such threads by unwinding, which a thread of Rust's would not survive.
#[pyfunction]
pub fn start_thread(py: Python, work: &Bound<PyAny>) -> PyResult<()> {
    thread_starter(py)?.call1((work, PyTuple::empty(py))).map(drop)
}

fn thread_starter(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static START: Cached<PyAny> = Cached::new();
    START.get_or_make(py, || {
        // A new copy of the module, which nothing has patched.
        let importer = py.import("importlib.machinery")?.getattr("BuiltinImporter")?;
        let spec = importer.call_method1("find_spec", ("_thread",))?;
        let module = importer.call_method1("create_module", (spec,))?;
        importer.call_method1("exec_module", (&module,))?;
        module.getattr("start_new_thread")
    })
}

fn start_timers(py: Python) -> PyResult<()> {
    let start = thread_starter(py)?;
    let arguments = (wrap_pyfunction!(fire_timers, py)?, PyTuple::empty(py)).into_pyobject(py)?;
    if !std::mem::replace(&mut lock(&TIMERS).has_thread, true) {
        start.call1(arguments).inspect_err(|_| lock(&TIMERS).has_thread = false)?;
    }
    Ok(())
}

#[pyfunction]
fn fire_timers(py: Python) {
    lock(&TIMERS).thread = Some(thread::current());
    let mut busy_at = Instant::now();
    loop {
        let (mut timers, now) = (lock(&TIMERS), Instant::now());
        let wake_at = match timers.due.first_entry() {
            Some(timer) if timer.key().0 <= now => {
                let fire = timer.remove();
                drop(timers);
                if let Err(error) = fire.call0(py) {
                    error.write_unraisable(py, Some(fire.bind(py)));
                }
                continue;
            }
            Some(timer) => {
                busy_at = now;
                timer.key().0
            }
            None if now >= busy_at + LINGER => return (timers.has_thread, timers.thread) = (false, None),
            None => busy_at + LINGER,
        };
        drop(timers);
        py.detach(|| thread::park_timeout(wake_at - now));
    }
}
