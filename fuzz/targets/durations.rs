//! Durations and numbers, against floating point and against other spellings of themselves.

#![no_main]

use paceline::{Engine, Kind, MAX_PERIOD, MAX_TIME, Options, Value, parse_duration};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let length = parse_duration(text);
    // Only a capital M may mean months.
    let shouted = format!(" {}\t", text.to_ascii_uppercase().replace('M', "m"));
    assert!(parse_duration(&shouted) == length || (length.is_none() && text.contains('M')));
    assert_eq!(period(text.into()), length.filter(|length| (1..=MAX_PERIOD).contains(length)));
    if let Some(length) = length.filter(|&length| length <= MAX_TIME) {
        assert_eq!(parse_duration(&format!("{length}ns")), Some(length));
        if text.trim_ascii() != "0" && text.contains(|it: char| it.is_ascii_digit()) {
            assert_eq!(parse_duration(&format!("{text} {text}")), Some(2 * length));
        }
    }
    if let Some(period) = period(Value::Number(text.into())) {
        let millis: f64 = text.trim_ascii().replace('_', "").parse().expect("what is accepted is a number");
        assert!((period as f64 - millis * 1e6).abs() <= 0.5 + millis * 1e-9, "{period} ns");
    } else if let Ok(millis) = text.parse::<f64>() {
        assert!(!(1e-6..3e12).contains(&millis), "a good number was refused");
    }
});

fn period(per: Value) -> Option<u64> {
    let mut engine = Engine::new();
    match engine.create(Kind::TokenBucket, Options::new().with("limit", 1).with("per", per)) {
        Ok(limiter) => engine.members(limiter).unwrap()[0].period,
        Err(error) => {
            assert!(error.message().starts_with("\"per\" ") && error.message().len() < 300, "{error}");
            None
        }
    }
}
