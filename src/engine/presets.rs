//! Building a provider's preset.

use alloc::vec::Vec;

use super::{Engine, LimiterId};
use crate::definition::Preset;
use crate::error::Result;
use crate::options::Options;

impl Preset {
    /// Builds a chain with a token bucket for each unit, named after it.
    ///
    /// An option with a unit's name overrides that limit. The others are `per = "1m"`, `by`,
    /// `replenish`, `keys`, `name` and `queue`.
    pub fn build(&self, engine: &mut Engine, options: &Options) -> Result<LimiterId> {
        let units: Vec<_> = self.limits.iter().map(|&(unit, limit)| (unit, Some(limit))).collect();
        engine.create_buckets(&Options::new().with("name", self.provider).merged_with(options), &units)
    }
}
