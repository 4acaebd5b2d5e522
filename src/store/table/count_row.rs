//! A bare count and the end of its window, as counters stored them before they were limiters.

use alloc::vec::Vec;

use super::member::Member;
use super::saved::Saved;
use crate::codec::Writer;
use crate::store::{Rule, SharedLimit};
use crate::units::{MAX_COUNT, Nanos, SECOND, Stamp};

/// The same as a state of the counter's member, saved at time 0.
pub(super) fn state(count: u64, ends: Nanos) -> Saved {
    let limit = SharedLimit::new(Rule::Counter, MAX_COUNT, Some(SECOND));
    let mut usage = Writer::naming_grants(&[], 0);
    // No pause and no ration; then the window, and its first serial.
    [0, 0, 0, ends, count, 0].into_iter().for_each(|number| usage.number(number));
    Saved {
        member: Member(SharedLimit { by: Some("key".into()), ..limit }),
        stamp: Stamp { now: 0, serial: 0 },
        needed_until: ends,
        kept_until: None,
        bytes: usage.into_bytes(),
        sources: Vec::new(),
    }
}
