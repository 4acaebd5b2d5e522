//! A Durable Object's rows are refused by name, or give a limiter that answers. A reset of the name mends them.

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use paceline::store::table::{Call, MemoryTable, OldRow, OldState, Reply};
use paceline::store::{Action, Json, Operation, SharedDefinition, StoreKey, StoreReply, ToJson};
use paceline::{MAX_PERIOD, MAX_TIME, StoreError, StoreErrorKind};
use paceline_fuzz::{Act, Edit, Span, damaged};
use serde_json::Value;

use crate::from_hex;

const VERSION_1: &str = include_str!("../../../host-tests/cloudflare/fixtures/object-v1.json");
const VERSION_2: &str = include_str!("../../../host-tests/cloudflare/fixtures/object-v2.json");
const WITH_PLANS: &str = include_str!("../../../host-tests/cloudflare/fixtures/object-v2-plans.json");
/// Each object, the key that it has, and the Unix second at which it was written.
const OBJECTS: [(&str, &str, &str, u64); 7] = [
    (VERSION_1, "limiter/3/", "u1", 4_000_060_808),
    (VERSION_2, "limiter/3/", "u1", 4_000_060_808),
    (WITH_PLANS, "limiter/3/", "u1", 4_000_060_800),
    (WITH_PLANS, "limiter/6/", "u2", 4_000_060_800),
    (WITH_PLANS, "limiter/9/", "u3", 4_000_060_800),
    (WITH_PLANS, "counter/3/", "u1", 4_000_060_800),
    (VERSION_1, "counter/3/", "u1", 4_000_060_808),
];

#[derive(Arbitrary, Debug)]
pub struct Input {
    object: u8,
    /// A row, and an edit to it.
    edits: Vec<(u8, Edit)>,
    /// An old row, and another time for it to expire at.
    expiry: Option<(u8, u64)>,
    drops_unreadable: bool,
    after: Vec<(Option<Span>, Act)>,
}

#[derive(Clone, Default)]
struct Object {
    old_rows: Vec<OldRow>,
    table: MemoryTable,
}

static ALL: LazyLock<[(Object, SharedDefinition); 7]> = LazyLock::new(|| {
    OBJECTS.map(|(file, name, ..)| {
        // Only some objects have their name's row.
        let (file_with_name, name_row) = match name.starts_with("counter") {
            true => (read(WITH_PLANS, "counter/3/"), "/counter"),
            false => (read(if file == WITH_PLANS { file } else { VERSION_2 }, "limiter/3/"), "/name"),
        };
        let mut table = MemoryTable::default();
        table.rows.insert("/name".into(), file_with_name.table.rows[name_row].clone());
        let Ok(Reply::Definition(Some(json))) = table.run(Call::definition(""), 0) else { unreachable!() };
        (read(file, name), Json::read(&json, |json| json.definition()).unwrap())
    })
});

/// The rows that a fixture's SQL inserts.
fn read(file: &str, name: &str) -> Object {
    let (file, mut object): (Value, _) = (serde_json::from_str(file).unwrap(), Object::default());
    for statement in file["objects"][name].as_array().unwrap() {
        let Some((_, values)) = statement.as_str().unwrap().split_once("VALUES (") else { continue };
        let values: Vec<_> = values.split(", ").map(|value| value.trim_matches('\'')).collect();
        let blob = |value: &str| from_hex(&value["X'".len()..]);
        match values[..] {
            [id, state, expires, _] => {
                object.table.rows.insert(id.into(), (blob(state), expires.parse().unwrap()));
            }
            [id, _, state, expires, _] => {
                let state = match state.parse::<f64>() {
                    Ok(count) => OldState::Count(count as u64),
                    Err(_) if state == "NULL" => OldState::Null,
                    Err(_) => OldState::Record(blob(state)),
                };
                object.old_rows.push(OldRow { id: id.into(), state, expires_ms: expires.parse().unwrap() });
            }
            _ => {}
        }
    }
    object
}

pub fn run(input: Input) {
    let at = usize::from(input.object) % OBJECTS.len();
    let ((object, definition), (_, _, key, second)) = (&ALL[at], OBJECTS[at]);
    let (Object { mut old_rows, mut table }, key) = (object.clone(), StoreKey::new(key, false));
    let is_damaged = !input.edits.is_empty();
    let records = old_rows.iter_mut().filter_map(|row| match &mut row.state {
        OldState::Record(bytes) => Some(bytes),
        _ => None,
    });
    let mut states: Vec<_> = records.chain(table.rows.values_mut().map(|(state, _)| state)).collect();
    for (row, edit) in input.edits {
        let Some(at) = usize::from(row).checked_rem(states.len()) else { break };
        *states[at] = damaged(states[at], &[edit]);
    }
    if let Some((row, expires_ms)) = input.expiry {
        old_rows.get_mut(usize::from(row)).into_iter().for_each(|row| row.expires_ms = expires_ms);
    }

    let mut now = second * 1_000_000_000;
    let check = |error: StoreError| {
        use StoreErrorKind::{Damaged, Newer, UnknownMember};
        assert!(
            error.kind == UnknownMember || is_damaged && matches!(error.kind, Damaged | Newer),
            "{error}"
        );
    };
    if let Err(error) = table.run(Call::carry("", key.clone(), old_rows, input.drops_unreadable), now) {
        assert!(!input.drops_unreadable || !object.table.rows.is_empty(), "{error}");
        return check(error);
    }
    let mut run = |operation, now| -> Result<StoreReply, StoreError> {
        let Reply::Limiter(reply) = table.run(Call::limiter(definition, operation), now)? else {
            unreachable!()
        };
        assert!(Json::read(&reply.to_json(), |json| json.reply()).is_some(), "{}", reply.to_json());
        Ok(reply)
    };
    // The first is the grant that the fixtures still hold.
    let mut grants = vec!["4000060807000000000".to_owned()];
    for (gap, act) in input.after {
        now = (now + gap.map_or(0, Span::get)).min(MAX_TIME - MAX_PERIOD);
        match run(act.operation(definition, &key, &grants), now) {
            Ok(reply) => grants.extend(reply.grant),
            // A plan may not suit a member.
            Err(error) if error.kind == StoreErrorKind::Unusable && act.has_plan() => {}
            Err(error) => check(error),
        }
    }
    match run(Operation::new(Action::Reset, Vec::new()), now) {
        Ok(_) => {
            let keys = vec![Some(key); definition.limits.len()];
            run(Operation::new(Action::Statistics, keys), now).expect("a name that was reset");
        }
        Err(error) => assert_ne!(error.kind, StoreErrorKind::Damaged),
    }
}
