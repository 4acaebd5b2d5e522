//! Joins a clock to the engine that holds its limiters, and wakes their waiters.

use std::sync::{Mutex, MutexGuard};

use paceline::clock::{Clock, SystemClock};
use paceline::{Engine, Event, LimiterId, MemberId, Nanos, Options, Outcome, Preset};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict};

use crate::cached::intern;
use crate::errors::{ClosedError, Errors, Input, raise, raise_in_definition};
use crate::owner::Owner;
use crate::state::{ClockTimer, State};
use crate::values::{SECOND, given_key};
use crate::{lock, options, random, shared, timers, zones};

/// Longer timers overflow on some platforms. One that fires early is set again.
const LONGEST_TIMER: Nanos = 86_400 * SECOND;

/// `_runtime.py` extends it with what calls the user's functions.
///
/// Limiters and leases hide their reference to it from the collector, so that it and its clock are whole
/// when they are dropped.
#[pyclass(frozen, subclass, weakref, module = "paceline._native")]
pub struct Runtime {
    /// `None` is the system's.
    clock: Option<Py<PyAny>>,
    state: Mutex<State>,
}

impl Runtime {
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Reads the clock, and locks.
    #[inline]
    pub fn lock_now(&self, py: Python) -> PyResult<MutexGuard<'_, State>> {
        let now = self.now(py)?;
        let mut state = self.lock();
        state.now = now;
        Ok(state)
    }

    /// The same for giving something back, which must happen even if the clock raises.
    #[inline]
    pub fn lock_to_end(&self, py: Python, errors: &mut Errors) -> MutexGuard<'_, State> {
        errors.note(py, self.lock_now(py)).unwrap_or_else(|| self.lock())
    }

    pub fn has_system_clock(&self) -> bool {
        self.clock.is_none()
    }

    /// Makes a call, and again once it has each time zone that it stops for.
    pub fn with_zones<T>(
        &self,
        py: Python,
        mut act: impl FnMut(&mut State) -> paceline::Result<T>,
    ) -> PyResult<paceline::Result<T>> {
        loop {
            let result = act(&mut self.lock());
            match result.as_ref().err().and_then(paceline::Error::zone_need) {
                Some(need) => zones::supply(py, self, need)?,
                None => return Ok(result),
            }
        }
    }

    /// Builds a limiter from keyword arguments.
    fn build(
        &self,
        options: &Bound<PyAny>,
        mut act: impl FnMut(&mut Engine, Options) -> paceline::Result<LimiterId>,
    ) -> PyResult<u64> {
        let read = options::read(options)?;
        self.with_zones(options.py(), |state| act(&mut state.engine, read.clone()))?
            .map(LimiterId::to_bits)
            .map_err(raise)
    }
}

/// Does what a change calls for: wakes waiters, sets the timer and calls listeners.
#[inline]
pub fn serve(runtime: &Bound<Runtime>) -> PyResult<()> {
    if runtime.get().lock().is_quiet() { Ok(()) } else { serve_all(runtime, true) }
}

/// The same in a finalizer. It leaves events, whose listeners may take locks, to the next call.
pub fn serve_without_events(runtime: &Bound<Runtime>) -> PyResult<()> {
    if runtime.get().lock().is_quiet() { Ok(()) } else { serve_all(runtime, false) }
}

#[inline(never)]
fn serve_all(runtime: &Bound<Runtime>, takes_events: bool) -> PyResult<()> {
    let (py, this, mut errors) = (runtime.py(), runtime.get(), Errors::default());
    let mut events = Vec::new();
    let mut is_due = true;
    while std::mem::take(&mut is_due) {
        let work = this.lock().take_work(this.has_system_clock(), takes_events);
        shared::send(runtime, work.store_calls, &mut errors);
        for (ticket, wake) in work.wakes {
            let woke = retrying(py, &mut errors, || wake.bind(py).call0());
            if let Some(ticket) = ticket.filter(|_| woke.is_some_and(|woke| woke.is(PyBool::new(py, false))))
            {
                let _freed_unlocked = this.lock().give_up_on(ticket);
                is_due = true;
            }
        }
        if let Some(ClockTimer { cancel: Some(cancel), .. }) = work.old_clock_timer {
            errors.note(py, cancel.call0(py));
        }
        if let Some((deadline, number)) = work.new_clock_timer {
            match retrying(py, &mut errors, || set_clock_timer(runtime, deadline, number)) {
                Some(has_passed) => is_due |= has_passed,
                None => drop(take_clock_timer(this, number)),
            }
        }
        for (table, partition) in work.dropped_partitions {
            let ids = (table.to_bits(), partition.to_bits());
            retrying(py, &mut errors, || runtime.call_method1(intern!(py, "drop_partition"), ids));
        }
        events.extend(work.events);
    }
    for event in events {
        errors.note(py, emit(runtime.as_any(), event));
    }
    errors.finish()
}

fn emit(runtime: &Bound<PyAny>, event: Event) -> PyResult<()> {
    let py = runtime.py();
    let reason = event.reason.map(|why| why.as_str());
    let request = (reason, event.member, event.cost, event.degraded, event.would_deny);
    let key = event.key.map(|key| given_key(py, &key)).transpose()?;
    let keys = event.keys.into_iter().map(|(by, key)| Ok((by, given_key(py, &key)?)));
    let keys = (key, keys.collect::<PyResult<Vec<_>>>()?);
    let fields = (event.limiter.to_bits(), event.kind.as_str(), event.value, request, keys);
    runtime.call_method1(intern!(py, "emit"), fields).map(drop)
}

/// Others depend on this call, so it is made again if a signal handler's exception cuts it short.
pub fn retrying<T>(py: Python, errors: &mut Errors, call: impl Fn() -> PyResult<T>) -> Option<T> {
    errors.note(py, call()).or_else(|| call().ok())
}

/// Returns whether the deadline has passed meanwhile, as when another thread moves a manual clock.
fn set_clock_timer(runtime: &Bound<Runtime>, deadline: Nanos, number: u64) -> PyResult<bool> {
    let (py, this) = (runtime.py(), runtime.get());
    let delay = deadline.saturating_sub(this.now(py)?).clamp(1, LONGEST_TIMER);
    let callback = TimerCallback { runtime: runtime.clone().unbind(), number };
    let cancel = match &this.clock {
        Some(clock) => clock.call_method1(py, intern!(py, "set_timer"), (delay, callback))?,
        None => timers::set_timer(py, delay, callback.into_py_any(py)?)?.into_py_any(py)?,
    };
    let unwanted = match &mut this.lock().clock_timer {
        Some(clock_timer) if clock_timer.number == number => clock_timer.cancel.replace(cancel),
        _ => Some(cancel),
    };
    unwanted.map(|cancel| cancel.call0(py)).transpose()?;
    Ok(this.lock_now(py)?.now >= deadline)
}

fn take_clock_timer(runtime: &Runtime, number: u64) -> Option<ClockTimer> {
    runtime.lock().clock_timer.take_if(|clock_timer| clock_timer.number == number)
}

/// What a clock's timer calls.
#[pyclass(frozen, module = "paceline._native")]
struct TimerCallback {
    runtime: Py<Runtime>,
    number: u64,
}

#[pymethods]
impl TimerCallback {
    fn __call__(&self, py: Python) -> PyResult<()> {
        let mut errors = Errors::default();
        drop(take_clock_timer(self.runtime.get(), self.number));
        drop(self.runtime.get().lock_to_end(py, &mut errors));
        errors.note(py, serve(self.runtime.bind(py)));
        errors.finish()
    }
}

/// Has the user's strategies answer the outcomes that were just reported.
pub fn adapt(runtime: &Bound<Runtime>) -> PyResult<()> {
    let (py, this) = (runtime.py(), runtime.get());
    let next = || this.lock().engine.next_sample();
    while let Some(sample) = next() {
        let failed = sample.outcome != Outcome::Success;
        let fields =
            (sample.member.to_bits(), failed, sample.limit, sample.in_flight, sample.rtt, sample.is_stale);
        if let Some(limit) = runtime.call_method1(intern!(py, "next_limit"), fields)?.extract()? {
            let state = &mut *this.lock();
            state.engine.adapt(&sample, limit, state.now);
        }
    }
    Ok(())
}

/// The limiter that has the user's functions for a table or a stand-in.
///
/// Call it before any Python code runs, since another thread may then drop the member's partition.
pub fn host_of<'py>(runtime: &Bound<'py, Runtime>, member: MemberId) -> PyResult<Bound<'py, PyAny>> {
    let py = runtime.py();
    // The methods of a `WeakValueDictionary` are Python code.
    let references = runtime.getattr(intern!(py, "hosts"))?.getattr(intern!(py, "data"))?;
    let host =
        references.cast::<PyDict>()?.get_item(member.to_bits())?.map(|weak| weak.call0()).transpose()?;
    // The collector clears weak references before it calls the finalizers of the same garbage.
    host.filter(|host| !host.is_none()).ok_or_else(|| ClosedError::new_err(()))
}

#[pymethods]
impl Runtime {
    #[new]
    fn new(clock: Option<Py<PyAny>>) -> PyResult<Self> {
        let mut state = State::default();
        state.engine.seed(random()?);
        Ok(Self { clock, state: Mutex::new(state) })
    }

    #[inline]
    pub fn now(&self, py: Python) -> PyResult<Nanos> {
        let Some(clock) = &self.clock else { return Ok(SystemClock.now()) };
        let reading = clock.bind(py).call_method0(intern!(py, "now_ns"))?;
        reading.extract().map_err(|error: PyErr| match error.is_instance_of::<PyException>(py) {
            true => {
                Input::Option("clock").must_be("one that reads an int of nanoseconds from 0 up", &reading)
            }
            false => error,
        })
    }

    /// The time that other machines would agree on.
    pub fn wall(&self, py: Python) -> PyResult<Nanos> {
        if self.has_system_clock() { Ok(SystemClock.wall()) } else { self.now(py) }
    }

    fn create(&self, policy: &str, options: &Bound<PyAny>) -> PyResult<u64> {
        self.build(options, |engine, options| engine.create(policy.parse()?, options))
    }

    fn preset(&self, provider: &str, tier: Option<&str>, options: &Bound<PyAny>) -> PyResult<u64> {
        self.build(options, |engine, options| Preset::find(provider, tier)?.build(engine, &options))
    }

    fn chain(&self, members: Vec<u64>, options: &Bound<PyAny>) -> PyResult<u64> {
        let members: Vec<_> = members.into_iter().map(LimiterId::from_bits).collect();
        self.build(options, |engine, options| engine.chain(&members, options))
    }

    fn partitioned(&self, options: &Bound<PyAny>) -> PyResult<u64> {
        self.build(options, |engine, options| engine.partitioned(options))
    }

    fn stand_in(&self, options: &Bound<PyAny>) -> PyResult<u64> {
        self.build(options, |engine, options| engine.outside(options))
    }

    fn distributed(&self, source: u64, options: &Bound<PyAny>, shards: u32) -> PyResult<u64> {
        self.build(options, |engine, options| {
            engine.distributed(LimiterId::from_bits(source), &options, shards)
        })
    }

    #[allow(clippy::wrong_self_convention)]
    fn from_definition(&self, py: Python, json: &str) -> PyResult<u64> {
        let built = self.with_zones(py, |state| state.engine.from_definition(json))?;
        built.map(LimiterId::to_bits).map_err(raise_in_definition)
    }

    fn is_pacer(&self, limiter: u64) -> bool {
        let definition = self.lock().engine.definition(LimiterId::from_bits(limiter));
        definition.is_ok_and(|json| json.starts_with(r#"{"policy":"pacer""#))
    }

    /// Has `link` carry a shared limiter's calls. Gives its name and its member.
    fn add_link(&self, limiter: u64, link: Py<PyAny>) -> PyResult<(String, u64)> {
        let (limiter, mut state) = (LimiterId::from_bits(limiter), self.lock());
        let found = (state.engine.store_member(limiter))
            .and_then(|member| Ok((member, state.engine.shared_definition(limiter, &Default::default())?)));
        let Ok((member, definition)) = found else {
            drop(state);
            return Err(ClosedError::new_err(()));
        };
        state.links.insert(member, link);
        Ok((definition.name, member.to_bits()))
    }

    fn renewal_interval(&self, member: u64) -> Option<Nanos> {
        self.lock().engine.renewal_interval(MemberId::from_bits(member))
    }

    /// Renews the slots that leases have of a shared limiter. Returns whether to do so again.
    fn renew_slots(slf: &Bound<Self>, member: u64) -> PyResult<bool> {
        let mut errors = Errors::default();
        let (outgoing, is_needed) =
            slf.get().lock_to_end(slf.py(), &mut errors).renew_slots(MemberId::from_bits(member));
        shared::send(slf, outgoing, &mut errors);
        errors.finish().map(|()| is_needed)
    }

    /// Releases every shared slot, and returns the permits of batches.
    fn give_back_to_stores(slf: &Bound<Self>) -> PyResult<()> {
        let mut errors = Errors::default();
        slf.get().lock_to_end(slf.py(), &mut errors).give_back_to_stores();
        shared::send_calls(slf, &mut errors);
        errors.finish()
    }

    /// For a forked child. `task` is the `id` of the task that forked, if one did.
    fn after_fork(slf: &Bound<Self>, task: Option<usize>) -> PyResult<()> {
        let (py, mut errors) = (slf.py(), Errors::default());
        let forker = Owner { task, ..Owner::this_thread() };
        let lost = slf.get().lock_to_end(py, &mut errors).end_lost_in_fork_by(forker);
        // Freeing these would free the parent's tasks, and run their `finally` blocks in the child.
        std::mem::forget(lost);
        if slf.get().has_system_clock() {
            // Its timer stayed with the parent.
            let _freed_unlocked = slf.get().lock().clock_timer.take();
        }
        errors.note(py, serve_without_events(slf));
        errors.finish()
    }
}
