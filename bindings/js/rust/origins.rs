//! What a response means, and which calls it holds.

use paceline::{Destination, LimiterId, RateHeaders};
use serde::Serialize;
use wasm_bindgen::prelude::*;

use crate::Engine;
use crate::convert::{JsResult, millis, nanos, report};
use crate::providers::parse;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Verdict {
    outcome: &'static str,
    repeat: &'static str,
    wait_ms: f64,
    is_cached: bool,
}

fn verdict_of(headers: &RateHeaders) -> Option<Verdict> {
    headers.verdict.map(|verdict| Verdict {
        outcome: verdict.outcome.as_str(),
        repeat: verdict.repeat.as_str(),
        wait_ms: millis(headers.wait().unwrap_or(0)),
        is_cached: headers.is_cached,
    })
}

/// The options must have the status.
#[wasm_bindgen]
pub fn judge(fields: Vec<String>, options: JsValue, wall: f64) -> JsResult<JsValue> {
    Ok(report(&verdict_of(&parse(fields, options, wall)?)))
}

#[wasm_bindgen(js_name = needsBody)]
pub fn needs_body(status: u16) -> bool {
    paceline::ResponseVerdict::needs_body(status)
}

#[wasm_bindgen(js_name = isIdempotent)]
pub fn is_idempotent(method: &str, idempotency_key: &str) -> bool {
    paceline::is_idempotent(method, idempotency_key)
}

fn texts(list: &[String]) -> Vec<&str> {
    list.iter().map(String::as_str).collect()
}

/// A call is its origin, its path and then the parts of its key.
fn destination<'a>(call: &'a [&'a str]) -> Destination<'a> {
    match call {
        [origin, path, key @ ..] => Destination { origin, path, key },
        _ => Destination { origin: "", path: "", key: &[] },
    }
}

#[wasm_bindgen]
pub struct Origins(paceline::Origins);

#[wasm_bindgen]
impl Origins {
    #[wasm_bindgen(constructor)]
    pub fn new(seed: f64) -> Self {
        Self(paceline::Origins::new(seed.to_bits()))
    }

    /// Gives the part of the key, the origin key and the pause of each restriction that is taken back.
    pub fn enter(&mut self, call: Vec<String>, now: f64) -> JsValue {
        let taken = self.0.enter(destination(&texts(&call)), nanos(now)).into_iter();
        report(&taken.map(|it| (it.part as f64, it.origin_key, millis(it.pause))).collect::<Vec<_>>())
    }

    /// Gives the verdict, the parts of the key that the response restricts, and the origin keys that it does.
    pub fn hear(
        &mut self,
        call: Vec<String>,
        fields: Vec<String>,
        options: JsValue,
        now: f64,
        wall: f64,
    ) -> JsResult<JsValue> {
        let headers = parse(fields, options, wall)?;
        let (parts, origin_keys) = self.0.hear(destination(&texts(&call)), &headers, nanos(now));
        Ok(report(&(
            verdict_of(&headers),
            parts.into_iter().map(|part| part as f64).collect::<Vec<_>>(),
            origin_keys,
        )))
    }

    pub fn attempt(&self, call: Vec<String>, now: f64) -> u32 {
        self.0.attempt(destination(&texts(&call)), nanos(now))
    }

    #[wasm_bindgen(js_name = heldKeys)]
    pub fn held_keys(&self, call: Vec<String>, now: f64) -> JsValue {
        let (origin_keys, pauses) = self.0.held_keys(destination(&texts(&call)), nanos(now));
        report(&(origin_keys, f64::from(pauses)))
    }
}

#[wasm_bindgen]
impl Engine {
    /// The units and amounts of a call to this path, if the limiter's members stand for GitHub's quotas.
    #[wasm_bindgen(js_name = resourceCost)]
    pub fn resource_cost(&self, limiter: u64, is_github: bool, path: &str) -> JsValue {
        let cost = paceline::resource_cost(&self.core, LimiterId::from_bits(limiter), is_github, path);
        report(&cost.map(|cost| cost.into_iter().map(|(unit, cost)| (unit, cost as f64)).collect::<Vec<_>>()))
    }

    #[wasm_bindgen(js_name = originLimiter)]
    pub fn origin_limiter(&mut self) -> JsResult<u64> {
        Ok(paceline::Origins::build_origin_limiter(&mut self.core)?.to_bits())
    }
}
