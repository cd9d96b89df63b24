//! The public face of the cache.

use std::fmt;
use std::future::pending;
use std::hash::{BuildHasher, Hash};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use equivalent::Equivalent;
use nearside_map::RandomState;
use nearside_numa::Homes;
use nearside_rcu::FlushError;

use crate::budget::Unit;
use crate::builder::{Builder, budget_setting};
use crate::entry::Kind;
use crate::error::{BudgetError, LoadError};
use crate::iter::{EntryRef, Iter};
use crate::load::{Loaded, Miss, Request};
use crate::lookup::Lookup;
use crate::reference::Ref;
use crate::rules::Wishes;
use crate::shard::Core;
use crate::stats::Stats;
use crate::write::Admission;

/// A bounded concurrent cache that also remembers which keys have no value.
///
/// Share it by reference or in an `Arc`. Lookups take any `&Q` that is
/// [`Equivalent`] to the key and hashes alike: a `&str` for a `String`, or
/// [`Parts`](crate::Parts) for a tuple. See the [crate's documentation](crate) for its promises.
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
pub struct Cache<K: Send + Sync + 'static, V: Send + Sync + 'static, S = RandomState> {
    pub(crate) core: Core<K, V>,
    pub(crate) hasher: S,
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static> Cache<K, V> {
    /// Starts to configure a cache. It needs a budget; all else has a default.
    pub fn builder() -> Builder<K, V> {
        Builder::new()
    }
}

/// Reading.
impl<K, V, S> Cache<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    #[inline(always)]
    pub(crate) fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u64 {
        nearside_map::raw::spread(self.hasher.hash_one(key))
    }

    /// What the cache knows about `key`. It never waits, not even for a load of that key.
    #[inline(always)]
    pub fn get<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Lookup<Ref<'_, V>> {
        self.core.get(self.hash(key), key)
    }

    /// Like [`get`](Self::get), but it is not a use: it changes neither the entry's chance of
    /// eviction, nor its time to idle, nor the statistics.
    pub fn peek<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Lookup<Ref<'_, V>> {
        self.core.peek(self.hash(key), key)
    }

    /// Visits the entries that have not expired, negative ones included, in no set order.
    ///
    /// A key that has an entry all the while is visited exactly once, and no key twice. A visit is
    /// not a use. The iterator holds no lock and no guard, so the cache may be written meanwhile.
    pub fn iter(&self) -> Iter<'_, K, V> {
        Iter::new(&self.core)
    }

    /// The NUMA node that holds the entry for `key`, or would hold it. For a replicated cache it
    /// is the calling thread's.
    pub fn node_of<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> u32 {
        self.core.store.node_of(self.hash(key))
    }
}

/// Loading.
impl<K, V, S> Cache<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    /// Returns the cached answer for `key`, or else loads it. `None` means that the key has no
    /// value, and is cached as a negative entry.
    ///
    /// One caller runs its loader and the others wait for its answer. If that loader panics, the
    /// panic reaches its own caller only, and a waiter takes over. An answer that cannot be kept,
    /// or whose key is written or invalidated during the load, is returned but not cached.
    ///
    /// The loader runs with no lock held, and may use the cache.
    ///
    /// # Errors
    /// [`LoadError::Failed`] if the loader fails, be it this one or the one that was waited for.
    /// [`LoadError::Recursive`] if this is called from the loader of the same key.
    #[inline(always)]
    pub fn get_or_load<Q, E>(
        &self,
        key: &Q,
        loader: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Result<Option<Ref<'_, V>>, LoadError<E>>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
        E: Send + Sync + 'static,
    {
        self.get_or_load_with(key, || key.to_owned(), loader)
    }

    /// Like [`get_or_load`](Self::get_or_load), for a key such as [`Parts`](crate::Parts) that
    /// cannot make its owned form. `make_key` runs only on a miss.
    ///
    /// # Errors
    /// Also [`LoadError::KeyMismatch`], if `make_key` makes some other key.
    #[inline(always)]
    pub fn get_or_load_with<Q, E>(
        &self,
        key: &Q,
        make_key: impl FnOnce() -> K,
        loader: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Result<Option<Ref<'_, V>>, LoadError<E>>
    where
        Q: Hash + Equivalent<K> + ?Sized,
        E: Send + Sync + 'static,
    {
        let hash = self.hash(key);
        match self.core.get(hash, key) {
            Lookup::Found(value) => Ok(Some(value)),
            Lookup::Absent => Ok(None),
            Lookup::Unknown => self.load(hash, key, make_key, loader),
        }
    }

    #[inline(never)]
    fn load<Q: Equivalent<K> + ?Sized, E: Send + Sync + 'static>(
        &self,
        hash: u64,
        key: &Q,
        make_key: impl FnOnce() -> K,
        loader: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Loaded<'_, V, E> {
        let miss = self.miss(hash, key, make_key(), |_: Option<&V>| false)?;
        miss.load(None, loader)
    }

    #[inline]
    pub(crate) fn miss<Q: Equivalent<K> + ?Sized, R, E>(
        &self,
        hash: u64,
        key: &Q,
        owned: K,
        rejects: R,
    ) -> Result<Miss<'_, K, V, R>, LoadError<E>> {
        // An entry under another hash than its key's could never be invalidated.
        if !key.equivalent(&owned) || self.hash(&owned) != hash {
            return Err(LoadError::KeyMismatch);
        }
        Ok(Miss {
            core: &self.core,
            hash,
            key: Some(owned),
            rejects,
            rejected: None,
        })
    }

    /// The async form of [`get_or_load`](Self::get_or_load), for any runtime. It shares loads
    /// with blocking callers.
    ///
    /// The future is `Send` if the loader is. If it is dropped while it is loading, a waiter takes
    /// over. If it is kept but no longer polled, its waiters wait: see [`Request`] for deadlines.
    ///
    /// # Errors
    /// As for [`get_or_load`](Self::get_or_load).
    ///
    /// # Examples
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let tables = nearside_cache::Cache::<String, u32>::builder().max_entries(100).build()?;
    /// let find = || async { Ok::<_, std::io::Error>(Some(16384)) };
    /// assert_eq!(tables.get_or_load_async("users", find).await?.as_deref(), Some(&16384));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn get_or_load_async<Q, E, F>(
        &self,
        key: &Q,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<Ref<'_, V>>, LoadError<E>>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
        E: Send + Sync + 'static,
        F: Future<Output = Result<Option<V>, E>>,
    {
        let make_key = || key.to_owned();
        self.get_or_load_with_async(key, make_key, loader).await
    }

    /// The async form of [`get_or_load_with`](Self::get_or_load_with).
    ///
    /// # Errors
    /// As for [`get_or_load_with`](Self::get_or_load_with).
    pub async fn get_or_load_with_async<Q, E, F>(
        &self,
        key: &Q,
        make_key: impl FnOnce() -> K,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<Ref<'_, V>>, LoadError<E>>
    where
        Q: Hash + Equivalent<K> + ?Sized,
        E: Send + Sync + 'static,
        F: Future<Output = Result<Option<V>, E>>,
    {
        let hash = self.hash(key);
        match self.core.get(hash, key) {
            Lookup::Found(value) => return Ok(Some(value)),
            Lookup::Absent => return Ok(None),
            Lookup::Unknown => {}
        }
        let miss = self.miss(hash, key, make_key(), |_: Option<&V>| false)?;
        miss.load_async(pending::<()>(), loader).await
    }

    /// Starts a load that has a deadline, or that may reject the cached answer.
    ///
    /// ```
    /// # let cache = nearside_cache::Cache::<String, u32>::builder().max_entries(9).build()?;
    /// cache.insert("schema".to_owned(), 1);
    /// let version = cache
    ///     .request("schema")
    ///     .reject_if(|version| version < Some(&2))
    ///     .load_timeout(std::time::Duration::from_secs(1), || Ok::<_, String>(Some(2)))?;
    /// assert_eq!(version.as_deref(), Some(&2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn request<'k, Q>(
        &self,
        key: &'k Q,
    ) -> Request<'_, 'k, K, V, S, Q, impl FnOnce() -> K + use<'k, K, V, S, Q>>
    where
        Q: Hash + Equivalent<K> + ToOwned<Owned = K> + ?Sized,
    {
        self.request_with(key, || key.to_owned())
    }

    /// Like [`request`](Self::request), with a function that makes the owned key on a miss.
    pub fn request_with<'k, Q, M>(&self, key: &'k Q, make_key: M) -> Request<'_, 'k, K, V, S, Q, M>
    where
        Q: Hash + Equivalent<K> + ?Sized,
        M: FnOnce() -> K,
    {
        Request {
            cache: self,
            key,
            make_key,
            rejects: |_| false,
        }
    }
}

/// Writing. Once one of these calls has returned, no load of an affected key that began before it
/// is stored, or handed to a caller who begins after it. None of them waits for a loader.
impl<K, V, S> Cache<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    fn put(&self, key: K, answer: Option<V>, wishes: Wishes) -> Admission {
        self.core.insert(self.hash(&key), key, answer, wishes)
    }

    /// Gives `key` a value, in one step with the removal of its old value or negative entry. That
    /// is removed even if the new value is refused.
    pub fn insert(&self, key: K, value: V) -> Admission {
        self.put(key, Some(value), Wishes::default())
    }

    /// Records that `key` has no value. In all else it is like [`insert`](Self::insert).
    pub fn insert_absent(&self, key: K) -> Admission {
        self.put(key, None, Wishes::default())
    }

    /// Like [`insert`](Self::insert), with a time to live that overrides the cache's.
    pub fn insert_with_ttl(&self, key: K, value: V, time_to_live: Duration) -> Admission {
        let wishes = Wishes {
            time_to_live: Some(time_to_live),
            ..Wishes::default()
        };
        self.put(key, Some(value), wishes)
    }

    /// Like [`insert`](Self::insert), for a value that is never evicted. It counts against the
    /// budget, and can still expire, be invalidated, or be replaced by one that is not pinned.
    pub fn insert_pinned(&self, key: K, value: V) -> Admission {
        let wishes = Wishes {
            pinned: true,
            ..Wishes::default()
        };
        self.put(key, Some(value), wishes)
    }

    /// Forgets `key`, and says whether the cache had an answer for it.
    pub fn invalidate<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> bool {
        self.core.invalidate(self.hash(key), key)
    }

    /// Forgets every key that `matches`, and returns how many of them had an answer.
    ///
    /// What is loaded for those keys while it runs is forgotten too, because a loader may have
    /// read an entry that was still to go. The count may leave those out.
    ///
    /// It takes time in proportion to the size of the cache. `matches` may see a key more than
    /// once. It sees the keys that are being loaded, or just have been, while shards are locked,
    /// so of this cache's methods it may call only [`get`](Self::get) and [`peek`](Self::peek).
    pub fn invalidate_if(&self, matches: impl FnMut(&K) -> bool) -> usize {
        self.core.invalidate_if(matches)
    }

    /// Forgets every key. It takes time in proportion to the size of the cache.
    pub fn invalidate_all(&self) {
        self.core.invalidate_if(|_| true);
    }

    /// Removes what has expired, evicts down to a lowered budget, and drops every value that has
    /// left the cache and that no [`Ref`] holds. It waits for open guards, as
    /// [`nearside_rcu::flush`] does.
    ///
    /// A cache works without it: writes do the same, a little at a time.
    ///
    /// # Errors
    /// Those of [`nearside_rcu::flush`], such as that the caller holds a guard.
    pub fn flush(&self) -> Result<(), FlushError> {
        self.core.flush()
    }
}

/// Budgets and statistics. A raised budget applies at once. After a lowered one the cache stops
/// growing, shrinks as it is written, and is within the budget when [`flush`](Self::flush) returns.
impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> Cache<K, V, S> {
    fn resize(&self, kind: Kind, unit: Unit, limit: usize) -> Result<(), BudgetError> {
        let (budget, setting) = (self.core.budget(kind), budget_setting(kind, unit));
        if budget.unit != unit {
            let built_with = budget_setting(kind, budget.unit);
            return Err(BudgetError::WrongUnit {
                setting,
                built_with,
            });
        }
        budget.resize(limit, setting)?;
        if budget.is_overdrawn() {
            // Shards could go on growing with what they leased under the old limit.
            self.core.recall_leases(kind);
        }
        Ok(())
    }

    /// Changes the budget of a cache that was built with [`Builder::max_entries`].
    ///
    /// # Errors
    /// If it was not, or if the pinned entries would not fit.
    pub fn set_max_entries(&self, entries: usize) -> Result<(), BudgetError> {
        self.resize(Kind::Found, Unit::Entries, entries)
    }

    /// Changes the budget of a cache that was built with [`Builder::max_bytes`].
    ///
    /// # Errors
    /// If it was not, or if the pinned entries would not fit.
    pub fn set_max_bytes(&self, bytes: usize) -> Result<(), BudgetError> {
        self.resize(Kind::Found, Unit::Bytes, bytes)
    }

    /// Changes a negative budget that counts entries.
    ///
    /// # Errors
    /// If it counts bytes.
    pub fn set_max_negative_entries(&self, entries: usize) -> Result<(), BudgetError> {
        self.resize(Kind::Absent, Unit::Entries, entries)
    }

    /// Changes a negative budget that counts bytes.
    ///
    /// # Errors
    /// If it counts entries.
    pub fn set_max_negative_bytes(&self, bytes: usize) -> Result<(), BudgetError> {
        self.resize(Kind::Absent, Unit::Bytes, bytes)
    }

    /// What the cache has done and what it holds. It briefly stops writers, but not hits.
    pub fn stats(&self) -> Stats {
        self.core.stats()
    }

    /// How many values the cache holds: [`Stats::entries`].
    pub fn len(&self) -> usize {
        self.stats().entries as usize
    }

    /// Whether the cache holds no value. It may still hold negative entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The NUMA nodes that the cache got for its placement.
    pub fn homes(&self) -> Homes {
        self.core.store.homes()
    }
}

impl<'a, K, V, S> IntoIterator for &'a Cache<K, V, S>
where
    K: Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
{
    type Item = EntryRef<'a, K, V>;
    type IntoIter = Iter<'a, K, V>;

    fn into_iter(self) -> Self::IntoIter {
        Iter::new(&self.core)
    }
}

// A panic in a loader, or in any other of the user's functions, leaves the cache consistent.
impl<K, V, S> UnwindSafe for Cache<K, V, S>
where
    K: RefUnwindSafe + Send + Sync + 'static,
    V: RefUnwindSafe + Send + Sync + 'static,
    S: UnwindSafe,
{
}

impl<K, V, S> RefUnwindSafe for Cache<K, V, S>
where
    K: RefUnwindSafe + Send + Sync + 'static,
    V: RefUnwindSafe + Send + Sync + 'static,
    S: RefUnwindSafe,
{
}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static, S> fmt::Debug for Cache<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cache = f.debug_struct("Cache");
        for kind in Kind::BOTH {
            let budget = self.core.budget(kind);
            cache.field(budget_setting(kind, budget.unit), &budget.limit());
        }
        let shards = self.core.shards.len();
        cache.field("shards", &shards).finish_non_exhaustive()
    }
}
