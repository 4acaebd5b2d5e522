//! Steps that cross, as they can when a host has threads.

use paceline::{LimiterId, MemberId, Options, Outcome, Reason, Reply, Status, Step, Ticket};

use crate::rig::{ONE, Rig, SECOND};

fn outside(rig: &mut Rig) -> (LimiterId, MemberId) {
    let id = rig.engine.outside(Options::new()).unwrap();
    (id, rig.engine.members(id).unwrap()[0].id)
}

fn steps(rig: &mut Rig, ticket: &Ticket) -> Vec<Step> {
    while rig.engine.poll(rig.now).is_some() {}
    let mut steps = vec![rig.engine.next_step(ticket.id())];
    while !matches!(steps.last(), Some(Step::Wait | Step::Done)) {
        steps.push(rig.engine.next_step(ticket.id()));
    }
    steps
}

#[test]
fn a_grant_that_crosses_a_hand_back_does_not_count() {
    let mut rig = Rig::default();
    let [(first, a), (second, b)] = [outside(&mut rig), outside(&mut rig)];
    let both = rig.chain(&[first, second], "");
    let ticket = rig.wait(both, ONE);
    assert_eq!(steps(&mut rig, &ticket), [Step::Ask(a), Step::Wait]);
    rig.engine.reply(ticket.id(), Reply::granted(), 0);
    assert_eq!(steps(&mut rig, &ticket), [Step::Ask(b), Step::Wait]);

    rig.now = SECOND;
    while rig.engine.poll(rig.now).is_some() {}
    rig.engine.reply(ticket.id(), Reply::granted(), rig.now);

    assert_eq!(steps(&mut rig, &ticket), [Step::HandBack, Step::Ask(a), Step::Wait]);
    rig.engine.reply(ticket.id(), Reply::granted(), rig.now);
    assert_eq!(steps(&mut rig, &ticket), [Step::Ask(b), Step::Wait]);
}

#[test]
fn a_breaker_that_opens_just_before_a_call_blocks_ends_it() {
    let (mut rig, breaker) = Rig::with("circuitBreaker", "failures=1");
    let (own, member) = outside(&mut rig);
    let both = rig.chain(&[own, breaker], "");
    let mut call = rig.take(breaker, ONE);
    let ticket = rig.wait(both, ONE);
    assert_eq!(steps(&mut rig, &ticket), [Step::Ask(member), Step::Wait]);

    call.report(&mut rig.engine, Outcome::Failure, 0);
    rig.engine.note_blocked(ticket.id(), 0);

    assert_eq!(steps(&mut rig, &ticket), [Step::CancelAsk, Step::Done]);
    assert_eq!(rig.finish(ticket).status, Status::Denied(Reason::CircuitOpen));
}
