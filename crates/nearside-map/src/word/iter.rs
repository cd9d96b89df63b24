//! The map's iterator, which copies one shard at a time.

use std::fmt;
use std::hash::BuildHasher;
use std::iter::FusedIterator;
use std::marker::PhantomData;

use nearside_rcu::pin;

use super::table::WordTable;
use super::{Word, WordMap};
use crate::shards::Cursor;

/// The entries of a [`WordMap`]. See [`WordMap::iter`].
pub struct Iter<'map, K, V> {
    table: &'map WordTable,
    cursor: Cursor,
    /// What is left of the last shard.
    copied: Vec<(u64, u64)>,
    entries: PhantomData<(K, V)>,
}

impl<'map, K, V> Iter<'map, K, V> {
    pub(super) fn new(table: &'map WordTable) -> Self {
        let copied = Vec::from_iter(table.apart(&pin()));
        Self {
            table,
            cursor: Cursor::START,
            copied,
            entries: PhantomData,
        }
    }

    /// The next entry, as it is stored.
    pub(super) fn next_words(&mut self) -> Option<(u64, u64)> {
        while self.copied.is_empty() {
            let guard = pin();
            self.copied
                .extend(self.table.next_shard(&mut self.cursor, &guard)?);
        }
        self.copied.pop()
    }
}

impl<K: Word, V: Word> Iterator for Iter<'_, K, V> {
    type Item = (K, V);

    fn next(&mut self) -> Option<(K, V)> {
        let (key, value) = self.next_words()?;
        Some((K::from_word(key), V::from_word(value)))
    }
}

impl<K: Word, V: Word> FusedIterator for Iter<'_, K, V> {}

impl<K, V> fmt::Debug for Iter<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

impl<'map, K: Word, V: Word, S: BuildHasher> IntoIterator for &'map WordMap<K, V, S> {
    type Item = (K, V);
    type IntoIter = Iter<'map, K, V>;

    fn into_iter(self) -> Iter<'map, K, V> {
        self.iter()
    }
}
