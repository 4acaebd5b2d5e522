//! The first-hit windows that hold a named limiter's counts, and their names in a store.

use alloc::{format, string::String, vec::Vec};
use core::fmt::Write;

use super::named_list::{Counted, Listed, NamedList};
use crate::definition::MAX_NAME_LENGTH;
use crate::store::{escape_name, plain_name};

/// How long processes of release 0.1 may go on beside the first of a later one.
const ROLLOUT_MS: u64 = 3_600_000;

/// One member of the chain that decides a list.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedWindow {
    /// The place in the list of the limit that it counts for, whose maximum, cost and key it takes.
    pub limit: usize,
    pub max: u64,
    pub window_ms: u64,
    /// Whether that limit has a key of its own.
    pub is_keyed: bool,
    /// Whether this is where release 0.1 kept the count, together with the rest of the list.
    pub is_former: bool,
    /// Neighbours with the same part are one shared limiter, which a store decides in one call. Parts are asked in order.
    pub part: usize,
    /// That shared limiter's name.
    pub store_name: String,
    pub by: String,
    /// Sets its count apart from all others under that name.
    pub unit: String,
    /// What headers and leases call the limit.
    pub label: String,
}

impl NamedList {
    /// Its windows. The limits without a key are one part, and each other key has its own, so that a store can
    /// spread every part's keys over its shards. `is_alone` says that the resolver gave one entry and no gap.
    pub fn windows(&self, app: &str, limiter: &str, is_alone: bool) -> Vec<NamedWindow> {
        let mut former_name = format!("{app}:{limiter}");
        for (at, limit) in self.0.iter().enumerate() {
            _ = write!(former_name, "{}{}", if at == 0 { ':' } else { '+' }, limit.window_ms);
        }
        let (mut former, mut clients, mut keyed) = (Vec::new(), Vec::new(), Vec::new());
        for (at, limit) in self.0.iter().enumerate() {
            let window = |part, store_name, by, unit| NamedWindow {
                limit: at,
                max: limit.max,
                window_ms: limit.window_ms,
                is_keyed: limit.is_keyed(),
                is_former: part == 0,
                part,
                store_name,
                by,
                unit,
                label: limit.label(limiter, is_alone),
            };
            let by = if limit.counted == Counted::Client { "client".into() } else { format!("key{at}") };
            former.push(window(0, former_name.clone(), by, format!("limit{at}")));
            let name = format!("{app}:{limiter}");
            if !limit.is_keyed() {
                clients.push(window(1, name, "client".into(), limit.unit(Counted::Client, limit.rank)));
                continue;
            }
            for rank in limit.rank..=limit.rank + limit.spares {
                let (part, by) = (keyed.len() + 2, limit.unit(Counted::Key, rank));
                if limit.counted != Counted::SameKey {
                    keyed.push(window(part, name.clone(), by.clone(), by.clone()));
                }
                if limit.counted != Counted::Key {
                    keyed.push(window(part, name.clone(), by, limit.unit(Counted::Tighter, rank)));
                }
            }
        }
        // Release 0.1 had no named limits, and could not store a list whose own name was too long.
        if self.0.iter().any(|it| !it.name.is_empty()) || former_name.chars().count() > MAX_NAME_LENGTH {
            former.clear();
        }
        former.into_iter().chain(clients).chain(keyed).collect()
    }

    /// For how long after a store first hears of the list its former windows can hold counts of release 0.1.
    /// Until then a host looks there for each new client, and once it has found a count, charges those too.
    pub fn former_span_ms(&self) -> u64 {
        self.0.iter().map(|limit| limit.window_ms).max().unwrap_or(0).saturating_add(ROLLOUT_MS)
    }
}

impl Listed {
    fn is_keyed(&self) -> bool {
        matches!(self.counted, Counted::Key | Counted::Tighter | Counted::SameKey)
    }

    fn unit(&self, counted: Counted, rank: usize) -> String {
        let name = escape_name(&plain_name(&self.name));
        let mark = if self.name.is_empty() { "" } else { "n" };
        format!("w{}{}{rank}{mark}{name}", self.window_ms, char::from(counted as u8))
    }

    /// Its own name, or one such as `api-15m` or `api-1h-key-2`.
    fn label(&self, limiter: &str, is_alone: bool) -> String {
        if is_alone || !self.name.is_empty() {
            return if self.name.is_empty() { limiter } else { &self.name }.into();
        }
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
        let (length, unit) =
            units.into_iter().find(|it| self.window_ms.is_multiple_of(it.0)).unwrap_or((1, "ms"));
        let by = if self.counted == Counted::Client { "" } else { "-key" };
        let mut label = format!("{limiter}-{}{unit}{by}", self.window_ms / length);
        if self.rank > 0 {
            _ = write!(label, "-{}", self.rank + 1);
        }
        label
    }
}
