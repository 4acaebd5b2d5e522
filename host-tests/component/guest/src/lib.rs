//! A guest that checks every export of `paceline-wasi.wasm`. Its runner's time is virtual, so waits are exact.

#![cfg(target_family = "wasm")]

#[macro_use]
mod support;

mod building;
mod control;
mod helpers;
mod members;
mod plans;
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
            plans::a_plan_changes_the_numbers_and_keeps_the_usage,
            plans::a_bad_plan_names_its_cause,
            plans::an_override_wins_until_it_ends,
            plans::months_start_on_the_billing_day,
            plans::the_guest_supplies_a_zone,
            plans::a_refusal_can_lock_a_key_out,
            plans::a_dry_run_only_reports,
            plans::a_control_call_can_name_a_member,
            plans::each_unit_is_settled_once,
            plans::a_definition_goes_out_and_comes_back,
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
