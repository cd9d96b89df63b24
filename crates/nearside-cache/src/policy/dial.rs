//! The face of the clock: a circle of slots that stay where they are while a hand goes round.
//!
//! A new entry takes the latest gap, which as a rule is just behind the hand.
//!
//! # Invariants
//! - Q4: unless there is no entry, the hand is at one.
//! - Q5: the gaps are chained through their links, from `latest_gap`.

use super::slot::{self, POSITION, Slot};
use crate::entry::Entry;

const NO_GAP: u32 = u32::MAX;

pub(super) struct Dial<K, V, const TAG: u32> {
    slots: Vec<Slot<K, V>>,
    hand: u32,
    latest_gap: u32,
    len: u32,
}

impl<K, V, const TAG: u32> Dial<K, V, TAG> {
    pub(super) fn new() -> Self {
        Self {
            slots: Vec::new(),
            hand: 0,
            latest_gap: NO_GAP,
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

    /// The slot at the hand.
    #[inline(always)]
    pub(super) fn current(&self) -> Option<&Slot<K, V>> {
        self.ahead(0).filter(|slot| !slot.is_gap())
    }

    #[inline(always)]
    pub(super) fn current_mut(&mut self) -> &mut Slot<K, V> {
        &mut self.slots[self.hand as usize]
    }

    /// The slot or gap that is `steps` ahead of the hand, unless the hand wraps round first.
    #[inline(always)]
    pub(super) fn ahead(&self, steps: usize) -> Option<&Slot<K, V>> {
        self.slots.get(self.hand as usize + steps)
    }

    /// Moves the hand to the next entry, of which there must be one.
    #[inline(always)]
    pub(super) fn advance(&mut self) {
        loop {
            self.hand += 1;
            if self.hand as usize == self.slots.len() {
                self.hand = 0;
            }
            if !self.slots[self.hand as usize].is_gap() {
                return;
            }
        }
    }

    #[inline]
    pub(super) fn add(&mut self, slot: Slot<K, V>) {
        let index = (self.latest_gap as usize).min(self.slots.len());
        slot.set_place(slot::place(TAG, index as u32));
        if let Some(gap) = self.slots.get_mut(index) {
            self.latest_gap = std::mem::replace(gap, slot).link();
        } else {
            if index == self.slots.capacity() {
                self.slots.reserve_exact(slot::growth(index));
            }
            self.slots.push(slot);
        }
        if self.len == 0 {
            self.hand = index as u32;
        }
        self.len += 1;
    }

    #[inline]
    pub(super) fn slot_of(&mut self, entry: &Entry<K, V>) -> &mut Slot<K, V> {
        let slot = &mut self.slots[(entry.place() & POSITION) as usize];
        assert!(slot.holds(entry), "the entry is not in this list");
        slot
    }

    #[inline]
    pub(super) fn remove(&mut self, entry: &Entry<K, V>) {
        *self.slot_of(entry) = Slot::gap(self.latest_gap);
        self.latest_gap = entry.place() & POSITION;
        self.len -= 1;
        if self.latest_gap == self.hand && self.len > 0 {
            self.advance();
        }
        if slot::is_untidy(self.len(), self.slots.len(), self.slots.capacity()) {
            self.tidy();
        }
    }

    #[cold]
    fn tidy(&mut self) {
        self.slots.rotate_left(self.hand as usize);
        self.slots.retain(|slot| !slot.is_gap());
        (self.hand, self.latest_gap) = (0, NO_GAP);
        for (slot, index) in self.slots().zip(0..) {
            slot.set_place(slot::place(TAG, index));
        }
        self.slots.shrink_to(slot::tidy_capacity(self.len()));
    }
}
