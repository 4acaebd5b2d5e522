//! The shared counter. Operations go out and replies come in as the JSON of `src/shared/store.ts`.

use paceline::store::{CountOperation, Json, ToJson};
use paceline::{CountFallback, StoreError, StoreErrorKind};
use wasm_bindgen::prelude::*;

use crate::convert::{self, JsResult, millis, nanos};

#[wasm_bindgen]
pub struct SharedCounter(paceline::SharedCounter);

#[wasm_bindgen]
impl SharedCounter {
    /// `copy` has the options of its copy in memory.
    #[wasm_bindgen(constructor)]
    pub fn new(options: JsValue, copy: JsValue, shards: u32) -> JsResult<Self> {
        let copy = paceline::Counter::new(&convert::options(copy))?;
        Ok(Self(paceline::SharedCounter::new(&convert::options(options), copy, shards)?))
    }

    pub fn seed(&mut self, seed: u64) {
        self.0.seed(seed);
    }

    pub fn name(&self) -> String {
        self.0.name().into()
    }

    pub fn timeout(&self) -> f64 {
        millis(self.0.timeout())
    }

    #[wasm_bindgen(js_name = timeoutError)]
    pub fn timeout_error(&self) -> String {
        self.0.timeout_error().to_json()
    }

    /// Takes an operation whose key is the caller's. Gives the one to send, and the text of its key.
    pub fn operation(&mut self, asked: &str, key: &str) -> JsResult<String> {
        let operation = self.0.operation(read(asked).action, key)?;
        Ok(["[", &operation.to_json(), ",", &operation.key.text.to_json(), "]"].concat())
    }

    pub fn spare(&mut self, operation: &str, now: f64) -> Option<String> {
        self.0.spare(&read(operation), nanos(now)).map(|error| error.to_json())
    }

    /// Gives an error if that is no reply.
    #[wasm_bindgen(js_name = noteReply)]
    pub fn note_reply(&mut self, operation: &str, reply: &str, now: f64) -> Option<String> {
        let Some(reply) = Json::read(reply, |json| json.count_reply()) else {
            return Some(
                StoreError::new(StoreErrorKind::Unusable, "the store's reply is no CountReply").to_json(),
            );
        };
        self.0.note(&read(operation), Ok(reply), nanos(now));
        None
    }

    #[wasm_bindgen(js_name = noteError)]
    pub fn note_error(&mut self, operation: &str, code: &str, message: &str, now: f64) {
        let error = StoreError::new(StoreErrorKind::from_code(code), message);
        self.0.note(&read(operation), Err(&error), nanos(now));
    }

    /// Gives a reply, or the milliseconds after which to ask again, or nothing if the error is the caller's.
    #[wasm_bindgen(js_name = fallBack)]
    pub fn fall_back(&mut self, operation: &str, code: &str, now: f64) -> JsResult<Option<String>> {
        let error = StoreError::new(StoreErrorKind::from_code(code), "");
        Ok(match self.0.fall_back(&read(operation), &error, nanos(now))? {
            CountFallback::Reply(reply) => Some(reply.to_json()),
            CountFallback::Retry(delay) => Some((millis(delay) as u64).to_json()),
            CountFallback::Fail => None,
        })
    }
}

fn read(operation: &str) -> CountOperation {
    Json::read(operation, |json| json.count_operation(json.get("text")))
        .expect("an operation that was checked")
}
