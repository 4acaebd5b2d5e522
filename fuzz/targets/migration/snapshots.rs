//! A snapshot is refused and changes nothing, or leaves a limiter that answers and can be saved again.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use paceline::{Cost, Engine, ErrorKind, Key, MAX_TIME, Request};
use paceline_fuzz::{Count, Edit, Span, Tier, User, damaged, zoned};
use serde_json::{Value, json};

use crate::from_hex;

const FIXTURES: [&str; 2] = [
    include_str!("../../../host-tests/scenarios/fixtures/snapshots-v1.json"),
    include_str!("../../../host-tests/scenarios/fixtures/snapshots-v2.json"),
];
const SCENARIOS: &str = include_str!("../../../host-tests/scenarios/snapshots.json");

#[derive(Arbitrary, Debug)]
pub struct Input {
    fixture: u8,
    edits: Vec<Edit>,
    after: Vec<Use>,
}

#[derive(Arbitrary, Debug)]
struct Use {
    gap: Option<Span>,
    user: User,
    cost: Count,
    tier: Option<Tier>,
    real: Option<Count>,
}

struct Fixture {
    bytes: Vec<u8>,
    definition: String,
    taken_at: u64,
}

/// Each snapshot, with the limiter of the scenario that took it.
static ALL: LazyLock<Vec<Fixture>> = LazyLock::new(|| {
    let scenarios: Vec<Value> = serde_json::from_str(SCENARIOS).unwrap();
    let fixture = |(name, hex): (String, String)| {
        let takes_it = |it: &&Value| it["steps"].as_array().unwrap().iter().any(|step| step["as"] == *name);
        let scenario = scenarios.iter().find(takes_it).unwrap();
        let limiters = scenario["limiters"].as_array().unwrap();
        Fixture {
            bytes: from_hex(&hex),
            definition: definition_of(limiters.last().unwrap(), limiters).to_string(),
            taken_at: scenario["clock"]["start"].as_u64().unwrap_or(0) * 1_000_000,
        }
    };
    let snapshots = |json| serde_json::from_str::<BTreeMap<String, String>>(json).unwrap();
    FIXTURES.into_iter().flat_map(snapshots).map(fixture).collect()
});

fn definition_of(limiter: &Value, all: &[Value]) -> Value {
    let mut definition = limiter.get("options").cloned().unwrap_or(json!({}));
    let member = |id: &Value| definition_of(all.iter().find(|it| it["id"] == *id).unwrap(), all);
    match limiter["members"].as_array() {
        Some(members) => definition["chain"] = members.iter().map(member).collect(),
        None => definition["policy"] = limiter["policy"].clone(),
    }
    definition
}

pub fn run(input: Input) {
    let Fixture { bytes, definition, taken_at } = &ALL[usize::from(input.fixture) % ALL.len()];
    let (engine, mut now) = (&mut Engine::new(), *taken_at);
    let limiter = engine.from_definition(definition).unwrap();
    let (before, bytes) = (engine.snapshot(limiter, now, now).unwrap(), damaged(bytes, &input.edits));
    if let Err(error) = zoned(engine, |engine| engine.restore(limiter, &bytes, now, now)) {
        assert!(!input.edits.is_empty(), "{error}");
        assert!(matches!(error.kind(), ErrorKind::InvalidSnapshot), "{error}");
        return assert_eq!(engine.snapshot(limiter, now, now).unwrap(), before);
    }
    for Use { gap, user, cost, tier, real } in input.after {
        now = (now + gap.map_or(0, Span::get)).min(MAX_TIME);
        let key = if definition.contains("\"by\"") { Key::One(user.key()) } else { Key::None };
        let plan = tier.map(Tier::plan);
        let mut request = Request::new().cost(cost.get());
        (request.key, request.plan) = (key, plan.as_ref());
        // A policy may have no use for a plan, and a damaged override may name a zone that does not exist.
        let Ok(peeked) = zoned(engine, |engine| engine.peek(limiter, &request, now)) else { continue };
        let mut lease = zoned(engine, |engine| engine.attempt(limiter, &request, now)).unwrap();
        assert_eq!(peeked.is_granted(), lease.is_granted());
        real.into_iter().for_each(|real| _ = lease.settle(engine, Cost::Permits(real.get()), now));
    }
    engine.overrides(limiter, now).unwrap();
    let saved = engine.snapshot(limiter, now, now).unwrap();
    zoned(engine, |engine| engine.restore(limiter, &saved, now, now)).expect("its own snapshot");
}
