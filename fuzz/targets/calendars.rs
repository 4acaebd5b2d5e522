//! Any text is refused as a period, or gives windows that end where the crate `chrono` puts a month, a week or a day.
//! The zone may have any two offsets, so its clocks can skip or repeat midnight, or a whole day.

#![no_main]

use arbitrary::Arbitrary;
use chrono::{DateTime, Datelike, Days, Months, NaiveDate};
use paceline::{Engine, ErrorKind, Key, Kind, MAX_TIME, Options, Plan, Request, Result, parse_duration};

const SECOND: u64 = 1_000_000_000;
const DAY: i64 = 86_400;

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    source: Source,
    start_day: Option<u8>,
    zone: Option<Zone>,
    second: u64,
    per: Period<'a>,
}

/// Where the period is given.
#[derive(Arbitrary, Debug, PartialEq)]
enum Source {
    Definition,
    Plan,
    Override,
}

#[derive(Arbitrary, Debug)]
enum Period<'a> {
    Months(u8),
    Days(u8),
    Typed(&'a str),
}

/// Its clocks change between two offsets at a steady interval.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Zone {
    quarter_hours: [i8; 2],
    interval_hours: u16,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let per = match input.per {
        Period::Months(months) => format!("{months} Months"),
        Period::Days(days) => format!("{days}d"),
        Period::Typed(text) => text.into(),
    };
    let mut numbers = Options::new().with("limit", 1).with("per", per);
    input.start_day.into_iter().for_each(|day| numbers.set("startDay", u32::from(day % 34).into()));
    input.zone.into_iter().for_each(|_| numbers.set("timeZone", "Some/Place".into()));

    let mut engine = Engine::new();
    let defined = match input.zoned(&mut engine, |engine| engine.create(Kind::FixedWindow, numbers.clone())) {
        Ok(limiter) => limiter,
        Err(error) => return assert_eq!(error.kind(), ErrorKind::InvalidOption),
    };
    let definition: serde_json::Value = serde_json::from_str(&engine.definition(defined).unwrap()).unwrap();
    let per = definition["per"].as_str().unwrap();
    let months: Option<u32> = per.strip_suffix("mo").map(|months| months.parse().unwrap());
    if let Period::Months(given) = input.per {
        assert_eq!(months, Some(given.into()));
    } else if months.is_none() && input.zone.is_none() {
        return;
    }

    let second = (input.second % (MAX_TIME / SECOND - 11 * 366 * DAY as u64)) as i64;
    let end = match months {
        Some(months) => input.next_start(second, |index| input.billing_day(index * i64::from(months))),
        None => {
            let days = (parse_duration(per).unwrap() / SECOND) as i64 / DAY;
            // Weeks start on Monday, and the epoch was a Thursday.
            input.next_start(second, |index| index * days + if days % 7 == 0 { 4 } else { 0 })
        }
    };
    let [now, end] = [second, end].map(|second| second as u64 * SECOND);

    let plan = Plan::new(&numbers).expect("numbers that a definition takes");
    let mut request = Request::new();
    let limiter = match input.source {
        Source::Definition => defined,
        _ => engine.create(Kind::FixedWindow, Options::new().with("limit", 9).with("per", "1s")).unwrap(),
    };
    match input.source {
        Source::Definition => {}
        Source::Plan => request = request.plan(&plan),
        Source::Override => input
            .zoned(&mut engine, |engine| engine.set_override(limiter, &plan, Key::None, None, now))
            .unwrap(),
    }
    let hints = [now, now, end - 1, end].map(|now| {
        let lease = input.zoned(&mut engine, |engine| engine.attempt(limiter, &request, now)).unwrap();
        lease.retry_after.filter(|_| !lease.is_granted())
    });
    assert_eq!(hints, [None, Some(end - now), Some(1), None]);
});

impl Input<'_> {
    fn zoned<T>(&self, engine: &mut Engine, call: impl FnMut(&mut Engine) -> Result<T>) -> Result<T> {
        engine.with_zones(&mut |_, second| Some(self.zone?.offset_at(second) as i32), call)
    }

    /// The day on which a month starts. Both count from the epoch.
    fn billing_day(&self, month: i64) -> i64 {
        let epoch = DateTime::UNIX_EPOCH.date_naive();
        let first: NaiveDate = epoch - Months::new(1200) + Months::new((month + 1200) as u32);
        let day = self.start_day.map_or(1, |day| day % 34).min(first.num_days_in_month());
        (first + Days::new(u64::from(day) - 1) - epoch).num_days()
    }

    /// When the first window after this second starts, given the first day of each window.
    fn next_start(&self, second: i64, first_day: impl Fn(i64) -> i64) -> i64 {
        let guess = second / DAY / (first_day(1) - first_day(0) + 4);
        let days = (guess - 3..).map(first_day).skip_while(|day| (day + 2) * DAY < second);
        let start = |day: i64| self.zone.map_or(day * DAY, |zone| zone.first_instant_at(day * DAY));
        days.map(start).find(|&start| start > second).unwrap()
    }
}

impl Zone {
    /// The core takes it that no zone changes twice in five days.
    fn interval(self) -> i64 {
        5 * DAY + i64::from(self.interval_hours) * 3_600
    }

    fn offset_at(self, second: i64) -> i64 {
        i64::from(self.quarter_hours[(second.max(0) / self.interval() % 2) as usize] % 60) * 900
    }

    /// Every offset and change is on a quarter of an hour.
    fn first_instant_at(self, local: i64) -> i64 {
        (local - DAY..).step_by(900).find(|&second| second + self.offset_at(second) >= local).unwrap()
    }
}
