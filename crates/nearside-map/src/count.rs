//! The number of entries: one word while the map is small and quiet, then a stripe per thread.
//!
//! The count orders nothing, so it is exact only when no write is under way.
//!
//! Progress: wait-free. Model: `racing_inserts_of_different_keys_are_all_kept`.

use std::ptr;

use nearside_numa::Topology;
use nearside_rcu::{Guard, raw};
use nearside_sync::atomic::{AtomicIsize, AtomicPtr, Ordering};

/// A map of this many entries can spare the memory for stripes, which are faster.
const STRIPE_FROM: isize = 512;

#[derive(Default)]
#[repr(align(128))]
struct Stripe {
    /// Written only by the thread whose index is the stripe's, so with a plain store.
    own: AtomicIsize,
    /// For the threads whose indices are beyond the stripes.
    shared: AtomicIsize,
}

/// Its length is a power of two.
struct Stripes(Box<[Stripe]>);

pub(crate) struct Count {
    base: AtomicIsize,
    /// Null, or set once and freed with the count.
    stripes: AtomicPtr<Stripes>,
}

impl Count {
    pub(crate) fn new() -> Self {
        Self {
            base: AtomicIsize::new(0),
            stripes: AtomicPtr::new(ptr::null_mut()),
        }
    }

    #[inline(always)]
    fn stripes(&self) -> Option<&[Stripe]> {
        // ORDERING: Acquire pairs with the exchange in `add_to_base`.
        // SAFETY: see the field.
        unsafe { self.stripes.load(Ordering::Acquire).as_ref() }.map(|stripes| &*stripes.0)
    }

    #[inline(always)]
    pub(crate) fn add(&self, change: isize, guard: &Guard) {
        let Some(stripes) = self.stripes() else {
            return self.add_to_base(change);
        };
        let index = raw::index(guard);
        match stripes.get(index) {
            Some(Stripe { own, .. }) => {
                own.store(
                    own.load(Ordering::Relaxed).wrapping_add(change),
                    Ordering::Relaxed,
                );
            }
            None => {
                _ = stripes[index & (stripes.len() - 1)]
                    .shared
                    .fetch_add(change, Ordering::Relaxed)
            }
        }
    }

    fn add_to_base(&self, change: isize) {
        let seen = self.base.load(Ordering::Relaxed);
        let is_contended = self.base.fetch_add(change, Ordering::Relaxed) != seen;
        if is_contended || seen >= STRIPE_FROM {
            let stripes = (0..stripe_count()).map(|_| Stripe::default()).collect();
            let stripes = Box::into_raw(Box::new(Stripes(stripes)));
            let none = ptr::null_mut();
            // ORDERING: Release pairs with the Acquire in `stripes`.
            if self
                .stripes
                .compare_exchange(none, stripes, Ordering::Release, Ordering::Relaxed)
                .is_err()
            {
                // SAFETY: boxed above, and not published.
                drop(unsafe { Box::from_raw(stripes) });
            }
        }
    }

    pub(crate) fn get(&self) -> usize {
        let parts = self
            .stripes()
            .unwrap_or_default()
            .iter()
            .flat_map(|it| [&it.own, &it.shared]);
        let total = parts.chain([&self.base]).fold(0isize, |total, part| {
            total.wrapping_add(part.load(Ordering::Relaxed))
        });
        // A removal may be counted before the insertion that it undoes.
        total.max(0).cast_unsigned()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.stripes()
            .map_or(0, |stripes| size_of::<Stripes>() + size_of_val(stripes))
    }
}

fn stripe_count() -> usize {
    if cfg!(loom) {
        return 1;
    }
    (2 * cpus()).next_power_of_two().max(8)
}

/// The CPUs of the calling thread's topology.
pub(crate) fn cpus() -> usize {
    let nodes = Topology::current().nodes();
    nodes.iter().map(|node| node.cpus().len()).sum()
}

impl Drop for Count {
    fn drop(&mut self) {
        let stripes = self.stripes.load(Ordering::Relaxed);
        if !stripes.is_null() {
            // SAFETY: `add_to_base` boxed it, and nobody else is left.
            drop(unsafe { Box::from_raw(stripes) });
        }
    }
}
