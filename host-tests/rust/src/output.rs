//! Results in their JavaScript spelling, and comparing them.

use std::time::Duration;

use paceline::native::Lease;
use paceline::{Reading, Reason, Status};
use serde_json::{Value, json};

use crate::clock::MILLISECOND;

pub fn spell(lease: &Lease) -> Value {
    let mut spelt = spell_reading((lease.name(), lease.reading()));
    spelt["status"] = json!(match lease.status() {
        Status::Granted => "granted",
        Status::Denied(_) => "denied",
        Status::Abandoned(_) => "abandoned",
    });
    spelt["reason"] = json!(lease.reason().map(Reason::as_str));
    spelt["retryAfterMs"] = json!(lease.retry_after().map(millis));
    spelt["waitedMs"] = json!(millis(lease.waited()));
    spelt["lagMs"] = json!(millis(lease.lag()));
    spelt["limits"] = lease.readings().map(spell_reading).collect();
    spelt
}

fn spell_reading((name, Reading { limit, remaining, reset, .. }): (Option<&str>, Reading)) -> Value {
    let reset = reset.map(Duration::from_nanos).map(millis);
    json!({ "name": name, "limit": limit, "remaining": remaining, "resetMs": reset })
}

fn millis(duration: Duration) -> u64 {
    (duration.as_nanos() as u64).div_ceil(MILLISECOND)
}

pub fn sorted(mut texts: Vec<String>) -> Value {
    texts.sort();
    texts.into()
}

pub fn matches(actual: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(fields) => fields.iter().all(|(field, value)| matches(&actual[field], value)),
        Value::Array(items) => actual.as_array().is_some_and(|actual| {
            actual.len() == items.len() && actual.iter().zip(items).all(|(a, b)| matches(a, b))
        }),
        _ => actual == expected,
    }
}
