//! Keyword arguments as the core's options. It is the core that knows their names, and checks them.

use std::time::Duration;

use paceline::{Options, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDelta, PyString};

use crate::errors::Input;
use crate::{values, zones};

const MAX_OPTIONS: usize = 64;
/// The options that are dicts. An empty one has no names for the core to check.
const GROUPS: [&str; 5] = ["queue", "keys", "backoff", "budget", "batch"];

/// A nested dict gives dotted names, and `None` leaves an option out.
pub fn read(given: &Bound<PyAny>) -> PyResult<Options> {
    let mut options = Options::new();
    for (name, value) in
        values::items(given, Input::Argument("the options"), MAX_OPTIONS)?.unwrap_or_default()
    {
        let name = values::printed(&name)?;
        let (input, is_group) = (Input::Option(&name), GROUPS.contains(&&*name));
        match values::items(&value, input, MAX_OPTIONS)? {
            None => add(&mut options, &name, &value, input)?,
            Some(nested) if !is_group && nested.iter().all(|(_, value)| value.is_none()) => {
                add(&mut options, &name, &value, input)?
            }
            Some(nested) => {
                for (inner, value) in nested {
                    let name = format!("{name}.{}", values::printed(&inner)?);
                    add(&mut options, &name, &value, Input::Option(&name))?;
                }
            }
        }
    }
    Ok(options)
}

pub fn add(options: &mut Options, name: &str, given: &Bound<PyAny>, input: Input) -> PyResult<()> {
    let value = if given.is_none() {
        return Ok(());
    } else if let Ok(flag) = given.cast::<PyBool>() {
        Value::Flag(flag.is_true())
    } else if let Ok(string) = given.cast::<PyString>() {
        Value::Text(values::text(string)?.to_string())
    } else if values::is_number(given)? {
        Value::NumberOrSeconds(values::printed(given)?.to_string())
    } else if given.is_instance_of::<PyDelta>() {
        Duration::from_nanos(values::duration(given, input)?).into()
    } else if let Some(zone) = zones::name_of(given)? {
        Value::Text(zone)
    } else {
        return Err(input.must_be("a number, text, a timedelta, a ZoneInfo with a key, or a bool", given));
    };
    options.set(name, value);
    Ok(())
}
