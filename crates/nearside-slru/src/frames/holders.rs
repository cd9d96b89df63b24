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

/// A thread and a frame, in a word that is never 0.
#[derive(Clone, Copy)]
pub(super) struct Holder(pub(super) u64);

impl Holder {
    /// Thread 0 stands for none.
    #[inline]
    pub(super) fn new(thread: u32, id: usize) -> Self {
        Self(u64::from(thread) << 32 | (id as u64 + 1))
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

pub(super) struct Holders(Box<[CachePadded<[Note; CELLS]>]>);

impl Holders {
    pub(super) fn new(cpus: usize) -> Self {
        let rows = (2 * cpus).max(FEWEST_ROWS).next_power_of_two();
        Self((0..rows).map(|_| CachePadded::default()).collect())
    }

    #[inline]
    fn row(&self, holder: Holder) -> &[Note; CELLS] {
        &self.0[holder.thread() & (self.0.len() - 1)]
    }

    #[inline]
    pub(super) fn note(&self, holder: Holder) -> Option<&Note> {
        let free = self.row(holder).iter().find(|it| it.0.load(Relaxed) == 0)?;
        free.0.store(holder.0, Relaxed);
        Some(free)
    }

    pub(super) fn contains(&self, holder: Holder) -> bool {
        (self.row(holder).iter()).any(|note| note.0.load(Relaxed) == holder.0)
    }
}
