//! The standard library's allocator, with this package's rule for growing the memory.
//!
//! It grows by a share of its size. V8 collects the whole JavaScript heap each time a large wasm memory grows, so
//! growing page by page makes a long queue or a large table quadratic.

use std::alloc::{GlobalAlloc, Layout};
use std::arch::wasm32::{memory_grow, memory_size};
use std::cell::UnsafeCell;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dlmalloc::Dlmalloc;
use wasm_bindgen::prelude::*;

const PAGE: usize = 64 * 1024;
/// Below 64 MiB, growing is cheap.
const SMALL_PAGES: usize = 1024;

/// The last page is left out, as its end has no address.
static BUDGET_PAGES: AtomicUsize = AtomicUsize::new(usize::MAX / PAGE);

/// Has the core take the memory to be full at this size, for a host that would end the program sooner than refuse.
#[wasm_bindgen(js_name = setMemoryBudget)]
pub fn set_memory_budget(bytes: usize) {
    BUDGET_PAGES.store(bytes / PAGE, Relaxed);
}

#[wasm_bindgen(js_name = setHeapRoom)]
pub fn set_heap_room(bytes: isize) {
    paceline::set_host_room(bytes.max(0) as usize);
}

struct Pages;

// SAFETY: it hands out only pages that it has just added to the memory, which are zeroed.
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, bytes: usize) -> (*mut u8, usize, u32) {
        let (size, needed) = (memory_size::<0>(), bytes.div_ceil(PAGE));
        let left = BUDGET_PAGES.load(Relaxed).saturating_sub(size);
        // Refusing any allocation but the core's trial would be a trap.
        if needed <= left || !paceline::is_memory_trial() {
            let roomy = left.min(size / if size < SMALL_PAGES { 16 } else { 4 }).max(needed);
            for pages in [roomy, needed] {
                if memory_grow::<0>(pages) != usize::MAX {
                    return (ptr::with_exposed_provenance_mut(size * PAGE), pages * PAGE, 0);
                }
            }
        }
        (ptr::null_mut(), 0, 0)
    }

    fn remap(&self, _block: *mut u8, _bytes: usize, _new_bytes: usize, _can_move: bool) -> *mut u8 {
        ptr::null_mut()
    }

    fn free_part(&self, _block: *mut u8, _bytes: usize, _new_bytes: usize) -> bool {
        false
    }

    fn free(&self, _block: *mut u8, _bytes: usize) -> bool {
        false
    }

    fn can_release_part(&self, _flags: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE
    }
}

struct Heap(UnsafeCell<Dlmalloc<Pages>>);

// SAFETY: the module is built without threads.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap = Heap(UnsafeCell::new(Dlmalloc::new_with_allocator(Pages)));

// SAFETY: the caller's promises are those that dlmalloc asks for, and neither call leads to the other.
unsafe impl GlobalAlloc for Heap {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { (*self.0.get()).malloc(layout.size(), layout.align()) }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, _layout: Layout) {
        // SAFETY: as above.
        unsafe { (*self.0.get()).c_free(block) }
    }
}
