use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Barrier;

use crate::{build, manual};

thread_local!(static ALLOCATED: Cell<isize> = const { Cell::new(0) });

/// Counts the bytes that each thread holds.
struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        ALLOCATED.set(ALLOCATED.get() - layout.size() as isize);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_buckets_memory_does_not_grow_with_the_number_of_threads() {
    const THREADS: usize = 200;
    let (runtime, all_alive) = (manual().1, Barrier::new(THREADS));
    let shared = build(&runtime, "tokenBucket", "limit=1000 per=1s");
    let grown = |limiter: &paceline::native::Limiter| {
        let before = ALLOCATED.get();
        (0..3).for_each(|_| assert!(limiter.attempt(()).unwrap().is_granted()));
        ALLOCATED.get() - before
    };
    grown(&shared);
    std::thread::scope(|scope| {
        let work = || {
            let bytes = (grown(&shared), grown(&build(&manual().1, "tokenBucket", "limit=9 per=1s")));
            all_alive.wait();
            assert!(bytes.0 == 0 && bytes.1 < 4096, "{bytes:?}");
        };
        (0..THREADS).for_each(|_| drop(scope.spawn(work)));
    });
    assert_eq!(shared.statistics(()).unwrap().succeeded, 3 + 3 * THREADS as u64);
}
