//! Parallel iteration, `collect` and `par_extend` for a [`LockMap`].

use std::hash::{BuildHasher, Hash};
use std::iter;

use rayon::prelude::*;

use super::by_parts;
use crate::lock::map::LockMap;
use crate::lock::mapref::multiple::{RefMulti, RefMutMulti};
use crate::lock::raw::{Guard, RawMap, Walk};

fn guards<'a, K: Send + Sync, V: Send + Sync, G: Guard<'a, K, V> + Send>(
    map: &'a RawMap<K, V>,
) -> impl ParallelIterator<Item = G> {
    by_parts(map.len(), move |part| {
        let mut walk = Walk::new(map, part);
        iter::from_fn(move || walk.next())
    })
}

parallel_iterator! {
    /// Locks entries for reading.
    Iter<'a, K, V>(&'a RawMap<K, V>): [K: Send + Sync, V: Send + Sync] => RefMulti<'a, K, V>,
    |map| guards(map).map(RefMulti)
}

parallel_iterator! {
    /// Locks entries for writing.
    IterMut<'a, K, V>(&'a RawMap<K, V>): [K: Send + Sync, V: Send + Sync] => RefMutMulti<'a, K, V>,
    |map| guards(map).map(RefMutMulti)
}

parallel_iterator! {
    /// Hands out the entries of a map that was consumed.
    OwningIter<K, V>(Vec<(K, V)>): [K: Send, V: Send] => (K, V),
    |entries| entries.into_par_iter()
}

impl<K: Send + Sync, V: Send + Sync, S> LockMap<K, V, S> {
    /// [`iter_mut`](Self::iter_mut) on rayon's threads. It needs no `&mut self`.
    pub fn par_iter_mut(&self) -> IterMut<'_, K, V> {
        IterMut(&self.raw)
    }
}

impl<K: Send, V: Send, S> IntoParallelIterator for LockMap<K, V, S> {
    type Iter = OwningIter<K, V>;
    type Item = (K, V);

    fn into_par_iter(self) -> Self::Iter {
        OwningIter(Vec::from_iter(self))
    }
}

impl<'a, K: Send + Sync, V: Send + Sync, S> IntoParallelIterator for &'a LockMap<K, V, S> {
    type Iter = Iter<'a, K, V>;
    type Item = RefMulti<'a, K, V>;

    fn into_par_iter(self) -> Self::Iter {
        Iter(&self.raw)
    }
}

impl<'a, K: Send + Sync, V: Send + Sync, S> IntoParallelIterator for &'a mut LockMap<K, V, S> {
    type Iter = IterMut<'a, K, V>;
    type Item = RefMutMulti<'a, K, V>;

    fn into_par_iter(self) -> Self::Iter {
        IterMut(&self.raw)
    }
}

/// Entries with the same key are inserted in no particular order.
impl<K, V, S> ParallelExtend<(K, V)> for &LockMap<K, V, S>
where
    K: Eq + Hash + Send + Sync,
    V: Send + Sync,
    S: BuildHasher + Sync,
{
    fn par_extend<I: IntoParallelIterator<Item = (K, V)>>(&mut self, entries: I) {
        (entries.into_par_iter()).for_each(|(key, value)| drop(self.insert(key, value)));
    }
}

impl<K, V, S> ParallelExtend<(K, V)> for LockMap<K, V, S>
where
    K: Eq + Hash + Send + Sync,
    V: Send + Sync,
    S: BuildHasher + Sync,
{
    fn par_extend<I: IntoParallelIterator<Item = (K, V)>>(&mut self, entries: I) {
        (&*self).par_extend(entries);
    }
}

impl<K, V, S> FromParallelIterator<(K, V)> for LockMap<K, V, S>
where
    K: Eq + Hash + Send + Sync,
    V: Send + Sync,
    S: BuildHasher + Sync + Default,
{
    fn from_par_iter<I: IntoParallelIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        map.par_extend(entries);
        map
    }
}
