//! The names of Redis keys, taken apart. `docs/reference/redis-format.md` gives their form.

use std::format;
use std::string::String;

use crate::store::unescape;

/// What follows the prefix in one of Paceline's keys.
pub(super) struct KeyName<'a> {
    pub is_version_1: bool,
    pub name: String,
    pub shard: Option<u32>,
    /// What follows the hash tag.
    pub rest: &'a str,
}

impl<'a> KeyName<'a> {
    pub fn parse(key: &'a str, prefix: &str) -> Option<Self> {
        let (version, tagged) = key.strip_prefix(prefix)?.strip_prefix(":v")?.split_once(":{")?;
        let (tag, rest) = tagged.split_once('}')?;
        let (name, shard) = match tag.split_once('/') {
            Some((name, shard)) => (name, Some(shard.parse().ok()?)),
            None => (tag, None),
        };
        Some(Self { is_version_1: version == "1", name: unescape(name)?, shard, rest })
    }

    /// The `by` and the key of a record. A counter's has no `by`.
    pub fn record(&self) -> Option<(Option<String>, &'a str)> {
        if let Some(key) = self.rest.strip_prefix('#') {
            return Some((None, key));
        }
        let (id, key) = self.rest.strip_prefix(':')?.split_once(':')?;
        let by = if self.is_version_1 { id.split('.').nth(1)? } else { id };
        (!by.is_empty()).then_some((Some(unescape(by)?), key))
    }
}

/// A pattern for `SCAN`, in which the prefix stands for itself.
pub(super) fn pattern(prefix: &str, rest: &str) -> String {
    let escape = |letter| "[]*?\\".contains(letter).then_some('\\').into_iter().chain([letter]);
    format!("{}:{rest}", prefix.chars().flat_map(escape).collect::<String>())
}
