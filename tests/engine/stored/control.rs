use paceline::StoreErrorKind;
use paceline::store::table::{Call, PAGE_ROWS, Reply};
use paceline::store::{Action, Rule, SharedLimit};

use super::rig::*;

fn stored_definition(store: &mut Store) -> Option<String> {
    let Ok(Reply::Definition(json)) = store.table.run(Call::definition("api"), store.now) else { panic!() };
    json
}

#[test]
fn a_reset_through_a_minute_window_leaves_the_day_window() {
    let both = [limit(WINDOW, 5, MINUTE), limit(WINDOW, 100, DAY)];
    for key in [Some("u1"), None] {
        let mut store = Store::default();
        store.take(&both, 5).unwrap();
        store.call(&both[..1], Action::Reset, key).unwrap();
        assert_eq!(store.remaining(&both[..1]), [5], "nor does it then start from the day's usage");
        assert_eq!(store.remaining(&both), [5, 95]);
    }
}

#[test]
fn a_control_call_must_name_a_member_of_a_recent_definition() {
    let (old, new) = ([named("rate", limit(WINDOW, 5, MINUTE))], [bucket(5, SECOND, 5)]);
    let calls = [
        (Action::Reset, None),
        (Action::Reset, Some("u1")),
        (Action::Adjust { delta: -1 }, Some("u1")),
        (Action::Pause { duration: SECOND }, Some("u1")),
        (Action::Resume, Some("u1")),
    ];
    for (action, key) in calls {
        let mut store = Store::default();
        store.call(&new, action.clone(), key).expect("no definition is stored");
        assert_eq!(stored_definition(&mut store), None);
        store.take(&old, 1);
        let other_unit = SharedLimit { unit: "tokens".into(), ..old[0].clone() };
        for unknown in [new[0].clone(), limit(WINDOW, 5, DAY), other_unit] {
            let error = store.call(&[unknown], action.clone(), key).unwrap_err();
            assert_eq!(error.kind, StoreErrorKind::UnknownMember);
            assert!(
                error.message.ends_with(r#"fixed-window per 60000 ms named "rate" by "user""#),
                "{error}"
            );
        }
        store.take(&new, 1);
        for known in [new[0].clone(), limit(WINDOW, 9, MINUTE), named("rate", limit(WINDOW, 5, DAY))] {
            store.call(&[known], action.clone(), key).unwrap();
        }
        assert!(stored_definition(&mut store).unwrap().contains("tokenBucket"));
    }
}

#[test]
fn a_definition_is_kept_while_its_usage_lasts_and_not_for_ever() {
    let (mut store, limits) = (Store::default(), [limit(Rule::SlidingLog, 5, 30 * DAY)]);
    store.take(&limits, 1).unwrap();
    store.now = 29 * DAY;
    store.table.sweep(store.now);
    assert!(stored_definition(&mut store).is_some());
    store.table.sweep(60 * DAY);
    assert!(store.table.rows.is_empty());
}

#[test]
fn a_name_remembers_a_bounded_number_of_members_and_a_key_of_fresh_states() {
    let mut store = Store::default();
    store.take(&[limit(WINDOW, 5, DAY)], 1).unwrap();
    for period in 1..300 {
        store.now += SECOND;
        store.take(&[limit(WINDOW, 5, period)], 1).unwrap();
    }
    assert!(store.table.rows.values().all(|(state, _)| state.len() < 2000));
    assert_eq!(store.remaining(&[limit(WINDOW, 5, DAY)]), [4]);
}

#[test]
fn keys_and_reset_go_through_every_page() {
    let (mut store, limits) = (Store::default(), [bucket(1, DAY, 1)]);
    for key in 0..2 * PAGE_ROWS {
        store
            .call(
                &limits,
                Action::Decide { costs: vec![Some(1)], within: 0, blocks: false },
                Some(&key.to_string()),
            )
            .unwrap();
    }
    let keys = store.call(&limits, Action::Keys, None).unwrap().keys;
    assert_eq!(keys.len(), 2 * PAGE_ROWS);
    store.call(&limits, Action::Reset, Some(&keys[7])).unwrap();
    assert!(!store.call(&limits, Action::Keys, None).unwrap().keys.contains(&keys[7]));
    store.call(&limits, Action::Reset, None).unwrap();
    assert_eq!(store.table.rows.len(), 1);
}

#[test]
fn a_release_from_before_a_reset_frees_nothing_though_no_time_has_passed() {
    for key in [Some("u1"), None] {
        let (mut store, limits) = (Store { now: DAY, ..Store::default() }, [slots(1, MINUTE)]);
        let early = store.take(&limits, 1).unwrap();
        store.call(&limits, Action::Reset, key).unwrap();
        store.take(&limits, 1).unwrap();
        store.release(&limits, &early);
        assert_eq!(store.remaining(&limits), [0]);
    }
}

#[test]
fn the_latest_definition_stays_known_while_any_is() {
    let (mut store, latest) = (Store::default(), [bucket(1, SECOND, 1)]);
    store.take(&[limit(WINDOW, 5, 30 * DAY)], 1).unwrap();
    store.take(&latest, 1).unwrap();
    store.now = 20 * DAY;
    assert!(store.call(&latest, Action::Reset, None).is_ok());
}
