//! Building a limiter from JSON.

use paceline::{Engine, ErrorKind, Reason, Request};

const SECOND: u64 = 1_000_000_000;

fn error_of(json: &str) -> String {
    let error = Engine::new().from_definition(json).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidOption, "{json}");
    error.message().into()
}

#[test]
fn a_chain_is_built_with_its_nested_options() {
    let mut engine = Engine::new();
    let json = r#"{ "name": "api", "queue": { "limit": 0 }, "chain": [
        { "policy": "token-bucket", "limit": 2, "per": "1s", "by": "user", "burst": null },
        { "chain": [{ "policy": "concurrency", "name": "2024", "limit": 1e1, "keys": {} }] }
    ] }"#;
    let api = engine.from_definition(json).unwrap();
    let members = engine.members(api).unwrap();
    let seen: Vec<_> = members.iter().map(|it| (it.name.as_deref(), it.limit, it.period)).collect();
    assert_eq!(seen, [(Some("api"), 2, Some(SECOND)), (Some("2024"), 10, None)]);

    let request = Request::new().key("ann").cost(2);
    assert!(engine.attempt(api, &request, 0).unwrap().is_granted());
    let paceline::Acquired::Ready(refused) = engine.acquire(api, &request, 0).unwrap() else { panic!() };
    assert_eq!(refused.status.reason(), Some(Reason::QueueFull));
}

#[test]
fn it_is_read_as_people_save_it() {
    for json in [
        "\u{feff}{\"policy\":\"token-bucket\",\"limit\":5,\"per\":\"1m\"}\r\n",
        r#"{ "Policy": "TokenBucket", "LIMIT": "5", "Per": " 1 Minute " }"#,
        r#"{ "per": "60s", "limit": 5.0, "policy": "token_bucket", "Queue.Limit": 3 }"#,
        r#"{ "CHAIN": [{ "policy": "token\u002dbucket", "limit": 5, "per": "1m" }] }"#,
    ] {
        let mut engine = Engine::new();
        let limiter = engine.from_definition(json).unwrap();
        let member = &engine.members(limiter).unwrap()[0];
        assert_eq!((member.limit, member.period), (5, Some(60 * SECOND)), "{json}");
    }
}

#[test]
fn an_error_starts_with_the_path_at_fault() {
    let second = |member: &str| format!(r#"{{"chain":[{{"policy":"concurrency","limit":1}},{member}]}}"#);
    for (member, start) in [
        (r#"{"policy":"concurrency","limt":1}"#, "chain[1].limt: unknown option"),
        (r#"{"policy":"concurrency"}"#, "chain[1].limit: the option \"limit\" is required"),
        (r#"{"policy":"concurrency","limit":-1}"#, "chain[1].limit: \"limit\" must be a whole number"),
        (
            r#"{"policy":"concurrency","limit":1,"Limit":2}"#,
            "chain[1].Limit: the option \"Limit\" is given twice",
        ),
        (r#"{"policy":"concurrency","limit":[1]}"#, "chain[1].limit: only"),
        (r#"{"policy":"concurrency","limit":1,"by":{}}"#, "chain[1].by: it cannot be an empty object"),
        (r#"{"policy":"concurrency","limit":1,"queue":{"ordr":1}}"#, "chain[1].queue.ordr: unknown option"),
        (r#"{"policy":"gcra","limit":1,"per":1000}"#, "chain[1].per: \"per\" must be a duration"),
        (r#"{"policy":"gcra","limit":1,"per":"1000"}"#, "chain[1].per: \"per\" must be a duration"),
        (r#"{"policy":"adaptive-concurrency","strategy":"Custom"}"#, "chain[1].strategy: a custom"),
        (r#"{"policy":"bucket"}"#, "chain[1].policy: unknown policy \"bucket\""),
        (r#"{"policy":7}"#, "chain[1].policy: it must be a name"),
        (r#"{"policy":"gcra","chain":[]}"#, "chain[1].chain: a limiter has only one"),
        (r#"{"limit":1}"#, "chain[1]: a limiter needs"),
        (r#""gcra""#, "chain[1]: a limiter must be an object"),
        (r#"{"chain":{}}"#, "chain[1].chain: it must be a list"),
        (r#"{"chain":[]}"#, "chain[1]: a chain needs at least one member"),
        (r#"{"chain":[{"policy":"pacer","spek":"1"}]}"#, "chain[1].chain[0].spek: unknown option"),
    ] {
        let message = error_of(&second(member));
        assert!(message.starts_with(start), "{member}: {message}");
    }
}

#[test]
fn bad_json_is_located() {
    assert!(error_of("{\n  \"né\": 1,\n  \"é\" 2\n}").ends_with("at line 3, column 7"));
    for (json, cause) in [
        (" \n", "it is empty"),
        (r#"{"chain":[{"limit":1}"#, "it ends too soon"),
        ("{\"limit\":1, // a minute\n}", "there is a comment at line 1, column 13"),
        ("{\"limit\":1,\n}", "a comma has nothing after it at line 2"),
        (r#"{"chain":[{},]}"#, "a comma has nothing after it"),
    ] {
        assert!(error_of(json).contains(cause), "{json}: {}", error_of(json));
    }
    for json in ["", " ", "{", "{} {}", "{\"policy\":\"gcra\",}", "{'policy':1}", "{\"a\":\"\\ud800\"}"] {
        assert!(error_of(json).starts_with("the definition is not JSON"), "{json}");
    }
}

#[test]
fn size_and_nesting_are_limited() {
    let limit = r#"{"policy":"concurrency","limit":1}"#;
    let nested = |depth| format!("{}{limit}{}", r#"{"chain":["#.repeat(depth), "]}".repeat(depth));
    assert!(Engine::new().from_definition(&nested(15)).is_ok());
    assert!(error_of(&nested(16)).contains("32 deep"));
    assert!(error_of(&"[".repeat(200_000)).contains("32 deep"));

    let padded = |bytes: usize| format!("{limit}{}", " ".repeat(bytes - limit.len()));
    assert!(Engine::new().from_definition(&padded(262_144)).is_ok());
    assert!(error_of(&padded(262_145)).contains("262144 bytes"));

    let options: Vec<_> = (0..20_000).map(|index| format!("\"{index}\":1")).collect();
    assert!(error_of(&format!("{{{}}}", options.join(","))).contains("64 options"));
    assert!(error_of(&format!("{{\"chain\":[{}]}}", [limit; 257].join(","))).contains("256 members"));
}

#[test]
fn a_misspelt_policy_field_is_named() {
    assert!(
        error_of(r#"{"chain":[{"polcy":"gcra","limit":1}]}"#).starts_with("chain[0].polcy: a limiter needs")
    );
}

#[test]
fn a_preset_is_found_by_provider_and_tier() {
    let mut engine = Engine::new();
    let preset =
        engine.from_definition(r#"{"policy":"Preset","Provider":"OpenAI","tier":2,"tokens":9}"#).unwrap();
    let limits: Vec<_> = engine.members(preset).unwrap().iter().map(|member| member.limit).collect();
    assert_eq!(limits, [5_000, 9]);
    assert!(error_of(r#"{"policy":"preset"}"#).starts_with("provider: the option \"provider\" is required"));
    assert!(error_of(r#"{"policy":"preset","provider":"acme"}"#).starts_with("provider: unknown provider"));
    assert!(error_of(r#"{"policy":"preset","provider":"openai","tier":"9"}"#).starts_with("tier: "));
}

#[test]
fn a_need_for_a_zone_reaches_the_host_and_an_unknown_zone_has_its_path() {
    let json = r#"{"chain":[{"policy":"fixed-window","limit":1,"per":"1d","timeZone":"Asia/Kabul"}]}"#;
    let mut engine = Engine::new();
    assert_eq!(engine.from_definition(json).unwrap_err().zone_need().unwrap().name, "Asia/Kabul");
    assert!(engine.with_zones(&mut |_, _| Some(16_200), |engine| engine.from_definition(json)).is_ok());
    let unknown = Engine::new().with_zones(&mut |_, _| None, |engine| engine.from_definition(json));
    assert_eq!(unknown.unwrap_err().option(), Some("chain[0].timeZone"));
}
