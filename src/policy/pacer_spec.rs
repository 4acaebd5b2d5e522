//! A pacer's spec text: `rate[,burst[,verb]]`.

use alloc::{format, string::String};

use crate::error::{Quoted, Result, error};
use crate::parse::{ambiguous, is_first_group, is_group, print_decimal, typed_number};
use crate::units::saturate;

/// Rates are kept to 15 decimal places, which gives one a day 11 digits.
pub(super) const RATE_SCALE: u64 = 10u64.pow(15);
pub(super) const BURST_SCALE: u64 = 10u64.pow(6);

const DEFAULT_BURST: &str = "1.1";
const RATE: &str = "the rate in a pacer's spec";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Start,
    Configure,
    Restart,
    Stop,
}

const VERBS: [(&str, Verb); 4] = [
    ("start", Verb::Start),
    ("configure", Verb::Configure),
    ("restart", Verb::Restart),
    ("stop", Verb::Stop),
];

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Spec {
    /// Operations a second, times [`RATE_SCALE`].
    pub rate: u128,
    /// How much faster it may go to catch up, times [`BURST_SCALE`].
    pub burst: u64,
    pub verb: Verb,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text).map_err(|error| error.naming(&["spec"]))
    }

    /// Its shortest text.
    pub fn print(&self) -> String {
        let (rate, burst) =
            (print_decimal(self.rate, RATE_SCALE), print_decimal(self.burst.into(), BURST_SCALE));
        // Three digits after a comma would read as thousands.
        let point = if is_group(&burst) { ".0" } else { "" };
        match VERBS[self.verb as usize] {
            (_, Verb::Start) if burst == DEFAULT_BURST => rate,
            (_, Verb::Start) => format!("{rate},{burst}{point}"),
            (verb, _) => format!("{rate},{burst}{point},{verb}"),
        }
    }

    fn read(text: &str) -> Result<Self> {
        refuse_thousands(text)?;
        let mut fields = text.split(',').map(str::trim_ascii);
        let mut next_or = |default| fields.next().filter(|field| !field.is_empty()).unwrap_or(default);
        let (rate, burst, verb) = (next_or(""), next_or(DEFAULT_BURST), next_or("start"));
        let refuse = |field, accepted, given| {
            error!(InvalidOption, "the {field} in a pacer's spec must be {accepted}; got {}", Quoted(given))
        };
        if let Some(extra) = fields.next() {
            return Err(error!(
                InvalidOption,
                "a pacer's spec is rate[,burst[,verb]]; got the extra field {}",
                Quoted(extra)
            ));
        }
        Ok(Self {
            rate: typed_number(RATE, rate)?
                .map(|rate| rate.times(RATE_SCALE))
                .filter(|rate| (10u128.pow(6)..=10u128.pow(27)).contains(rate))
                .ok_or_else(|| refuse("rate", "a number above 0, from 1e-9 to 1e12 a second", rate))?,
            burst: typed_number("the burst in a pacer's spec", burst)?
                .map(|burst| saturate(burst.times(BURST_SCALE)))
                .filter(|burst| (BURST_SCALE..=1_000_000 * BURST_SCALE).contains(burst))
                .ok_or_else(|| refuse("burst", "a ratio from 1 to 1000000", burst))?,
            verb: VERBS
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(verb))
                .map(|&(_, verb)| verb)
                .ok_or_else(|| refuse("verb", "start, configure, restart or stop", verb))?,
        })
    }
}

/// The comma of `1,500` may group thousands, or end the rate.
fn refuse_thousands(text: &str) -> Result<()> {
    let mut fields = text.split(',').map(str::trim_ascii);
    let Some(rate) = fields.next().filter(|rate| is_first_group(rate)) else { return Ok(()) };
    let groups: String = fields.take(4).take_while(|field| is_group(field)).collect();
    let spellings = match groups.len() {
        0 => return Ok(()),
        3 if groups != "000" => {
            format!("\"{rate}{groups}\" for that rate, or \"{rate}.0,{groups}\" for a rate and a burst")
        }
        _ => format!("\"{rate}{groups}\" for that rate, since a comma starts the burst"),
    };
    Err(ambiguous(RATE, text, &spellings))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_case_and_defaults_are_free() {
        let clean = Spec::parse("1000,1.1,start").unwrap();
        for text in ["1000", " 1e3 , 1.10 , START ", "1_000,,", "1000.0,1.1"] {
            assert_eq!(Spec::parse(text).unwrap(), clean, "{text}");
        }
    }

    #[test]
    fn a_rate_that_may_have_a_thousands_separator_is_refused() {
        for (text, spellings) in [
            ("1,500", &["1500", "1.0,500"][..]),
            (" 12 , 500 , start", &["12500", "12.0,500"]),
            ("1,000", &["1000"]),
            ("2,500,000", &["2500000"]),
            ("1.500", &["1500", "1.5"]),
        ] {
            let error = Spec::parse(text).unwrap_err();
            for spelling in spellings {
                assert!(error.message().contains(&format!("\"{spelling}\"")), "{error}");
                Spec::parse(spelling).unwrap();
            }
        }
        for text in ["1000,500", "1,50", "1,1000", "1.125,1.125"] {
            Spec::parse(text).unwrap();
        }
    }

    #[test]
    fn an_error_names_the_field() {
        for (text, field) in [
            ("", "rate"),
            ("0", "rate"),
            ("-5", "rate"),
            ("NaN", "rate"),
            ("1e99", "rate"),
            ("5,0.9", "burst"),
            ("5,stop", "burst"),
            ("5,1,go", "verb"),
            ("5,1,stop,now", "extra field"),
        ] {
            let message = Spec::parse(text).unwrap_err();
            assert!(message.message().contains(field), "{text}: {message}");
        }
    }
}
