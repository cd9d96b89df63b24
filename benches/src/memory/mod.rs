//! Meters the heap: the global allocator and nearside's own slabs together.
//!
//! Linking this library installs a global allocator that passes every call to the system's. It
//! counts only while a [`Meter`] exists. At other times it adds one read of a flag that nobody
//! writes, so timed runs do not contend on it. Do not time anything under a meter.
//!
//! A meter counts the bytes requested by every thread of the process. It does not see the system
//! allocator's own overhead, which flatters structures that make many small allocations.
//!
//! ```
//! use nearside_bench::memory;
//!
//! let (buffer, bytes) = memory::measure(|| std::hint::black_box(vec![0u8; 1 << 20]));
//! assert_eq!(bytes, buffer.len());
//! ```

mod shortage;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

pub use shortage::{available, exit_on_shortage};

/// Keeps a static off the cache lines of other data.
#[repr(align(128))]
struct Alone<T>(T);

static METERS: Alone<AtomicUsize> = Alone(AtomicUsize::new(0));
/// Bytes allocated less bytes freed, while any meter existed.
static BALANCE: Alone<AtomicIsize> = Alone(AtomicIsize::new(0));

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

#[inline]
fn record(change: isize) {
    if METERS.0.load(Relaxed) != 0 {
        BALANCE.0.fetch_add(change, Relaxed);
    }
}

/// Has `allocate` make the heap grow by `change` bytes.
#[inline]
fn grow(change: isize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    if change >= shortage::LARGE {
        shortage::check_room(change as usize);
    }
    let block = allocate();
    if block.is_null() {
        shortage::refused();
    } else {
        record(change);
    }
    block
}

// SAFETY: every call goes to `System` unchanged, and nothing around it unwinds. Only the check
// before a large allocation allocates, and its blocks are small.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps this same contract.
        grow(layout.size() as isize, || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps this same contract.
        grow(layout.size() as isize, || unsafe {
            System.alloc_zeroed(layout)
        })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let change = size as isize - layout.size() as isize;
        // SAFETY: the caller keeps this same contract, and `block` came from `System`.
        grow(change, || unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record(-(layout.size() as isize));
        // SAFETY: the caller keeps this same contract, and `block` came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Measures how much the heap has grown since it was started.
///
/// Freeing older memory counts against the growth, so drop earlier subjects, and flush their
/// deferred garbage, before starting one.
#[derive(Debug)]
pub struct Meter {
    baseline: isize,
}

impl Meter {
    /// Starts counting.
    pub fn start() -> Self {
        // Slabs that earlier subjects emptied would otherwise be reused without being counted.
        nearside_numa::raw::trim();
        METERS.0.fetch_add(1, Relaxed);
        Self { baseline: level() }
    }

    /// The growth so far, or 0 if the heap has shrunk.
    pub fn bytes(&self) -> usize {
        usize::try_from(self.change()).unwrap_or(0)
    }

    /// The growth so far, which is negative if the heap has shrunk.
    pub fn change(&self) -> isize {
        level() - self.baseline
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        METERS.0.fetch_sub(1, Relaxed);
    }
}

fn level() -> isize {
    BALANCE.0.load(Relaxed) + nearside_numa::raw::heap_bytes() as isize
}

/// Runs `build`, and returns its result and the bytes that it left allocated.
pub fn measure<T>(build: impl FnOnce() -> T) -> (T, usize) {
    let meter = Meter::start();
    let built = build();
    (built, meter.bytes())
}
