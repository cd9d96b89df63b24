//! A reading of the clock that stays usable.
//!
//! # Invariants
//! - V1: a view's slot shows a position in its generation, no later than its reading.
//! - V2: the reading is made after the slot is filled and the light fence has run, while the
//!   generation is still current. So a scan either sees the slot, or began from a reading that is
//!   no later than this one.
//!
//! Progress: lock-free; it tries again only if the generation is replaced meanwhile.
//! Models: `txn_horizon`.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use nearside_rcu::pin;

use super::generation::{Clock, Generation};
use super::{HasRunning, Outcome};
use crate::holds::{Handle, Hold};

pub(crate) struct View<T: HasRunning> {
    hold: Hold<T>,
    generation: NonNull<Generation>,
    clock: Clock,
}

// SAFETY: the pointer stands for a `&Generation`, which is `Sync`.
unsafe impl<T: HasRunning> Send for View<T> {}
// SAFETY: as above.
unsafe impl<T: HasRunning> Sync for View<T> {}

impl<T: HasRunning> View<T> {
    #[inline(always)]
    pub(crate) fn take(handle: &Handle<'_, T>) -> Self {
        let running = handle.get().running();
        loop {
            let guard = pin();
            let generation = running.current(&guard);
            // With no destructor to run on unwinding, the hold can stay in registers.
            let hold = ManuallyDrop::new(
                handle.hold_marked(&guard, generation.position(generation.clock())),
            );
            let clock = generation.clock();
            let is_current = !clock.is_closed() || std::ptr::eq(running.current_ptr(), generation);
            let generation = NonNull::from(generation);
            drop(guard);
            let hold = ManuallyDrop::into_inner(hold);
            if is_current {
                return Self {
                    hold,
                    generation,
                    clock,
                };
            }
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> &T {
        self.hold.handle().get()
    }

    pub(crate) fn first_open(&self) -> u64 {
        // SAFETY: as in `outcome`.
        let generation = unsafe { self.generation.as_ref() };
        generation.first_open(generation.position(self.clock), 0)
    }

    #[inline(always)]
    pub(crate) fn outcome(&self, id: u64) -> Outcome {
        // SAFETY: the hold keeps the running set, and every scan that finds this generation
        // replaced sees our slot (V2), so it is not retired (H2).
        unsafe { self.generation.as_ref() }.outcome(id, self.clock)
    }
}
