use paceline::store::table::{Call, OldRow, OldState};
use paceline::store::{Action, Rule, SharedLimit, StoreKey};
use paceline::{Request, StoreErrorKind};

use super::rig::*;

#[test]
fn a_renewed_slot_keeps_its_name_and_outlasts_later_ones() {
    let (mut store, limits) = (Store::default(), [slots(3, 5 * SECOND)]);
    let grants = [0, 1, 2].map(|at| {
        store.now = at * SECOND;
        store.take(&limits, 1).unwrap()
    });
    store.now = 4 * SECOND;
    assert!(store.renew(&limits, &grants[0]));
    store.now = 6 * SECOND;
    assert!(!store.renew(&limits, &grants[1]));
    store.now = 8 * SECOND;
    store.release(&limits, &grants[2]);
    assert_eq!(store.remaining(&limits), [2]);
    store.release(&limits, &grants[0]);
    assert_eq!(store.remaining(&limits), [3]);
}

#[test]
fn a_busy_buckets_row_stays_small_and_its_refunds_mint_nothing() {
    let (mut store, limits) = (Store::default(), [bucket(100_000, DAY, 100_000)]);
    let (mut engine, limiter) = in_memory(&limits[0]);
    let mut grants = Vec::new();
    for _ in 0..1000 {
        let lease = engine.attempt(limiter, &Request::new().cost(50), store.now).unwrap();
        grants.push((lease, store.take(&limits, 50).unwrap()));
        store.now += SECOND;
    }
    assert!(store.table.rows.values().all(|(state, _)| state.len() < 2500));
    let mut shortfall = 0;
    for (mut lease, grant) in grants {
        lease.refund(&mut engine, store.now);
        store.refund(&limits, &grant, 50);
        let exact = engine.peek(limiter, &Request::new().cost(0), store.now).unwrap().readings[0].remaining;
        shortfall = exact.checked_sub(store.remaining(&limits)[0]).expect("no more than in memory");
    }
    assert!(shortfall < 2500, "{shortfall} of 50,000 permits did not come back");
}

#[test]
fn a_batchs_grant_is_refunded_and_settled_in_parts() {
    for limits in [[bucket(100, DAY, 100)], [limit(WINDOW, 100, DAY)]] {
        let mut store = Store::default();
        let grant = store.take(&limits, 50).unwrap();
        store.take(&limits, 20).unwrap();
        store.refund(&limits, &grant, 1);
        store.refund(&limits, &grant, 30);
        for (charged, real) in [(5, 2), (5, 6)] {
            let (charged, real) = (vec![Some(charged)], vec![Some(real)]);
            store.act(&limits, Action::Settle { grant: grant.clone(), charged, real });
        }
        assert_eq!(store.remaining(&limits), [63]);
    }
}

#[test]
fn every_changed_or_missing_byte_is_refused_until_a_reset() {
    let (mut store, limits) = (Store::default(), every_policy(3, MINUTE));
    store.take(&limits, 2).unwrap();
    let rows = store.table.rows.clone();
    assert_eq!(rows.len(), 2, "one for the name, and one for the key");
    for (id, (bytes, expires)) in &rows {
        let mut error_with = |bytes: &[u8]| {
            store.table.rows = rows.clone();
            store.table.rows.insert(id.clone(), (bytes.into(), *expires));
            store.call(&limits, Action::Statistics, Some("u1")).unwrap_err().kind
        };
        for at in 0..bytes.len() {
            assert_eq!(error_with(&bytes[..at]), StoreErrorKind::Damaged);
            let mut changed = bytes.clone();
            changed[at] ^= 4;
            let kind = if at == 1 { StoreErrorKind::Newer } else { StoreErrorKind::Damaged };
            assert_eq!(error_with(&changed), kind);
        }
        store.call(&limits, Action::Reset, None).unwrap();
        assert_eq!(store.remaining(&limits), [3; 8]);
    }
}

#[test]
fn a_clock_that_steps_back_is_held() {
    let (mut store, limits) = (Store { now: 100 * SECOND, ..Store::default() }, [bucket(1, 10 * SECOND, 1)]);
    store.take(&limits, 1).unwrap();
    store.now = SECOND;
    let reply = store.decide(&limits, 1, 0);
    assert_eq!((reply.grant, reply.readings[0].unwrap().wait), (None, 10 * SECOND));
}

#[test]
fn an_operation_that_does_not_fit_its_definition_is_refused() {
    let (mut store, limits) = (Store::default(), [bucket(1, SECOND, 1)]);
    for (limits, action, key) in [
        (&limits, Action::Decide { costs: vec![Some(1)], within: 0, blocks: false }, None),
        (&limits, Action::Release { grant: "other".into(), charged: vec![Some(1)] }, Some("u1")),
        (&[bucket(1, 0, 1)], Action::Statistics, Some("u1")),
    ] {
        assert_eq!(store.call(limits, action, key).unwrap_err().kind, StoreErrorKind::Unusable);
    }
    assert!(store.table.rows.is_empty());
}

#[test]
fn a_counter_goes_on_from_a_count_of_version_1_and_apart_from_a_limiter_of_its_name() {
    let hits = |rule| [SharedLimit { by: Some("key".into()), ..named("hits", limit(rule, 10, DAY)) }];
    let (counter, window) = (hits(Rule::Counter), hits(Rule::FixedWindow { from_first_hit: true }));
    let mut store = Store { now: SECOND, ..Store::default() };
    let row = OldRow { id: "count".into(), state: OldState::Count(4), expires_ms: 60_000 };
    store.table.run(Call::carry("api", StoreKey::new("u1", false), vec![row], false), store.now).unwrap();
    store.take(&window, 1).unwrap();
    let reading = store.decide(&counter, 1, 0).readings[0].unwrap();
    assert_eq!((reading.remaining, reading.reset), (5, 59 * SECOND));
    store.call(&window, Action::Pause { duration: DAY }, None).unwrap();
    assert!(store.take(&counter, 1).is_some());
    store.call(&window, Action::Reset, None).unwrap();
    assert_eq!([store.remaining(&counter), store.remaining(&window)], [[4], [10]]);
}

#[test]
fn a_version_1_record_whose_options_would_now_be_ambiguous_keeps_its_meaning() {
    // Written by 0.1.0 at 1 s: 4 spent of { limit: "10.000", per: "1M" }.
    let hex = "50018094ebdc03000c66697865642d77696e646f7702056c696d6974010631302e303030037065720102314d000000809cb2e5db01040037ff3831b4ec9eb2";
    let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
    let state = OldState::Record(bytes.collect());
    let row = OldRow { id: "fixed-window.user..".into(), state, expires_ms: 60_000 };
    let (mut store, limits) = (Store { now: 59 * SECOND, ..Store::default() }, [limit(WINDOW, 10, MINUTE)]);
    store.table.run(Call::carry("api", StoreKey::new("u1", false), vec![row], false), store.now).unwrap();
    assert_eq!(store.remaining(&limits), [6]);
    store.now = MINUTE;
    assert_eq!(store.remaining(&limits), [10]);
}
