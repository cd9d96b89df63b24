//! The table under `HashMap`, `HashSet` and the cache: shards of pointers to entries that are
//! never changed or moved. A write swaps one pointer and retires the entry that it replaced.
//!
//! # Invariants
//! - T1: a slot's tag is set once, before the slot first holds an entry. Every entry in it has
//!   that tag.
//! - T2: an entry is inserted in the first free slot with its tag along its probe, after every
//!   earlier one has been marked *passed*. A passed slot keeps its key until that is removed,
//!   and is never free again. So two inserts of one key meet at one slot.
//! - T3: an entry is in one live slot, and whoever takes it out retires it.
//!
//! Removing from a slot that is not passed frees it for the same tag, so a key that comes and
//! goes uses one slot. Other dead slots go when the shard is rebuilt.
//!
//! Progress: `find` is wait-free, and writes are lock-free. Models: `map_writes`, `map_resize`.

mod bucket;
mod entry;
mod find;
mod iter;
mod write;

use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;

use nearside_numa::Homes;
use nearside_rcu::pin;

use crate::error::TryReserveError;
use crate::shards::Shards;
use bucket::Pointers;
pub(crate) use entry::Fresh;
pub(crate) use iter::Iter;
pub use write::Spot;

/// A concurrent set of `T`s that the caller hashes and compares. Every `hash` has been through
/// [`spread`](crate::raw::spread).
pub struct RawTable<T> {
    shards: Shards<Pointers<T>>,
    /// Owns `T`s, and is invariant in them.
    entries: PhantomData<(T, *mut T)>,
}

// SAFETY: any thread that has the table may read or drop any entry.
unsafe impl<T: Send + Sync> Send for RawTable<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for RawTable<T> {}

/// Turns a hasher of entries into one of the items that a rebuild moves.
fn by_pointer<T>(rehash: &impl Fn(&T) -> u64) -> impl Fn(NonNull<T>) -> u64 {
    // SAFETY: a rebuild runs in a guard, which keeps what it finds in the shard (D2).
    |entry| rehash(unsafe { entry.as_ref() })
}

impl<T> RawTable<T> {
    /// Makes an empty table, without allocating.
    pub fn new(homes: Homes) -> Self {
        Self {
            shards: Shards::new(homes),
            entries: PhantomData,
        }
    }

    /// Makes an empty table with room for `capacity` entries.
    ///
    /// # Errors
    /// If that is impossible.
    pub(crate) fn with_capacity(capacity: usize, homes: Homes) -> Result<Self, TryReserveError> {
        let table = Self::new(homes);
        table.shards.allocate(capacity)?;
        Ok(table)
    }

    /// The nodes that the table got.
    pub fn homes(&self) -> Homes {
        self.shards.homes
    }

    /// The number of entries, which is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.shards.count.get()
    }

    /// Whether `len` is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub(crate) fn is_allocated(&self) -> bool {
        self.shards.is_allocated()
    }

    /// About how many entries fit before shards grow.
    pub(crate) fn capacity(&self) -> usize {
        self.shards.capacity(&pin())
    }

    /// The memory of the tables and the entries, without what the entries own.
    pub(crate) fn allocated_bytes(&self) -> usize {
        self.shards.bytes(&pin()) + self.len() * Fresh::<T>::BYTES
    }

    /// Makes room for `additional` more entries.
    ///
    /// # Errors
    /// If that is impossible.
    pub(crate) fn try_reserve(
        &self,
        additional: usize,
        rehash: &impl Fn(&T) -> u64,
    ) -> Result<(), TryReserveError> {
        self.shards.reserve(additional, &by_pointer(rehash))
    }

    /// Rebuilds each shard that is larger than its entries need.
    pub fn shrink_to_fit(&self, rehash: &impl Fn(&T) -> u64) {
        self.shards.shrink(&by_pointer(rehash));
    }

    /// Takes the entries out.
    pub(crate) fn into_vec(mut self) -> Vec<T> {
        let mut entries = Vec::with_capacity(self.len());
        // SAFETY: we own the table, and each entry is in one slot (T3).
        self.shards
            .drain(|entry| entries.push(unsafe { Fresh::from_raw(entry) }.into_inner()));
        entries
    }
}

impl<T> Drop for RawTable<T> {
    /// Drops every entry, and then passes on the first panic, if there was one.
    fn drop(&mut self) {
        let mut first_panic = None;
        self.shards.drain(|entry| {
            // SAFETY: we own the table, and each entry is in one slot (T3).
            let entry = unsafe { Fresh::from_raw(entry) };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| drop(entry))) {
                first_panic.get_or_insert(panic);
            }
        });
        if let Some(panic) = first_panic
            && !std::thread::panicking()
        {
            resume_unwind(panic);
        }
    }
}

impl<T> fmt::Debug for RawTable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawTable")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
