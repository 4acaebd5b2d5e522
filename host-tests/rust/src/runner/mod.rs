//! Compiled once for each host, against the types and functions of its parent module.

mod building;
mod steps;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::input::list;
use crate::{Snapshots, read};

/// Panics with every wrong answer. `restore` prefers a `foreign` snapshot to the scenario's own.
/// Returns the snapshots taken.
pub fn run_file(file: &str, foreign: &Snapshots) -> Snapshots {
    let (mut taken, mut problems) = (Snapshots::new(), Vec::new());
    for scenario in list(&read(file)) {
        if list(&scenario["needs"]).iter().any(|feature| feature == "untyped-input") {
            continue;
        }
        for variant in scenario["each"].as_array().unwrap_or(&vec![Value::Null]) {
            if let Err(problem) = steps::run(scenario, variant, foreign, &mut taken) {
                problems.push(format!("{} {variant}\n{problem}", scenario["name"]));
            }
        }
    }
    assert!(problems.is_empty(), "{file}:\n{}", problems.join("\n\n"));
    taken
}
