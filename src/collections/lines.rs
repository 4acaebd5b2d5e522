//! Many ordered lines in one tree. Claims, turns, timers and pauses all use it, so the wasm build
//! holds one copy of the tree's code.

use alloc::collections::BTreeSet;
use core::cmp::{Ordering, Reverse};
use core::mem;

/// A position in a line. Lower goes first, field by field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub line: u64,
    pub class: u32,
    pub turn: u64,
    pub occupant: u32,
}

impl Place {
    /// A place in a line that is ordered by its occupants alone.
    pub const fn at(line: u64, occupant: u32) -> Self {
        Self { line, class: 0, turn: 0, occupant }
    }
}

#[derive(Default)]
pub(crate) struct Lines {
    /// Kept out of the tree, since most looks and removals are of the first place.
    first: Option<Place>,
    /// The tree searches each node from the left, and newcomers mostly go last: so it runs backwards.
    rest: BTreeSet<Reverse<Place>>,
}

impl Lines {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    #[inline(never)]
    pub fn insert(&mut self, place: Place) {
        let Some(first) = &mut self.first else { return self.first = Some(place) };
        let later = match place.cmp(first) {
            Ordering::Less => mem::replace(first, place),
            Ordering::Equal => return,
            Ordering::Greater => place,
        };
        self.rest.insert(Reverse(later));
    }

    #[inline(never)]
    pub fn remove(&mut self, place: Place) {
        let Some(first) = &self.first else { return };
        if place.cmp(first) != Ordering::Equal {
            self.rest.remove(&Reverse(place));
        } else if self.rest.is_empty() {
            self.first = None;
        } else {
            self.first = self.rest.pop_last().map(|Reverse(next)| next);
        }
    }

    /// The first place of the lowest line.
    #[inline(always)]
    pub fn first(&self) -> Option<Place> {
        self.first
    }

    /// The first place of one line.
    #[inline]
    pub fn head(&self, line: u64) -> Option<Place> {
        self.head_from(line).filter(|head| head.line == line)
    }

    /// The first place of every line.
    pub fn heads(&self) -> impl Iterator<Item = Place> {
        core::iter::successors(self.first(), |head| self.head_from(head.line.checked_add(1)?))
    }

    /// The places of one line, in order.
    pub fn of(&self, line: u64) -> impl Iterator<Item = Place> {
        core::iter::successors(self.head(line), move |&place| {
            self.later_from(Place { occupant: place.occupant + 1, ..place }).filter(|next| next.line == line)
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Place> {
        self.first.into_iter().chain(self.rest.iter().rev().map(|&Reverse(place)| place))
    }

    /// The first place of this line or, if it is empty, of the next that is not.
    #[inline]
    pub fn head_from(&self, line: u64) -> Option<Place> {
        self.first.and_then(|first| {
            if first.line >= line { Some(first) } else { self.later_from(Place::at(line, 0)) }
        })
    }

    #[inline(never)]
    fn later_from(&self, from: Place) -> Option<Place> {
        self.rest.range(..=Reverse(from)).next_back().map(|&Reverse(place)| place)
    }
}
