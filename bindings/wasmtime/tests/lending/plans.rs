//! The host chooses a tenant's numbers, and the guest cannot.

use paceline_wasmtime::guest::Quota;
use paceline_wasmtime::{Options, Plan};

use crate::puppet::Command::{Acquire, Attempt, Statistics};
use crate::puppet::types::{ErrorKind, MemberPlan, Reason};
use crate::puppet::{Guest, Outcome, granted, keep, spend};
use crate::{SECOND, chain, lend, refused};

const RATE: &str = "tokenBucket name=rate limit=3 per=1h by=tenant";

fn plan(member: &str, limit: u64) -> Plan {
    Plan::new(&Options::new().with(member, limit)).unwrap()
}

#[test]
fn a_guest_cannot_raise_its_limit_with_a_plan() {
    let (api, _) = chain(&[RATE], "");
    let mut guest = lend(&api);
    for (command, member) in [(Attempt as fn(_) -> _, "rate"), (Acquire, "rate"), (Attempt, "")] {
        let (member, limit, mut calls) = (member.into(), Some(1_000), spend(1, 1));
        let raised = MemberPlan { member, limit, per: None, burst: None, time_zone: None, start_day: None };
        calls.request.plan = Some(vec![raised]);
        let outcomes = guest.tell(command(calls));
        let [Outcome::Failed(error)] = &outcomes[..] else { panic!("{outcomes:?}") };
        assert_eq!(error.kind, ErrorKind::InvalidRequest);
        assert!(error.message.contains("the host chooses the plan"), "{error:?}");
    }
    assert_eq!(granted(&guest.tell(Attempt(spend(1, 10)))), 3);
}

#[test]
fn the_hosts_plan_holds_for_every_call_of_every_instance() {
    let (api, _) = chain(&[RATE], "");
    let quota = Quota::new(api, Some("guest"));
    let mut guest = Guest::new(quota.clone());
    quota.set_plan(Some(plan("rate", 1))).unwrap();
    assert!(quota.set_plan(Some(plan("rat", 9))).unwrap_err().message().contains("\"rat\""));
    assert!(matches!(guest.tell(Statistics(1))[..], [Outcome::Counted(counts)] if counts.available == 1));
    assert_eq!(granted(&guest.tell(Attempt(spend(1, 10)))), 1);

    quota.set_plan(None).unwrap();
    assert_eq!(granted(&guest.tell(Attempt(spend(1, 10)))), 2);
    quota.set_plan(Some(plan("rate", 8))).unwrap();
    assert_eq!(granted(&guest.tell(Acquire(spend(1, 10)))), 5);
}

#[test]
fn an_override_reaches_a_guest_until_it_expires() {
    let (api, clock) = chain(&[RATE], "");
    let mut guest = lend(&api);
    api.set_override(&plan("rate", 6), "guest", Some(SECOND)).unwrap();
    assert_eq!(granted(&guest.tell(Attempt(spend(1, 5)))), 5);
    clock.advance(SECOND);
    let outcomes = guest.tell(Attempt(spend(1, 1)));
    assert_eq!(refused(&outcomes, Reason::Limited), 1);
    let [Outcome::Refused(refusal)] = &outcomes[..] else { unreachable!() };
    assert_eq!((refusal.figures.readings[0].limit, refusal.figures.readings[0].used), (3, Some(5)));
}

#[test]
fn slots_on_a_dry_run_cap_no_guest() {
    let (api, _) = chain(&[RATE, "concurrency limit=2 enforce=false"], "");
    let outcomes = lend(&api).tell(Attempt(keep(1, 3)));
    let would_deny = |outcome: &Outcome| matches!(outcome, Outcome::Granted(figures) if figures.would_deny);
    assert_eq!((granted(&outcomes), outcomes.iter().filter(|it| would_deny(it)).count()), (3, 1));
}
