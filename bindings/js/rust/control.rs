//! Building limiters, and changing them while they run.

use js_sys::Uint8Array;
use paceline::{Error, LimiterId};
use wasm_bindgen::prelude::*;

use crate::Engine;
use crate::convert::{self, JsResult, nanos};
use crate::frame::{KeyCode, frame};

#[wasm_bindgen]
impl Engine {
    pub fn create(&mut self, kind: &str, options: JsValue) -> JsResult<u64> {
        Ok(self.core.create(kind.parse()?, convert::options(options))?.to_bits())
    }

    pub fn chain(&mut self, members: &[u64], options: JsValue) -> JsResult<u64> {
        let members: Vec<LimiterId> = members.iter().copied().map(LimiterId::from_bits).collect();
        Ok(self.core.chain(&members, convert::options(options))?.to_bits())
    }

    pub fn member(&mut self, limiter: u64, name: &str) -> JsResult<Option<u64>> {
        Ok(self.core.member(LimiterId::from_bits(limiter), name)?.map(LimiterId::to_bits))
    }

    pub fn close(&mut self, limiter: u64, now: f64) {
        self.core.close(LimiterId::from_bits(limiter), nanos(now));
    }

    pub fn replenish(&mut self, limiter: u64, now: f64) -> JsResult<bool> {
        Ok(self.core.replenish(LimiterId::from_bits(limiter), nanos(now))?)
    }

    pub fn reconfigure(&mut self, limiter: u64, changes: JsValue, now: f64) -> JsResult<()> {
        Ok(self.core.reconfigure(LimiterId::from_bits(limiter), &convert::options(changes), nanos(now))?)
    }

    pub fn pause(&mut self, limiter: u64, duration: f64, key: KeyCode, now: f64) -> JsResult<()> {
        Ok(frame().with_key(key, |key| {
            self.core.pause(LimiterId::from_bits(limiter), nanos(duration), key, nanos(now))
        })?)
    }

    pub fn resume(&mut self, limiter: u64, key: KeyCode) -> JsResult<()> {
        Ok(frame().with_key(key, |key| self.core.resume(LimiterId::from_bits(limiter), key))?)
    }

    pub fn adjust(&mut self, limiter: u64, delta: f64, key: KeyCode, now: f64) -> JsResult<()> {
        Ok(frame().with_key(key, |key| {
            self.core.adjust(LimiterId::from_bits(limiter), delta as i64, key, nanos(now))
        })?)
    }

    pub fn reset(&mut self, limiter: u64, key: KeyCode) -> JsResult<()> {
        Ok(frame().with_key(key, |key| self.core.reset(LimiterId::from_bits(limiter), key))?)
    }

    pub fn snapshot(&self, limiter: u64, now: f64, wall: f64) -> JsResult<Uint8Array> {
        Ok(self.core.snapshot(LimiterId::from_bits(limiter), nanos(now), nanos(wall))?.as_slice().into())
    }

    pub fn restore(&mut self, limiter: u64, snapshot: &Uint8Array, now: f64, wall: f64) -> JsResult<()> {
        // A slice would be copied in by the glue, which traps if it does not fit.
        let (mut bytes, length) = (Vec::new(), snapshot.length() as usize);
        bytes.try_reserve_exact(length).map_err(Error::from)?;
        bytes.resize(length, 0);
        snapshot.copy_to(&mut bytes);
        Ok(self.core.restore(LimiterId::from_bits(limiter), &bytes, nanos(now), nanos(wall))?)
    }

    pub fn watch(&mut self, limiter: u64, on: bool) -> JsResult<()> {
        Ok(self.core.watch(LimiterId::from_bits(limiter), on)?)
    }
}
