//! The set's iterators.

use std::iter::FusedIterator;

use nearside_rcu::Ref;
use nearside_sync::hash::RandomState;

use crate::{map, shell};

#[inline]
pub(super) fn key_of<K>(entry: Ref<'_, (K, ())>) -> Ref<'_, K> {
    Ref::map(entry, |entry| &entry.0)
}

/// The keys of a set under a guard. See [`HashSetRef::iter`](crate::HashSetRef::iter).
pub struct Iter<'g, K>(pub(super) map::Keys<'g, K, ()>);

shell::lending_iterator!(Iter<K> showing [K], |it| -> &'g K { it.0.next() });

/// The keys of a set, each in a [`Ref`]. See [`HashSet::iter`](crate::HashSet::iter).
pub struct Refs<'set, K, S = RandomState>(pub(super) map::Refs<'set, K, (), S>);

shell::iterator!(Refs<'set, K, S> where [], |it| -> Ref<'set, K> { it.0.next().map(key_of) });

/// The keys of a set that has been consumed.
#[derive(Debug)]
pub struct IntoIter<K>(pub(super) map::IntoIter<K, ()>);

impl<K> Iterator for IntoIter<K> {
    type Item = K;

    fn next(&mut self) -> Option<K> {
        self.0.next().map(|(key, ())| key)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<K> ExactSizeIterator for IntoIter<K> {}

impl<K> FusedIterator for IntoIter<K> {}
