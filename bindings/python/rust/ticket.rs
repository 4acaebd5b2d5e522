//! One call that may have to wait, or to ask members of one's own. `_driver.py` takes its steps.

use std::mem;
use std::sync::Mutex;

use paceline::{Acquired, LimiterId, MemberId, Mode, Nanos, Reason, Reply, Step, TicketId};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::act::Act;
use crate::cached::intern;
use crate::errors::{Errors, Input, finalize};
use crate::figures::Figures;
use crate::handle::Handle;
use crate::lease::{Answered, Lease, end_all};
use crate::owner::Owner;
use crate::pending::PendingLease;
use crate::request::OwnedRequest;
use crate::runtime::{self, Runtime, host_of};
use crate::shared::Call;
use crate::values::seconds;
use crate::waiters::Wake;
use crate::{lock, partitions};

/// What the engine says to a new request.
pub enum Turn<'py> {
    Ready(Bound<'py, Lease>),
    Waiting(Bound<'py, Ticket>),
}

#[derive(Default)]
struct Progress {
    /// Its place in the engine, until it is answered or cancelled.
    id: Option<TicketId>,
    /// The member that is being asked.
    asked: Option<MemberId>,
    /// The leases that members of one's own have granted, and the last refusal of one.
    parts: Vec<(MemberId, Py<Lease>)>,
    refusal: Option<(MemberId, Py<Lease>)>,
    lease: Option<Py<Lease>>,
    /// Its number among the runs, if it is one.
    run: Option<u64>,
    is_working: bool,
    is_peek: bool,
}

/// Leaving its `with` block, or dropping it, gives back whatever the caller has not been given.
#[pyclass(frozen, module = "paceline._native")]
pub struct Ticket {
    runtime: Py<Runtime>,
    limiter: Py<Handle>,
    limiter_id: LimiterId,
    request: OwnedRequest,
    deadline: Option<Nanos>,
    progress: Mutex<Progress>,
}

/// Makes a request.
#[inline]
pub fn ask<'py>(
    limiter: &Bound<'py, Handle>,
    request: OwnedRequest,
    mode: Mode,
    owner: Owner,
) -> PyResult<Turn<'py>> {
    let py = limiter.py();
    // It is large, and as the call's result it would be copied at each return.
    let mut answered = None;
    let (runtime, (place, is_quiet), supplies) =
        partitions::call_keeping_supplies(limiter, &request, |state, id, request| {
            let mut place = None;
            match state.engine.request(id, request, mode, state.now)? {
                Acquired::Ready(lease) => {
                    answered = Some(Answered::new(state, id, lease, (mode, owner), request.key));
                }
                Acquired::Waiting(ticket) => {
                    place = Some((ticket.id(), state.now));
                    state.waiters.insert(ticket, id, owner);
                }
            }
            Ok((place, state.is_quiet()))
        })?;
    // Clearing the supplies may have dropped a partition since.
    let is_quiet = is_quiet && supplies.is_empty();
    drop(supplies);
    let turn = match answered {
        Some(answered) => Turn::Ready(Bound::new(py, Lease::of(answered, &runtime, limiter, Vec::new()))?),
        None => {
            let (id, now) = place.unzip();
            let deadline = request.timeout.zip(now).map(|(timeout, now)| now.saturating_add(timeout));
            let progress = Progress { id, is_peek: mode == Mode::Peek, ..Progress::default() };
            Turn::Waiting(Bound::new(py, Ticket::new(limiter, request, deadline, progress))?)
        }
    };
    if !is_quiet && let Err(error) = runtime::serve(&runtime) {
        // The caller will never see the grant.
        let mut errors = Errors::default();
        errors.note::<()>(py, Err(error));
        if let Turn::Ready(lease) = &turn {
            errors.note(py, lease.get().end(py, Act::Refund));
        }
        errors.finish()?;
    }
    Ok(turn)
}

impl Ticket {
    fn new(
        limiter: &Bound<Handle>,
        request: OwnedRequest,
        deadline: Option<Nanos>,
        progress: Progress,
    ) -> Self {
        let (runtime, limiter_id) = limiter.get().place(limiter.py());
        let (runtime, limiter) = (runtime.unbind(), limiter.clone().unbind());
        Self { runtime, limiter, limiter_id, request, deadline, progress: Mutex::new(progress) }
    }

    /// A ticket for a request, whether or not it has to wait.
    pub fn open<'py>(
        limiter: &Bound<'py, Handle>,
        request: OwnedRequest,
        mode: Mode,
        owner: Owner,
        is_run: bool,
    ) -> PyResult<Bound<'py, Self>> {
        let ticket = match ask(limiter, request, mode, owner)? {
            Turn::Waiting(ticket) => ticket,
            Turn::Ready(lease) => {
                let progress = Progress { lease: Some(lease.unbind()), ..Progress::default() };
                Bound::new(limiter.py(), Self::new(limiter, OwnedRequest::PLAIN, None, progress))?
            }
        };
        if is_run {
            let this = ticket.get();
            let (mut progress, mut state) = (lock(&this.progress), this.runtime.get().lock());
            progress.run = Some(state.runs.begin(this.limiter_id, owner, true));
            if let Some(waiter) = progress.id.and_then(|id| state.waiters.get(id)) {
                waiter.run = progress.run;
            }
        }
        Ok(ticket)
    }

    /// Notes that it is the running task's.
    pub fn give_to_task(&self, py: Python) -> PyResult<()> {
        let (owner, id) = (Owner::this_task(py)?, lock(&self.progress).id);
        let mut state = self.runtime.get().lock();
        if let Some(waiter) = id.and_then(|id| state.waiters.get(id)) {
            waiter.owner = owner;
        }
        Ok(())
    }

    /// Makes the lease of a ticket that has its answer.
    fn collect(&self, py: Python, id: TicketId) -> PyResult<()> {
        let runtime = self.runtime.bind(py);
        let (mut progress, mut state) = (lock(&self.progress), runtime.get().lock());
        let mut waiter = state.waiters.remove(id);
        let lease = waiter.as_mut().and_then(|waiter| state.engine.collect(&mut waiter.ticket));
        let (members, refused_by) =
            lease.as_ref().map(|lease| (lease.members.clone(), lease.refused_by)).unzip();
        let mode = if progress.is_peek { Mode::Peek } else { Mode::Acquire };
        let answered = lease.zip(waiter.as_ref()).map(|(lease, waiter)| {
            self.request.lend(|request| {
                Answered::new(&mut state, self.limiter_id, lease, (mode, waiter.owner), request.key)
            })
        });
        let (parts, refusal) = (mem::take(&mut progress.parts), progress.refusal.take());
        let is_run = progress.run.is_some();
        progress.id = None;
        drop((progress, state));

        let lease = match answered {
            // It was cancelled for its caller, whose loop had closed or was left behind by a fork.
            None => Lease::of_figures(Figures::refusal(Reason::Aborted.as_str().into(), None)),
            Some(mut answered) => {
                let refusal = refusal.filter(|(member, _)| Some(*member) == refused_by.flatten());
                let members = members.into_iter().flatten().chain(refused_by.flatten());
                name_own_members(&mut answered.figures, members, parts.iter().chain(&refusal));
                if let Some((_, refusal)) = refusal {
                    answered.figures.reason.clone_from(&refusal.get().figures.reason);
                }
                let parts = parts.into_iter().map(|(_, lease)| lease).collect();
                let mut lease = Lease::of(answered, runtime, self.limiter.bind(py), parts);
                if let Some(waiter) = waiter.as_ref().filter(|_| !is_run) {
                    lease.count_own_slots(self.limiter_id, waiter.owner);
                }
                lease
            }
        };
        let lease = Py::new(py, lease)?;
        lock(&self.progress).lease = Some(lease);
        Ok(())
    }

    fn hand_back(&self, py: Python) -> PyResult<()> {
        let parts = mem::take(&mut lock(&self.progress).parts);
        end_all(py, &parts.into_iter().map(|(_, lease)| lease).collect::<Vec<_>>(), Act::Refund)
    }

    /// Ends the call as its block is left. Returns the lease if that has been ended too.
    fn leave(&self, error: &Bound<PyAny>) -> PyResult<Option<Py<Lease>>> {
        let progress = lock(&self.progress);
        let outcome = match progress.is_working {
            true => Some(Act::after(error)),
            false => (!error.is_none()).then_some(Act::Refund),
        };
        let ended = outcome.and(progress.lease.as_ref()).map(|lease| lease.clone_ref(error.py()));
        drop(progress);
        self.close(error.py(), outcome).map(|()| ended)
    }

    /// Ends the call. `outcome` is what becomes of a grant, which otherwise the caller keeps.
    pub fn close(&self, py: Python, outcome: Option<Act>) -> PyResult<()> {
        let (runtime, mut errors) = (self.runtime.bind(py), Errors::default());
        let (id, lease, run) = {
            let mut progress = lock(&self.progress);
            (progress.id.take(), progress.lease.take(), progress.run.take())
        };
        if let Some(id) = id {
            let _freed_unlocked = runtime.get().lock_to_end(py, &mut errors).cancel(id);
            errors.note(py, self.hand_back(py));
        }
        if let Some((lease, act)) = lease.zip(outcome) {
            errors.note(py, lease.get().end(py, act));
        }
        if let Some(run) = run {
            runtime.get().lock().end_run(run);
        }
        errors.note(py, runtime::serve(runtime));
        errors.finish()
    }
}

/// A member of one's own goes by the name on its lease, if that has one.
fn name_own_members<'a>(
    figures: &mut Figures,
    members: impl Iterator<Item = MemberId>,
    leases: impl Iterator<Item = &'a (MemberId, Py<Lease>)> + Clone,
) {
    for (at, member) in members.enumerate() {
        let own = leases.clone().find(|(asked, _)| *asked == member).map(|(_, lease)| &lease.get().figures);
        if let Some(own) = own.and_then(|own| own.labels.get(own.decisive)) {
            let label = &mut std::sync::Arc::make_mut(&mut figures.labels)[at];
            (label.name, label.period) = (own.name.clone().or(label.name.take()), own.period);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let Progress { id, lease, run, is_working, .. } =
            &*self.progress.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner());
        if id.is_some() || lease.is_some() || run.is_some() {
            let act = if *is_working { Act::Release } else { Act::Refund };
            finalize(|py| self.close(py, Some(act)));
        }
    }
}

#[pymethods]
impl Ticket {
    #[getter]
    fn is_answered(&self) -> bool {
        lock(&self.progress).id.is_none()
    }

    /// The request for a member of one's own, with what is left of the timeout.
    fn request<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let now = self.runtime.get().lock().now;
        self.request.to_python(py, self.deadline.map(|deadline| deadline.saturating_sub(now)))
    }

    #[getter]
    fn limiter(&self) -> &Py<Handle> {
        &self.limiter
    }

    /// What to do next: `ask` this member, `cancel-ask`, `send` this call to its store, `wait` for at most these
    /// seconds, or nothing (`done`).
    ///
    /// After `wait`, `wake` is called once when there is more to do. `group` is that of the caller's signal.
    fn step<'py>(
        &self,
        py: Python<'py>,
        wake: Wake,
        group: u64,
    ) -> PyResult<(Bound<'py, PyString>, Bound<'py, PyAny>)> {
        let runtime = self.runtime.bind(py);
        let say = |step: &Bound<'py, PyString>, detail| Ok((step.clone(), detail));
        loop {
            let Some(id) = lock(&self.progress).id else {
                return say(intern!(py, "done"), py.None().into_bound(py));
            };
            let stale = runtime.get().lock_now(py)?.waiters.take_wake(id);
            drop(stale);
            runtime::serve(runtime)?;

            let mut state = runtime.get().lock();
            let step = if state.waiters.get(id).is_some() { state.engine.next_step(id) } else { Step::Done };
            if step == Step::Wait {
                let (deadline, now) = (state.engine.next_deadline(), state.now);
                if let Some((link, call)) =
                    state.engine.store_call_for(id, now).and_then(|it| state.links.address(it))
                {
                    state.waiters.leave_group(id);
                    drop(state);
                    let call = Bound::new(py, Call::new(runtime, link, call))?;
                    runtime::serve(runtime)?;
                    return say(intern!(py, "send"), call.into_any());
                }
                let group = runtime.get().has_system_clock().then_some(group);
                let sleep = group.and_then(|group| state.waiters.join_group(id, group, deadline, now));
                let _freed_unlocked = state.waiters.get(id).and_then(|waiter| {
                    waiter.has_slept = true;
                    waiter.wake.replace(wake)
                });
                drop(state);
                return say(intern!(py, "wait"), sleep.map(seconds).into_pyobject(py)?);
            }
            // Whatever it does now, it keeps no time for the others.
            state.waiters.leave_group(id);
            drop(state);
            match step {
                Step::Ask(member) => {
                    lock(&self.progress).asked = Some(member);
                    let host = host_of(runtime, member)?;
                    runtime::serve(runtime)?;
                    return say(intern!(py, "ask"), host);
                }
                Step::CancelAsk => return say(intern!(py, "cancel-ask"), py.None().into_bound(py)),
                Step::HandBack => self.hand_back(py)?,
                _ => {
                    self.collect(py, id)?;
                    runtime::serve(runtime)?;
                }
            }
        }
    }

    /// For a new ticket on a thread that may block: makes its call to a store, if it has one, and takes an answer
    /// that comes at once. That spares it the steps. Returns whether it is answered.
    fn ask_store(&self, py: Python) -> PyResult<bool> {
        let Some(id) = lock(&self.progress).id else { return Ok(true) };
        let runtime = self.runtime.bind(py);
        let outgoing = {
            let state = &mut *runtime.get().lock();
            state.engine.store_call_for(id, state.now).and_then(|call| state.links.address(call))
        };
        let Some((link, call)) = outgoing else { return Ok(false) };
        Call::send(&Bound::new(py, Call::new(runtime, link, call))?, true)?;
        // Members of one's own come before a store, so there is no step of theirs to miss.
        if runtime.get().lock().engine.next_step(id) != Step::Done {
            return Ok(false);
        }
        self.collect(py, id)?;
        runtime::serve(runtime).map(|()| true)
    }

    /// Passes on what the member that was asked has answered.
    fn reply(&self, py: Python, answer: &Bound<PyAny>) -> PyResult<()> {
        let accepted = "a lease, such as granted() and refused() make";
        let lease = answer
            .cast::<Lease>()
            .map_err(|_| Input::Argument("a member's answer").must_be(accepted, answer))?;
        let figures = &lease.get().figures;
        let mut progress = lock(&self.progress);
        let Some((id, member)) = progress.id.zip(progress.asked.take()) else {
            drop(progress);
            return lease.get().end(py, Act::Refund);
        };
        let (mut reply, mut earlier) = (Reply::granted(), None);
        match &figures.reason {
            None => progress.parts.push((member, lease.clone().unbind())),
            Some(text) => {
                let known = Reason::ALL.iter().find(|reason| reason.as_str() == text);
                reply = Reply::refused(known.copied().unwrap_or(Reason::Limited), figures.retry_after);
                earlier = progress.refusal.replace((member, lease.clone().unbind()));
            }
        }
        drop(progress);
        drop(earlier);
        if let Some(&reading) = figures.readings.get(figures.decisive) {
            reply = reply.with_reading(reading);
        }
        let state = &mut *self.runtime.get().lock_now(py)?;
        state.engine.reply(id, reply, state.now);
        Ok(())
    }

    /// Ends its wait, so that it takes the next step.
    fn wake(&self, py: Python) -> PyResult<()> {
        let id = lock(&self.progress).id;
        let wake = id.and_then(|id| self.runtime.get().lock().waiters.take_wake(id));
        wake.map_or(Ok(()), |wake| wake.call0(py).map(drop))
    }

    /// Says that the member that was asked will keep it waiting.
    fn note_blocked(&self, py: Python) -> PyResult<()> {
        let Some(id) = lock(&self.progress).id else { return Ok(()) };
        {
            let state = &mut *self.runtime.get().lock_now(py)?;
            state.engine.note_blocked(id, state.now);
        }
        runtime::serve(self.runtime.bind(py))
    }

    /// The answer. If it `must_be_granted`, a refusal is raised. A run's work begins with this.
    #[pyo3(signature = (*, must_be_granted = false))]
    pub fn lease<'py>(&self, py: Python<'py>, must_be_granted: bool) -> PyResult<Bound<'py, Lease>> {
        let mut progress = lock(&self.progress);
        let lease = progress.lease.as_ref().map(|lease| lease.bind(py).clone());
        let lease =
            lease.ok_or_else(|| pyo3::exceptions::PyRuntimeError::new_err("the ticket has no answer"))?;
        if let Some(run) = progress.run.filter(|_| lease.get().granted()) {
            progress.is_working = true;
            lease.get().start_work(&mut self.runtime.get().lock(), run);
        }
        drop(progress);
        if must_be_granted { Lease::or_raise(lease) } else { Ok(lease) }
    }

    /// Refunds a run whose work turns out not to have begun.
    fn withdraw(&self, py: Python) -> PyResult<()> {
        self.close(py, Some(Act::Refund))
    }

    /// Moves a run whose work goes on to a new ticket, which outlasts this one's `with` block.
    fn hand_over(&self, py: Python) -> Self {
        let progress = mem::take(&mut *lock(&self.progress));
        Self::new(self.limiter.bind(py), OwnedRequest::PLAIN, None, progress)
    }

    fn __enter__(slf: Bound<Self>) -> Bound<Self> {
        slf
    }

    fn __exit__(
        &self,
        _type: &Bound<PyAny>,
        error: &Bound<PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> PyResult<()> {
        self.leave(error)?.map_or(Ok(()), |lease| lease.get().wait_for_stores(error.py()))
    }

    fn __aenter__(slf: Bound<Self>) -> PendingLease {
        PendingLease::ready(slf.into_any().unbind())
    }

    fn __aexit__<'py>(
        &self,
        _type: &Bound<PyAny>,
        error: &Bound<'py, PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Lease::after_block(self.leave(error)?.as_ref().map(Py::get), error)
    }
}
