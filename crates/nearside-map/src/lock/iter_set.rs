//! The iterators of a [`LockSet`](crate::LockSet).

use std::fmt;
use std::iter::FusedIterator;

use super::iter;
use super::setref::multiple::RefMulti;
use crate::{LockMap, RandomState};

/// Locks each key in turn for reading. See [`LockSet::iter`](crate::LockSet::iter).
#[must_use = "an iterator does nothing until it is used"]
pub struct Iter<'a, K, S = RandomState, M = LockMap<K, (), S>>(
    pub(super) iter::Iter<'a, K, (), S, M>,
);

impl<'a, K, S, M> Iterator for Iter<'a, K, S, M> {
    type Item = RefMulti<'a, K>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|entry| RefMulti(entry.0))
    }
}

impl<K, S, M> FusedIterator for Iter<'_, K, S, M> {}

impl<K, S, M> Clone for Iter<'_, K, S, M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K, S, M> fmt::Debug for Iter<'_, K, S, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Moves the keys out of a set.
#[must_use = "an iterator does nothing until it is used"]
pub struct OwningIter<K, S = RandomState>(pub(super) iter::OwningIter<K, (), S>);

impl<K, S> Iterator for OwningIter<K, S> {
    type Item = K;

    fn next(&mut self) -> Option<K> {
        self.0.next().map(|(key, ())| key)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<K, S> ExactSizeIterator for OwningIter<K, S> {}

impl<K, S> FusedIterator for OwningIter<K, S> {}

impl<K, S> fmt::Debug for OwningIter<K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
