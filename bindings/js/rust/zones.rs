//! Time zone offsets, from `src/wasm/zones.ts`.

use std::cell::OnceCell;

use js_sys::Function;
use paceline::Result;
use wasm_bindgen::prelude::*;

use crate::Engine;

thread_local! {
    static LOOKUP: OnceCell<Function> = const { OnceCell::new() };
}

/// The function must not call the module, or write to the frame.
#[wasm_bindgen(js_name = setZoneLookup)]
pub fn set_zone_lookup(lookup: Function) {
    LOOKUP.with(|known| _ = known.set(lookup));
}

pub fn offset(zone: &str, second: i64) -> Option<i32> {
    let (zone, second) = (zone.into(), (second as f64).into());
    let offset = LOOKUP.with(|lookup| lookup.get()?.call2(&JsValue::UNDEFINED, &zone, &second).ok())?;
    offset.as_f64().map(|offset| offset as i32)
}

impl Engine {
    /// Makes a call of the core, and repeats it with the offsets that it asks for.
    pub(crate) fn zoned<T>(&mut self, call: &mut dyn FnMut(&mut paceline::Engine) -> Result<T>) -> Result<T> {
        self.core.with_zones(&mut offset, call)
    }
}
