//! A first-in, first-out list that can also lose any one entry in O(1).
//!
//! Slots lie side by side, so moving an entry never writes to other entries, which readers may be
//! using. A removal leaves a gap, and the gaps are squeezed out once they are a quarter of the list.
//!
//! # Invariants
//! - NUMBERED: a listed entry's `position` is that of its slot.
//! - NO_LEADING_GAP: the first slot is never a gap.

use std::collections::VecDeque;

use nearside_numa::raw::{prefetch, prefetch_to_write};
use nearside_sync::atomic::Ordering::Relaxed;

use crate::entry::Node;

/// Lists this short are not worth tidying.
const SHORT: usize = 8;

/// With the hash at hand, an entry's bucket can be fetched while the entry is still on its way.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot {
    node: Option<Node>,
    hash: u32,
}

#[derive(Default)]
pub(super) struct Queue {
    slots: VecDeque<Slot>,
    /// The position of the first slot.
    first: u32,
    len: u32,
}

impl Queue {
    /// The most that a list takes for each entry, with its gaps and its spare capacity.
    pub(super) const BYTES_PER_ENTRY: usize = 24;

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    /// The entry in the slot `index` from the front, with its hash.
    #[inline]
    pub(super) fn peek(&self, index: usize) -> Option<(Node, u32)> {
        let Slot { node, hash } = *self.slots.get(index)?;
        Some((node?, hash))
    }

    /// Starts to fetch the slots at both ends.
    #[inline]
    pub(super) fn prefetch(&self) {
        let (front, back) = self.slots.as_slices();
        prefetch(front.as_ptr());
        let last = if back.is_empty() { front } else { back };
        prefetch_to_write(last.as_ptr_range().end);
    }

    #[inline]
    pub(super) fn first(&self) -> Option<Node> {
        self.slots.front()?.node
    }

    #[inline(always)]
    pub(super) fn push(&mut self, node: Node) {
        let index = self.slots.len();
        if index == self.slots.capacity() {
            self.slots.reserve_exact(index / 8 + SHORT / 2);
        }
        (node.position).store(self.first.wrapping_add(index as u32), Relaxed);
        self.slots.push_back(Slot {
            node: Some(node),
            hash: node.hash,
        });
        self.len += 1;
    }

    /// Moves the first entry to the back.
    #[inline]
    pub(super) fn rotate(&mut self) {
        if let Some(node) = self.pop() {
            self.push(node);
        }
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Node> {
        let slot = self.slots.pop_front()?;
        self.first = self.first.wrapping_add(1);
        self.note_removal();
        slot.node
    }

    #[inline]
    fn slot_of(&mut self, node: Node) -> &mut Slot {
        let slot = &mut self.slots[node.position.load(Relaxed).wrapping_sub(self.first) as usize];
        assert!({ slot.node } == Some(node), "the entry is not in this list");
        slot
    }

    /// Gives `new`, which has the same hash, the slot of `old`.
    #[inline]
    pub(super) fn replace(&mut self, old: Node, new: Node) {
        self.slot_of(old).node = Some(new);
        new.position.store(old.position.load(Relaxed), Relaxed);
    }

    #[inline]
    pub(super) fn remove(&mut self, node: Node) {
        self.slot_of(node).node = None;
        self.note_removal();
    }

    #[inline(always)]
    fn note_removal(&mut self) {
        self.len -= 1;
        let len = self.len();
        while len < self.slots.len() && self.first().is_none() {
            self.slots.pop_front();
            self.first = self.first.wrapping_add(1);
        }
        if self.slots.capacity() > 2 * len + 2 * SHORT || 3 * self.slots.len() > 4 * len + 3 * SHORT
        {
            self.tidy();
        }
    }

    #[cold]
    fn tidy(&mut self) {
        let is_full = |slot: &Slot| { slot.node }.is_some();
        let unmoved = self.slots.iter().take_while(|slot| is_full(slot)).count();
        self.slots.retain(is_full);
        for (index, slot) in self.slots.iter().enumerate().skip(unmoved) {
            if let Some(node) = slot.node {
                (node.position).store(self.first.wrapping_add(index as u32), Relaxed);
            }
        }
        self.slots
            .shrink_to(self.len() + self.len() / 2 + SHORT / 2);
    }
}
