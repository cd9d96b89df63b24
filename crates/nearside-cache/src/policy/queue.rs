//! A first-in, first-out queue of entries that can also lose any one of them in O(1).
//!
//! Slots lie in one ring, so moving an entry never writes to its neighbours, which readers may
//! be using. A removal leaves a gap; gaps are squeezed out once they are a quarter of the ring.
//!
//! # Invariants
//! - Q1: a queued entry is alive. Whoever retires one removes it before the queue is next read.
//! - Q2: a queued entry's `place` is the queue's tag and the entry's position.
//! - Q3: the first slot is never a gap.

use std::collections::VecDeque;
use std::ptr::NonNull;

use nearside_rcu::Guard;

use crate::entry::Entry;

const POSITION_BITS: u32 = 30;
const POSITION: u32 = (1 << POSITION_BITS) - 1;
/// How many entries a queue may hold: with its gaps, positions must stay distinct.
pub(super) const LONGEST: usize = 1 << (POSITION_BITS - 1);
/// Rings this short are not worth tidying.
const SHORT: usize = 8;

/// What the policy remembers about a queued entry.
#[derive(Clone, Copy, Debug)]
pub(super) struct Note {
    /// When the entry was last known to be in use, in the shard's admissions.
    pub(super) stamp: u32,
    /// How many more turns of the clock it survives without a hit.
    pub(super) credit: u8,
}

struct Slot<K, V> {
    entry: Option<NonNull<Entry<K, V>>>,
    note: Note,
}

pub(super) struct Queue<K, V> {
    slots: VecDeque<Slot<K, V>>,
    /// The position of the first slot.
    first: u32,
    len: usize,
    tag: u32,
}

// SAFETY: the pointers stand for shared references to entries.
unsafe impl<K: Sync, V: Sync> Send for Queue<K, V> {}

/// The tag of the queue that holds `entry`.
#[inline]
pub(super) fn tag_of<K, V>(entry: &Entry<K, V>) -> u32 {
    entry.place() >> POSITION_BITS
}

impl<K, V> Queue<K, V> {
    /// The most that a ring takes for each entry, with its gaps and its spare capacity.
    pub(super) const BYTES_PER_ENTRY: usize = 2 * size_of::<Slot<K, V>>();

    pub(super) fn new(tag: u32) -> Self {
        Self {
            slots: VecDeque::new(),
            first: 0,
            len: 0,
            tag,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn place_at(&self, index: usize) -> u32 {
        self.tag << POSITION_BITS | self.first.wrapping_add(index as u32) & POSITION
    }

    #[inline]
    fn slot_of(&mut self, entry: &Entry<K, V>) -> &mut Slot<K, V> {
        let index = entry.place().wrapping_sub(self.first) & POSITION;
        let slot = &mut self.slots[index as usize];
        assert!(slot.entry == Some(entry.into()), "entry is not queued here");
        slot
    }

    #[inline]
    pub(super) fn first_note(&self) -> Option<Note> {
        self.slots.front().map(|slot| slot.note)
    }

    /// The entry that is `index` slots from the front, unless that is a gap.
    #[inline]
    pub(super) fn get<'g>(&self, index: usize, _: &'g Guard) -> Option<(&'g Entry<K, V>, Note)> {
        let slot = self.slots.get(index)?;
        // SAFETY: not retired yet (Q1), so the guard keeps it.
        Some((unsafe { slot.entry?.as_ref() }, slot.note))
    }

    pub(super) fn iter<'g>(&self, guard: &'g Guard) -> impl Iterator<Item = &'g Entry<K, V>>
    where
        K: 'g,
        V: 'g,
    {
        (0..self.slots.len()).filter_map(|index| Some(self.get(index, guard)?.0))
    }

    /// # Safety
    /// The caller keeps Q1 for `entry`.
    #[inline]
    pub(super) unsafe fn push(&mut self, entry: &Entry<K, V>, note: Note) {
        if self.slots.len() == self.slots.capacity() {
            self.slots.reserve_exact(self.slots.len() / 4 + SHORT / 2);
        }
        entry.set_place(self.place_at(self.slots.len()));
        let entry = Some(entry.into());
        self.slots.push_back(Slot { entry, note });
        self.len += 1;
    }

    /// Gives the slot of `old` to `new`.
    ///
    /// # Safety
    /// The caller keeps Q1 for `new`.
    #[inline]
    pub(super) unsafe fn replace(&mut self, old: &Entry<K, V>, new: &Entry<K, V>) {
        self.slot_of(old).entry = Some(new.into());
        new.set_place(old.place());
    }

    #[inline]
    pub(super) fn remove(&mut self, entry: &Entry<K, V>) -> Note {
        let slot = self.slot_of(entry);
        slot.entry = None;
        let note = slot.note;
        self.len -= 1;
        while self.slots.front().is_some_and(|slot| slot.entry.is_none()) {
            self.slots.pop_front();
            self.first = self.first.wrapping_add(1);
        }
        if self.slots.capacity() > 2 * self.len + SHORT
            || self.slots.len() > self.len + self.len / 3 + SHORT
        {
            self.tidy();
        }
        note
    }

    #[cold]
    fn tidy(&mut self) {
        let solid = self.slots.iter().take_while(|s| s.entry.is_some()).count();
        self.slots.retain(|slot| slot.entry.is_some());
        for (index, slot) in self.slots.iter().enumerate().skip(solid) {
            if let Some(entry) = slot.entry {
                // SAFETY: Q1.
                unsafe { entry.as_ref() }.set_place(self.place_at(index));
            }
        }
        self.slots.shrink_to(self.len + self.len / 2 + SHORT / 2);
    }
}
