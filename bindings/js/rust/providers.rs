//! A server's rate headers, and the presets of LLM providers.

use paceline::{Preset, RateHeaders};
use serde::Serialize;
use wasm_bindgen::prelude::*;

use crate::Engine;
use crate::convert::{self, JsResult, millis, nanos, report};
use crate::frame::KeyCode;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Headers<'a> {
    retry_after_ms: Option<f64>,
    wait_ms: Option<f64>,
    quotas: Vec<Quota<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Quota<'a> {
    unit: &'a str,
    limit: Option<f64>,
    remaining: Option<f64>,
    reset_ms: Option<f64>,
    window_ms: Option<f64>,
}

#[derive(Serialize)]
struct Tier {
    provider: &'static str,
    name: &'static str,
    models: &'static str,
    limits: Vec<(&'static str, f64)>,
    source: &'static str,
    date: &'static str,
}

/// `fields` has names and values in turn.
pub fn parse(fields: Vec<String>, options: JsValue, wall: f64) -> JsResult<RateHeaders> {
    let fields: Vec<_> = fields.as_chunks().0.iter().map(|[name, value]| (&**name, &**value)).collect();
    Ok(RateHeaders::parse(&fields, &convert::options(options), nanos(wall))?)
}

#[wasm_bindgen(js_name = parseRateHeaders)]
pub fn parse_rate_headers(fields: Vec<String>, options: JsValue, wall: f64) -> JsResult<JsValue> {
    let headers = parse(fields, options, wall)?;
    let quotas = headers.quotas.iter().map(|quota| Quota {
        unit: &quota.unit,
        limit: quota.limit.map(|limit| limit as f64),
        remaining: quota.remaining.map(|remaining| remaining as f64),
        reset_ms: quota.reset.map(millis),
        window_ms: quota.window.map(millis),
    });
    Ok(report(&Headers {
        retry_after_ms: headers.retry_after.map(millis),
        wait_ms: headers.wait().map(millis),
        quotas: quotas.collect(),
    }))
}

#[wasm_bindgen(js_name = parseRetryAfter)]
pub fn parse_retry_after(text: &str, wall: f64) -> Option<f64> {
    paceline::parse_retry_after(text, nanos(wall)).map(millis)
}

#[wasm_bindgen]
pub fn tiers() -> JsValue {
    let tiers = Preset::ALL.iter().map(|preset| Tier {
        provider: preset.provider,
        name: preset.tier,
        models: preset.models,
        limits: preset.limits.iter().map(|&(unit, limit)| (unit, limit as f64)).collect(),
        source: preset.source,
        date: preset.date,
    });
    report(&tiers.collect::<Vec<_>>())
}

#[wasm_bindgen]
impl Engine {
    #[expect(clippy::too_many_arguments, reason = "numbers cross the boundary fastest as arguments")]
    pub fn sync(
        &mut self,
        limiter: u64,
        member: Option<String>,
        fields: Vec<String>,
        options: JsValue,
        key: KeyCode,
        now: f64,
        wall: f64,
    ) -> JsResult<()> {
        let headers = parse(fields, options, wall)?;
        self.control(limiter, member, key, &mut |core, limiter, key| {
            headers.apply(core, limiter, key, nanos(now))
        })
    }

    pub fn preset(&mut self, provider: &str, tier: Option<String>, options: JsValue) -> JsResult<u64> {
        let preset = Preset::find(provider, tier.as_deref())?;
        Ok(preset.build(&mut self.core, &convert::options(options))?.to_bits())
    }
}
