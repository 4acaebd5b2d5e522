//! Holds the published schema to the core's policies and options. `host-tests/manual` runs a validator on it.

use std::collections::BTreeSet;

use paceline::Engine;
use serde_json::{Value, json};

use crate::rig::with;

fn schema() -> Value {
    serde_json::from_str(include_str!("../../schema/definition.schema.json")).unwrap()
}

/// What the core lists at the end of its refusal.
fn offered(definition: &Value) -> BTreeSet<String> {
    let error = Engine::new().from_definition(&definition.to_string()).unwrap_err();
    let (_, list) = error.message().rsplit_once(": ").unwrap();
    list.split("; got").next().unwrap().split(", ").map(String::from).collect()
}

fn texts(list: &Value) -> BTreeSet<String> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap().into()).collect()
}

/// An object's options by dotted name.
fn options_of(schema: &Value, object: &Value) -> Vec<(String, Value)> {
    let mut options = Vec::new();
    for (name, property) in object["properties"].as_object().unwrap() {
        let property = property["$ref"].as_str().map_or(property, |path| schema.pointer(&path[1..]).unwrap());
        match property.get("properties") {
            Some(_) => options.extend(
                options_of(schema, property).into_iter().map(|(it, to)| (format!("{name}.{it}"), to)),
            ),
            None => options.push((name.clone(), property.clone())),
        }
    }
    options.retain(|(name, _)| !["$schema", "policy", "chain", "provider", "tier"].contains(&&**name));
    options
}

/// Starts of a definition that between them offer all of a policy's options.
fn starts(policy: &str) -> Vec<Value> {
    let start = json!({ "policy": policy });
    match policy {
        "sliding-log" => vec![with(start, "countFrom", "release")],
        "preset" => ["openai", "anthropic"].map(|provider| with(start.clone(), "provider", provider)).into(),
        _ => vec![start],
    }
}

#[test]
fn it_has_every_policy() {
    let policies = texts(&schema()["definitions"]["limiter"]["properties"]["policy"]["enum"]);
    assert_eq!(
        policies,
        &offered(&json!({ "policy": "?" })) | &["preset".into()].into(),
        "run `make schema`"
    );
}

#[test]
fn it_has_every_option_and_choice_with_a_description() {
    let schema = schema();
    let mut objects =
        vec![(vec![json!({ "chain": [{ "policy": "circuit-breaker" }] })], &schema["definitions"]["chain"])];
    for rule in &schema["definitions"]["limiter"]["allOf"].as_array().unwrap()[1..] {
        let object = schema.pointer(&rule["then"]["$ref"].as_str().unwrap()[1..]).unwrap();
        objects.extend(
            texts(&object["properties"]["policy"]["enum"]).iter().map(|policy| (starts(policy), object)),
        );
    }
    assert_eq!(
        objects.len(),
        1 + texts(&schema["definitions"]["limiter"]["properties"]["policy"]["enum"]).len()
    );
    for (starts, object) in objects {
        let options = options_of(&schema, object);
        let known: BTreeSet<_> =
            starts.iter().flat_map(|start| offered(&with(start.clone(), "?", 1))).collect();
        assert_eq!(
            options.iter().map(|(name, _)| name.clone()).collect::<BTreeSet<_>>(),
            known,
            "{}",
            starts[0]
        );
        for (name, option) in options {
            assert!(option["description"].is_string(), "{name}");
            // A dual bucket or a preset passes these on to its buckets.
            if option["enum"].is_array() && object["properties"].get("requests").is_none() {
                let mut choices = offered(&with(starts[0].clone(), &name, "?"));
                choices.remove("custom");
                assert_eq!(texts(&option["enum"]), choices, "{name}");
            }
        }
    }
}
