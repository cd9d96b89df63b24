//! Iteration. It goes through the hashes in order, and reads each range from the one shard that
//! served it on arrival. A key keeps its slot there, so one that stays is seen exactly once.

use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::{fmt, slice};

use nearside_rcu::Guard;

use super::RawTable;
use super::bucket::{Pointers, Slot};
use crate::shards::Cursor;

/// The entries of one shard.
pub(crate) struct Entries<'g, T> {
    buckets: slice::Iter<'g, Pointers<T>>,
    slots: slice::Iter<'g, Slot<T>>,
    lends: PhantomData<&'g T>,
}

impl<'g, T> Entries<'g, T> {
    fn of(buckets: &'g [Pointers<T>]) -> Self {
        Self {
            buckets: buckets.iter(),
            slots: [].iter(),
            lends: PhantomData,
        }
    }
}

impl<'g, T> Iterator for Entries<'g, T> {
    type Item = &'g T;

    #[inline]
    fn next(&mut self) -> Option<&'g T> {
        loop {
            if let Some(entry) = self.slots.find_map(|slot| slot.load().entry()) {
                // SAFETY: the guard that keeps the shard keeps what is found there (D2, T3).
                return Some(unsafe { entry.as_ref() });
            }
            let bucket = self.buckets.next()?;
            self.slots = bucket.slots[..bucket.tags().claimed()].iter();
        }
    }
}

impl<T> Clone for Entries<'_, T> {
    fn clone(&self) -> Self {
        Self {
            buckets: self.buckets.clone(),
            slots: self.slots.clone(),
            lends: PhantomData,
        }
    }
}

/// The entries of a table.
pub struct Iter<'g, T> {
    table: &'g RawTable<T>,
    guard: &'g Guard,
    cursor: Cursor,
    entries: Entries<'g, T>,
}

impl<T> RawTable<T> {
    /// Yields each key that stays present exactly once.
    pub fn iter<'g>(&'g self, guard: &'g Guard) -> Iter<'g, T> {
        Iter {
            table: self,
            guard,
            cursor: Cursor::START,
            entries: Entries::of(&[]),
        }
    }

    /// The entries of the next shard, for a walk that changes guards on the way.
    pub(crate) fn next_shard<'g>(
        &'g self,
        cursor: &mut Cursor,
        guard: &'g Guard,
    ) -> Option<Entries<'g, T>> {
        self.shards
            .next(cursor, guard)
            .map(|shard| Entries::of(shard.buckets()))
    }
}

impl<'g, T> Iterator for Iter<'g, T> {
    type Item = &'g T;

    #[inline]
    fn next(&mut self) -> Option<&'g T> {
        loop {
            if let Some(entry) = self.entries.next() {
                return Some(entry);
            }
            self.entries = self.table.next_shard(&mut self.cursor, self.guard)?;
        }
    }
}

impl<T> FusedIterator for Iter<'_, T> {}

impl<T> Clone for Iter<'_, T> {
    fn clone(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            ..*self
        }
    }
}

impl<T> fmt::Debug for Iter<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}
