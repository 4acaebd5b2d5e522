//! Reading the text that people type: numbers, durations and names.

mod decimal;
mod duration;
mod number;

pub(crate) use decimal::{Decimal, print_decimal};
pub use duration::{parse_duration, read_duration};
pub(crate) use duration::{print_duration, printed_duration, typed_duration, typed_months};
pub use number::read_number;
pub(crate) use number::{is_first_group, is_group, typed_number};

use crate::error::{Error, Quoted, error};

/// The error for text that has two meanings. `spellings` offers a way to write each.
pub(crate) fn ambiguous(subject: &str, text: &str, spellings: &str) -> Error {
    error!(InvalidOption, "{subject} is ambiguous: instead of {}, write {spellings}", Quoted(text))
}

/// Whether two names differ only in letter case and separators, as `count_from` and `countFrom` do.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a == b || letters(a).eq(letters(b))
}

/// FNV-1a. It is equal for the same names, and stands for one where names are compared for each request.
pub(crate) fn name_hash(name: &str) -> u64 {
    letters(name)
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes()
        .filter(|byte| !matches!(byte, b'-' | b'_') && !byte.is_ascii_whitespace())
        .map(|byte| byte.to_ascii_lowercase())
}
