//! A spec is refused by the name of its field, or paces at the rate that it states.

#![no_main]

use paceline::{Engine, Kind, Options, Reason, Request};

libfuzzer_sys::fuzz_target!(|spec: &str| {
    let spacing = spacing(spec);
    assert_eq!(self::spacing(&spec.to_ascii_uppercase().replace(',', " , ")), spacing);
    let rate = spec.split(',').next().unwrap().trim_ascii();
    match spacing {
        Ok(Some(spacing)) => {
            let wanted = 1e9 / rate.replace('_', "").parse::<f64>().expect("an accepted rate is a number");
            assert!((spacing as f64 - wanted).abs() <= 1.0 + wanted * 1e-6, "{spacing} ns, not {wanted}");
        }
        Ok(None) => assert!(spec.to_ascii_lowercase().contains("stop")),
        Err("ambiguous") => assert!(spec.contains([',', '.'])),
        Err("the rate") => assert!(!rate.parse().is_ok_and(|rate: f64| (1e-9..1e12).contains(&rate))),
        Err(_) => assert!(spec.contains(',')),
    }
});

/// The time between two operations, unless it is stopped; or else the field at fault.
fn spacing(spec: &str) -> Result<Option<u64>, &'static str> {
    let mut engine = Engine::new();
    let pacer = engine.create(Kind::Pacer, Options::new().with("spec", spec)).map_err(|error| {
        if error.message().contains(" is ambiguous: instead") {
            return "ambiguous";
        }
        let fields = ["the rate", "the burst", "the verb", "a pacer's spec is"];
        fields.into_iter().find(|field| error.message().starts_with(field)).expect("an error names its field")
    })?;
    let mut attempt = |now| engine.attempt(pacer, &Request::new(), now).unwrap();
    if attempt(0).status.reason() == Some(Reason::Paused) {
        return Ok(None);
    }
    let spacing = attempt(0).retry_after.expect("the second operation is not due yet");
    assert!(!attempt(spacing - 1).is_granted() && attempt(spacing).is_granted());
    Ok(Some(spacing))
}
