//! The row of a counter's key.

use super::row::Place;
use super::{Result, Write, envelope};
use crate::store::{CountAction, CountReply};
use crate::units::{MAX_COUNT, MAX_PERIOD, MILLISECOND, Nanos, round_up};

pub(super) fn count(
    action: CountAction,
    place: &Place,
    bytes: Option<&[u8]>,
    now: Nanos,
) -> Result<(CountReply, Option<Write>)> {
    if action == CountAction::Clear {
        return Ok((CountReply::default(), bytes.map(|_| Write::Delete { id: place.id.clone() })));
    }
    let open = bytes.map(read).transpose()?.filter(|&(_, ends)| ends > now);
    let (mut count, mut ends) = open.unwrap_or((0, now));
    let (mut counted, mut change) = (false, None);
    if let CountAction::Hit { amount, window, max } = action {
        counted = max.is_none_or(|max| count.saturating_add(amount) <= max);
        if counted && amount > 0 {
            if count == 0 {
                ends = now + round_up(window.min(MAX_PERIOD), MILLISECOND);
            }
            count = count.saturating_add(amount).min(MAX_COUNT);
            change = Some(write(place, count, ends));
        }
    }
    Ok((CountReply { counted, count, reset: ends - now }, change))
}

pub(super) fn write(place: &Place, count: u64, ends: Nanos) -> Write {
    let mut out = envelope::writer();
    out.number(count);
    out.number(ends);
    out.optional_text(place.text.as_deref());
    Write::put(place.id.clone(), out.finish(), ends)
}

fn read(bytes: &[u8]) -> Result<(u64, Nanos)> {
    envelope::read(bytes, |input| {
        let window = (input.number()?, input.number()?);
        input.optional_text().map(|_| window)
    })
}
