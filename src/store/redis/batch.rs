//! The calls that go in one run of the script.

use alloc::{format, string::String, sync::Arc, vec, vec::Vec};
use core::fmt::Write;

use super::layout::Layout;
use super::task::Call;
use crate::store_error::{StoreError, StoreErrorKind};

/// Small enough that the server works on one batch while the host builds the next.
pub(super) const MAX_CALLS: usize = 32;
/// How long the server remembers a batch that gives permits back, so as not to run it twice.
pub(super) const ONCE_MS: u64 = 10_000;

/// Calls on one shard of one definition.
pub(super) struct Batch {
    pub layout: Arc<Layout>,
    pub shard: u32,
    pub calls: Vec<Call>,
}

impl Batch {
    pub fn is_once(&self) -> bool {
        self.calls.iter().any(|call| call.is_once)
    }

    /// The script's keys, and its calls as JSON.
    pub fn encode(&self, mark: &str) -> (Vec<String>, String) {
        let name = self.layout.shard_key(self.shard);
        let (mut keys, mut calls) = (vec![name.clone(), format!("{name}{mark}")], String::from("["));
        for call in &self.calls {
            _ = write!(calls, "{}[\"{}\",[", if calls.len() > 1 { "," } else { "" }, call.verb);
            for (at, record) in call.records.iter().enumerate() {
                let index = record.as_ref().map_or(0, |record| {
                    let key = [&*name, record].concat();
                    1 + keys.iter().position(|known| *known == key).unwrap_or_else(|| {
                        keys.push(key);
                        keys.len() - 1
                    })
                });
                _ = write!(calls, "{}{index}", if at > 0 { "," } else { "" });
            }
            _ = write!(calls, "]{}]", call.args);
        }
        calls.push(']');
        (keys, calls)
    }

    /// The failure that the script gave as a call's reply.
    pub fn problem(&self, reply: &str) -> StoreError {
        let (problem, index) = reply.split_once(' ').unwrap_or_default();
        let (keys, name) = (self.encode("").0, self.layout.shard_key(self.shard));
        let key = index.parse::<usize>().ok().and_then(|index| keys.get(index.checked_sub(1)?));
        let record = key.map_or("", |key| &key[name.len()..]);
        let end = if record.starts_with(':') { record[1..].find(':').map_or(0, |at| at + 2) } else { 1 };
        let (shown, hidden) = record.split_at_checked(end).unwrap_or_default();
        let state = format!(
            "the state in the Redis key {name}{shown}{}",
            if hidden.is_empty() { "" } else { "<key>" }
        );
        match problem {
            "damaged" => StoreError::new(
                StoreErrorKind::Damaged,
                format!("{state} is damaged, or was not written by Paceline; reset or delete it"),
            ),
            "newer" => StoreError::new(
                StoreErrorKind::Newer,
                format!("{state} was written by a newer version of Paceline; upgrade this process"),
            ),
            _ => StoreError::new(
                StoreErrorKind::Failed,
                format!("the call reached Redis over {ONCE_MS} ms late, and was dropped"),
            ),
        }
    }
}
