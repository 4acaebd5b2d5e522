//! A store over any table of rows that has transactions. The host reads and writes rows; all else is here.
//!
//! A [`Call`] is one operation. Within one transaction, the host
//!
//! 1. fetches what [`Call::reads`] names,
//! 2. gives the rows that exist, and the time, to [`Call::step`], and
//! 3. makes the [`Outcome`]'s writes.
//!
//! An error comes with no writes. A call that visits every key of a name has no reply until its last page, and the
//! host repeats the three steps, in the same transaction or a new one. It may delete a row once that has expired.
//!
//! [`MemoryTable`] does this over a map. [`sqlite::Session`] does it in SQL, so that a host only runs statements.
//!
//! ```
//! use paceline::store::table::{Call, MemoryTable, Reply};
//! use paceline::store::{Action, Operation, Rule, SharedDefinition, SharedLimit, StoreKey};
//!
//! let limits = vec![SharedLimit::new(Rule::SlidingLog, 3, Some(1_000_000_000))];
//! let definition = SharedDefinition { name: "api".into(), limits };
//! let decide = Action::Decide { costs: vec![Some(2)], within: 0, blocks: false };
//! let operation = Operation::new(decide, vec![Some(StoreKey::default())]);
//! let mut table = MemoryTable::default();
//! table.run(Call::limiter(&definition, operation.clone()), 0)?;
//! let reply = table.run(Call::limiter(&definition, operation), 5)?;
//! assert!(matches!(reply, Reply::Limiter(reply) if reply.grant.is_none()));
//! # Ok::<(), paceline::StoreError>(())
//! ```
//!
//! `docs/reference/rows.md` gives the format of the rows.

mod call;
mod count_row;
mod envelope;
#[cfg(all(feature = "redis", feature = "sqlite"))]
pub(crate) mod inspecting;
mod key_row;
mod keyed;
mod matching;
pub(crate) mod member;
mod memory;
mod name_row;
mod overrides;
mod record;
mod row;
mod saved;
mod slower_rate;
pub mod sqlite;
mod transaction;
mod version_1;
mod whole_name;

pub use call::{Call, Outcome, Reply};
pub use memory::MemoryTable;
pub use row::{PAGE_ROWS, Read, Row, Write};
pub use version_1::{OldRow, OldState};

use crate::store_error::{StoreError, StoreErrorKind};

type Result<T> = core::result::Result<T, StoreError>;

/// The error for a definition or a plan that the core refuses.
fn unusable(error: crate::error::Error) -> StoreError {
    StoreError::new(StoreErrorKind::Unusable, error.message())
}
