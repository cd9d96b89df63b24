//! The iterators of a [`LockMap`].
//!
//! The parameters `S` and `M` have no effect. They let these types be written as dashmap's are.

use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;

use super::mapref::multiple::{RefMulti, RefMutMulti};
use super::raw::{Drain, Part, RawMap, Walk};
use crate::{LockMap, RandomState};

macro_rules! locking_iterator {
    ($(#[$doc:meta])* $iterator:ident => $guard:ident) => {
        $(#[$doc])*
        #[must_use = "an iterator does nothing until it is used"]
        pub struct $iterator<'a, K, V, S = RandomState, M = LockMap<K, V, S>> {
            walk: Walk<'a, K, V>,
            of: PhantomData<fn() -> (S, M)>,
        }

        impl<'a, K, V, S, M> $iterator<'a, K, V, S, M> {
            pub(super) fn new(map: &'a RawMap<K, V>) -> Self {
                let walk = Walk::new(map, Part::WHOLE);
                Self { walk, of: PhantomData }
            }
        }

        impl<'a, K, V, S, M> Iterator for $iterator<'a, K, V, S, M> {
            type Item = $guard<'a, K, V>;

            #[inline]
            fn next(&mut self) -> Option<Self::Item> {
                self.walk.next().map($guard)
            }
        }

        impl<K, V, S, M> FusedIterator for $iterator<'_, K, V, S, M> {}

        impl<K, V, S, M> fmt::Debug for $iterator<'_, K, V, S, M> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($iterator)).finish_non_exhaustive()
            }
        }
    };
}

locking_iterator! {
    /// Locks each entry in turn for reading. See [`LockMap::iter`].
    Iter => RefMulti
}

locking_iterator! {
    /// Locks each entry in turn for writing. See [`LockMap::iter_mut`].
    IterMut => RefMutMulti
}

/// The clone goes on from the same place.
impl<K, V, S, M> Clone for Iter<'_, K, V, S, M> {
    fn clone(&self) -> Self {
        Self {
            walk: self.walk.clone(),
            of: PhantomData,
        }
    }
}

/// Moves the entries out of a map.
#[must_use = "an iterator does nothing until it is used"]
pub struct OwningIter<K, V, S = RandomState>(Drain<K, V>, PhantomData<fn() -> S>);

impl<K, V, S> OwningIter<K, V, S> {
    pub(super) fn new(map: RawMap<K, V>) -> Self {
        Self(Drain::new(map), PhantomData)
    }
}

impl<K, V, S> Iterator for OwningIter<K, V, S> {
    type Item = (K, V);

    fn next(&mut self) -> Option<(K, V)> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<K, V, S> ExactSizeIterator for OwningIter<K, V, S> {}

impl<K, V, S> FusedIterator for OwningIter<K, V, S> {}

impl<K, V, S> fmt::Debug for OwningIter<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwningIter").finish_non_exhaustive()
    }
}
