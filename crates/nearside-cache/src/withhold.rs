//! Keeping keys and tags out of the cache for a while. To invalidate a tag is to withhold it for
//! no time.
//!
//! # Invariants
//! - KEPT_OUT: no entry is stored while its shard withholds its key or one of its tags.
//! - OVERLAPPED: a load that overlaps the hold is not stored, even if it ends later, and is handed to
//!   nobody who began after it did. A key's flight is unwanted from its start. A tag is logged as
//!   invalidated when the hold ends.
//! - ALL_SHARDS: no shard stops withholding a tag until every shard has lost its entries. So an answer
//!   that was made from one of those is not stored either.
//!
//! Models: `loom_withheld_key_across_a_commit`, `loom_withheld_tag_across_a_commit`,
//! `loom_load_against_invalidate_tag`.

use std::fmt;
use std::hash::{BuildHasher, Hash};

use equivalent::Equivalent;

use nearside_sync::hash::RandomState;

use crate::cache::Cache;
use crate::listener::RemovalCause;
use crate::store::Store;
use crate::write::Deferred;

/// How many entries go in one hold of a lock, at most.
const BATCH: usize = 64;

/// Keeps keys and tags out of a cache until it is dropped. See [`Cache::withhold`].
///
/// It holds no lock, so it may be kept across I/O or an `.await`, and sent to another thread.
#[must_use = "the keys and tags are withheld only until this is dropped"]
pub struct Withheld<'c, K, V, S = RandomState> {
    cache: &'c Cache<K, V, S>,
    hashes: Vec<u64>,
    tags: Vec<TagHold<'c>>,
}

/// Tags, and changes that commit.
impl<K: Hash + Eq, V, S: BuildHasher> Cache<K, V, S> {
    /// Forgets every entry that has `tag`, negative ones included, and returns how many there were.
    /// Loads that are under way are not stored if their answer turns out to have it.
    ///
    /// It takes each shard's lock twice, and otherwise time in proportion to what it removes.
    ///
    /// ```
    /// use nearside_cache::Cache;
    ///
    /// let rows = Cache::<(u64, u32), String>::builder()
    ///     .max_entries(1_000)
    ///     .tags(|&(table, _), _| [table])
    ///     .build()?;
    /// _ = rows.insert((1, 1), "Ada".to_owned());
    /// _ = rows.insert_absent((1, 2));
    /// _ = rows.insert((2, 1), "Oslo".to_owned());
    /// assert_eq!((rows.invalidate_tag(1), rows.len()), (2, 1));
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    pub fn invalidate_tag(&self, tag: u64) -> usize {
        self.withholding().add_tag(tag)
    }

    /// Forgets `key`, and keeps it out of the cache until the guard is dropped. Meanwhile lookups
    /// miss it, each loader's answer goes only to its own caller, and insertions are refused. Hits on
    /// other keys cost nothing more.
    ///
    /// Take the guard before a change commits, and drop it after. Then no caller who begins after the
    /// commit gets the old answer, as one could before an [`invalidate`](Self::invalidate).
    ///
    /// ```
    /// use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    ///
    /// let balances = nearside_cache::Cache::<u64, u32>::builder().max_entries(100).build()?;
    /// let committed = AtomicU32::new(10);
    /// let read = || *balances.get_or_insert_with(&7, || committed.load(SeqCst));
    /// assert_eq!(read(), 10);
    ///
    /// let withheld = balances.withhold(&7);
    /// assert_eq!(read(), 10);
    /// committed.store(20, SeqCst);
    /// assert_eq!(read(), 20);
    /// drop(withheld);
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    pub fn withhold<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> Withheld<'_, K, V, S> {
        let mut withheld = self.withholding();
        withheld.add(key);
        withheld
    }

    /// Like [`withhold`](Self::withhold), for every answer that has `tag`. Callers may still share a
    /// load, but none gets an answer from one that began before it did.
    pub fn withhold_tag(&self, tag: u64) -> Withheld<'_, K, V, S> {
        let mut withheld = self.withholding();
        withheld.add_tag(tag);
        withheld
    }

    /// A guard that withholds nothing yet, for a transaction to add to as it writes.
    pub fn withholding(&self) -> Withheld<'_, K, V, S> {
        self.store.domain.check_copy();
        Withheld {
            cache: self,
            hashes: Vec::new(),
            tags: Vec::new(),
        }
    }
}

impl<K: Hash + Eq, V, S: BuildHasher> Withheld<'_, K, V, S> {
    /// Withholds `key` too, and says whether the cache had an answer for it.
    pub fn add<Q: Hash + Equivalent<K> + ?Sized>(&mut self, key: &Q) -> bool {
        let (store, hash) = (&self.cache.store, self.cache.hash(key));
        let mut deferred = Deferred::new(store);
        let mut writer = deferred.lock(store.shard_of(hash), store.expiry.now());
        writer.state.holds.keys.add(hash);
        self.hashes.push(hash);
        let old = writer.claim(hash as u32, Cache::<K, V, S>::has_key(key));
        old.is_some_and(|old| writer.remove(old, RemovalCause::Invalidated))
    }

    /// Withholds `tag` too, and returns how many entries had it.
    pub fn add_tag(&mut self, tag: u64) -> usize {
        if self.cache.rules.tags.is_none() {
            return 0;
        }
        let mut hold = TagHold {
            store: &self.cache.store,
            tag,
            shards: 0,
        };
        let removed = hold.begin();
        self.tags.push(hold);
        removed
    }
}

impl<K, V, S> Drop for Withheld<'_, K, V, S> {
    fn drop(&mut self) {
        let store = &self.cache.store;
        for &hash in &self.hashes {
            store.shards[store.shard_of(hash)]
                .state
                .lock()
                .holds
                .keys
                .remove(hash);
        }
    }
}

impl<K, V, S> fmt::Debug for Withheld<'_, K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Withheld")
            .field("keys", &self.hashes.len())
            .field(
                "tags",
                &Vec::from_iter(self.tags.iter().map(|hold| hold.tag)),
            )
            .finish()
    }
}

struct TagHold<'s> {
    store: &'s Store,
    tag: u64,
    /// How many shards are withholding it.
    shards: usize,
}

impl TagHold<'_> {
    /// Returns how many live entries it removed.
    fn begin(&mut self) -> usize {
        let (store, tag, now) = (self.store, self.tag, self.store.expiry.now());
        let (mut deferred, mut removed) = (Deferred::new(store), 0);
        for index in 0..store.shards.len() {
            let mut writer = deferred.lock(index, now);
            writer.state.holds.tags.add(tag);
            self.shards += 1;
            for nth in 1.. {
                let next = writer.state.tagged.range((tag, None)..).next();
                let Some(&(_, Some(node))) = next.filter(|(other, _)| *other == tag) else {
                    break;
                };
                removed += usize::from(writer.remove(node, RemovalCause::Invalidated));
                if nth % BATCH == 0 {
                    drop(writer);
                    deferred.run();
                    writer = deferred.lock(index, now);
                }
            }
            drop(writer);
            deferred.run();
        }
        if removed > 1 {
            store.domain.collect();
        }
        removed
    }
}

impl Drop for TagHold<'_> {
    fn drop(&mut self) {
        for shard in &self.store.shards[..self.shards] {
            let mut state = shard.state.lock();
            state.flights.note_invalidation(self.tag);
            state.holds.tags.remove(self.tag);
        }
    }
}
