//! How much memory the heap holds, by its own account and by the kernel's.
//!
//! The figures are for the whole process, so the tests take turns, each with its own size class.

#![cfg(all(target_os = "linux", not(any(nearside_sanitize, nearside_portable))))]

use std::alloc::Layout;
use std::collections::BTreeSet;
use std::ptr::NonNull;
use std::sync::{Barrier, Mutex, MutexGuard, PoisonError};
use std::thread;

use nearside_numa::Homes;
use nearside_numa::raw::{self, Home, Region};

const MIB: usize = 1 << 20;

/// One test's turn, with what the heap held at its start.
struct Turn {
    _alone: MutexGuard<'static, ()>,
    before: usize,
    layout: Layout,
    home: Home,
}

impl Drop for Turn {
    /// The thread would otherwise give its cached objects back as it ends, during the next turn.
    fn drop(&mut self) {
        raw::trim();
    }
}

impl Turn {
    fn with_size(size: usize) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let alone = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        fastrand::seed(size as u64);
        raw::trim();
        Self {
            _alone: alone,
            before: raw::heap_bytes(),
            layout: Layout::from_size_align(size, 8).unwrap(),
            home: Home::current(),
        }
    }

    fn held(&self) -> usize {
        raw::heap_bytes().saturating_sub(self.before)
    }

    /// Allocates and writes objects, and returns their addresses in random order.
    fn fill(&self, count: usize) -> Vec<usize> {
        let new = |_| {
            let object = raw::alloc(self.layout, self.home).unwrap();
            // SAFETY: the object is ours and has this size.
            unsafe { object.write_bytes(1, self.layout.size()) };
            object.as_ptr().expose_provenance()
        };
        let mut objects: Vec<_> = (0..count).map(new).collect();
        fastrand::shuffle(&mut objects);
        objects
    }

    fn free(&self, objects: &[usize]) {
        for &address in objects {
            let object = NonNull::new(std::ptr::with_exposed_provenance_mut(address)).unwrap();
            // SAFETY: `fill` allocated it with this layout, and the tests free each once.
            unsafe { raw::free(object, self.layout) };
        }
    }
}

fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// What the kernel has in memory of the 2 MiB blocks that hold these objects.
fn resident(objects: &[usize]) -> usize {
    let blocks: BTreeSet<_> = objects
        .iter()
        .step_by(50)
        .map(|at| at / (2 * MIB))
        .collect();
    let pages_in = |block: usize| {
        let mut pages = [0; 512];
        // SAFETY: the kernel writes a byte for each page, and pages have at least 4 KiB.
        let result = unsafe { libc::mincore((block * 2 * MIB) as _, 2 * MIB, pages.as_mut_ptr()) };
        assert_eq!(result, 0);
        pages.iter().filter(|&&page| page & 1 == 1).count()
    };
    blocks.into_iter().map(pages_in).sum::<usize>() * page_size()
}

#[test]
fn trim_returns_a_million_entries_although_a_thread_sits_idle() {
    let turn = Turn::with_size(16);
    let objects = turn.fill(1_000_000);
    let full = turn.held();
    assert!((16_000_000..17_200_000).contains(&full), "{full}");
    assert!(resident(&objects).abs_diff(full) < full / 10);

    // This many leave the other thread with a full magazine, and its depot nearly so.
    let (theirs, ours) = objects.split_at(8000);
    let step = Barrier::new(2);
    let (held, in_memory) = thread::scope(|scope| {
        scope.spawn(|| {
            turn.free(theirs);
            step.wait();
            step.wait();
        });
        step.wait();
        turn.free(ours);
        raw::trim();
        let figures = (turn.held(), resident(&objects));
        step.wait();
        figures
    });
    println!("of {full} bytes, the heap keeps {held} and the kernel {in_memory}");
    let limit = full / 20 * (page_size() / 4096);
    assert!(held < limit && in_memory < limit);
}

#[test]
fn drained_segments_go_back_without_being_asked() {
    let turn = Turn::with_size(64);
    let objects = turn.fill(32 * MIB / 64);
    turn.free(&objects);
    // Each object that the thread still has at hand may keep a page.
    let limit = 6 * MIB + 64 * (page_size() - 4096);
    assert!(turn.held() < limit, "{}", turn.held());
    assert!(resident(&objects) < limit);

    // And they are used again before any new ones.
    let again = turn.fill(objects.len() - 20_000);
    assert!(again.iter().max() <= objects.iter().max());
    assert!(again.iter().min() >= objects.iter().min());
    assert!(resident(&again) <= turn.held());
    turn.free(&again);
}

#[test]
fn a_small_program_stays_small() {
    let turn = Turn::with_size(40);
    let objects = turn.fill(10);
    assert!(resident(&objects) <= 2 * page_size());
    assert!(turn.held() <= 2 * page_size() + (16 << 10));
    turn.free(&objects);
}

#[test]
fn memory_stays_flat_when_other_threads_do_the_freeing() {
    let turn = Turn::with_size(96);
    for _ in 0..100 {
        let objects = turn.fill(2000);
        // Joining waits for the thread's destructors, which give its objects back.
        thread::scope(|scope| scope.spawn(|| turn.free(&objects)).join().unwrap());
    }
    assert!(turn.held() < MIB / 2, "{}", turn.held());
}

#[test]
fn large_objects_and_regions_count_until_they_are_freed() {
    let turn = Turn::with_size(3 * MIB);
    let objects = turn.fill(1);
    let region = Region::zeroed(turn.layout, Homes::default()).unwrap();
    assert_eq!(turn.held(), 6 * MIB);
    turn.free(&objects);
    drop(region);
    assert_eq!(turn.held(), 0);
}

/// Budgets count `usable_size`, whatever the size of a page.
#[test]
fn large_objects_take_no_more_than_they_are_charged_and_go_back_at_once() {
    for size in [(64 << 10) + 8, 140_000, 600_000, MIB + 8, 2 * MIB + 8] {
        let turn = Turn::with_size(size);
        let objects = turn.fill(16 * MIB / size);
        let charged = objects.len() * raw::usable_size(turn.layout);
        assert!(
            turn.held() < charged + charged / 25,
            "{size}: {}",
            turn.held()
        );
        turn.free(&objects);
        let kept = if size > 128 << 10 {
            (28 << 10) + page_size()
        } else {
            5 * MIB
        };
        assert!(turn.held() < kept, "{size}: {}", turn.held());
    }
}
