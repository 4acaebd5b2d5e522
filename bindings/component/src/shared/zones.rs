//! The interface `time-zones`.

use super::instance::engine;
use super::values::{Result, error};
use crate::Component;
use crate::wit::time_zones::{Guest, Offset, ZoneNeed};
use crate::wit::types::ErrorKind;

const DAY: u32 = 86_400;
/// Over 30,000 years, but less than any recent time in milliseconds.
const MAX_SECOND: u64 = 1 << 40;

impl Guest for Component {
    fn supply(ZoneNeed { name, since, until }: ZoneNeed, offsets: Option<Vec<Offset>>) -> Result<()> {
        // The core would take such offsets for those of an unknown zone, which hides the cause.
        if let Some(fault) = offsets.as_deref().and_then(fault_of) {
            return Err(error(ErrorKind::InvalidRequest, fault));
        }
        let need = paceline::ZoneNeed { name, from: since, until };
        let offsets = offsets.map(|offsets| offsets.iter().map(|it| (it.since, it.seconds)).collect());
        engine(|engine| engine.supply_zone(&need, offsets));
        Ok(())
    }
}

fn fault_of(offsets: &[Offset]) -> Option<&'static str> {
    if offsets.is_empty() {
        Some("a zone has at least one offset; give none for a zone that you do not know")
    } else if offsets.iter().any(|it| it.seconds.unsigned_abs() >= DAY) {
        Some("an offset must be less than a day, in seconds")
    } else if offsets.iter().any(|it| it.since.unsigned_abs() >= MAX_SECOND) {
        Some("an offset's \"since\" must be in seconds since the Unix epoch")
    } else if !offsets.is_sorted_by(|one, next| one.since < next.since) {
        Some("each offset must start after the one before it")
    } else {
        None
    }
}
