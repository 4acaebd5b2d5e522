//! JavaScript's milliseconds, options and errors, to and from the core's.

use paceline::{ErrorKind, Nanos, Need, Options, Value};
use serde::Serialize;
use wasm_bindgen::prelude::*;

pub const MILLISECOND: u64 = 1_000_000;

pub type JsResult<T> = Result<T, Thrown>;

/// A core error on its way to being thrown.
pub struct Thrown(paceline::Error);

impl From<paceline::Error> for Thrown {
    fn from(error: paceline::Error) -> Self {
        Self(error)
    }
}

impl From<Thrown> for JsValue {
    fn from(Thrown(error): Thrown) -> Self {
        if let Some(need) = error.need() {
            // JavaScript catches this, so it can do without the cost of an error's stack trace.
            return match need {
                Need::Key { table } => js_sys::Array::of1(&tag(table.to_bits()).into()),
                Need::Partition { table, key } => {
                    js_sys::Array::of2(&tag(table.to_bits()).into(), &key.into())
                }
            }
            .into();
        }
        let thrown: JsValue = match error.kind() {
            ErrorKind::InvalidOption | ErrorKind::InvalidRequest => {
                js_sys::TypeError::new(error.message()).into()
            }
            _ => js_sys::Error::new(error.message()).into(),
        };
        _ = js_sys::Reflect::set(&thrown, &"code".into(), &error.kind().as_str().into());
        thrown
    }
}

/// An id as a number, which is cheaper to pass and to look up than a bigint. It repeats only after its index
/// has been reused two million times, and never while the earlier id lives.
pub fn tag(id: u64) -> f64 {
    (id & ((1 << 53) - 1)) as i64 as f64
}

/// Scales the whole milliseconds apart from the fraction: as a double, the epoch in nanoseconds is inexact.
#[inline(always)]
pub fn plain_nanos(millis: f64) -> Option<Nanos> {
    if !(0.0..1.8e13).contains(&millis) {
        return None;
    }
    let whole = millis.floor();
    Some(nearest(whole) * MILLISECOND + nearest((millis - whole) * 1e6))
}

/// Saturates, and takes NaN for 0.
pub fn nanos(millis: f64) -> Nanos {
    plain_nanos(millis).unwrap_or(if millis > 0.0 { Nanos::MAX } else { 0 })
}

/// Rounds a number from 0 to 2^52. A cast would check its range again, with several branches.
#[inline(always)]
fn nearest(number: f64) -> u64 {
    (number + (1u64 << 52) as f64).to_bits() & ((1 << 52) - 1)
}

#[inline]
pub fn millis(nanos: Nanos) -> f64 {
    (nanos / MILLISECOND) as i64 as f64 + f64::from((nanos % MILLISECOND) as i32) / 1e6
}

#[inline(always)]
pub fn millis_rounded_up(nanos: Nanos) -> f64 {
    if nanos == 0 { 0.0 } else { ((nanos - 1) / MILLISECOND + 1) as i64 as f64 }
}

/// Reads `[name, type, text]` triples, where the type is what `typeof` gave. Through
/// serde, this would link in the formatting of floats, a twentieth of the module.
pub fn options(triples: JsValue) -> Options {
    let triples: js_sys::Array = triples.unchecked_into();
    let mut options = Options::new();
    for triple in triples.iter() {
        let [name, kind, text] = [0, 1, 2].map(|at| text_at(&triple, at));
        let value = match &*kind {
            "string" => Value::Text(text),
            "boolean" => Value::Flag(text == "true"),
            _ => Value::Number(text),
        };
        options.set(&name, value);
    }
    options
}

fn text_at(list: &JsValue, at: u32) -> String {
    list.unchecked_ref::<js_sys::Array>().get(at).as_string().unwrap_or_default()
}

pub fn report(report: &impl Serialize) -> JsValue {
    serde_wasm_bindgen::to_value(report).unwrap_or_default()
}

/// The milliseconds in a duration. `subject` starts an error's message.
#[wasm_bindgen(js_name = readDuration)]
pub fn read_duration(subject: &str, text: &str) -> JsResult<f64> {
    Ok(millis(paceline::read_duration(subject, text)?))
}

/// The number in an option's text, or `undefined` if it is none.
#[wasm_bindgen(js_name = readNumber)]
pub fn read_number(subject: &str, text: &str) -> JsResult<Option<f64>> {
    Ok(paceline::read_number(subject, text)?)
}
