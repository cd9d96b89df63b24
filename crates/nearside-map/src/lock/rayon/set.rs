//! Parallel iteration, `collect` and `par_extend` for a [`LockSet`].

use std::hash::{BuildHasher, Hash};

use rayon::prelude::*;

use super::map;
use crate::lock::set::LockSet;
use crate::lock::setref::multiple::RefMulti;

parallel_iterator! {
    /// Locks keys for reading.
    Iter<'a, K>(map::Iter<'a, K, ()>): [K: Send + Sync] => RefMulti<'a, K>,
    |entries| entries.map(|entry| RefMulti(entry.0))
}

parallel_iterator! {
    /// Hands out the keys of a set that was consumed.
    OwningIter<K>(map::OwningIter<K, ()>): [K: Send] => K,
    |entries| entries.map(|(key, ())| key)
}

impl<K: Send, S> IntoParallelIterator for LockSet<K, S> {
    type Iter = OwningIter<K>;
    type Item = K;

    fn into_par_iter(self) -> Self::Iter {
        OwningIter(self.0.into_par_iter())
    }
}

impl<'a, K: Send + Sync, S> IntoParallelIterator for &'a LockSet<K, S> {
    type Iter = Iter<'a, K>;
    type Item = RefMulti<'a, K>;

    fn into_par_iter(self) -> Self::Iter {
        Iter(self.0.par_iter())
    }
}

impl<K: Eq + Hash + Send + Sync, S: BuildHasher + Sync> ParallelExtend<K> for &LockSet<K, S> {
    fn par_extend<I: IntoParallelIterator<Item = K>>(&mut self, keys: I) {
        keys.into_par_iter().for_each(|key| _ = self.insert(key));
    }
}

impl<K: Eq + Hash + Send + Sync, S: BuildHasher + Sync> ParallelExtend<K> for LockSet<K, S> {
    fn par_extend<I: IntoParallelIterator<Item = K>>(&mut self, keys: I) {
        (&*self).par_extend(keys);
    }
}

impl<K, S> FromParallelIterator<K> for LockSet<K, S>
where
    K: Eq + Hash + Send + Sync,
    S: BuildHasher + Sync + Default,
{
    fn from_par_iter<I: IntoParallelIterator<Item = K>>(keys: I) -> Self {
        Self(keys.into_par_iter().map(|key| (key, ())).collect())
    }
}
