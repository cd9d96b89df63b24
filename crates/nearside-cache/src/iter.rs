//! Iteration.

use std::iter::FusedIterator;
use std::ops::Range;
use std::{fmt, vec};

use crate::cache::Cache;
use crate::entry::{Held, Node};
use crate::store::Store;

/// One entry of a cache, kept alive as a [`Ref`](crate::Ref) keeps a value.
pub struct EntryRef<'a, K, V>(Held<'a, K, V>);

impl<K, V> EntryRef<'_, K, V> {
    /// The key.
    pub fn key(&self) -> &K {
        self.0.key()
    }

    /// The value, or `None` for a negative entry.
    pub fn value(&self) -> Option<&V> {
        self.0.value()
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for EntryRef<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_tuple("EntryRef");
        tuple.field(self.key()).field(&self.value()).finish()
    }
}

/// The iterator of [`Cache::iter`].
pub struct Iter<'a, K, V> {
    store: &'a Store,
    /// The shards that are still to come, after the current one.
    shards: Range<usize>,
    /// What is left of the current shard. Unlike entries, hashes can be kept without holding them.
    hashes: vec::IntoIter<u32>,
    /// What is left of the current hash.
    entries: Vec<Held<'a, K, V>>,
}

impl<K, V, S> Cache<K, V, S> {
    /// Visits the entries that have not expired, negative ones included, in no set order.
    ///
    /// A key that has an entry all the while is visited exactly once, and no key twice. A visit is
    /// not a use. The iterator holds no lock, so the cache may be written meanwhile.
    pub fn iter(&self) -> Iter<'_, K, V> {
        Iter {
            store: &self.store,
            shards: 0..self.store.shards.len(),
            hashes: vec::IntoIter::default(),
            entries: Vec::new(),
        }
    }
}

impl<'a, K: Eq, V, S> IntoIterator for &'a Cache<K, V, S> {
    type Item = EntryRef<'a, K, V>;
    type IntoIter = Iter<'a, K, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<K: Eq, V> Iter<'_, K, V> {
    /// Holds one entry for each key of the current shard that has this hash.
    fn hold_all(&mut self, hash: u32) {
        let (store, entries) = (self.store, &mut self.entries);
        let root = store.originals().of_shard(self.shards.start - 1);
        loop {
            let is_seen = |node: Node, seen: &Held<'_, K, V>| {
                seen.node() == node || Cache::<K, V>::has_key(seen.key())(node)
            };
            let is_new = &mut |node: Node| {
                node.hash == hash && !entries.iter().any(|seen| is_seen(node, seen))
            };
            let Some((node, hazard)) = root.find(&store.domain, hash, is_new) else {
                return;
            };
            // SAFETY: the hazard holds this entry, which has the cache's types (TYPED).
            entries.push(unsafe { Held::new(node, hazard) });
        }
    }
}

impl<'a, K: Eq, V> Iterator for Iter<'a, K, V> {
    type Item = EntryRef<'a, K, V>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(entry) = self.entries.pop() {
                if self.store.expiry.is_live(entry.node()) {
                    return Some(EntryRef(entry));
                }
            } else if let Some(hash) = self.hashes.next() {
                self.hold_all(hash);
            } else {
                let state = self.store.shards[self.shards.next()?].state.lock();
                let mut hashes = Vec::from_iter(state.table.nodes().map(|node| node.hash));
                drop(state);
                hashes.sort_unstable();
                hashes.dedup();
                self.hashes = hashes.into_iter();
            }
        }
    }
}

impl<K: Eq, V> FusedIterator for Iter<'_, K, V> {}

impl<K, V> fmt::Debug for Iter<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}
