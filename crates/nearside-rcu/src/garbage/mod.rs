//! Retired objects, from the moment they are unlinked until they are dropped.
//!
//! An object goes into its thread's [`Ring`], from there in batches onto the thread's [`Shelf`],
//! and from either into the private [`Garbage`] of whoever is reclaiming. Any thread may empty
//! any ring or shelf, so nothing is stranded on a thread that is idle or gone.

mod ring;
mod shelf;

use std::collections::HashSet;
use std::mem;

use crate::contain::contain;
pub(crate) use ring::Ring;
pub(crate) use shelf::Shelf;

/// A function that drops and frees the object behind a pointer.
pub(crate) type Destructor = unsafe fn(*mut ());

/// An unlinked object. Calling the destructor once, on any thread, is sound as soon as no reader
/// can reach the object.
pub(crate) struct Retired {
    pub(crate) object: *mut (),
    pub(crate) destructor: Destructor,
}

/// Runs the destructors. One that panics stops neither the others nor the caller, who has
/// nothing to do with it.
///
/// # Safety
/// No reader can reach any of the objects.
pub(crate) unsafe fn destroy(objects: Vec<Retired>) {
    let mut rest = objects.into_iter();
    let mut run = || {
        for retired in &mut rest {
            // SAFETY: the caller's promise; `rest` yields each object once, even after a panic.
            unsafe { (retired.destructor)(retired.object) };
        }
    };
    while !contain(&mut run) {}
}

/// Objects that are free to go once the grace period of `stamp` has ended.
struct Generation {
    stamp: u64,
    objects: Vec<Retired>,
}

/// Behind a stalled guard, newer generations are merged so that a pass stays cheap.
const MAX_GENERATIONS: usize = 4;

/// Retired objects that one thread has in hand.
#[derive(Default)]
pub(crate) struct Garbage {
    /// Not stamped yet.
    fresh: Vec<Retired>,
    stamped: Vec<Generation>,
}

/// Moves the shorter list into the longer, which keeps repeated merging linear.
fn merge(into: &mut Vec<Retired>, mut other: Vec<Retired>) {
    if other.len() > into.len() {
        mem::swap(into, &mut other);
    }
    into.append(&mut other);
}

impl Garbage {
    pub(crate) fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.stamped.is_empty()
    }

    fn absorb(&mut self, mut other: Self) {
        merge(&mut self.fresh, other.fresh);
        self.stamped.append(&mut other.stamped);
    }

    /// The latest stamp, or 0.
    pub(crate) fn latest(&self) -> u64 {
        self.stamped.iter().map(|it| it.stamp).max().unwrap_or(0)
    }

    /// Gives `stamp`, which was taken after they were gathered, to the objects that have none.
    pub(crate) fn stamp(&mut self, stamp: u64) {
        let fresh = mem::take(&mut self.fresh);
        self.add(stamp, fresh);
    }

    fn add(&mut self, stamp: u64, objects: Vec<Retired>) {
        if !objects.is_empty() {
            self.stamped.push(Generation { stamp, objects });
        }
    }

    /// Removes the objects whose stamp is at most `ended`, except those whose address is in the
    /// sorted list that `hazards` returns. It is called only if there are such objects.
    pub(crate) fn take_ready(
        &mut self,
        ended: u64,
        hazards: impl FnOnce() -> Vec<usize>,
    ) -> Vec<Retired> {
        let mut ready = Vec::new();
        for generation in self.stamped.extract_if(.., |it| it.stamp <= ended) {
            merge(&mut ready, generation.objects);
        }
        self.compact();
        if !ready.is_empty() {
            let hazards = hazards();
            if !hazards.is_empty() {
                let is_held = |it: &mut Retired| hazards.binary_search(&it.object.addr()).is_ok();
                let mut held = Vec::from_iter(ready.extract_if(.., is_held));
                // An `Arc` that is stored again and again is retired once for each count, and one
                // count is enough to keep it.
                let mut seen = HashSet::new();
                ready.extend(
                    held.extract_if(.., |it| !seen.insert((it.object, it.destructor as usize))),
                );
                // Their period has ended, so no new `Ref` can find them.
                self.add(0, held);
            }
        }
        ready
    }

    fn compact(&mut self) {
        if self.stamped.len() > MAX_GENERATIONS {
            let latest = self.latest();
            self.stamped.sort_unstable_by_key(|it| it.stamp);
            let mut objects = Vec::new();
            for generation in self.stamped.drain(MAX_GENERATIONS - 1..) {
                merge(&mut objects, generation.objects);
            }
            self.add(latest, objects);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn stamped(stamps: impl IntoIterator<Item = u64>) -> Garbage {
        let mut garbage = Garbage::default();
        for stamp in stamps {
            let object = std::ptr::without_provenance_mut(stamp as usize);
            garbage.fresh.push(Retired {
                object,
                destructor: |_| {},
            });
            garbage.stamp(stamp);
        }
        garbage
    }

    fn take(garbage: &mut Garbage, ended: u64, hazards: &[usize]) -> Vec<usize> {
        let ready = garbage.take_ready(ended, || hazards.to_vec());
        let mut addresses: Vec<_> = ready.iter().map(|it| it.object.addr()).collect();
        addresses.sort_unstable();
        addresses
    }

    #[test]
    fn merging_generations_only_ever_delays_them() {
        let mut garbage = stamped([9, 2, 7, 1, 8, 3]);
        assert!(take(&mut garbage, 0, &[]).is_empty());
        assert_eq!(garbage.stamped.len(), MAX_GENERATIONS);
        assert_eq!(take(&mut garbage, 8, &[]), [1, 2, 3]);
        assert_eq!(take(&mut garbage, 9, &[]), [7, 8, 9]);
        assert!(garbage.is_empty());
    }

    #[test]
    fn a_held_object_needs_no_second_period() {
        let mut garbage = stamped([1, 2, 3]);
        assert_eq!(take(&mut garbage, 3, &[2]), [1, 3]);
        assert_eq!(take(&mut garbage, 0, &[]), [2]);
    }
}
