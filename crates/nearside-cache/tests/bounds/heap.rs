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

fn in_use() -> usize {
    LIVE.load(Relaxed) + nearside_numa::raw::heap_bytes()
}

#[test]
fn the_heap_stays_within_budget_and_slack_as_values_go_from_large_to_tiny_and_back() {
    let _alone = alone();
    nearside_rcu::flush().unwrap();
    nearside_numa::raw::trim();
    let before = in_use();
    let builder = Cache::<u64, Vec<u8>>::builder().max_bytes(32 * MIB);
    let cache = builder
        .weigher(|_, value| value.capacity())
        .build()
        .unwrap();
    for (phase, size, count) in [(0, 64 << 10, 400), (1, 8, 25_000), (2, 64 << 10, 400)] {
        let peaks = on_threads(8, |thread| {
            let insert = |nth| {
                let key = phase << 48 | thread << 32 | nth;
                cache.insert(key, Vec::with_capacity(size));
                // With a hit, it displaces the values of the phase before.
                cache.get(&key);
                let is_sampled = size > 8 || nth % 64 == 0;
                is_sampled.then(|| in_use().saturating_sub(before))
            };
            (0..count).filter_map(insert).max().unwrap()
        });
        let peak = peaks.into_iter().max().unwrap();
        // Each thread also has a value in hand, and up to 512 KiB in the object heap's free lists.
        let most = 40 * MIB + 8 * (size + MIB / 2);
        assert!((30 * MIB..most).contains(&peak), "phase {phase}: {peak}");
        assert_eq!(cache.len() > 100_000, size == 8);
    }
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
