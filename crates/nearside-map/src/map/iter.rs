//! The map's iterators.

use std::iter::FusedIterator;
use std::{fmt, vec};

use nearside_rcu::{Ref, pin};

use super::HashMap;
use super::view::parts;
use crate::shards::Cursor;
use crate::table::{self, RawTable};

/// The entries of a pinned map. See [`HashMapRef::iter`](super::HashMapRef::iter).
pub struct Iter<'g, K, V>(pub(super) table::Iter<'g, (K, V)>);

/// The keys of a pinned map.
pub struct Keys<'g, K, V>(pub(super) Iter<'g, K, V>);

/// The values of a pinned map.
pub struct Values<'g, K, V>(pub(super) Iter<'g, K, V>);

macro_rules! borrowing_iterator {
    ($name:ident yields $item:ty, by $part:expr, shown if $($shown:ident),*) => {
        impl<'g, K, V> Iterator for $name<'g, K, V> {
            type Item = $item;

            #[inline]
            fn next(&mut self) -> Option<$item> {
                self.0.next().map($part)
            }
        }

        impl<K, V> FusedIterator for $name<'_, K, V> {}

        impl<K, V> Clone for $name<'_, K, V> {
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }

        impl<K, V> fmt::Debug for $name<'_, K, V> where $($shown: fmt::Debug),* {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_list().entries(self.clone()).finish()
            }
        }
    };
}

borrowing_iterator!(Iter yields (&'g K, &'g V), by parts, shown if K, V);
borrowing_iterator!(Keys yields &'g K, by |(key, _)| key, shown if K);
borrowing_iterator!(Values yields &'g V, by |(_, value)| value, shown if V);

/// The entries of a map, each in a [`Ref`]. See [`HashMap::iter`].
pub struct Refs<'map, K, V> {
    table: &'map RawTable<(K, V)>,
    cursor: Cursor,
    /// What is left of the last shard.
    held: Vec<Ref<'map, (K, V)>>,
}

impl<'map, K, V> Refs<'map, K, V> {
    pub(super) fn new(table: &'map RawTable<(K, V)>) -> Self {
        Self {
            table,
            cursor: Cursor::START,
            held: Vec::new(),
        }
    }
}

impl<'map, K, V> Iterator for Refs<'map, K, V> {
    type Item = Ref<'map, (K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.held.is_empty() {
            let guard = pin();
            let entries = self.table.next_shard(&mut self.cursor, &guard)?;
            // SAFETY: the table has just lent them under this guard.
            self.held
                .extend(entries.map(|entry| unsafe { self.table.hold(entry, &guard) }));
        }
        self.held.pop()
    }
}

impl<K, V> FusedIterator for Refs<'_, K, V> {}

impl<K, V> fmt::Debug for Refs<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refs").finish_non_exhaustive()
    }
}

impl<'map, K, V, S> IntoIterator for &'map HashMap<K, V, S> {
    type Item = Ref<'map, (K, V)>;
    type IntoIter = Refs<'map, K, V>;

    fn into_iter(self) -> Refs<'map, K, V> {
        self.iter()
    }
}

/// The entries of a map that has been consumed.
#[derive(Debug)]
pub struct IntoIter<K, V>(vec::IntoIter<(K, V)>);

impl<K, V> Iterator for IntoIter<K, V> {
    type Item = (K, V);

    fn next(&mut self) -> Option<(K, V)> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<K, V> ExactSizeIterator for IntoIter<K, V> {}

impl<K, V> FusedIterator for IntoIter<K, V> {}

impl<K, V, S> IntoIterator for HashMap<K, V, S> {
    type Item = (K, V);
    type IntoIter = IntoIter<K, V>;

    fn into_iter(self) -> IntoIter<K, V> {
        IntoIter(self.table.into_vec().into_iter())
    }
}
