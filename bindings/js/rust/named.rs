//! The lists of named limiters.

use paceline::GivenLimit;
use wasm_bindgen::prelude::*;

use crate::convert::JsResult;

#[wasm_bindgen]
pub struct NamedList(paceline::NamedList);

#[wasm_bindgen]
impl NamedList {
    /// Takes a name and a key, and a maximum, a window, 1 if it has `by` and the gaps before it, for each limit.
    #[wasm_bindgen(constructor)]
    pub fn new(texts: Vec<String>, numbers: &[f64]) -> JsResult<Self> {
        let mut limits = Vec::new();
        for ([name, key], &[max, window, by, gaps]) in texts.as_chunks().0.iter().zip(numbers.as_chunks().0) {
            let (max, window_ms, gaps) = (max as u64, window as u64, gaps as usize);
            limits.push(GivenLimit { max, window_ms, name, key, has_by: by == 1.0, gaps });
        }
        Ok(Self(paceline::NamedList::new(&limits)?))
    }

    pub fn parse(text: &str) -> Option<Self> {
        paceline::NamedList::parse(text).map(Self)
    }

    #[wasm_bindgen(js_name = directoryName)]
    pub fn directory_name(app: &str, limiter: &str) -> String {
        paceline::NamedList::directory_name(app, limiter)
    }

    #[wasm_bindgen(js_name = directoryMs)]
    pub fn directory_ms() -> f64 {
        paceline::NamedList::DIRECTORY_MS as f64
    }

    pub fn shape(&self) -> String {
        self.0.text(false)
    }

    pub fn records(&self, is_alone: bool) -> Vec<String> {
        self.0.records(is_alone)
    }

    #[wasm_bindgen(js_name = formerSpanMs)]
    pub fn former_span_ms(&self) -> f64 {
        self.0.former_span_ms() as f64
    }

    /// Five texts for each window: its numbers between commas, then its store name, `by`, unit and label.
    pub fn windows(&self, app: &str, limiter: &str, is_alone: bool) -> Vec<String> {
        let mut texts = Vec::new();
        for it in self.0.windows(app, limiter, is_alone) {
            let (is_keyed, is_former) = (u8::from(it.is_keyed), u8::from(it.is_former));
            let numbers =
                format!("{},{},{},{},{is_keyed},{is_former}", it.limit, it.max, it.window_ms, it.part);
            texts.extend([numbers, it.store_name, it.by, it.unit, it.label]);
        }
        texts
    }
}
