//! Durations as text.

use alloc::{format, string::String};

use super::number::Grouped;
use super::{Decimal, ambiguous};
use crate::error::{Quoted, Result, error};
use crate::units::{DAY, HOUR, MILLISECOND, MINUTE, Nanos, SECOND, saturate};

const UNITS: [(Nanos, &str); 8] = [
    (1, "ns nanosecond nanoseconds"),
    (1_000, "us µs μs microsecond microseconds"),
    (MILLISECOND, "ms msec msecs millisecond milliseconds"),
    (SECOND, "s sec secs second seconds"),
    (MINUTE, "m min mins minute minutes"),
    (HOUR, "h hr hrs hour hours"),
    (DAY, "d day days"),
    (7 * DAY, "w week weeks"),
];

/// Reads a duration such as `"250ms"`, `"1.5m"`, `"1h 30m"`, `"2 Hours"` or `"minute"`.
///
/// A number other than 0 needs its unit. A duration too long for [`Nanos`] saturates. Text with two
/// meanings is refused: `"1M"` may be a month, and `"60.000 ms"` a minute. The error is an invalid request
/// that starts with `subject`, and offers a spelling for each meaning.
///
/// ```
/// assert_eq!(paceline::read_duration("the timeout", "1.5s"), Ok(1_500_000_000));
/// assert_eq!(
///     paceline::read_duration("the timeout", "60.000 ms").unwrap_err().message(),
///     r#"the timeout is ambiguous: instead of "60.000 ms", write "60000ms" or "60ms""#,
/// );
/// ```
pub fn read_duration(subject: &str, text: &str) -> Result<Nanos> {
    let length = typed_duration(subject, text).map_err(|error| error!(InvalidRequest, "{error}"))?;
    length.ok_or_else(|| {
        error!(
            InvalidRequest,
            "{subject} must be a duration with a unit, such as \"250ms\", \"1.5m\" or \"2h\"; got {}",
            Quoted(text)
        )
    })
}

/// [`read_duration`], without the cause of a refusal.
///
/// ```
/// assert_eq!(paceline::parse_duration("1.5s"), Some(1_500_000_000));
/// assert_eq!(paceline::parse_duration("1500"), None);
/// ```
pub fn parse_duration(text: &str) -> Option<Nanos> {
    typed_duration("", text).ok().flatten()
}

/// A duration that a person typed, or `None` if the text is none. Text with two meanings is an error.
pub(crate) fn typed_duration(subject: &str, text: &str) -> Result<Option<Nanos>> {
    let grouped = parts(text).find_map(|(number, name)| {
        let (number, length) = (Grouped::parse(number)?, unit(name)?);
        // Programs print seconds to three places, but seldom anything smaller.
        (number.looks_typed() || length < SECOND).then(|| number.spellings(name))
    });
    match grouped.or_else(|| minutes_or_months(text)) {
        Some(spellings) => Err(ambiguous(subject, text, &spellings)),
        None => Ok(printed_duration(text)),
    }
}

/// The months in text such as `"1mo"`, `"3 months"` or `"year"`. The inner `None` is for a number that is not whole.
pub(crate) fn typed_months(text: &str) -> Option<Option<u64>> {
    let mut parts = parts(text);
    let ((number, name), None) = (parts.next()?, parts.next()) else { return None };
    let is_named = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    let months = match () {
        () if is_named(&["month"]) || (!number.is_empty() && is_named(&["mo", "mos", "months"])) => 1,
        () if is_named(&["year"]) || (!number.is_empty() && is_named(&["y", "yr", "years"])) => 12,
        () => return None,
    };
    Some(if number.is_empty() {
        Some(months)
    } else {
        Decimal::parse(number)?.whole().map(|it| it.saturating_mul(months))
    })
}

/// A duration in the largest unit that keeps it whole, up to days.
pub(crate) fn print_duration(length: Nanos) -> String {
    let (unit, names) =
        UNITS[..7].iter().rfind(|(unit, _)| length.is_multiple_of(*unit)).unwrap_or(&UNITS[0]);
    format!("{}{}", length / unit, names.split(' ').next().unwrap_or_default())
}

/// Both spellings, if `M` may mean months. It cannot after a larger unit, or just before seconds.
fn minutes_or_months(text: &str) -> Option<String> {
    let mut parts = parts(text);
    let (number, _) = parts.next().filter(|&(number, name)| name == "M" && number.len() <= 20)?;
    if parts.next().and_then(|(_, name)| unit(name)).is_some_and(|length| length < MINUTE) {
        return None;
    }
    let days = saturate(Decimal::parse(number)?.times(30));
    Some(format!(
        "\"{number}m\" for minutes, \"{days}d\" for months of 30 days, or \"{number}mo\" for a fixed window's calendar months"
    ))
}

/// A duration that a program wrote, in which a dot always starts a fraction and `M` is minutes.
pub(crate) fn printed_duration(text: &str) -> Option<Nanos> {
    let text = text.trim_ascii();
    if text.is_empty() || text == "0" {
        return (text == "0").then_some(0);
    }
    // A lone word means one of it, but a lone "s" or "ms" is a number that got lost.
    if text.len() > 2
        && let Some(length) = unit(text)
    {
        return (!text.ends_with(['s', 'S'])).then_some(length);
    }
    parts(text).try_fold(0, |total: Nanos, (number, name)| {
        Some(total.saturating_add(saturate(Decimal::parse(number)?.times(unit(name)?))))
    })
}

/// Each number, with the name that follows it.
fn parts(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_numeric = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.' | b',' | b'_');
    let mut rest = text.trim_ascii();
    core::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (number, after) = rest.split_at(rest.bytes().take_while(is_numeric).count());
        let (name, after) = after.split_at(after.bytes().take_while(|byte| !is_numeric(byte)).count());
        rest = after;
        Some((number, name.trim_ascii()))
    })
}

fn unit(name: &str) -> Option<Nanos> {
    let is_named = |names: &str| names.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(name));
    UNITS.iter().find(|(_, names)| is_named(names)).map(|&(length, _)| length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_as_people_type_them() {
        for text in ["90s", "1.5m", " 1.5 MIN ", "1m30s", "1 minute 30 seconds", "90_000ms", "0.025h"] {
            assert_eq!(parse_duration(text), Some(90 * SECOND), "{text}");
        }
        assert_eq!(parse_duration("Hour"), Some(HOUR));
        assert_eq!(parse_duration("3µs"), Some(3_000));
        assert_eq!(parse_duration("99999999999999999999999d"), Some(Nanos::MAX));
    }

    #[test]
    fn refuses_what_is_no_duration() {
        for text in ["", "1000", "1m30", "-1s", "1,5s", "s", "seconds", "1 month", "soon", "1s!", "é"] {
            assert_eq!(parse_duration(text), None, "{text}");
            assert!(read_duration("it", text).unwrap_err().message().starts_with("it must be a duration"));
        }
    }

    #[test]
    fn text_with_two_meanings_is_refused_with_a_spelling_for_each() {
        for (text, one, other) in [
            ("1M", "1m", "30d"),
            (" 3 M ", "3m", "90d"),
            ("1M 2d", "1m", "30d"),
            ("60.000 ms", "60000ms", "60ms"),
            ("60,000ms", "60000ms", "60ms"),
            ("1.024ms", "1024ms", "1.0240ms"),
            ("1h 3.600 s", "3600s", "3.6s"),
        ] {
            assert_eq!(parse_duration(text), None, "{text}");
            let error = read_duration("it", text).unwrap_err();
            for spelling in [one, other] {
                assert!(error.message().contains(&format!("\"{spelling}\"")), "{error}");
                assert!(parse_duration(spelling).is_some(), "{spelling}");
            }
        }
    }

    #[test]
    fn text_that_only_resembles_it_is_read() {
        for (text, millis) in
            [("1M 30S", 90_000), ("1H30M", 5_400_000), ("1MIN", 60_000), ("0.250s", 250), ("1.234s", 1_234)]
        {
            assert_eq!(parse_duration(text), Some(millis * MILLISECOND), "{text}");
        }
        assert_eq!(printed_duration("59.990s"), Some(59_990 * MILLISECOND));
    }
}
