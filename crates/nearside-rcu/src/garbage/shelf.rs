//! Garbage that nobody has in hand: a stack that is pushed by node and only ever taken whole,
//! so it has no ABA problem.
//!
//! Progress: lock-free. Model: `flush_races_another_reclaimer`.

use std::ptr;

use nearside_sync::atomic::{AtomicPtr, Ordering};

use super::Garbage;

struct Node {
    garbage: Garbage,
    next: *mut Node,
}

pub(crate) struct Shelf {
    top: AtomicPtr<Node>,
}

impl Shelf {
    pub(crate) fn new() -> Self {
        Self {
            top: AtomicPtr::new(ptr::null_mut()),
        }
    }

    pub(crate) fn put(&self, garbage: Garbage) {
        if garbage.is_empty() {
            return;
        }
        let mut next = self.top.load(Ordering::Relaxed);
        let node = Box::into_raw(Box::new(Node { garbage, next }));
        // ORDERING: Release pairs with the swap in `take`, which then sees the node.
        while let Err(top) =
            self.top
                .compare_exchange(next, node, Ordering::Release, Ordering::Relaxed)
        {
            next = top;
            // SAFETY: the node is not shared yet.
            unsafe { (*node).next = next };
        }
    }

    /// Moves everything into `garbage`.
    pub(crate) fn take(&self, garbage: &mut Garbage) {
        if self.top.load(Ordering::Relaxed).is_null() {
            return;
        }
        // ORDERING: Acquire pairs with the Release in `put`.
        let mut next = self.top.swap(ptr::null_mut(), Ordering::Acquire);
        while !next.is_null() {
            // SAFETY: `put` boxed each node, and the swap made the whole list ours.
            let node = unsafe { Box::from_raw(next) };
            next = node.next;
            garbage.absorb(node.garbage);
        }
    }
}
