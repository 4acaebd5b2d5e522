//! Keeps huge input out of the component. It checks input only once that has been copied into its
//! memory, which never shrinks; and running out of memory would stop every limiter of the runtime.

use paceline::{Error, ErrorKind, Result};

/// Above the longest key. A call's arguments and their copies must fit in the 384 KiB that the core keeps free
/// when its memory is full.
const MAX_TEXT_BYTES: usize = 80 << 10;
/// What an item of a list takes besides its text, at most, with the allocator's overhead.
const ITEM_BYTES: usize = 96;

/// `lengths` has the length of the text of each item of one argument.
#[inline]
pub fn check(what: &str, kind: ErrorKind, lengths: impl IntoIterator<Item = usize>) -> Result<()> {
    let bytes = lengths.into_iter().map(|length| length.saturating_add(ITEM_BYTES));
    if bytes.fold(0, usize::saturating_add) > MAX_TEXT_BYTES {
        return Err(too_long(what, kind));
    }
    Ok(())
}

#[inline]
pub fn check_key(key: &str) -> Result<()> {
    check("the key", ErrorKind::InvalidRequest, [key.len()])
}

pub fn check_definition(json: &str) -> Result<()> {
    check("the definition", ErrorKind::InvalidOption, [json.len()])
}

pub fn check_pairs(what: &str, pairs: &[(&str, &str)]) -> Result<()> {
    check(what, ErrorKind::InvalidRequest, pairs.iter().map(|(name, value)| name.len() + value.len()))
}

#[cold]
fn too_long(what: &str, kind: ErrorKind) -> Error {
    Error::new(kind, format!("{what} is too long to pass to the component: it is over 80 KiB"))
}
