//! Wide atomics for loom, which has none: one word holds the index of a pair in a list.

use std::cell;

use nearside_sync::atomic::{AtomicU8, AtomicU64, Ordering, fence};

std::thread_local! {
    /// All threads of a model share std's thread-locals.
    static IS_WIDE: cell::Cell<bool> = const { cell::Cell::new(true) };
}

/// Chooses whether the maps of this thread's models have wide atomics.
pub fn use_wide_atomics(is_wide: bool) {
    IS_WIDE.set(is_wide);
}

pub(in crate::word) fn detect() {}

pub(in crate::word) fn is_wide() -> bool {
    IS_WIDE.get()
}

pub(super) struct Cell {
    current: AtomicU8,
    /// Each pair that the cell has held or been offered, once.
    known: [cell::Cell<Option<[u64; 2]>>; 24],
}

// SAFETY: loom runs one thread at a time, and switches only at its own operations.
unsafe impl Sync for Cell {}

impl Cell {
    pub(super) fn new(pair: [u64; 2]) -> Self {
        Self {
            current: AtomicU8::new(0),
            known: std::array::from_fn(|index| cell::Cell::new((index == 0).then_some(pair))),
        }
    }

    fn index_of(&self, pair: [u64; 2]) -> u8 {
        let suits = |known: &cell::Cell<Option<_>>| known.get().is_none_or(|it| it == pair);
        let index = self.known.iter().position(suits).expect("models are short");
        self.known[index].set(Some(pair));
        index as u8
    }

    pub(super) fn initialise(&self, pair: [u64; 2]) {
        self.current.store(self.index_of(pair), Ordering::Relaxed);
    }

    pub(super) unsafe fn load(&self, _: &[AtomicU64; 2]) -> [u64; 2] {
        // ORDERING: what the processor's load gives. It pairs with the Release in `exchange`.
        let index = self.current.load(Ordering::Acquire);
        self.known[usize::from(index)].get().expect("it was listed")
    }

    pub(super) unsafe fn exchange(&self, _: &[AtomicU64; 2], old: [u64; 2], new: [u64; 2]) -> bool {
        let (old, new) = (self.index_of(old), self.index_of(new));
        // ORDERING: what a locked instruction gives. It pairs with `load`, and with itself.
        let result = (self.current).compare_exchange(old, new, Ordering::AcqRel, Ordering::Acquire);
        // ORDERING: as above.
        fence(Ordering::SeqCst);
        result.is_ok()
    }
}
