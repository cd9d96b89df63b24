//! A thread's most recent garbage: filled with plain stores, and emptied by anyone.
//!
//! # Invariants
//! - Q1: only the record's owner pushes, and it empties the ring whenever `push` says so. So an
//!   entry is overwritten only after the owner has seen `head` pass it.
//!   It allocates nothing in between, because the global allocator may retire objects too.
//! - Q2: the entries from `head` to `tail` belong to whoever moves `head` over them.
//!
//! Progress: `push` is wait-free and `take` lock-free. Model: `flush_takes_a_busy_writers_garbage`.

use std::{array, mem, ptr};

use nearside_sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use super::{Destructor, Garbage, Retired};

const CAPACITY: usize = if cfg!(loom) { 2 } else { 64 };

struct Entry {
    object: AtomicPtr<()>,
    destructor: AtomicPtr<()>,
}

pub(crate) struct Ring {
    head: AtomicUsize,
    tail: AtomicUsize,
    entries: [Entry; CAPACITY],
}

impl Ring {
    pub(crate) fn new() -> Self {
        Self {
            head: AtomicUsize::new(0),
            tail: AtomicUsize::new(0),
            entries: array::from_fn(|_| Entry {
                object: AtomicPtr::new(ptr::null_mut()),
                destructor: AtomicPtr::new(ptr::null_mut()),
            }),
        }
    }

    /// How many objects have ever been pushed, wrapping.
    pub(crate) fn pushed(&self) -> usize {
        self.tail.load(Ordering::Relaxed)
    }

    /// Returns whether the ring must be emptied before the next push.
    ///
    /// # Safety
    /// The caller keeps Q1.
    #[inline(always)]
    pub(crate) unsafe fn push(&self, retired: Retired) -> bool {
        let tail = self.tail.load(Ordering::Relaxed);
        let entry = &self.entries[tail % CAPACITY];
        entry.object.store(retired.object, Ordering::Relaxed);
        entry
            .destructor
            .store(retired.destructor as *mut (), Ordering::Relaxed);
        let tail = tail.wrapping_add(1);
        // ORDERING: Release pairs with the Acquire of `tail` in `take`, which then sees the
        // entry and the unlinking of its object.
        self.tail.store(tail, Ordering::Release);
        tail.is_multiple_of(CAPACITY)
    }

    /// Moves everything into `garbage`.
    pub(crate) fn take(&self, garbage: &mut Garbage) {
        loop {
            // ORDERING: Acquire pairs with the exchange below. An owner that finds its ring
            // emptied may then overwrite it, and a flush sees that the taker is at work.
            let head = self.head.load(Ordering::Acquire);
            // ORDERING: Acquire pairs with the Release in `push`.
            let tail = self.tail.load(Ordering::Acquire);
            if head == tail {
                return;
            }
            // More than `CAPACITY` means that `head` has moved, and the exchange will fail.
            let count = tail.wrapping_sub(head).min(CAPACITY);
            let mut copies = [[ptr::null_mut(); 2]; CAPACITY];
            for (offset, copy) in copies[..count].iter_mut().enumerate() {
                let entry = &self.entries[head.wrapping_add(offset) % CAPACITY];
                *copy = [&entry.object, &entry.destructor].map(|it| it.load(Ordering::Relaxed));
            }
            // ORDERING: Release pairs with the Acquire of `head` above: our copying comes
            // before any overwriting (Q1). Later takers continue the release sequence.
            let claim =
                self.head
                    .compare_exchange(head, tail, Ordering::Release, Ordering::Relaxed);
            if claim.is_ok() {
                let retired = |&[object, destructor]: &[*mut (); 2]| Retired {
                    object,
                    // SAFETY: the entry is before `tail`, so it has been written, and only
                    // destructors are stored there.
                    destructor: unsafe { mem::transmute::<*mut (), Destructor>(destructor) },
                };
                return garbage.fresh.extend(copies[..count].iter().map(retired));
            }
        }
    }
}
