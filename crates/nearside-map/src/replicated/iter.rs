//! The iterator of a pinned replica.

use std::fmt;
use std::iter::FusedIterator;

use nearside_rcu::Guard;

use super::tables::{Hashed, Local};
use crate::table;

/// The entries of a pinned replica. See [`ReplicatedMapRef::iter`](super::ReplicatedMapRef::iter).
pub struct Iter<'g, K, V>(Walk<'g, (K, V)>);

enum Walk<'g, T> {
    Only(table::Iter<'g, T>),
    Replica(table::Iter<'g, Hashed<T>>),
}

impl<'g, K, V> Iter<'g, K, V> {
    pub(super) fn new(local: Local<'g, (K, V)>, guard: &'g Guard) -> Self {
        Self(match local {
            Local::Only(table) => Walk::Only(table.iter(guard)),
            Local::Replica(table) => Walk::Replica(table.iter(guard)),
        })
    }
}

impl<'g, K, V> Iterator for Iter<'g, K, V> {
    type Item = (&'g K, &'g V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, value) = match &mut self.0 {
            Walk::Only(entries) => entries.next()?,
            Walk::Replica(entries) => &entries.next()?.entry,
        };
        Some((key, value))
    }
}

impl<K, V> FusedIterator for Iter<'_, K, V> {}

impl<K, V> fmt::Debug for Iter<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}
