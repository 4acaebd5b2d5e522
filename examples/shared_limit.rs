//! Takes one of five permits a minute, which every process that gives the same store shares.
//!
//! ```sh
//! cargo run --example shared_limit --features redis,sqlite -- limits.db
//! cargo run --example shared_limit --features redis,sqlite -- redis://127.0.0.1:6379
//! ```

use paceline::native::{Limiter, Store};
use paceline::{Kind, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let place = std::env::args().nth(1).ok_or("give the path of a SQLite file, or a Redis URL")?;
    let store =
        if place.contains("://") { Store::redis(place, Options::new())? } else { Store::sqlite(place)? };
    let limit = Limiter::new(Kind::SlidingLog, Options::new().with("limit", 5).with("per", "1m"))?;
    let shared = limit.distributed(&store, Options::new().with("name", "example"))?;

    let lease = shared.attempt_blocking(())?;
    match (lease.store_error(), lease.retry_after()) {
        (Some(error), _) => return Err(error.clone().into()),
        (None, Some(wait)) => println!("denied; try again in {wait:?}"),
        (None, None) => println!("granted; {} left", lease.reading().remaining),
    }
    Ok(())
}
