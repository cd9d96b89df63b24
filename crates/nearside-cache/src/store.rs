//! The entries, by key.
//!
//! # Invariants
//! - T1: a key's entry is added, replaced or removed only under the lock of the key's shard. So a
//!   write here can lose a race only to a write of another key, and simply tries again.
//!
//! Progress: lookups are wait-free.

use std::alloc::Layout;
use std::{iter, ptr};

use nearside_map::raw::{RawTable, Spot};
use nearside_numa::Homes;
use nearside_rcu::Guard;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicUsize;

use crate::entry::Entry;
use crate::replicas::{Copier, Replicas};

/// What the cache's keys and values must be, because any thread may read or drop them.
pub(crate) trait Shared: Send + Sync + 'static {}
impl<T: Send + Sync + 'static> Shared for T {}

pub(crate) type Table<K, V> = RawTable<Entry<K, V>>;

/// An entry that is kept alive without a guard.
pub(crate) type Held<'a, K, V> = nearside_rcu::Ref<'a, Entry<K, V>>;

/// The most that the table takes for each entry. Under constant eviction as few as 15% of its
/// slots are live, and a bucket of 64 bytes has seven.
const TABLE_BYTES_PER_ENTRY: usize = 61;
/// The loss of fewer entries than this is not worth shrinking for.
const NOTABLE_LOSS: usize = 128;
/// Entries are freed some rounds after they go, and with many writers a round may be short.
const TRIMS_AFTER_A_FALL: usize = 16;

pub(crate) struct Store<K: Shared, V: Shared> {
    /// Stays empty if there are replicas, so that only a miss here has to ask whether there are.
    plain: Table<K, V>,
    pub(crate) replicas: Option<Box<Replicas<K, V>>>,
    since_compacting: HighWater,
    since_trimming: HighWater,
    /// How many more calls of `trim` are to return memory.
    trims_owed: AtomicUsize,
}

/// The most entries seen since the last notable fall.
#[derive(Default)]
struct HighWater(AtomicUsize);

impl HighWater {
    /// Whether `len` is an eighth less. Of callers who race, one is told so.
    fn has_fallen_to(&self, len: usize) -> bool {
        // Every writer reads the line, so it is written only for a new record.
        let most = self.0.load(Relaxed);
        if len > most {
            self.0.fetch_max(len, Relaxed);
        }
        len + NOTABLE_LOSS < most / 8 * 7 && self.0.swap(len, Relaxed) == most
    }
}

impl<K: Shared, V: Shared> Store<K, V> {
    /// With a `copier`, `homes` are the default ones, and each gets a replica if there are several.
    pub(crate) fn new(homes: Homes, copier: Option<Copier<K, V>>) -> Self {
        let copier = copier.filter(|_| homes.nodes().len() > 1);
        Self {
            plain: RawTable::new(homes),
            replicas: copier.map(|copier| Box::new(Replicas::new(copier))),
            since_compacting: HighWater::default(),
            since_trimming: HighWater::default(),
            trims_owed: AtomicUsize::new(0),
        }
    }

    /// The most memory that an entry takes here, besides what its key and value own.
    pub(crate) fn bytes_per_entry() -> usize {
        nearside_numa::raw::usable_size(Layout::new::<Entry<K, V>>()) + TABLE_BYTES_PER_ENTRY
    }

    pub(crate) fn homes(&self) -> Homes {
        self.plain.homes()
    }

    /// How many entries a key may have.
    pub(crate) fn copies(&self) -> usize {
        self.replicas.as_ref().map_or(1, |it| it.tables().count())
    }

    /// The node on which this thread would find the entry for `hash`.
    pub(crate) fn node_of(&self, hash: u64) -> u32 {
        let table = self.replicas.as_ref().map_or(&self.plain, |it| it.local());
        table.homes().of_hash(hash).node()
    }

    fn tables(&self) -> impl Iterator<Item = &Table<K, V>> {
        iter::once(&self.plain).chain(self.replicas.iter().flat_map(|it| it.tables()))
    }

    fn len(&self) -> usize {
        self.tables().map(Table::len).sum()
    }

    /// Returns the pages of entries that have just been freed, if the number of entries is falling.
    /// Otherwise new entries are about to use them. `compact` cannot do this alone: it may come
    /// while a reader is still holding that garbage up.
    #[cold]
    pub(crate) fn trim(&self) {
        if self.since_trimming.has_fallen_to(self.len()) {
            self.trims_owed.store(TRIMS_AFTER_A_FALL, Relaxed);
        }
        let pay = |owed: usize| owed.checked_sub(1);
        if self.trims_owed.fetch_update(Relaxed, Relaxed, pay).is_ok() {
            nearside_numa::raw::trim();
        }
    }

    /// Gives back the memory of entries that have gone, if there are an eighth fewer than there
    /// were. A byte budget needs this when small values give way to large ones. The caller holds
    /// no lock and no guard.
    #[cold]
    pub(crate) fn compact(&self) {
        if self.since_compacting.has_fallen_to(self.len()) {
            (self.tables()).for_each(|table| table.shrink_to_fit(&|it| it.hash));
            nearside_rcu::reclaim();
            nearside_numa::raw::trim();
        }
    }

    /// Like `find`, but finds nothing if there are replicas.
    #[inline(always)]
    pub(crate) fn find_plain<'g>(
        &'g self,
        hash: u64,
        is_it: impl FnMut(&Entry<K, V>) -> bool,
        guard: &'g Guard,
    ) -> Option<&'g Entry<K, V>> {
        self.plain.find(hash, is_it, guard)
    }

    /// Finds an entry that is not a copy.
    #[inline(always)]
    pub(crate) fn find<'g>(
        &'g self,
        hash: u64,
        is_it: impl FnMut(&Entry<K, V>) -> bool,
        guard: &'g Guard,
    ) -> Option<&'g Entry<K, V>> {
        let table = self
            .replicas
            .as_ref()
            .map_or(&self.plain, |it| it.masters(hash));
        table.find(hash, is_it, guard)
    }

    /// # Safety
    /// `entry` was in one of this store's tables at some time since `guard` was opened.
    #[inline(always)]
    pub(crate) unsafe fn hold(&self, entry: &Entry<K, V>, guard: &Guard) -> Held<'_, K, V> {
        // SAFETY: the caller's promise. While the store is borrowed, its tables free an entry only
        // by retiring its address.
        unsafe { nearside_rcu::raw::hold(guard, entry.into()) }
    }

    /// Whether `entry` has had a hit, on any node, since the last call.
    #[inline(always)]
    pub(crate) fn take_reference(&self, entry: &Entry<K, V>, guard: &Guard) -> bool {
        let elsewhere = |replicas: &Replicas<K, V>| replicas.take_references(entry.hash, guard);
        entry.take_reference() | self.replicas.as_deref().is_some_and(elsewhere)
    }

    /// The table in which to write `hash`, once any copies are out of the way.
    #[inline(always)]
    fn prepare(&self, hash: u64, guard: &Guard) -> &Table<K, V> {
        self.replicas.as_ref().map_or(&self.plain, |replicas| {
            replicas.remove_copies(hash, guard);
            replicas.masters(hash)
        })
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
        link(self.prepare(entry.hash, guard), entry, old, bytes, guard)
    }

    /// Unlinks `entry` and retires it as `bytes` of garbage.
    #[inline(always)]
    pub(crate) fn remove(&self, entry: &Entry<K, V>, bytes: usize, guard: &Guard) {
        unlink(self.prepare(entry.hash, guard), entry, bytes, guard);
    }
}

/// `Store::put`, for one table.
#[inline(always)]
pub(crate) fn link<'g, K: Shared, V: Shared>(
    table: &'g Table<K, V>,
    entry: Entry<K, V>,
    old: Option<&Entry<K, V>>,
    bytes: usize,
    guard: &'g Guard,
) -> &'g Entry<K, V> {
    let hash = entry.hash;
    let is_old = |entry: &Entry<K, V>| old.is_some_and(|old| ptr::eq(old, entry));
    let mut fresh = table.allocate(hash, entry);
    loop {
        let attempt = match table.locate(hash, is_old, &|it| it.hash, guard) {
            Spot::Occupied(spot) => spot.replace(fresh, bytes),
            Spot::Vacant(spot) => spot.insert(fresh),
        };
        match attempt {
            Ok(entry) => return entry,
            Err(unused) => fresh = unused,
        }
    }
}

/// `Store::remove`, for one table.
#[inline(always)]
pub(crate) fn unlink<K: Shared, V: Shared>(
    table: &Table<K, V>,
    entry: &Entry<K, V>,
    bytes: usize,
    guard: &Guard,
) {
    let is_it = |other: &Entry<K, V>| ptr::eq(entry, other);
    while let Spot::Occupied(spot) = table.locate(entry.hash, is_it, &|it| it.hash, guard) {
        if spot.remove(bytes) {
            return;
        }
    }
}
