//! A reading of the clock that stays usable.
//!
//! # Invariants
//! - Marked position: a view's hold shows a position in its generation, no later than its reading.
//! - Read after marking: the reading is made after that mark and the reader's fence, while the
//!   generation is still current. So a scan either sees the mark, or began from a reading that is
//!   no later than this one.
//!
//! Progress: lock-free; it tries again only if the generation is replaced meanwhile.
//! Models: `txn_horizon`.

use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use nearside_sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use super::generation::{Clock, Generation, Outcome};
use super::state::HasRunning;
use crate::holds::{Handle, Hold, Mark};

pub(crate) struct View<T: HasRunning> {
    /// Clones have bitwise copies, and the last of them drops it.
    hold: ManuallyDrop<Hold<T>>,
    generation: NonNull<Generation>,
    clock: Clock,
    /// How many views share the hold, or null until the first clone. A mark that moved to another
    /// hazard slot could slip past a scan.
    sharers: AtomicPtr<AtomicUsize>,
}

// SAFETY: the pointers stand for references to `Sync` types.
unsafe impl<T: HasRunning> Send for View<T> {}
// SAFETY: as above.
unsafe impl<T: HasRunning> Sync for View<T> {}

impl<T: HasRunning> View<T> {
    #[inline(always)]
    pub(crate) fn take(handle: &Handle<'_, T>) -> Self {
        let running = handle.get().running();
        let mut shown = running.current_ptr();
        // With no destructor to run on unwinding, the hold can stay in registers.
        let mut hold = ManuallyDrop::new(handle.hold_showing(Mark::of(shown)));
        loop {
            let current = running.current_ptr();
            if current == shown {
                // SAFETY: it was still current after we had shown its address, and from then on we
                // show one of its positions. No scan frees it meanwhile.
                let generation = unsafe { &*current };
                hold.show(Mark::at(generation.position(generation.clock())));
                let clock = generation.clock();
                if !clock.is_closed() || running.current_ptr() == current {
                    return Self {
                        hold,
                        generation: generation.into(),
                        clock,
                        sharers: AtomicPtr::new(ptr::null_mut()),
                    };
                }
            }
            shown = running.current_ptr();
            hold.show(Mark::of(shown));
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> &T {
        self.hold.handle().get()
    }

    #[inline]
    fn generation(&self) -> &Generation {
        // SAFETY: the hold keeps the running set, and every scan that finds this generation
        // replaced sees our mark, so it does not free it.
        unsafe { self.generation.as_ref() }
    }

    /// The lowest id that had not ended.
    pub(crate) fn first_open(&self) -> u64 {
        let generation = self.generation();
        generation.first_open(generation.position(self.clock), 0)
    }

    #[inline]
    pub(crate) fn outcome(&self, id: u64) -> Outcome {
        self.generation().outcome(id, self.clock)
    }

    fn sharers(&self) -> *mut AtomicUsize {
        // ORDERING: Acquire pairs with the Release below: the count is initialised.
        let existing = self.sharers.load(Ordering::Acquire);
        if !existing.is_null() {
            return existing;
        }
        let ours = Box::into_raw(Box::new(AtomicUsize::new(1)));
        // ORDERING: Release pairs with the Acquire above, and with a loser's here.
        match (self.sharers).compare_exchange(existing, ours, Ordering::Release, Ordering::Acquire)
        {
            Ok(_) => ours,
            Err(theirs) => {
                // SAFETY: it was boxed above and never shared.
                drop(unsafe { Box::from_raw(ours) });
                theirs
            }
        }
    }
}

impl<T: HasRunning> Clone for View<T> {
    fn clone(&self) -> Self {
        let sharers = self.sharers();
        // SAFETY: the count includes `self`, so it has not been freed.
        if unsafe { &*sharers }.fetch_add(1, Ordering::Relaxed) > usize::MAX / 2 {
            // Only forgetting clones gets here, and wrapping would drop the hold twice.
            std::process::abort();
        }
        Self {
            // SAFETY: no view changes its hold, and only the last sharer drops it.
            hold: unsafe { ptr::read(&self.hold) },
            generation: self.generation,
            clock: self.clock,
            sharers: AtomicPtr::new(sharers),
        }
    }
}

impl<T: HasRunning> Drop for View<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if cfg!(loom) && std::thread::panicking() {
            return;
        }
        #[cfg(not(any(loom, nearside_lines)))]
        let sharers = *self.sharers.get_mut();
        #[cfg(any(loom, nearside_lines))]
        let sharers = self.sharers.load(Ordering::Relaxed);
        // SAFETY: the count includes us, and we use it no more.
        if sharers.is_null() || unsafe { was_last(sharers) } {
            // SAFETY: no other view has a copy of it.
            unsafe { ManuallyDrop::drop(&mut self.hold) };
        }
    }
}

/// # Safety
/// `sharers` is a boxed count that includes the caller, who gives up its share.
#[cold]
unsafe fn was_last(sharers: *mut AtomicUsize) -> bool {
    // ORDERING: Release pairs with the Acquire of the last sharer: our reads of the generation come
    // before it withdraws the mark.
    // SAFETY: the caller's promise.
    let was_last = unsafe { &*sharers }.fetch_sub(1, Ordering::AcqRel) == 1;
    if was_last {
        // SAFETY: nobody else has it.
        drop(unsafe { Box::from_raw(sharers) });
    }
    was_last
}
