//! What each column could be, by its name and its first values. Several candidates mean that the log is ambiguous.

use super::columns::{leaf, plain};
use super::formats::Row;
use super::{keys, time};

// As `plain` spells them, and the likeliest first.
const TIMES: &str = "timestamp ts time datetime timeiso8601 timelocal msec starttime startutc edgestarttimestamp \
    requesttime eventtime requestedat receivedat createdat timegenerated timeutc timestamputc timestampms timems \
    tsms epochms epoch unixtime date when at t";
const DATES: &str = "date day dateutc requestdate eventdate";
const ZONES: &str = "timezone tz";
/// These are zones only if their values are.
const OFFSETS: &str = "utcoffset tzoffset timezoneoffset gmtoffset offset zone";
const ADDRESSES: &str = "clientip clientaddress clientaddr clientipaddress remoteaddr remoteaddress remoteip ip \
    ipaddress ipaddr cip sourceip srcip sourceaddress clienthost remotehost address addr remote";
/// As the last part of a path, these do not say whose address it is.
const VAGUE: &str = "ip ipaddress ipaddr address addr";
const FORWARDED: &str = "xforwardedfor httpxforwardedfor forwardedfor xff xrealip httpxrealip cfconnectingip \
    httpcfconnectingip trueclientip flyclientip";
/// What stands for the client in a log that has no addresses.
const CLIENTS: &str = "client clientid key apikey user userid username customer customerid account tenant";
/// A field inside one of these is not about the client.
const SERVERS: &str = "server host destination upstream local response res agent observer db database";

pub struct Sample<'a> {
    pub names: &'a [String],
    pub rows: &'a [Row],
}

/// How well a column's name fits. The lowest is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_vague: bool,
    place: usize,
    is_nested: bool,
}

impl Sample<'_> {
    pub fn times(&self) -> Vec<usize> {
        let has_clock = |value: &[u8]| time::is_time(value) || time::is_time_of_day(value);
        let named = self.named(TIMES);
        if let Some(&(_, column)) = named.iter().find(|it| self.holds(it.1, has_clock)) {
            return vec![column];
        }
        let clocks = self.holding(has_clock);
        match named.first() {
            // Beside a date, a small number is more likely a duration than a time.
            Some(&(_, column)) if clocks.is_empty() => {
                let is_number = self.holds(column, |value| time::is_number(value) && !time::is_date(value));
                let dates = if is_number { self.holding(time::is_date) } else { Vec::new() };
                // A named column with bad values is still taken, so that the message is about those.
                [vec![column], dates].concat()
            }
            _ => clocks,
        }
    }

    pub fn date(&self, time: usize) -> Option<usize> {
        let named = self.named(DATES).into_iter().map(|it| it.1).find(|&column| column != time);
        named.or_else(|| Some(self.holding(time::is_date)).filter(|dates| dates.len() == 1)?.pop())
    }

    /// A nested field, such as `geo.timezone`, is not about the log's times.
    pub fn zone(&self) -> Option<usize> {
        let outermost = |names| self.named(names).into_iter().filter(|it| !it.0.is_nested).map(|it| it.1);
        outermost(ZONES).chain(outermost(OFFSETS).filter(|&column| self.holds(column, time::is_zone))).next()
    }

    pub fn addresses(&self) -> Vec<usize> {
        let (addresses, clients) = (self.named(ADDRESSES), self.named(CLIENTS));
        // A field that few lines have, such as one from start-up, is not the requests'.
        let filled = |column: usize| self.values(column).count();
        let fullest = addresses.iter().chain(&clients).map(|it| filled(it.1)).max().unwrap_or(0);
        let is_usual = |column: usize| filled(column) * 4 > fullest;
        let is_address = |column: usize| is_usual(column) && self.holds(column, keys::is_address);
        let (clear, vague): (Vec<_>, Vec<_>) = addresses.iter().partition(|it| !it.0.is_vague);
        let mut unnamed = self.holding(keys::is_address);
        unnamed.retain(|&column| is_usual(column) && !is_servers(&self.names[column]));
        let choices = [
            self.best(&clear, is_address),
            self.best(&clients, is_address),
            self.best(&vague, is_address),
            self.best(&addresses, is_usual),
            unnamed,
            self.best(&clients, is_usual),
        ];
        choices.into_iter().find(|columns| !columns.is_empty()).unwrap_or_default()
    }

    pub fn forwarded(&self) -> Vec<usize> {
        // An access log numbers them if it has several.
        let named = self.ranked(FORWARDED, |name| plain(name.trim_end_matches(char::is_numeric)));
        let filled = self.best(&named, |column| self.values(column).next().is_some());
        if filled.is_empty() { self.best(&named, |_| true) } else { filled }
    }

    pub fn values(&self, column: usize) -> impl Iterator<Item = &[u8]> {
        self.rows.iter().map(move |row| row.value(column)).filter(|value| !keys::is_missing(value))
    }

    /// Whether it has values, and most of them pass.
    pub fn holds(&self, column: usize, test: impl Fn(&[u8]) -> bool) -> bool {
        self.values(column).map(|value| if test(value) { 1 } else { -1 }).sum::<i32>() > 0
    }

    fn holding(&self, test: impl Fn(&[u8]) -> bool) -> Vec<usize> {
        self.distinct((0..self.names.len()).filter(|&column| self.holds(column, &test)))
    }

    /// Of those that pass, the ones that share the best rank.
    fn best(&self, ranked: &[(Rank, usize)], test: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut passing = ranked.iter().filter(|it| test(it.1)).peekable();
        let best = passing.peek().map(|it| it.0);
        self.distinct(passing.take_while(|it| Some(it.0) == best).map(|it| it.1))
    }

    /// Without those that only repeat the first.
    fn distinct(&self, mut columns: impl Iterator<Item = usize>) -> Vec<usize> {
        let Some(first) = columns.next() else { return Vec::new() };
        let differs = |&column: &usize| self.rows.iter().any(|row| row.value(column) != row.value(first));
        [first].into_iter().chain(columns.filter(differs)).collect()
    }

    fn named(&self, wanted: &str) -> Vec<(Rank, usize)> {
        self.ranked(wanted, plain)
    }

    /// The columns with one of these names, best first. A nested field goes by its path or by its last part.
    fn ranked(&self, wanted: &str, spell: fn(&str) -> String) -> Vec<(Rank, usize)> {
        let rank = |name: &str| {
            let whole =
                place(wanted, &spell(name)).map(|place| Rank { is_vague: false, place, is_nested: false });
            whole.or_else(|| {
                let last = spell(leaf(name));
                let is_vague = place(VAGUE, &last).is_some();
                let place = place(wanted, &last).filter(|_| !is_servers(name))?;
                Some(Rank { is_vague, place, is_nested: true })
            })
        };
        let mut ranked: Vec<_> =
            self.names.iter().enumerate().filter_map(|(column, name)| Some((rank(name)?, column))).collect();
        ranked.sort_unstable();
        ranked
    }
}

fn place(names: &str, name: &str) -> Option<usize> {
    names.split(' ').position(|it| it == name)
}

fn is_servers(name: &str) -> bool {
    let name = plain(name);
    SERVERS.split(' ').any(|server| name.starts_with(server))
}

pub fn is_time_name(name: &str) -> bool {
    place(TIMES, &plain(name)).is_some()
}
