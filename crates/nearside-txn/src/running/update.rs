//! Asking the current generation, beginning and ending transactions in it, and replacing it.

use std::ptr;

use nearside_sync::atomic::Ordering;
use nearside_sync::spin_loop;

use super::generation::{Generation, Outcome};
use super::state::HasRunning;
use crate::holds::{Handle, Hold, Mark};

/// A generation that was current when the hold that this borrows had shown it.
struct Current<'a, T> {
    generation: &'a Generation,
    handle: Handle<'a, T>,
}

impl<T: HasRunning> Handle<'_, T> {
    /// Hands out an id, with a hold for its transaction. Before any id of a new range is handed
    /// out, `reserve` gets the end of that range.
    #[inline(always)]
    pub(crate) fn begin_with<E>(
        &self,
        reserve: impl Fn(u64) -> Result<(), E>,
    ) -> Result<(u64, Hold<T>), E> {
        let running = self.get().running();
        let shown = running.current_ptr();
        let mut hold = self.hold_showing(Mark::of(shown));
        let current = running.current_ptr();
        // SAFETY: it was still current after we had shown it, so no scan frees it.
        let id = (current == shown).then(|| unsafe { &*current }.take_id());
        let id = match id.flatten() {
            Some(id) => id,
            None => hold.begin_slowly(&reserve)?,
        };
        hold.show_nothing();
        Ok((id, hold))
    }

    /// What has become of `id` by now, or `None` if it has not been handed out.
    pub(crate) fn outcome(&self, id: u64) -> Option<Outcome> {
        let mut hold = self.hold();
        let generation = hold.current().generation;
        (id < generation.next_id()).then(|| generation.outcome(id, generation.clock()))
    }

    /// The horizon. While the id there has not ended, it takes no lock.
    pub(crate) fn horizon(&self) -> u64 {
        // ORDERING: Acquire pairs with the Release in `scan`.
        let known = (self.get().running().collector.horizon).load(Ordering::Acquire);
        let mut hold = self.hold();
        let current = hold.current().generation;
        let is_stuck = current.first_open(current.position(current.clock()), known) == known;
        drop(hold);
        if is_stuck {
            known
        } else {
            self.advance_horizon()
        }
    }

    /// The lowest id that has not been handed out.
    pub(crate) fn next_id(&self) -> u64 {
        self.hold().current().generation.next_id()
    }

    /// Orders the caller with every ending: either it will see the ending, or whoever ends the
    /// transaction sees what the caller has written.
    pub(crate) fn synchronise(&self) {
        self.hold().while_open(Generation::is_open);
    }
}

impl<T: HasRunning> Hold<T> {
    #[inline(always)]
    fn current(&mut self) -> Current<'_, T> {
        let mut shown = self.handle().get().running().current_ptr();
        loop {
            self.show(Mark::of(shown));
            let current = self.handle().get().running().current_ptr();
            if current == shown {
                return Current {
                    // SAFETY: it was still current after we had shown it, and the mark stays for as
                    // long as `self` is borrowed.
                    generation: unsafe { &*current },
                    handle: self.handle(),
                };
            }
            shown = current;
        }
    }

    #[cold]
    fn begin_slowly<E>(&mut self, reserve: impl Fn(u64) -> Result<(), E>) -> Result<u64, E> {
        loop {
            let generation = self.current().generation;
            if let Some(id) = generation.take_id() {
                return Ok(id);
            }
            let wanted = generation.next_ids();
            // This may do I/O, so the clock still runs.
            reserve(wanted.end)?;
            let current = self.current();
            if current.generation.next_ids() == wanted
                && current.generation.next_id() == wanted.start
            {
                match current.generation.close() {
                    true => current.replace(),
                    false => current.await_successor(),
                }
            }
        }
    }

    /// Says that `id` is about to end, so that its slot arrives while the log is updated.
    #[inline]
    pub(crate) fn prefetch(&mut self, id: u64) {
        self.current().generation.prefetch(id);
    }

    /// Ends `id`, and the subtransactions that are linked to it.
    #[inline]
    pub(crate) fn end(&mut self, id: u64, committed: bool) {
        self.while_open(|generation| generation.end(id, committed));
    }

    /// Makes `child` end with `root`.
    pub(crate) fn link(&mut self, child: u64, root: u64) {
        self.while_open(|generation| generation.link(child, root));
    }

    /// Repeats `step` until it finds its generation open.
    #[inline(always)]
    fn while_open(&mut self, step: impl Fn(&Generation) -> bool) {
        loop {
            let current = self.current();
            if step(current.generation) {
                return self.show_nothing();
            }
            current.await_successor();
        }
    }
}

impl<T: HasRunning> Current<'_, T> {
    /// Gives the thread that closed the generation a few times as long as it should need.
    #[cold]
    fn await_successor(self) {
        let patience = if cfg!(loom) {
            0
        } else {
            self.generation.bytes() / 8
        };
        for _ in 0..patience {
            if !ptr::eq(self.handle.get().running().current_ptr(), self.generation) {
                return;
            }
            spin_loop();
        }
        self.replace();
    }

    /// Makes sure that the generation, which is closed, is no longer current.
    fn replace(self) {
        let running = self.handle.get().running();
        let old = running.current_ptr();
        if !ptr::eq(old, self.generation) {
            return;
        }
        let new = Box::into_raw(Box::new(self.generation.successor(old)));
        // ORDERING: Release pairs with the Acquire in `current_ptr`, through which the loser too
        // reaches the new generation. Having seen that pointer, it cannot load `old` again.
        match (running.current).compare_exchange(old, new, Ordering::Release, Ordering::Relaxed) {
            Ok(_) => self.handle.count_replaced(self.generation.bytes()),
            // SAFETY: it was boxed above and never shared.
            Err(_) => drop(unsafe { Box::from_raw(new) }),
        }
    }
}
