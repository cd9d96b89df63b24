//! The iterators, each of which keeps to one replica.

use std::sync::Arc;

use nearside_rcu::Ref;
use nearside_rcu::raw::Domain;
use nearside_sync::hash::RandomState;

use super::base::{Kind, ReplicatedMap, either, entry_of};
use super::lock::Copied;
use crate::table::{self, Walk};
use crate::{map, shell};

/// An iterator over the one table of a map, or over one of its several.
#[derive(Clone)]
pub(super) enum Walker<A, B> {
    One(A),
    Many(B),
}

type Lent<'g, K, V> = Walker<map::Iter<'g, K, V>, table::Iter<'g, Copied<(K, V)>>>;
type Held<'map, K, V, S> =
    Walker<map::Refs<'map, K, V, S>, Walk<'map, Copied<(K, V)>, Arc<Domain>>>;

/// The entries of a view. See [`ReplicatedMapRef::iter`](crate::ReplicatedMapRef::iter).
pub struct Iter<'g, K, V>(pub(super) Lent<'g, K, V>);

/// The keys of a view.
pub struct Keys<'g, K, V>(pub(super) Iter<'g, K, V>);

/// The values of a view.
pub struct Values<'g, K, V>(pub(super) Iter<'g, K, V>);

shell::lending_iterator!(Iter<K, V> showing [K, V], |it| -> (&'g K, &'g V) {
    match &mut it.0 {
        Walker::One(entries) => entries.next(),
        Walker::Many(copies) => copies.next().map(|copy| (&copy.entry().0, &copy.entry().1)),
    }
});
shell::lending_iterator!(Keys < K, V > showing[K], |it| -> &'g K {
    Some(it.0.next()?.0)
});
shell::lending_iterator!(Values < K, V > showing[V], |it| -> &'g V {
    Some(it.0.next()?.1)
});

/// The entries of a map, each in a [`Ref`]. See [`ReplicatedMap::iter`].
pub struct Refs<'map, K, V, S = RandomState>(Held<'map, K, V, S>);

shell::iterator!(Refs<'map, K, V, S> where [], |it| -> Ref<'map, (K, V)> {
    match &mut it.0 {
        Walker::One(entries) => entries.next(),
        Walker::Many(copies) => Some(entry_of(copies.next(&Copied::hash)?.0)),
    }
});

impl<K, V, S> ReplicatedMap<K, V, S> {
    /// The entries of the nearest replica, each in a [`Ref`]. See [`HashMap::iter`](crate::HashMap::iter).
    pub fn iter(&self) -> Refs<'_, K, V, S> {
        Refs(either!(self, |one| Walker::One(one.iter()), |many| {
            Walker::Many(Walk::new(many.tables.local()))
        },))
    }
}

impl<'map, K, V, S> IntoIterator for &'map ReplicatedMap<K, V, S> {
    type Item = Ref<'map, (K, V)>;
    type IntoIter = Refs<'map, K, V, S>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Yields the entries of one replica, and drops the others.
impl<K, V, S> IntoIterator for ReplicatedMap<K, V, S> {
    type Item = (K, V);
    type IntoIter = map::IntoIter<K, V>;

    fn into_iter(self) -> Self::IntoIter {
        match self.kind {
            Kind::One(map) => map.into_iter(),
            Kind::Many(mut replicas) => {
                let mut entries = Vec::with_capacity(replicas.len());
                let (_, table) = replicas
                    .tables
                    .iter_mut()
                    .next()
                    .expect("there are several");
                table.drain(|copy| entries.push(copy.into_inner().into_entry()));
                map::IntoIter(entries.into_iter())
            }
        }
    }
}
