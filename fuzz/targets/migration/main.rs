//! What releases have stored, from the checked-in fixtures of each format version, with damage behind a good checksum.

#![no_main]

mod rows;
mod snapshots;

use arbitrary::Arbitrary;

#[derive(Arbitrary, Debug)]
enum Input {
    Snapshot(snapshots::Input),
    Rows(rows::Input),
}

libfuzzer_sys::fuzz_target!(|input: Input| match input {
    Input::Snapshot(input) => snapshots::run(input),
    Input::Rows(input) => rows::run(input),
});

fn from_hex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}
