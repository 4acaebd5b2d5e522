//! One log, line by line.

use std::fmt::{Display, Write};
use std::io::{Cursor, Read};

use paceline::{MAX_COUNT, Nanos, address_key, read_number};

use super::columns::Columns;
use super::formats::{Layout, Row, Rows};
use super::losses::Losses;
use super::skipped::{Skipped, excerpt};
use super::time::{Fault, SECOND, TimeReader};
use super::{FileSummary, SEPARATOR, Settings, keys, source};
use crate::failure::{Exit, Failure, Result};

/// How many rows show what each column holds.
const SAMPLE_ROWS: usize = 200;
const UNSTATED_PROXY: &str = "a request from a private address has a forwarding header, so all clients of that proxy \
    would share one count. Give --trust-proxy the proxies in front, such as loopback, private or their number, or \
    false if there is none";

pub struct LogFile<'a> {
    name: String,
    settings: &'a Settings,
    layout: Layout,
    columns: Columns,
    rows: Box<dyn Rows>,
    row: Row,
    times: TimeReader,
    fields: String,
    requests: u64,
    losses: Losses,
    /// For each key, whether any line had a value for it.
    has_key: Vec<bool>,
    has_forwarded: bool,
    pub has_fractions: bool,
}

impl<'a> LogFile<'a> {
    /// `None` if it is empty, as a log that was just rotated is.
    pub fn open(name: String, input: Box<dyn Read>, settings: &'a Settings) -> Result<Option<Self>> {
        let (head, text) = source::decode(input).map_err(|error| cannot_read(&name, error))?;
        if head.trim_ascii().is_empty() {
            return Ok(None);
        }
        let mut layout =
            Layout::detect(&head, settings.time.as_deref()).map_err(|it| cannot_read(&name, it))?;
        let head_rows = |layout: &Layout, wanted: Vec<usize>| {
            let (mut rows, mut row) =
                (layout.rows(Box::new(Cursor::new(head.clone())), &wanted), Row::default());
            std::iter::from_fn(move || rows.next(&mut row).ok()?.then(|| row.clone()))
                .filter(|row| row.fault.is_none())
        };
        let sample: Vec<_> =
            head_rows(&layout, (0..layout.names.len()).collect()).take(SAMPLE_ROWS).collect();
        if sample.is_empty() && layout.is_table() {
            return Ok(None);
        }
        let columns = Columns::find(&mut layout, &sample, settings).map_err(|it| cannot_read(&name, it))?;

        let mut times = TimeReader::new(settings.date_order, columns.time_unit);
        let date = columns.date.unwrap_or(columns.time);
        times.learn_order(head_rows(&layout, vec![date]).map(|row| row.value(date).to_vec()));
        Ok(Some(Self {
            rows: layout.rows(text, &columns.all().collect::<Vec<_>>()),
            has_key: vec![false; columns.keys.len()],
            name,
            settings,
            layout,
            columns,
            row: Row::default(),
            times,
            fields: String::new(),
            requests: 0,
            losses: Losses::default(),
            has_forwarded: false,
            has_fractions: false,
        }))
    }

    /// The next request's time and fields.
    pub fn next(&mut self, unreadable: &mut Skipped) -> Result<Option<(Nanos, &str)>> {
        while self.rows.next(&mut self.row).map_err(|error| cannot_read(&self.name, error))? {
            let time = self.read_time();
            let is_lost_request = time.is_err() && self.names_client();
            match time.and_then(|time| self.read_fields().map(|()| time)) {
                Ok(time) => {
                    self.requests += 1;
                    self.has_fractions |= time % SECOND != 0;
                    return Ok(Some((time, &self.fields)));
                }
                Err(Fault::Unreadable(reason)) => {
                    self.skip(unreadable, reason);
                    let (line, rows) = (self.row.line, &self.rows);
                    self.losses
                        .add(is_lost_request, || format!("On line {line}, {reason}: {}", rows.excerpt()));
                }
                Err(Fault::Ambiguous(cause)) => {
                    return Err(Exit::Log.because(format!("{} line {}: {cause}", self.name, self.row.line)));
                }
            }
        }
        Ok(None)
    }

    /// Notes that the last line is left out.
    pub fn skip(&self, skipped: &mut Skipped, reason: &'static str) {
        skipped.add(&self.name, self.row.line, reason, || self.rows.excerpt());
    }

    fn names_client(&self) -> bool {
        let mut columns = [self.columns.address, self.columns.keys[0]].into_iter().flatten();
        self.row.fault.is_none() && columns.any(|column| !keys::is_missing(self.row.value(column)))
    }

    fn read_time(&mut self) -> Result<Nanos, Fault> {
        let Self { row, columns, .. } = self;
        if let Some(reason) = row.fault {
            return Err(Fault::Unreadable(reason));
        }
        let zone = columns.zone.map(|zone| row.value(zone)).filter(|zone| !keys::is_missing(zone));
        self.times.set_zone(zone.unwrap_or(columns.header_zone.as_bytes()));
        self.times.read(columns.date.map_or(&[], |date| row.value(date)), row.value(columns.time))
    }

    fn read_fields(&mut self) -> Result<(), Fault> {
        let Self { row, columns, fields, settings, .. } = self;
        let value = |column: Option<usize>| column.map_or(&[][..], |column| row.value(column));
        let (peer, forwarded) = (value(columns.address), value(columns.forwarded));
        self.has_forwarded =
            self.has_forwarded || !keys::is_missing(forwarded) && keys::is_address(keys::last_hop(forwarded));
        let address = || {
            if let Some(doubt) = &columns.address_doubt {
                return Err(Fault::Ambiguous(doubt.clone()));
            }
            if keys::is_from_unstated_proxy(peer, forwarded, &settings.addresses) {
                return Err(Fault::Ambiguous(UNSTATED_PROXY.into()));
            }
            keys::key(peer, forwarded, &settings.addresses).ok_or(Fault::Unreadable("it names no client"))
        };

        fields.clear();
        for (&column, has_key) in columns.keys.iter().zip(&mut self.has_key) {
            let key = if column.is_some() {
                keys::key(value(column), b"", &settings.addresses)
            } else {
                Some(address()?)
            };
            *has_key |= key.is_some();
            match key {
                Some(key) => fields.push_str(&key),
                // As in the middleware, a request without its key counts under its address.
                None => fields.push_str(&address_key(&address()?)),
            }
            fields.push(SEPARATOR);
        }
        for &column in &columns.costs {
            _ = write!(fields, "{}{SEPARATOR}", cost(row.value(column))?);
        }
        fields.pop();
        Ok(())
    }

    pub fn finish(self) -> Result<FileSummary> {
        let name_of = |column: usize| self.layout.names[column].clone();
        let key_columns: Vec<_> =
            self.columns.keys.iter().filter_map(|key| key.or(self.columns.address)).map(name_of).collect();
        self.losses
            .check(self.requests, self.settings.skip_unreadable)
            .map_err(|it| cannot_read(&self.name, it))?;
        if let Some(unseen) = self.has_key.iter().position(|has| !has && self.requests > 0) {
            return Err(cannot_read(
                &self.name,
                format!("no line has a value for {:?}", key_columns[unseen]),
            ));
        }
        if self.requests > 0 && !self.times.has_seconds && !self.settings.exact_times {
            let cause = "its times have no seconds. A spreadsheet drops them unless the cells' format shows them. \
                         To take the times as they are, give --exact-times";
            return Err(cannot_read(&self.name, cause));
        }
        let time_column = name_of(self.columns.time);
        Ok(FileSummary { name: self.name, time_column, key_columns, has_forwarded: self.has_forwarded })
    }
}

fn cost(value: &[u8]) -> Result<u64, Fault> {
    // Apache's way to write no bytes.
    if value == b"-" {
        return Ok(0);
    }
    let number =
        read_number("the cost", &excerpt(value)).map_err(|error| Fault::Ambiguous(error.to_string()))?;
    let count = number.filter(|number| number.fract() == 0.0 && (0.0..=MAX_COUNT as f64).contains(number));
    count.map(|count| count as u64).ok_or(Fault::Unreadable("its cost is not a whole number"))
}

fn cannot_read(name: &str, cause: impl Display) -> Failure {
    Exit::Log.because(format!("cannot read {name}: {cause}"))
}
