//! Parallel iteration for a [`ReadOnlyView`].

use rayon::prelude::*;

use super::by_parts;
use super::map::OwningIter;
use crate::lock::mapref::multiple::RefMulti;
use crate::lock::raw::Frozen;
use crate::lock::read_only::ReadOnlyView;

parallel_iterator! {
    /// Yields the same guards as a map's parallel iterator.
    Iter<'a, K, V>(&'a Frozen<K, V>): [K: Send + Sync, V: Send + Sync] => RefMulti<'a, K, V>,
    |map| by_parts(map.len(), |part| map.guards(part)).map(RefMulti)
}

impl<K: Send, V: Send, S> IntoParallelIterator for ReadOnlyView<K, V, S> {
    type Iter = OwningIter<K, V>;
    type Item = (K, V);

    fn into_par_iter(self) -> Self::Iter {
        self.into_inner().into_par_iter()
    }
}

impl<'a, K: Send + Sync, V: Send + Sync, S> IntoParallelIterator for &'a ReadOnlyView<K, V, S> {
    type Iter = Iter<'a, K, V>;
    type Item = RefMulti<'a, K, V>;

    fn into_par_iter(self) -> Self::Iter {
        Iter(&self.frozen)
    }
}
