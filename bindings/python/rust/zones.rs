//! Time zones, which the engine asks for and `zoneinfo` has.

use paceline::ZoneNeed;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::cached::Cached;
use crate::runtime::Runtime;

static ZONE_INFO: Cached<PyType> = Cached::new();

/// It imports nothing, so it is false until [`name_of`] has been called.
#[inline]
pub fn is_zone_info(value: &Bound<PyAny>) -> bool {
    ZONE_INFO.get(value.py()).is_some_and(|class| value.is_exact_instance(class))
}

/// The IANA name of a value, if it is a time zone that has one.
pub fn name_of(value: &Bound<PyAny>) -> PyResult<Option<String>> {
    ZONE_INFO.import(value.py(), "zoneinfo", "ZoneInfo")?;
    value.py().import("paceline._zones")?.call_method1("name_of", (value,))?.extract()
}

/// Gives the engine the offsets that a call has stopped for. Call it unlocked.
#[cold]
pub fn supply(py: Python, runtime: &Runtime, need: &ZoneNeed) -> PyResult<()> {
    let offset_at = py.import("paceline._zones")?.call_method1("offsets_of", (&need.name,))?;
    let mut failure = None;
    let offsets = need.look_up(|second| {
        let offset = offset_at.call1((second,)).and_then(|offset| offset.extract());
        offset.map_err(|error| failure = Some(error)).ok()?
    });
    // An interrupt must not pass for an unknown zone.
    failure.map_or(Ok(()), Err)?;
    runtime.lock().engine.supply_zone(need, offsets);
    Ok(())
}
