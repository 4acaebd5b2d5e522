use crate::paceline::limiter::{inspection, policies};
use crate::paceline::presets::tiers::list_tiers;
use crate::support::*;

/// Each typed policy answers as the same one written in JSON does.
pub async fn each_policy_gets_its_fields() -> Checked {
    let (limit, per) = (4, 8 * SECOND);
    let tuned = Bucket { limit, per, burst: Some(3), initial: Some(2) };
    let ratio = Trip::Ratio(FailureRatio { ratio: 0.5, calls: Some(6), minimum_calls: Some(3) });
    let breaker =
        |trip| CircuitBreaker { trip: Some(trip), cooldown: Some(per), trials: Some(2), successes: Some(3) };
    let vegas = Strategy::Vegas(Vegas { alpha: Some(1), beta: Some(2), relearn_after: Some(per) });
    let adaptive = |strategy| AdaptiveConcurrency {
        strategy: Some(strategy),
        limit: Some(8),
        min: Some(3),
        max: Some(9),
        decrease: Some(0.75),
    };
    let rate = r#""limit": 4, "per": "8s""#;
    let cooling = r#""cooldown": "8s", "trials": 2, "successes": 3"#;
    let sizes = r#""limit": 8, "min": 3, "max": 9, "decrease": 0.75"#;
    for (policy, name, fields) in [
        (Policy::TokenBucket(tuned), "token-bucket", format!(r#"{rate}, "burst": 3, "initial": 2"#)),
        (Policy::LeakyBucket(Bucket { limit, per, burst: None, initial: None }), "leaky-bucket", rate.into()),
        (
            Policy::FixedWindow(FixedWindow {
                limit,
                per: Period::Duration(per),
                align: Some(Alignment::FirstHit),
            }),
            "fixed-window",
            format!(r#"{rate}, "align": "first-hit""#),
        ),
        (
            Policy::SlidingLog(SlidingLog { limit, per, count_from: Some(CountFrom::Release) }),
            "sliding-log",
            format!(r#"{rate}, "countFrom": "release""#),
        ),
        (Policy::SlidingCounter(SlidingCounter { limit, per }), "sliding-counter", rate.into()),
        (
            Policy::SegmentedWindow(SegmentedWindow { limit, per, segments: Some(2) }),
            "segmented-window",
            format!(r#"{rate}, "segments": 2"#),
        ),
        (
            Policy::DualBucket(DualBucket { requests: 5, tokens: 3, per: Some(per) }),
            "dual-bucket",
            r#""requests": 5, "tokens": 3, "per": "8s""#.into(),
        ),
        (Policy::Concurrency(Concurrency { limit }), "concurrency", r#""limit": 4"#.into()),
        (Policy::Pacer("2,1.5".into()), "pacer", r#""spec": "2,1.5""#.into()),
        (
            Policy::CircuitBreaker(breaker(Trip::InARow(2))),
            "circuit-breaker",
            format!(r#"{cooling}, "failures": 2"#),
        ),
        (
            Policy::CircuitBreaker(breaker(Trip::Within((2, 500 * MS)))),
            "circuit-breaker",
            format!(r#"{cooling}, "failures": 2, "within": "500ms""#),
        ),
        (
            Policy::CircuitBreaker(breaker(ratio)),
            "circuit-breaker",
            format!(r#"{cooling}, "failureRatio": 0.5, "calls": 6, "minimumCalls": 3"#),
        ),
        (Policy::AdaptiveConcurrency(adaptive(Strategy::Aimd)), "adaptive-concurrency", sizes.into()),
        (
            Policy::AdaptiveConcurrency(adaptive(vegas)),
            "adaptive-concurrency",
            format!(r#"{sizes}, "strategy": "vegas", "alpha": 1, "beta": 2, "relearnAfter": "8s""#),
        ),
    ] {
        let pair = [create(&policy, &[])?, defined(&format!(r#""policy": "{name}", {fields}"#))?];
        for _ in 0..16 {
            let [typed, written] = pair.each_ref().map(|limiter| match limiter.attempt(&ONE) {
                Ok(Answer::Granted(lease)) => format!("{name}: {:?}", lease.figures()),
                refusal => format!("{name}: {refusal:?}"),
            });
            expect!(typed, written);
            wait_for(700 * MS).await;
        }
    }

    let tier = &list_tiers()[1];
    let preset = Policy::Preset(Preset { provider: tier.provider.clone(), tier: Some(tier.name.clone()) });
    let members = inspection::members(&create(&preset, &[])?)?.into_iter();
    expect!(members.map(|member| (member.unit.unwrap(), member.limit)).collect::<Vec<_>>(), tier.limits);
    Ok(())
}

pub async fn each_setting_takes_effect() -> Checked {
    let labels = [Setting::Name("rate".into()), Setting::By("user".into()), Setting::Unit("tokens".into())];
    let keys = [Setting::KeysMax(1), Setting::KeysWhenFull(WhenFull::Deny)];
    let rate = create(&bucket(5, SECOND), &[&labels[..], &keys].concat())?;
    let api = chain(&[&rate], &[Setting::QueueFair(true), Setting::QueuePermits(1)])?;
    let cost = Cost::Units(vec![("tokens".into(), 4)]);
    let ann = Request { cost, key: Key::Named(vec![("user".into(), "ann".into())]), ..ONE };
    expect!(granted(api.attempt(&ann)?)?.figures().readings[0].remaining, 1);
    expect!(reason(api.acquire(ann).await?), Some(Reason::QueueFull));
    expect!(reason(api.attempt(&keyed("bob"))?), Some(Reason::KeysFull));
    expect!(inspection::keys(&api)?, ["ann"]);
    let member = policies::member(&api, "rate")?.unwrap();
    expect!(member.statistics(&Key::One("ann".into()))?.available, 1);

    let manual = create(&bucket(1, MS), &[Setting::Manual])?;
    granted(manual.attempt(&ONE)?)?;
    expect!(hint(&manual, &ONE)?, None::<u64>);
    expect!((manual.replenish()?, available(&manual)?), (true, 1));

    let queue = [
        Setting::QueueLimit(1),
        Setting::QueueOrder(Order::NewestFirst),
        Setting::QueueOverflow(Overflow::DropOldest),
        Setting::ExpireAfter(SECOND),
        Setting::Other(("Limit".into(), Value::Text("1".into()))),
    ];
    let slot = create(&Policy::Named("Concurrency".into()), &queue)?;
    let _held = granted(slot.attempt(&ONE)?)?;
    let (older, newer) = futures_util::future::join(slot.acquire(ONE), slot.acquire(ONE)).await;
    expect!((reason(older?), granted(newer?)?.figures().waited), (Some(Reason::Evicted), SECOND));
    Ok(())
}

pub async fn bad_input_names_its_cause() -> Checked {
    let other = |name: &str, text: &str| Setting::Other((name.into(), Value::Text(text.into())));
    expect_error!(create(&bucket(1, 0), &[]), InvalidOption, "\"per\" must be");
    expect_error!(create(&bucket(1, MS), &[Setting::Limit(2)]), InvalidOption, "\"limit\" is given twice");
    expect_error!(create(&bucket(1, MS), &[Setting::ExpireAfter(1)]), InvalidOption, "expireAfter");
    expect_error!(create(&bucket(1, MS), &vec![Setting::Manual; 257]), InvalidOption, "256 settings");
    let adaptive = Policy::Named("adaptive-concurrency".into());
    expect_error!(create(&adaptive, &[other("Strategy", " Custom ")]), InvalidOption, "needs a host");
    expect_error!(create(&adaptive, &[other("decrease", "NaN")]), InvalidOption, "decrease");
    let misspelt =
        r#"{ "chain": [{ "policy": "pacer", "spec": "1" }, { "policy": "concurrency", "limt": 1 }] }"#;
    expect_error!(from_definition(misspelt), InvalidOption, "chain[1].limt");
    expect!(from_definition(misspelt).err().and_then(|error| error.path).as_deref(), Some("chain[1].limt"));
    expect_error!(chain(&[], &[]), InvalidOption, "at least one member");

    let limiter = create(&bucket(1, SECOND), &[])?;
    expect_error!(limiter.attempt(&keyed("ann")), InvalidRequest, "key");
    expect_error!(limiter.acquire(costing(u64::MAX)).await, InvalidRequest, "cost");
    expect!(reason(limiter.acquire(costing(2)).await?), Some(Reason::Impossible));
    expect!(available(&limiter)?, 1);
    Ok(())
}
