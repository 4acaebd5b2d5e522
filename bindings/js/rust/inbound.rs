//! The counter, client keys and response headers.

use paceline::{Budget, HeaderFamilies, Standing};
use wasm_bindgen::prelude::*;

use crate::convert::{self, JsResult, millis_rounded_up, nanos};

#[wasm_bindgen]
pub struct Counter(paceline::Counter);

#[wasm_bindgen]
impl Counter {
    #[wasm_bindgen(constructor)]
    pub fn new(options: JsValue) -> JsResult<Self> {
        Ok(Self(paceline::Counter::new(&convert::options(options))?))
    }

    pub fn seed(&mut self, seed: u64) {
        self.0.seed(seed);
    }

    pub fn hit(&mut self, key: &str, hits: f64, window: f64, now: f64) -> JsResult<f64> {
        Ok(self.0.hit(key, hits as u64, nanos(window), nanos(now))? as f64)
    }

    /// Takes a maximum and a window for each key. Gives the answer's code, its serial, the decisive
    /// budget, and each one's remaining and reset, which is NaN if it never comes.
    pub fn attempt(&mut self, keys: Vec<String>, pairs: &[f64], now: f64) -> JsResult<Vec<f64>> {
        let mut budgets = Vec::new();
        for (key, &[max, window]) in keys.iter().zip(pairs.as_chunks().0) {
            budgets.push(Budget { key, max: max as u64, window: nanos(window) });
        }
        let answer = self.0.attempt(&budgets, nanos(now))?;
        let code = answer.status.reason().map_or(0, |reason| reason as i32 + 1);
        let mut numbers = vec![code.into(), answer.serial as f64, answer.decisive as f64];
        for reading in answer.readings {
            numbers.push(reading.remaining as f64);
            numbers.push(reading.reset.map_or(f64::NAN, millis_rounded_up));
        }
        Ok(numbers)
    }

    pub fn refund(&mut self, key: &str, serial: f64, now: f64) -> JsResult<()> {
        Ok(self.0.refund(key, serial as u64, nanos(now))?)
    }

    pub fn attempts(&self, key: &str, now: f64) -> JsResult<f64> {
        Ok(self.0.attempts(key, nanos(now))? as f64)
    }

    #[wasm_bindgen(js_name = availableIn)]
    pub fn available_in(&self, key: &str, now: f64) -> JsResult<f64> {
        Ok(millis_rounded_up(self.0.available_in(key, nanos(now))?))
    }

    pub fn clear(&mut self, key: &str) -> JsResult<()> {
        Ok(self.0.clear(key)?)
    }
}

#[wasm_bindgen(js_name = ipKey)]
pub fn ip_key(address: &str, options: JsValue) -> JsResult<String> {
    Ok(paceline::ip_key(address, &convert::options(options))?)
}

#[wasm_bindgen]
pub struct ClientKeys(paceline::ClientKeys);

#[wasm_bindgen]
impl ClientKeys {
    #[wasm_bindgen(constructor)]
    pub fn new(options: JsValue) -> JsResult<Self> {
        Ok(Self(paceline::ClientKeys::new(&convert::options(options))?))
    }

    pub fn header(&self) -> Option<String> {
        self.0.header().map(String::from)
    }

    #[wasm_bindgen(js_name = needsPeer)]
    pub fn needs_peer(&self) -> bool {
        self.0.needs_peer()
    }

    pub fn key(&self, peer: &str, forwarded: &str) -> String {
        self.0.key(peer, forwarded)
    }
}

/// Takes a name, and a limit, period, remaining and reset, for each limit; an empty name or a time of NaN
/// is absent. Gives each header's name and value, all on lines of their own.
#[wasm_bindgen(js_name = rateLimitHeaders)]
pub fn rate_limit_headers(
    names: Vec<String>,
    figures: &[f64],
    decisive: usize,
    retry_after: f64,
    legacy: bool,
    ietf: bool,
    wall: f64,
) -> String {
    let time = |millis: f64| (!millis.is_nan()).then(|| nanos(millis));
    let mut limits = Vec::new();
    for (name, &[limit, period, remaining, reset]) in names.iter().zip(figures.as_chunks().0) {
        let standing = Standing::new(limit as u64, remaining as u64).period(time(period)).reset(time(reset));
        limits.push(standing.name((!name.is_empty()).then_some(name)));
    }
    let families = HeaderFamilies::default().legacy(legacy).ietf(ietf);
    let mut lines = String::new();
    for (name, value) in
        paceline::rate_limit_headers(&limits, decisive, time(retry_after), families, nanos(wall))
    {
        for part in [name, "\n", &value, "\n"] {
            lines.push_str(part);
        }
    }
    lines
}
