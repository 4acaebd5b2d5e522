//! What the two components have in common. Each compiles it against its own generated bindings, and gives
//! it a module `host` with `monotonic_now`, `wall_now` and `seed`.

mod addresses;
pub mod calls;
pub mod clock;
mod headers;
pub mod instance;
pub mod options;
pub mod plans;
mod presets;
mod retries;
pub mod values;
mod zones;
