use crate::paceline::limiter::partitions::{partitioned, supply};
use crate::paceline::limiter::time_zones::{self, Offset};
use crate::paceline::limiter::types::{MemberPlan, Reading};
use crate::paceline::limiter::{control, inspection, settlement};
use crate::support::*;

const DAY: u64 = 24 * HOUR;

fn limit_of(member: &str, limit: u64) -> MemberPlan {
    MemberPlan { limit: Some(limit), ..no_numbers(member) }
}

fn no_numbers(member: &str) -> MemberPlan {
    MemberPlan {
        member: member.into(),
        limit: None,
        per: None,
        burst: None,
        time_zone: None,
        start_day: None,
    }
}

fn under(plan: &[MemberPlan]) -> Request {
    Request { plan: Some(plan.to_vec()), ..keyed("ann") }
}

fn ann() -> Key {
    Key::One("ann".into())
}

fn each_user(name: &str) -> Vec<Setting> {
    vec![Setting::Name(name.into()), Setting::By("user".into())]
}

fn window(limit: u64, per: Period) -> Policy {
    Policy::FixedWindow(FixedWindow { limit, per, align: None })
}

/// 2 an hour as `rate`, and 100 a day as `daily`.
fn api() -> Checked<Limiter> {
    let rate = create(&bucket(2, HOUR), &each_user("rate"))?;
    let daily = create(&window(100, Period::Duration(DAY)), &each_user("daily"))?;
    Ok(chain(&[&rate, &daily], &[])?)
}

fn readings(limiter: &Limiter, request: &Request) -> Checked<Vec<Reading>> {
    Ok(match limiter.attempt(request)? {
        Answer::Granted(lease) => lease.figures().readings,
        Answer::Refused(refusal) => refusal.figures.readings,
    })
}

/// Each member's limit and use after an attempt.
fn standing(limiter: &Limiter, request: &Request) -> Checked<Vec<(u64, u64)>> {
    Ok(readings(limiter, request)?.iter().map(|it| (it.limit, it.used.unwrap_or(u64::MAX))).collect())
}

pub async fn a_plan_changes_the_numbers_and_keeps_the_usage() -> Checked {
    let (api, paid) = (api()?, [limit_of("rate", 10), limit_of("daily", 500)]);
    expect!(standing(&api, &Request { cost: Cost::Permits(5), ..under(&paid) })?, [(10, 5), (500, 5)]);
    expect!(inspection::statistics_under(&api, &ann(), &[limit_of("rate", 20)])?.available, 15);
    expect!(api.statistics(&ann())?.available, 5);
    expect!(standing(&api, &keyed("ann"))?, [(2, 5), (100, 5)]);

    let lone = create(&bucket(1, HOUR), &[Setting::By("user".into())])?;
    let spaced = [MemberPlan { per: Some(Period::Duration(SECOND)), burst: Some(1), ..limit_of("", 4) }];
    granted(lone.attempt(&under(&spaced))?)?;
    expect!(granted(lone.acquire(under(&spaced)).await?)?.figures().waited, 250 * MS);
    Ok(())
}

pub async fn a_bad_plan_names_its_cause() -> Checked {
    let api = api()?;
    let attempt = |plan: &[MemberPlan]| api.attempt(&under(plan));
    expect_error!(attempt(&[limit_of("rat", 5)]), InvalidRequest, "\"rat\"");
    expect_error!(attempt(&[limit_of("rate", u64::MAX)]), InvalidRequest, "\"limit\"");
    expect_error!(attempt(&[limit_of("rate", 5), no_numbers("daily")]), InvalidRequest, "plan[1] gives no");
    expect_error!(attempt(&[limit_of("rate", 5), limit_of("rate", 6)]), InvalidRequest, "twice");
    expect_error!(attempt(&[limit_of("rate", 5), limit_of("", 6)]), InvalidRequest, "names no member");
    expect_error!(attempt(&vec![limit_of("rate", 5); 257]), InvalidRequest, "256 members");
    let late = MemberPlan { start_day: Some(32), ..no_numbers("daily") };
    expect_error!(attempt(&[late]), InvalidRequest, "startDay");
    expect!(api.statistics(&ann())?.available, 2);
    Ok(())
}

pub async fn an_override_wins_until_it_ends() -> Checked {
    let (api, plan) = (api()?, [limit_of("rate", 10)]);
    control::set_override(&api, &[limit_of("rate", 50)], &ann(), Some(2 * SECOND))?;
    control::reset(&api, &EVERYONE)?;
    wait_for(SECOND).await;
    expect!(readings(&api, &under(&plan))?[0].limit, 50);
    let listed = inspection::overrides(&api)?;
    let listed: Vec<_> =
        listed.iter().map(|it| (it.key.as_deref(), it.by.as_deref(), it.expires_in)).collect();
    expect!(listed, [(Some("ann"), Some("user"), Some(SECOND))]);
    wait_for(SECOND).await;
    expect!((readings(&api, &under(&plan))?[0].limit, inspection::overrides(&api)?.len()), (10, 0));

    let monthly = [MemberPlan { per: Some(Period::Months(3)), start_day: Some(31), ..limit_of("daily", 7) }];
    control::set_override(&api, &monthly, &ann(), None)?;
    expect!(format!("{:?}", inspection::overrides(&api)?[0].plan), format!("{monthly:?}"));
    control::clear_override(&api, &ann())?;
    expect!(readings(&api, &keyed("ann"))?[1].limit, 100);
    Ok(())
}

/// When a window of this limiter ends, as the time past a UTC midnight and the days from now, rounded up.
fn window_end(limiter: &Limiter, request: &Request) -> Checked<(u64, u64)> {
    let in_utc = readings(&create(&window(1, Period::Duration(DAY)), &[])?, &ONE)?[0].reset.unwrap();
    let reset = readings(limiter, request)?[0].reset.unwrap();
    Ok(((reset + DAY - in_utc) % DAY, reset.div_ceil(DAY)))
}

/// Makes a call, for which Kathmandu is the one zone that is known.
fn with_zones<T>(call: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
    loop {
        match call() {
            Err(Error { kind: ErrorKind::NeedsZone, zones, .. }) => {
                let need = zones[0].clone();
                let offsets = [Offset { since: need.since, seconds: 20_700 }];
                let is_known = need.name.eq_ignore_ascii_case("Asia/Kathmandu");
                time_zones::supply(&need, is_known.then_some(&offsets))?;
            }
            result => return result,
        }
    }
}

/// The runner's clock starts on 15 January 2027, at 08:30 UTC.
pub async fn months_start_on_the_billing_day() -> Checked {
    let monthly = |settings| create(&window(9, Period::Months(1)), settings);
    expect!(window_end(&monthly(&[])?, &ONE)?, (0, 17));
    expect!(window_end(&monthly(&[Setting::StartDay(20)])?, &ONE)?, (0, 5));
    let quarterly = monthly(&[])?;
    control::reconfigure(&quarterly, &[Setting::Months(3)])?;
    expect!(window_end(&quarterly, &ONE)?, (0, 76));
    expect_error!(create(&window(9, Period::Months(0)), &[]), InvalidOption, "months");
    Ok(())
}

pub async fn the_guest_supplies_a_zone() -> Checked {
    let daily = |zone: &str| create(&window(9, Period::Duration(DAY)), &[Setting::TimeZone(zone.into())]);
    expect!(window_end(&daily("UTC")?, &ONE)?, (0, 1));
    let need = daily("Asia/Kathmandu").err().and_then(|mut error| error.zones.pop());
    let need = need.ok_or_else(|| Fault("no need".into()))?;
    let wild = [Offset { since: need.since, seconds: i32::MAX }];
    expect_error!(time_zones::supply(&need, Some(&wild)), InvalidRequest, "offset");
    expect_error!(with_zones(|| daily("Mars/Olympus")), InvalidOption, "Mars/Olympus");

    // A partition that was supplied stays so while its zone is.
    let (table, _) = partitioned(&[])?;
    let need = table.attempt(&keyed("ann")).err().and_then(|error| error.need).unwrap();
    supply(&table, &need, with_zones(|| daily("Asia/Kathmandu"))?)?;
    expect_error!(table.attempt(&keyed("ann")), NeedsZone, "Asia/Kathmandu");
    granted(with_zones(|| table.attempt(&keyed("ann")))?)?;
    expect!(window_end(&table, &keyed("ann"))?, (18 * HOUR + 900 * SECOND, 1));

    let planned = create(&window(9, Period::Months(1)), &each_user("monthly"))?;
    let zone = Some("asia/kathmandu".into());
    let request = under(&[MemberPlan { time_zone: zone, start_day: Some(20), ..no_numbers("monthly") }]);
    granted(with_zones(|| planned.attempt(&request))?)?;
    expect!(window_end(&planned, &request)?, (18 * HOUR + 900 * SECOND, 5));
    Ok(())
}

pub async fn a_refusal_can_lock_a_key_out() -> Checked {
    let login = create(&bucket(1, SECOND), &[Setting::By("user".into()), Setting::BlockFor(HOUR)])?;
    granted(login.attempt(&keyed("ann"))?)?;
    expect!(hint(&login, &keyed("ann"))?, Some(HOUR));
    wait_for(SECOND).await;
    expect!(reason(login.attempt(&keyed("ann"))?), Some(Reason::Paused));
    expect!(hint(&login, &keyed("ann"))?, Some(HOUR - SECOND));
    control::resume(&login, &Target { key: ann(), member: None })?;
    granted(login.attempt(&keyed("ann"))?).map(drop)
}

pub async fn a_dry_run_only_reports() -> Checked {
    let trial = create(&bucket(1, HOUR), &[Setting::Enforce(false)])?;
    expect!(inspection::members(&trial)?[0].enforced, false);
    let [first, second] = [granted(trial.attempt(&ONE)?)?, granted(trial.acquire(ONE).await?)?];
    expect!([first.figures().would_deny, second.figures().would_deny], [false, true]);
    settlement::refund(&second);
    control::reconfigure(&trial, &[Setting::Enforce(true)])?;
    expect!(hint(&trial, &ONE)?, Some(HOUR));
    Ok(())
}

pub async fn a_control_call_can_name_a_member() -> Checked {
    let (api, only) = (api()?, |member: &str| Target { key: ann(), member: Some(member.into()) });
    let used = || {
        let inspection::Forecast::Granted(figures) =
            inspection::peek(&api, &Request { cost: Cost::Permits(0), ..keyed("ann") })?
        else {
            return Err(Fault("the probe was refused".into()));
        };
        Ok(figures.readings.iter().filter_map(|it| it.used).collect::<Vec<_>>())
    };
    granted(api.attempt(&keyed("ann"))?)?;
    expect!(control::adjust(&api, -30, &only("daily"))?, -30);
    expect!(used()?, [1, 31]);
    control::reset(&api, &only("rate"))?;
    expect!(used()?, [0, 31]);
    expect!(control::adjust(&api, 1_000, &only("daily"))?, 31);

    control::pause(&api, 5 * SECOND, &only("daily"))?;
    control::resume(&api, &only("rate"))?;
    expect!(hint(&api, &keyed("ann"))?, Some(5 * SECOND));
    control::sync(&api, &[("Retry-After".into(), "7".into())], &only("rate"), &[])?;
    control::resume(&api, &only("daily"))?;
    expect!(hint(&api, &keyed("ann"))?, Some(7 * SECOND));
    expect_error!(control::reset(&api, &only("weekly")), InvalidRequest, "weekly");
    Ok(())
}

pub async fn each_unit_is_settled_once() -> Checked {
    let [input, output] =
        ["input", "output"].map(|unit| create(&bucket(100, HOUR), &[Setting::Unit(unit.into())]));
    let (input, output) = (input?, output?);
    let units =
        |costs: &[(&str, u64)]| Cost::Units(costs.iter().map(|&(unit, cost)| (unit.into(), cost)).collect());
    let api = chain(&[&input, &output], &[])?;
    let lease = granted(api.attempt(&Request { cost: units(&[("input", 50), ("output", 50)]), ..ONE })?)?;
    settlement::settle(&lease, &units(&[("input", 10)]))?;
    settlement::settle(&lease, &units(&[("input", 0), ("output", 20)]))?;
    expect!([available(&input)?, available(&output)?], [90, 80]);
    Ok(())
}

pub async fn a_definition_goes_out_and_comes_back() -> Checked {
    let api = api()?;
    granted(api.attempt(&keyed("ann"))?)?;
    let json = inspection::definition(&api)?;
    expect!(standing(&from_definition(&json)?, &keyed("ann"))?, [(2, 1), (100, 1)]);
    expect_error!(control::update(&api, &json.replace("limit", "limt")), InvalidOption, "chain[0]");
    control::update(&api, &json.replace("100", "300"))?;
    expect!(standing(&api, &keyed("ann"))?, [(2, 2), (300, 2)]);
    Ok(())
}
