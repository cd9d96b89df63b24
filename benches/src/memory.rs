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

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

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
fn record(block: *mut u8, change: isize) -> *mut u8 {
    if METERS.0.load(Relaxed) != 0 && !block.is_null() {
        BALANCE.0.fetch_add(change, Relaxed);
    }
    block
}

// SAFETY: every call goes to `System` unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps this same contract.
        record(unsafe { System.alloc(layout) }, layout.size() as isize)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps this same contract.
        record(
            unsafe { System.alloc_zeroed(layout) },
            layout.size() as isize,
        )
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps this same contract, and `block` came from `System`.
        let moved = unsafe { System.realloc(block, layout, size) };
        record(moved, size as isize - layout.size() as isize)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record(block, -(layout.size() as isize));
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

/// The bytes that the process could take without swapping or passing a limit on its memory.
/// `None` where Linux's files are missing.
pub fn available() -> Option<usize> {
    let field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).ok()?;
        let line = text.lines().find_map(|line| line.strip_prefix(name))?;
        Some(line.trim().to_owned())
    };
    let free = field("/proc/meminfo", "MemAvailable:")?;
    let free = free.strip_suffix(" kB")?.parse::<usize>().ok()? << 10;
    let space = field("/proc/self/limits", "Max address space");
    let space = space.and_then(|limits| limits.split(' ').next()?.parse().ok());
    let group = field("/proc/self/cgroup", "0::").unwrap_or_default();
    let limits = std::path::Path::new(&group)
        .ancestors()
        .filter_map(|group| {
            let limit = field(&format!("/sys/fs/cgroup{}/memory.max", group.display()), "")?;
            limit.parse().ok()
        });
    Some(limits.chain(space).fold(free, usize::min))
}
