//! Text from a store: a stored definition, a Redis server's replies and errors, and the reply of a user's own store.
//! Every operation gets one result, and a limiter that is given any reply answers its request.

#![no_main]

use arbitrary::Arbitrary;
use paceline::store::redis::{Driver, RedisOptions};
use paceline::store::table::{Call, MemoryTable};
use paceline::store::{Json, SharedDefinition, StoreKey, StoreReply, ToJson};
use paceline::{Acquired, Engine, Key, Options, Request, StoreCall, StoreError, StoreErrorKind};
use paceline_fuzz::{Act, Count, Span, Tier, zoned};

const NOW: u64 = 1_800_000_000_000_000_000;
const LIMITERS: [&str; 4] = [
    r#"{"policy":"token-bucket","limit":100,"per":"1s","by":"user"}"#,
    r#"{"policy":"concurrency","limit":3}"#,
    r#"{"policy":"fixed-window","limit":9,"per":"1mo","timeZone":"A/B","by":"user","blockFor":"1m"}"#,
    r#"{"chain":[{"policy":"sliding-log","limit":5,"per":"1m","by":"user"},{"policy":"sliding-counter","limit":9,"per":"1h"}]}"#,
];

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    limiter: u8,
    is_cluster: bool,
    case: Case<'a>,
}

#[derive(Arbitrary, Debug)]
enum Case<'a> {
    /// Each edit has a place in the stored JSON, how much to remove there, and what to insert.
    Definition(Vec<(u16, u8, &'a str)>, Vec<Act>),
    Redis(Vec<Act>, Vec<Text<'a>>),
    Limiter {
        on_error: u8,
        steps: Vec<Step<'a>>,
    },
}

/// Time passes, a request may come, and every call to the store gets this text.
#[derive(Arbitrary, Debug)]
struct Step<'a> {
    gap: Option<Span>,
    asked: Option<(Count, Option<Tier>)>,
    text: Text<'a>,
}

#[derive(Arbitrary, Debug)]
enum Text<'a> {
    Any(&'a str),
    Error(&'a str),
    /// These have the script's outer shape, with a list for each call.
    Numbers(Vec<Vec<Figure>>),
    Texts(Vec<Vec<&'a str>>),
}

#[derive(Arbitrary, Debug)]
enum Figure {
    Small(u8),
    Count(Count),
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let mut engine = Engine::new();
    let source = LIMITERS[usize::from(input.limiter) % LIMITERS.len()];
    let source = zoned(&mut engine, |engine| engine.from_definition(source)).unwrap();
    let on_error = if let Case::Limiter { on_error, .. } = input.case { on_error % 3 } else { 0 };
    let sharing =
        Options::new().with("name", "api").with("onError", ["deny", "allow", "local"][usize::from(on_error)]);
    let limiter = zoned(&mut engine, |engine| engine.distributed(source, &sharing, 1)).unwrap();
    let definition = engine.shared_definition(limiter, &Options::new()).unwrap();
    let mut options = RedisOptions::default();
    (options.is_cluster, options.shards) = (input.is_cluster, Some(1 + u32::from(input.is_cluster)));
    let mut driver = Driver::new(&options, 1).unwrap();

    match input.case {
        Case::Definition(edits, acts) => {
            let mut json = definition.to_json();
            for (at, removed, inserted) in edits {
                let at = json.floor_char_boundary(usize::from(at) % (json.len() + 1));
                json.replace_range(at..json.floor_char_boundary(at + usize::from(removed % 32)), inserted);
            }
            let Some(stored) = Json::read(&json, |json| json.definition()) else { return };
            let written = stored.to_json();
            let again = Json::read(&written, |json| json.definition()).expect("what it wrote");
            assert_eq!(again.to_json(), written);
            if !stored.limits.is_empty() {
                let mut table = MemoryTable::default();
                for act in &acts {
                    _ = table.run(Call::limiter(&stored, act.operation(&stored, &key(), &[])), NOW);
                }
                run_on_redis(&mut driver, &stored, &acts, &[]);
            }
        }
        Case::Redis(acts, replies) => run_on_redis(&mut driver, &definition, &acts, &replies),
        Case::Limiter { steps, .. } => {
            let (mut now, mut tickets) = (NOW, Vec::new());
            let key = if definition.limits[0].by.is_some() { Key::One("ann") } else { Key::None };
            for Step { gap, asked, text } in steps {
                now = (now + gap.map_or(0, Span::get)).min(2 * NOW);
                if let Some((cost, tier)) = asked {
                    let (plan, mut request) = (tier.map(Tier::plan), Request::new().cost(cost.get()));
                    (request.key, request.plan) = (key, plan.as_ref());
                    match zoned(&mut engine, |engine| engine.acquire(limiter, &request, now)) {
                        Ok(Acquired::Waiting(ticket)) => tickets.push(ticket),
                        Ok(Acquired::Ready(lease)) => assert!(!lease.is_granted()),
                        Err(_) => assert!(plan.is_some()),
                    }
                }
                let named: Vec<_> = std::iter::from_fn(|| engine.poll(now)).collect();
                for ticket in named {
                    let Some(call) = engine.store_call_for(ticket, now) else { continue };
                    let result = result_of(&mut driver, &call, &text);
                    engine.store_reply(call, result, now);
                }
            }
            for ticket in tickets {
                assert!(!engine.cancel(&ticket, now).unwrap().is_granted());
            }
        }
    }
});

fn key() -> StoreKey {
    StoreKey::new("ann", false)
}

fn run_on_redis(driver: &mut Driver, definition: &SharedDefinition, acts: &[Act], replies: &[Text]) {
    for (id, act) in (0..).zip(acts) {
        driver.run(id, definition, act.operation(definition, &key(), &[]));
    }
    answer_commands(driver, replies);
    let mut ended: Vec<u64> = std::iter::from_fn(|| driver.next_result()).map(|(id, _)| id).collect();
    ended.sort_unstable();
    assert!(ended.into_iter().eq(0..acts.len() as u64));
}

/// Once the replies run out, every command fails.
fn answer_commands(driver: &mut Driver, replies: &[Text]) {
    let mut replies = replies.iter();
    while let Some(command) = driver.next_command(NOW) {
        match replies.next().unwrap_or(&Text::Error("down")) {
            Text::Any(text) => driver.reply(command.id, Ok(text), NOW),
            Text::Error(text) => driver.reply(command.id, Err(text), NOW),
            Text::Numbers(lists) => {
                let number = |figure: &Figure| match *figure {
                    Figure::Small(number) => number.into(),
                    Figure::Count(count) => count.get(),
                };
                let lists = lists.iter().map(|list| list.iter().map(number).collect());
                driver.reply(command.id, Ok(&script_reply(lists)), NOW);
            }
            Text::Texts(lists) => {
                let lists = lists.iter().map(|list| list[..].into());
                driver.reply(command.id, Ok(&script_reply(lists)), NOW);
            }
        }
    }
}

fn script_reply(lists: impl Iterator<Item = serde_json::Value>) -> String {
    serde_json::Value::from_iter([(NOW / 1_000_000).into()].into_iter().chain(lists)).to_string()
}

/// Plain text is the JSON of a user's own store, and all else comes through the Redis driver.
fn result_of(driver: &mut Driver, call: &StoreCall, text: &Text) -> Result<StoreReply, StoreError> {
    if let Text::Any(json) = text {
        return Json::read(json, |json| json.reply())
            .ok_or(StoreError::new(StoreErrorKind::Failed, "unreadable"));
    }
    driver.run(0, &call.definition, call.operation.clone());
    answer_commands(driver, std::slice::from_ref(text));
    driver.next_result().expect("a result").1
}
