//! The core's table of rows, for `paceline/cloudflare` and `paceline/sqlite`. Errors are thrown as JSON.

use js_sys::{Array, Uint8Array};
use paceline::store::table::sqlite::{Next, Session, Value, error_of};
use paceline::store::table::{Call, OldRow, OldState, PAGE_ROWS, Read, Row, Write};
use paceline::store::{Json, SharedDefinition, StoreKey, ToJson};
use paceline::{StoreError, StoreErrorKind};
use wasm_bindgen::prelude::*;

use crate::convert::{millis, nanos};

#[wasm_bindgen]
pub struct TableCall(Call);

#[wasm_bindgen]
impl TableCall {
    /// Reads `{ limits, operation }`. Keys are kept as they are given, or else as digests.
    #[wasm_bindgen(constructor)]
    pub fn new(name: String, json: &str, is_readable: bool) -> Result<Self, String> {
        let stored = |key: &mut StoreKey| *key = StoreKey::new(&key.stored, is_readable);
        let call = Json::read(json, |json| {
            let no_texts = json.get("");
            let mut operation = json.get("operation").operation(no_texts)?;
            operation.keys.iter_mut().flatten().for_each(stored);
            let limits = json.get("limits").list(Json::limit)?;
            Some(Call::limiter(&SharedDefinition { name, limits }, operation))
        });
        let problem = "the definition or the operation is not one that a store takes";
        call.map(Self).ok_or_else(|| StoreError::new(StoreErrorKind::Unusable, problem).to_json())
    }

    /// Each row is `[id, state, expires]`.
    pub fn carry(key: &str, is_readable: bool, rows: &Array, drops_unreadable: bool) -> Self {
        let row = |columns: Vec<Value>| {
            let (id, state, expires) = match <[Value; 3]>::try_from(columns) {
                Ok([Value::Text(id), state, Value::Integer(expires)]) => (id, state, expires),
                _ => (String::new(), Value::Blob(Vec::new()), 0),
            };
            let state = match state {
                Value::Blob(bytes) => OldState::Record(bytes),
                Value::Integer(count @ 0..) => OldState::Count(count as u64),
                _ => OldState::Null,
            };
            OldRow { id, state, expires_ms: expires.max(0) as u64 }
        };
        let rows = values(rows).into_iter().map(row).collect();
        Self(Call::carry("", StoreKey::new(key, is_readable), rows, drops_unreadable))
    }

    /// Whether a key is a digest, whose text is unknown.
    #[wasm_bindgen(js_name = isDigest)]
    pub fn is_digest(key: &str) -> bool {
        StoreKey::new(key, true).version_1().is_none()
    }

    /// Each is `[id]` or `[after, before, rows]`.
    pub fn reads(&self) -> Array {
        let reads = Array::new();
        for read in self.0.reads() {
            reads.push(&match read {
                Read::Row(id) => list(vec![Value::Text(id)]),
                Read::Page { after, before } => {
                    list(vec![Value::Text(after), Value::Text(before), Value::Integer(PAGE_ROWS as i64)])
                }
            });
        }
        reads
    }

    /// Takes rows as `[id, state]`. Adds `[id, state, expires]` or `[id]` to `writes`, and gives the reply's JSON.
    pub fn step(&mut self, rows: &Array, now: f64, writes: &Array) -> Result<Option<String>, String> {
        let rows: Vec<Row> = values(rows).into_iter().filter_map(Value::row).collect();
        let outcome = self.0.step(&rows, nanos(now)).map_err(|error| error.to_json())?;
        for write in outcome.writes {
            writes.push(&match write {
                Write::Put { id, state, expires_ms } => {
                    list(vec![Value::Text(id), Value::Blob(state), Value::Integer(expires_ms as i64)])
                }
                Write::Delete { id } => list(vec![Value::Text(id)]),
            });
        }
        Ok(outcome.reply.map(|reply| reply.to_json()))
    }

    #[wasm_bindgen(js_name = wasKnown)]
    pub fn was_known(&self) -> bool {
        self.0.was_known()
    }
}

/// Each step gives `[sql, ...parameters]`, the milliseconds to sleep, or the JSON of all the replies and errors.
#[wasm_bindgen]
#[derive(Default)]
pub struct SqliteSession {
    core: Session,
    calls: Vec<Call>,
}

#[wasm_bindgen]
impl SqliteSession {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    #[wasm_bindgen(js_name = errorOf)]
    pub fn error_of(code: i32, message: &str) -> String {
        error_of(code, message).to_json()
    }

    pub fn add(&mut self, call: TableCall) {
        self.calls.push(call.0);
    }

    /// Starts on the calls that were added.
    pub fn start(&mut self) -> JsValue {
        step(self.core.start(core::mem::take(&mut self.calls)))
    }

    pub fn resume(&mut self, rows: &Array, now: f64) -> JsValue {
        step(self.core.resume(values(rows), nanos(now)))
    }

    pub fn fail(&mut self, code: i32, message: &str) -> JsValue {
        step(self.core.fail(code, message))
    }
}

fn step(next: Next) -> JsValue {
    match next {
        Next::Run(mut statement) => {
            statement.parameters.insert(0, Value::Text(statement.sql.into()));
            list(statement.parameters)
        }
        Next::Sleep(time) => millis(time).into(),
        Next::Done(results) => {
            let mut json = String::from("[");
            for (at, result) in results.iter().enumerate() {
                json.push_str(if at == 0 { "" } else { "," });
                match result {
                    Ok(reply) => reply.write_json(&mut json),
                    Err(error) => error.write_json(&mut json),
                }
            }
            (json + "]").into()
        }
    }
}

fn list(values: Vec<Value>) -> JsValue {
    let list = Array::new();
    for value in values {
        list.push(&match value {
            Value::Null => JsValue::NULL,
            Value::Integer(number) => (number as f64).into(),
            Value::Text(text) => text.into(),
            Value::Blob(bytes) => Uint8Array::from(&bytes[..]).into(),
        });
    }
    list.into()
}

/// Any object among the columns is a `Uint8Array`.
fn values(rows: &Array) -> Vec<Vec<Value>> {
    let value = |column: JsValue| match (column.as_f64(), column.as_string()) {
        (Some(number), _) => Value::Integer(number as i64),
        (_, Some(text)) => Value::Text(text),
        _ if column.is_object() => Value::Blob(column.unchecked_ref::<Uint8Array>().to_vec()),
        _ => Value::Null,
    };
    rows.iter().map(|row| row.unchecked_ref::<Array>().iter().map(value).collect()).collect()
}
