//! A time zone's offsets from UTC. The host supplies them, since the core has no zone data.

use alloc::{string::String, vec, vec::Vec};
use core::ops::Range;

use super::DAY_SECONDS;

/// No zone changes its offset twice within this time, so looking this often finds every change.
const STEP: i64 = 5 * DAY_SECONDS;

/// A zone, and its offsets over some span of time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    /// Its IANA name, as it was given.
    pub name: String,
    /// Each offset in seconds, after the Unix second from which it holds. The first also holds before that.
    pub offsets: Vec<(i64, i32)>,
    /// The Unix seconds for which the offsets are known to be right.
    pub known: Range<i64>,
}

impl Zone {
    /// A zone whose offsets are yet to be supplied, unless it is UTC.
    pub fn named(name: &str) -> Self {
        let known = if name.eq_ignore_ascii_case("UTC") { i64::MIN..i64::MAX } else { 0..0 };
        Self { name: name.into(), offsets: Vec::new(), known }
    }

    /// Whether both have one name.
    pub fn is(&self, other: &Self) -> bool {
        self.name.eq_ignore_ascii_case(&other.name)
    }

    /// Whether its offsets are in order, and each less than a day. All arithmetic on them counts on that.
    pub fn is_sound(&self) -> bool {
        self.offsets.is_sorted_by(|one, next| one.0 < next.0)
            && self.offsets.iter().all(|&(since, offset)| {
                since.unsigned_abs() < 1 << 40 && i64::from(offset).abs() < DAY_SECONDS
            })
    }

    /// Whether it is known to exist.
    pub(super) fn is_checked(&self) -> bool {
        !self.offsets.is_empty() || !self.known.is_empty()
    }

    pub(crate) fn covers(&self, span: &Range<i64>) -> bool {
        span.is_empty() || (self.known.start <= span.start && span.end <= self.known.end)
    }

    pub(super) fn local_time(&self, second: i64) -> i64 {
        let at = self.offsets.partition_point(|&(since, _)| since <= second).saturating_sub(1);
        second + self.offsets.get(at).map_or(0, |&(_, offset)| offset.into())
    }

    /// The first instant at which the local time is this or later. A clock can skip midnight, or show it twice.
    pub(super) fn first_instant_at(&self, local: i64) -> i64 {
        let mut earliest = i64::MIN;
        for (at, &(_, offset)) in self.offsets.iter().enumerate() {
            let instant = local - i64::from(offset);
            match self.offsets.get(at + 1) {
                Some(&(next, _)) if next <= instant => earliest = next,
                _ => return instant.max(earliest),
            }
        }
        local
    }
}

/// The offsets that a call needs before it can go on. See [`Engine::supply_zone`](crate::Engine::supply_zone).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZoneNeed {
    /// The zone's name, in any letter case.
    pub name: String,
    /// The first Unix second that is needed.
    pub from: i64,
    /// The last. It equals `from` where only the name is being checked.
    pub until: i64,
}

impl ZoneNeed {
    /// Finds each offset and the second from which it holds. `offset_at` gives the zone's offset from UTC at a Unix
    /// second, in seconds, or `None` if there is no such zone.
    pub fn look_up(&self, mut offset_at: impl FnMut(i64) -> Option<i32>) -> Option<Vec<(i64, i32)>> {
        let (mut before, mut offset) = (self.from, offset_at(self.from)?);
        let mut offsets = vec![(before, offset)];
        while before < self.until {
            let mut after = self.until.min(before + STEP);
            if offset_at(after)? != offset {
                while after - before > 1 {
                    let middle = before + (after - before) / 2;
                    *(if offset_at(middle)? == offset { &mut before } else { &mut after }) = middle;
                }
                offset = offset_at(after)?;
                offsets.push((after, offset));
            }
            before = after;
        }
        Some(offsets)
    }
}
