//! Which of a list's unnamed `by` limits of one window a request has, when its resolver has left some out.
//!
//! Such limits are told apart by their order, which shifts when an earlier one is missing. So the place that each maximum
//! has in the longest list is remembered, and a limit of a shorter list goes back to it.

use alloc::vec::Vec;

use super::named_list::{Counted, GivenLimit, NamedList};
use crate::error::Result;

/// A resolver may work out each request's numbers.
const MAX_PLACES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    window_ms: u64,
    max: u64,
    rank: usize,
    /// How many such limits its list had.
    among: usize,
}

/// A host keeps one for each named limiter.
#[doc(hidden)]
#[derive(Default)]
pub struct NamedPlaces(Vec<Place>);

impl NamedPlaces {
    /// Until then, a list's counts do not depend on the maximum of a limit that is alone in its window.
    pub fn has_any(&self) -> bool {
        !self.0.is_empty()
    }

    /// Works out which count each limit has.
    pub fn list(&mut self, limits: &[GivenLimit]) -> Result<NamedList> {
        let mut list = NamedList::new(limits)?;
        for (at, limit) in limits.iter().enumerate().filter(|(_, it)| it.goes_by_order(it.window_ms)) {
            let GivenLimit { window_ms, max, gaps, .. } = *limit;
            let count =
                |limits: &[GivenLimit]| limits.iter().filter(|it| it.goes_by_order(window_ms)).count();
            let place = Place { window_ms, max, rank: count(&limits[..at]), among: count(limits) };
            self.0.retain(|known| known.window_ms != window_ms || known.among >= place.among);
            if !self.0.iter().any(|known| known.window_ms == window_ms && known.among > place.among) {
                // Alone, the tighter of two limits on one key has the looser one's count.
                let is_new = list.0[at].counted != Counted::SameKey && !self.0.contains(&place);
                if is_new && place.among > 1 && self.0.len() < MAX_PLACES {
                    self.0.push(place);
                }
            } else if list.0[at].is_keyed() && (place.among > 1 || gaps == 0) {
                self.put_back(&mut list, limits, at, place);
            }
        }
        Ok(list)
    }

    fn put_back(&self, list: &mut NamedList, limits: &[GivenLimit], at: usize, place: Place) {
        let earlier = (0..at).rfind(|&it| list.0[it].is_keyed() && limits[it].goes_by_order(place.window_ms));
        let least = earlier.map_or(0, |it| list.0[it].rank + 1).max(place.rank);
        let is_its = |it: &&Place| (it.window_ms, it.max) == (place.window_ms, place.max) && it.rank >= least;
        let ranks = self.0.iter().filter(is_its).map(|it| it.rank);
        let rank = ranks.clone().min().unwrap_or(least);
        // If its maximum has had several places, it may be any of those limits, and is counted as each.
        let spares = ranks.max().filter(|_| place.among == 1).map_or(0, |last| last - rank);
        (list.0[at].rank, list.0[at].spares) = (rank, spares);
    }
}
