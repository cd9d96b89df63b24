//! Lookups.
//!
//! A hit takes no lock and performs no atomic read-modify-write. It writes the thread's own hazard
//! slot and counter, and the entry only if that is not warm.
//!
//! Progress: wait-free. A lookup that removes expired entries, or copies one to its node, only tries
//! the shard's lock. Model: `loom_hit_against_evict`.

use std::hash::{BuildHasher, Hash};
use std::ptr::NonNull;

use equivalent::Equivalent;
use nearside_rcu::Ref;
use nearside_rcu::raw::Hazard;
use nearside_sync::atomic::Ordering::Acquire;
use nearside_sync::atomic::fence;
use nearside_sync::cold;

use crate::cache::Cache;
use crate::entry::{Held, Kind, Node};
use crate::expiry::Age;
use crate::lookup::Lookup;
use crate::store::{Directory, Outcome, Replica};
use crate::table::Probe;
use crate::write::Deferred;

/// The outcome of the part of a lookup that is inlined. Hits have been counted.
pub(crate) enum Glance<'c, V> {
    Found(Ref<'c, V>),
    Absent,
    Missing,
    /// It takes a closer look to tell.
    Unsure,
}

impl<'c, V> Glance<'c, V> {
    /// The answer, or else whether the key is known to be missing.
    #[inline(always)]
    pub(crate) fn answer(self) -> Result<Option<Ref<'c, V>>, bool> {
        match self {
            Self::Found(value) => Ok(Some(value)),
            Self::Absent => Ok(None),
            Self::Missing => Err(true),
            Self::Unsure => Err(false),
        }
    }
}

/// Reading.
impl<K: Hash + Eq, V, S: BuildHasher> Cache<K, V, S> {
    /// What the cache knows about `key`. It does not wait for a load of that key.
    ///
    /// ```
    /// use nearside_cache::{Cache, Lookup};
    ///
    /// let oids = Cache::<String, u32>::builder().max_entries(100).build()?;
    /// _ = oids.insert("pg_class".to_owned(), 1259);
    /// _ = oids.insert_absent("dropped".to_owned());
    /// assert_eq!(oids.get("pg_class").map(|oid| *oid), Lookup::Found(1259));
    /// assert_eq!(oids.get("dropped"), Lookup::Absent);
    /// assert_eq!(oids.get("other"), Lookup::Unknown);
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    #[inline(always)]
    pub fn get<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Lookup<Ref<'_, V>> {
        let hash = self.hash(key);
        match self.glance(hash, key, |_| false) {
            Glance::Found(value) => Lookup::Found(value),
            Glance::Absent => Lookup::Absent,
            Glance::Missing => {
                self.store.count(Outcome::Miss);
                Lookup::Unknown
            }
            Glance::Unsure => self.get_slowly(hash, key).map(settled),
        }
    }

    /// Like [`get`](Self::get), but it is not a use: it changes neither the entry's chance of
    /// eviction, nor its time to idle, nor the statistics, and it removes nothing.
    pub fn peek<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Lookup<Ref<'_, V>> {
        let entry = self.find(self.store.originals(), self.hash(key), key);
        lookup_of(entry.filter(|entry| self.store.expiry.is_live(entry.node())))
    }

    /// Whether the cache has a value for `key`. Like [`peek`](Self::peek), it is not a use.
    pub fn contains_key<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> bool {
        self.peek(key).is_found()
    }

    /// Settles the usual lookups in few enough instructions to inline. An answer that the caller
    /// `rejects` is left to `look_up`.
    #[inline(always)]
    pub(crate) fn glance<Q: Equivalent<K> + ?Sized>(
        &self,
        hash: u64,
        key: &Q,
        rejects: impl FnMut(Option<&V>) -> bool,
    ) -> Glance<'_, V> {
        let root = self.store.front.of_hash(hash);
        let Some(mut hazard) = self.store.domain.try_hazard() else {
            cold();
            return Glance::Unsure;
        };
        let probe = root.probe_once(hash as u32, &mut hazard, Self::has_key(key));
        self.conclude(probe, hazard, rejects)
    }

    /// Like `glance`, with a whole search, in the tables of the thread's node.
    #[inline]
    pub(crate) fn search<Q: Equivalent<K> + ?Sized>(
        &self,
        hash: u64,
        key: &Q,
        rejects: impl FnMut(Option<&V>) -> bool,
    ) -> Glance<'_, V> {
        let root = self.store.nearest().of_hash(hash);
        let mut hazard = self.store.domain.hazard();
        match root.probe(hash as u32, &mut hazard, Self::has_key(key)) {
            Probe::Missing if self.store.replicas.is_some() => Glance::Unsure,
            probe => self.conclude(probe, hazard, rejects),
        }
    }

    #[inline(always)]
    fn conclude<'c>(
        &'c self,
        probe: Probe,
        hazard: Hazard<'c>,
        mut rejects: impl FnMut(Option<&V>) -> bool,
    ) -> Glance<'c, V> {
        let store = &self.store;
        let node = match probe {
            Probe::Found(node) => node,
            Probe::Missing if !store.expiry.is_upkeep_due() => return Glance::Missing,
            Probe::Missing | Probe::Unsure => {
                cold();
                return Glance::Unsure;
            }
        };
        if !node.is_plain() {
            cold();
            if node.is_timed() && !store.expiry.try_use(node) {
                return Glance::Unsure;
            }
            if node.kind() == Kind::Absent {
                if rejects(None) {
                    return Glance::Unsure;
                }
                node.reference();
                store.count(Outcome::NegativeHit);
                return Glance::Absent;
            }
        }
        // SAFETY: the hazard protects this entry, which has our types (TYPED) and a value.
        let value = unsafe { node.value_unchecked::<K, V>() };
        if rejects(Some(value)) {
            return Glance::Unsure;
        }
        node.reference();
        store.count(Outcome::Hit);
        let value = NonNull::from(value);
        // SAFETY: as above. The `Ref` takes the hazard over.
        Glance::Found(unsafe { Ref::map(hazard.into_ref(node.as_ptr()), |_| value.as_ref()) })
    }

    #[inline(never)]
    fn get_slowly<Q: Equivalent<K> + ?Sized>(&self, hash: u64, key: &Q) -> Lookup<Ref<'_, V>> {
        let entry = match self.search(hash, key, |_| false).answer() {
            Ok(answer) => return answer.map_or(Lookup::Absent, Lookup::Found),
            Err(true) => None,
            Err(false) => self.look_up(hash, key).map(|(entry, _)| entry),
        };
        self.store
            .count(Outcome::of(entry.as_ref().map(Held::node)));
        lookup_of(entry)
    }

    pub(crate) fn find<Q: Equivalent<K> + ?Sized>(
        &self,
        tables: &Directory,
        hash: u64,
        key: &Q,
    ) -> Option<Held<'_, K, V>> {
        // As `Table::find` does, or a writer could wait for ever for the two to agree.
        let mut is_it = |node: Node| node.hash == hash as u32 && Self::has_key(key)(node);
        let found = (tables.of_hash(hash)).find(&self.store.domain, hash as u32, &mut is_it);
        if found.is_none() && self.store.replicas.is_some() {
            // ORDERING: pairs with the fence in `Writer::unlink`: we see that the copies have gone.
            fence(Acquire);
        }
        found.map(|found| self.typed(found))
    }

    /// The key's entry, unless it has expired, with the use recorded but not counted. It is never a
    /// copy, so it can be compared with what a writer finds.
    pub(crate) fn look_up<Q: Equivalent<K> + ?Sized>(
        &self,
        hash: u64,
        key: &Q,
    ) -> Option<(Held<'_, K, V>, Age)> {
        let store = &self.store;
        if store.expiry.claim_upkeep() {
            store.tend(store.shard_of(hash));
        }
        let entry = self.find(store.originals(), hash, key)?;
        let age = store.expiry.use_entry(entry.node());
        if age == Age::Expired {
            let mut deferred = Deferred::hurried(store);
            if let Some(mut writer) = deferred.try_lock(store.shard_of(hash), store.expiry.now()) {
                writer.remove_if_expired(entry.node());
            }
            drop(entry);
            return None;
        }
        if let Some(replicas) = &store.replicas {
            self.replicate(replicas.nodes.local(), hash, key, &entry);
        }
        Some((entry, age))
    }

    /// Brings the node's copy of `original` up to date, or makes one if the shard is not locked.
    fn replicate<Q: Equivalent<K> + ?Sized>(
        &self,
        replica: &Replica,
        hash: u64,
        key: &Q,
        original: &Held<'_, K, V>,
    ) {
        let (store, node) = (&self.store, original.node());
        if let Some(local) = self.find(&replica.directory, hash, key) {
            return store.expiry.copy_use(node, local.node());
        }
        // The node that has the entry needs no copy. One that is not added is dropped last.
        let copier = self
            .copier
            .filter(|_| store.homes.of_hash(hash) != replica.home);
        let mut copy = copier.map(|copy| copy(original, replica.home));
        let mut deferred = Deferred::hurried(store);
        if let Some(mut writer) = deferred.try_lock(store.shard_of(hash), 0)
            && writer.state.table.contains(node)
            && writer.state.replicas[replica.position]
                .find(node.hash, Self::has_key(key))
                .is_none()
        {
            writer.add_to_replica(replica, copy.take().map_or(node, |copy| copy.into_node()));
        }
    }
}

/// Takes a `Ref` that a call has returned into registers. Otherwise a hit at the same call site would
/// be written to that call's stack slot in words, and read back whole, which stalls.
#[inline(always)]
pub(crate) fn settled<V>(value: Ref<'_, V>) -> Ref<'_, V> {
    Ref::map(value, |value| value)
}

#[inline(always)]
fn lookup_of<K, V>(entry: Option<Held<'_, K, V>>) -> Lookup<Ref<'_, V>> {
    match entry.map(Held::into_value) {
        Some(Some(value)) => Lookup::Found(value),
        Some(None) => Lookup::Absent,
        None => Lookup::Unknown,
    }
}
