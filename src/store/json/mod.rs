//! The contract with a store as JSON, in the shape that JavaScript's `Store` has. Times are milliseconds.

mod read;
mod write;

pub use read::Json;
pub use write::ToJson;
