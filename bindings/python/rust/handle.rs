//! A limiter in an engine. `control.rs` extends it, and `_base.py` adds the calls that block or run the user's work.

use std::sync::Mutex;

use paceline::{Engine, Key, LimiterId, MAX_COUNT, MemberId, MemberKind, Mode, Nanos, Statistics};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyString;

use crate::cached::intern;
use crate::errors::{Errors, finalize, raise, raise_in_definition};
use crate::lease::Lease;
use crate::owner::Owner;
use crate::pending::PendingLease;
use crate::request::OwnedRequest;
use crate::runtime::{self, Runtime, host_of};
use crate::state::State;
use crate::ticket::{self, Ticket, Turn};
use crate::values::{self, Given};
use crate::waiters::Wake;
use crate::{lock, options, partitions};

type Argument<'a, 'py> = Option<&'a Bound<'py, PyAny>>;
/// The stand-ins of members of one's own.
type Hosts<'py> = Vec<Bound<'py, PyAny>>;
/// The fields of `Statistics`, in order.
type Counts = [u64; 8];

struct Place {
    runtime: Py<Runtime>,
    id: LimiterId,
    /// Its first member when it was built, which for a table or a stand-in is itself.
    member: MemberId,
    /// If it is shared.
    alias: Option<LimiterId>,
}

impl Place {
    fn new(runtime: Py<Runtime>, id: u64) -> PyResult<Self> {
        let id = LimiterId::from_bits(id);
        let mut state = runtime.get().lock();
        let member = state.engine.members(id).map_err(raise)?[0].id;
        let alias = state.engine.store_member(id).ok().map(|_| state.engine.alias(id));
        let alias = alias.transpose().map_err(raise)?;
        state.links.aliases.extend(alias);
        drop(state);
        Ok(Self { runtime, id, member, alias })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        // Nobody waits on it, so the time does not matter, and building touches no clock.
        self.runtime.get().lock().close(self.id);
        if let Some(alias) = self.alias {
            let mut state = self.runtime.get().lock();
            state.links.aliases.remove(&alias);
            state.close(alias);
        }
        finalize(|py| runtime::serve_without_events(self.runtime.bind(py)));
        if self.alias.is_some() {
            let _freed_unlocked = {
                let State { links, engine, .. } = &mut *self.runtime.get().lock();
                links.take_unused(engine)
            };
        }
    }
}

#[pyclass(frozen, subclass, weakref, module = "paceline._native")]
pub struct Handle(Mutex<Place>);

impl Handle {
    pub fn new(runtime: Py<Runtime>, id: u64) -> PyResult<Self> {
        Ok(Self(Mutex::new(Place::new(runtime, id)?)))
    }

    #[inline]
    pub fn place<'py>(&self, py: Python<'py>) -> (Bound<'py, Runtime>, LimiterId) {
        let place = lock(&self.0);
        (place.runtime.bind(py).clone(), place.id)
    }

    pub fn id(&self) -> LimiterId {
        lock(&self.0).id
    }

    pub fn member(&self) -> MemberId {
        lock(&self.0).member
    }

    pub fn is_shared(&self) -> bool {
        lock(&self.0).alias.is_some()
    }

    /// Makes a call that needs no time, and does not touch the clock.
    pub fn read<T>(
        &self,
        py: Python,
        act: impl FnOnce(&mut Engine, LimiterId) -> paceline::Result<T>,
    ) -> PyResult<T> {
        let (runtime, id) = self.place(py);
        act(&mut runtime.get().lock().engine, id).map_err(raise)
    }
}

/// Makes a call, and serves whoever it lets through.
pub fn call<T>(
    limiter: &Bound<Handle>,
    request: &OwnedRequest,
    mut act: impl FnMut(&mut Engine, LimiterId, Key, Nanos) -> paceline::Result<T>,
) -> PyResult<T> {
    let (runtime, value) = partitions::call(limiter, request, |state, id, request| {
        act(&mut state.engine, id, request.key, state.now)
    })?;
    runtime::serve(&runtime).map(|()| value)
}

/// The same, with the members of one's own that the call meets.
pub fn call_with_own<'py, T>(
    limiter: &Bound<'py, Handle>,
    request: &OwnedRequest,
    mut act: impl FnMut(&mut State, LimiterId, &paceline::Request) -> paceline::Result<T>,
) -> PyResult<(T, Hosts<'py>)> {
    let (runtime, (own, value), _supplies) =
        partitions::call_keeping_supplies(limiter, request, |state, id, request| {
            Ok((state.engine.outside_members(id, request.key)?, act(state, id, request)?))
        })?;
    // Before serving frees a partition that the call did not keep.
    let hosts = own.into_iter().map(|member| host_of(&runtime, member)).collect::<PyResult<_>>()?;
    runtime::serve(&runtime).map(|()| (value, hosts))
}

/// The first refusal of `lease` and of the members of one's own, or else `lease`.
fn peek_own<'py>(
    lease: Bound<'py, Lease>,
    own: Hosts<'py>,
    request: &OwnedRequest,
) -> PyResult<Bound<'py, PyAny>> {
    let py = lease.py();
    for host in own.into_iter().filter(|_| lease.get().granted()) {
        let answer = host.call_method1(intern!(py, "_peek_record"), (request.to_python(py, None)?,))?;
        if !answer.is_truthy()? {
            return Ok(answer);
        }
    }
    Ok(lease.into_any())
}

#[pymethods]
impl Handle {
    fn __reduce__(&self) -> PyResult<()> {
        Err(PyTypeError::new_err("a limiter cannot be copied or pickled; use snapshot() and restore()"))
    }

    /// Answers now.
    #[pyo3(
        signature = (cost = Given::OMITTED, *, key = None, plan = None, priority = Given::OMITTED),
        text_signature = "($self, cost=1, *, key=None, plan=None, priority=0)"
    )]
    fn attempt<'py>(
        slf: &Bound<'py, Self>,
        cost: Given,
        key: Argument,
        plan: Argument,
        priority: Given,
    ) -> PyResult<Bound<'py, PyAny>> {
        let request = OwnedRequest::read(cost.get(), key, plan, priority.get(), None)?;
        let lease = match ticket::ask(slf, request, Mode::Attempt, Owner::this_thread())? {
            Turn::Ready(lease) => lease,
            Turn::Waiting(ticket) => {
                slf.call_method1(intern!(slf.py(), "_finish_attempt"), (ticket,))?.cast_into()?
            }
        };
        lease.get().give_to_task(slf.py()).map(|()| lease.into_any())
    }

    /// What `attempt` would answer. It charges and counts nothing.
    #[pyo3(
        signature = (cost = Given::OMITTED, *, key = None, plan = None, priority = Given::OMITTED),
        text_signature = "($self, cost=1, *, key=None, plan=None, priority=0)"
    )]
    fn peek<'py>(
        slf: &Bound<'py, Self>,
        cost: Given,
        key: Argument,
        plan: Argument,
        priority: Given,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, request) = (slf.py(), OwnedRequest::read(cost.get(), key, plan, priority.get(), None)?);
        if slf.getattr(intern!(py, "_stores"))?.is_truthy()? {
            let for_own = request.to_python(py, None)?;
            let ticket = Ticket::open(slf, request, Mode::Peek, Owner::this_thread(), false)?;
            let lease = slf.call_method1(intern!(py, "_finish_attempt"), (ticket,))?;
            return Self::_peek_own(slf, &for_own, lease.cast_into()?);
        }
        let (figures, own) = call_with_own(slf, &request, |state, id, request| {
            let mut answer = state.engine.peek(id, request, state.now)?;
            let readings = std::mem::take(&mut answer.readings);
            Ok(state.figures(id, &answer, readings))
        })?;
        peek_own(Bound::new(py, Lease::of_figures(figures))?, own, &request)
    }

    /// Waits its turn, then answers. A refusal is a lease too. Cancelling frees the place, and charges nothing.
    #[pyo3(
        signature = (cost = Given::OMITTED, *, key = None, plan = None, priority = Given::OMITTED, timeout = None),
        text_signature = "($self, cost=1, *, key=None, plan=None, priority=0, timeout=None)"
    )]
    fn acquire(
        slf: Py<Self>,
        cost: Given,
        key: Argument,
        plan: Argument,
        priority: Given,
        timeout: Argument,
    ) -> PyResult<PendingLease> {
        Ok(PendingLease::new(slf, OwnedRequest::read(cost.get(), key, plan, priority.get(), timeout)?, false))
    }

    /// Like `acquire`, but raises `LimitError` on a refusal.
    #[pyo3(
        signature = (cost = Given::OMITTED, *, key = None, plan = None, priority = Given::OMITTED, timeout = None),
        text_signature = "($self, cost=1, *, key=None, plan=None, priority=0, timeout=None)"
    )]
    fn wait(
        slf: Py<Self>,
        cost: Given,
        key: Argument,
        plan: Argument,
        priority: Given,
        timeout: Argument,
    ) -> PyResult<PendingLease> {
        Ok(PendingLease::new(slf, OwnedRequest::read(cost.get(), key, plan, priority.get(), timeout)?, true))
    }

    /// The live keys.
    fn keys<'py>(slf: &Bound<'py, Self>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let keys = call(slf, &OwnedRequest::PLAIN, |engine, id, _, now| engine.keys(id, now))?;
        keys.iter().map(|key| values::given_key(slf.py(), key)).collect()
    }

    /// The state of the most open of its circuit breakers, if it has any.
    #[pyo3(signature = (*, key = None))]
    fn circuit(slf: &Bound<Self>, key: Argument) -> PyResult<Option<&'static str>> {
        let state =
            call(slf, &OwnedRequest::for_key(key)?, |engine, id, key, now| engine.circuit(id, key, now))?;
        Ok(state.map(|state| state.as_str()))
    }

    /// The present size of its smallest adaptive limit, if it has any.
    #[pyo3(signature = (*, key = None))]
    fn adaptive_limit(slf: &Bound<Self>, key: Argument) -> PyResult<Option<u64>> {
        call(slf, &OwnedRequest::for_key(key)?, |engine, id, key, _| engine.adaptive_limit(id, key))
    }

    /// Usage and pauses, as bytes that any host can restore.
    fn snapshot(slf: &Bound<Self>) -> PyResult<Vec<u8>> {
        let wall = slf.get().place(slf.py()).0.get().wall(slf.py())?;
        call(slf, &OwnedRequest::PLAIN, |engine, id, _, now| engine.snapshot(id, now, wall))
    }

    /// Abandons waiters and frees the memory. Later calls raise `ClosedError`.
    fn close(&self, py: Python) -> PyResult<()> {
        let ((runtime, id), mut errors) = (self.place(py), Errors::default());
        runtime.get().lock_to_end(py, &mut errors).close(id);
        errors.note(py, runtime::serve(&runtime));
        errors.finish()
    }

    #[getter]
    fn _runtime<'py>(&self, py: Python<'py>) -> Bound<'py, Runtime> {
        self.place(py).0
    }

    #[getter]
    fn _id(&self) -> u64 {
        self.id().to_bits()
    }

    #[getter]
    fn _member_id(&self) -> u64 {
        self.member().to_bits()
    }

    #[getter]
    fn _is_closed(&self, py: Python) -> bool {
        self.read(py, |engine, id| Ok(engine.name(id).is_err())).unwrap_or(true)
    }

    /// Whether any key means something to it.
    #[getter]
    fn _reads_keys(&self, py: Python) -> PyResult<bool> {
        self.read(py, |engine, id| {
            let reads = |member: &paceline::Member| member.by.is_some() || member.kind != MemberKind::BuiltIn;
            Ok(engine.is_fair(id)? || engine.members(id)?.iter().any(reads))
        })
    }

    fn _name(&self, py: Python) -> PyResult<Option<String>> {
        self.read(py, |engine, id| Ok(engine.name(id)?.map(String::from)))
    }

    fn _limits(&self, py: Python) -> PyResult<Vec<u64>> {
        self.read(py, |engine, id| Ok(engine.members(id)?.iter().map(|member| member.limit).collect()))
    }

    fn _member_ids(&self, py: Python) -> PyResult<Vec<u64>> {
        self.read(py, |engine, id| Ok(engine.members(id)?.iter().map(|member| member.id.to_bits()).collect()))
    }

    fn _definition(&self, py: Python) -> PyResult<String> {
        self.read(py, |engine, id| engine.definition(id))
    }

    fn _member(&self, py: Python, name: &Bound<PyString>) -> PyResult<Option<u64>> {
        let name = values::text(name)?;
        Ok(self.read(py, |engine, id| engine.member(id, &name))?.map(LimiterId::to_bits))
    }

    fn _watch(&self, py: Python, is_on: bool, with_keys: bool) -> PyResult<()> {
        self.read(py, |engine, id| engine.watch(id, is_on).and_then(|()| engine.watch_keys(id, with_keys)))
    }

    /// Becomes a limiter of another runtime, and closes the one that it was.
    fn _move(slf: &Bound<Self>, runtime: Py<Runtime>, id: u64) -> PyResult<()> {
        let place = Place::new(runtime, id)?;
        // First, since another thread may call it as soon as it is there.
        slf.call_method1("_attach", (&place.runtime, place.member.to_bits()))?;
        let _closed_unlocked = std::mem::replace(&mut *lock(&slf.get().0), place);
        Ok(())
    }

    /// Whether it has a pause, a waiter or a run, which a move would lose.
    fn _is_in_use(slf: &Bound<Self>) -> PyResult<bool> {
        let in_use = partitions::call(slf, &OwnedRequest::PLAIN, |State { engine, runs, now, .. }, id, _| {
            Ok(runs.has_calls(id)
                || engine.is_paused(id, *now)?
                || engine.statistics(id, Key::None, *now)?.waiting > 0)
        });
        Ok(in_use?.1)
    }

    /// Makes a request that waits.
    #[pyo3(signature = (cost, key, plan, priority, timeout, *, is_run = false, in_task = false))]
    #[allow(clippy::too_many_arguments)]
    fn _ticket<'py>(
        slf: &Bound<'py, Self>,
        cost: &Bound<PyAny>,
        key: Argument,
        plan: Argument,
        priority: &Bound<PyAny>,
        timeout: Argument,
        is_run: bool,
        in_task: bool,
    ) -> PyResult<Bound<'py, Ticket>> {
        let owner = if in_task { Owner::this_task(slf.py())? } else { Owner::this_thread() };
        let request = OwnedRequest::read(Some(cost), key, plan, Some(priority), timeout)?;
        Ticket::open(slf, request, Mode::Acquire, owner, is_run)
    }

    /// Makes an attempt or a peek that may have to go to a store.
    fn _ticket_now<'py>(
        slf: &Bound<'py, Self>,
        cost: &Bound<PyAny>,
        key: Argument,
        plan: Argument,
        priority: &Bound<PyAny>,
        is_peek: bool,
        in_task: bool,
    ) -> PyResult<Bound<'py, Ticket>> {
        let owner = if in_task { Owner::this_task(slf.py())? } else { Owner::this_thread() };
        let mode = if is_peek { Mode::Peek } else { Mode::Attempt };
        Ticket::open(
            slf,
            OwnedRequest::read(Some(cost), key, plan, Some(priority), None)?,
            mode,
            owner,
            false,
        )
    }

    /// Finishes a peek that the built-in members have answered with `lease`.
    fn _peek_own<'py>(
        slf: &Bound<'py, Self>,
        request: &Bound<PyAny>,
        lease: Bound<'py, Lease>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let request = OwnedRequest::of(request)?;
        peek_own(lease, call_with_own(slf, &request, |_, _, _| Ok(()))?.1, &request)
    }

    /// Sends the calls that the engine has left, and wakes whoever it lets through.
    fn _serve(&self, py: Python) -> PyResult<()> {
        runtime::serve(&self.place(py).0)
    }

    /// Whether only this thread could end the `refusal` that a peek at the request gave.
    fn _would_deadlock(slf: &Bound<Self>, request: &Bound<PyAny>, refusal: &Bound<Lease>) -> PyResult<bool> {
        let request = OwnedRequest::of(request)?;
        let has_stores = slf.getattr(intern!(slf.py(), "_stores"))?.is_truthy()?;
        let (runtime, would) = partitions::call(slf, &request, |state, id, request| {
            state.would_deadlock(id, request, &refusal.get().figures, has_stores)
        })?;
        runtime::serve(&runtime).map(|()| would)
    }

    fn _standings(slf: &Bound<Self>, request: &Bound<PyAny>) -> PyResult<Vec<(u64, u64, Option<u64>)>> {
        let (runtime, standings) =
            partitions::call(slf, &OwnedRequest::of(request)?, |state, id, request| {
                state.engine.standings(id, request.key, state.now)
            })?;
        runtime::serve(&runtime).map(|()| standings)
    }

    /// `parts` are the limiters whose runs count as its own.
    fn _statistics(slf: &Bound<Self>, request: &Bound<PyAny>, parts: Vec<u64>) -> PyResult<Counts> {
        let (py, owned) = (slf.py(), OwnedRequest::of(request)?);
        let ((mut sum, runs), own) = call_with_own(slf, &owned, |state, id, request| {
            let sum = state.engine.statistics_under(id, request.key, request.plan, state.now)?;
            let chosen = match request.key {
                Key::None => Vec::new(),
                key => state.engine.partitions_met(id, key)?,
            };
            // Of nested partitions, the innermost has the fewest.
            let of_key = chosen.into_iter().map(|id| state.runs.working(id)).min_by_key(|runs| runs.all);
            let of_all = || parts.iter().map(|&part| state.runs.working(LimiterId::from_bits(part))).sum();
            Ok((sum, of_key.unwrap_or_else(of_all)))
        })?;
        let in_slots = sum.running;
        for host in own {
            let mut one = Statistics::default();
            [
                one.available,
                one.queued,
                one.succeeded,
                one.failed,
                one.waiting,
                one.running,
                one.keys,
                one.evicted,
            ] = host
                .call_method1(intern!(py, "_count_record"), (owned.to_python(py, owned.timeout)?,))?
                .extract::<Counts>()?;
            sum.add_outside(&one);
        }
        // Members of one's own may count the same runs. A breaker holds its grants, but counts none.
        sum.running = sum.running.max(in_slots + runs.unseen).max(runs.all);
        let Statistics { available, queued, succeeded, failed, waiting, running, keys, evicted, .. } = sum;
        Ok([available.min(MAX_COUNT), queued, succeeded, failed, waiting, running, keys, evicted])
    }

    fn _totals(slf: &Bound<Self>) -> PyResult<[f64; 3]> {
        let totals = call(slf, &OwnedRequest::PLAIN, |engine, id, _, now| engine.totals(id, now))?;
        Ok([totals.waited, totals.lag, totals.backlog].map(|time| time.as_nanos() as f64 / 1e6))
    }

    fn _reconfigure(slf: &Bound<Self>, changes: &Bound<PyAny>) -> PyResult<()> {
        let changes = options::read(changes)?;
        let (runtime, ()) = partitions::call(slf, &OwnedRequest::PLAIN, |state, id, _| {
            // Any chain may have the member that changes.
            state.labels = Default::default();
            state.engine.reconfigure(id, &changes, state.now)
        })?;
        runtime::serve(&runtime)
    }

    /// The caller is to serve the runtime, once it has read the new name.
    fn _update(&self, py: Python, json: &str) -> PyResult<()> {
        let (runtime, id) = self.place(py);
        drop(runtime.get().lock_now(py)?);
        let updated = runtime.get().with_zones(py, |state| {
            state.labels = Default::default();
            state.engine.update(id, json, state.now)
        })?;
        updated.map_err(raise_in_definition)
    }

    fn _restore(slf: &Bound<Self>, snapshot: PyBackedBytes) -> PyResult<()> {
        let wall = slf.get().place(slf.py()).0.get().wall(slf.py())?;
        call(slf, &OwnedRequest::PLAIN, |engine, id, _, now| engine.restore(id, &snapshot, now, wall))
    }

    fn _partition(&self, py: Python, key: &str) -> PyResult<Option<u64>> {
        Ok(self.read(py, |engine, id| engine.partition(id, key))?.map(LimiterId::to_bits))
    }

    fn _delete_partition(slf: &Bound<Self>, key: &str) -> PyResult<bool> {
        call(slf, &OwnedRequest::PLAIN, |engine, id, _, now| engine.delete_partition(id, key, now))
    }

    /// `None` if nothing waits or runs in it or its `parts`. Otherwise `wake` is called when that may have
    /// changed, and this gives the id for `_unwatch_idle`, and the time after which to look anyway.
    fn _watch_idle(&self, py: Python, parts: Vec<u64>, wake: Wake) -> PyResult<Option<(u64, Option<Nanos>)>> {
        let (runtime, id) = self.place(py);
        let mut state = runtime.get().lock_now(py)?;
        let (now, idle_at) = (state.now, state.watch_idle(id));
        if idle_at.is_none_or(|idle_at| idle_at > now) {
            state.idlers.watch(id, idle_at, wake);
            return Ok(Some((id.to_bits(), idle_at.map(|idle_at| idle_at - now))));
        }
        let busy = parts.into_iter().map(LimiterId::from_bits).find(|&part| state.runs.has_any(part));
        let Some(busy) = busy else { return Ok(None) };
        state.idlers.watch_runs(busy, wake);
        Ok(Some((busy.to_bits(), None)))
    }

    fn _unwatch_idle(&self, py: Python, busy: u64, wake: &Bound<PyAny>) {
        let (runtime, busy) = (self.place(py).0, LimiterId::from_bits(busy));
        let _freed_unlocked = runtime.get().lock().idlers.unwatch(busy, wake.as_ptr().addr());
    }
}
