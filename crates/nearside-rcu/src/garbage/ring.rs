//! A queue of garbage with one producer and any number of consumers, which grows as a work-stealing
//! deque does (Chase and Lev, 2005).
//!
//! Garbage stays in the ring until it is about to be dropped. So a collector that stalls holds back
//! only the few pieces that it has claimed, and another takes the rest.
//!
//! # Invariants
//! - Positions only grow: `head` and `tail` never wrap, so a claim that succeeds has read cells that
//!   nobody has overwritten.
//! - Old buffers wait: a buffer that has been replaced is freed only when no consumer is at work.
//!
//! Progress: pushing is wait-free, given the allocator, and claiming is lock-free.
//! Models: `rcu_parts`, `a_ring_grows_while_it_is_drained`, `two_sweeps_share_a_ring`.

use std::mem::{self, MaybeUninit};
use std::ptr;

use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use super::retired::{Destructor, Retired};

const FEWEST_CELLS: usize = if cfg!(loom) { 1 } else { 8 };
/// The most pieces in one claim.
pub(super) const LARGEST_CLAIM: usize = 32;

struct Buffer {
    /// An object and its destructor. Their number is a power of two.
    cells: Box<[[AtomicPtr<()>; 2]]>,
    /// The buffer that this one replaced, if that is not freed yet. Only the producer follows it.
    older: std::cell::Cell<*mut Buffer>,
}

impl Buffer {
    #[inline]
    fn cell(&self, position: u64) -> &[AtomicPtr<()>; 2] {
        &self.cells[position as usize & (self.cells.len() - 1)]
    }

    #[inline]
    fn read(&self, position: u64) -> [*mut (); 2] {
        self.cell(position)
            .each_ref()
            .map(|word| word.load(Relaxed))
    }

    #[inline]
    fn write(&self, position: u64, words: [*mut (); 2]) {
        let cell = self.cell(position);
        cell[0].store(words[0], Relaxed);
        cell[1].store(words[1], Relaxed);
    }
}

/// Lets loom report a read that is not ordered before the freeing.
#[cfg(loom)]
impl Drop for Buffer {
    fn drop(&mut self) {
        if !crate::lasting::is_failed_model() {
            (self.cells.iter_mut().flatten()).for_each(|word| word.with_mut(|_| ()));
        }
    }
}

/// # Safety
/// `buffer` is null or came from `Box::into_raw`, and nobody uses it or those that it replaced.
unsafe fn free(mut buffer: *mut Buffer) {
    while !buffer.is_null() {
        // SAFETY: the caller's promise.
        buffer = unsafe { Box::from_raw(buffer) }.older.get();
    }
}

#[derive(Default)]
pub struct Ring {
    head: AtomicU64,
    tail: AtomicU64,
    buffer: AtomicPtr<Buffer>,
    consumers: AtomicUsize,
}

impl Ring {
    /// The position after the newest piece.
    #[inline]
    pub fn end(&self) -> u64 {
        // ORDERING: Acquire pairs with the Release in `push`: we see the cells, and that their
        // objects are unlinked.
        self.tail.load(Acquire)
    }

    #[inline]
    fn start(&self) -> u64 {
        // ORDERING: Acquire pairs with the Release in `drain`. The producer then overwrites only
        // cells that have been read, and a flush sees that the consumer is at work.
        self.head.load(Acquire)
    }

    #[inline]
    pub(super) fn len_before(&self, end: u64) -> usize {
        end.saturating_sub(self.start()) as usize
    }

    pub fn len(&self) -> usize {
        self.len_before(self.end())
    }

    /// # Safety
    /// The caller is the only producer.
    #[inline]
    pub unsafe fn push(&self, retired: Retired) {
        loop {
            let tail = self.tail.load(Relaxed);
            // SAFETY: only the producer frees a buffer.
            match unsafe { self.buffer.load(Relaxed).as_ref() } {
                Some(buffer) if self.len_before(tail) < buffer.cells.len() => {
                    buffer.write(tail, [retired.object, retired.destructor as *mut ()]);
                    // ORDERING: Release pairs with the Acquire in `end`.
                    return self.tail.store(tail + 1, Release);
                }
                // SAFETY: the caller's promise.
                _ => unsafe { self.resize(2 * self.len()) },
            }
        }
    }

    /// Gives back the memory that a burst of garbage took, keeping room for `wanted` pieces.
    ///
    /// # Safety
    /// The caller is the only producer.
    pub(super) unsafe fn shrink(&self, wanted: usize) {
        // SAFETY: only the producer frees a buffer.
        let buffer = unsafe { self.buffer.load(Relaxed).as_ref() };
        let wanted = wanted.max(self.len()).max(FEWEST_CELLS);
        if buffer.is_some_and(|buffer| buffer.cells.len() / 8 > wanted) {
            // SAFETY: the caller's promise.
            unsafe { self.resize(wanted) };
        }
    }

    /// # Safety
    /// The caller is the only producer.
    #[cold]
    unsafe fn resize(&self, cells: usize) {
        let cells = cells.max(FEWEST_CELLS).next_power_of_two();
        let new = Box::new(Buffer {
            cells: (0..cells).map(|_| Default::default()).collect(),
            older: ptr::null_mut::<Buffer>().into(),
        });
        // The global allocator may have used the ring, so it is read only now.
        let (positions, old) = (self.start()..self.end(), self.buffer.load(Relaxed));
        if positions.end - positions.start > cells as u64 {
            return;
        }
        // SAFETY: only the producer frees a buffer, and a ring with pieces has one.
        positions.for_each(|at| new.write(at, unsafe { &*old }.read(at)));
        new.older.set(old);
        let new = Box::into_raw(new);
        // ORDERING: Release pairs with the Acquire in `drain`.
        self.buffer.store(new, Release);
        // ORDERING: Acquire pairs with a consumer's decrement, and Release with its increment: it has
        // finished with the old buffers, or will load the new one.
        if self.consumers.fetch_add(0, AcqRel) == 0 {
            // SAFETY: we have just made `new`, and no consumer has an older one.
            unsafe { free((*new).older.replace(ptr::null_mut())) };
        }
    }

    /// Claims the pieces before `end`, which came from [`end`](Self::end), `at_once` at a time, and
    /// hands each to `take`. That may use the ring, and must not unwind.
    #[inline]
    pub fn drain(&self, end: u64, at_once: usize, mut take: impl FnMut(Retired)) {
        if self.len_before(end) == 0 {
            return;
        }
        // ORDERING: Acquire pairs with the Release in `resize`.
        self.consumers.fetch_add(1, Acquire);
        let mut claimed = [MaybeUninit::uninit(); LARGEST_CLAIM];
        let mut start = self.start();
        while start < end {
            // ORDERING: Acquire pairs with the Release in `resize`.
            // SAFETY: a ring that has had a piece has a buffer, and we count as a consumer.
            let buffer = unsafe { &*self.buffer.load(Acquire) };
            let stop = end.min(start + at_once.clamp(1, LARGEST_CLAIM) as u64);
            let claimed = &mut claimed[..(stop - start) as usize];
            for (words, position) in claimed.iter_mut().zip(start..) {
                words.write(buffer.read(position));
            }
            // ORDERING: Release pairs with the Acquire in `start`.
            if (self.head.compare_exchange(start, stop, Release, Relaxed)).is_ok() {
                for words in claimed {
                    // SAFETY: it was written above.
                    let [object, destructor] = unsafe { words.assume_init() };
                    // SAFETY: the claim has succeeded, so these are the words of one `push`.
                    let destructor = unsafe { mem::transmute::<*mut (), Destructor>(destructor) };
                    take(Retired { object, destructor });
                }
            }
            start = self.start();
        }
        // ORDERING: Release pairs with the Acquire in `resize`.
        self.consumers.fetch_sub(1, Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: nobody else has the ring.
        unsafe { free(self.buffer.load(Relaxed)) };
    }
}
