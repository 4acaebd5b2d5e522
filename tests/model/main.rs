//! The engine against a naive exact model, on random limiters and random calls.
//!
//! Runs are seeded. For a longer search: `PROPTEST_CASES=200000 PROPTEST_RNG_SEED=2 cargo test --test model`.

mod answer_checks;
mod extremes;
#[path = "../host/mod.rs"]
mod host;
mod mixed;
mod mixed_plans;
mod naive;
mod plans;
mod properties;
mod queue_checks;
mod world;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    let given = |name| std::env::var_os(name).is_some();
    let default = Config::default();
    Config {
        cases: if given("PROPTEST_CASES") { default.cases } else { cases },
        rng_seed: if given("PROPTEST_RNG_SEED") { default.rng_seed } else { RngSeed::Fixed(1) },
        failure_persistence: None,
        max_shrink_iters: if given("PROPTEST_MAX_SHRINK_ITERS") { default.max_shrink_iters } else { 20_000 },
        ..default
    }
}
