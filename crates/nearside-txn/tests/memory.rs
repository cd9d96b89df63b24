//! What snapshots keep in memory. This is the only test in its process, which counts the heap.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use common::{commit_many, commit_one};
use nearside_txn::Transactions;

static LIVE: AtomicIsize = AtomicIsize::new(0);

struct Counting;

// SAFETY: it forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn live_kib() -> isize {
    nearside_rcu::flush().unwrap();
    LIVE.load(Relaxed) / 1024
}

#[test]
fn an_old_snapshot_keeps_no_later_ones() {
    drop(Transactions::in_memory().snapshot());
    let at_first = live_kib();
    let txns = Transactions::in_memory();
    let running = txns.begin().unwrap();
    let old = txns.snapshot();
    let at_start = live_kib();

    // The order of these commits takes over a megabyte, and nobody asks for the horizon.
    commit_many(&txns, 250_000);
    assert!(live_kib() - at_start < 160, "{}", live_kib() - at_start);
    assert!(!old.sees(running.id() + 1).unwrap());

    let held: Vec<_> = (0..50_000)
        .map(|_| (txns.snapshot(), commit_one(&txns)))
        .collect();
    assert!(
        held.iter()
            .all(|(it, id)| it.sees(id - 1).unwrap() && !it.sees(*id).unwrap())
    );
    drop((txns, running, old, held));
    assert!(live_kib() - at_first < 16, "{}", live_kib() - at_first);
}
