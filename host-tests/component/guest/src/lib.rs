//! A guest that checks every export of `paceline-wasi.wasm`. Its runner's time is virtual, so waits are exact.

#![cfg(target_family = "wasm")]

#[macro_use]
mod support;

mod building;
mod control;
mod helpers;
mod members;
mod waiting;

use std::rc::Rc;

use paceline::limiter::contract::Limiter;
use support::*;

wit_bindgen::generate!({
    path: ["../../../wit", "checks.wit"],
    world: "paceline:tests/checks",
    generate_all,
});
export!(Checks);

struct Checks;

thread_local! {
    static HOURLY: Rc<Limiter> = Rc::new(defined(r#""policy": "fixed-window", "limit": 1, "per": "1h""#).unwrap());
}

impl Guest for Checks {
    async fn faults() -> Vec<String> {
        macro_rules! run {
            ($($check:path),* $(,)?) => {
                [$($check().await.err().map(|Fault(found)| format!("{}: {found}", stringify!($check)))),*]
            };
        }
        let faults = run![
            building::each_policy_gets_its_fields,
            building::each_setting_takes_effect,
            building::bad_input_names_its_cause,
            building::what_is_reserved_is_an_error,
            control::leases_settle_and_refund,
            control::outcomes_reach_breakers,
            control::a_running_limiter_can_be_changed,
            control::snapshots_carry_usage,
            helpers::addresses,
            helpers::headers,
            helpers::retries,
            members::partitions_are_supplied,
            members::a_supply_is_checked_and_lasts_one_call,
            members::what_was_built_for_an_ended_table_goes_to_no_other,
            members::own_members_are_asked_in_steps,
            waiting::a_sooner_deadline_resets_the_timer,
            waiting::a_cancelled_call_hands_the_timer_on,
            waiting::timeouts_and_closing_end_waits,
            waiting::control_calls_wake_waiters,
            waiting::many_waiters_keep_their_order,
        ];
        faults.into_iter().flatten().collect()
    }

    async fn attempt_hourly() -> bool {
        HOURLY.with(|hourly| reason(hourly.attempt(&ONE).unwrap()).is_none())
    }

    async fn acquire_hourly() -> bool {
        reason(HOURLY.with(Rc::clone).acquire(ONE).await.unwrap()).is_none()
    }
}
