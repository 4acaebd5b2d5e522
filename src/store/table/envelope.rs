//! What the bytes of every row start and end with.

use alloc::format;

use super::Result;
use crate::codec::{Reader, Writer};
use crate::error;
use crate::store_error::{StoreError, StoreErrorKind};

/// Version 1 had a row for each member.
const HEADER: [u8; 2] = [b'P', 2];

pub(super) fn writer() -> Writer {
    Writer::naming_grants(&HEADER, 0)
}

/// Checks the version and the checksum, and lets `body` read all that lies between them.
pub(super) fn read<T>(bytes: &[u8], body: impl FnOnce(&mut Reader) -> error::Result<T>) -> Result<T> {
    let mut input = open(bytes, HEADER[1])?;
    let value = body(&mut input).map_err(|_| damaged())?;
    input.finish().map(|()| value).map_err(|_| damaged())
}

pub(super) fn open(bytes: &[u8], expected: u8) -> Result<Reader<'_>> {
    match *bytes {
        [b'P', version, ..] if version == expected => {
            Reader::checked(bytes, HEADER.len(), true).map_err(|_| damaged())
        }
        [b'P', version, ..] if version > HEADER[1] => Err(StoreError::new(
            StoreErrorKind::Newer,
            format!(
                "a stored row has format version {version}, newer than the version {} that this release reads",
                HEADER[1]
            ),
        )),
        _ => Err(damaged()),
    }
}

pub(super) fn damaged() -> StoreError {
    StoreError::new(StoreErrorKind::Damaged, "a stored row is damaged or cut short")
}
