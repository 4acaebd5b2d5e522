//! Runs the scenario files against the Rust hosts. `host-tests/README.md` gives their format.

#[cfg(test)]
mod arrivals;
mod clock;
mod input;
#[allow(clippy::duplicate_mod)]
pub mod native;
mod output;
mod task;
pub mod wasmtime;

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::Value;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/wasmtime.md")]
struct ManualSamples;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/wasmtime.md")]
struct ReferenceSamples;

/// Snapshots in hex, by name.
pub type Snapshots = BTreeMap<String, String>;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scenarios");

fn read(file: &str) -> Value {
    let text = fs::read_to_string(Path::new(FOLDER).join(file)).expect(file);
    serde_json::from_str(&text).expect(file)
}
