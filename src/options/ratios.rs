//! Options that are fractions, kept as whole millionths.

use core::ops::RangeInclusive;

use super::{OptionReader, Value};
use crate::error::Result;
use crate::parse::print_decimal;
use crate::units::{saturate, wide};

/// The ratio 1.
pub(crate) const WHOLE: u64 = 1_000_000;

impl OptionReader<'_> {
    /// A ratio in millionths. `accepted` says the range in words.
    pub fn ratio(
        &mut self,
        name: &'static str,
        range: RangeInclusive<u64>,
        accepted: &str,
    ) -> Result<Option<u64>> {
        let Some(value) = self.value(name) else { return Ok(None) };
        let ratio = value.number(name)?.map(|number| saturate(number.times(WHOLE)));
        match ratio.filter(|ratio| range.contains(ratio)) {
            None => Err(value.refuse(name, accepted)),
            Some(ratio) => {
                self.note(name, &|| Value::Number(print_decimal(ratio.into(), WHOLE)));
                Ok(Some(ratio))
            }
        }
    }
}

/// Multiplies by a ratio, rounding down and saturating.
pub(crate) fn scale(number: u64, ratio: u64) -> u64 {
    saturate(wide(number, ratio) / u128::from(WHOLE))
}
