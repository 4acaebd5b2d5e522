//! Calls that may stop for the user's `by` function or factory, or for a time zone, and are then made again.

use paceline::{Engine, LimiterId, MemberId, Need, Request};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::cached::intern;
use crate::errors::{Errors, raise};
use crate::handle::Handle;
use crate::request::OwnedRequest;
use crate::runtime::{self, Runtime, host_of};
use crate::state::State;
use crate::values::given_key;
use crate::zones;

/// A table's answer to a need.
pub struct Supply<'py> {
    table: Bound<'py, Handle>,
    key: PyBackedStr,
    /// What the factory built for the key. Without it, the key is what `by` gave.
    built: Option<Bound<'py, Handle>>,
}

/// Makes a call that takes a key. The caller is to serve the runtime, once what the call gave is safe.
#[inline]
pub fn call<'py, T>(
    limiter: &Bound<'py, Handle>,
    request: &OwnedRequest,
    act: impl FnMut(&mut State, LimiterId, &Request) -> paceline::Result<T>,
) -> PyResult<(Bound<'py, Runtime>, T)> {
    call_keeping_supplies(limiter, request, act).map(|(runtime, value, _)| (runtime, value))
}

/// The same, with the supplies. Freeing them may free the partitions that the call met but did not keep.
#[inline]
pub fn call_keeping_supplies<'py, T>(
    limiter: &Bound<'py, Handle>,
    request: &OwnedRequest,
    mut act: impl FnMut(&mut State, LimiterId, &Request) -> paceline::Result<T>,
) -> PyResult<(Bound<'py, Runtime>, T, Vec<Supply<'py>>)> {
    let (runtime, id) = limiter.get().place(limiter.py());
    let result = {
        let mut state = runtime.get().lock_now(limiter.py())?;
        request.lend(|request| act(&mut state, id, request))
    };
    match result {
        Ok(value) => Ok((runtime, value, Vec::new())),
        Err(error) => supply_and_call(limiter, request, runtime, error, &mut act),
    }
}

type Act<'a, T> = &'a mut dyn FnMut(&mut State, LimiterId, &Request) -> paceline::Result<T>;

#[inline(never)]
fn supply_and_call<'py, T>(
    limiter: &Bound<'py, Handle>,
    request: &OwnedRequest,
    mut runtime: Bound<'py, Runtime>,
    mut error: paceline::Error,
    act: Act<T>,
) -> PyResult<(Bound<'py, Runtime>, T, Vec<Supply<'py>>)> {
    let (py, mut supplies) = (limiter.py(), Vec::new());
    loop {
        if let Some(need @ (Need::Key { table } | Need::Partition { table, .. })) = error.need() {
            let table = host_of(&runtime, *table)?;
            runtime::serve(&runtime)?;
            supplies.push(answer(table, need, request)?);
        } else {
            runtime::serve(&runtime)?;
            let Some(need) = error.zone_need() else { return Err(raise(error)) };
            zones::supply(py, runtime.get(), need)?;
        }
        // A first partition may have moved the limiter to its own clock.
        let id;
        (runtime, id) = limiter.get().place(py);
        let is_here = |handle: &Bound<Handle>| handle.get().place(py).0.is(&runtime);
        supplies.retain(|supply| is_here(&supply.table) && supply.built.as_ref().is_none_or(is_here));
        let ids: Vec<_> = (supplies.iter())
            .map(|supply| (supply.table.get().member(), supply.built.as_ref().map(|built| built.get().id())))
            .collect();

        let mut state = runtime.get().lock_now(py)?;
        let mut partitions = Vec::new();
        let result = (supplies.iter().zip(ids))
            .try_for_each(|(supply, (table, built))| {
                // If it was closed meanwhile, another limiter may have its table's place.
                state.engine.name(id)?;
                let partition = give(&mut state.engine, table, &supply.key, built)?;
                state.tables.extend(partition.map(|partition| (partition, table)));
                partitions.push(partition);
                Ok(())
            })
            .and_then(|()| request.lend(|request| act(&mut state, id, request)));
        state.engine.clear_supplies();
        drop(state);

        // No Python code runs here, so no other thread can hear that a partition was dropped before it is kept.
        let mut errors = Errors::default();
        for (supply, partition) in supplies.iter().zip(partitions) {
            if let Some(partition) = partition {
                let kept = supply.table.getattr(intern!(py, "_partitions"));
                errors.note(py, kept.and_then(|kept| kept.set_item(partition.to_bits(), &supply.built)));
            }
        }
        errors.finish()?;
        match result {
            Ok(value) => return Ok((runtime, value, supplies)),
            Err(next) => error = next,
        }
    }
}

fn give(
    engine: &mut Engine,
    table: MemberId,
    key: &str,
    built: Option<LimiterId>,
) -> paceline::Result<Option<LimiterId>> {
    match built {
        Some(built) => engine.supply_partition(table, key, built).map(Some),
        None => {
            engine.supply_key(table, key);
            Ok(None)
        }
    }
}

fn answer<'py>(table: Bound<'py, PyAny>, need: &Need, request: &OwnedRequest) -> PyResult<Supply<'py>> {
    let py = table.py();
    match need {
        Need::Key { .. } => {
            let key =
                table.call_method1(intern!(py, "_key_of"), (request.to_python(py, request.timeout)?,))?;
            Ok(Supply { table: table.cast_into()?, key: key.extract()?, built: None })
        }
        Need::Partition { key, .. } => {
            let key = key.into_pyobject(py)?;
            let built =
                table.call_method1(intern!(py, "_build"), (given_key(py, key.to_str()?)?,))?.cast_into()?;
            Ok(Supply { table: table.cast_into()?, key: key.extract()?, built: Some(built) })
        }
    }
}
