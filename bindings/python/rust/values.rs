//! Python's values in the core's types. What a value means for a limiter is for the core to check.

use std::convert::Infallible;
use std::ops::RangeInclusive;

use paceline::{MAX_COUNT, MAX_KEY_BYTES, Nanos};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBool, PyBytes, PyDelta, PyDict, PyFloat, PyInt, PyMapping, PyString, PyType};

use crate::cached::Cached;
use crate::errors::{Input, bad_request};

pub const SECOND: Nanos = 1_000_000_000;
pub const MILLISECOND: Nanos = 1_000_000;

/// An argument that may be left out, where that differs from giving `None`.
pub struct Given<'a, 'py>(Option<Borrowed<'a, 'py, PyAny>>);

impl<'a, 'py> Given<'a, 'py> {
    pub const OMITTED: Self = Self(None);

    pub fn get(&self) -> Option<&Bound<'py, PyAny>> {
        self.0.as_deref()
    }
}

impl<'a, 'py> FromPyObject<'a, 'py> for Given<'a, 'py> {
    type Error = Infallible;

    fn extract(value: Borrowed<'a, 'py, PyAny>) -> Result<Self, Infallible> {
        Ok(Self(Some(value)))
    }
}

pub fn seconds(nanos: Nanos) -> f64 {
    nanos as f64 / SECOND as f64
}

pub fn millis(nanos: Nanos) -> f64 {
    nanos as f64 / MILLISECOND as f64
}

/// The first byte of every code point that `_escapes.py` uses.
const ESCAPE: u8 = 0xf4;

#[inline]
pub fn text(string: &Bound<PyString>) -> PyResult<PyBackedStr> {
    match PyBackedStr::try_from(string.clone()) {
        Ok(text) if !text.as_bytes().contains(&ESCAPE) => Ok(text),
        _ => string.py().import("paceline._escapes")?.call_method1("escape", (string,))?.extract(),
    }
}

/// What `str` gives. `Display` would swallow the exception of a signal handler, which `str` runs.
pub fn printed(value: &Bound<PyAny>) -> PyResult<PyBackedStr> {
    // An enum that is an int prints its name.
    if value.is_instance_of::<PyInt>()
        && !value.is_exact_instance_of::<PyInt>()
        && !value.is_instance_of::<PyBool>()
    {
        return text(&value.call_method0("__index__")?.str()?);
    }
    text(&value.str()?)
}

/// NumPy's numbers pass, and so do a `Decimal` and a `Fraction`.
pub fn is_number(value: &Bound<PyAny>) -> PyResult<bool> {
    static NUMBER: Cached<PyType> = Cached::new();
    Ok(value.is_instance_of::<PyInt>()
        || value.is_instance_of::<PyFloat>()
        || value.is_instance(NUMBER.import(value.py(), "numbers", "Number")?)?)
}

/// A number as a float, if it is a real one.
fn real(value: &Bound<PyAny>) -> PyResult<Option<f64>> {
    let is_real = value.is_instance_of::<PyFloat>() || (is_number(value)? && value.hasattr("__float__")?);
    is_real.then(|| value.extract()).transpose()
}

/// A key as the caller gave it.
pub fn given_key<'py>(py: Python<'py>, stored: &str) -> PyResult<Bound<'py, PyAny>> {
    match stored.as_bytes().contains(&ESCAPE) {
        true => py.import("paceline._escapes")?.call_method1("unescape", (stored,)),
        false => Ok(PyString::new(py, stored).into_any()),
    }
}

#[inline]
pub fn key(value: &Bound<PyAny>, input: Input) -> PyResult<PyBackedStr> {
    static UUID: Cached<PyType> = Cached::new();
    if let Ok(string) = value.cast::<PyString>() {
        // Before it is encoded, which takes time.
        if string.len()? > MAX_KEY_BYTES {
            return Err(bad_request("the key is too long: the most is 64 KiB"));
        }
        return text(string);
    }
    // Ids often come as these, and 7 can only mean the key "7".
    let is_int = value.is_instance_of::<PyInt>() && !value.is_instance_of::<PyBool>();
    if is_int || value.is_instance(UUID.import(value.py(), "uuid", "UUID")?)? {
        return printed(value);
    }
    Err(input.must_be("a str, an int or a UUID", value))
}

/// NumPy's integers pass, and so do a float such as 1e6 and a number as text.
#[inline]
pub fn whole(value: &Bound<PyAny>, input: Input, range: RangeInclusive<i64>) -> PyResult<i64> {
    let py = value.py();
    let number = if value.is_instance_of::<PyBool>() {
        None
    } else {
        match value.extract::<i64>() {
            Ok(number) => Some(number),
            Err(error)
                if error.is_instance_of::<PyTypeError>(py) || error.is_instance_of::<PyOverflowError>(py) =>
            {
                let float = match value.cast::<PyString>() {
                    Ok(string) => paceline::read_number(&input.subject(), &text(string)?)
                        .map_err(|error| input.raise(&error))?,
                    Err(_) if value.is_instance_of::<PyInt>() => None,
                    Err(_) => real(value)?,
                };
                float.filter(|float| float.fract() == 0.0).map(|float| float as i64)
            }
            Err(error) => return Err(error),
        }
    };
    number.filter(|number| range.contains(number)).ok_or_else(|| {
        input.must_be(&format!("a whole number from {} to {}", range.start(), range.end()), value)
    })
}

#[inline]
pub fn count(value: &Bound<PyAny>, input: Input) -> PyResult<u64> {
    Ok(whole(value, input, 0..=MAX_COUNT as i64)? as u64)
}

pub fn duration(value: &Bound<PyAny>, input: Input) -> PyResult<Nanos> {
    if let Ok(string) = value.cast::<PyString>() {
        return paceline::read_duration(&input.subject(), &text(string)?)
            .map_err(|error| input.raise(&error));
    }
    let nanos = if value.is_instance_of::<PyBool>() {
        None
    } else if value.is_instance_of::<PyInt>() {
        value.ge(0)?.then(|| value.extract::<u64>().unwrap_or(u64::MAX).saturating_mul(SECOND))
    } else if value.is_instance_of::<PyDelta>() {
        let length = value.extract::<std::time::Duration>().ok();
        length.map(|length| length.as_nanos().try_into().unwrap_or(Nanos::MAX))
    } else {
        // In two parts, since a float cannot count the nanoseconds of a long time.
        let nanos = |float: f64| {
            (float as u64).saturating_mul(SECOND).saturating_add((float.fract() * 1e9).round() as u64)
        };
        real(value)?.filter(|&float| float >= 0.0).map(nanos)
    };
    let accepted =
        "a duration from 0 up: a timedelta, a number of seconds, or text with a unit such as \"250ms\"";
    nanos.ok_or_else(|| input.must_be(accepted, value))
}

pub type Item<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

/// The items of a mapping that has at most `most`, or `None` if the value is no mapping.
pub fn items<'py>(value: &Bound<'py, PyAny>, input: Input, most: usize) -> PyResult<Option<Vec<Item<'py>>>> {
    let Ok(mapping) = value.cast::<PyMapping>() else { return Ok(None) };
    if mapping.len()? > most {
        return Err(input.must_be(&format!("a mapping of at most {most} names"), value));
    }
    match value.cast_exact::<PyDict>() {
        Ok(dict) => Ok(Some(dict.iter().collect())),
        Err(_) => mapping.items()?.extract().map(Some),
    }
}

/// The fields of a mapping or of pairs, each a str or bytes.
pub fn headers(given: &Bound<PyAny>) -> PyResult<Vec<(String, String)>> {
    let read = || {
        let pairs = if given.hasattr("items")? { given.call_method0("items")? } else { given.clone() };
        let mut fields = Vec::new();
        for pair in pairs.try_iter()? {
            let [name, value]: [Bound<PyAny>; 2] = pair?.extract()?;
            if !value.is_none() {
                fields.push((header_text(&name)?, header_text(&value)?));
            }
        }
        Ok(fields)
    };
    read().map_err(|error: PyErr| match error.is_instance_of::<pyo3::exceptions::PyException>(given.py()) {
        true => Input::Argument("the headers").must_be("a mapping, or pairs of name and value", given),
        false => error,
    })
}

pub fn header_text(field: &Bound<PyAny>) -> PyResult<String> {
    match field.cast::<PyBytes>() {
        Ok(latin_1) => Ok(latin_1.as_bytes().iter().copied().map(char::from).collect()),
        Err(_) => Ok(text(&field.str()?)?.to_string()),
    }
}

#[pyfunction]
#[pyo3(signature = (value, name = "the key"))]
pub fn key_text(value: &Bound<PyAny>, name: &str) -> PyResult<PyBackedStr> {
    key(value, Input::Argument(name))
}

#[pyfunction]
#[pyo3(signature = (value, name, *, is_option = false))]
pub fn to_count(value: &Bound<PyAny>, name: &str, is_option: bool) -> PyResult<u64> {
    count(value, Input::new(name, is_option))
}

#[pyfunction]
#[pyo3(signature = (value, name, *, is_option = false))]
pub fn to_nanos(value: &Bound<PyAny>, name: &str, is_option: bool) -> PyResult<Nanos> {
    duration(value, Input::new(name, is_option))
}
