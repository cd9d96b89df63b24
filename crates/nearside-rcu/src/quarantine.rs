//! The allocator for loom models. This module exists only under `--cfg loom`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::RefCell;
use std::ptr;

const MOST_BLOCKS: usize = 4096;
const MOST_BYTES: usize = 64 << 20;
/// As a pointer, this pattern leads outside the address space.
const POISON: u8 = 0xDE;
const POISONED_BYTES: usize = 4096;

/// The global allocator for a loom model: it overwrites what is freed, and is slow to reuse it.
///
/// Loom needs executions that repeat. A load from an [`Rcu`](crate::Rcu) compares an address that
/// may have been freed, so it repeats only if the allocator does not reuse addresses as it
/// pleases. This one holds back each real thread's last 4,096 blocks, up to 64 MiB, and never
/// frees those.
///
/// ```ignore
/// #[global_allocator]
/// static ALLOCATOR: nearside_rcu::Quarantine = nearside_rcu::Quarantine;
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Quarantine;

/// A queue of the blocks that have been given up and not passed on.
struct Held {
    blocks: [(*mut u8, Layout); MOST_BLOCKS],
    oldest: usize,
    len: usize,
    bytes: usize,
}

// All of a model's threads run on one real thread, so this is std's. It has no destructor, and so
// does not allocate.
std::thread_local! {
    static HELD: RefCell<Held> = const {
        RefCell::new(Held {
            blocks: [(ptr::null_mut(), Layout::new::<()>()); MOST_BLOCKS],
            oldest: 0,
            len: 0,
            bytes: 0,
        })
    };
}

// SAFETY: it passes everything on to `System`, and only delays frees.
unsafe impl GlobalAlloc for Quarantine {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller has given the block up, and this stays inside it.
        unsafe { block.write_bytes(POISON, layout.size().min(POISONED_BYTES)) };
        HELD.with_borrow_mut(|held| {
            while held.len == MOST_BLOCKS || held.bytes > MOST_BYTES {
                let (oldest, layout) = held.blocks[held.oldest];
                held.oldest = (held.oldest + 1) % MOST_BLOCKS;
                held.len -= 1;
                held.bytes -= layout.size();
                // SAFETY: it came from `System` with this layout, and has just left the queue.
                unsafe { System.dealloc(oldest, layout) };
            }
            held.blocks[(held.oldest + held.len) % MOST_BLOCKS] = (block, layout);
            held.len += 1;
            held.bytes += layout.size();
        });
    }
}
