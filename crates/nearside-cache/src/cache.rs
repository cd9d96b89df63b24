//! The public type, which gives the store its types. Its methods are in the modules for each task.
//!
//! # Invariants
//! - TYPED: every entry of a `Cache<K, V>`'s store was made as a `Pending<K, V>`.

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::panic::{RefUnwindSafe, UnwindSafe};

use equivalent::Equivalent;
use nearside_numa::Homes;
use nearside_numa::raw::Home;
use nearside_rcu::Ref;
use nearside_sync::hash::{RandomState, hash_with};

use crate::budget::setting_of;
use crate::entry::{self, Header, Held, Kind, Node, Pending, Shape};
use crate::rules::Rules;
use crate::stats::Stats;
use crate::store::Store;

/// Makes a copy of an entry. Only a replicated cache needs keys and values that can be cloned.
pub(crate) type Copier<K, V> = fn(&Held<'_, K, V>, Home) -> Pending<K, V>;

/// A bounded concurrent cache that also remembers which keys have no value.
///
/// Share it by reference or in an `Arc`. Lookups take any `&Q` that is [`Equivalent`] to the key and
/// hashes alike: a `&str` for a `String`, or [`Parts`](crate::Parts) for a tuple. The
/// [crate's documentation](crate) is the guide.
///
/// ```
/// use nearside_cache::Cache;
///
/// let rows = Cache::<String, Vec<u8>>::builder()
///     .max_bytes(1 << 20)
///     .weigher(|key, row| key.len() + row.len())
///     .build()?;
/// assert!(rows.insert("small".to_owned(), vec![7; 100]).is_kept());
/// assert!(!rows.insert("huge".to_owned(), vec![7; 2 << 20]).is_kept());
/// assert_eq!(rows.get("small").map(|row| row.len()).found(), Some(100));
/// # Ok::<(), nearside_cache::BuildError>(())
/// ```
#[repr(C)]
pub struct Cache<K, V, S = RandomState> {
    // Only `build` makes one, for keys and values that are `Send`, `Sync` and `'static`.
    pub(crate) hasher: S,
    pub(crate) rules: Rules<K, V>,
    pub(crate) copier: Option<Copier<K, V>>,
    pub(crate) store: Store,
}

impl<K, V, S> Cache<K, V, S> {
    /// The high half chooses the node and the shard, and the low half the bucket and the fingerprint.
    #[inline(always)]
    pub(crate) fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u64
    where
        S: BuildHasher,
    {
        hash_with(&self.hasher, key)
    }

    /// A test of whether one of our entries has `key`.
    #[inline(always)]
    pub(crate) fn has_key<Q: Equivalent<K> + ?Sized>(key: &Q) -> impl Fn(Node) -> bool + Copy {
        // SAFETY: it is given only this cache's entries (TYPED), while they are allocated (LIVE).
        #[inline(always)]
        move |node: Node| key.equivalent(unsafe { node.key::<K, V>() })
    }

    #[inline]
    pub(crate) fn pending(&self, hash: u64, key: K, shape: Shape) -> Pending<K, V> {
        Pending::new(hash as u32, key, shape, self.store.homes.of_hash(hash))
    }

    /// Gives its types to what a lookup in our store has found.
    #[inline]
    pub(crate) fn typed<'c>(&'c self, (node, hazard): (Node, Ref<'c, Header>)) -> Held<'c, K, V> {
        // SAFETY: TYPED. A published entry has its value.
        unsafe { Held::new(node, hazard) }
    }

    /// # Safety
    /// `node` is one of ours, has its answer, and cannot be retired during the call.
    #[inline]
    pub(crate) unsafe fn hold(&self, node: Node) -> Held<'_, K, V> {
        // SAFETY: the caller's promise.
        self.typed((node, unsafe { self.store.domain.hold(node.as_ptr()) }))
    }

    /// Lends an entry that is not kept. It is dropped when the last holder lets go.
    #[cold]
    pub(crate) fn lend(&self, entry: Pending<K, V>) -> Held<'_, K, V> {
        let node = entry.into_node();
        // SAFETY: we own it, and it has the destructor's types.
        self.typed((node, unsafe {
            self.store
                .domain
                .hold_and_retire(node.as_ptr(), entry::destroy::<K, V>)
        }))
    }

    /// What the cache has done and what it holds. It briefly stops writers, but not hits.
    pub fn stats(&self) -> Stats {
        self.store.stats()
    }

    /// How many values the cache holds, counting those that have expired and are not yet removed.
    ///
    /// It takes no lock, and is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.store.len()
    }

    /// Whether the cache holds no value. It may still hold negative entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The NUMA nodes that the cache got for its placement.
    pub fn homes(&self) -> Homes {
        self.store.homes
    }

    /// The NUMA node that holds the entry for `key`, or would hold it. For a replicated cache it
    /// is the calling thread's.
    pub fn node_of<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> u32
    where
        S: BuildHasher,
    {
        let local = self
            .store
            .replicas
            .as_ref()
            .map(|replicas| replicas.nodes.local().home);
        local
            .unwrap_or_else(|| self.store.homes.of_hash(self.hash(key)))
            .node()
    }
}

// A panic in a loader, or in any other of the user's functions, leaves the cache consistent.
impl<K: RefUnwindSafe, V: RefUnwindSafe, S: UnwindSafe> UnwindSafe for Cache<K, V, S> {}
impl<K: RefUnwindSafe, V: RefUnwindSafe, S: RefUnwindSafe> RefUnwindSafe for Cache<K, V, S> {}

impl<K, V, S> fmt::Debug for Cache<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cache = f.debug_struct("Cache");
        for kind in Kind::BOTH {
            let budget = self.store.budget(kind);
            cache.field(setting_of(kind, budget.unit), &budget.limit());
        }
        let shards = self.store.shards.len();
        cache.field("shards", &shards).finish_non_exhaustive()
    }
}
