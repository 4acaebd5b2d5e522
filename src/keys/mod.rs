//! Keys: their bounded form, and the table that gives each live one a row.

mod eviction;
mod models;
mod table;

use alloc::{borrow::Cow, string::String};
use core::hash::Hasher;

use sha2::{Digest, Sha256};

pub(crate) use eviction::{Debt, KeyCap, KeyOwner, KeyState, Sweeper};
pub(crate) use models::model_group;
pub(crate) use table::KeyTable;

use crate::error::{Result, error};

/// The longest key, in bytes of UTF-8.
pub const MAX_KEY_BYTES: usize = 64 * 1024;

/// Longer keys are kept as a digest.
pub(crate) const MAX_STORED_BYTES: usize = 128;

/// Where a limit keeps the state of one key. A limit without `by` has only row 0.
pub(crate) type Row = u32;

/// The row of a key that is not in the table. Its state is fresh.
pub(crate) const ABSENT: Row = Row::MAX;

/// The form in which a key is stored, listed and saved.
#[inline]
pub(crate) fn stored_form(key: &str) -> Result<Cow<'_, str>> {
    if key.len() <= MAX_STORED_BYTES { Ok(Cow::Borrowed(key)) } else { digest(key).map(Cow::Owned) }
}

pub(crate) fn check_length(key: &str) -> Result<()> {
    if key.len() > MAX_KEY_BYTES {
        return Err(error!(
            InvalidRequest,
            "the key is too long: the most is {MAX_KEY_BYTES} bytes (64 KiB)"
        ));
    }
    Ok(())
}

/// Unseeded, so that a snapshot is portable; cryptographic, so that nobody can aim at another's key.
#[cold]
fn digest(key: &str) -> Result<String> {
    check_length(key)?;
    let mut text = String::from("sha256:");
    let nibbles = Sha256::digest(key).into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    text.extend(nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)));
    Ok(text)
}

/// The secret that keeps outsiders from choosing keys that collide.
#[derive(Clone)]
pub(crate) struct Seed {
    own: u64,
    shared: foldhash::SharedSeed,
}

impl Seed {
    pub fn new(seed: u64) -> Self {
        // The hasher needs a start that is not all zeros; any mixing constant does.
        Self { own: seed ^ 0x9e37_79b9_7f4a_7c15, shared: foldhash::SharedSeed::from_u64(seed) }
    }

    #[inline(always)]
    pub fn hasher(&self) -> impl Hasher {
        foldhash::quality::FoldHasher::with_seed(self.own, &self.shared)
    }

    /// For a short key's two words, whose hash only chooses a bucket. It spares the last round of mixing.
    #[inline(always)]
    pub fn word_hasher(&self) -> impl Hasher {
        foldhash::fast::FoldHasher::with_seed(self.own, &self.shared)
    }

    pub fn hash_text(&self, text: &str) -> u64 {
        let mut hasher = self.hasher();
        hasher.write(text.as_bytes());
        hasher.finish()
    }
}
