//! The Redis driver, for `paceline/redis`. Operations and results cross as JSON.

use js_sys::Array;
use paceline::store::redis::{self, Driver, RedisOptions};
use paceline::store::{Json, SharedDefinition, StoreReply, ToJson};
use paceline::{Error, ErrorKind, StoreError, StoreErrorKind};
use wasm_bindgen::prelude::*;

use crate::convert::{JsResult, millis, nanos};
use crate::sharing::StoreCall;

#[wasm_bindgen]
pub struct RedisDriver {
    core: Driver,
    /// By the numbers that JavaScript gave them.
    definitions: Vec<SharedDefinition>,
    /// That of the operation that `nextResult` last named.
    result: Option<Result<StoreReply, StoreError>>,
}

#[wasm_bindgen]
impl RedisDriver {
    #[wasm_bindgen(constructor)]
    pub fn new(prefix: Option<String>, shards: Option<u32>, is_cluster: bool) -> JsResult<Self> {
        let core = Driver::new(&RedisOptions { prefix, shards, is_cluster }, 0)?;
        Ok(Self { core, definitions: Vec::new(), result: None })
    }

    pub fn seed(&mut self, seed: u64) {
        self.core.reseed(seed);
    }

    #[wasm_bindgen(js_name = setTestTime)]
    pub fn set_test_time(&mut self, time: f64) {
        self.core.set_test_time(nanos(time));
    }

    pub fn shards(&self) -> u32 {
        self.core.shards()
    }

    /// Checks a definition and keeps it under a number. Those with that number or above are forgotten.
    pub fn define(&mut self, number: usize, definition: &str) -> JsResult<()> {
        let definition = Json::read(definition, |json| json.definition()).ok_or_else(malformed)?;
        redis::check(&definition)?;
        self.definitions.truncate(number);
        self.definitions.push(definition);
        Ok(())
    }

    /// `call` is the operation and its keys' texts. Returns whether a command is full.
    pub fn run(&mut self, id: u32, definition: usize, call: &str) -> JsResult<bool> {
        let operation = Json::read(call, |call| call.at(0).operation(call.at(1)));
        let (definition, operation) =
            self.definitions.get(definition).zip(operation).ok_or_else(malformed)?;
        self.core.run(id.into(), definition, operation);
        Ok(self.core.has_full_command())
    }

    /// The same for a call of the core's own client.
    #[wasm_bindgen(js_name = runCall)]
    pub fn run_call(&mut self, id: u32, call: &StoreCall) -> bool {
        self.core.run(id.into(), &call.0.definition, call.0.operation.clone());
        self.core.has_full_command()
    }

    #[wasm_bindgen(js_name = hasCommand)]
    pub fn has_command(&self) -> bool {
        self.core.has_command()
    }

    /// Its id, delay, keys and arguments.
    #[wasm_bindgen(js_name = nextCommand)]
    pub fn next_command(&mut self, now: f64) -> Option<Array> {
        let command = self.core.next_command(nanos(now))?;
        let lists = vec![command.keys, command.args].to_json();
        Some(Array::of3(&(command.id as f64).into(), &millis(command.delay).into(), &lists.into()))
    }

    pub fn reply(&mut self, command: f64, text: &str, now: f64) {
        self.core.reply(command as u64, Ok(text), nanos(now));
    }

    /// A `code` is that of an error that the client has classified.
    pub fn fail(&mut self, command: f64, message: &str, code: &str, now: f64) {
        match StoreErrorKind::from_code(code) {
            StoreErrorKind::Failed => self.core.reply(command as u64, Err(message), nanos(now)),
            kind => self.core.fail(command as u64, StoreError::new(kind, message)),
        }
    }

    /// The id of the next operation that has ended, or −1.
    #[wasm_bindgen(js_name = nextResult)]
    pub fn next_result(&mut self) -> i32 {
        let (id, result) = self.core.next_result().unzip();
        self.result = result;
        id.map_or(-1, |id| id as i32)
    }

    /// Its reply or its error, as JSON.
    pub fn result(&self) -> String {
        match &self.result {
            Some(Ok(reply)) => reply.to_json(),
            Some(Err(error)) => error.to_json(),
            None => String::new(),
        }
    }
}

impl RedisDriver {
    pub fn take_reply(&mut self) -> Option<Result<StoreReply, StoreError>> {
        self.result.take()
    }
}

fn malformed() -> Error {
    Error::new(ErrorKind::InvalidRequest, "the store was given a definition or an operation of another shape")
}
