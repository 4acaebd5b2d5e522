use crate::paceline::limiter::inspection::{self, CircuitState, Forecast};
use crate::paceline::limiter::{control, settlement};
use crate::support::*;

pub async fn leases_settle_and_refund() -> Checked {
    let limiter = create(&bucket(10, HOUR), &[])?;
    let lease = granted(limiter.attempt(&costing(6))?)?;
    lease.release();
    settlement::settle(&lease, &Cost::Permits(2))?;
    expect!(available(&limiter)?, 8);
    settlement::refund(&granted(limiter.attempt(&costing(8))?)?);
    let Forecast::Granted(figures) = inspection::peek(&limiter, &costing(3))? else {
        return Err(Fault("the peek was refused".into()));
    };
    expect!((figures.readings[0].remaining, available(&limiter)?), (5, 8));
    Ok(())
}

pub async fn outcomes_reach_breakers() -> Checked {
    let breaker = defined(r#""policy": "circuit-breaker", "failures": 2, "cooldown": "1s""#)?;
    let (lease, state) = (|| granted(breaker.attempt(&ONE)?), || inspection::circuit(&breaker, &Key::None));
    lease()?.failure();
    lease()?.success();
    lease()?.failure();
    settlement::throttled(&lease()?);
    lease()?.release();
    expect!(state()?, Some(CircuitState::Closed));
    drop(lease()?);
    expect!(
        (state()?, reason(breaker.attempt(&ONE)?)),
        (Some(CircuitState::Open), Some(Reason::CircuitOpen))
    );
    wait_for(SECOND).await;
    expect!(state()?, Some(CircuitState::HalfOpen));
    Ok(())
}

pub async fn a_running_limiter_can_be_changed() -> Checked {
    let limiter = create(&bucket(10, HOUR), &[])?;
    control::adjust(&limiter, -4, &EVERYONE)?;
    expect!(available(&limiter)?, 6);
    control::reconfigure(&limiter, &[Setting::Limit(1), Setting::Per(SECOND), Setting::Burst(20)])?;
    control::reset(&limiter, &EVERYONE)?;
    expect!(available(&limiter)?, 20);

    control::pause(&limiter, 5 * SECOND, &EVERYONE)?;
    expect!(hint(&limiter, &ONE)?, Some(5 * SECOND));
    control::resume(&limiter, &EVERYONE)?;
    granted(limiter.attempt(&ONE)?)?;
    control::sync(&limiter, &[("Retry-After".into(), "7".into())], &EVERYONE, &[])?;
    expect!(hint(&limiter, &ONE)?, Some(7 * SECOND));
    granted(limiter.acquire(ONE).await?)?;
    expect!(inspection::totals(&limiter)?.waited, 7 * SECOND);
    Ok(())
}

pub async fn snapshots_carry_usage() -> Checked {
    let [old, new] = [create(&bucket(10, HOUR), &[])?, create(&bucket(10, HOUR), &[])?];
    granted(old.attempt(&costing(7))?)?;
    let snapshot = inspection::snapshot(&old)?;
    expect_error!(control::restore(&new, &snapshot[..snapshot.len() - 1]), InvalidSnapshot, "snapshot");
    control::restore(&new, &snapshot)?;
    expect!(available(&new)?, 3);
    Ok(())
}
