//! Any sequence of calls, on built-in limits alone or with partitioned and own members.

#![no_main]

mod built_in;
#[path = "../../../tests/host/mod.rs"]
mod host;
mod ledger;
mod mixed;

use arbitrary::Arbitrary;

#[derive(Arbitrary, Debug)]
enum Input {
    BuiltIn(built_in::Input),
    Mixed(mixed::Input),
}

libfuzzer_sys::fuzz_target!(|input: Input| match input {
    Input::BuiltIn(input) => built_in::run(&input),
    Input::Mixed(input) => mixed::run(&input),
});

fn pick(choice: u8, among: usize) -> usize {
    usize::from(choice) % among
}
