//! Month, week and day boundaries, beside those of the calendar library jiff.

use jiff::civil::{Date, Weekday, date};
use jiff::{Timestamp, ToSpan, tz::TimeZone};
use proptest::prelude::*;

use crate::history::{SECOND, Subject};
use crate::seeded;

/// Daylight saving at midnight, in both directions; offsets of 30 and 45 minutes, and a shift of 30; a skipped day; the
/// two ends of the date line; and one whose changes follow the moon.
const ZONES: [&str; 14] = [
    "America/Santiago",
    "America/Havana",
    "America/Asuncion",
    "America/Sao_Paulo",
    "Asia/Beirut",
    "Africa/Cairo",
    "America/St_Johns",
    "Asia/Kathmandu",
    "Pacific/Chatham",
    "Australia/Lord_Howe",
    "Pacific/Apia",
    "Pacific/Kiritimati",
    "Pacific/Pago_Pago",
    "Africa/Casablanca",
];

/// The start of the first day that passes a test and starts after this second.
fn next_start(zone: &TimeZone, second: i64, is_first_day: impl Fn(Date) -> bool) -> i64 {
    let today = Timestamp::from_second(second).unwrap().to_zoned_datetime(zone.clone()).date();
    let days = today.series(1.day()).filter(|&day| is_first_day(day));
    days.map(|day| start_of(day, zone)).find(|&start| start > second).unwrap()
}

fn start_of(day: Date, zone: &TimeZone) -> i64 {
    let midnight = day.to_zoned_datetime(zone.clone()).unwrap().timestamp();
    // Where midnight is skipped, the day starts with the change of the clock.
    let change = zone.preceding(midnight + 1.second()).next().map(|change| change.timestamp());
    change
        .filter(|change| change.to_zoned_datetime(zone.clone()).date() >= day)
        .unwrap_or(midnight)
        .min(midnight)
        .as_second()
}

/// The end of the window that an attempt at this second opens.
fn window_end(numbers: &str, second: i64) -> i64 {
    let mut subject = Subject::new(&format!("fixed-window limit=1 {numbers}"));
    subject.now = second as u64 * SECOND;
    second + (subject.attempt(1, None).reading().reset.unwrap() / SECOND) as i64
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn months_start_on_the_billing_day_at_local_midnight(
        name in prop::sample::select(&ZONES[..]),
        second in 10_000_000..4_200_000_000i64,
        (months, start_day) in (prop::sample::select(vec![1, 1, 3, 12]), prop_oneof![1..=31i8, 28..=31i8]),
    ) {
        let is_first_day = |day: Date| (day.month() - 1) % months == 0 && day.day() == start_day.min(day.days_in_month());
        let expected = next_start(&TimeZone::get(name).unwrap(), second, is_first_day);
        let numbers = format!("per={months}months startDay={start_day} timeZone={name}");
        prop_assert_eq!(window_end(&numbers, second), expected);
        prop_assert_eq!(window_end(&numbers, expected - 1), expected);
    }

    #[test]
    fn weeks_start_on_monday(name in prop::sample::select(&ZONES[..]), second in 10_000_000..4_200_000_000i64) {
        let expected = next_start(&TimeZone::get(name).unwrap(), second, |day| day.weekday() == Weekday::Monday);
        prop_assert_eq!(window_end(&format!("per=1w timeZone={name}"), second), expected);
    }
}

#[test]
fn days_start_at_local_midnight_around_every_change_of_the_clock() {
    for name in ZONES {
        let zone = TimeZone::get(name).unwrap();
        let [from, until] =
            [2005, 2032].map(|year| date(year, 1, 1).to_zoned_datetime(zone.clone()).unwrap().timestamp());
        for change in
            zone.following(from).map(|change| change.timestamp()).take_while(|&change| change < until)
        {
            for second in [-86_400, -3_601, -1, 0, 1_800, 3_600].map(|shift| change.as_second() + shift) {
                let end = window_end(&format!("per=1d timeZone={name}"), second);
                assert_eq!(end, next_start(&zone, second, |_| true), "{name} at {second}");
            }
        }
    }
}

#[test]
fn one_limiter_follows_a_zone_for_longer_than_its_first_offsets_reach() {
    let (zone, mut subject) = (
        TimeZone::get(ZONES[0]).unwrap(),
        Subject::new("fixed-window limit=1 per=1d timeZone=America/Santiago"),
    );
    for _ in 0..6 * 366 {
        let (second, lease) = ((subject.now / SECOND) as i64, subject.attempt(1, None));
        assert!(lease.is_granted() && !subject.attempt(1, None).is_granted());
        subject.now += lease.reading().reset.unwrap();
        assert_eq!((subject.now / SECOND) as i64, next_start(&zone, second, |_| true));
    }
}
