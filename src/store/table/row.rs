//! What a host reads and writes, and how rows are named.

use alloc::{string::String, vec::Vec};

use crate::store::{StoreKey, escape_name};
use crate::units::{MAX_COUNT, MILLISECOND, NEVER, Nanos};

/// The most rows that a [`Read::Page`] takes.
pub const PAGE_ROWS: usize = 500;

/// Rows to fetch. Ids are printable ASCII, and are ordered by their bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Read {
    /// The row with this id.
    Row(String),
    /// The first [`PAGE_ROWS`] rows whose ids lie strictly between these two, in order.
    Page { after: String, before: String },
}

/// A row that was fetched.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Row {
    pub id: String,
    pub state: Vec<u8>,
}

impl Row {
    /// The digest in the id of a key's row.
    pub(super) fn digest(&self) -> &str {
        self.id.rsplit('/').next().unwrap_or_default()
    }
}

/// A change to the table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Write {
    /// Adds or replaces a row, which can be deleted from the Unix millisecond `expires_ms` on. That is below 2^53.
    Put { id: String, state: Vec<u8>, expires_ms: u64 },
    /// Deletes a row, if it exists.
    Delete { id: String },
}

impl Write {
    pub(super) fn put(id: String, state: Vec<u8>, expires: Nanos) -> Self {
        let expires_ms = if expires == NEVER { MAX_COUNT } else { expires.div_ceil(MILLISECOND) };
        Self::Put { id, state, expires_ms }
    }
}

pub(super) fn find<'a>(rows: &'a [Row], id: &str) -> Option<&'a [u8]> {
    rows.iter().find(|row| row.id == id).map(|row| &row.state[..])
}

/// Where a key's row lies. That goes by its digest, so that processes with and without `readableKeys` share it.
#[derive(Clone)]
pub(super) struct Place {
    pub id: String,
    /// The key's text, if it is to be readable.
    pub text: Option<String>,
}

/// The ids of one name's rows.
pub(super) struct Ids {
    name: String,
    /// A counter's rows are apart from those of a limiter with its name.
    is_counter: bool,
}

impl Ids {
    pub fn new(name: &str) -> Self {
        Self { name: escape_name(name), is_counter: false }
    }

    pub fn for_counter(&self) -> Self {
        Self { name: self.name.clone(), is_counter: true }
    }

    pub fn name(&self) -> String {
        [&self.name[..], if self.is_counter { "/counter" } else { "/name" }].concat()
    }

    /// The row of the members that have no `by`.
    pub fn unkeyed(&self) -> Place {
        Place { id: self.of_keys("/", ""), text: None }
    }

    pub fn key(&self, key: &StoreKey) -> Place {
        let StoreKey { stored, text } = StoreKey::new(&key.stored, false);
        Place { id: self.of_keys("/", &stored), text }
    }

    /// The rows of keys that follow the one with this id. `.` and `0` are the neighbours of `/`.
    pub fn keys_after(&self, id: Option<&String>) -> Read {
        Read::Page {
            after: id.cloned().unwrap_or_else(|| self.of_keys(".", "")),
            before: self.of_keys("0", ""),
        }
    }

    fn of_keys(&self, separator: &str, digest: &str) -> String {
        [&self.name[..], if self.is_counter { "/count" } else { "/key" }, separator, digest].concat()
    }
}
