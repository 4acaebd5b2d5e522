//! However plans and overrides alternate, a key never gets more than the largest would give.

use paceline::Plan;
use proptest::prelude::*;

use crate::history::{DAY, KEY, RATES, SECOND, START, Step, Subject, every_rate, options, plan, steps};
use crate::seeded;

/// Replays each grant on a limiter that has only the largest numbers, which must grant it too.
fn stays_within(
    policy: &str,
    largest: &str,
    numbers: &[String],
    steps: &[Step],
) -> Result<(), TestCaseError> {
    let mut subject = Subject::new(&format!("{policy} {}", numbers[0]));
    let mut alone = Subject::new(&format!("{policy} {largest}"));
    let plans: Vec<Plan> = numbers[1..].iter().map(|text| plan(text)).chain([plan(largest)]).collect();
    for &step in steps {
        if let (Some(lease), Step::Attempt(_, cost)) = (subject.take(step, &plans), step) {
            alone.now = subject.now;
            prop_assert!(
                !lease.is_granted() || alone.attempt(cost, None).is_granted(),
                "{step:?} at {}",
                subject.now
            );
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn limits_that_take_turns_stay_within_the_largest(
        policy in prop::sample::select(every_rate()),
        limits in prop::collection::vec(0..=12u64, 2..5),
        steps in steps(2 * SECOND),
    ) {
        let numbers: Vec<_> = limits.iter().map(|limit| format!("limit={limit} per=1s")).collect();
        stays_within(policy, "limit=12 per=1s", &numbers, &steps)?;
    }

    #[test]
    fn buckets_of_any_rate_and_burst_stay_within_the_fastest_and_deepest(
        numbers in prop::collection::vec((1..=20u64, 1..9u64, 1..=15u64), 2..5),
        steps in steps(2 * SECOND),
    ) {
        let text = |(limit, seconds, burst): &(u64, u64, u64)| format!("limit={} per={seconds}s burst={burst}", limit * seconds / 3 + 1);
        stays_within("token-bucket", "limit=8 per=1s burst=15", &numbers.iter().map(text).collect::<Vec<_>>(), &steps)?;
    }

    #[test]
    fn longer_periods_stay_within_a_larger_limit_on_a_shorter_one(
        policy in prop::sample::select(vec![RATES[1], RATES[3], RATES[4]]),
        numbers in prop::collection::vec((1..=12u64, 1..5u64), 2..5),
        steps in steps(4 * SECOND),
    ) {
        let numbers: Vec<_> = numbers.iter().map(|(limit, seconds)| format!("limit={limit} per={seconds}s")).collect();
        stays_within(policy, "limit=12 per=1s", &numbers, &steps)?;
    }

    /// Neither is the larger here, so each must hold for its own requests.
    #[test]
    fn a_short_window_does_not_refresh_a_long_one(
        policy in prop::sample::select(vec![RATES[1], RATES[3], RATES[4]]),
        steps in steps(4 * SECOND),
    ) {
        let texts = ["limit=20 per=10s", "limit=4 per=1s"];
        let mut subject = Subject::new(&format!("{policy} {}", texts[1]));
        let mut alone = texts.map(|text| Subject::new(&format!("{policy} {text}")));
        for step in steps.into_iter().filter(|step| !matches!(step, Step::Override(..))) {
            if let (Some(lease), Step::Attempt(at, cost)) = (subject.take(step, &[plan(texts[0])]), step) {
                alone[at % 2].now = subject.now;
                prop_assert!(!lease.is_granted() || alone[at % 2].attempt(cost, None).is_granted());
            }
        }
    }

    #[test]
    fn moving_the_billing_day_or_the_zone_brings_no_quota_sooner(
        calendars in prop::collection::vec((1..=31u8, prop::sample::select(vec!["UTC", "Pacific/Kiritimati", "America/Santiago"])), 1..6),
        steps in steps(40 * DAY),
    ) {
        let plans: Vec<_> = calendars.iter().map(|(day, zone)| plan(&format!("startDay={day} timeZone={zone}"))).collect();
        let (mut subject, mut granted) = (Subject::new("fixed-window limit=1000 per=1mo"), 0);
        for step in steps {
            let step = if let Step::Attempt(at, cost) = step { Step::Attempt(at, 100 * cost) } else { step };
            if let (Some(lease), Step::Attempt(_, cost)) = (subject.take(step, &plans), step) {
                granted += if lease.is_granted() { cost } else { 0 };
                // One calendar alone gives the rest of the first month, and each that has begun since.
                prop_assert!(granted <= 2_000 + (subject.now - START) / (30 * DAY / 1_000));
            }
        }
    }

    #[test]
    fn a_downgraded_bucket_clears_no_later_than_before(
        numbers in prop::collection::vec((1..=1_000_000u64, prop::sample::select(vec!["1s", "7s", "1h", "1d"])), 2..6),
        turns in prop::collection::vec((0..6usize, 0..600u64, 0..SECOND), 1..40),
    ) {
        let plans: Vec<_> = numbers.iter().map(|(limit, per)| plan(&format!("limit={limit} per={per}"))).collect();
        let (mut subject, mut clears_at) = (Subject::new("token-bucket limit=10 per=1d"), 0);
        for (at, cost, wait) in turns {
            subject.now += wait;
            let reset = subject.attempt(0, plans.get(at)).reading().reset.unwrap();
            // The end of a carried debt is a whole microsecond.
            prop_assert!(reset == 0 || subject.now + reset <= clears_at + 1_000);
            clears_at = subject.now + subject.attempt(cost, plans.get(at)).reading().reset.unwrap();
        }
    }
}

#[test]
fn a_key_that_always_picks_the_window_that_ends_soonest_gets_one_quota_a_day() {
    let zones =
        ["Pacific/Auckland", "Asia/Kathmandu", "Europe/Berlin", "America/St_Johns", "Pacific/Honolulu"];
    let plans = zones.map(|zone| plan(&format!("timeZone={zone}")));
    let (mut subject, mut granted) = (Subject::new("fixed-window limit=100 per=1d"), 0);
    while subject.now < START + 30 * DAY {
        let reset = |subject: &mut Subject, plan| subject.peek_at(subject.now, 1, plan).reading().reset;
        let soonest =
            plans.iter().map(Some).chain([None]).min_by_key(|&plan| reset(&mut subject, plan)).unwrap();
        granted += (0..).take_while(|_| subject.attempt(1, soonest).is_granted()).count();
        subject.now += 900 * SECOND;
    }
    assert!((2_800..=3_100).contains(&granted), "{granted}");
}

#[test]
fn a_snapshot_carries_a_debt_into_a_slower_bucket() {
    let mut fast = Subject::new("token-bucket limit=86400 per=1d");
    assert!(fast.attempt(500, None).is_granted());
    let snapshot = fast.call(|engine, id, now| engine.snapshot(id, now, now));
    let mut slow = Subject { now: fast.now + 100 * SECOND, ..Subject::new("token-bucket limit=10 per=1d") };
    slow.call(|engine, id, now| engine.restore(id, &snapshot, now, now));
    assert_eq!(slow.attempt(1, None).retry_after, Some(391 * SECOND));
}

#[test]
fn reconfigure_carries_a_debt_too_and_then_goes_back_to_the_fast_path() {
    let mut subject = Subject::new("token-bucket limit=1000 per=1000s");
    assert!(subject.attempt(500, None).is_granted());
    subject.call(|engine, id, now| engine.reconfigure(id, &options("limit=10 per=1d"), now));
    let denied = subject.attempt(1, None);
    assert_eq!((denied.retry_after, denied.reading().used), (Some(491 * SECOND), 500));

    subject.now += 500 * SECOND;
    assert_eq!(subject.attempt(1, None).reading().remaining, 9);
    let paceline::Key::One(key) = KEY else { unreachable!() };
    let fast = subject.engine.decide_plain(subject.id, 1, Some(key), paceline::Mode::Attempt, subject.now);
    assert_eq!(fast.map(|answer| answer.reading.reset), Some(Some(DAY / 5)));
}

/// What a key gets that takes all it can under each plan in turn, at every step.
fn greedy(policy: &str, plans: &[&str], step: u64, span: u64) -> usize {
    let (mut subject, mut granted) = (Subject::new(&format!("{policy} {}", plans[0])), 0);
    let plans: Vec<_> = plans.iter().map(|text| plan(text)).collect();
    while subject.now < START + span {
        for plan in &plans {
            granted += (0..).take_while(|_| subject.attempt(1, Some(plan)).is_granted()).count();
        }
        subject.now += step;
    }
    granted
}

#[test]
fn two_periods_together_give_no_more_than_the_better_alone() {
    let numbers = [(60, 2), (5, 3), (60, 7), (10, 1), (3, 1), (25, 4)];
    for policy in &RATES[1..6] {
        for (one, other) in numbers.iter().flat_map(|one| numbers.iter().map(move |other| (one, other))) {
            let plans = [one, other].map(|(limit, seconds)| format!("limit={limit} per={seconds}s"));
            let run = |plans: &[&str]| greedy(policy, plans, SECOND / 4, 84 * SECOND);
            let (mixed, alone) = (run(&[&plans[0], &plans[1]]), run(&[&plans[0]]).max(run(&[&plans[1]])));
            // The last window may have just begun.
            assert!(mixed <= alone + 60, "{policy}, {plans:?}: {mixed} against {alone}");
        }
    }
}

#[test]
fn two_calendars_together_give_no_more_than_one_even_of_a_small_quota() {
    for plans in [
        ["limit=10 per=1mo startDay=2", "limit=10 per=1mo startDay=15"],
        ["limit=20 per=1w timeZone=Asia/Kathmandu", "limit=10 per=1w timeZone=America/Havana"],
    ] {
        let run = |plans: &[&str]| greedy("fixed-window", plans, DAY / 8, 1_000 * DAY);
        assert!(run(&plans) <= run(&plans[..1]) + 10, "{plans:?}: {}", run(&plans));
    }
}
