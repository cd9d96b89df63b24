//! The map's iterators, which copy one shard at a time.

use std::fmt;
use std::hash::BuildHasher;
use std::iter::FusedIterator;

use super::convert::Word;
use super::map::WordMap;
use crate::RandomState;
use crate::shards::Cursor;

/// A walk over a map's entries, as they are stored.
#[derive(Clone)]
pub(super) struct Copier {
    cursor: Cursor,
    /// What is left of the last shard.
    copied: Vec<(u64, u64)>,
}

impl Copier {
    pub(super) fn new() -> Self {
        Self {
            cursor: Cursor::START,
            copied: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn next<K, V, S: BuildHasher>(
        &mut self,
        map: &WordMap<K, V, S>,
    ) -> Option<(u64, u64)> {
        while self.copied.is_empty() {
            (map.table).copy_next(&mut self.cursor, &mut self.copied, &|key| map.hash(key))?;
        }
        self.copied.pop()
    }
}

/// The entries of a [`WordMap`]. See [`WordMap::iter`].
pub struct Iter<'map, K, V, S = RandomState>(&'map WordMap<K, V, S>, Copier);

/// The entries of a [`WordMap`] that has been consumed.
pub struct IntoIter<K, V, S = RandomState>(WordMap<K, V, S>, Copier);

macro_rules! iterator {
    ($name:ident$(<$map:lifetime>)? of $source:ty) => {
        impl<$($map,)? K: Word, V: Word, S: BuildHasher> Iterator for $name<$($map,)? K, V, S> {
            type Item = (K, V);

            #[inline]
            fn next(&mut self) -> Option<(K, V)> {
                let (key, value) = self.1.next(&self.0)?;
                Some((K::from_word(key), V::from_word(value)))
            }
        }

        impl<$($map,)? K: Word, V: Word, S: BuildHasher> FusedIterator for $name<$($map,)? K, V, S> {}

        impl<$($map,)? K, V, S> fmt::Debug for $name<$($map,)? K, V, S> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }

        impl<$($map,)? K: Word, V: Word, S: BuildHasher> IntoIterator for $source {
            type Item = (K, V);
            type IntoIter = $name<$($map,)? K, V, S>;

            fn into_iter(self) -> Self::IntoIter {
                $name(self, Copier::new())
            }
        }
    };
}

iterator!(Iter<'map> of &'map WordMap<K, V, S>);
iterator!(IntoIter of WordMap<K, V, S>);
