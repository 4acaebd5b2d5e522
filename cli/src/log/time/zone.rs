//! A zone that a log states apart from its times: in a column of its own, or in the header.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::Fault;
use super::written::Written;

pub const UNSURE_ZONE: Fault = Fault::Unreadable("its time zone has no sure offset, such as +01:00");

/// An offset, an abbreviation that only one zone has, or an IANA name.
fn parse(text: &[u8]) -> Option<TimeZone> {
    if text.contains(&b'/') {
        return TimeZone::get(str::from_utf8(text).ok()?).ok();
    }
    let written = Written::parse(&[b"00:00 ", text].concat()).filter(Written::has_only_a_zone)?;
    Some(TimeZone::fixed(Offset::from_seconds(written.offset?).ok()?))
}

pub fn is_zone(text: &[u8]) -> bool {
    parse(text).is_some()
}

/// The zone in a column's name, as in `Time (Europe/Berlin)` or `time_cet`. `Time (CST)` has one too, though not a sure one.
pub fn zone_in_name(name: &str) -> Option<String> {
    let remark = name.split(['(', ')', '[', ']']).nth(1).map(str::trim);
    let is_abbreviation =
        |it: &&str| (3..=4).contains(&it.len()) && it.ends_with('T') && it.chars().all(char::is_uppercase);
    let last_word = name.rsplit_once([' ', '_']).map(|it| it.1);
    let known = remark.into_iter().chain(last_word).find(|it| is_zone(it.as_bytes()));
    known.or(remark.filter(is_abbreviation)).map(String::from)
}

/// Neighbouring lines mostly have one zone.
#[derive(Default)]
pub struct LastZone {
    pub text: Vec<u8>,
    zone: Option<TimeZone>,
}

impl LastZone {
    pub fn set(&mut self, text: &[u8]) {
        (self.text, self.zone) = (text.into(), parse(text));
    }

    /// The instant at which its clocks showed what those of UTC showed at `nanos`.
    pub fn instant(&self, nanos: i128) -> Result<i128, Fault> {
        if self.text.is_empty() {
            return Ok(nanos);
        }
        let zone = self.zone.as_ref().ok_or(UNSURE_ZONE)?;
        let instant =
            Timestamp::from_nanosecond(nanos).and_then(|it| zone.to_timestamp(Offset::UTC.to_datetime(it)));
        instant.map(Timestamp::as_nanosecond).map_err(|_| super::NO_TIME)
    }
}
