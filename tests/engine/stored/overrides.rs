//! What a table does for overrides and plans beyond what one engine does: expiry, pages and other definitions.

use paceline::store::table::PAGE_ROWS;
use paceline::store::{Action, MemberPlan, Rule, SharedLimit};
use paceline::{Nanos, StoreErrorKind};

use super::rig::*;

fn of(limit: u64) -> Option<MemberPlan> {
    Some(MemberPlan { limit: Some(limit), ..MemberPlan::NONE })
}

fn set(store: &mut Store, limits: &[SharedLimit], plans: Vec<Option<MemberPlan>>, duration: Option<Nanos>) {
    store.call_with(limits, Action::Override { duration }, Some("u1"), plans).unwrap();
}

#[test]
fn a_row_lasts_as_long_as_its_override_and_no_reset_ends_that() {
    for limit in every_policy(5, SECOND) {
        let (mut store, limits) = (Store::default(), [limit]);
        set(&mut store, &limits, vec![of(50)], Some(30 * DAY));
        for (action, key) in
            [(Action::Reset, None), (Action::Reset, Some("u1")), (Action::ResetMember { at: 0 }, None)]
        {
            store.take(&limits, 50).unwrap();
            store.call(&limits, action, key).unwrap();
        }
        store.now = 30 * DAY - 1;
        assert_eq!(store.remaining(&limits), [50]);
        assert_eq!(store.call(&limits, Action::Keys, None).unwrap().keys.len(), 1);
        store.now += 1;
        assert_eq!(store.remaining(&limits), [5]);
        assert!(store.table.rows.is_empty());
    }
}

#[test]
fn an_override_follows_its_member_through_other_definitions() {
    let tokens = |limit| SharedLimit { unit: "tokens".into(), ..limit };
    let (window, day) = (limit(WINDOW, 5, MINUTE), limit(WINDOW, 7, DAY));
    let first = [named("rate", bucket(5, SECOND, 5)), tokens(window.clone())];
    let mut store = Store::default();
    set(&mut store, &first, vec![Some(MemberPlan { burst: Some(60), ..of(50).unwrap() }), of(70)], None);
    for (limits, expected) in [
        (vec![tokens(day.clone()), named("rate", bucket(5, DAY, 5))], vec![70, 60]),
        (vec![named("rate", day.clone()), named("quota", tokens(day.clone()))], vec![50, 7]),
        (vec![named("renamed", bucket(5, SECOND, 5)), day.clone()], vec![60, 7]),
        (vec![named("other", bucket(5, DAY, 5))], vec![5]),
        (vec![SharedLimit { by: Some("route".into()), ..first[0].clone() }], vec![5]),
    ] {
        assert_eq!(store.remaining(&limits), expected, "{limits:?}");
    }
    set(&mut store, &[named("rate", day)], vec![None], None);
    assert_eq!(store.remaining(&first), [5, 5], "clearing ends those of members that are gone too");
}

#[test]
fn overrides_and_a_members_reset_go_through_every_page() {
    let (mut store, limits) = (Store::default(), [limit(WINDOW, 5, DAY), limit(Rule::SlidingLog, 5, DAY)]);
    for key in (0..=PAGE_ROWS).map(|key| key.to_string()) {
        let decide = Action::Decide { costs: vec![Some(2); 2], within: 0, blocks: false };
        store
            .call_with(&limits, Action::Override { duration: Some(DAY) }, Some(&key), vec![None, of(9)])
            .unwrap();
        store.call(&limits, decide, Some(&key)).unwrap();
    }
    store.call(&limits, Action::Pause { duration: DAY }, None).unwrap();
    store.now = MINUTE;
    store.call(&limits, Action::ResetMember { at: 1 }, None).unwrap();
    let overrides = store.call(&limits, Action::Overrides, None).unwrap().overrides;
    assert_eq!(overrides.len(), PAGE_ROWS + 1);
    for found in overrides {
        assert_eq!((found.at, Some(found.plan), found.left), (1, of(9), Some(DAY - MINUTE)));
        let reply = store.call(&limits, Action::Peek { costs: vec![Some(0); 2] }, Some(&found.key)).unwrap();
        let left: Vec<_> = reply.readings.iter().flatten().map(|reading| reading.remaining).collect();
        assert_eq!((left, reply.paused), (vec![3, 9], DAY - MINUTE));
    }
}

#[test]
fn a_refusal_under_the_same_plan_writes_nothing() {
    let (mut store, limits) = (Store::default(), [bucket(5, DAY, 5), limit(WINDOW, 5, SECOND)]);
    set(&mut store, &limits, vec![of(2), None], None);
    let mut decide = |now| {
        let decide = Action::Decide { costs: vec![Some(2); 2], within: 0, blocks: false };
        store.now = now;
        let reply = store.call_with(&limits, decide, Some("u1"), vec![of(9), of(9)]).unwrap();
        (reply.grant.is_some(), store.table.rows.clone())
    };
    let (_, rows) = decide(0);
    assert_eq!([decide(1), decide(MINUTE)], [(false, rows.clone()), (false, rows)]);
}

#[test]
fn no_turn_is_reserved_beyond_an_override() {
    let (mut store, limits) = (Store::default(), [bucket(1, DAY, 1)]);
    let plan = MemberPlan { limit: Some(86_400), burst: Some(1), ..MemberPlan::NONE };
    set(&mut store, &limits, vec![Some(plan)], Some(SECOND * 3 / 2));
    let granted = [0; 3].map(|_| store.decide(&limits, 1, MINUTE).grant.is_some());
    assert_eq!(granted, [true, true, false]);
}

#[test]
fn numbers_that_a_member_has_no_use_for_are_refused() {
    let (mut store, limits) = (Store::default(), [slots(1, DAY)]);
    let plans = vec![Some(MemberPlan { burst: Some(2), ..MemberPlan::NONE })];
    for (action, key) in
        [(Action::Override { duration: None }, Some("u1")), (Action::ResetMember { at: 1 }, None)]
    {
        assert_eq!(
            store.call_with(&limits, action, key, plans.clone()).unwrap_err().kind,
            StoreErrorKind::Unusable
        );
    }
    assert!(store.table.rows.is_empty());
}
