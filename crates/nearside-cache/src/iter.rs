//! Iteration.

use std::iter::FusedIterator;
use std::ops::Range;
use std::{fmt, vec};

use crate::shard::Core;
use crate::store::Held;

/// One entry of a cache, kept alive as a [`Ref`](crate::Ref) keeps a value.
pub struct EntryRef<'a, K, V>(Held<'a, K, V>);

impl<K, V> EntryRef<'_, K, V> {
    /// The key.
    pub fn key(&self) -> &K {
        &self.0.key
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

/// The iterator of [`Cache::iter`](crate::Cache::iter).
pub struct Iter<'a, K: Send + Sync + 'static, V: Send + Sync + 'static> {
    core: &'a Core<K, V>,
    shards: Range<usize>,
    /// What is left of the current shard.
    hashes: vec::IntoIter<u64>,
    /// What is left of the current hash.
    entries: Vec<Held<'a, K, V>>,
}

impl<'a, K: Send + Sync + 'static, V: Send + Sync + 'static> Iter<'a, K, V> {
    pub(crate) fn new(core: &'a Core<K, V>) -> Self {
        Self {
            core,
            shards: 0..core.shards.len(),
            hashes: vec::IntoIter::default(),
            entries: Vec::new(),
        }
    }
}

impl<'a, K: Eq + Send + Sync + 'static, V: Send + Sync + 'static> Iterator for Iter<'a, K, V> {
    type Item = EntryRef<'a, K, V>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(entry) = self.entries.pop() {
                let comes_again = self.entries.iter().any(|other| other.key == entry.key);
                if !comes_again && self.core.expiry.is_live(&entry) {
                    return Some(EntryRef(entry));
                }
            } else if let Some(hash) = self.hashes.next() {
                self.core.hold_all(hash, &mut self.entries);
            } else {
                self.hashes = self.core.hashes_in(self.shards.next()?).into_iter();
            }
        }
    }
}

impl<K: Eq + Send + Sync + 'static, V: Send + Sync + 'static> FusedIterator for Iter<'_, K, V> {}

impl<K: Send + Sync + 'static, V: Send + Sync + 'static> fmt::Debug for Iter<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}
