//! The columns that hold the time, the keys and the costs: those that the user names, and the rest as guessed.

use super::Settings;
use super::formats::{Layout, Row};
use super::guess::Sample;
use super::skipped::excerpt;
use super::time::{self, TimeUnit};

/// Each is an index into the layout's names.
pub struct Columns {
    pub time: usize,
    /// Where the time of day has a column of its own.
    pub date: Option<usize>,
    /// The zone that the header gives the times, or else the column with each line's.
    pub header_zone: String,
    pub zone: Option<usize>,
    pub time_unit: Option<TimeUnit>,
    /// The client's address, or what stands for it.
    pub address: Option<usize>,
    /// Why there is none, if several columns could be it. That matters only to a line that needs its address.
    pub address_doubt: Option<String>,
    pub forwarded: Option<usize>,
    /// `None` is the address.
    pub keys: Vec<Option<usize>>,
    pub costs: Vec<usize>,
}

impl Columns {
    pub fn find(layout: &mut Layout, rows: &[Row], settings: &Settings) -> Result<Self, String> {
        let mut given = |name: &String, option: &str| {
            let found = layout.columns(name);
            one(layout, &found, &format!("{name:?}"), option)?
                .ok_or_else(|| lacks(layout, &format!("column {name:?}")))
        };
        let costs = settings.costs.iter().map(|cost| given(cost, "--cost")).collect::<Result<_, _>>()?;
        let mut optional =
            |name: &Option<String>, option| name.as_ref().map(|name| given(name, option)).transpose();
        let keys: Vec<_> =
            settings.keys.iter().map(|key| optional(key, "--key")).collect::<Result<_, _>>()?;
        let time = optional(&settings.time, "--time")?;
        let address = optional(&settings.address, "--address")?;
        let forwarded = optional(&settings.forwarded, "--forwarded-for")?;

        let sample = Sample { names: &layout.names, rows };
        let times = time.map_or_else(|| sample.times(), |time| vec![time]);
        let time = one(layout, &times, "the time", "--time")?
            .ok_or_else(|| lacks(layout, "time (name it with --time)"))?;
        let date = sample.holds(time, time::is_time_of_day).then(|| sample.date(time)).flatten();
        let header_zone = [time].into_iter().chain(date).find_map(|it| time::zone_in_name(&layout.names[it]));
        let zone = sample.zone().filter(|_| header_zone.is_none());
        let header_zone = header_zone.unwrap_or_default();
        let time_unit = (settings.time_unit.or_else(|| TimeUnit::in_name(&layout.names[time])))
            .or_else(|| TimeUnit::of_values(sample.values(time)));

        let addresses = address.map_or_else(|| sample.addresses(), |address| vec![address]);
        if addresses.is_empty() && keys.contains(&None) {
            return Err(lacks(layout, "client address (name a column with --key)"));
        }
        let (address, address_doubt) = match one(layout, &addresses, "the client's address", "--address") {
            Ok(address) => (address, None),
            Err(doubt) => (None, Some(doubt)),
        };

        let headers = forwarded.map_or_else(|| sample.forwarded(), |forwarded| vec![forwarded]);
        let forwarded = if settings.addresses.header().is_some() {
            let what = "X-Forwarded-For, which --trust-proxy reads (name it with --forwarded-for)";
            Some(
                one(layout, &headers, "X-Forwarded-For", "--forwarded-for")?
                    .ok_or_else(|| lacks(layout, what))?,
            )
        } else {
            // Any of them shows that there is a proxy.
            headers.first().copied()
        };
        Ok(Self { time, date, header_zone, zone, time_unit, address, address_doubt, forwarded, keys, costs })
    }

    pub fn all(&self) -> impl Iterator<Item = usize> {
        let optional =
            [self.date, self.zone, self.address, self.forwarded].into_iter().chain(self.keys.iter().copied());
        optional.flatten().chain([self.time]).chain(self.costs.iter().copied())
    }
}

fn one(layout: &Layout, candidates: &[usize], what: &str, option: &str) -> Result<Option<usize>, String> {
    if candidates.len() < 2 {
        return Ok(candidates.first().copied());
    }
    let names = listed(candidates.iter().map(|&column| &layout.names[column]));
    Err(format!("{what} could be any of these columns: {names}. Name one with {option}"))
}

fn lacks(layout: &Layout, what: &str) -> String {
    format!(
        "it has no {what}. Read as {}, its columns are: {}",
        layout.format_name(),
        listed(layout.names.iter())
    )
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let names = names.filter(|name| !name.is_empty()).map(|name| excerpt(name.as_bytes()));
    names.take(40).collect::<Vec<_>>().join(", ")
}

/// A name without its letter case, its punctuation or a remark in brackets.
pub fn plain(name: &str) -> String {
    let name = name.split(['(', '[']).find(|part| !part.is_empty()).unwrap_or_default();
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub fn leaf(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
