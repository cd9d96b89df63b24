//! An allocator that reuses no address within an execution, and overwrites what is freed.
//!
//! Loom needs executions that repeat, and code that compares addresses does not if the system
//! allocator reuses them as it pleases. The overwriting makes a use after free fail loudly.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};

const CAPACITY: usize = 4096;
const LARGEST: usize = 4096;

// All of a model's threads run on one real thread. These have no destructors, and so do not
// allocate.
thread_local! {
    static HELD: RefCell<[Option<(*mut u8, Layout)>; CAPACITY]> =
        const { RefCell::new([None; CAPACITY]) };
    static COUNT: Cell<usize> = const { Cell::new(0) };
}

struct Quarantine;

#[global_allocator]
static ALLOCATOR: Quarantine = Quarantine;

// SAFETY: it passes everything on to `System`, and only delays frees.
unsafe impl GlobalAlloc for Quarantine {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let count = COUNT.get();
        if count == CAPACITY || layout.size() > LARGEST {
            // SAFETY: the caller's promise.
            return unsafe { System.dealloc(block, layout) };
        }
        // SAFETY: the caller has given the block up.
        unsafe { block.write_bytes(0xDE, layout.size()) };
        HELD.with_borrow_mut(|held| held[count] = Some((block, layout)));
        COUNT.set(count + 1);
    }
}

/// Frees what this thread's last execution gave up.
pub(crate) fn release() {
    HELD.with_borrow(|held| {
        for &(block, layout) in held[..COUNT.take()].iter().flatten() {
            // SAFETY: `dealloc` was given it, and has not passed it on.
            unsafe { System.dealloc(block, layout) };
        }
    });
}
