//! A limiter's own JSON.

use paceline::{Engine, Kind, Options, Preset, Value};
use serde_json::json;

use crate::random::Random;
use crate::rig::{MS, ONE, Rig, chain, log, slots, with};

#[test]
fn every_spelling_gives_the_same_text() {
    let text = r#"{"policy":"sliding-log","countFrom":"release","limit":1000,"per":"90s","queue":{"fair":true},"by":"user"}"#;
    let seconds = Value::NumberOrSeconds("90.0".into());
    for (names, limit, per, fair) in [
        (["countFrom", "queue.fair"], Value::from(1000), Value::from(90_000), Value::from(true)),
        (["count_from", "Queue.Fair"], "1_000".into(), seconds, "True".into()),
        (["COUNT-FROM", "queue.fair"], " 1e3 ".into(), "1m 30s".into(), "true".into()),
    ] {
        let options = Options::new().with("by", " user ").with(names[1], fair).with("per", per);
        let mut engine = Engine::new();
        let limiter = engine.create(Kind::SlidingLog, options.with(names[0], "Release").with("limit", limit));
        assert_eq!(engine.definition(limiter.unwrap()).unwrap(), text);
    }
}

#[test]
fn months_ratios_and_specs_have_one_spelling() {
    for (policy, option, given, canonical) in [
        (json!({ "policy": "fixed-window", "limit": 1 }), "per", json!("Year"), json!("12mo")),
        (json!({ "policy": "fixed-window", "limit": 1 }), "per", json!("1w"), json!("7d")),
        (json!({ "policy": "circuit-breaker" }), "failureRatio", json!("5e-1"), json!(0.5)),
        (json!({ "policy": "pacer" }), "spec", json!(1000), json!("1000")),
        (json!({ "policy": "pacer" }), "spec", json!(" 1e3, 1.10, START"), json!("1000")),
        (json!({ "policy": "pacer" }), "spec", json!("1.0,500,Stop"), json!("1,500.0,stop")),
    ] {
        assert_eq!(Rig::new(&with(policy, option, given)).definition()[option], canonical);
    }
}

#[test]
fn a_pacer_that_stays_stopped_says_so() {
    let mut rig = Rig::new(&json!({ "policy": "pacer", "spec": "5,2,stop" }));
    rig.engine.reconfigure(rig.id, &Options::new().with("spec", "9,2,configure"), 0).unwrap();
    assert_eq!(rig.definition()["spec"], "9,2,stop");
}

#[test]
fn a_chain_leaves_out_the_queue_that_it_has_from_its_members() {
    for queue in [json!({ "fair": true }), json!({ "order": "newest-first" })] {
        let definition = chain([chain([with(slots(1), "queue", queue)])]);
        assert_eq!(Rig::new(&definition).definition(), definition);
    }
    let own = with(chain([slots(1)]), "queue", json!({ "Fair": true }));
    assert_eq!(Rig::new(&own).definition()["queue"], json!({ "fair": true }));
}

#[test]
fn a_member_that_is_in_a_chain_twice_is_written_once() {
    let Rig { mut engine, id: a, .. } = Rig::new(&slots(1));
    let b = engine.from_definition(&slots(2).to_string()).unwrap();
    let inner = engine.chain(&[a, b], Options::new().with("name", "inner")).unwrap();
    let id = engine.chain(&[a, inner, inner, b], Options::new()).unwrap();
    let expected = chain([slots(1), with(chain([slots(2)]), "name", "inner")]);
    assert_eq!(Rig { engine, id, now: 0 }.definition(), expected);
}

#[test]
fn presets_are_rebuilt_with_the_options_that_change_them() {
    for preset in Preset::ALL {
        let mut engine = Engine::new();
        let built = preset.build(&mut engine, &Options::new().with("by", "model")).unwrap();
        let rebuilt = engine.from_definition(&engine.definition(built).unwrap()).unwrap();
        for limiter in [built, rebuilt] {
            engine.reconfigure(limiter, &Options::new().with(preset.limits[1].0, 7), 0).unwrap();
        }
        assert_eq!(engine.members(rebuilt).unwrap()[1].limit, 7);
        assert_eq!(engine.definition(rebuilt), engine.definition(built));
    }
}

#[test]
fn a_dual_bucket_with_a_half_that_changed_alone_is_a_chain() {
    let mut rig = Rig::new(&json!({ "policy": "dual-bucket", "requests": 5, "tokens": 50 }));
    let tokens = rig.engine.member(rig.id, "tokens").unwrap().unwrap();
    rig.engine.reconfigure(tokens, &Options::new().with("burst", 9), 0).unwrap();
    assert_eq!(rig.definition()["chain"][1]["burst"], 9);
}

#[test]
fn a_shared_limiter_gives_the_definition_that_it_was_made_from() {
    let named = |limiter| with(with(limiter, "name", "api"), "queue", json!({ "limit": 3 }));
    let keyed = with(with(log(5, "1s"), "by", "user"), "keys", json!({ "max": 9 }));
    let dual = json!({ "policy": "dual-bucket", "requests": 5, "tokens": 50, "per": "1m" });
    for definition in [named(keyed.clone()), named(chain([chain([keyed]), dual.clone(), slots(2)])), dual] {
        let mut rig = Rig::new(&definition);
        rig.id = rig.engine.distributed(rig.id, &Options::new().with("name", "shared"), 1).unwrap();
        assert_eq!(rig.definition(), definition);
        rig.id = rig.engine.chain(&[rig.id], Options::new()).unwrap();
        assert_eq!(rig.definition(), chain([definition]));
    }
}

#[test]
fn what_json_cannot_hold_is_an_error() {
    let mut engine = Engine::new();
    let own = engine.outside(Options::new()).unwrap();
    let custom = engine.create(Kind::AdaptiveConcurrency, Options::new().with("strategy", "custom")).unwrap();
    let table = engine.partitioned(Options::new()).unwrap();
    let mut deep = engine.from_definition(&slots(1).to_string()).unwrap();
    (0..16).for_each(|_| deep = engine.chain(&[deep], Options::new()).unwrap());
    assert!(engine.definition(deep).unwrap_err().message().contains("32 deep"));
    for (member, cause) in [(own, "your own"), (custom, "custom strategy"), (table, "partitioned")] {
        let limiter = engine.chain(&[member], Options::new()).unwrap();
        assert!(engine.definition(limiter).unwrap_err().message().contains(cause));
        assert!(engine.update(limiter, &slots(1).to_string(), 0).unwrap_err().message().contains(cause));
    }
}

#[test]
fn a_rebuilt_or_updated_limiter_has_the_same_definition_and_answers() {
    let mut granted = 0;
    for seed in 0..400 {
        let mut random = Random(seed);
        let mut original = Rig::new(&random.limiter(3));
        let definition = original.definition();
        let (rebuilt, mut updated) = (Rig::new(&definition), Rig::new(&random.limiter(3)));
        updated.update(&definition);
        let mut copies = [rebuilt, updated];
        copies.iter().for_each(|copy| assert_eq!(copy.definition(), definition, "seed {seed}"));
        for step in 0..40 {
            let units = [("tokens", random.below(9))];
            let request = random.pick(&[ONE, ONE.key("a"), ONE.key("b").cost(2), ONE.key("a").units(&units)]);
            let answer = |rig: &mut Rig| {
                rig.now = step * 70 * MS;
                let lease = rig.call(|engine, id, now| engine.attempt(id, &request, now));
                lease.map(|lease| (lease.status, lease.retry_after, lease.readings.clone()))
            };
            let expected = answer(&mut original);
            copies
                .iter_mut()
                .for_each(|copy| assert_eq!(answer(copy), expected, "seed {seed}: {definition}"));
            granted += u32::from(expected.is_ok_and(|(status, ..)| status.reason().is_none()));
        }
    }
    assert!(granted > 2_000, "only {granted} grants");
}
