//! A key as a store holds it.

use alloc::string::String;

use sha2::{Digest, Sha256};

const DIGEST_PREFIX: &str = "digest:";
/// Hexadecimal digits: 8 of the hash that picks the shard, and then 24 of SHA-256.
const DIGEST_DIGITS: usize = 32;

/// One limit's key in an operation.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct StoreKey {
    /// What the store may keep: a digest, or the text with `readableKeys`. It is empty for a limit without `by`.
    pub stored: String,
    /// The text behind a digest, if that is known. It serves only to find what version 1 of a format stored.
    pub text: Option<String>,
}

impl StoreKey {
    /// For a key of at most 128 bytes. A digest stands for itself.
    pub fn new(key: &str, is_readable: bool) -> Self {
        if is_readable || shard_hash_in(key).is_some() {
            return Self { stored: key.into(), text: None };
        }
        let mut stored = String::with_capacity(DIGEST_PREFIX.len() + DIGEST_DIGITS);
        stored.push_str(DIGEST_PREFIX);
        let bytes = shard_hash(key).to_be_bytes().into_iter().chain(Sha256::digest(key));
        for nibble in bytes.flat_map(|byte| [byte >> 4, byte & 15]).take(DIGEST_DIGITS) {
            stored.push(b"0123456789abcdef"[usize::from(nibble)].into());
        }
        Self { stored, text: Some(key.into()) }
    }

    /// The key under which version 1 of a format has its state, unless only its digest is known.
    pub fn version_1(&self) -> Option<&str> {
        self.text.as_deref().or_else(|| shard_hash_in(&self.stored).is_none().then_some(&self.stored))
    }
}

impl core::fmt::Debug for StoreKey {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.stored.fmt(f)
    }
}

/// Which of so many shards has a key. Its text and its digest give the same one.
pub fn shard_of(key: &str, shards: u32) -> u32 {
    if shards <= 1 { 0 } else { shard_hash_in(key).unwrap_or_else(|| shard_hash(key)) % shards }
}

/// FNV-1a, which is part of the stored formats.
fn shard_hash(key: &str) -> u32 {
    key.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

fn shard_hash_in(digest: &str) -> Option<u32> {
    let digits = digest.strip_prefix(DIGEST_PREFIX)?;
    let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    (digits.len() == DIGEST_DIGITS && digits.bytes().all(is_digit))
        .then(|| u32::from_str_radix(&digits[..8], 16).ok())?
}
