//! What must hold however a key's numbers change.

mod alternating;
mod calendars;
mod hints;
mod history;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Config::default() }
}
