//! Limits whose state lives in a store.

mod record;
pub mod sharing;
mod transaction;

pub use transaction::{Position, SavedRecord, Transaction};
