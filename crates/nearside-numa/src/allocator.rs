//! A global allocator that puts what a replica's clone allocates on that replica's node.
//!
//! While a thread clones for a home, its allocations come from that home: small ones from the
//! heap, and large ones from a mapping each. All others go to the inner allocator. Freeing tells
//! them apart by address, with one bit for each 64 MiB of the address space.
//!
//! # Invariants
//! - Chunk bits: a bit of `SLABS` is set before an object there is handed out. A chunk of the heap
//!   then starts there for ever, and it knows how far it reaches.
//! - Mapping bits: a bit of `MAPPINGS` is set only while one of our mappings starts at its first
//!   byte, so no other allocator's object starts there.
//!
//! Whoever frees one of our objects is ordered after its allocation, and the kernel orders the
//! unmapping of an address before its next use. But a block of the inner allocator may lie past the
//! end of a short chunk, and only the bit orders its free after the making of that chunk. Nothing
//! here is seen by loom.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::{self, NonNull};

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::unmodelled::{AtomicBool, AtomicUsize};

use crate::heap::class::CHUNK;
use crate::heap::{self, OWN_MEMORY};
use crate::homes::Home;
use crate::mapping;

/// A process may have about 65,000 mappings in all, and fails in many ways beyond that.
const MOST_MAPPINGS: usize = 16_384;

static SLABS: Chunks = Chunks::new();
static MAPPINGS: Chunks = Chunks::new();
static MAPPING_COUNT: AtomicUsize = AtomicUsize::new(0);
static HAS_PLACED: AtomicBool = AtomicBool::new(false);

nearside_sync::thread_local! {
    /// The home that the thread is cloning for.
    static TARGET: Cell<Option<Home>> = const { Cell::new(None) };
}

/// Runs `work`, whose allocations a [`NodeAllocator`] puts on `home` or, without one, passes on.
pub(crate) fn allocating_on<R>(home: Option<Home>, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Home>);
    impl Drop for Restore {
        fn drop(&mut self) {
            TARGET.with(|target| target.set(self.0));
        }
    }
    let _restore = OWN_MEMORY.then(|| Restore(TARGET.with(|target| target.replace(home))));
    work()
}

/// Whether a [`NodeAllocator`] has been seen at work.
pub(crate) fn has_placed() -> bool {
    HAS_PLACED.load(Relaxed)
}

#[inline]
fn target() -> Option<Home> {
    OWN_MEMORY.then(|| TARGET.with(Cell::get))?
}

/// A global allocator that makes the heap data of replicas local: the bytes of a `String` or a
/// `Vec` in a replicated map or value are then on the node of the replica that owns them.
///
/// It serves only what `Clone` allocates while a replica is being made, from nearside's heap. All
/// else goes to the allocator `A`, at the cost of a test or two. On one node it serves nothing.
///
/// ```
/// use nearside_numa::NodeAllocator;
///
/// #[global_allocator]
/// static ALLOCATOR: NodeAllocator = NodeAllocator::new(std::alloc::System);
/// ```
///
/// A block that grows after the clone moves to `A`. So do new blocks above 2 MiB while 16,384 such
/// are placed, because each takes one of the process's mappings.
///
/// Make it the outermost wrapper. The heap's bookkeeping calls the global allocator, so a wrapper
/// around this one is entered again, and deadlocks if it holds a lock.
///
/// As with any allocator that has state, a plugin that frees the host's memory must forward its
/// global allocator to the host's. Another `NodeAllocator` does not know this one's blocks.
#[derive(Debug, Default)]
pub struct NodeAllocator<A = System>(A);

impl<A> NodeAllocator<A> {
    /// Wraps the allocator that the program would otherwise use.
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }
}

// SAFETY: each block comes from `A` or from `place`, which meet the layout, and `is_placed` sends
// it back to the same one. Nothing here unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for NodeAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match target().and_then(|home| place(layout, home)) {
            Some(block) => block.as_ptr(),
            // SAFETY: the caller's promise.
            None => unsafe { self.0.alloc(layout) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let Some(block) = target().and_then(|home| place(layout, home)) else {
            // SAFETY: the caller's promise.
            return unsafe { self.0.alloc_zeroed(layout) };
        };
        // Mappings start as zeros.
        if heap::is_in_slab(layout) {
            // SAFETY: the block is ours, and has this size.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block.as_ptr()
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise, and the test finds who allocated the block.
        unsafe {
            if is_placed(block, layout) {
                release(NonNull::new_unchecked(block), layout);
            } else {
                self.0.dealloc(block, layout);
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that the block has `layout`, and that `size` with its
        // alignment is a layout too. Both blocks have the bytes that are copied.
        unsafe {
            if target().is_none() && !is_placed(block, layout) {
                return self.0.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                ptr::copy_nonoverlapping(block, moved, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[inline]
fn is_placed(block: *mut u8, layout: Layout) -> bool {
    if !OWN_MEMORY || !has_placed() {
        false
    } else if heap::is_in_slab(layout) {
        // SAFETY: the bit says that a chunk starts there, which is never at address 0.
        SLABS.contains(block) && unsafe { heap::contains(NonNull::new_unchecked(block)) }
    } else {
        block.addr().is_multiple_of(CHUNK) && MAPPINGS.contains(block)
    }
}

/// `None` leaves the block to the inner allocator.
#[cold]
fn place(layout: Layout, home: Home) -> Option<NonNull<u8>> {
    if !has_placed() {
        HAS_PLACED.store(true, Relaxed);
    }
    // The heap's own bookkeeping comes back to the global allocator, and is not for `home`.
    allocating_on(None, || {
        let (block, chunks) = if heap::is_in_slab(layout) {
            (heap::alloc(layout, home)?, &SLABS)
        } else if MAPPING_COUNT.load(Relaxed) < MOST_MAPPINGS {
            let block = mapping::map(layout.align_to(CHUNK).ok()?, home.into())?;
            MAPPING_COUNT.fetch_add(1, Relaxed);
            (block, &MAPPINGS)
        } else {
            return None;
        };
        if chunks.insert(block.as_ptr()) {
            return Some(block);
        }
        // SAFETY: it was allocated above, and nobody has seen it.
        unsafe { release(block, layout) };
        None
    })
}

/// # Safety
/// `place` allocated the block with this layout, and it is not used again.
#[inline(never)]
unsafe fn release(block: NonNull<u8>, layout: Layout) {
    // SAFETY: the layout chooses the same source as it did in `place`, where aligning it worked.
    allocating_on(None, || unsafe {
        if heap::is_in_slab(layout) {
            // The caller's pointer may reach less than the size class, which the next owner needs.
            heap::free(NonNull::with_exposed_provenance(block.addr()), layout);
        } else {
            MAPPINGS.remove(block.as_ptr());
            mapping::unmap(block, layout.align_to(CHUNK).unwrap_unchecked());
            MAPPING_COUNT.fetch_sub(1, Relaxed);
        }
    });
}

/// The kernel maps nothing higher unless it is asked to.
const ADDRESS_BITS: u32 = if usize::BITS < 48 { usize::BITS } else { 48 };
const WORD: usize = usize::BITS as usize;

/// A set of chunk-sized parts of the address space. Only the pages that are written take memory.
struct Chunks([AtomicUsize; (1 << (ADDRESS_BITS - CHUNK.ilog2())) / WORD]);

impl Chunks {
    const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; _])
    }

    #[inline]
    fn bit(&self, address: *mut u8) -> Option<(&AtomicUsize, usize)> {
        let chunk = address.addr() / CHUNK;
        Some((self.0.get(chunk / WORD)?, 1 << (chunk % WORD)))
    }

    #[inline]
    fn contains(&self, address: *mut u8) -> bool {
        // ORDERING: Acquire pairs with the Release in `insert`, so that we see how far the chunk
        // reaches.
        // UNMODELLED: under loom the heap has no chunks.
        self.bit(address)
            .is_some_and(|(word, bit)| word.load(Acquire) & bit != 0)
    }

    /// Fails if the address is too high.
    fn insert(&self, address: *mut u8) -> bool {
        // ORDERING: Release pairs with the Acquire in `contains`.
        // UNMODELLED: under loom the heap has no chunks.
        let set = |(word, bit): (&AtomicUsize, usize)| word.fetch_or(bit, Release);
        self.contains(address) || self.bit(address).map(set).is_some()
    }

    fn remove(&self, address: *mut u8) {
        if let Some((word, bit)) = self.bit(address) {
            word.fetch_and(!bit, Relaxed);
        }
    }
}
