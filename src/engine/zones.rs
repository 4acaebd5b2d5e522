//! Time zones. The core has no zone data, so a call that needs offsets stops and asks its host for them.

use alloc::vec::Vec;

use super::Engine;
use crate::calendar::{Zone, ZoneNeed};
use crate::error::Result;
use crate::limit::{Limit, find_zone};

impl Engine {
    /// Answers an error's [`zone_need`](crate::Error::zone_need), after which the host repeats the call. `offsets` has
    /// each offset from UTC after the Unix second from which it holds, all in seconds, in order. With none, or with
    /// offsets that cannot be right, the repeated call says that there is no such zone.
    pub fn supply_zone(&mut self, need: &ZoneNeed, offsets: Option<Vec<(i64, i32)>>) {
        let zone = Zone {
            name: need.name.clone(),
            offsets: offsets.unwrap_or_default(),
            known: need.from..need.until,
        };
        if zone.offsets.is_empty() || !zone.is_sound() {
            self.zones.note_unknown(&need.name);
        } else {
            self.zones.add(zone);
        }
    }

    /// Makes a call, and repeats it with the offsets that it needs. `offset_at` gives a zone's offset from UTC at a Unix
    /// second, in seconds, or `None` if there is no such zone.
    ///
    /// ```
    /// use paceline::{Engine, Kind, Options, Request};
    ///
    /// const HOUR: u64 = 3_600_000_000_000;
    /// let mut offset_at = |zone: &str, _second| (zone == "Asia/Tokyo").then_some(9 * 3600);
    /// let options = Options::new().with("limit", 100).with("per", "1d").with("timeZone", "Asia/Tokyo");
    ///
    /// let mut engine = Engine::new();
    /// let daily = engine.with_zones(&mut offset_at, |engine| engine.create(Kind::FixedWindow, options.clone()))?;
    /// let lease = engine.with_zones(&mut offset_at, |engine| engine.attempt(daily, &Request::new(), 0))?;
    /// assert_eq!(lease.reading().reset, Some(15 * HOUR));
    /// # Ok::<(), paceline::Error>(())
    /// ```
    #[inline]
    pub fn with_zones<T>(
        &mut self,
        offset_at: &mut dyn FnMut(&str, i64) -> Option<i32>,
        mut call: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        loop {
            let result = call(self);
            match result.as_ref().err().and_then(|error| error.zone_need()) {
                Some(need) => self.look_up_zone(need, offset_at),
                None => return result,
            }
        }
    }

    #[cold]
    fn look_up_zone(&mut self, need: &ZoneNeed, offset_at: &mut dyn FnMut(&str, i64) -> Option<i32>) {
        self.supply_zone(need, need.look_up(|second| offset_at(&need.name, second)));
    }

    /// Checks the name of a new limit's zone. Building reads no clock, so its offsets come with the first call.
    pub(super) fn check_zone(&self, limit: &Limit) -> Result<()> {
        let numbers = limit.meter.numbers().unwrap_or_default();
        numbers.zone().map_or(Ok(()), |zone| find_zone(&self.zones, zone, 0..0).map(drop))
    }
}
