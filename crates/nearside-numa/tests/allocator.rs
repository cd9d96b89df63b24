//! `NodeAllocator` as the global allocator, around one that counts its calls.

#![cfg(all(target_os = "linux", not(any(nearside_sanitize, nearside_portable))))]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

use nearside_numa::raw::{self, Home, clone_on, heap_bytes, replicate};
use nearside_numa::{Homes, NodeAllocator, Topology};

#[global_allocator]
static ALLOCATOR: NodeAllocator<Watching> = NodeAllocator::new(Watching);

thread_local! {
    /// A size, and how many such blocks this thread has had from the inner allocator and not freed.
    static WATCHED: Cell<(usize, isize)> = const { Cell::new((0, 0)) };
}

struct Watching;

fn count(layout: Layout, change: isize) {
    let (size, blocks) = WATCHED.get();
    WATCHED.set((size, blocks + isize::from(size == layout.size()) * change));
}

// SAFETY: it passes every call on to `System`.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout, 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(layout, -1);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

fn inner_blocks() -> isize {
    WATCHED.get().1
}

/// The heap's size and the number of mappings are process-wide.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Its clone is whatever the function makes.
struct Recipe<T>(fn() -> T, Option<T>);

impl<T> Clone for Recipe<T> {
    fn clone(&self) -> Self {
        Self(self.0, Some(self.0()))
    }
}

fn made_in_a_clone<T>(make: fn() -> T) -> T {
    clone_on(&Recipe(make, None), Home::current()).1.unwrap()
}

#[test]
fn only_clones_are_placed_and_each_block_goes_back_where_it_came_from() {
    let _alone = alone();
    for size in [1, 77, 5001, 64 << 10, 300_000, 2 << 20, 3 << 20] {
        WATCHED.set((size, 0));
        let original = vec![7u8; size];
        let placed = clone_on(&original, Home::current());
        assert_eq!(inner_blocks(), 1);
        let ordinary = placed.clone();
        assert_eq!(inner_blocks(), 2);
        assert!(placed == original && ordinary == original);
        drop((original, placed, ordinary));
        assert_eq!(inner_blocks(), 0);
    }
}

#[test]
fn a_block_just_beyond_a_short_chunk_is_not_taken_for_the_heaps() {
    let _alone = alone();
    let placed = made_in_a_clone(|| Box::new(1u8));
    let (access, kind) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    let window = (&raw const *placed).addr() / (64 << 20) * (64 << 20);
    // SAFETY: without `MAP_FIXED` a new mapping disturbs nothing.
    let map_near = |address| unsafe { libc::mmap(address as _, 4096, access, kind, -1, 0) };
    // The first free page after the chunk, unless other mappings fill the rest of its 64 MiB.
    let mut hints = (window..window + (64 << 20)).step_by(2 << 20);
    let beyond = hints.find_map(|hint| Some(map_near(hint)).filter(|page| page.addr() == hint));
    let page = beyond.unwrap_or_else(|| map_near(0));

    /// Owns that page, and marks it when it is given back.
    struct Inner;
    // SAFETY: it allocates nothing.
    unsafe impl GlobalAlloc for Inner {
        unsafe fn alloc(&self, _: Layout) -> *mut u8 {
            std::ptr::null_mut()
        }

        unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
            // SAFETY: the block is the page, which stays mapped.
            unsafe { block.write(7) };
        }
    }
    // SAFETY: the page counts as a block of `Inner`'s, and stays mapped.
    unsafe {
        NodeAllocator::new(Inner).dealloc(page.cast(), Layout::new::<u64>());
        assert_eq!(page.cast::<u8>().read(), 7);
    }
}

#[test]
fn blocks_keep_their_bytes_as_they_grow_into_and_out_of_the_heap() {
    let _alone = alone();
    let mut numbers = made_in_a_clone(|| {
        let mut numbers = Vec::new();
        (0..50_000u32).for_each(|number| numbers.push(number));
        numbers
    });
    WATCHED.set((4 * 77_777, 0));
    numbers.reserve_exact(77_777 - numbers.len());
    assert_eq!(inner_blocks(), 1);
    assert!(numbers.into_iter().eq(0..50_000));
}

#[test]
fn placed_blocks_are_zeroed_and_aligned_on_request() {
    #[repr(align(8192))]
    struct Aligned(#[expect(dead_code, reason = "it only takes room")] u8);

    let _alone = alone();
    drop(made_in_a_clone(|| vec![0xffu8; 300]));
    let zeros = made_in_a_clone(|| [vec![0u8; 300], vec![0u8; 3 << 20]]);
    assert!(zeros.iter().flatten().all(|&byte| byte == 0));
    let aligned = made_in_a_clone(|| [(); 3].map(|()| Box::new(Aligned(1))));
    assert!(aligned.iter().all(|it| (&raw const **it).is_aligned()));
}

#[test]
fn a_panic_in_clone_ends_the_placing() {
    let _alone = alone();
    let panics = || made_in_a_clone::<()>(|| resume_unwind(Box::new([0u8; 99])));
    assert!(catch_unwind(panics).is_err());
    WATCHED.set((77, 0));
    let _ordinary = std::hint::black_box(vec![1u8; 77]);
    assert_eq!(inner_blocks(), 1);
}

#[test]
fn every_replica_gets_a_placed_clone_unless_there_is_only_one() {
    let _alone = alone();
    let machine = Topology::builder().node(0, [0]).node(1, [1]).node(2, [2]);
    let _entered = machine.build().unwrap().enter(1).unwrap();
    WATCHED.set((77, 0));
    let copies = replicate(vec![1u8; 77], Homes::default());
    assert_eq!((copies.len(), inner_blocks()), (3, 0));
    let copies = replicate(vec![1u8; 77], Home::current().into());
    assert_eq!((copies.len(), inner_blocks()), (1, 1));
}

#[test]
fn a_panic_in_dropping_the_original_drops_its_clones() {
    struct Original(bool, Arc<Vec<u8>>);
    impl Clone for Original {
        fn clone(&self) -> Self {
            Self(false, self.1.clone())
        }
    }
    impl Drop for Original {
        fn drop(&mut self) {
            if self.0 {
                resume_unwind(Box::new(()));
            }
        }
    }

    let _alone = alone();
    let machine = Topology::builder().node(0, [0]).node(1, [1]);
    let _entered = machine.build().unwrap().enter(0).unwrap();
    // From this on, clones are known to be placed.
    let shared = made_in_a_clone(|| Arc::new(vec![1]));
    let original = Original(true, shared.clone());
    assert!(catch_unwind(|| replicate(original, Homes::default())).is_err());
    assert_eq!(Arc::strong_count(&shared), 1);
}

#[test]
fn too_many_large_blocks_go_to_the_inner_allocator() {
    const SIZE: usize = (2 << 20) + 1;
    let _alone = alone();
    let before = heap_bytes();
    for _ in 0..2 {
        WATCHED.set((SIZE, 0));
        let large = || made_in_a_clone(|| Vec::<u8>::with_capacity(SIZE));
        let blocks: Vec<_> = (0..16_384 + 5).map(|_| large()).collect();
        assert_eq!(inner_blocks(), 5);
        drop(blocks);
        assert_eq!(inner_blocks(), 0);
    }
    assert!(heap_bytes() < before + (1 << 20));
}

#[test]
fn a_new_thread_may_use_the_heap_inside_a_clone_and_free_as_it_ends() {
    thread_local!(static KEPT: Cell<Vec<String>> = const { Cell::new(Vec::new()) });

    let _alone = alone();
    let (sender, receiver) = mpsc::channel();
    let work = move || {
        // Registered before the heap's own destructor, so it runs after that.
        KEPT.take();
        // The heap's bookkeeping for this thread now comes from the heap.
        let values = made_in_a_clone(|| nearside_numa::PerNode::new(|_| "value".to_owned()));
        let words = || (0..5000).map(|number| number.to_string()).collect();
        KEPT.set(made_in_a_clone(words));
        sender.send((values, made_in_a_clone(words))).unwrap();
    };
    for _ in 0..3 {
        thread::spawn(work.clone()).join().unwrap();
        let (values, words) = receiver.recv().unwrap();
        raw::trim();
        assert_eq!(values.local(), "value");
        assert!(words.iter().map(|it| it.parse()).eq((0..5000).map(Ok)));
    }
}
