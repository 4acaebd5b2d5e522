//! Items with small stable indices, and handles that notice when their item has gone.
//!
//! A page that empties gives its memory back, so a burst of waiters or limiters costs nothing once over.

use alloc::vec::Vec;
use core::mem;
use core::ops::{Index, IndexMut};

use crate::ids::Handle;

/// Ends a list of vacant cells, or of pages that have one.
const NONE: u32 = u32::MAX;

struct Cell<T> {
    generation: u32,
    /// A vacant cell names the next one of its page, so that removing allocates nothing.
    item: Result<T, u32>,
}

struct Page<T> {
    cells: Vec<Cell<T>>,
    len: u32,
    first_vacant: u32,
    next_with_room: u32,
    /// Above that of every item that the page has lost.
    generation: u32,
}

pub(crate) struct Slab<T> {
    pages: Vec<Page<T>>,
    first_with_room: u32,
    len: u32,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), first_with_room: NONE, len: 0 }
    }
}

impl<T> Slab<T> {
    /// A page must fit in the memory's headroom.
    const PAGE: u32 = if size_of::<T>() <= 64 { 1024 } else { 128 };

    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn insert(&mut self, item: T) -> Handle {
        if self.first_with_room == NONE {
            self.first_with_room = self.pages.len() as u32;
            self.pages.push(Page {
                cells: Vec::new(),
                len: 0,
                first_vacant: NONE,
                next_with_room: NONE,
                generation: 0,
            });
        }
        let number = self.first_with_room;
        let page = &mut self.pages[number as usize];
        if page.first_vacant == NONE {
            // Most slabs have few items, so the first page starts small.
            if page.cells.is_empty() {
                page.cells.reserve_exact(if number == 0 { 1 } else { Self::PAGE as usize });
            }
            page.first_vacant = page.cells.len() as u32;
            page.cells.push(Cell { generation: page.generation, item: Err(NONE) });
        }
        let at = page.first_vacant;
        let cell = &mut page.cells[at as usize];
        page.first_vacant = if let Err(next) = cell.item { next } else { NONE };
        cell.item = Ok(item);
        (page.len, self.len) = (page.len + 1, self.len + 1);
        if page.len == Self::PAGE {
            self.first_with_room = page.next_with_room;
        }
        Handle { index: number * Self::PAGE + at, generation: cell.generation }
    }

    pub fn remove(&mut self, index: u32) -> Option<T> {
        let (number, at) = (index / Self::PAGE, index % Self::PAGE);
        let page = self.pages.get_mut(number as usize)?;
        let cell = page.cells.get_mut(at as usize).filter(|cell| cell.item.is_ok())?;
        let item = mem::replace(&mut cell.item, Err(mem::replace(&mut page.first_vacant, at)));
        cell.generation = cell.generation.wrapping_add(1);
        page.generation = page.generation.max(cell.generation);
        let was_full = page.len == Self::PAGE;
        (page.len, self.len) = (page.len - 1, self.len - 1);
        if page.len == 0 && number > 0 {
            (page.cells, page.first_vacant) = (Vec::new(), NONE);
        }
        if was_full {
            // The page that is being filled stays first, so that new items lie together and the others can empty.
            let link = match self.pages.get_mut(self.first_with_room as usize) {
                Some(first) => &mut first.next_with_room,
                None => &mut self.first_with_room,
            };
            self.pages[number as usize].next_with_room = mem::replace(link, number);
        }
        item.ok()
    }

    /// Every live index.
    #[cfg(feature = "json")]
    pub fn indices(&self) -> impl Iterator<Item = u32> {
        core::iter::successors(self.next_index(0), |&index| self.next_index(index + 1))
    }

    /// The first live index from `from` on.
    pub fn next_index(&self, mut from: u32) -> Option<u32> {
        while from / Self::PAGE < self.pages.len() as u32 {
            match self.cell(from) {
                Some(Cell { item: Ok(_), .. }) => return Some(from),
                Some(_) => from += 1,
                None => from += Self::PAGE - from % Self::PAGE,
            }
        }
        None
    }

    /// The handle of a live index.
    #[inline(never)]
    pub fn handle(&self, index: u32) -> Handle {
        Handle { index, generation: self.cell(index).expect("live index").generation }
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Option<&T> {
        match self.cell(handle.index) {
            Some(Cell { generation, item: Ok(item) }) if *generation == handle.generation => Some(item),
            _ => None,
        }
    }

    #[inline(always)]
    fn cell(&self, index: u32) -> Option<&Cell<T>> {
        self.pages.get((index / Self::PAGE) as usize)?.cells.get((index % Self::PAGE) as usize)
    }

    #[inline(always)]
    pub fn live(&self, index: u32) -> &T {
        match self.cell(index) {
            Some(Cell { item: Ok(item), .. }) => item,
            _ => not_live(),
        }
    }

    #[inline(always)]
    pub fn live_mut(&mut self, index: u32) -> &mut T {
        let Some(page) = self.pages.get_mut((index / Self::PAGE) as usize) else { not_live() };
        match page.cells.get_mut((index % Self::PAGE) as usize) {
            Some(Cell { item: Ok(item), .. }) => item,
            _ => not_live(),
        }
    }
}

#[cold]
#[inline(never)]
fn not_live() -> ! {
    panic!("a slab has no item at an index that the engine holds")
}

/// Bare indices are for references that the engine keeps alive itself. There are hundreds of such look-ups,
/// and a copy of each would be a tenth of the wasm build, so only [`Inlined`] has them inlined there.
impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[cfg_attr(target_family = "wasm", inline(never))]
    #[cfg_attr(not(target_family = "wasm"), inline(always))]
    fn index(&self, index: u32) -> &T {
        self.live(index)
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[cfg_attr(target_family = "wasm", inline(never))]
    #[cfg_attr(not(target_family = "wasm"), inline(always))]
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.live_mut(index)
    }
}

/// A slab for the fast path.
pub(crate) struct Inlined<'a, T>(pub &'a mut Slab<T>);

impl<T> Index<u32> for Inlined<'_, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: u32) -> &T {
        self.0.live(index)
    }
}

impl<T> IndexMut<u32> for Inlined<'_, T> {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.0.live_mut(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emptied_pages_are_freed_and_old_handles_stay_dead() {
        let mut slab = Slab::default();
        let old: Vec<Handle> = (0..5_000).map(|item| slab.insert(item)).collect();
        for (item, handle) in old.iter().enumerate().filter(|&(item, _)| item != 3_000) {
            assert_eq!((slab.remove(handle.index), slab.remove(handle.index)), (Some(item), None));
        }
        assert_eq!(slab.pages.iter().filter(|page| page.cells.capacity() > 0).count(), 2);
        assert_eq!((slab.len(), slab[3_000]), (1, 3_000));

        let new: Vec<Handle> = (0..5_000).map(|item| slab.insert(item)).collect();
        assert!(new.iter().enumerate().all(|(item, &handle)| slab.get(handle) == Some(&item)));
        assert_eq!(old.iter().filter_map(|&handle| slab.get(handle)).collect::<Vec<_>>(), [&3_000]);
        assert_eq!((slab.len(), slab.pages.len()), (5_001, 5), "indices are reused");
    }
}
