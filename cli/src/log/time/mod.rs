//! A log's times. One with no zone is UTC, unless the log states a zone elsewhere.

mod number;
mod written;
mod zone;

use paceline::Nanos;

pub use self::number::{TimeUnit, is_number};
pub use self::written::DateOrder;
use self::written::Written;
use self::zone::LastZone;
pub use self::zone::{is_zone, zone_in_name};
use super::skipped::excerpt;

pub const SECOND: Nanos = 1_000_000_000;
/// The year 2200. It leaves room below the engine's last instant.
const LATEST: Nanos = 7_258_118_400 * SECOND;
const NO_TIME: Fault = Fault::Unreadable("its time cannot be read");

#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    /// The line is counted and left out.
    Unreadable(&'static str),
    /// The whole log has two readings. The text says what settles it.
    Ambiguous(String),
}

pub struct TimeReader {
    order: Option<DateOrder>,
    unit: Option<TimeUnit>,
    /// Neighbouring lines mostly have one stamp.
    last: Option<Nanos>,
    last_text: Vec<u8>,
    joined: Vec<u8>,
    zone: LastZone,
    /// Whether any time so far was given to the second.
    pub has_seconds: bool,
}

impl TimeReader {
    pub fn new(order: Option<DateOrder>, unit: Option<TimeUnit>) -> Self {
        let (last_text, joined, zone) = Default::default();
        Self { order, unit, last: None, last_text, joined, zone, has_seconds: false }
    }

    /// Looks ahead for a date such as 13/01/2027, or a change of date, that shows which number is the day.
    pub fn learn_order(&mut self, dates: impl Iterator<Item = Vec<u8>>) {
        let dates: Vec<_> =
            dates.filter_map(|date| Written::parse(&date)).take_while(Written::needs_order).collect();
        let by_change = || dates.iter().find_map(|date| date.order_beside(&dates[0]));
        self.order = self.order.or_else(|| dates.iter().find_map(Written::evident_order)).or_else(by_change);
    }

    /// Gives the zone of the times that follow and have none of their own. If it is empty, that is UTC.
    pub fn set_zone(&mut self, zone: &[u8]) {
        if self.zone.text != zone {
            self.zone.set(zone);
            self.last_text.clear();
        }
    }

    /// `date` is empty unless it has a column of its own.
    pub fn read(&mut self, date: &[u8], time: &[u8]) -> Result<Nanos, Fault> {
        let mut text = time;
        if !date.is_empty() {
            // A spreadsheet may give each date a midnight.
            let date = date.strip_suffix(b"00:00:00").unwrap_or(date);
            let day = number::sheet_date(date);
            let date = day.as_ref().map_or(date, String::as_bytes);
            self.joined.clear();
            [date, b" ", time].iter().for_each(|part| self.joined.extend_from_slice(part));
            text = &self.joined;
        }
        if text.is_empty() {
            return Err(Fault::Unreadable("it has no time"));
        }
        if let Some(last) = self.last.filter(|_| self.last_text == text) {
            return Ok(last);
        }
        let nanos = match number::read(text, self.unit) {
            // Among times that can be read, a small number is a total or a line that was cut off.
            Some(Err(Fault::Ambiguous(_))) if self.last.is_some() => return Err(NO_TIME),
            Some(nanos) => {
                let nanos = nanos.inspect(|_| self.has_seconds = true)?;
                if self.unit == Some(TimeUnit::Days) { self.zone.instant(nanos)? } else { nanos }
            }
            None => {
                let written = Written::parse(text).ok_or(NO_TIME)?;
                self.has_seconds |= written.has_seconds;
                self.order = self.order.or_else(|| written.evident_order());
                let nanos = written.instant(self.order, text)?;
                if written.offset.is_none() { self.zone.instant(nanos)? } else { nanos }
            }
        };
        let nanos = Nanos::try_from(nanos).ok().filter(|&nanos| nanos < LATEST);
        self.last = Some(nanos.ok_or(Fault::Unreadable("its time is not between 1970 and 2200"))?);
        text.clone_into(&mut self.last_text);
        self.last.ok_or(NO_TIME)
    }
}

/// Whether it can only be a date with a time.
pub fn is_time(text: &[u8]) -> bool {
    number::is_epoch(text) || Written::parse(text).is_some_and(|it| it.has_date() && it.has_clock)
}

pub fn is_date(text: &[u8]) -> bool {
    Written::parse(text).is_some_and(|it| it.has_date() && !it.has_clock)
}

pub fn is_time_of_day(text: &[u8]) -> bool {
    Written::parse(text).is_some_and(|it| !it.has_date() && it.has_clock)
}

/// The nanoseconds that the digits after a decimal point stand for.
fn fraction(digits: &[u8]) -> u32 {
    (0..9).fold(0, |nanos, at| nanos * 10 + digits.get(at).map_or(0, |digit| u32::from(digit - b'0')))
}

fn ambiguous(text: &[u8], cause: &str) -> Fault {
    Fault::Ambiguous(format!("the time \"{}\" {cause}", excerpt(text)))
}

#[cfg(test)]
mod tests;
