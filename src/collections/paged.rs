//! A vector in pages. Wasm memory never shrinks, so doubling one block would waste it for good.

use alloc::vec::Vec;
use core::ops::{Index, IndexMut};

const PAGE: u32 = 1024;

pub(crate) struct Paged<T> {
    pages: Vec<Vec<T>>,
    len: u32,
}

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), len: 0 }
    }
}

impl<T> Paged<T> {
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Appends an item and returns its index.
    pub fn push(&mut self, item: T) -> u32 {
        let index = self.len;
        if index.is_multiple_of(PAGE) {
            // Most limiters have one key, so the first page starts small.
            self.pages.push(Vec::with_capacity(if index == 0 { 1 } else { PAGE as usize }));
        }
        self.pages[(index / PAGE) as usize].push(item);
        self.len += 1;
        index
    }

    /// Removes the last item.
    pub fn pop(&mut self) {
        self.len -= 1;
        self.pages.last_mut().and_then(Vec::pop);
        self.free_pages_from(self.len);
    }

    /// If a page starts at this index, removes the items from there on.
    pub fn free_pages_from(&mut self, index: u32) {
        if index.is_multiple_of(PAGE) {
            self.pages.truncate((index / PAGE) as usize);
            self.len = self.len.min(index);
        }
    }

    /// Moves the last item that is in use to `to`, or only clears it if that is no index.
    pub fn give_up(&mut self, last: u32, to: u32)
    where
        T: Default,
    {
        let mut item = T::default();
        self.exchange(last, &mut item);
        self.exchange(to, &mut item);
        self.free_pages_from(last);
    }

    #[inline(never)]
    fn exchange(&mut self, index: u32, item: &mut T) {
        let page = self.pages.get_mut((index / PAGE) as usize);
        if let Some(place) = page.and_then(|page| page.get_mut((index % PAGE) as usize)) {
            core::mem::swap(place, item);
        }
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.pages.get((index / PAGE) as usize)?.get((index % PAGE) as usize)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.pages.iter_mut().flatten()
    }
}

/// Through slices, since a build for size makes a call of indexing a vector.
impl<T> Index<u32> for Paged<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: u32) -> &T {
        &self.pages.as_slice()[(index / PAGE) as usize].as_slice()[(index % PAGE) as usize]
    }
}

impl<T> IndexMut<u32> for Paged<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.pages.as_mut_slice()[(index / PAGE) as usize].as_mut_slice()[(index % PAGE) as usize]
    }
}
