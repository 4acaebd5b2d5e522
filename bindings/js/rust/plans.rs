//! Plans by number, and overrides. `src/input/plan.ts` gives out the numbers, and bounds how many there are.

use std::cell::UnsafeCell;

use paceline::store::ToJson;
use paceline::{LimiterId, Override, Plan, Value};
use wasm_bindgen::prelude::*;

use crate::Engine;
use crate::convert::{self, JsResult, nanos};
use crate::frame::{self, KeyCode};

/// A plan as one number: its place in the table, or −1 for none.
pub type PlanCode = i32;

/// Plans that are only remembered must not take the last of the memory.
const LEFT_FOR_REQUESTS: usize = 512 * 1024;
/// So many are kept all the same, or a few plans that take turns would be read again at each request.
const FEW_PLANS: usize = 32;

/// A plan fits any engine, so all have one table.
struct Table(UnsafeCell<Vec<Plan>>);

// SAFETY: the module has one thread.
unsafe impl Sync for Table {}

static PLANS: Table = Table(UnsafeCell::new(Vec::new()));

/// A caller lets go of it before it returns to JavaScript.
#[inline(always)]
pub fn plan(code: PlanCode) -> Option<&'static Plan> {
    // SAFETY: only the two exports below change the table, and neither runs during another.
    unsafe { &*PLANS.0.get() }.get(code as usize)
}

/// Gives −1 if memory is short, so that the plans that are kept must be forgotten first.
#[wasm_bindgen(js_name = keepPlan)]
pub fn keep_plan(fields: JsValue) -> JsResult<PlanCode> {
    let plan = Plan::new(&convert::options(fields))?;
    // SAFETY: no export is running that has a plan.
    let plans = unsafe { &mut *PLANS.0.get() };
    if plans.len() >= FEW_PLANS && paceline::require_memory(LEFT_FOR_REQUESTS).is_err() {
        return Ok(-1);
    }
    plans.push(plan);
    Ok(plans.len() as PlanCode - 1)
}

#[wasm_bindgen(js_name = forgetPlans)]
pub fn forget_plans() {
    // SAFETY: as above.
    unsafe { &mut *PLANS.0.get() }.clear();
}

#[wasm_bindgen]
impl Engine {
    #[wasm_bindgen(js_name = setOverride)]
    pub fn set_override(
        &mut self,
        limiter: u64,
        code: PlanCode,
        key: KeyCode,
        expire_after: f64,
        now: f64,
    ) -> JsResult<()> {
        let (plan, expire_after) = (plan(code).cloned().unwrap_or_default(), frame::timeout(expire_after));
        self.control(limiter, None, key, &mut |core, limiter, key| {
            core.set_override(limiter, &plan, key, expire_after, nanos(now))
        })
    }

    #[wasm_bindgen(js_name = clearOverride)]
    pub fn clear_override(&mut self, limiter: u64, key: KeyCode, now: f64) -> JsResult<()> {
        self.control(limiter, None, key, &mut |core, limiter, key| {
            core.clear_override(limiter, key, nanos(now))
        })
    }

    pub fn overrides(&self, limiter: u64, now: f64) -> JsResult<String> {
        Ok(overrides_as_json(&self.core.overrides(LimiterId::from_bits(limiter), nanos(now))?))
    }
}

/// As `src/engine/overrides.ts` reads them.
pub fn overrides_as_json(overrides: &[Override]) -> String {
    let mut out = String::from("[");
    for Override { key, by, plan, expires_in, .. } in overrides {
        out.push_str(if out.len() > 1 { ",[" } else { "[" });
        let left = expires_in.map(|left| left.div_ceil(convert::MILLISECOND));
        out.push_str(&[key.to_json(), by.to_json(), left.to_json()].join(","));
        for (name, value) in plan.options().iter() {
            out.extend([",[", &name.to_json(), ","]);
            match value {
                Value::Text(text) => text.write_json(&mut out),
                Value::Number(digits) => out.push_str(digits),
                _ => out.push_str("null"),
            }
            out.push(']');
        }
        out.push(']');
    }
    out + "]"
}
