//! The smallest container that uses all of the reclamation engine.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use nearside_rcu::Ref;
use nearside_rcu::raw::{Domain, View};
use nearside_sync::atomic::AtomicPtr;
use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// A fixed number of places, each of which may have a value.
#[derive(Debug)]
pub struct Cells<T> {
    /// The container's share of the engine.
    pub domain: Domain,
    cells: Box<[AtomicPtr<Entry<T>>]>,
    owns: PhantomData<std::sync::Arc<T>>,
}

/// Never of size zero, and aligned as the engine asks.
#[derive(Debug)]
struct Entry<T>(T, #[expect(dead_code, reason = "it only takes room")] u32);

unsafe fn free<T>(entry: *mut ()) {
    // SAFETY: `exchange` boxed it, and it is retired once.
    drop(unsafe { Box::from_raw(entry.cast::<Entry<T>>()) });
}

impl<T: Send + Sync + 'static> Cells<T> {
    /// Makes `len` empty places.
    pub fn new(len: usize) -> Self {
        Self {
            domain: Domain::for_values::<T>(),
            cells: (0..len).map(|_| AtomicPtr::default()).collect(),
            owns: PhantomData,
        }
    }

    fn exchange(&self, index: usize, value: Option<T>) -> Option<NonNull<Entry<T>>> {
        let new = value.map_or(ptr::null_mut(), |value| {
            Box::into_raw(Box::new(Entry(value, 0)))
        });
        let old = NonNull::new(self.cells[index].swap(new, AcqRel));
        let change = isize::from(!new.is_null()) - isize::from(old.is_some());
        if change != 0 {
            self.domain.add_len(change);
        }
        old
    }

    /// Fills or empties a place, and retires what it had.
    pub fn set(&self, index: usize, value: Option<T>) {
        if let Some(old) = self.exchange(index, value) {
            // SAFETY: we have unlinked it.
            unsafe { self.domain.retire(old.cast(), free::<T>, 1) };
        }
    }

    /// Like [`set`](Self::set), and returns what the place had.
    pub fn swap(&self, index: usize, value: Option<T>) -> Option<Ref<'_, T>> {
        // SAFETY: we have unlinked it.
        let hold = |old| unsafe { self.domain.hold_and_retire(old, free::<T>) };
        Some(Ref::map(
            hold(self.exchange(index, value)?),
            |entry: &Entry<T>| &entry.0,
        ))
    }

    /// Reads a place through a hazard pointer.
    pub fn get(&self, index: usize) -> Option<Ref<'_, T>> {
        let mut hazard = self.domain.hazard();
        let mut seen = self.cells[index].load(Relaxed);
        loop {
            hazard.protect(NonNull::new(seen)?.as_ptr());
            let current = self.cells[index].load(Acquire);
            if current == seen {
                // SAFETY: it is protected and validated.
                let entry = unsafe { hazard.into_ref(NonNull::new(current)?) };
                return Some(Ref::map(entry, |entry| &entry.0));
            }
            seen = current;
        }
    }

    fn find(&self, index: usize, view: &View<'_>) -> Option<NonNull<Entry<T>>> {
        assert!(ptr::eq(view.domain(), &self.domain));
        NonNull::new(self.cells[index].load(Acquire))
    }

    /// Reads a place under a view of this container.
    pub fn get_in<'v>(&'v self, index: usize, view: &'v View<'_>) -> Option<&'v T> {
        // SAFETY: the view keeps it.
        Some(&unsafe { self.find(index, view)?.as_ref() }.0)
    }

    /// Reads a place under a view of this container, and keeps the value beyond it.
    pub fn hold_in(&self, index: usize, view: &View<'_>) -> Option<Ref<'_, T>> {
        // SAFETY: it was found under the view.
        let entry = unsafe { self.domain.hold(self.find(index, view)?) };
        Some(Ref::map(entry, |entry| &entry.0))
    }
}

impl<T> Drop for Cells<T> {
    fn drop(&mut self) {
        let entries = self.cells.iter().map(|cell| cell.load(Relaxed));
        // SAFETY: no reader is left.
        (entries.filter(|entry| !entry.is_null()))
            .for_each(|entry| unsafe { free::<T>(entry.cast()) });
    }
}
