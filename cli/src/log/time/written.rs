//! A date and time in words and digits, in any usual order. Date libraries want the pattern first, so the parts
//! are picked out here, and `jiff` checks and converts them.

use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::zone::UNSURE_ZONE;
use super::{Fault, NO_TIME, ambiguous, fraction};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const FILLERS: [&str; 7] = ["t", "at", "of", "st", "nd", "rd", "th"];
/// Hours from UTC. Names that several zones share, such as CST and IST, are not here.
const ZONES: [(&str, i32); 15] = [
    ("z", 0),
    ("utc", 0),
    ("gmt", 0),
    ("cet", 1),
    ("cest", 2),
    ("eet", 2),
    ("eest", 3),
    ("jst", 9),
    ("est", -5),
    ("edt", -4),
    ("mst", -7),
    ("mdt", -6),
    ("pst", -8),
    ("pdt", -7),
    ("ut", 0),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Default)]
pub struct Written {
    /// The date's numbers, in the order written.
    numbers: [u32; 3],
    count: usize,
    /// If it was given by name.
    month: Option<u32>,
    /// What followed the first number.
    separator: u8,
    hour: u32,
    minute: u32,
    second: u32,
    nanos: u32,
    pub offset: Option<i32>,
    has_unknown_zone: bool,
    pub has_clock: bool,
    pub has_seconds: bool,
}

impl Written {
    pub fn parse(mut text: &[u8]) -> Option<Self> {
        let (mut written, rest) = (Self::default(), &mut text);
        while let Some(&next) = rest.first() {
            match next {
                b'0'..=b'9' => written.take_number(rest)?,
                b'a'..=b'z' | b'A'..=b'Z' => written.take_word(rest)?,
                b'+' | b'-' if written.has_clock => {
                    written.take_offset(rest)?;
                }
                // The zone's name, after its offset.
                b'(' | b'[' if written.offset.is_some() => break,
                b' ' | b'\t' | b'/' | b'-' | b'.' | b',' | b':' | b'_' | b'@' | b'[' | b']' | b'\'' => {
                    *rest = &rest[1..]
                }
                // No-break spaces, which newer date formatters put before AM and PM.
                _ => {
                    *rest =
                        ["\u{a0}", "\u{202f}"].iter().find_map(|space| rest.strip_prefix(space.as_bytes()))?
                }
            }
        }
        Some(written)
    }

    pub fn has_date(&self) -> bool {
        self.count + usize::from(self.month.is_some()) == 3
    }

    pub fn has_only_a_zone(&self) -> bool {
        self.count == 0 && self.month.is_none() && !self.has_unknown_zone
    }

    fn take_number(&mut self, rest: &mut &[u8]) -> Option<()> {
        let digits = take_while(rest, u8::is_ascii_digit);
        let next = rest.first().copied().unwrap_or_default();
        match digits.len() {
            8 | 14 if self.count == 0 => {
                (self.numbers, self.count) =
                    ([value(&digits[..4]), value(&digits[4..6]), value(&digits[6..8])], 3);
                if digits.len() == 14 {
                    self.set_clock(&digits[8..], rest);
                }
            }
            6 if self.has_date() && !self.has_clock => self.set_clock(digits, rest),
            1 | 2 if !self.has_clock && (self.has_date() || next == b':') => {
                (self.hour, self.minute, self.has_clock) = (value(digits), take_part(rest)?, true);
                if let Some(second) = take_part(rest) {
                    self.set_second(second, rest);
                }
            }
            1 | 2 | 4 if !self.has_date() => {
                self.separator = if self.count == 0 { next } else { self.separator };
                self.numbers[self.count] = value(digits);
                self.count += 1;
            }
            _ => return None,
        }
        Some(())
    }

    fn set_clock(&mut self, digits: &[u8], rest: &mut &[u8]) {
        (self.hour, self.minute, self.has_clock) = (value(&digits[..2]), value(&digits[2..4]), true);
        self.set_second(value(&digits[4..]), rest);
    }

    fn set_second(&mut self, second: u32, rest: &mut &[u8]) {
        (self.second, self.has_seconds) = (second, true);
        if let [b'.' | b',' | b':', b'0'..=b'9', ..] = rest {
            *rest = &rest[1..];
            self.nanos = fraction(take_while(rest, u8::is_ascii_digit));
        }
    }

    fn take_word(&mut self, rest: &mut &[u8]) -> Option<()> {
        let word = take_while(rest, u8::is_ascii_alphabetic);
        let is = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
        let starts = |name: &&str| word.len() >= 3 && name.get(..word.len()).is_some_and(is);
        if FILLERS.into_iter().any(is) {
            return Some(());
        }
        if self.has_clock && (is("am") || is("pm") || (is("a") || is("p")) && take_m(rest)) {
            let is_afternoon = word[0].eq_ignore_ascii_case(&b'p');
            self.hour = Some(self.hour).filter(|&hour| hour <= 12)? % 12 + 12 * u32::from(is_afternoon);
        } else if let Some((_, hours)) = ZONES.into_iter().find(|(name, _)| is(name)) {
            self.offset.get_or_insert(hours * 3600);
        } else if let Some(index) =
            MONTHS.iter().position(starts).filter(|_| !self.has_date() && self.month.is_none())
        {
            self.month = Some(index as u32 + 1);
        } else if !WEEKDAYS.iter().any(starts) {
            self.has_unknown_zone = Some(true).filter(|_| self.has_clock)?;
        }
        Some(())
    }

    fn take_offset(&mut self, rest: &mut &[u8]) -> Option<()> {
        let sign = if rest[0] == b'-' { -1 } else { 1 };
        *rest = &rest[1..];
        let digits = take_while(rest, u8::is_ascii_digit);
        let (hours, minutes) = match digits.len() {
            1 | 2 => (value(digits), take_part(rest).unwrap_or(0)),
            4 => (value(&digits[..2]), value(&digits[2..])),
            _ => return None,
        };
        self.offset = Some(sign * (hours * 3600 + minutes * 60) as i32);
        (minutes < 60).then_some(())
    }

    /// Whether the date is all digits, and does not start with a full year.
    pub fn needs_order(&self) -> bool {
        self.count == 3 && self.numbers[0] < 100
    }

    /// The one order in which such a date can be read. No country puts the month first between dots.
    pub fn evident_order(&self) -> Option<DateOrder> {
        let [first, second, last] = self.numbers;
        match (first, second) {
            _ if !self.needs_order() => None,
            (1..=12, 13..=31) => Some(DateOrder::Mdy),
            _ if last < 100 && self.separator == b'-' => None,
            // 27/01/02 may have its year first. 13/01/27 and 27.01.27 hardly do.
            (13..=31, 1..=12) if (1..20).contains(&last) => None,
            (20..=31, 1..=12) if (20..=31).contains(&last) && self.separator != b'.' => None,
            (13..=31, 1..=12) => Some(DateOrder::Dmy),
            _ => (self.separator == b'.').then_some(DateOrder::Dmy),
        }
    }

    /// Between two dates of one month, the number that changes is the day.
    pub fn order_beside(&self, other: &Self) -> Option<DateOrder> {
        let ([first, month, last], [other_first, other_month, other_last]) = (self.numbers, other.numbers);
        match (first == other_first, last == other_last) {
            _ if month != other_month || first.max(other_first) <= 12 || last >= 100 => None,
            (true, false) => Some(DateOrder::Ymd),
            (false, true) => Some(DateOrder::Dmy),
            _ => None,
        }
    }

    /// Nanoseconds since the epoch. `text` is what was parsed.
    pub fn instant(&self, order: Option<DateOrder>, text: &[u8]) -> Result<i128, Fault> {
        if !self.has_date() {
            let has_clock = self.has_clock;
            return Err(if has_clock {
                Fault::Unreadable("its time lacks a date or a year")
            } else {
                NO_TIME
            });
        }
        if self.has_unknown_zone && self.offset.is_none() {
            return Err(UNSURE_ZONE);
        }
        let [a, b, c] = self.numbers;
        let (year, month, day) = match (self.month, order) {
            (Some(month), _) if a >= 100 || order == Some(DateOrder::Ymd) && b < 100 => (a, month, b),
            (Some(month), _) => (b, month, a),
            _ if a >= 100 => (a, b, c),
            (_, Some(DateOrder::Ymd)) => (a, b, c),
            (_, Some(DateOrder::Dmy)) => (c, b, a),
            (_, Some(DateOrder::Mdy)) => (c, a, b),
            _ if a == 0 || b == 0 || a.max(b) > 31 && c >= 100 => return Err(NO_TIME),
            _ if a == c && b <= 12 && a > 12 => (a, b, c),
            _ if a == b && (c >= 100 || self.separator != b'-') => (c, a, b),
            _ => {
                return Err(ambiguous(
                    text,
                    "could have its day, its month or its year first. Give --date-order dmy, mdy or ymd",
                ));
            }
        };
        let small = |number: u32| i8::try_from(number).unwrap_or(i8::MAX);
        let year = if year < 100 { year + 2000 } else { year } as i16;
        // A leap second counts as the one before it.
        let second = if self.second == 60 { 59 } else { small(self.second) };
        DateTime::new(
            year,
            small(month),
            small(day),
            small(self.hour),
            small(self.minute),
            second,
            self.nanos as i32,
        )
        .and_then(|local| Offset::from_seconds(self.offset.unwrap_or(0))?.to_timestamp(local))
        .map(|instant| instant.as_nanosecond())
        .map_err(|_| Fault::Unreadable("its date or time does not exist"))
    }
}

fn take_while<'a>(rest: &mut &'a [u8], test: fn(&u8) -> bool) -> &'a [u8] {
    let (taken, after) = rest.split_at(rest.iter().take_while(|byte| test(byte)).count());
    *rest = after;
    taken
}

/// The minutes or seconds that come next, with the mark before them.
fn take_part(rest: &mut &[u8]) -> Option<u32> {
    let [b':' | b'.', b'0'..=b'9', b'0'..=b'9', after @ ..] = *rest else { return None };
    let part = value(&rest[1..3]);
    *rest = after;
    Some(part)
}

/// The rest of `a.m.` or `p.m.`
fn take_m(rest: &mut &[u8]) -> bool {
    let [b'.', b'm' | b'M', after @ ..] = *rest else { return false };
    *rest = after;
    true
}

fn value(digits: &[u8]) -> u32 {
    digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'))
}
