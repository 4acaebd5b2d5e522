//! A hash table from keys to rows.
//!
//! It uses linear hashing: an insertion splits at most three buckets, so there is never a rehash of
//! the whole table, and no key changes its row unasked, so waiters can refer to them. It shrinks a row at a time too.

use alloc::{boxed::Box, string::String};
use core::hash::Hasher;

use super::{ABSENT, MAX_STORED_BYTES, Row, Seed};
use crate::collections::{Bits, Paged, Slab};

/// An IPv4 address fits inline.
const INLINE_BYTES: usize = 15;
/// A small table can afford to be sparse, and a look-up then seldom meets another key.
const SPARE_BUCKETS: u32 = 1 << 15;
const SPILLED: u8 = 0xfe;
const NEWCOMER: u32 = 1 << 31;
/// The second word of a vacant row's key. The first is the vacant row before it, unless it heads their list.
const VACANT: u64 = u64::MAX;

/// A short key's bytes, or a long key's hash and index. The top byte is the length, or a marker.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Packed(u64, u64);

impl Packed {
    /// Uses overlapping loads, since a copy of variable length is a call out of wasm.
    #[inline(always)]
    fn inline(key: &[u8]) -> Self {
        let length = (key.len() as u64) << 56;
        let (Some(first), Some(last)) = (word_at(key, 0), word_at(key, key.len().wrapping_sub(8))) else {
            return Self(short_word(key), length);
        };
        Self(first, last >> 8 >> (8 * (INLINE_BYTES - key.len())) | length)
    }

    fn marker(self) -> u8 {
        (self.1 >> 56) as u8
    }

    fn spill_index(self) -> Option<u32> {
        (self.marker() == SPILLED).then_some(self.1 as u32)
    }

    fn hash(self, seed: &Seed) -> u64 {
        if self.marker() == SPILLED { self.0 } else { self.hash_inline(seed) }
    }

    #[inline(always)]
    fn hash_inline(self, seed: &Seed) -> u64 {
        let mut hasher = seed.word_hasher();
        hasher.write_u128(u128::from(self.1) << 64 | u128::from(self.0));
        hasher.finish()
    }
}

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> Option<u64> {
    let &[a, b, c, d, e, f, g, h, ..] = bytes.get(at..)? else { return None };
    Some(u64::from_le_bytes([a, b, c, d, e, f, g, h]))
}

/// Up to seven bytes as a little-endian number.
#[inline(never)]
fn short_word(key: &[u8]) -> u64 {
    match (key.first_chunk(), key.last_chunk()) {
        (Some(&first), Some(&last)) => {
            u64::from(u32::from_le_bytes(first))
                | u64::from(u32::from_le_bytes(last)) << (8 * (key.len() - 4))
        }
        _ => key.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

struct Entry {
    key: Packed,
    /// The next row in the same bucket, or the next vacant one.
    next: Row,
    /// How many waiters and leases refer to this row, beside the bit [`NEWCOMER`].
    pins: u32,
}

pub(crate) struct KeyTable {
    entries: Paged<Entry>,
    buckets: Paged<Row>,
    /// One less than the least power of two that covers the buckets.
    mask: u32,
    spilled: Slab<Box<str>>,
    first_vacant: Row,
    /// So that a table which was once large is walked as quickly as a small one.
    occupied: Bits,
    len: u32,
    /// Taken from the engine at the first insertion, since building must not need randomness.
    seed: Seed,
}

impl Default for KeyTable {
    fn default() -> Self {
        Self {
            entries: Paged::default(),
            buckets: Paged::default(),
            mask: 0,
            spilled: Slab::default(),
            first_vacant: ABSENT,
            occupied: Bits::default(),
            len: 0,
            seed: Seed::new(0),
        }
    }
}

impl KeyTable {
    pub fn len(&self) -> u32 {
        self.len
    }

    /// One more than the highest row, vacant or not.
    pub fn span(&self) -> u32 {
        self.entries.len()
    }

    pub fn is_occupied(&self, row: Row) -> bool {
        self.entries.get(row).is_some_and(|entry| entry.key.1 != VACANT)
    }

    pub fn rows(&self) -> impl Iterator<Item = Row> {
        core::iter::successors(self.next_row(0), |&row| self.next_row(row + 1))
    }

    /// The first row that has a key, from `from` on.
    pub fn next_row(&self, from: Row) -> Option<Row> {
        self.occupied.next(from)
    }

    /// Every row that has a key, from `from` to the end and then from the start.
    pub fn rows_around(&self, mut from: Row) -> impl Iterator<Item = Row> {
        (0..self.len).map_while(move |_| {
            self.next_row(from).or_else(|| self.next_row(0)).inspect(|row| from = row + 1)
        })
    }

    /// The key's row, or [`ABSENT`].
    #[inline(never)]
    pub fn find(&self, key: &str) -> Row {
        self.find_inline(key)
    }

    /// `find`, for the few callers that are worth a copy of it.
    #[inline(always)]
    pub fn find_inline(&self, key: &str) -> Row {
        if self.len == 0 || key.len() > MAX_STORED_BYTES {
            ABSENT
        } else if key.len() <= INLINE_BYTES {
            let packed = Packed::inline(key.as_bytes());
            self.search(packed.hash_inline(&self.seed), |candidate| candidate == packed)
        } else {
            self.find_spilled(key)
        }
    }

    /// `find`, with a guess at the row. The members of a chain get their keys together, so they often have a
    /// key in the same row, and then only the first has to hash it.
    #[inline(always)]
    pub fn find_with_guess(&self, key: &str, guess: Row) -> Row {
        match self.entries.get(guess) {
            Some(entry) if key.len() <= INLINE_BYTES && entry.key == Packed::inline(key.as_bytes()) => guess,
            Some(entry) if key.len() > INLINE_BYTES && self.is_spilled_form(entry.key, key) => guess,
            _ => self.find(key),
        }
    }

    fn is_spilled_form(&self, packed: Packed, key: &str) -> bool {
        packed.spill_index().is_some_and(|index| *self.spilled[index] == *key)
    }

    #[inline(never)]
    fn find_spilled(&self, key: &str) -> Row {
        let hash = self.seed.hash_text(key);
        self.search(hash, |candidate| candidate.0 == hash && self.is_spilled_form(candidate, key))
    }

    #[inline(always)]
    fn search(&self, hash: u64, matches: impl Fn(Packed) -> bool) -> Row {
        let mut row = self.buckets[self.bucket(hash)];
        while let Some(entry) = self.entries.get(row)
            && !matches(entry.key)
        {
            row = entry.next;
        }
        row
    }

    /// Adds a key that is not in the table.
    pub fn insert(&mut self, key: &str, seed: &Seed) -> Row {
        if self.buckets.len() == 0 {
            self.seed = seed.clone();
            self.buckets.push(ABSENT);
        }
        let key = if key.len() <= INLINE_BYTES {
            Packed::inline(key.as_bytes())
        } else {
            let index = self.spilled.insert(key.into()).index;
            Packed(self.seed.hash_text(key), u64::from(SPILLED) << 56 | u64::from(index))
        };
        let entry = Entry { key, next: ABSENT, pins: 0 };
        let row = match self.first_vacant {
            ABSENT => self.entries.push(entry),
            vacant => {
                self.first_vacant = core::mem::replace(&mut self.entries[vacant], entry).next;
                vacant
            }
        };
        self.link(row);
        self.occupied.insert(row);
        self.len += 1;
        while self.buckets.len() < buckets_for(self.len) {
            self.split_bucket();
        }
        row
    }

    pub fn remove(&mut self, row: Row) {
        let vacated = Entry { key: Packed(0, VACANT), next: self.first_vacant, pins: 0 };
        let Entry { key, next, .. } = core::mem::replace(&mut self.entries[row], vacated);
        let bucket = self.bucket(key.hash(&self.seed));
        let mut link = &mut self.buckets[bucket];
        while *link != row {
            let before = *link;
            link = &mut self.entries[before].next;
        }
        *link = next;
        if let Some(index) = key.spill_index() {
            self.spilled.remove(index);
        }
        if self.first_vacant != ABSENT {
            self.entries[self.first_vacant].key.0 = row.into();
        }
        self.first_vacant = row;
        self.occupied.remove(row);
        self.len -= 1;
    }

    /// Takes the last row off a table that has a vacant one. If it has a key, that moves to the row that is returned.
    pub fn remove_last_row(&mut self) -> Row {
        let (last, mut moved_to) = (self.span() - 1, ABSENT);
        if self.is_occupied(last) {
            moved_to = self.insert(&self.key(last), &self.seed.clone());
            self.remove(last);
        }
        let Entry { key: Packed(before, _), next, .. } = self.entries[last];
        if self.first_vacant == last {
            self.first_vacant = next;
        } else {
            self.entries[before as Row].next = next;
        }
        if next != ABSENT {
            self.entries[next].key.0 = before;
        }
        self.entries.pop();
        self.occupied.shorten_to(last);
        while self.buckets.len() > buckets_for(last).max(1) {
            self.merge_bucket();
        }
        moved_to
    }

    pub fn key(&self, row: Row) -> String {
        let key = self.entries[row].key;
        if let Some(index) = key.spill_index() {
            return String::from(&*self.spilled[index]);
        }
        let bytes = [key.0.to_le_bytes(), key.1.to_le_bytes()];
        str::from_utf8(&bytes.as_flattened()[..key.marker().into()]).unwrap_or_default().into()
    }

    pub fn is_pinned(&self, row: Row) -> bool {
        self.entries.get(row).is_some_and(|entry| entry.pins & !NEWCOMER > 0)
    }

    pub fn is_newcomer(&self, row: Row) -> bool {
        self.entries[row].pins & NEWCOMER > 0
    }

    pub fn set_newcomer(&mut self, row: Row, is_newcomer: bool) {
        if self.is_occupied(row) {
            let pins = &mut self.entries[row].pins;
            *pins = *pins & !NEWCOMER | if is_newcomer { NEWCOMER } else { 0 };
        }
    }

    pub fn pin(&mut self, row: Row) {
        self.entries[row].pins += 1;
    }

    pub fn unpin(&mut self, row: Row) {
        self.entries[row].pins -= 1;
    }

    #[inline(always)]
    fn bucket(&self, hash: u64) -> u32 {
        let bucket = hash as u32 & self.mask;
        // A bucket that does not exist yet is still part of the one that it will split from.
        if bucket < self.buckets.len() { bucket } else { bucket & self.mask >> 1 }
    }

    fn link(&mut self, row: Row) {
        let bucket = self.bucket(self.entries[row].key.hash(&self.seed));
        self.entries[row].next = core::mem::replace(&mut self.buckets[bucket], row);
    }

    fn split_bucket(&mut self) {
        let added = self.buckets.push(ABSENT);
        self.mask = self.buckets.len().next_power_of_two() - 1;
        let first = core::mem::replace(&mut self.buckets[added & self.mask >> 1], ABSENT);
        self.link_all(first);
    }

    fn merge_bucket(&mut self) {
        let last = self.buckets.len() - 1;
        let first = self.buckets[last];
        self.buckets.pop();
        self.mask = last.next_power_of_two() - 1;
        self.link_all(first);
    }

    /// Links the rows of a bucket that has been taken apart.
    fn link_all(&mut self, mut row: Row) {
        while row != ABSENT {
            let next = self.entries[row].next;
            self.link(row);
            row = next;
        }
    }
}

fn buckets_for(keys: u32) -> u32 {
    keys + (keys / 3).max(SPARE_BUCKETS.min(2 * keys))
}

#[cfg(test)]
mod tests {
    use alloc::{format, vec::Vec};

    use super::*;

    #[test]
    fn finds_keys_of_every_length_through_growth_and_removal() {
        let (mut table, seed) = (KeyTable::default(), Seed::new(7));
        let mut keys: Vec<String> =
            (0..5_000usize).map(|n| format!("{n:é<width$}", width = n % 24)).collect();
        keys.extend(["", "\0", "\0\0"].map(String::from));
        let rows: Vec<Row> = keys.iter().map(|key| table.insert(key, &seed)).collect();
        rows.iter().step_by(2).for_each(|&row| table.remove(row));

        for (n, (key, &row)) in keys.iter().zip(&rows).enumerate() {
            if n % 2 == 0 {
                assert_eq!(table.find(key), ABSENT, "{key}");
            } else {
                assert_eq!((table.find(key), &table.key(row)), (row, key));
            }
        }
        let span = table.span();
        keys.iter().step_by(2).for_each(|key| _ = table.insert(key, &seed));
        assert_eq!((table.span(), table.len()), (span, span), "vacant rows are reused");
    }
}
