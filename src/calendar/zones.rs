//! The offsets that a host has supplied.

use alloc::{string::String, sync::Arc, vec::Vec};
use core::ops::Range;

use super::{DAY_SECONDS, Zone, ZoneNeed};

const YEAR: i64 = 365 * DAY_SECONDS;
/// Several spans for each zone that exists.
const MOST_KEPT: usize = 2048;

#[derive(Default)]
pub(crate) struct Zones {
    /// Oldest first.
    known: Vec<Arc<Zone>>,
    /// The name that the host has last failed to find.
    unknown: Option<String>,
}

/// Why a zone cannot be used yet.
pub(crate) enum ZoneError {
    Unknown,
    Offsets(ZoneNeed),
}

impl Zones {
    /// The zone with offsets for this span, in as few as there are. An empty span only checks the name.
    pub fn find(&self, zone: &Arc<Zone>, span: &Range<i64>) -> Result<Arc<Zone>, ZoneError> {
        let serves = |known: &&Arc<Zone>| known.is(zone) && known.is_checked() && known.covers(span);
        if let Some(found) = self.known.iter().chain([zone]).filter(serves).min_by_key(|it| it.offsets.len())
        {
            return Ok(found.clone());
        }
        // Some platforms take an offset such as "+05:30" for a zone, but a definition must mean the same on all.
        if zone.name.starts_with(['+', '-'])
            || self.unknown.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(&zone.name))
        {
            return Err(ZoneError::Unknown);
        }
        // Whole years, so that the host is seldom asked, and processes that share a limiter have the same offsets.
        let (from, until) = match span.is_empty() {
            true => (0, 0),
            false => ((span.start / YEAR - 1).max(0) * YEAR, (span.end / YEAR + 2) * YEAR),
        };
        Err(ZoneError::Offsets(ZoneNeed { name: zone.name.clone(), from, until }))
    }

    pub fn add(&mut self, zone: Zone) {
        if self.known.len() == MOST_KEPT {
            self.known.remove(0);
        }
        self.known.push(Arc::new(zone));
    }

    pub fn note_unknown(&mut self, name: &str) {
        self.unknown = Some(name.into());
    }
}
