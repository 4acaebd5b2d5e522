//! Decimal numbers, read without floating point: it would be inexact, and large in wasm.

use alloc::{format, string::String};

/// A number that is not negative: `digits` × 10^`exponent`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decimal {
    digits: u64,
    exponent: i32,
}

impl Decimal {
    /// Reads forms such as `12`, `1.5`, `.5`, `1_000` and `1e-3`. Digits past the 19th count as zeros.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        let text = text.strip_prefix('+').unwrap_or(text);
        let (mantissa, mut exponent) = match text.bytes().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&text[..at], i32::from(text[at + 1..].parse::<i16>().ok()?)),
            None => (text, 0),
        };
        let (mut digits, mut any_digit, mut in_fraction) = (0u64, false, false);
        for byte in mantissa.bytes() {
            match byte {
                b'0'..=b'9' => {
                    any_digit = true;
                    let fits = digits < 10u64.pow(18);
                    if fits {
                        digits = digits * 10 + u64::from(byte - b'0');
                    }
                    exponent = exponent.saturating_add(i32::from(!fits) - i32::from(in_fraction));
                }
                b'.' if !in_fraction => in_fraction = true,
                b'_' if any_digit => {}
                _ => return None,
            }
        }
        any_digit.then_some(Self { digits, exponent })
    }

    /// The number times `scale`, rounded to the nearest and saturating.
    pub fn times(self, scale: u64) -> u128 {
        let product = crate::units::wide(self.digits, scale);
        let power = 10u128.saturating_pow(self.exponent.unsigned_abs());
        if self.exponent >= 0 {
            product.saturating_mul(power)
        } else {
            product / power + u128::from(product % power >= power / 2)
        }
    }

    /// For hosts whose numbers are floats.
    pub fn to_f64(self) -> f64 {
        let power = (0..self.exponent.unsigned_abs().min(309)).fold(1.0, |power, _| power * 10.0);
        let digits = self.digits as f64;
        if self.exponent < 0 || self.digits == 0 { digits / power } else { digits * power }
    }

    /// The number, saturating, if it has no fraction.
    pub fn whole(self) -> Option<u64> {
        let power = 10u128.saturating_pow(self.exponent.min(0).unsigned_abs());
        u128::from(self.digits).is_multiple_of(power).then(|| crate::units::saturate(self.times(1)))
    }
}

/// Prints `number` / `scale`, which is a power of ten, with as many decimals as it needs.
pub(crate) fn print_decimal(number: u128, scale: u64) -> String {
    let (whole, rest) = ((number / u128::from(scale)) as u64, (number % u128::from(scale)) as u64);
    let text = format!("{whole}.{rest:0places$}", places = scale.ilog10() as usize);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

#[cfg(test)]
mod tests {
    use super::Decimal;

    #[test]
    fn reads_the_usual_spellings() {
        for (text, thousandths) in [
            ("12", 12_000),
            (" +1.5 ", 1_500),
            (".5", 500),
            ("1_000", 1_000_000),
            ("25E-3", 25),
            ("1e+2", 100_000),
            ("0.0004", 0),
            ("0.0005", 1),
        ] {
            assert_eq!(Decimal::parse(text).unwrap().times(1_000), thousandths, "{text}");
        }
    }

    #[test]
    fn refuses_what_is_no_number() {
        for text in ["", ".", "-1", "NaN", "Infinity", "1.2.3", "1e", "e3", "1,5", "1 000", "0x10"] {
            assert!(Decimal::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn tells_whole_numbers_and_saturates() {
        let whole = |text| Decimal::parse(text).unwrap().whole();
        assert_eq!(whole("3.0"), Some(3));
        assert_eq!(whole("1.5e1"), Some(15));
        assert_eq!(whole("3.5"), None);
        assert_eq!(whole("1e-300"), None);
        assert_eq!(whole("1e300"), Some(u64::MAX));
    }
}
