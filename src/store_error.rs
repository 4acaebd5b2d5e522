//! Why a store gave no answer.

use alloc::string::String;
use core::fmt;

/// Why a store gave no answer. It never quotes a user's key or a connection string.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreError {
    /// What kind of failure it was.
    pub kind: StoreErrorKind,
    /// What happened.
    pub message: String,
}

/// What kind of failure a store had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// It did not answer in time.
    Timeout,
    /// The client or the server gave an error, which may pass.
    Failed,
    /// It has more calls than it can serve, so it is left alone for a while.
    Overloaded,
    /// No retry can help, as when permission is denied.
    Unusable,
    /// The stored state cannot be read.
    Damaged,
    /// A later release wrote the state.
    Newer,
    /// A control call named no member of the stored definition. That is the caller's mistake, and no outage.
    UnknownMember,
}

impl StoreErrorKind {
    /// Every kind, in order.
    pub const ALL: &[Self] = &[
        Self::Timeout,
        Self::Failed,
        Self::Overloaded,
        Self::Unusable,
        Self::Damaged,
        Self::Newer,
        Self::UnknownMember,
    ];

    /// The kind as every host spells it, such as `"store-timeout"`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Timeout => "store-timeout",
            Self::Failed => "store-failed",
            Self::Overloaded => "store-overloaded",
            Self::Unusable => "store-unusable",
            Self::Damaged => "store-damaged",
            Self::Newer => "store-newer",
            Self::UnknownMember => "unknown-member",
        }
    }

    /// The reverse of [`as_str`](Self::as_str). Any other code is `Failed`.
    pub fn from_code(code: &str) -> Self {
        Self::ALL.iter().copied().find(|kind| kind.as_str() == code).unwrap_or(Self::Failed)
    }

    /// Whether the same call may work later.
    pub const fn can_pass(self) -> bool {
        matches!(self, Self::Timeout | Self::Failed | Self::Overloaded)
    }
}

impl StoreError {
    /// A failure of this kind.
    pub fn new(kind: StoreErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl core::error::Error for StoreError {}
