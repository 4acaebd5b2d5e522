//! The calls that change a limiter's usage, pauses and overrides.
//!
//! On a shared limiter each returns the calls that it has sent to the store, for `_shared` to wait on.

use paceline::{Engine, Key, LimiterId, MAX_COUNT, Nanos, Request};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::errors::{Errors, Input};
use crate::handle::{Handle, call, call_with_own};
use crate::http::read_rate_headers;
use crate::request::OwnedRequest;
use crate::runtime::{self, Runtime};
use crate::state::State;
use crate::values::{self, Given};
use crate::{partitions, plans, shared};

type Told<'py> = PyResult<Bound<'py, PyAny>>;

#[pyclass(frozen, subclass, extends = Handle, module = "paceline._native")]
pub struct Control;

/// Makes a call that a shared limiter takes to its store.
fn tell<'py>(
    limiter: &Bound<'py, Control>,
    request: &OwnedRequest,
    mut act: impl FnMut(&mut Engine, LimiterId, &Request, Nanos) -> paceline::Result<Option<i64>>,
) -> Told<'py> {
    let (py, limiter) = (limiter.py(), limiter.as_super());
    let (runtime, result) = partitions::call(limiter, request, |state, id, request| {
        act(&mut state.engine, id, request, state.now)
    })?;
    let mut errors = Errors::default();
    let calls = shared::send_calls(&runtime, &mut errors);
    errors.note(py, runtime::serve(&runtime));
    errors.finish()?;
    if limiter.get().is_shared() { calls.into_bound_py_any(py) } else { result.into_bound_py_any(py) }
}

/// The same, for the key and the member that the caller has named.
fn tell_member<'py>(
    limiter: &Bound<'py, Control>,
    (key, member): (&Given, &Given),
    mut act: impl FnMut(&mut Engine, LimiterId, Key, Nanos) -> paceline::Result<Option<i64>>,
) -> Told<'py> {
    let member = member.get().map(member_name).transpose()?;
    tell(limiter, &OwnedRequest::for_control(key)?, |engine, id, request, now| {
        engine.with_member(id, member.as_deref(), |engine, id| act(engine, id, request.key, now))
    })
}

/// Leaving the member out means all of them, so `None` is refused as it is for a key.
fn member_name(given: &Bound<PyAny>) -> PyResult<PyBackedStr> {
    let accepted = "a member's name, or left out to mean every member";
    values::text(
        given.cast::<PyString>().map_err(|_| Input::Argument("the member").must_be(accepted, given))?,
    )
}

fn no_result(result: paceline::Result<()>) -> paceline::Result<Option<i64>> {
    result.map(|()| None)
}

#[pymethods]
impl Control {
    #[new]
    #[pyo3(signature = (runtime, id, /, *_args, **_kwargs))]
    fn new(
        runtime: Py<Runtime>,
        id: u64,
        _args: &Bound<PyTuple>,
        _kwargs: Option<&Bound<PyDict>>,
    ) -> PyResult<PyClassInitializer<Self>> {
        Ok(PyClassInitializer::from(Handle::new(runtime, id)?).add_subclass(Self))
    }

    /// Holds everyone, or one key. A pause never shortens another.
    #[pyo3(signature = (duration, *, key = Given::OMITTED, member = Given::OMITTED))]
    fn pause<'py>(slf: &Bound<'py, Self>, duration: &Bound<PyAny>, key: Given, member: Given) -> Told<'py> {
        let duration = values::duration(duration, Input::Argument("the pause"))?;
        tell_member(slf, (&key, &member), |engine, id, key, now| {
            no_result(engine.pause(id, duration, key, now))
        })
    }

    /// Ends the pause of everyone, or of one key.
    #[pyo3(signature = (*, key = Given::OMITTED, member = Given::OMITTED))]
    fn resume<'py>(slf: &Bound<'py, Self>, key: Given, member: Given) -> Told<'py> {
        tell_member(slf, (&key, &member), |engine, id, key, _| no_result(engine.resume(id, key)))
    }

    /// Gives permits, or takes them if `delta` is negative. Returns how many it could give, or that `delta`.
    #[pyo3(signature = (delta, *, key = Given::OMITTED, member = Given::OMITTED))]
    fn adjust<'py>(slf: &Bound<'py, Self>, delta: &Bound<PyAny>, key: Given, member: Given) -> Told<'py> {
        let delta =
            values::whole(delta, Input::Argument("the delta"), -(MAX_COUNT as i64)..=MAX_COUNT as i64)?;
        tell_member(slf, (&key, &member), |engine, id, key, now| engine.adjust(id, delta, key, now).map(Some))
    }

    /// Forgets the usage of one key, or all usage, pauses and held time. Overrides stay.
    #[pyo3(signature = (*, key = Given::OMITTED, member = Given::OMITTED))]
    fn reset<'py>(slf: &Bound<'py, Self>, key: Given, member: Given) -> Told<'py> {
        tell_member(slf, (&key, &member), |engine, id, key, _| no_result(engine.reset(id, key)))
    }

    /// Follows a response's rate headers: drains to what remains, and pauses if told to. It only tightens.
    #[pyo3(signature = (headers, *, key = Given::OMITTED, member = Given::OMITTED, **options))]
    fn sync<'py>(
        slf: &Bound<'py, Self>,
        headers: &Bound<PyAny>,
        key: Given,
        member: Given,
        options: Option<Bound<PyDict>>,
    ) -> Told<'py> {
        let (py, limiter) = (slf.py(), slf.as_super());
        let options = options.unwrap_or_else(|| PyDict::new(py));
        let parsed = read_rate_headers(headers, &options, limiter.get().place(py).0.get().wall(py)?)?;
        if limiter.get().is_shared() || member.get().is_some() {
            return tell_member(slf, (&key, &member), |engine, id, key, now| {
                no_result(parsed.apply(engine, id, key, now))
            });
        }
        let apply = |state: &mut State, id, request: &Request| {
            parsed.apply(&mut state.engine, id, request.key, state.now)
        };
        let ((), own) = call_with_own(limiter, &OwnedRequest::for_control(&key)?, apply)?;
        key.get().map(|key| options.set_item("key", key)).transpose()?;
        own.iter().try_for_each(|host| host.call_method1("_sync_record", (headers, &options)).map(drop))?;
        Ok(py.None().into_bound(py))
    }

    /// Gives a key numbers that win over any request's plan. It replaces the key's earlier override.
    #[pyo3(signature = (plan, *, key = Given::OMITTED, expire_after = None))]
    fn r#override<'py>(
        slf: &Bound<'py, Self>,
        plan: &Bound<PyAny>,
        key: Given,
        expire_after: Option<&Bound<PyAny>>,
    ) -> Told<'py> {
        let plan = plans::read(plan)?;
        let lasts =
            expire_after.map(|it| values::duration(it, Input::Argument("expire_after"))).transpose()?;
        tell(slf, &OwnedRequest::for_control(&key)?, |engine, id, request, now| {
            no_result(engine.set_override(id, &plan, request.key, lasts, now))
        })
    }

    /// Ends a key's override.
    #[pyo3(signature = (*, key = Given::OMITTED))]
    fn clear_override<'py>(slf: &Bound<'py, Self>, key: Given) -> Told<'py> {
        tell(slf, &OwnedRequest::for_control(&key)?, |engine, id, request, now| {
            no_result(engine.clear_override(id, request.key, now))
        })
    }

    /// The overrides that are in force.
    fn overrides<'py>(slf: &Bound<'py, Self>) -> Told<'py> {
        if slf.as_super().get().is_shared() {
            return tell(slf, &OwnedRequest::PLAIN, |engine, id, _, _| {
                no_result(engine.ask_store_for_overrides(id))
            });
        }
        let found =
            call(slf.as_super(), &OwnedRequest::PLAIN, |engine, id, _, now| engine.overrides(id, now))?;
        plans::overrides(slf.py(), &found)?.into_bound_py_any(slf.py())
    }

    /// In manual mode, adds one period's permits and returns True. Otherwise returns False.
    fn replenish(slf: &Bound<Self>) -> PyResult<bool> {
        let (mut any, own) = call_with_own(slf.as_super(), &OwnedRequest::PLAIN, |state, id, _| {
            state.engine.replenish(id, state.now)
        })?;
        for host in own {
            any |= host.getattr("_record")?.call_method0("replenish")?.is_truthy()?;
        }
        Ok(any)
    }

    fn _ask_for_available<'py>(slf: &Bound<'py, Self>, request: &Bound<PyAny>) -> Told<'py> {
        tell(slf, &OwnedRequest::of(request)?, |engine, id, request, now| {
            no_result(engine.ask_store_for_available(id, request.key, request.plan, now))
        })
    }

    fn _ask_for_keys<'py>(slf: &Bound<'py, Self>) -> Told<'py> {
        tell(slf, &OwnedRequest::PLAIN, |engine, id, _, _| no_result(engine.ask_store_for_keys(id)))
    }
}
