//! The contract with a store as JSON, in the shape that JavaScript's `Store` has. Times are milliseconds.

#[cfg(feature = "json")]
mod read;
#[cfg(feature = "json")]
mod read_plans;
mod write;
mod write_plans;

#[cfg(feature = "json")]
pub use read::Json;
pub use write::ToJson;
