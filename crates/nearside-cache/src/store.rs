//! The entries, by key.
//!
//! # Invariants
//! - T1: a key's entry is added, replaced or removed only under the lock of the key's shard. So a
//!   write here can lose a race only to a write of another key, and simply tries again.
//!
//! Progress: lookups are wait-free.

use std::alloc::Layout;
use std::ptr;

use nearside_map::raw::{RawTable, Spot};
use nearside_numa::Homes;
use nearside_rcu::Guard;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicUsize;

use crate::entry::Entry;

/// What the cache's keys and values must be, because any thread may read or drop them.
pub(crate) trait Shared: Send + Sync + 'static {}
impl<T: Send + Sync + 'static> Shared for T {}

/// An entry that is kept alive without a guard.
pub(crate) type Held<'a, K, V> = nearside_rcu::Ref<'a, Entry<K, V>>;

/// The most that the table takes for each entry. Under constant eviction as few as 15% of its
/// slots are live, and a bucket of 64 bytes has seven.
const TABLE_BYTES_PER_ENTRY: usize = 61;
/// The loss of fewer entries than this is not worth shrinking for.
const NOTABLE_LOSS: usize = 128;

pub(crate) struct Store<K: Shared, V: Shared> {
    table: RawTable<Entry<K, V>>,
    /// The most entries that `compact` has seen since it last did anything.
    fullest: AtomicUsize,
}

impl<K: Shared, V: Shared> Store<K, V> {
    pub(crate) fn new(homes: Homes) -> Self {
        let table = RawTable::new(homes);
        let fullest = AtomicUsize::new(0);
        Self { table, fullest }
    }

    /// The most memory that an entry takes here, besides what its key and value own.
    pub(crate) fn bytes_per_entry() -> usize {
        nearside_numa::raw::usable_size(Layout::new::<Entry<K, V>>()) + TABLE_BYTES_PER_ENTRY
    }

    pub(crate) fn homes(&self) -> Homes {
        self.table.homes()
    }

    /// Gives back the memory of entries that have gone, if there are an eighth fewer than there
    /// were. A byte budget needs this when small values give way to large ones. The caller holds
    /// no lock and no guard.
    #[cold]
    pub(crate) fn compact(&self) {
        let len = self.table.len();
        let fullest = self.fullest.fetch_max(len, Relaxed);
        if len + NOTABLE_LOSS < fullest / 8 * 7 && self.fullest.swap(len, Relaxed) == fullest {
            self.table.shrink_to_fit(&|it| it.hash);
            nearside_rcu::reclaim();
            nearside_numa::raw::trim();
        }
    }

    #[inline(always)]
    pub(crate) fn find<'g>(
        &'g self,
        hash: u64,
        is_it: impl FnMut(&Entry<K, V>) -> bool,
        guard: &'g Guard,
    ) -> Option<&'g Entry<K, V>> {
        self.table.find(hash, is_it, guard)
    }

    /// # Safety
    /// `entry` was in this store at some time since `guard` was opened.
    #[inline(always)]
    pub(crate) unsafe fn hold(&self, entry: &Entry<K, V>, guard: &Guard) -> Held<'_, K, V> {
        // SAFETY: the caller's promise.
        unsafe { self.table.hold(entry, guard) }
    }

    /// Publishes `entry`, in the place of `old` if the key has an entry, which is then retired
    /// as `bytes` of garbage.
    #[inline(always)]
    pub(crate) fn put<'g>(
        &'g self,
        entry: Entry<K, V>,
        old: Option<&Entry<K, V>>,
        bytes: usize,
        guard: &'g Guard,
    ) -> &'g Entry<K, V> {
        let hash = entry.hash;
        let is_old = |entry: &Entry<K, V>| old.is_some_and(|old| ptr::eq(old, entry));
        let mut fresh = self.table.allocate(hash, entry);
        loop {
            let attempt = match self.table.locate(hash, is_old, &|it| it.hash, guard) {
                Spot::Occupied(spot) => spot.replace(fresh, bytes),
                Spot::Vacant(spot) => spot.insert(fresh),
            };
            match attempt {
                Ok(entry) => return entry,
                Err(unused) => fresh = unused,
            }
        }
    }

    /// Unlinks `entry` and retires it as `bytes` of garbage.
    #[inline(always)]
    pub(crate) fn remove(&self, entry: &Entry<K, V>, bytes: usize, guard: &Guard) {
        let is_it = |other: &Entry<K, V>| ptr::eq(entry, other);
        while let Spot::Occupied(spot) = self.table.locate(entry.hash, is_it, &|it| it.hash, guard)
        {
            if spot.remove(bytes) {
                return;
            }
        }
    }
}
