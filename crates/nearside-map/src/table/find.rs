//! Lookups. They write nothing, and ignore whether a shard is being rebuilt.

use std::ptr::NonNull;

use nearside_rcu::{Guard, Ref, pin, raw};

use super::RawTable;
use super::bucket::{Pointers, Tag};
use crate::hint::prefetch;
use crate::shards::Shard;

impl<T> RawTable<T> {
    /// The entry with this hash for which `eq` holds.
    #[inline(always)]
    pub fn find<'g>(
        &'g self,
        hash: u64,
        mut eq: impl FnMut(&T) -> bool,
        guard: &'g Guard,
    ) -> Option<&'g T> {
        let shard = self.shards.for_read(hash, guard)?;
        // Nearly every lookup ends at the first matching tag of the first bucket, or finds none.
        let bucket = shard.home(hash);
        let tags = bucket.tags();
        match bucket.matching(tags, Tag::of(hash)).next() {
            Some(slot) => {
                // SAFETY: the guard keeps what it finds in a shard (D2, T3).
                let entry = slot.load().entry().map(|entry| unsafe { entry.as_ref() });
                if let Some(entry) = entry.filter(|entry| eq(entry)) {
                    return Some(entry);
                }
            }
            None if !tags.is_full() => return None,
            None => {}
        }
        search(shard, hash, eq)
    }

    /// Like [`find`](Self::find), in a guard of its own.
    #[inline(always)]
    pub(crate) fn find_ref(&self, hash: u64, eq: impl FnMut(&T) -> bool) -> Option<Ref<'_, T>> {
        let guard = pin();
        let entry = self.find(hash, eq, &guard)?;
        // SAFETY: we have just found it.
        Some(unsafe { self.hold(entry, &guard) })
    }

    /// Keeps `entry` beyond the guard.
    ///
    /// # Safety
    /// `entry` is a whole entry that this table lent under `guard`.
    #[inline(always)]
    pub(crate) unsafe fn hold<'t>(&'t self, entry: &T, guard: &Guard) -> Ref<'t, T> {
        // SAFETY: the caller's promise. While the table is borrowed, an entry is freed only by
        // retiring its address (T3).
        unsafe { raw::hold(guard, NonNull::from(entry)) }
    }

    /// Starts to fetch the bucket that a lookup of `hash` will read.
    #[inline(always)]
    pub(crate) fn prefetch_bucket(&self, hash: u64, guard: &Guard) {
        if let Some(shard) = self.shards.for_read(hash, guard) {
            prefetch(shard.home(hash));
        }
    }

    /// Reads that bucket, and starts to fetch the entry that the lookup will read next.
    #[inline(always)]
    pub(crate) fn prefetch_entry(&self, hash: u64, guard: &Guard) {
        if let Some(bucket) = self
            .shards
            .for_read(hash, guard)
            .map(|shard| shard.home(hash))
        {
            match bucket.matching(bucket.tags(), Tag::of(hash)).next() {
                Some(slot) => slot
                    .load()
                    .entry()
                    .into_iter()
                    .for_each(|it| prefetch(it.as_ptr())),
                None => prefetch(std::ptr::from_ref(bucket).wrapping_add(1)),
            }
        }
    }
}

#[cold]
#[inline(never)]
fn search<'g, T>(
    shard: Shard<'g, Pointers<T>>,
    hash: u64,
    mut eq: impl FnMut(&T) -> bool,
) -> Option<&'g T> {
    for bucket in shard.probe(hash) {
        let tags = bucket.tags();
        for entry in bucket
            .matching(tags, Tag::of(hash))
            .filter_map(|slot| slot.load().entry())
        {
            // SAFETY: the guard that keeps the shard keeps what it finds there (D2, T3).
            let entry = unsafe { entry.as_ref() };
            if eq(entry) {
                return Some(entry);
            }
        }
        if !tags.is_full() {
            break;
        }
    }
    None
}
