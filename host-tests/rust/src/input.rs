//! Options and requests, from their JavaScript spelling.

use paceline::{Cost, Key, Nanos, Options, Plan, Request, Result};
use serde_json::{Value, json};

use crate::clock::MILLISECOND;

/// An absent list is empty.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn fields(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

pub fn options(value: &Value) -> Options {
    fn add(options: Options, name: &str, value: &Value) -> Options {
        match value {
            Value::Bool(flag) => options.with(name, *flag),
            Value::String(text) => options.with(name, text.as_str()),
            Value::Number(number) => options.with(name, paceline::Value::Number(number.to_string())),
            _ => fields(value)
                .fold(options, |options, (field, value)| add(options, &format!("{name}.{field}"), value)),
        }
    }
    fields(value).fold(Options::new(), |options, (name, value)| add(options, name, value))
}

/// A definition that is given as text stays as it is.
pub fn json(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub fn plan(value: &Value) -> Result<Plan> {
    Plan::new(&options(value))
}

pub fn duration(value: &Value) -> Option<Nanos> {
    value.as_u64().map(|millis| millis * MILLISECOND).or_else(|| paceline::parse_duration(value.as_str()?))
}

/// A request that owns its text, so that a future can keep it.
pub struct OwnedRequest {
    value: Value,
}

impl OwnedRequest {
    /// The request of a step's `index`th repetition.
    pub fn of(step: &Value, index: u64) -> Self {
        let mut value = match &step["request"] {
            // A control call's key and a settlement's cost are spelt as a request's are.
            Value::Null if step["do"] == "settle" => json!({ "cost": step["with"] }),
            Value::Null => json!({ "key": step["key"] }),
            Value::Number(cost) => json!({ "cost": cost }),
            request => request.clone(),
        };
        if let Some(Value::String(key)) = value.get_mut("key") {
            *key = key.replace("{i}", &index.to_string());
            let padding = (step["padKeyTo"].as_u64().unwrap_or(0) as usize).saturating_sub(key.len());
            key.insert_str(0, &"x".repeat(padding));
        }
        Self { value }
    }

    pub fn lists(&self) -> Result<Lists<'_>> {
        Ok(Lists {
            plan: self.value.get("plan").map(plan).transpose()?,
            value: &self.value,
            units: fields(&self.value["cost"]).map(|(unit, cost)| (unit, cost.as_u64().unwrap())).collect(),
            keys: fields(&self.value["key"]).map(|(by, key)| (by, text(key))).collect(),
        })
    }
}

/// What a [`Request`] borrows.
pub struct Lists<'a> {
    value: &'a Value,
    plan: Option<Plan>,
    units: Vec<(&'a str, u64)>,
    keys: Vec<(&'a str, &'a str)>,
}

impl Lists<'_> {
    pub fn request(&self) -> Request<'_> {
        let mut request = Request::new().priority(self.value["priority"].as_i64().unwrap_or(0) as i32);
        request.timeout = duration(&self.value["timeout"]);
        request.plan = self.plan.as_ref();
        request.cost = match &self.value["cost"] {
            Value::Null => Cost::Permits(1),
            Value::Object(_) => Cost::Units(&self.units),
            permits => Cost::Permits(permits.as_u64().unwrap()),
        };
        request.key = match &self.value["key"] {
            Value::Null => Key::None,
            Value::String(key) => Key::One(key),
            _ => Key::Named(&self.keys),
        };
        request
    }
}

/// A snapshot's bytes, after the step's `setByte` and `cutTo`.
pub fn damaged(snapshot: &str, step: &Value) -> Vec<u8> {
    let mut bytes = hex::decode(snapshot).unwrap();
    if let [at, value] = list(&step["setByte"]) {
        bytes[at.as_u64().unwrap() as usize] = value.as_u64().unwrap() as u8;
    }
    bytes.truncate(step["cutTo"].as_u64().map_or(usize::MAX, |length| length as usize));
    bytes
}
