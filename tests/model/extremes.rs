//! Numbers at the edge of every range, in any order. The test profile turns an overflow into a panic.

use paceline::{
    Acquired, Cost, Engine, ErrorKind, Key, Kind, LimiterId, MAX_COUNT, MAX_PERIOD, MAX_TIME, Options,
    Request,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use sha2::{Digest, Sha256};

use crate::seeded;

const COUNTS: &[u64] = &[0, 1, 2, 3, 1 << 32, MAX_COUNT - 1, MAX_COUNT];
const PERIODS: &[u64] = &[1, 3, 1_000_000_000, MAX_PERIOD - 1, MAX_PERIOD];
const NUMBERS: &[u64] =
    &[0, 1, 1, 2, 1 << 32, MAX_COUNT, MAX_COUNT + 1, MAX_PERIOD, MAX_TIME - 1, MAX_TIME, 1 << 63, u64::MAX];
const SPECS: &[&str] = &["1e-9,1", "1e-9,1e6", "1e12,1", "1e12,1e6,restart", "3,2,stop", "7,1,configure"];
const SHAPES: usize = 8 + Kind::SIMPLE.len();

type Numbers = (u64, u64, u64, u64, &'static str);

fn numbers() -> impl Strategy<Value = Numbers> {
    (select(COUNTS), select(&COUNTS[1..]), select(PERIODS), select(PERIODS), select(SPECS))
}

fn definition(shape: usize, (limit, burst, per, lifetime, spec): Numbers) -> (Kind, Options) {
    let (slots, lifetime) = (Options::new().with("limit", limit), format!("{lifetime}ns"));
    let rate = slots.clone().with("per", format!("{per}ns"));
    match shape {
        0 => (Kind::TokenBucket, rate.with("burst", burst)),
        1 => (Kind::FixedWindow, rate),
        2 => (Kind::FixedWindow, rate.with("align", "first-hit")),
        3 => (Kind::SlidingLog, rate),
        4 => (Kind::SlidingLog, rate.with("countFrom", "release").with("expireAfter", lifetime)),
        5 => (Kind::Pacer, Options::new().with("spec", spec)),
        6 => (Kind::SegmentedWindow, rate.with("segments", burst.min(1_000_000))),
        7 => (Kind::Concurrency, slots.with("expireAfter", lifetime)),
        _ => (Kind::SIMPLE[shape - 8], rate),
    }
}

/// Replaces one byte of the body with a varint, and makes the checksum right again.
fn tampered(snapshot: &[u8], at: Index, mut number: u128) -> Vec<u8> {
    let mut body = snapshot[..snapshot.len() - 8].to_vec();
    // The usage is at the end; the rest only names the policy.
    let at = body.len() - 1 - at.index(body.len().min(24));
    let mut varint = Vec::new();
    while number >= 0x80 {
        varint.push(number as u8 | 0x80);
        number >>= 7;
    }
    body.splice(at..=at, varint.into_iter().chain([number as u8]));
    let checksum = Sha256::digest(&body);
    [&body, &checksum[..8]].concat()
}

fn read_everything(engine: &mut Engine, id: LimiterId, key: Key, now: u64) {
    engine.statistics(id, key, now).unwrap();
    engine.totals(id, now).unwrap();
    engine.keys(id, now).unwrap();
    engine.idle_at(id, now).unwrap();
    engine.is_fresh(id, now).unwrap();
}

proptest! {
    #![proptest_config(seeded(3_000))]

    #[test]
    fn nothing_panics_or_overflows(
        (shape, first, is_keyed, is_manual) in (0..SHAPES, numbers(), any::<bool>(), prop::bool::weighted(0.2)),
        calls in vec((0..16, select(NUMBERS), select(NUMBERS), any::<Index>(), numbers()), 0..50),
    ) {
        let (kind, mut options) = definition(shape, first);
        let key = if is_keyed && kind != Kind::Pacer { Key::One("k") } else { Key::None };
        if key != Key::None {
            options.set("by", "user".into());
        }
        if is_manual && kind != Kind::Pacer {
            options.set("replenish", "manual".into());
        }
        let mut engine = Engine::new();
        let id = engine.create(kind, options).unwrap();
        let (mut now, mut leases, mut tickets) = (0, Vec::new(), Vec::new());
        for (call, a, b, pick, numbers) in calls {
            let mut request = Request::new().cost(a).priority(b as i32);
            request.key = key;
            let result = match call {
                0..=2 => engine.attempt(id, &request, now).map(|lease| leases.push(lease)),
                3 => engine.peek(id, &request, now).map(drop),
                4 => engine.acquire(id, &request.timeout(b), now).map(|acquired| match acquired {
                    Acquired::Ready(lease) => leases.push(lease),
                    Acquired::Waiting(ticket) => tickets.push(ticket),
                }),
                5 => { now = a; Ok(()) }
                6..=8 if leases.is_empty() => Ok(()),
                6 => pick.get_mut(&mut leases).settle(&mut engine, Cost::Permits(a), now),
                7 => { pick.get_mut(&mut leases).refund(&mut engine, now); Ok(()) }
                8 => { pick.get_mut(&mut leases).release(&mut engine, now); Ok(()) }
                9 => engine.adjust(id, if b % 2 == 0 { a as i64 } else { (a as i64).wrapping_neg() }, key, now).map(drop),
                10 => engine.pause(id, a, key, now).and_then(|()| if b > 2 { engine.resume(id, key) } else { Ok(()) }),
                11 => engine.reconfigure(id, &definition(shape, numbers).1, now),
                12 if b == 0 => engine.reset(id, Key::None),
                12 => engine.replenish(id, now).map(drop),
                13 => engine.snapshot(id, now, a).and_then(|snapshot| engine.restore(id, &snapshot, now, b)),
                _ => {
                    let number = if b > MAX_TIME { u128::MAX } else { a.into() };
                    let snapshot = tampered(&engine.snapshot(id, now, now).unwrap(), pick, number);
                    let before = engine.snapshot(id, now, now);
                    let result = engine.restore(id, &snapshot, now, now);
                    prop_assert!(result.is_ok() || engine.snapshot(id, now, now) == before, "a refusal changed it");
                    result
                }
            };
            let allowed = match call {
                0..=4 | 6 | 9 | 10 => Some(ErrorKind::InvalidRequest),
                14.. => Some(ErrorKind::InvalidSnapshot),
                _ => None,
            };
            if let Err(error) = result {
                prop_assert!(Some(error.kind()) == allowed, "{error}");
            }
            while engine.poll(now).is_some() {}
            leases.extend(tickets.iter_mut().filter_map(|ticket| engine.collect(ticket)));
            read_everything(&mut engine, id, key, now);
        }
        engine.close(id, now);
        while engine.poll(now).is_some() {}
        prop_assert_eq!(engine.next_deadline(), None);
    }
}
