//! A definition is refused and changes nothing, or gives a limiter whose own definition builds it again.
//! The input is two definitions, with a zero byte between them.

#![no_main]

use paceline::{Acquired, Engine, Request};
use paceline_fuzz::zoned;

const NOW: u64 = 1_800_000_000_000_000_000;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (first, second) = text.split_once('\0').unwrap_or((text, text));
    let mut engine = Engine::new();
    let Ok(limiter) = zoned(&mut engine, |engine| engine.from_definition(first)) else { return };
    // Its own text can be longer or deeper than the one that built it.
    let Ok(before) = engine.definition(limiter) else { return };
    let rebuilt = zoned(&mut engine, |engine| engine.from_definition(&before)).expect("its own definition");
    assert_eq!(engine.definition(rebuilt).unwrap(), before);

    let requests = [Request::new(), Request::new().key("a")].repeat(3);
    let mut acquire = |request| zoned(&mut engine, |engine| engine.acquire(limiter, request, NOW));
    let asked: Vec<_> = requests.iter().flat_map(&mut acquire).collect();
    let updated = zoned(&mut engine, |engine| engine.update(limiter, second, NOW));
    match zoned(&mut engine, |engine| engine.from_definition(second)) {
        Ok(built) => {
            updated.expect("a definition that builds");
            // Only a pacer's verb depends on what came before.
            if !second.to_ascii_lowercase().contains("configure") {
                assert_eq!(engine.definition(limiter), engine.definition(built));
            }
        }
        Err(error) => assert_eq!((updated, engine.definition(limiter)), (Err(error), Ok(before))),
    }
    for asked in asked {
        match asked {
            Acquired::Ready(mut lease) => lease.refund(&mut engine, NOW),
            Acquired::Waiting(ticket) => assert!(!engine.cancel(&ticket, NOW).unwrap().is_granted()),
        }
    }
    assert_eq!(engine.idle_at(limiter, NOW).unwrap(), Some(NOW));
});
