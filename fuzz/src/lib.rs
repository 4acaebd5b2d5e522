//! The inputs that several targets share.

mod damage;
mod operation;
mod plan;
mod policy;

use arbitrary::Arbitrary;
pub use damage::{Edit, damaged};
pub use operation::Act;
use paceline::{MAX_COUNT, MAX_PERIOD};
pub use plan::{Tier, zoned};
pub use policy::{Numbers, Rule};

/// A count of permits: small, or at the edge of its range.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Count(u8);

impl Count {
    pub fn get(self) -> u64 {
        match self.0 {
            ..240 => (self.0 % 12).into(),
            edge => [1 << 32, MAX_COUNT / 2, MAX_COUNT - 1, MAX_COUNT][usize::from(edge % 4)],
        }
    }
}

/// Nanoseconds above zero: few, so that calls meet at boundaries, or many.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Span(u8);

impl Span {
    pub fn get(self) -> u64 {
        match self.0 {
            ..240 => u64::from(self.0 % 60) + 1,
            edge => [999_999_937, 60_000_000_000, MAX_PERIOD - 1, MAX_PERIOD][usize::from(edge % 4)],
        }
    }
}

/// One of a few keys: empty, kept inline, kept apart, and kept as a digest.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct User(u8);

impl User {
    pub fn key(self) -> &'static str {
        const LONG: &str = match str::from_utf8(&[b'k'; 129]) {
            Ok(text) => text,
            Err(_) => unreachable!(),
        };
        ["a", "b", "", "é", &LONG[..16], LONG][usize::from(self.0 % 6)]
    }
}
