//! The number by which a lock knows a thread, in order to tell it that it waits for itself.

use std::cell::Cell;
use std::ptr;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::hash::spread;
use nearside_sync::unmodelled::AtomicU32;

nearside_sync::thread_local! {
    /// Zero until the thread first takes a lock.
    static CURRENT: Cell<usize> = const { Cell::new(0) };
}

/// A thread. Numbers repeat after four million threads. Mutual exclusion does not depend on them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Holder(usize);

impl Holder {
    pub(super) const BITS: u32 = 22;

    #[inline]
    pub(super) fn current() -> Self {
        match CURRENT.with(Cell::get) {
            0 => Self::assign(),
            number => Self(number),
        }
    }

    #[inline]
    pub(super) fn is_current(self) -> bool {
        CURRENT.with(Cell::get) == self.0
    }

    #[inline]
    pub(super) fn get(self) -> usize {
        self.0
    }

    /// The inverse of `get`.
    #[inline]
    pub(super) fn with_number(number: usize) -> Self {
        Self(number)
    }

    #[cold]
    fn assign() -> Self {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        // Another copy of the crate, which guards may be passed to, begins elsewhere.
        let first = match cfg!(loom) {
            true => 0,
            false => spread(ptr::from_ref(&THREADS).addr() as u64) as u32,
        };
        let number = loop {
            match scramble(THREADS.fetch_add(1, Relaxed).wrapping_add(first)) {
                0 => {}
                number => break number as usize,
            }
        };
        CURRENT.with(|current| current.set(number));
        Self(number)
    }
}

/// A permutation of the numbers. Locks add their holders up, and without it the first and the
/// third thread together would pass for the second twice.
fn scramble(serial: u32) -> u32 {
    (0..2).fold(serial, |number, _| {
        let number = number.wrapping_mul(0x27_8DDF) % (1 << Holder::BITS);
        number ^ number >> (Holder::BITS / 2)
    })
}
