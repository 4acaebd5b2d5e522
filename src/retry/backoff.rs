//! Backoff: a curve of delays, with jitter.

use crate::error::{Result, error};
use crate::options::{OptionReader, Options, WHOLE, scale};
use crate::units::{MAX_COUNT, MILLISECOND, Nanos, SECOND, wide};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Curve {
    Constant,
    Linear,
    Exponential,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Jitter {
    None,
    Full,
    Equal,
    Decorrelated,
}

const CURVES: [(&str, Curve); 3] =
    [("constant", Curve::Constant), ("linear", Curve::Linear), ("exponential", Curve::Exponential)];
const JITTERS: [(&str, Jitter); 4] = [
    ("none", Jitter::None),
    ("full", Jitter::Full),
    ("equal", Jitter::Equal),
    ("decorrelated", Jitter::Decorrelated),
];

/// The names of the options, alone and as a part of a retry policy's.
type Names = [&'static str; 6];
const OWN: Names = ["curve", "base", "factor", "max", "jitter", "seed"];
pub(super) const NESTED: Names =
    ["backoff.curve", "backoff.base", "backoff.factor", "backoff.max", "backoff.jitter", "backoff.seed"];

/// An endless sequence of delays.
///
/// ```
/// use paceline::{Backoff, Options};
///
/// let backoff = Backoff::new(&Options::new().with("base", "1s").with("max", "5s").with("jitter", "none"), 0)?;
/// assert!(backoff.map(|delay| delay / 1_000_000_000).take(5).eq([1, 2, 4, 5, 5]));
/// # Ok::<(), paceline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Backoff {
    curve: Curve,
    base: Nanos,
    factor: u64,
    max: Nanos,
    jitter: Jitter,
    fixed_seed: Option<u64>,
    /// The curve's next value or, with decorrelated jitter, the previous delay.
    position: Nanos,
    random: u64,
}

impl Backoff {
    /// Starts a sequence. `seed` should be random; the option `seed` overrides it.
    ///
    /// The options are `curve = "exponential"` (or `"constant"`, `"linear"`), `base = "100ms"`,
    /// `factor = 2`, `max = "30s"` and `jitter = "decorrelated"` (or `"none"`, `"full"`, `"equal"`).
    /// Decorrelated jitter makes its own curve, so with another curve or factor the default is `"equal"`.
    pub fn new(options: &Options, seed: u64) -> Result<Self> {
        let mut reader = OptionReader::new(options);
        let backoff = Self::read(&mut reader, OWN)?;
        reader.finish().map(|()| backoff.restarted(seed))
    }

    pub(super) fn read(options: &mut OptionReader, names: Names) -> Result<Self> {
        let [curve_name, base_name, factor_name, max_name, jitter_name, seed_name] = names;
        let curve = options.choice(curve_name, &CURVES)?.unwrap_or(Curve::Exponential);
        let base = options.period(base_name)?;
        let factor = options.ratio(factor_name, WHOLE..=1_000 * WHOLE, "a number from 1 to 1000")?;
        let max = options.period(max_name)?.unwrap_or(base.unwrap_or(0).max(30 * SECOND));
        let base = base.unwrap_or(max.min(100 * MILLISECOND));
        if base > max {
            return Err(error!(InvalidOption, "\"{base_name}\" must be at most \"{max_name}\"")
                .naming(&[base_name, max_name]));
        }
        if factor.is_some() && curve != Curve::Exponential {
            return Err(
                error!(InvalidOption, "\"{factor_name}\" needs the exponential curve").naming(&[factor_name])
            );
        }
        let factor = factor.unwrap_or(2 * WHOLE);
        let doubles = curve == Curve::Exponential && factor == 2 * WHOLE;
        let usual_jitter = if doubles { Jitter::Decorrelated } else { Jitter::Equal };
        let jitter = options.choice(jitter_name, &JITTERS)?.unwrap_or(usual_jitter);
        let fixed_seed = options.whole(seed_name, 0..=MAX_COUNT)?;
        Ok(Self { curve, base, factor, max, jitter, fixed_seed, position: base, random: 0 })
    }

    /// The same curve from its start.
    #[must_use]
    pub fn restarted(&self, seed: u64) -> Self {
        Self { position: self.base, random: self.fixed_seed.unwrap_or(seed), ..*self }
    }

    /// The next delay.
    pub fn next_delay(&mut self) -> Nanos {
        let value = self.position;
        let (least, most) = match self.jitter {
            Jitter::None => (value, value),
            Jitter::Full => (0, value),
            Jitter::Equal => (value.div_ceil(2), value),
            Jitter::Decorrelated => (self.base, self.max.min(value.saturating_mul(3))),
        };
        let delay = least + (wide(self.next_random(), most - least + 1) >> 64) as u64;
        self.position = self.max.min(match self.curve {
            _ if self.jitter == Jitter::Decorrelated => delay,
            Curve::Constant => value,
            Curve::Linear => value + self.base,
            Curve::Exponential => scale(value, self.factor),
        });
        delay
    }

    /// SplitMix64, which gives unrelated sequences even for neighbouring seeds.
    fn next_random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}

impl Iterator for Backoff {
    type Item = Nanos;

    fn next(&mut self) -> Option<Nanos> {
        Some(self.next_delay())
    }
}
