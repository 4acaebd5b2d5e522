//! A limiter's definition, as the tree that its JSON has.

mod canonical;
mod read;

use alloc::{string::String, vec::Vec};

use super::Preset;
use crate::options::Options;
use crate::policy::Kind;

/// Of objects and lists, so about half as many chains.
pub(crate) const MAX_DEPTH: usize = 32;
pub(crate) const MAX_BYTES: usize = 256 * 1024;

/// One limiter of a definition.
pub(crate) struct Node {
    /// Where it was read, such as `chain[1]`; empty at the top.
    pub path: String,
    pub shape: Shape,
    pub options: Options,
}

pub(crate) enum Shape {
    Limit(Kind),
    Preset(&'static Preset),
    Chain(Vec<Node>),
}

impl Node {
    pub fn members(&self) -> &[Self] {
        if let Shape::Chain(members) = &self.shape { members } else { &[] }
    }
}
