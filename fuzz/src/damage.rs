//! Damage that a checksum does not catch.

use arbitrary::Arbitrary;
use sha2::{Digest, Sha256};

const CHECKSUM_BYTES: usize = 8;

/// Replaces some bytes, counted from the end, where the usage is.
#[derive(Arbitrary, Debug)]
pub struct Edit {
    from_end: u16,
    removed: u8,
    inserted: Inserted,
}

#[derive(Arbitrary, Debug)]
enum Inserted {
    Bytes(Vec<u8>),
    /// A varint near a power of two.
    Number {
        bits: u8,
        offset: i8,
    },
}

pub fn damaged(saved: &[u8], edits: &[Edit]) -> Vec<u8> {
    let mut body = saved[..saved.len() - CHECKSUM_BYTES].to_vec();
    for edit in edits {
        let end = body.len() - usize::from(edit.from_end) % (body.len() + 1);
        let start = end.saturating_sub(usize::from(edit.removed % 12));
        match &edit.inserted {
            Inserted::Bytes(bytes) => body.splice(start..end, bytes.clone()),
            &Inserted::Number { bits, offset } => {
                body.splice(start..end, varint((1u128 << (bits % 128)).wrapping_add_signed(offset.into())))
            }
        };
    }
    [&body, &Sha256::digest(&body)[..CHECKSUM_BYTES]].concat()
}

fn varint(mut number: u128) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}
