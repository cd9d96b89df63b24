//! A first-in, first-out list that can also lose any one entry in O(1).
//!
//! # Invariants
//! - Q3: the first slot is never a gap.

use std::collections::VecDeque;

use super::slot::{self, POSITION, Slot};
use crate::entry::Entry;

pub(super) struct Queue<K, V, const TAG: u32> {
    slots: VecDeque<Slot<K, V>>,
    /// The position of the first slot.
    first: u32,
    len: u32,
}

impl<K, V, const TAG: u32> Queue<K, V, TAG> {
    pub(super) fn new() -> Self {
        Self {
            slots: VecDeque::new(),
            first: 0,
            len: 0,
        }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = &Slot<K, V>> {
        self.slots.iter()
    }

    #[inline(always)]
    pub(super) fn first(&self) -> Option<&Slot<K, V>> {
        self.slots.front()
    }

    #[inline(always)]
    fn place_at(&self, index: usize) -> u32 {
        slot::place(TAG, self.first.wrapping_add(index as u32))
    }

    #[inline(always)]
    pub(super) fn push(&mut self, slot: Slot<K, V>) {
        if self.slots.len() == self.slots.capacity() {
            self.slots.reserve_exact(slot::growth(self.slots.len()));
        }
        slot.set_place(self.place_at(self.slots.len()));
        self.slots.push_back(slot);
        self.len += 1;
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Slot<K, V>> {
        let slot = self.slots.pop_front()?;
        self.first = self.first.wrapping_add(1);
        self.note_removal();
        Some(slot)
    }

    pub(super) fn slot_of(&mut self, entry: &Entry<K, V>) -> &mut Slot<K, V> {
        let index = entry.place().wrapping_sub(self.first) & POSITION;
        let slot = &mut self.slots[index as usize];
        assert!(slot.holds(entry), "the entry is not in this list");
        slot
    }

    pub(super) fn remove(&mut self, entry: &Entry<K, V>) {
        *self.slot_of(entry) = Slot::gap(0);
        self.note_removal();
    }

    #[inline(always)]
    fn note_removal(&mut self) {
        self.len -= 1;
        while self.len() < self.slots.len() && self.slots[0].is_gap() {
            self.slots.pop_front();
            self.first = self.first.wrapping_add(1);
        }
        if slot::is_untidy(self.len(), self.slots.len(), self.slots.capacity()) {
            self.tidy();
        }
    }

    #[cold]
    fn tidy(&mut self) {
        let unmoved = self.slots().take_while(|slot| !slot.is_gap()).count();
        self.slots.retain(|slot| !slot.is_gap());
        for (index, slot) in self.slots().enumerate().skip(unmoved) {
            slot.set_place(self.place_at(index));
        }
        self.slots.shrink_to(slot::tidy_capacity(self.len()));
    }
}
