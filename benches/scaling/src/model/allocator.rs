//! Keeps the global allocator out of the results.
//!
//! The system's allocator sees one thread, so it would put the blocks of different modelled threads
//! side by side, and hand what one frees straight to another. Here each block has its lines to
//! itself, and their history ends when it is freed.

use std::alloc::{GlobalAlloc, Layout, System};

use super::ledger::LINE;
use super::machine;

struct WholeLines;

#[global_allocator]
static ALLOCATOR: WholeLines = WholeLines;

fn padded(layout: Layout) -> Option<Layout> {
    Some(layout.align_to(LINE).ok()?.pad_to_align())
}

// SAFETY: each block is the system's, at least as large and as aligned as was asked, and goes back
// with the layout that it was made with.
unsafe impl GlobalAlloc for WholeLines {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: padding keeps the size above zero.
        padded(layout).map_or(std::ptr::null_mut(), |it| unsafe { System.alloc(it) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if let Some(layout) = padded(layout) {
            machine::forget(block.addr(), layout.size());
            // SAFETY: `alloc` made the block with this layout.
            unsafe { System.dealloc(block, layout) };
        }
    }
}
