//! Plans, from dicts and back.
//!
//! Reading one takes longer than a decision, and callers give the same few again and again. So plans are cached
//! by what their dicts contain, which also serves a dict that is built for each call, or has been changed since.

use std::cell::Cell;
use std::sync::{LazyLock, Mutex};

use foldhash::HashMap;
use paceline::{Options, Override, Plan, Value};
use pyo3::prelude::*;
use pyo3::types::{PyDelta, PyDict, PyFloat, PyInt, PyString, PyType};

use crate::cached::{Cached, intern};
use crate::errors::{Input, raise};
use crate::{lock, options, values, zones};

const MAX_NAMES: usize = 256;
/// Enough for every billing day of a few tiers in many zones. A full cache starts again.
const MAX_CACHED: usize = 8192;
const MAX_CACHED_BYTES: usize = 1024;

static CACHE: LazyLock<Mutex<HashMap<Box<[u8]>, Plan>>> = LazyLock::new(Mutex::default);

#[inline]
pub fn read(given: &Bound<PyAny>) -> PyResult<Plan> {
    given.cast_exact::<PyDict>().ok().and_then(cached).map_or_else(|| read_anew(given), Ok)
}

#[inline]
fn cached(plan: &Bound<PyDict>) -> Option<Plan> {
    with_contents(plan, |contents| lock(&CACHE).get(contents).cloned())?
}

#[cold]
fn read_anew(given: &Bound<PyAny>) -> PyResult<Plan> {
    // Reading runs Python code, and meanwhile another thread may change the caller's dict.
    let copy = copy_of(given, true)?
        .ok_or_else(|| Input::Argument("the plan").must_be("a dict, such as {\"limit\": 500}", given))?;
    if let Some(plan) = cached(&copy) {
        return Ok(plan);
    }
    let mut options = Options::new();
    add_numbers(&mut options, "", &copy)?;
    let plan = Plan::new(&options).map_err(raise)?;
    with_contents(&copy, |contents| {
        let mut cache = lock(&CACHE);
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(contents.into(), plan.clone());
    });
    Ok(plan)
}

/// Any mapping as a plain dict, with its members' mappings if it `is_whole`.
fn copy_of<'py>(given: &Bound<'py, PyAny>, is_whole: bool) -> PyResult<Option<Bound<'py, PyDict>>> {
    let input = Input::Argument("the plan");
    let Some(items) = values::items(given, input, MAX_NAMES)? else { return Ok(None) };
    let copy = PyDict::new(given.py());
    for (name, value) in items {
        if !name.is_instance_of::<PyString>() {
            return Err(input.must_be("a mapping whose names are str", given));
        }
        let numbers = if is_whole { copy_of(&value, false)? } else { None };
        copy.set_item(name, numbers.map_or(value, Bound::into_any))?;
    }
    Ok(Some(copy))
}

fn add_numbers(options: &mut Options, prefix: &str, numbers: &Bound<PyDict>) -> PyResult<()> {
    for (name, value) in numbers {
        let name = format!("{prefix}{}", values::text(name.cast()?)?);
        match value.cast::<PyDict>() {
            Ok(numbers) if prefix.is_empty() => add_numbers(options, &format!("{name}."), numbers)?,
            _ => options::add(options, &name, &value, Input::InPlan(&name))?,
        }
    }
    Ok(())
}

/// Lends bytes that are equal only for dicts that mean the same. `None` if they would be too many, or if the dict has
/// a type whose meaning takes Python code to read, which must not run while a dict is iterated.
#[inline]
fn with_contents<T>(plan: &Bound<PyDict>, act: impl FnOnce(&[u8]) -> T) -> Option<T> {
    thread_local!(static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let lend = |buffer: &Cell<Vec<u8>>| {
        let mut out = buffer.take();
        out.clear();
        let result = write_dict(&mut out, plan, true).map(|()| act(&out));
        buffer.set(out);
        result
    };
    // A finalizer can make a request while its thread ends.
    BUFFER.try_with(lend).ok()?
}

/// UTF-8 has no such byte.
const END: u8 = 0xff;

fn write_dict(out: &mut Vec<u8>, dict: &Bound<PyDict>, is_whole: bool) -> Option<()> {
    let py = dict.py();
    // Names that a program spells out are these very objects, so their text need not be read.
    let fields =
        [intern!(py, "limit"), intern!(py, "time_zone"), intern!(py, "start_day"), intern!(py, "per")];
    // Asking for the entry after the last would be two more calls into Python.
    let entries = dict.iter();
    let count = entries.len();
    for (name, value) in entries.take(count) {
        match fields.iter().position(|field| name.is(field)) {
            Some(at) => out.push(at as u8),
            None => write_text(out, b'n', &name)?,
        }
        if value.is_exact_instance_of::<PyInt>() {
            write_number(out, b'i', &value)?;
        } else if value.is_exact_instance_of::<PyString>() {
            write_text(out, b's', &value)?;
        } else if let Ok(numbers) = value.cast_exact::<PyDict>() {
            out.push(is_whole.then_some(b'{')?);
            write_dict(out, numbers, false)?;
            out.push(b'}');
        } else if value.is_none() {
            out.push(b'-');
        } else if let Ok(float) = value.cast_exact::<PyFloat>() {
            out.push(b'f');
            out.extend_from_slice(&float.value().to_ne_bytes());
        } else if zones::is_zone_info(&value) {
            write_text(out, b's', &value.getattr(intern!(py, "key")).ok()?)?;
        } else if value.is_exact_instance_of::<PyDelta>() {
            for part in [intern!(py, "days"), intern!(py, "seconds"), intern!(py, "microseconds")] {
                write_number(out, b'd', &value.getattr(part).ok()?)?;
            }
        } else {
            return None;
        }
    }
    Some(())
}

#[inline(always)]
fn write_text(out: &mut Vec<u8>, tag: u8, text: &Bound<PyAny>) -> Option<()> {
    let text = text.cast_exact::<PyString>().ok()?.to_str().ok()?;
    out.push((out.len() + text.len() <= MAX_CACHED_BYTES).then_some(tag)?);
    out.extend_from_slice(text.as_bytes());
    out.push(END);
    Some(())
}

#[inline(always)]
fn write_number(out: &mut Vec<u8>, tag: u8, number: &Bound<PyAny>) -> Option<()> {
    out.push(tag);
    out.extend_from_slice(&number.extract::<i64>().ok()?.to_ne_bytes());
    Some(())
}

/// As the `Override` objects of `_plans.py`.
pub fn overrides<'py>(py: Python<'py>, overrides: &[Override]) -> PyResult<Vec<Bound<'py, PyAny>>> {
    static OVERRIDE: Cached<PyType> = Cached::new();
    let class = OVERRIDE.import(py, "paceline._plans", "Override")?;
    let to_python = |Override { key, by, plan, expires_in, .. }: &Override| {
        let key = key.as_ref().map(|key| values::given_key(py, key)).transpose()?;
        let numbers = PyDict::new(py);
        for (name, value) in plan.options().iter() {
            match value {
                Value::Number(count) => numbers.set_item(name, py.get_type::<PyInt>().call1((count,))?)?,
                Value::Text(text) => numbers.set_item(name, text)?,
                _ => {}
            }
        }
        class.call_method1(intern!(py, "_of"), (key, by, numbers, expires_in))
    };
    overrides.iter().map(to_python).collect()
}
