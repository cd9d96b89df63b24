//! Writing one key: insertion and removal.
//!
//! Models: `loom_load_against_insert`, `loom_load_against_invalidate`.

use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use equivalent::Equivalent;
use nearside_rcu::Ref;
use nearside_sync::atomic::Ordering::SeqCst;
use nearside_sync::atomic::fence;

use crate::cache::Cache;
use crate::entry::{Pending, Word};
use crate::listener::RemovalCause;
use crate::rules::Options;
use crate::table::Probe;
use crate::write::{Admission, Deferred};

/// Writing. Once one of these calls has returned, no load of the key that began before it is stored,
/// or handed to a caller who begins after it. None of them waits for a loader.
impl<K: Hash + Eq, V, S: BuildHasher> Cache<K, V, S> {
    /// Gives `key` a value, in one step with the removal of its old value or negative entry. That
    /// is removed even if the new value is refused.
    ///
    /// ```
    /// use nearside_cache::{Admission, Cache};
    ///
    /// let names = Cache::<u32, &str>::builder().max_entries(1).build()?;
    /// assert_eq!(names.insert(1, "one"), Admission::Kept);
    /// assert_eq!(names.insert_pinned(2, "two"), Admission::Kept);
    /// assert_eq!(names.insert(3, "three"), Admission::TooLarge);
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    pub fn insert(&self, key: K, value: V) -> Admission {
        self.put(key, Some(value), Options::default())
    }

    /// Records that `key` has no value. In all else it is like [`insert`](Self::insert).
    pub fn insert_absent(&self, key: K) -> Admission {
        self.put(key, None, Options::default())
    }

    /// Like [`insert`](Self::insert), with a time to live that overrides the cache's.
    pub fn insert_with_ttl(&self, key: K, value: V, time_to_live: Duration) -> Admission {
        if !self.store.expiry.has_clock() {
            self.invalidate(&key);
            return Admission::NoClock;
        }
        let time_to_live = Some(time_to_live);
        self.put(
            key,
            Some(value),
            Options {
                time_to_live,
                is_pinned: false,
            },
        )
    }

    /// Like [`insert`](Self::insert), for a value that is never evicted. It counts against the
    /// budget, and can still expire, be invalidated, or be replaced by one that is not pinned.
    pub fn insert_pinned(&self, key: K, value: V) -> Admission {
        self.put(
            key,
            Some(value),
            Options {
                time_to_live: None,
                is_pinned: true,
            },
        )
    }

    fn put(&self, key: K, answer: Option<V>, options: Options) -> Admission {
        let (store, hash) = (&self.store, self.hash(&key));
        let index = store.shard_of(hash);
        store.domain.check_copy();
        store.shards[index].prefetch();
        let shape = (self.rules.shape).with(Word::Expires, options.time_to_live.is_some());
        let mut entry = self.pending(hash, key, shape);
        entry.set_answer(answer);
        let terms = self.rules.apply(&mut entry, options, &store.expiry);
        let (shard, node) = (&store.shards[index], entry.node());
        // One that is refused is dropped last, with no lock held.
        let mut entry = Some(entry);
        let mut deferred = Deferred::new(store);
        let mut state = shard.state.lock();
        store.prefetch_for(&state, index, node.hash);
        if state.flights.is_empty()
            && state.table.find(node.hash, |_| true).is_none()
            && let Some(victim) = store.exchange(&mut state, node, terms)
        {
            entry.map(Pending::into_node);
            shard.summary.update(&state);
            drop(state);
            // SAFETY: it has just been unlinked, which happens once.
            unsafe { store.retire(victim) };
            return Admission::Kept;
        }
        deferred.write_locked(index, state, terms.now, |writer| {
            let new = entry.as_ref().expect("it is stored once");
            let old = writer.claim(hash as u32, Self::has_key(new.key()));
            let admission = writer.insert(hash, new.node(), old, terms.is_pinned)?;
            entry
                .take_if(|_| admission.is_kept())
                .map(Pending::into_node);
            Ok(admission)
        })
    }

    /// Forgets `key`, and says whether the cache had an answer for it.
    ///
    /// Change the source first. If others must not see the old answer in between, see
    /// [`withhold`](Self::withhold).
    pub fn invalidate<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> bool {
        let (store, hash) = (&self.store, self.hash(key));
        if self.is_unknown(hash, key) {
            return false;
        }
        let mut deferred = Deferred::new(store);
        let index = store.shard_of(hash);
        store.shards[index].prefetch();
        let mut writer = deferred.lock(index, store.expiry.now());
        let old = writer.claim(hash as u32, Self::has_key(key));
        old.is_some_and(|old| writer.remove(old, RemovalCause::Invalidated))
    }

    /// Whether a look without the lock shows that `key` has no entry and no load. Most invalidations
    /// that a catalog gets are of such keys.
    #[inline]
    fn is_unknown<Q: Equivalent<K> + ?Sized>(&self, hash: u64, key: &Q) -> bool {
        let store = &self.store;
        store.domain.check_copy();
        // ORDERING: pairs with the fence in `flights::order_start`.
        fence(SeqCst);
        // A replica may still show what the original's table has just lost.
        store.replicas.is_none() && !store.shards[store.shard_of(hash)].summary.is_loading() && {
            let root = store.front.of_hash(hash);
            matches!(
                root.probe(hash as u32, &mut store.domain.hazard(), Self::has_key(key)),
                Probe::Missing
            )
        }
    }

    /// Forgets `key` as [`invalidate`](Self::invalidate) does, and returns the value that it had.
    ///
    /// ```
    /// let tickets = nearside_cache::Cache::<u32, &str>::builder().max_entries(9).build()?;
    /// _ = tickets.insert(7, "admit one");
    /// assert_eq!(tickets.remove(&7).as_deref(), Some(&"admit one"));
    /// assert!(tickets.remove(&7).is_none());
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    pub fn remove<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Option<Ref<'_, V>> {
        let (store, hash) = (&self.store, self.hash(key));
        if self.is_unknown(hash, key) {
            return None;
        }
        let mut deferred = Deferred::new(store);
        let index = store.shard_of(hash);
        store.shards[index].prefetch();
        let mut writer = deferred.lock(index, store.expiry.now());
        let old = writer.claim(hash as u32, Self::has_key(key))?;
        // SAFETY: it is in the table, and we have the lock.
        let held = unsafe { self.hold(old) };
        let was_live = writer.remove(old, RemovalCause::Invalidated);
        drop(writer);
        held.into_value().filter(|_| was_live)
    }
}
