//! The answer to a request, and what can be done with a grant.

use std::collections::hash_map::Entry;
use std::sync::Mutex;

use paceline::{Engine, Key, LimiterId, Mode, Nanos, Outcome};
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::act::Act;
use crate::cached::Cached;
use crate::deadlock::KeyHashes;
use crate::errors::{Errors, LimitError, finalize, raise};
use crate::figures::{Detail, Figures};
use crate::handle::Handle;
use crate::lock;
use crate::owner::Owner;
use crate::pending::PendingLease;
use crate::request::OwnedCost;
use crate::runtime::{self, Runtime};
use crate::shared::{self, Acts, store_error};
use crate::state::{Held, State};
use crate::values::{MILLISECOND, millis, seconds};

enum Grant {
    /// A refusal, or a peek.
    None,
    /// Of rate limits only, so that dropping it costs nothing. The box is quicker to move than what it holds.
    Spent(Box<Mutex<paceline::Lease>>),
    /// The serial under which the runtime keeps it.
    Held(u64),
    /// Of a limiter of one's own, with the function that hands it back.
    Own(Mutex<Option<Py<PyAny>>>),
}

/// What a lease is made of, gathered under the runtime's lock.
pub struct Answered {
    pub figures: Figures,
    grant: Grant,
    is_shared: bool,
}

impl Answered {
    #[inline]
    pub fn new(
        state: &mut State,
        limiter: LimiterId,
        mut lease: paceline::Lease,
        (mode, owner): (Mode, Owner),
        key: Key,
    ) -> Self {
        let readings = lease.take_readings();
        let figures = state.figures(limiter, &lease, readings);
        let is_shared = lease.store.is_some();
        let grant = if !lease.is_granted() || mode == Mode::Peek {
            Grant::None
        } else if figures.holds() || lease.holds_partitions() {
            let serial = lease.serial;
            state.held.insert(serial, Held { lease, limiter, owner: Some(owner), keys: KeyHashes::of(key) });
            Grant::Held(serial)
        } else {
            Grant::Spent(Box::new(Mutex::new(lease)))
        };
        Self { figures, grant, is_shared }
    }
}

/// The answer to a request, true if it is granted.
#[pyclass(frozen, subclass, module = "paceline")]
pub struct Lease {
    pub figures: Figures,
    grant: Grant,
    /// A limiter is closed when dropped, so its grants keep it.
    source: Option<(Py<Runtime>, Py<Handle>)>,
    /// The leases of members of one's own, in the order in which they were taken.
    parts: Vec<Py<Lease>>,
    /// Its number among the runs, if those leases have slots.
    run: Option<u64>,
    /// If a store has granted it.
    acts: Option<Box<Acts>>,
}

impl Lease {
    #[inline]
    pub fn of(
        answered: Answered,
        runtime: &Bound<Runtime>,
        limiter: &Bound<Handle>,
        parts: Vec<Py<Self>>,
    ) -> Self {
        let Answered { figures, grant, is_shared } = answered;
        let source = figures.reason.is_none().then(|| (runtime.clone().unbind(), limiter.clone().unbind()));
        let acts = (is_shared && source.is_some()).then(|| Box::new(Acts::new()));
        Self { figures, grant, source, parts, run: None, acts }
    }

    pub fn of_figures(figures: Figures) -> Self {
        Self { figures, grant: Grant::None, source: None, parts: Vec::new(), run: None, acts: None }
    }

    /// Whether its end gives something back.
    fn has_slot(&self) -> bool {
        match &self.grant {
            Grant::Own(hand_back) => lock(hand_back).is_some(),
            _ => self.figures.holds() || self.run.is_some(),
        }
    }

    fn has_own_slots(&self) -> bool {
        self.parts.iter().any(|part| part.get().has_slot())
    }

    /// Has it count as running until it ends, if a member of one's own is to get something back then.
    pub fn count_own_slots(&mut self, limiter: LimiterId, owner: Owner) {
        if let Some((runtime, _)) = self.source.as_ref().filter(|_| self.has_own_slots()) {
            let state = &mut *runtime.get().lock();
            let run = state.runs.begin(limiter, owner, false);
            self.start_work(state, run);
            self.run = Some(run);
        }
    }

    /// Says that a run works under this grant.
    pub fn start_work(&self, state: &mut State, run: u64) {
        let partitions = match &self.grant {
            Grant::Held(serial) => state.held.get(serial).map(|held| &*held.lease.partitions),
            _ => None,
        };
        state.runs.start_work(
            run,
            self.figures.holds(),
            self.has_own_slots(),
            partitions.unwrap_or_default(),
        );
    }

    /// The lease if it is granted, and else a `LimitError`.
    pub fn or_raise(lease: Bound<Self>) -> PyResult<Bound<Self>> {
        if lease.get().granted() { Ok(lease) } else { Err(LimitError::new_err(lease.unbind())) }
    }

    /// Notes that its slots, if it has any, are the running task's or else the thread's. Finding a task takes time.
    #[inline]
    pub fn give_to_task(&self, py: Python) -> PyResult<()> {
        let serial = if let Grant::Held(serial) = self.grant { Some(serial) } else { None };
        if let Some((runtime, _)) = self.source.as_ref().filter(|_| serial.is_some() || self.run.is_some()) {
            let (owner, mut state) = (Owner::this_task(py)?, runtime.get().lock());
            if let Some(holder) = serial.and_then(|serial| state.held.get_mut(&serial)?.owner.as_mut()) {
                *holder = owner;
            }
            self.run.inspect(|&run| state.runs.give(run, owner));
        }
        self.parts.iter().try_for_each(|part| part.get().give_to_task(py))
    }

    pub fn end(&self, py: Python, act: Act) -> PyResult<()> {
        let mut errors = Errors::default();
        let runtime = match (&self.grant, &self.source) {
            (Grant::Own(hand_back), _) => {
                let hand_back = lock(hand_back).take();
                return hand_back.map_or(Ok(()), |hand_back| hand_back.call0(py).map(drop));
            }
            // Only a refund means anything to a rate limit.
            (Grant::Spent(_), _) if act != Act::Refund && self.run.is_none() => {
                return end_all(py, &self.parts, act);
            }
            (_, Some((runtime, _))) => runtime.bind(py),
            (_, None) => return Ok(()),
        };
        self.act(&mut runtime.get().lock_to_end(py, &mut errors), true, |lease, engine, now| match act {
            Act::Release => lease.release(engine, now),
            Act::Refund => lease.refund(engine, now),
            Act::Report(outcome) => lease.report(engine, outcome, now),
        });
        self.acts.iter().for_each(|acts| acts.send(runtime, &mut errors));
        errors.note(py, runtime::adapt(runtime));
        errors.note(py, end_all(py, &self.parts, act));
        self.run.inspect(|&run| runtime.get().lock().end_run(run));
        errors.note(py, runtime::serve(runtime));
        errors.finish()
    }

    fn end_and_wait(&self, py: Python, act: Act) -> PyResult<()> {
        self.end(py, act).and_then(|()| self.wait_for_stores(py))
    }

    fn end_async<'py>(&self, py: Python<'py>, act: Act) -> PyResult<Bound<'py, PyAny>> {
        self.end(py, act).and_then(|()| Acts::heard(py, self.acts.as_deref()))
    }

    #[inline]
    pub fn wait_for_stores(&self, py: Python) -> PyResult<()> {
        self.acts.as_ref().map_or(Ok(()), |acts| acts.wait(py))
    }

    /// What `async with` awaits at its end. A task that is cancelled or closed does not stay for the store's reply.
    pub fn after_block<'py>(lease: Option<&Self>, error: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let stays = error.is_none() || error.is_instance_of::<PyException>();
        Acts::heard(error.py(), lease.filter(|_| stays).and_then(|lease| lease.acts.as_deref()))
    }

    fn settle_now(&self, py: Python, cost: &Bound<PyAny>) -> PyResult<()> {
        let real = OwnedCost::read(cost)?;
        let Some((runtime, _)) = &self.source else { return Ok(()) };
        let settle = |lease: &mut paceline::Lease, engine: &mut Engine, now| {
            real.lend(|real| lease.settle(engine, real, now))
        };
        let settled = self.act(&mut *runtime.get().lock_now(py)?, false, settle);
        settled.transpose().map_err(raise)?;
        let mut errors = Errors::default();
        self.acts.iter().for_each(|acts| acts.send(runtime.bind(py), &mut errors));
        for part in self.parts.iter().rev() {
            errors.note(py, part.get().settle_now(py, cost));
        }
        errors.note(py, runtime::serve(runtime.bind(py)));
        errors.finish()
    }

    /// Sends the calls that renew it, and gives them to the function of this name.
    fn renew_by<'py>(&self, py: Python<'py>, function: &str) -> PyResult<Bound<'py, PyAny>> {
        let (mut calls, mut errors) = (Vec::new(), Errors::default());
        if let Some((runtime, _)) = &self.source {
            self.act(&mut *runtime.get().lock_now(py)?, false, |lease, engine, now| lease.renew(engine, now));
            calls = shared::send_calls(runtime.bind(py), &mut errors);
        }
        errors.finish()?;
        py.import("paceline._shared.replies")?.call_method1(function, (calls,))
    }

    fn act<T>(
        &self,
        state: &mut State,
        releases: bool,
        act: impl FnOnce(&mut paceline::Lease, &mut Engine, Nanos) -> T,
    ) -> Option<T> {
        match &self.grant {
            Grant::Spent(_) if self.acts.as_ref().is_some_and(|acts| acts.is_inherited()) => None,
            Grant::Spent(lease) => Some(act(&mut lock(lease), &mut state.engine, state.now)),
            Grant::Held(serial) => {
                let held = state.held.get_mut(serial)?;
                held.owner.take_if(|_| releases);
                Some(act(&mut held.lease, &mut state.engine, state.now))
            }
            Grant::None | Grant::Own(_) => None,
        }
    }

    #[inline(never)]
    fn drop_run(py: Python, runtime: &Bound<Runtime>, run: u64) -> PyResult<()> {
        let mut errors = Errors::default();
        runtime.get().lock_to_end(py, &mut errors).end_run(run);
        errors.note(py, runtime::serve_without_events(runtime));
        errors.finish()
    }

    #[inline(never)]
    fn drop_held(py: Python, runtime: &Bound<Runtime>, serial: u64) -> PyResult<()> {
        let mut errors = Errors::default();
        let mut state = runtime.get().lock_to_end(py, &mut errors);
        if let Some(mut held) = state.held.remove(&serial) {
            let now = state.now;
            held.lease.abandon(&mut state.engine, now);
        }
        drop(state);
        errors.note(py, runtime::serve_without_events(runtime));
        errors.finish()
    }
}

/// Last first. One that raises does not keep the others from their turn.
#[inline]
pub fn end_all(py: Python, leases: &[Py<Lease>], act: Act) -> PyResult<()> {
    let mut errors = Errors::default();
    for lease in leases.iter().rev() {
        errors.note(py, lease.get().end(py, act));
    }
    errors.finish()
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        self.abandon();
    }
}

impl Lease {
    /// Gives back its slots, and reports nothing.
    #[inline]
    fn abandon(&self) {
        // A member may have kept its lease, which would then outlive this one.
        for part in self.parts.iter().rev().map(Py::get).filter(|part| part.has_slot()) {
            match part.grant {
                Grant::Own(_) => finalize(|py| part.end(py, Act::Release)),
                _ => part.abandon(),
            }
        }
        if let (Some(run), Some((runtime, _))) = (self.run, &self.source) {
            finalize(|py| Self::drop_run(py, runtime.bind(py), run));
        }
        if let (Grant::Held(serial), Some((runtime, _))) = (&self.grant, &self.source) {
            let mut state = runtime.get().lock();
            match state.held.entry(*serial) {
                Entry::Occupied(held)
                    if held.get().owner.is_none() && !held.get().lease.holds_partitions() =>
                {
                    held.remove();
                }
                _ => {
                    drop(state);
                    finalize(|py| Self::drop_held(py, runtime.bind(py), *serial));
                }
            }
        }
    }
}

fn whole_millis(nanos: Option<Nanos>) -> Option<u64> {
    nanos.map(|nanos| nanos.div_ceil(MILLISECOND))
}

#[pymethods]
impl Lease {
    /// For `granted`, `refused` and unpickling.
    #[new]
    #[pyo3(signature = (reason, retry_after = None, hand_back = None, detail = None))]
    fn new(
        reason: Option<String>,
        retry_after: Option<Nanos>,
        hand_back: Option<Py<PyAny>>,
        detail: Option<Detail>,
    ) -> Self {
        let mut figures =
            reason.map(|reason| Figures::refusal(reason.into(), retry_after)).unwrap_or_default();
        detail.into_iter().for_each(|detail| figures.load(detail));
        Self {
            figures,
            grant: Grant::Own(Mutex::new(hand_back)),
            source: None,
            parts: Vec::new(),
            run: None,
            acts: None,
        }
    }

    /// A refusal is only data, so a `LimitError` can cross processes.
    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyType>, impl IntoPyObject<'py> + use<'py>)> {
        let Figures { reason: Some(reason), retry_after, .. } = &self.figures else {
            return Err(PyTypeError::new_err("a granted lease cannot be copied or pickled"));
        };
        Ok((py.get_type::<Self>(), (reason.to_string(), *retry_after, py.None(), self.figures.detail())))
    }

    #[getter]
    pub fn granted(&self) -> bool {
        self.figures.reason.is_none()
    }

    #[getter]
    fn status(&self) -> &'static str {
        match self.figures {
            Figures { reason: None, .. } => "granted",
            Figures { is_abandoned: true, .. } => "abandoned",
            _ => "denied",
        }
    }

    #[getter]
    fn reason(&self) -> Option<&str> {
        self.figures.reason.as_deref()
    }

    #[getter]
    fn retry_after(&self) -> Option<f64> {
        self.figures.retry_after.map(seconds)
    }

    #[getter]
    fn retry_after_ms(&self) -> Option<u64> {
        whole_millis(self.figures.retry_after)
    }

    #[getter]
    fn name(&self) -> Option<&str> {
        self.figures.name()
    }

    #[getter]
    fn limit(&self) -> u64 {
        self.figures.reading().limit
    }

    #[getter]
    fn remaining(&self) -> u64 {
        self.figures.reading().remaining
    }

    #[getter]
    fn used(&self) -> u64 {
        self.figures.reading().used
    }

    #[getter]
    fn would_deny(&self) -> bool {
        self.figures.readings.iter().any(|reading| reading.would_deny)
    }

    #[getter]
    fn reset_ms(&self) -> Option<u64> {
        whole_millis(self.figures.reading().reset)
    }

    #[getter]
    fn limits<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        static LIMIT_READING: Cached<PyType> = Cached::new();
        let class = LIMIT_READING.import(py, "paceline._statistics", "LimitReading")?;
        (self.figures.labels.iter().zip(&self.figures.readings))
            .map(|(label, it)| {
                class.call1((
                    &label.name,
                    it.limit,
                    it.remaining,
                    whole_millis(it.reset),
                    it.used,
                    it.would_deny,
                ))
            })
            .collect()
    }

    #[getter]
    fn waited_ms(&self) -> f64 {
        millis(self.figures.waited)
    }

    #[getter]
    fn lag_ms(&self) -> f64 {
        millis(self.figures.lag)
    }

    #[getter]
    fn _decisive(&self) -> usize {
        self.figures.decisive
    }

    #[getter]
    fn degraded(&self) -> bool {
        self.figures.error.is_some()
    }

    #[getter]
    fn error<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.figures.error.as_ref().map(|error| store_error(py, error)).transpose()
    }

    /// Hands back concurrency slots. Spent rate permits stay spent.
    fn release(&self, py: Python) -> PyResult<()> {
        self.end_and_wait(py, Act::Release)
    }

    /// Undoes the whole grant, and releases.
    fn refund(&self, py: Python) -> PyResult<()> {
        self.end_and_wait(py, Act::Refund)
    }

    /// Reports that the work went well, and releases.
    fn success(&self, py: Python) -> PyResult<()> {
        self.end_and_wait(py, Act::Report(Outcome::Success))
    }

    /// Reports that the work failed, and releases. `"throttled"`, as by a 429, is no failure to a breaker.
    #[pyo3(signature = (kind = None))]
    fn failure(&self, py: Python, kind: Option<&Bound<PyAny>>) -> PyResult<()> {
        self.end_and_wait(py, Act::failure(kind)?)
    }

    /// Replaces the estimate with the real cost, once for each unit. Units that it does not name stay as charged.
    fn settle(&self, py: Python, cost: &Bound<PyAny>) -> PyResult<()> {
        self.settle_now(py, cost).and_then(|()| self.wait_for_stores(py))
    }

    /// Restarts the expiry of its shared slots. Returns False if they are gone, or the store failed.
    fn renew<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.renew_by(py, "renewed_blocking")
    }

    fn renew_async<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.renew_by(py, "renewed")
    }

    fn release_async<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.end_async(py, Act::Release)
    }

    fn refund_async<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.end_async(py, Act::Refund)
    }

    fn success_async<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.end_async(py, Act::Report(Outcome::Success))
    }

    #[pyo3(signature = (kind = None))]
    fn failure_async<'py>(
        &self,
        py: Python<'py>,
        kind: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.end_async(py, Act::failure(kind)?)
    }

    fn settle_async<'py>(&self, py: Python<'py>, cost: &Bound<PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.settle_now(py, cost).and_then(|()| Acts::heard(py, self.acts.as_deref()))
    }

    fn __bool__(&self) -> bool {
        self.granted()
    }

    /// Whoever enters it will end it, though another thread or task may have waited for it.
    fn __enter__(slf: Bound<Self>) -> PyResult<Bound<Self>> {
        slf.get().give_to_task(slf.py()).map(|()| slf)
    }

    fn __exit__(
        &self,
        _type: &Bound<PyAny>,
        error: &Bound<PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> PyResult<()> {
        self.end_and_wait(error.py(), Act::after(error))
    }

    fn __aenter__(slf: Bound<Self>) -> PyResult<PendingLease> {
        Ok(PendingLease::ready(Self::__enter__(slf)?.into_any().unbind()))
    }

    fn __aexit__<'py>(
        &self,
        _type: &Bound<PyAny>,
        error: &Bound<'py, PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.end(error.py(), Act::after(error)).and_then(|()| Self::after_block(Some(self), error))
    }

    fn __repr__(&self) -> String {
        let Some(reason) = self.reason() else {
            return format!("<Lease granted, remaining={}>", self.remaining());
        };
        let hint = self.retry_after().map_or("None".into(), |seconds| format!("{seconds:?}"));
        format!("<Lease {}, reason='{reason}', retry_after={hint}>", self.status())
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        if let Grant::Own(hand_back) = &self.grant {
            visit.call(&*lock(hand_back))?;
        }
        visit.call(self.source.as_ref().map(|(_, limiter)| limiter))?;
        self.parts.iter().try_for_each(|part| visit.call(part))
    }
}
