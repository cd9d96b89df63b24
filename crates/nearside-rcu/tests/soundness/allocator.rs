//! A global allocator that uses the library, as a heap profiler might. It is the one piece of user
//! code that runs in the middle of the engine's own bookkeeping.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use nearside_rcu::{Rcu, Reclaimer, Ref, defer_drop, flush, pending, pin};

use crate::common::{Census, Counted, alone};

thread_local! {
    /// Runs in each allocation of this thread's, except in those that it makes itself.
    static HOOK: Cell<Option<fn()>> = const { Cell::new(None) };
}

struct Hooked;

#[global_allocator]
static ALLOCATOR: Hooked = Hooked;

// SAFETY: every block is the system allocator's, and no hook unwinds.
unsafe impl GlobalAlloc for Hooked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if let Some(hook) = HOOK.take() {
            hook();
            HOOK.set(Some(hook));
        }
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn what_the_allocator_retires_is_dropped_once() {
    static DROPS: [AtomicU8; 4000] = [const { AtomicU8::new(0) }; _];
    thread_local!(static MADE: Cell<usize> = const { Cell::new(0) });

    struct Numbered(usize);
    impl Drop for Numbered {
        fn drop(&mut self) {
            DROPS[self.0].fetch_add(1, Relaxed);
        }
    }

    fn retire_one() {
        if MADE.get() < DROPS.len() {
            defer_drop(Numbered(MADE.replace(MADE.get() + 1)));
        }
    }

    let _alone = alone();
    HOOK.set(Some(retire_one));
    // These take no allocation of their own, so all that are made are the engine's.
    for _ in 0..200 {
        let _guard = pin();
        (0..100).for_each(|_| defer_drop(()));
    }
    HOOK.set(None);
    flush().unwrap();
    assert!(MADE.get() > 1000);
    assert!(DROPS[..MADE.get()].iter().all(|it| it.load(Relaxed) == 1));
    assert_eq!(pending(), 0);
}

#[test]
fn a_ref_that_the_allocator_takes_keeps_its_value() {
    const VALUES: usize = 5000;
    thread_local! {
        static UNREAD: Cell<&'static [Rcu<Option<Counted>>]> = const { Cell::new(&[]) };
        static HELD: RefCell<Vec<Ref<'static, Option<Counted>>>> = const { RefCell::new(Vec::new()) };
        static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    }

    fn hold_one() {
        if let Some((next, rest)) = UNREAD.get().split_first() {
            UNREAD.set(rest);
            let value = next.load();
            HELD.with_borrow_mut(|held| held.push(value));
        }
    }

    let _alone = alone();
    let census = Census::default();
    let values = (0..VALUES).map(|number| Rcu::new(Some(census.value(number as u64))));
    let values = &*Vec::from_iter(values).leak();
    UNREAD.set(values);
    HELD.set(Vec::with_capacity(VALUES));
    HOOK.set(Some(|| {
        // Skipping some lands the loads in each of the allocations that more slots take.
        if ALLOCATIONS.replace(ALLOCATIONS.get() + 1) % 3 == 1 {
            (0..3).for_each(|_| hold_one());
        }
    }));
    (0..VALUES).for_each(|_| hold_one());
    HOOK.set(None);
    assert!(ALLOCATIONS.get() > 10);

    // Each store would otherwise scan all the slots.
    let _batching = Reclaimer::new();
    values.iter().for_each(|value| value.store(None));
    flush().unwrap();
    assert_eq!(census.alive(), VALUES);
    HELD.take();
    flush().unwrap();
    assert_eq!(census.alive(), 0);
}
