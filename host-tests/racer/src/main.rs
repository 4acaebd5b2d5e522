//! `racer STORE NAME ATTEMPTS`, where STORE is `redis://…` or `sqlite:PATH`. It prints `ready`, waits for a line,
//! makes the attempts from several threads, and prints how many were granted.

use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, io, thread};

use paceline::native::{Limiter, SharedLimiter, Store};
use paceline::{Kind, Options, Request};

const THREADS: usize = 4;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> Result<()> {
    let [_, store, name, attempts] =
        env::args().collect::<Vec<_>>().try_into().map_err(|_| "usage: racer STORE NAME ATTEMPTS")?;
    let (limiter, attempts) = (build(&store, &name)?, attempts.parse()?);
    println!("ready");
    io::stdin().read_line(&mut String::new())?;

    let started = AtomicU64::new(0);
    let race = || -> Result<u64> {
        let mut granted = 0;
        while started.fetch_add(1, Relaxed) < attempts {
            let lease = limiter.attempt_blocking(Request::new().key("ann").units(&[("tokens", 7)]))?;
            if let Some(error) = lease.store_error() {
                return Err(error.clone().into());
            }
            granted += u64::from(lease.is_granted());
        }
        Ok(granted)
    };
    let counts =
        thread::scope(|scope| [(); THREADS].map(|()| scope.spawn(race)).map(|it| it.join().unwrap()));
    println!("{}", counts.into_iter().sum::<Result<u64>>()?);
    Ok(())
}

fn build(store: &str, name: &str) -> paceline::Result<SharedLimiter> {
    let store = match store.strip_prefix("sqlite:") {
        Some(path) => Store::sqlite(path)?,
        None => Store::redis(store, Options::new())?,
    };
    let rate = |limit: u64, per: &str| Options::new().with("limit", limit).with("per", per);
    let members = [
        Limiter::new(Kind::SlidingLog, rate(200, "1h").with("by", "user"))?,
        Limiter::new(Kind::TokenBucket, rate(100, "30d").with("burst", 100_000).with("unit", "tokens"))?,
        Limiter::new(Kind::FixedWindow, rate(1000, "1h").with("align", "first-hit"))?,
    ];
    let options = Options::new().with("name", name).with("timeout", "30s");
    Limiter::chain(&members, Options::new())?.distributed(&store, options)
}
