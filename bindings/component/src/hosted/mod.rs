//! The interfaces that name things by number: one module each.

mod callbacks;
mod control;
mod engine;
mod inspection;
mod timer;

use paceline::LimiterId;

fn id(limiter: u64) -> LimiterId {
    LimiterId::from_bits(limiter)
}
