//! Building limiters, and changing them while they run.

use js_sys::Uint8Array;
use paceline::{Key, LimiterId, Result};
use wasm_bindgen::prelude::*;

use crate::Engine;
use crate::convert::{self, JsResult, nanos};
use crate::frame::{KeyCode, frame};

#[wasm_bindgen]
impl Engine {
    pub fn create(&mut self, kind: &str, options: JsValue) -> JsResult<u64> {
        let (kind, options) = (kind.parse()?, convert::options(options));
        Ok(self.zoned(&mut |core| core.create(kind, options.clone()))?.to_bits())
    }

    #[wasm_bindgen(js_name = fromDefinition)]
    pub fn build_definition(&mut self, json: &str) -> JsResult<u64> {
        Ok(self.zoned(&mut |core| core.from_definition(json))?.to_bits())
    }

    pub fn definition(&self, limiter: u64) -> JsResult<String> {
        Ok(self.core.definition(LimiterId::from_bits(limiter))?)
    }

    pub fn update(&mut self, limiter: u64, json: &str, now: f64) -> JsResult<()> {
        Ok(self.zoned(&mut |core| core.update(LimiterId::from_bits(limiter), json, nanos(now)))?)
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
        let changes = convert::options(changes);
        Ok(self.zoned(&mut |core| core.reconfigure(LimiterId::from_bits(limiter), &changes, nanos(now)))?)
    }

    pub fn pause(
        &mut self,
        limiter: u64,
        member: Option<String>,
        duration: f64,
        key: KeyCode,
        now: f64,
    ) -> JsResult<()> {
        self.control(limiter, member, key, &mut |core, limiter, key| {
            core.pause(limiter, nanos(duration), key, nanos(now))
        })
    }

    pub fn resume(&mut self, limiter: u64, member: Option<String>, key: KeyCode) -> JsResult<()> {
        self.control(limiter, member, key, &mut |core, limiter, key| core.resume(limiter, key))
    }

    /// Returns the permits that it gave.
    pub fn adjust(
        &mut self,
        limiter: u64,
        member: Option<String>,
        delta: f64,
        key: KeyCode,
        now: f64,
    ) -> JsResult<f64> {
        let mut given = 0;
        self.control(limiter, member, key, &mut |core, limiter, key| {
            given = core.adjust(limiter, delta as i64, key, nanos(now))?;
            Ok(())
        })?;
        Ok(given as f64)
    }

    pub fn reset(&mut self, limiter: u64, member: Option<String>, key: KeyCode) -> JsResult<()> {
        self.control(limiter, member, key, &mut |core, limiter, key| core.reset(limiter, key))
    }

    pub fn snapshot(&self, limiter: u64, now: f64, wall: f64) -> JsResult<Uint8Array> {
        Ok(self.core.snapshot(LimiterId::from_bits(limiter), nanos(now), nanos(wall))?.as_slice().into())
    }

    pub fn restore(&mut self, limiter: u64, snapshot: &Uint8Array, now: f64, wall: f64) -> JsResult<()> {
        // A slice would be copied in by the glue, which traps if it does not fit.
        paceline::require_memory(snapshot.length() as usize)?;
        let bytes = snapshot.to_vec();
        Ok(self.zoned(&mut |core| {
            core.restore(LimiterId::from_bits(limiter), &bytes, nanos(now), nanos(wall))
        })?)
    }

    pub fn watch(&mut self, limiter: u64, on: bool, with_keys: bool) -> JsResult<()> {
        self.core.watch(LimiterId::from_bits(limiter), on)?;
        Ok(self.core.watch_keys(LimiterId::from_bits(limiter), with_keys)?)
    }
}

impl Engine {
    /// Makes a control call on a limiter, or on its one `member`.
    pub(crate) fn control(
        &mut self,
        limiter: u64,
        member: Option<String>,
        key: KeyCode,
        call: &mut dyn FnMut(&mut paceline::Engine, LimiterId, Key) -> Result<()>,
    ) -> JsResult<()> {
        let (limiter, member) = (LimiterId::from_bits(limiter), member.as_deref());
        Ok(frame().with_key(key, |key| {
            self.zoned(&mut |core| {
                core.with_member(limiter, member, |core, limiter| call(core, limiter, key))
            })
        })?)
    }
}
