//! The contract with a store, and the stores' own logic. Nothing here does I/O. It serves Paceline's bindings,
//! and is not stable.

mod correction;
mod definition;
mod json;
mod key;
mod operation;
#[cfg(feature = "json")]
pub mod redis;
pub mod table;

pub use crate::limit::Ban;
pub use crate::policy::OwnOptions;
pub use correction::StoreCorrection;
pub(crate) use definition::{Millis, SLOT_LIFETIME};
pub use definition::{Rule, SharedDefinition, SharedLimit, escape_name, plain_name};
#[cfg(feature = "json")]
pub use json::Json;
pub use json::ToJson;
pub use key::{StoreKey, shard_of};
pub use operation::{Action, Operation, PerLimit, StoreNumbers, StoreOverride, StoreReading, StoreReply};

pub use crate::calendar::{Calendar, Period, Zone};
pub use crate::plan::MemberPlan;
use crate::store_error::{StoreError, StoreErrorKind};
use crate::units::Nanos;

/// The result of a call whose time has run out.
pub(crate) fn timeout_error(timeout: Nanos) -> StoreError {
    let message = alloc::format!("the store did not answer within {} ms", Millis(timeout));
    StoreError::new(StoreErrorKind::Timeout, message)
}
pub(crate) use definition::unescape;
