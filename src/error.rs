//! The one error type: bad input, named.

use alloc::{boxed::Box, collections::TryReserveError, string::String, vec::Vec};
use core::fmt;

use crate::calendar::ZoneNeed;
use crate::ids::MemberId;

/// The result of a call that checks its input.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Which input was at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option, or a set of members that cannot be chained.
    InvalidOption,
    /// A cost, key or other argument of a call.
    InvalidRequest,
    /// A snapshot that is damaged, too new, or of another policy.
    InvalidSnapshot,
    /// The limiter was closed.
    Closed,
    /// The wasm memory cannot grow enough for the call.
    OutOfMemory,
    /// Nothing is wrong, but the call must be repeated with what [`Error::need`] or [`Error::zone_need`] names.
    NeedsHost,
}

impl ErrorKind {
    /// The kind as every host spells it, such as `"invalid-option"`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::InvalidOption => "invalid-option",
            Self::InvalidRequest => "invalid-request",
            Self::InvalidSnapshot => "invalid-snapshot",
            Self::Closed => "closed",
            Self::OutOfMemory => "out-of-memory",
            Self::NeedsHost => "needs-host",
        }
    }
}

/// What a call on a [partitioned](crate::Engine::partitioned) limiter needs a user's code for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// Work out the request's partition, and give it to [`supply_key`](crate::Engine::supply_key).
    Key {
        /// The partitioned member.
        table: MemberId,
    },
    /// Build a limiter, and give it to [`supply_partition`](crate::Engine::supply_partition).
    Partition {
        /// The partitioned member.
        table: MemberId,
        /// The partition's key, as the caller gave it.
        key: String,
    },
}

impl From<Need> for Error {
    fn from(need: Need) -> Self {
        let mut error =
            Self::new(ErrorKind::NeedsHost, "the call needs a partition that the host must supply");
        error.0.need = Some(need);
        error
    }
}

impl From<ZoneNeed> for Error {
    fn from(need: ZoneNeed) -> Self {
        let message =
            alloc::format!("the host must supply the offsets of the time zone {}", Quoted(&need.name));
        let mut error = Self::new(ErrorKind::NeedsHost, message);
        error.0.zone_need = Some(need);
        error
    }
}

/// Bad input. The limiter that was given it is unharmed. A refusal is not an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    options: Vec<String>,
    need: Option<Need>,
    zone_need: Option<ZoneNeed>,
}

impl Error {
    /// An error with a message that names the cause.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            options: Vec::new(),
            need: None,
            zone_need: None,
        }))
    }

    /// Notes the options that the message names. The first of all is the one at fault.
    #[doc(hidden)]
    #[cold]
    pub fn naming(mut self, options: &[&str]) -> Self {
        // No option has a long name, and the copy of a huge one could take the last of the memory.
        self.0.options.extend(options.iter().map(|option| option[..option.floor_char_boundary(256)].into()));
        self
    }

    /// Which input was at fault.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What the host must supply before it repeats the call, if that is all that stopped it.
    pub fn need(&self) -> Option<&Need> {
        self.0.need.as_ref()
    }

    /// The offsets that the host must [supply](crate::Engine::supply_zone) before it repeats the call, if that is all
    /// that stopped it.
    pub fn zone_need(&self) -> Option<&ZoneNeed> {
        self.0.zone_need.as_ref()
    }

    /// What was wrong, and what is accepted.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The option at fault, such as `"keys.whenFull"`, if the error is about one.
    pub fn option(&self) -> Option<&str> {
        self.0.options.first().map(String::as_str)
    }

    /// Every option that the message names, in order, for a host that spells them its own way.
    #[doc(hidden)]
    pub fn named_options(&self) -> &[String] {
        &self.0.options
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl core::error::Error for Error {}

impl From<TryReserveError> for Error {
    fn from(_: TryReserveError) -> Self {
        out_of_memory()
    }
}

pub(crate) fn out_of_memory() -> Error {
    let message = "out of memory: close unused limiters, or lower \"keys.max\" or \"queue.limit\"";
    Error::new(ErrorKind::OutOfMemory, message)
}

/// Builds an [`Error`] from a kind and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, alloc::format!($($message)+))
    };
}
pub(crate) use error;

/// A user's text inside a message: quoted, and cut short if it is long. A connection string is left out.
/// It is not for a key, which no message quotes.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_connection_string(self.0) {
            return f.write_str(CONNECTION_STRING);
        }
        let shown = &self.0[..self.0.floor_char_boundary(60)];
        let more = if shown.len() < self.0.len() { "…" } else { "" };
        write!(f, "\"{shown}{more}\"")
    }
}

const CONNECTION_STRING: &str = "a URL or connection string";

/// A name for a list in a message, which has no quotes.
pub(crate) fn unless_secret(name: &str) -> &str {
    if is_connection_string(name) { CONNECTION_STRING } else { name }
}

/// `scheme://…`, `user:password@host` or `host,password=…`. The JavaScript and Python packages have the same rule.
fn is_connection_string(text: &str) -> bool {
    let bytes = text.as_bytes();
    let has = |mark: &&str| bytes.windows(mark.len()).any(|part| part.eq_ignore_ascii_case(mark.as_bytes()));
    ["://", "password=", "pwd=", "token="].iter().any(has)
        || bytes.iter().skip_while(|&&byte| byte != b':').any(|&byte| byte == b'@')
}
