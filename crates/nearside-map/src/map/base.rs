//! The type, its sizing, and how its keys are hashed.

use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::{mem, ptr};

use nearside_numa::Homes;
use nearside_rcu::raw::Domain;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::hash::{RandomState, hash_with};
use nearside_sync::unmodelled::AtomicPtr;

use crate::error::TryReserveError;
use crate::table::{Access, Keyed, Table};
use crate::{Equivalent, shell};

/// A concurrent hash map for any `Send + Sync + 'static` keys and values.
///
/// There are two ways in, and neither ever blocks a writer:
///
/// - The methods here return a [`Ref`](crate::Ref), which keeps one entry alive. It is `Send`,
///   and may be held across I/O or an `.await`.
/// - [`pin`](Self::pin) returns a view that lends plain references. While it lives, nothing that is
///   removed from this map is dropped, so keep it for a short section.
///
/// Entries are immutable: a write puts a new one in place of the old. To change a value in place,
/// use a [`LockMap`](crate::LockMap) or a [`WordMap`](crate::WordMap).
///
/// ```
/// use nearside_map::HashMap;
///
/// let visits = HashMap::new();
/// std::thread::scope(|scope| {
///     for _ in 0..4 {
///         scope.spawn(|| _ = visits.update_or_insert("/", |count| count + 1, 1));
///     }
/// });
/// assert_eq!(visits.get_cloned("/"), Some(4));
/// ```
pub struct HashMap<K, V, S = RandomState> {
    pub(super) table: Table<(K, V)>,
    hasher: S,
    /// A [`HashKey`], from before the first entry goes in. Iterating needs the keys' hashes, and
    /// this spares it, and `Debug`, the bounds that it takes to compute them.
    hash_key: AtomicPtr<()>,
    hashes_with: PhantomData<HashKey<K, S>>,
}

type HashKey<K, S> = fn(&S, &K) -> u64;

shell::constructors!(HashMap<K, V>);
shell::pairs!(HashMap where [], |map| map);

impl<K, V, S> HashMap<K, V, S> {
    pub(crate) fn try_new(
        capacity: usize,
        hasher: S,
        homes: Homes,
    ) -> Result<Self, TryReserveError> {
        Ok(Self {
            table: Table::new(capacity, Domain::for_values::<(K, V)>(), homes)?,
            hasher,
            hash_key: AtomicPtr::new(ptr::null_mut()),
            hashes_with: PhantomData,
        })
    }

    #[inline(always)]
    pub(crate) fn table(&self) -> &Table<(K, V)> {
        &self.table
    }

    /// The hash of a key that was found in the map.
    #[inline]
    pub(super) fn hash_stored(&self, key: &K) -> u64 {
        // SAFETY: only `for_insert` sets it, to a function of this type.
        let hash = unsafe {
            mem::transmute::<*mut (), Option<HashKey<K, S>>>(self.hash_key.load(Relaxed))
        };
        hash.expect("it is set before an entry is published")(&self.hasher, key)
    }

    shell::sizes! {
        |map|
        len: map.table.domain().len(),
        capacity: map.table.capacity(),
        allocated_bytes: map.table.allocated_bytes(map.len()),
        hasher: &map.hasher,
        homes: map.table.homes(),
    }
}

impl<K, V, S: BuildHasher> HashMap<K, V, S> {
    #[inline(always)]
    pub(crate) fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u64 {
        hash_with(&self.hasher, key)
    }

    /// The NUMA node that holds the entry for `key`, or would, so that work can be sent there.
    pub fn node_of<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> u32 {
        self.homes().of_hash(self.hash(key)).node()
    }
}

impl<K: Hash, V, S: BuildHasher> HashMap<K, V, S> {
    #[inline(always)]
    pub(super) fn rehash(&self) -> impl Fn(&(K, V)) -> u64 + Copy {
        move |entry| self.hash(&entry.0)
    }

    /// Prepares a write that adds no key.
    #[inline(always)]
    pub(super) fn for_change<'a, P>(
        &self,
        access: Access<'a, (K, V), P>,
        hash: u64,
    ) -> Keyed<'a, K, V, P, impl Fn(&(K, V)) -> u64 + Copy> {
        let rehash = self.rehash();
        Keyed {
            access,
            hash,
            rehash,
        }
    }

    /// Prepares a write that may add `key`.
    #[inline(always)]
    pub(super) fn for_insert<'s, 'a, P>(
        &'s self,
        access: Access<'a, (K, V), P>,
        key: &K,
    ) -> Keyed<'a, K, V, P, impl Fn(&(K, V)) -> u64 + Copy + use<'s, 'a, K, V, S, P>> {
        if self.hash_key.load(Relaxed).is_null() {
            nearside_sync::cold();
            // Another copy of the crate must not leave its function here.
            self.table.domain().check_copy();
            let hash: HashKey<K, S> = hash_with::<S, K>;
            self.hash_key.store(hash as *mut (), Relaxed);
        }
        self.for_change(access, self.hash(key))
    }

    shell::resizing! {
        |map, additional|
        try_reserve: map.table.try_reserve(map.len(), additional, &map.rehash()),
        shrink_to_fit: map.table.shrink_to_fit(&map.rehash()),
    }
}
