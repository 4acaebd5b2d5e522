use super::*;

/// 13 January 2027, 15:04:05 UTC.
const THEN: Nanos = 1_799_852_645 * SECOND;

fn read(text: &str) -> Result<Nanos, Fault> {
    TimeReader::new(None, TimeUnit::of_values([text.as_bytes()].into_iter())).read(b"", text.as_bytes())
}

#[test]
fn every_spelling_of_one_instant_is_that_instant() {
    let spellings = "2027-01-13T15:04:05Z | 2027-01-13 15:04:05 | 2027/1/13 15:04:05 UTC | 20270113T150405Z | \
        2027-01-13t10:04:05-05:00 | 2027-01-13 20:34:05 +0530 IST | 2027-01-13T16:04:05+01:00[Europe/Berlin] | \
        13/Jan/2027:16:04:05 +0100 | [13/JAN/2027:15:04:05 +0000] | 13/01/2027 15:04:05 | 1/13/27 3:04:05 PM | \
        13.01.2027 15.04.05 | 13-Jan-27 15:04:05 | January 13th, 2027 at 3:04:05\u{202f}p.m. | 20270113150405 | \
        Wed, 13 Jan 2027 15:04:05 GMT | Wed Jan 13 07:04:05 PST 2027 | Jan 13, 2027 @ 15:04:05.000 | \
        Wed Jan 13 2027 16:04:05 GMT+0100 (Central European Standard Time) | Wed Jan 13 16:04:05 +0100 2027 | \
        1799852645 | 1799852645000 | 1799852645000000 | 1799852645000000000 | 1.799852645e9 | 46400.62783565";
    for text in spellings.split(" | ") {
        assert_eq!(read(text), Ok(THEN), "{text}");
    }
}

#[test]
fn a_date_can_have_a_column_of_its_own() {
    for date in ["2027-01-13", "2027-01-13 00:00:00", "20270113", "46400"] {
        assert_eq!(TimeReader::new(None, None).read(date.as_bytes(), b"15:04:05"), Ok(THEN), "{date}");
    }
}

#[test]
fn fractions_keep_every_digit() {
    for text in ["2027-01-13 15:04:05,123456789", "1799852645.1234567891", "1799852645123.456789"] {
        assert_eq!(read(text), Ok(THEN + 123_456_789), "{text}");
    }
}

#[test]
fn twelve_is_the_first_hour_of_each_half_day() {
    assert_eq!(read("2027-01-13 12:04:05 AM"), Ok(THEN - 15 * 3600 * SECOND));
    assert_eq!(read("2027-01-13 12:04:05 PM"), Ok(THEN - 3 * 3600 * SECOND));
}

#[test]
fn what_has_two_readings_names_the_option() {
    for (text, option) in [
        ("01/02/2027 10:00:00", "--date-order"),
        ("27-01-13 10:00:00", "--date-order"),
        ("27/01/02 10:00:00", "--date-order"),
        ("26/01/27 10:00:00", "--date-order"),
        ("1500", "--time-unit"),
        ("40000", "--time-unit"),
        ("40000.125", "--time-unit"),
    ] {
        assert!(matches!(read(text), Err(Fault::Ambiguous(cause)) if cause.contains(option)), "{text}");
    }
}

#[test]
fn what_is_no_time_is_unreadable() {
    let texts = "2027-02-30 10:00:00 | 2027-01-13 25:00:00 | 1969-12-31 23:59:59 | 15:04:05 | Jan 13 15:04:05 | \
        2027-01-13 15:04:05 CST | 1.79985E+12 | 99999999999999999999999 | soon | 192.0.2.7 | -5";
    for text in texts.split(" | ") {
        assert!(matches!(read(text), Err(Fault::Unreadable(_))), "{text}");
    }
}
