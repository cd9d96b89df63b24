//! The bound, as the allocator sees it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use nearside_cache::{Cache, Parts};

use crate::support::{ok, on_threads};
use crate::{MIB, alone};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static LIVE: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.fetch_add(layout.size(), Relaxed);
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

const BUDGET: usize = 32 * MIB;
const SLACK: usize = BUDGET / 4;
const LARGE: usize = 64 << 10;

/// Bytes in use.
#[derive(Clone, Copy, Debug, Default)]
struct Usage {
    /// In the global allocator: what values own, and the policy's lists.
    allocated: usize,
    /// In the object heap: the pages of entries and tables, however few are left on each.
    pages: usize,
    total: usize,
}

impl Usage {
    fn since(before: Self) -> Self {
        let allocated = LIVE.load(Relaxed).saturating_sub(before.allocated);
        let pages = nearside_numa::raw::heap_bytes().saturating_sub(before.pages);
        Self {
            allocated,
            pages,
            total: allocated + pages,
        }
    }

    fn max(self, other: Self) -> Self {
        Self {
            allocated: self.allocated.max(other.allocated),
            pages: self.pages.max(other.pages),
            total: self.total.max(other.total),
        }
    }
}

/// Fills a cache with large values, then tiny ones, then large ones. Returns the peaks of each
/// phase, and what is left after a flush.
fn large_tiny_large(threads: u64) -> ([Usage; 3], Usage) {
    let _alone = alone();
    nearside_rcu::flush().unwrap();
    nearside_numa::raw::trim();
    let before = Usage::since(Usage::default());
    let builder = Cache::<u64, Vec<u8>>::builder().max_bytes(BUDGET);
    let cache = builder
        .weigher(|_, value| value.capacity())
        .build()
        .unwrap();
    let phases = [(0, LARGE, 3200), (1, 8, 200_000), (2, LARGE, 3200)];
    let peaks = phases.map(|(phase, size, count)| {
        let peaks = on_threads(threads, |thread| {
            let insert = |nth| {
                let key = phase << 48 | thread << 32 | nth;
                _ = cache.insert(key, Vec::with_capacity(size));
                // With a hit, it displaces the values of the phase before.
                cache.get(&key);
                (size == LARGE || nth % 64 == 0).then(|| Usage::since(before))
            };
            (0..count / threads).filter_map(insert).reduce(Usage::max)
        });
        assert_eq!(cache.len() > 100_000, size != LARGE);
        peaks.into_iter().flatten().reduce(Usage::max).unwrap()
    });
    assert!(peaks.iter().all(|it| it.total > 30 * MIB), "{peaks:?}");
    cache.flush().unwrap();
    (peaks, Usage::since(before))
}

#[test]
fn with_one_writer_pages_go_back_in_time_to_stay_within_budget_and_slack() {
    let (peaks, _) = large_tiny_large(1);
    assert!(
        peaks.iter().all(|it| it.total < BUDGET + SLACK),
        "{peaks:?}"
    );
}

#[test]
fn with_many_writers_the_heap_stays_within_budget_slack_and_free_lists() {
    let (peaks @ [_, tiny, large_again], left) = large_tiny_large(8);
    // Each thread also has a value in hand, and up to 512 KiB in the object heap's free lists.
    for (peak, size) in peaks.iter().zip([LARGE, 8, LARGE]) {
        let most = BUDGET + SLACK + 8 * (size + MIB / 2);
        assert!(peak.total < most, "{peaks:?}");
    }
    // The slack can be full of large values while the tiny ones' pages are still to go back.
    assert!(large_again.pages < tiny.pages + 8 * MIB / 2, "{peaks:?}");
    assert!(left.total < BUDGET + 8 * MIB / 2, "{left:?}");
}

#[test]
fn a_hit_by_borrowed_parts_allocates_nothing() {
    let _alone = alone();
    let cache = Cache::<(String, u32), u64>::builder().max_entries(9);
    let cache = cache.build().unwrap();
    let (key, make_key) = (Parts(("pg_class", 11)), || ("pg_class".to_owned(), 11));
    let allocations = || {
        let before = CALLS.get();
        cache.get_or_load_with(&key, make_key, || ok(1)).unwrap();
        cache.request_with(&key, make_key).load(|| ok(1)).unwrap();
        assert!(cache.get(&key).is_found());
        CALLS.get() - before
    };
    assert!(allocations() > 0);
    assert_eq!(allocations(), 0);
}
