//! The map's iterators.

use std::hash::{BuildHasher, Hash};
use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::vec;

use nearside_rcu::Ref;
use nearside_sync::hash::RandomState;

use super::base::HashMap;
use crate::pipeline::{self, Lookup, Pipeline};
use crate::shield::Viewed;
use crate::table::{self, Access, Walk};
use crate::{Equivalent, shell};

/// The entries of a map under a guard. See [`HashMapRef::iter`](crate::HashMapRef::iter).
pub struct Iter<'g, K, V>(pub(super) table::Iter<'g, (K, V)>);

/// The keys of a map under a guard.
pub struct Keys<'g, K, V>(pub(super) Iter<'g, K, V>);

/// The values of a map under a guard.
pub struct Values<'g, K, V>(pub(super) Iter<'g, K, V>);

shell::lending_iterator!(Iter<K, V> showing [K, V], |it| -> (&'g K, &'g V) {
    it.0.next().map(|(key, value)| (key, value))
});
shell::lending_iterator!(Keys < K, V > showing[K], |it| -> &'g K {
    Some(it.0.next()?.0)
});
shell::lending_iterator!(Values < K, V > showing[V], |it| -> &'g V {
    Some(it.0.next()?.1)
});

/// The entries of a map, each in a [`Ref`]. See [`HashMap::iter`].
pub struct Refs<'map, K, V, S = RandomState> {
    map: &'map HashMap<K, V, S>,
    walk: Walk<'map, (K, V)>,
}

shell::iterator!(Refs<'map, K, V, S> where [], |it| -> Ref<'map, (K, V)> {
    Some(it.walk.next(&|entry| it.map.hash_stored(&entry.0))?.0)
});

impl<'map, K, V, S> IntoIterator for &'map HashMap<K, V, S> {
    type Item = Ref<'map, (K, V)>;
    type IntoIter = Refs<'map, K, V, S>;

    fn into_iter(self) -> Self::IntoIter {
        let walk = Walk::new(&self.table);
        Refs { map: self, walk }
    }
}

/// The entries of a map that has been consumed.
#[derive(Debug)]
pub struct IntoIter<K, V>(pub(crate) vec::IntoIter<(K, V)>);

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

    fn into_iter(mut self) -> IntoIter<K, V> {
        let mut entries = Vec::with_capacity(self.len());
        self.table.drain(|entry| entries.push(entry.into_inner()));
        IntoIter(entries.into_iter())
    }
}

/// The values for several keys. See [`HashMapRef::get_many`](crate::HashMapRef::get_many).
pub struct GetMany<'g, 'k, K, V, S: BuildHasher, Q: Equivalent<K> + Hash + ?Sized, I>(
    pub(super) Pipeline<Lookups<'g, 'k, K, V, S, Q>, I>,
);

pipeline::iterator!(
    ['g, 'k, K, V, S: BuildHasher, Q: Equivalent<K> + Hash + ?Sized, I: Iterator<Item = &'k Q>]
    GetMany<'g, 'k, K, V, S, Q, I>, Option<&'g V>
);

pub(super) struct Lookups<'g, 'k, K, V, S, Q: ?Sized> {
    pub(super) map: &'g HashMap<K, V, S>,
    pub(super) access: Access<'g, (K, V), Viewed<'g>>,
    pub(super) keys: PhantomData<&'k Q>,
}

impl<'g, 'k, K, V, S, Q> Lookup for Lookups<'g, 'k, K, V, S, Q>
where
    S: BuildHasher,
    Q: Equivalent<K> + Hash + ?Sized,
{
    type Key = &'k Q;
    type Prepared = &'k Q;
    type Answer = Option<&'g V>;

    #[inline(always)]
    fn start(&self, key: &'k Q) -> (&'k Q, u64) {
        let hash = self.map.hash(key);
        self.access.prefetch_bucket(hash);
        (key, hash)
    }

    #[inline(always)]
    fn advance(&self, hash: u64) {
        self.access.prefetch_entry(hash);
    }

    #[inline(always)]
    fn finish(&self, key: &Q, hash: u64) -> Option<&'g V> {
        Some(&self.access.find(hash, |entry| key.equivalent(&entry.0))?.1)
    }
}
