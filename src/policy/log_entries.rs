//! The entries of one key's log. Most keys of a large table have only one, which needs no heap block.

use alloc::collections::VecDeque;
use core::ops::{Index, IndexMut};

use crate::collections::memory;
use crate::units::Nanos;

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub expires: Nanos,
    /// The sum of this charge and all before it, wrapping.
    pub through: u64,
    pub serial: u64,
}

pub(super) enum Entries {
    Lone(Entry),
    List(VecDeque<Entry>),
}

impl Default for Entries {
    fn default() -> Self {
        Self::List(VecDeque::new())
    }
}

impl Entries {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Lone(_) => 1,
            Self::List(list) => list.len(),
        }
    }

    #[inline(always)]
    pub fn first(&self) -> Option<&Entry> {
        match self {
            Self::Lone(entry) => Some(entry),
            Self::List(list) => list.front(),
        }
    }

    #[inline(always)]
    pub fn last(&self) -> Option<&Entry> {
        match self {
            Self::Lone(entry) => Some(entry),
            Self::List(list) => list.back(),
        }
    }

    #[inline(always)]
    pub fn last_mut(&mut self) -> Option<&mut Entry> {
        match self {
            Self::Lone(entry) => Some(entry),
            Self::List(list) => list.back_mut(),
        }
    }

    /// The first entry that is not `is_before`. All those that are must come first.
    pub fn partition_point(&self, is_before: impl Fn(&Entry) -> bool) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low + (high - low) / 2;
            if is_before(&self[middle]) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// Returns false if there is no memory for it, which is never so for the first.
    #[inline(always)]
    pub fn push(&mut self, entry: Entry) -> bool {
        match self {
            Self::List(list) if list.capacity() == 0 => *self = Self::Lone(entry),
            Self::List(list) => {
                if !memory::make_place(list) {
                    return false;
                }
                list.push_back(entry);
            }
            Self::Lone(lone) => {
                let mut list = VecDeque::new();
                if !memory::make_place(&mut list) {
                    return false;
                }
                list.push_back(*lone);
                list.push_back(entry);
                *self = Self::List(list);
            }
        }
        true
    }

    pub fn remove_first(&mut self) {
        match self {
            Self::Lone(_) => *self = Self::default(),
            Self::List(list) => _ = list.pop_front(),
        }
    }

    pub fn remove_last(&mut self) {
        match self {
            Self::Lone(_) => *self = Self::default(),
            Self::List(list) => _ = list.pop_back(),
        }
    }
}

impl Index<usize> for Entries {
    type Output = Entry;

    fn index(&self, index: usize) -> &Entry {
        match self {
            Self::Lone(entry) => entry,
            Self::List(list) => &list[index],
        }
    }
}

impl IndexMut<usize> for Entries {
    fn index_mut(&mut self, index: usize) -> &mut Entry {
        match self {
            Self::Lone(entry) => entry,
            Self::List(list) => &mut list[index],
        }
    }
}
