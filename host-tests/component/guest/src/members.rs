use crate::paceline::limiter::control::close;
use crate::paceline::limiter::own_members::{Mode, Reply, Step, begin, list_own, stand_in};
use crate::paceline::limiter::partitions::{partitioned, supply};
use crate::paceline::limiter::types::Need;
use crate::support::*;

const GRANTED: Reply = Reply { reason: None, retry_after: None, reading: None };

pub async fn partitions_are_supplied() -> Checked {
    let (users, users_id) = partitioned(&[Setting::By("user".into())])?;
    let (teams, _) = partitioned(&[Setting::By("team".into())])?;
    let (api, unrelated) = (chain(&[&users, &teams], &[])?, create(&bucket(9, SECOND), &[])?);
    let mut built = Vec::new();
    let mut acquire = async |user: &str| loop {
        let key = Key::Named(vec![("user".into(), user.into()), ("team".into(), "red".into())]);
        match api.acquire(Request { key, ..ONE }).await {
            Err(Error { kind: ErrorKind::NeedsPartition, need: Some(need), .. }) => {
                // A factory may call other limiters between two needs of one call.
                unrelated.attempt(&ONE)?;
                let Need { table, key } = &need;
                built.push(key.clone());
                supply(&api, &need, create(&bucket(if *table == users_id { 1 } else { 10 }, SECOND), &[])?)?;
            }
            answer => return Ok::<_, Fault>(granted(answer?)?.figures().waited),
        }
    };
    expect!([acquire("ann").await?, acquire("bob").await?, acquire("ann").await?], [0, 0, SECOND]);
    expect!(built, ["ann", "red", "bob"]);

    let by_function = Setting::Other(("by-function".into(), Value::Flag(true)));
    expect_error!(partitioned(&[by_function]), InvalidOption, "needs a host");
    Ok(())
}

fn need_of(limiter: &Limiter, request: &Request) -> Checked<Need> {
    limiter.attempt(request).err().and_then(|error| error.need).ok_or_else(|| Fault("no need".into()))
}

pub async fn a_supply_is_checked_and_lasts_one_call() -> Checked {
    let (api, other, rate) = (partitioned(&[])?.0, partitioned(&[])?.0, || create(&bucket(3, SECOND), &[]));
    let need = need_of(&api, &keyed("ann"))?;
    expect_error!(supply(&other, &need, rate()?), InvalidRequest, "not of this limiter");
    expect_error!(supply(&rate()?, &need, rate()?), InvalidRequest, "not of this limiter");
    let closed = rate()?;
    close(&closed);
    expect_error!(supply(&api, &need, closed), Closed, "partition is closed");

    let ann = Key::One("ann".into());
    supply(&api, &need, rate()?)?;
    expect!(api.statistics(&ann)?.available, 3);
    expect_error!(api.statistics(&ann), NeedsPartition, "");
    close(&api);
    expect_error!(supply(&api, &need, rate()?), Closed, "closed");
    Ok(())
}

pub async fn what_was_built_for_an_ended_table_goes_to_no_other() -> Checked {
    let table = |by: &str| partitioned(&[Setting::By(by.into())]).map(|(table, _)| table);
    let key = Key::Named(vec![("team".into(), "red".into()), ("user".into(), "ann".into())]);
    let (api, request) = (table("team")?, Request { key, ..ONE });
    let need_of_user = || {
        supply(&api, &need_of(&api, &request)?, table("user")?)?;
        need_of(&api, &request)
    };
    let stale = need_of_user()?;
    // Another call ends the supply, and the team's table with it.
    api.replenish()?;
    supply(&api, &stale, create(&bucket(1, SECOND), &[])?)?;
    supply(&api, &need_of_user()?, create(&bucket(5, SECOND), &[])?)?;
    expect!(granted(api.attempt(&request)?)?.figures().readings.last().map(|it| it.limit), Some(5));
    Ok(())
}

pub async fn own_members_are_asked_in_steps() -> Checked {
    let (own, own_id) = stand_in(&[])?;
    let rate = create(&bucket(2, 3_600 * SECOND), &[])?;
    let api = chain(&[&rate, &own], &[])?;
    expect!(list_own(&api, &Key::None)?, [own_id]);
    expect_error!(api.attempt(&ONE), InvalidRequest, "own-members.begin");
    expect_error!(api.acquire(ONE).await, InvalidRequest, "own-members.begin");

    let asked = |request, mode| {
        let ticket = begin(&api, &request, mode)?;
        expect!(matches!(ticket.next_step(), Step::Ask(member) if member == own_id), true);
        Ok(ticket)
    };
    let refused = asked(ONE, Mode::Attempt)?;
    refused.reply(Reply { reason: Some(Reason::StoreError), retry_after: Some(5), reading: None });
    let Some(Answer::Refused(refusal)) = refused.collect() else { return Err(Fault("no refusal".into())) };
    expect!((refusal.reason, refusal.retry_after, available(&rate)?), (Reason::StoreError, Some(5), 2));

    let (slow, start) = (asked(Request { timeout: Some(SECOND), ..ONE }, Mode::Acquire)?, now());
    slow.note_blocked();
    expect!(api.statistics(&Key::None)?.waiting, 1);
    while matches!(slow.next_step(), Step::Wait) {
        slow.changed().await;
    }
    expect!((now() - start, slow.collect().and_then(reason)), (SECOND, Some(Reason::Timeout)));

    asked(ONE, Mode::Acquire)?.reply(GRANTED);
    expect!(available(&rate)?, 2);
    let kept = asked(ONE, Mode::Acquire)?;
    kept.reply(GRANTED);
    expect!((kept.collect().map(reason), kept.collect().is_none(), available(&rate)?), (Some(None), true, 1));
    Ok(())
}
