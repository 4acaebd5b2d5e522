//! Numbers as people type them, where a dot or a comma may group thousands.

use alloc::{format, string::String};

use super::{Decimal, ambiguous};
use crate::error::Result;

/// Reads the text of an option as a number, or gives `None` if it is none. `subject` starts an error's message.
pub(crate) fn typed_number(subject: &str, text: &str) -> Result<Option<Decimal>> {
    match Grouped::parse(text.trim_ascii()).filter(Grouped::looks_typed) {
        Some(number) => Err(ambiguous(subject, text, &number.spellings(""))),
        None => Ok(Decimal::parse(text)),
    }
}

/// Reads a number as every option does, for a host that has options of its own. It may be negative.
/// Gives `None` if the text is no number, and an error about `subject` if it could be either of two.
#[doc(hidden)]
pub fn read_number(subject: &str, text: &str) -> Result<Option<f64>> {
    let unsigned = text.trim_ascii().strip_prefix('-');
    let sign = if unsigned.is_some() { -1.0 } else { 1.0 };
    Ok(typed_number(subject, unsigned.unwrap_or(text))?.map(|number| sign * number.to_f64()))
}

/// A number such as `1.500` or `1,500`: one and a half in some countries, and fifteen hundred in others.
pub(super) struct Grouped<'a> {
    head: &'a str,
    tail: &'a str,
    has_comma: bool,
}

impl<'a> Grouped<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (head, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let tail = rest.strip_prefix(['.', ','])?;
        (is_first_group(head) && is_group(tail)).then_some(Self {
            head,
            tail,
            has_comma: rest.starts_with(','),
        })
    }

    /// A program that prints a fraction, such as `1.234`, writes no comma and no last zero.
    pub fn looks_typed(&self) -> bool {
        self.has_comma || self.tail.ends_with('0')
    }

    /// Each meaning, in a form that has only that one.
    pub fn spellings(&self, unit: &str) -> String {
        let Self { head, tail, .. } = self;
        let fraction = tail.trim_end_matches('0');
        let point = if fraction.is_empty() { "" } else { "." };
        let padding = if fraction.len() == 3 { "0" } else { "" };
        format!("\"{head}{tail}{unit}\" or \"{head}{point}{fraction}{padding}{unit}\"")
    }
}

/// Whether these could be the digits before a thousands separator.
pub(crate) fn is_first_group(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1'..=b'9', rest @ ..] if rest.len() < 3 && rest.iter().all(u8::is_ascii_digit))
}

/// Whether these could be the digits after one.
pub(crate) fn is_group(text: &str) -> bool {
    text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::read_number;

    #[test]
    fn gives_the_nearest_float() {
        for (text, number) in [
            (" 60 ", 60.0),
            ("-1_000", -1e3),
            ("0.250", 0.25),
            ("0.1", 0.1),
            ("1.234", 1.234),
            ("1000.000", 1e3),
            ("25e-3", 0.025),
            ("9007199254740991", 9_007_199_254_740_991.0),
            ("0e999", 0.0),
            ("1e999", f64::INFINITY),
        ] {
            assert_eq!(read_number("it", text), Ok(Some(number)), "{text}");
        }
        for text in ["", "-", "--1", "0x10", "1,5", "ten"] {
            assert_eq!(read_number("it", text), Ok(None), "{text}");
        }
    }

    #[test]
    fn what_may_group_thousands_is_refused_with_both_spellings() {
        for (text, spellings) in [
            ("10.000", r#""10000" or "10""#),
            (" 1.500", r#""1500" or "1.5""#),
            ("1,024", r#""1024" or "1.0240""#),
        ] {
            let error = read_number("it", text).unwrap_err();
            assert!(error.message().ends_with(spellings), "{error}");
        }
    }
}
