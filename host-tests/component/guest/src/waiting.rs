use futures_util::future::{join, join_all, join3, select};

use crate::paceline::limiter::control;
use crate::support::*;

/// A bucket of one permit, which has just been spent.
fn spent(per: u64) -> Checked<Limiter> {
    let limiter = create(&bucket(1, per), &[])?;
    granted(limiter.attempt(&ONE)?)?;
    Ok(limiter)
}

/// How long the call really took, and how it ended.
async fn timed(limiter: &Limiter, request: Request) -> Checked<(u64, Option<Reason>)> {
    let start = now();
    let answer = limiter.acquire(request).await?;
    Ok((now() - start, reason(answer)))
}

pub async fn a_sooner_deadline_resets_the_timer() -> Checked {
    let (slow, fast) = (spent(900 * MS)?, spent(20 * MS)?);
    let (slow, fast) = join(timed(&slow, ONE), timed(&fast, ONE)).await;
    expect!([slow?, fast?], [(900 * MS, None), (20 * MS, None)]);
    Ok(())
}

pub async fn a_cancelled_call_hands_the_timer_on() -> Checked {
    let limiter = spent(100 * MS)?;
    let impatient = async { drop(select(Box::pin(limiter.acquire(ONE)), Box::pin(wait_for(30 * MS))).await) };
    expect!(join(impatient, timed(&limiter, ONE)).await.1?, (100 * MS, None));
    let counts = limiter.statistics(&Key::None)?;
    expect!((counts.waiting, counts.succeeded), (0, 2));
    Ok(())
}

pub async fn timeouts_and_closing_end_waits() -> Checked {
    let slot = create(&Policy::Concurrency(Concurrency { limit: 1 }), &[])?;
    let _held = granted(slot.attempt(&ONE)?)?;
    let close = async {
        wait_for(5 * SECOND).await;
        control::close(&slot);
    };
    let (bounded, patient, ()) =
        join3(timed(&slot, Request { timeout: Some(2_500 * MS), ..ONE }), timed(&slot, ONE), close).await;
    expect!([bounded?, patient?], [(2_500 * MS, Some(Reason::Timeout)), (5 * SECOND, Some(Reason::Closed))]);
    expect_error!(slot.attempt(&ONE), Closed, "closed");
    Ok(())
}

pub async fn control_calls_wake_waiters() -> Checked {
    let slot = create(&Policy::Concurrency(Concurrency { limit: 1 }), &[])?;
    let (held, hourly) = (granted(slot.attempt(&ONE)?)?, spent(3_600 * SECOND)?);
    let free_both = async {
        wait_for(10 * MS).await;
        drop(held);
        wait_for(10 * MS).await;
        control::reset(&hourly, &EVERYONE)
    };
    let (for_slot, for_permit, reset) = join3(timed(&slot, ONE), timed(&hourly, ONE), free_both).await;
    reset?;
    expect!([for_slot?, for_permit?], [(10 * MS, None), (20 * MS, None)]);
    Ok(())
}

pub async fn many_waiters_keep_their_order() -> Checked {
    let limiter = spent(2 * MS)?;
    let calls = (0..1_000).map(|index| timed(&limiter, Request { priority: i32::from(index == 999), ..ONE }));
    for (index, call) in (0..).zip(join_all(calls).await) {
        expect!(call?, (if index == 999 { 2 * MS } else { (index + 2) * 2 * MS }, None));
    }
    Ok(())
}
