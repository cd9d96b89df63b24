//! Which threads hold counted guards on which frames. An announced reader's slot says the same.
//!
//! The notes only decide whether a thread waits: a reader that holds the frame already does not
//! wait for a writer, and a writer that holds it fails at once. They are kept with plain stores, so
//! a note is lost if its row is full, or if two threads of a row take one cell at the same moment.
//! Then a time limit ends the wait instead. No note outlives its guard.

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::{CachePadded, unmodelled};

const CELLS: usize = 32;
const FEWEST_ROWS: usize = 32;

/// A thread's number, kept as its [`Holder`] of frame 0, so that any other takes one addition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Thread(u64);

impl Thread {
    pub(super) const NONE: Self = Self::new(0);

    pub(super) const fn new(number: u32) -> Self {
        Self((number as u64) << 32 | 1)
    }

    #[inline]
    pub(super) fn number(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// A thread and a frame, in a word that is never 0.
#[derive(Clone, Copy)]
pub(super) struct Holder(pub(super) u64);

impl Holder {
    #[inline]
    pub(super) fn new(thread: Thread, id: usize) -> Self {
        Self(thread.0 + id as u64)
    }

    #[inline]
    fn thread(self) -> usize {
        (self.0 >> 32) as usize
    }

    /// The frame, unless the word is 0.
    #[inline]
    pub(super) fn frame(self) -> Option<usize> {
        (self.0 as u32 as usize).checked_sub(1)
    }
}

#[derive(Default)]
pub(super) struct Note(unmodelled::AtomicU64);

impl Note {
    #[inline]
    pub(super) fn erase(&self) {
        self.0.store(0, Relaxed);
    }
}

#[inline(never)]
fn first_free(row: &[Note]) -> Option<&Note> {
    row.iter().find(|note| note.0.load(Relaxed) == 0)
}

pub(super) struct Holders(Box<[CachePadded<[Note; CELLS]>]>);

impl Holders {
    pub(super) fn new(cpus: usize) -> Self {
        let rows = (2 * cpus).max(FEWEST_ROWS).next_power_of_two();
        Self((0..rows).map(|_| CachePadded::default()).collect())
    }

    #[inline]
    fn row(&self, holder: Holder) -> &[Note; CELLS] {
        // SAFETY: there is at least one row, and the mask gives at most the last.
        unsafe { self.0.get_unchecked(holder.thread() & (self.0.len() - 1)) }
    }

    #[inline]
    pub(super) fn note(&self, holder: Holder) -> Option<&Note> {
        let row = self.row(holder);
        let free = match row[0].0.load(Relaxed) {
            0 => &row[0],
            _ => first_free(row)?,
        };
        free.0.store(holder.0, Relaxed);
        Some(free)
    }

    pub(super) fn contains(&self, holder: Holder) -> bool {
        (self.row(holder).iter()).any(|note| note.0.load(Relaxed) == holder.0)
    }
}
