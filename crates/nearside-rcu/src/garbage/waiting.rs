//! Garbage that a scan has found held, in a lock-free stack that is only ever taken whole.
//!
//! Each batch *marks* one slot that holds it. Releasing a marked slot takes the slow path, which
//! revisits this list: the batch is dropped, or marks its next holder.
//!
//! Progress: lock-free. Models: `the_last_of_two_holders_drops_the_value`, `rcu_engine::views`.

use std::ptr::{self, NonNull};

use nearside_sync::Arc;
use nearside_sync::atomic::AtomicPtr;
use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use nearside_sync::unmodelled::AtomicUsize;

use super::bag::Stamp;
use super::pile::Pile;
use super::retired::Retired;
use crate::slot::Slot;

/// How a slot holds some garbage.
#[derive(Clone, Copy)]
pub(super) enum Shown {
    Value(u64),
    Table(u64),
    View { value: u64, id: u64 },
}

/// A slot, and what it showed when it was found holding some garbage.
#[derive(Clone, Copy)]
pub(super) struct Holder {
    slot: NonNull<Slot>,
    shown: Shown,
}

impl Holder {
    /// `slot` is a thread record's, or an overflow slot of the store that will keep this.
    pub(super) fn new(slot: &Slot, shown: Shown) -> Self {
        let slot = NonNull::from(slot);
        Self { slot, shown }
    }

    fn slot(&self) -> &Slot {
        // SAFETY: records are never freed, and a store empties its list before it frees its slots.
        unsafe { self.slot.as_ref() }
    }

    pub(super) fn is_view(&self) -> bool {
        matches!(self.shown, Shown::View { .. })
    }

    pub(super) fn still_holds(&self) -> bool {
        let slot = self.slot();
        match self.shown {
            Shown::Value(key) => slot.value() == key,
            Shown::Table(address) => !slot.is_empty() && slot.table() == address,
            Shown::View { value, id } => slot.value() == value && slot.table() == id,
        }
    }
}

/// A mark on a holder's slot, which goes when this is dropped.
pub(super) struct Mark {
    pub(super) holder: Holder,
    is_counted: bool,
    /// A writer's fence has followed the marking: the holder will see it, or be seen to have left.
    pub(super) is_fenced: bool,
}

impl Mark {
    pub(super) fn new(holder: Holder) -> Self {
        Self {
            holder,
            is_counted: holder.slot().mark(),
            is_fenced: false,
        }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        if self.is_counted && !crate::lasting::is_failed_model() {
            self.holder.slot().unmark();
        }
    }
}

/// Garbage that a writer's fence has followed since it was unlinked.
#[cfg_attr(loom, derive(Default))]
pub struct Batch {
    pub(super) pieces: Vec<Retired>,
    pub(super) stamp: Stamp,
    /// None if it waits for a process-wide guard, or has not been scanned for.
    pub(super) mark: Option<Mark>,
    /// The guards that it waits for have been told so.
    pub(super) has_told_guards: bool,
}

/// What the list has, or a collector has taken from it.
#[derive(Default)]
pub struct Listed {
    pub batches: Vec<Batch>,
    pub piles: Vec<Arc<Pile>>,
}

impl Listed {
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty() && self.piles.is_empty()
    }

    /// Its pieces, and its batches and piles. A pile's pieces are counted apart, as they are dropped.
    pub(super) fn counts(&self) -> (usize, usize) {
        let pieces = self.batches.iter().map(|batch| batch.pieces.len()).sum();
        (pieces, self.batches.len() + self.piles.len())
    }
}

struct Node {
    listed: Listed,
    next: *mut Node,
}

#[derive(Default)]
pub struct Waiting {
    top: AtomicPtr<Node>,
    /// What is on the list, or has been taken off it and is not dropped yet.
    pieces: AtomicUsize,
    batches: AtomicUsize,
}

impl Waiting {
    pub(super) fn pieces(&self) -> usize {
        self.pieces.load(Relaxed)
    }

    #[inline]
    pub(super) fn batches(&self) -> usize {
        self.batches.load(Relaxed)
    }

    /// Counts pieces and batches that are on their way to the list, or to their drop.
    pub(super) fn count_in(&self, (pieces, batches): (usize, usize)) {
        self.pieces.fetch_add(pieces, Relaxed);
        self.batches.fetch_add(batches, Relaxed);
    }

    pub(super) fn count_out(&self, (pieces, batches): (usize, usize)) {
        self.pieces.fetch_sub(pieces, Relaxed);
        self.batches.fetch_sub(batches, Relaxed);
    }

    pub fn put(&self, listed: Listed) {
        let mut next = self.top.load(Relaxed);
        let node = Box::into_raw(Box::new(Node { listed, next }));
        // ORDERING: Release pairs with the Acquire in `take`.
        while let Err(top) = self.top.compare_exchange(next, node, Release, Relaxed) {
            next = top;
            // SAFETY: it is not shared yet.
            unsafe { (*node).next = next };
        }
    }

    pub fn take(&self) -> Listed {
        let mut all = Listed::default();
        // ORDERING: Acquire pairs with the Release below: a flush that finds the list gone sees that
        // its taker is at work.
        if self.top.load(Acquire).is_null() {
            return all;
        }
        // ORDERING: Acquire pairs with the Release in `put`, and Release with the Acquire above.
        let mut next = self.top.swap(ptr::null_mut(), AcqRel);
        while !next.is_null() {
            // SAFETY: `put` boxed it, and the swap has made the whole stack ours.
            let mut node = unsafe { Box::from_raw(next) };
            if node.listed.batches.len() > all.batches.len() {
                std::mem::swap(&mut node.listed, &mut all);
            }
            all.batches.append(&mut node.listed.batches);
            all.piles.append(&mut node.listed.piles);
            next = node.next;
        }
        all
    }
}
