//! Whatever a key has been through, its answers are exact.

use paceline::Plan;
use proptest::prelude::*;

use crate::history::{DAY, SECOND, Step, Subject, every_rate, plan, steps};
use crate::seeded;

fn answers_are_exact(definition: &str, plans: &[Plan], steps: Vec<Step>) -> Result<(), TestCaseError> {
    let mut subject = Subject::new(definition);
    for step in steps {
        let Step::Attempt(at, cost) = step else {
            subject.take(step, plans);
            continue;
        };
        let (now, plan) = (subject.now, plans.get(at % (plans.len() + 1)));
        let (peeked, saved) = (subject.peek_at(now, cost, plan), subject.restored().peek_at(now, cost, plan));
        let lease = subject.attempt(cost, plan);
        for answer in [peeked, saved] {
            prop_assert_eq!((answer.status, answer.retry_after), (lease.status, lease.retry_after));
            prop_assert_eq!(answer.reading(), lease.reading());
        }
        let expires_in =
            subject.call(|engine, id, now| engine.overrides(id, now)).first().and_then(|it| it.expires_in);
        if let Some(hint) = lease.retry_after.filter(|&hint| expires_in.is_none_or(|left| hint < left)) {
            prop_assert!(!subject.peek_at(now + hint - 1, cost, plan).is_granted());
            prop_assert!(subject.peek_at(now + hint, cost, plan).is_granted());
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn peeks_snapshots_and_retry_times_agree_with_attempts(
        policy in prop::sample::select(every_rate()),
        numbers in prop::collection::vec((0..=12u64, 1..5u64), 1..4),
        steps in steps(4 * SECOND),
    ) {
        let plans: Vec<_> = numbers.iter().map(|(limit, seconds)| plan(&format!("limit={limit} per={seconds}s"))).collect();
        answers_are_exact(&format!("{policy} limit=5 per=2s"), &plans, steps)?;
    }

    #[test]
    fn they_agree_as_calendars_change(
        per in prop::sample::select(vec!["1d", "1w", "1mo"]),
        steps in steps(20 * DAY),
    ) {
        let texts = ["limit=9 timeZone=Asia/Kolkata", "timeZone=America/Havana", "per=1mo startDay=30", "limit=3 per=1h"];
        answers_are_exact(&format!("fixed-window limit=5 per={per}"), &texts.map(plan), steps)?;
    }
}
