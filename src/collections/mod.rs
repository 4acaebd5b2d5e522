//! Containers that grow in small steps, so that no single call pays for a large copy.

mod bits;
mod lines;
pub(crate) mod memory;
mod paged;
mod slab;

pub(crate) use bits::Bits;
pub(crate) use lines::{Lines, Place};
pub(crate) use paged::Paged;
pub(crate) use slab::{Inlined, Slab};
